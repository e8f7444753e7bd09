"""The rows of `link_sums` as numbers, and the suspects that could explain them."""

from bisect import bisect_right
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..core.clock import HOUR, Window
from ..store.columns import Columns, DictionaryColumn, concat, groups
from ..topology.sites import UNKNOWN
from ..transfers.error_classes import USER

ANY = -1
SOURCE, DESTINATION, BOTH = "source", "destination", "both"


class Suspect(NamedTuple):
    """A site in a role (perhaps through one instance alone), a link, or an instance. Names are numbers."""

    kind: str
    role: str | None = None
    site: int = ANY
    src: int = ANY
    dst: int = ANY
    instance: int = ANY


class Cells:
    """Each row lies in one bin and on one route: a source, a destination and an instance."""

    def __init__(self, sums: pa.Table, cuts: list[Window]) -> None:
        rows = Columns.of(sums.select(["time", "src", "dst", "instance", "pattern", "side", "count"]))
        # Users' own errors say nothing about anyone's health.
        rows = rows.rows(np.flatnonzero(rows["side"].each(lambda side: side != USER)))
        ends, instances = concat([rows["src"], rows["dst"]]), concat([rows["instance"]])
        self.sites, self.instances, self.patterns = ends.values, instances.values, rows["pattern"]
        self.bins = len(cuts)
        self.is_wide = [cut.length > HOUR.width for cut in cuts]
        self.bin = bin_numbers(rows["time"], cuts)
        self.count, self.is_failure = rows["count"], rows["pattern"].each(lambda pattern: pattern is not None)
        self.succeeded, self.failed = self.count * ~self.is_failure, self.count * self.is_failure
        keys = [*((end, len(self.sites)) for end in np.split(ends.codes, 2)), (instances.codes, len(self.instances))]
        self.route, example = groups(keys)
        self.src, self.dst, self.instance = (codes[example] for codes, _ in keys)
        # So that a suspect's rows are found without a look at all the others. Up to 16 bits sort in one pass.
        self._by_route = np.argsort(self.route.astype(np.min_scalar_type(len(example))), kind="stable")
        self._starts = np.append(0, np.bincount(self.route).cumsum())

    def rows_of(self, routes: np.ndarray, first: int, end: int) -> np.ndarray:
        """Those on the routes that are marked, from one bin up to another."""
        starts, ends = self._starts[:-1][routes], self._starts[1:][routes]
        lengths = ends - starts
        rows = self._by_route[np.repeat(ends - lengths.cumsum(), lengths) + np.arange(lengths.sum())]
        bins = self.bin[rows]
        return np.asarray(rows[(bins >= first) & (bins < end)])

    def routes_of(self, suspect: Suspect) -> np.ndarray:
        chosen = np.ones(len(self.src), bool) if suspect.instance == ANY else self.instance == suspect.instance
        if suspect.kind == "link":
            return (self.src == suspect.src) & (self.dst == suspect.dst)
        if suspect.kind == "site":
            sends, receives = self.src == suspect.site, self.dst == suspect.site
            return chosen & ((sends & (suspect.role != DESTINATION)) | (receives & (suspect.role != SOURCE)))
        return chosen

    def suspects(self, least_failures: int) -> tuple[list[Suspect], np.ndarray]:
        """Those with enough failures, and for each way of grouping routes, each route's suspect or ANY."""
        failed = np.bincount(self.route, self.failed, len(self.src))
        found: dict[Suspect, int] = {}
        members = []
        for kind, role, columns in self._groupings():
            group, example = groups(
                [(column, max(len(self.sites), len(self.instances))) for column in columns.values()]
            )
            numbers = np.full(len(example), ANY)
            places = np.flatnonzero(np.bincount(group, failed) >= (0 if role == BOTH else least_failures))
            names = zip(*(column[example[places]].tolist() for column in columns.values()), strict=True)
            suspects = (Suspect(kind, role, **dict(zip(columns, own, strict=True))) for own in names)
            numbers[places] = [ANY if self._is_nameless(one) else found.setdefault(one, len(found)) for one in suspects]
            members.append(numbers[group])
        # A copy within one site would count twice for that site in both roles.
        members[1][self.src == self.dst] = ANY
        return list(found), np.array(members)

    def _groupings(self) -> list[tuple[str, str | None, dict[str, np.ndarray]]]:
        return [
            ("site", BOTH, {"site": self.src}),
            ("site", BOTH, {"site": self.dst}),
            ("site", SOURCE, {"site": self.src}),
            ("site", DESTINATION, {"site": self.dst}),
            ("site", SOURCE, {"site": self.src, "instance": self.instance}),
            ("site", DESTINATION, {"site": self.dst, "instance": self.instance}),
            ("link", None, {"src": self.src, "dst": self.dst}),
            ("instance", None, {"instance": self.instance}),
        ]

    def _is_nameless(self, suspect: Suspect) -> bool:
        return suspect.kind == "site" and self.sites[suspect.site] == UNKNOWN


def bin_numbers(times: DictionaryColumn, cuts: list[Window]) -> np.ndarray:
    """A time is the start of a bin, and so lies before the start of one that is clipped."""
    return times.each(partial(bisect_right, [cut.end for cut in cuts]), np.int32)
