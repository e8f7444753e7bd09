"""The detector's faults as incidents, each with its evidence in words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..core import clock, units
from ..core.clock import Window
from ..store.columns import Columns, sum_by
from .cells import ANY, DESTINATION, SOURCE, Cells, Suspect
from .detector import Detector, Fault
from .incident import Incident, TopError
from .likelihood import Rates

_TOP_ERRORS = 3
_PEERS = {SOURCE: "destinations", DESTINATION: "sources"}


@dataclass(frozen=True)
class Found:
    incident: Incident
    links: Counter[tuple[str, str]]  # the failures that it explains, by source and destination
    rates: Rates
    may_be_older: bool  # it is there from the first bins

    def copy(self) -> "Found":
        return replace(self, incident=self.incident.model_copy(), links=self.links.copy())


def find(sums: pa.Table, cuts: list[Window]) -> Iterator[Found]:
    """`sums` are rows of `link_sums` for these bins, which may differ in width."""
    cells = Cells(sums, cuts)
    if not cells.failed.any():
        return
    detector = Detector(cells)
    for fault in detector.faults():
        suspect, links = fault.suspect, _links(cells, fault.rows[cells.failed[fault.rows] > 0])
        names = {end: cells.sites[n] for end in ("site", "src", "dst") if (n := getattr(suspect, end)) != ANY}
        succeeded, failed = detector.sums(fault.rows)
        tried = cells.rows_of(cells.routes_of(suspect), fault.first, fault.end)
        incident = Incident.model_validate(
            {
                **names,
                "kind": suspect.kind,
                "role": suspect.role,
                "instance": None if suspect.instance == ANY else cells.instances[suspect.instance],
                "since": cuts[fault.first].start,
                "until": None if fault.ongoing else cuts[fault.end - 1].end,
                "last_seen": min(cuts[fault.end - 1].end, clock.now()),
                "ongoing": fault.ongoing,
                "failed": failed,
                "succeeded": succeeded,
                "peers": _peers(links, list(names.values())),
                "peers_tried": len(_peers(_links(cells, tried), list(names.values()))),
                "errors": _top_errors(cells, fault.rows),
            }
        )
        incident.evidence = _evidence(incident, detector, fault)
        yield Found(incident, links, detector.rates, may_be_older=fault.first < 2)


def _links(cells: Cells, rows: np.ndarray) -> Counter[tuple[str, str]]:
    routes, place = np.unique(cells.route[rows], return_inverse=True)
    links = Counter[tuple[str, str]]()
    ends = cells.src[routes].tolist(), cells.dst[routes].tolist()
    for src, dst, failed in zip(*ends, np.bincount(place, cells.failed[rows]).tolist(), strict=True):
        links[cells.sites[src], cells.sites[dst]] += int(failed)
    return links


def _peers(links: Counter[tuple[str, str]], own: list[str]) -> list[str]:
    peers = Counter[str]()
    for ends, failed in links.items():
        for site in set(ends).difference(own):
            peers[site] += failed
    return sorted(peers, key=lambda site: (-peers[site], site))


def _top_errors(cells: Cells, rows: np.ndarray) -> list[TopError]:
    failures = rows[cells.failed[rows] > 0]
    sums = sum_by([Columns(pattern=cells.patterns[failures], count=cells.failed[failures])], ["pattern"], ["count"])
    top = sums.rows(np.argsort(-sums["count"], kind="stable")[:_TOP_ERRORS])
    return [TopError(**row) for row in top.table().to_pylist()]


def _evidence(incident: Incident, detector: Detector, fault: Fault) -> str:
    """The counts, and beside them what shows that the others are not to blame."""
    suspect = fault.suspect

    def efficiency(others: Suspect | None) -> str | None:
        span = fault.first, fault.end
        succeeded, failed = detector.sums(detector.rows(others, *span)) if others else detector.totals(*span)
        return units.percent(succeeded / (succeeded + failed)) if succeeded + failed else None

    counts = f"{incident.failed:,} of {incident.failed + incident.succeeded:,} attempts failed"
    if incident.kind == "link":
        out, back = (
            efficiency(Suspect("site", SOURCE, suspect.src)),
            efficiency(Suspect("site", DESTINATION, suspect.dst)),
        )
        beside = [
            f"{incident.src}’s other destinations see {out} success" if out else f"{incident.src} sent nowhere else",
            f"{incident.dst}’s other sources {back}{' success' * (not out)}"
            if back
            else f"{incident.dst} had no other source",
        ]
        return f"{counts}, while {' and '.join(beside)}."
    peers = "sites" if incident.kind == "instance" else _PEERS.get(incident.role or "", "peers")
    rest = efficiency(None)
    return f"{counts}, with {len(incident.peers)} of its {incident.peers_tried} {peers}" + (
        f", while {rest} succeeded elsewhere." if rest else "."
    )
