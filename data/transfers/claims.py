"""How the aggregated rows of one link divide the finer data that they have in common.

Rows take their turn from the finest to the coarsest. Each claims, measure by measure, as much of the finer amounts with
its labels as it has itself, and then stands for them towards later rows. No amount is claimed twice, so a total is
never less than either witness, and never their sum.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

from ..topology.sites import UNKNOWN
from .overlaps import SERVICES, THIRD_PARTY
from .schema import DIMENSIONS, ENDS, SUMS, SUPERSEDING

LABEL_FIELDS = tuple(field for field in DIMENSIONS if field.name not in (*ENDS, "superseded_by"))
LABELS = tuple(field.name for field in LABEL_FIELDS)
_TECHNOLOGY, _VO, _ACTIVITY = (LABELS.index(name) for name in ("technology", "vo", "activity"))


@dataclass(slots=True)
class Amount:
    """A row, or the records of one link and set of labels between two edges of rows."""

    start: datetime
    end: datetime
    labels: tuple[str, ...]
    rank: tuple[Any, ...]  # an amount is finer than those of a higher rank
    origins: frozenset[str]  # empty for records
    is_superseded: bool
    unclaimed: list[int]
    columns: dict[str, Any]

    @classmethod
    def of(cls, columns: dict[str, Any]) -> "Amount":
        start, end, labels, origins = columns["start"], columns["end"], columns["labels"], columns["origins"] or ()
        technology = labels[_TECHNOLOGY]
        service = SERVICES.index(technology) if technology in SERVICES else len(SERVICES)
        rank = bool(origins), end - start, service, labels.count(UNKNOWN), -(columns["load_order"] or 0)
        sums = [columns[name] for name in SUMS]
        return cls(start, end, tuple(labels), rank, frozenset(origins), bool(columns["superseded_by"]), sums, columns)


def compute_residuals(amounts: list[Amount]) -> Iterator[dict[str, Any]]:
    """Yields the residuals of the rows that claim something. The amounts are one link's, sorted by start."""
    starts = [amount.start for amount in amounts]
    done = {id(amount) for amount in amounts if not amount.origins}
    for row in sorted((amount for amount in amounts if amount.origins), key=attrgetter("rank")):
        # A finer amount is no longer than the row.
        near = amounts[bisect_left(starts, row.start - (row.end - row.start)) : bisect_left(starts, row.end)]
        finer = [amount for amount in near if amount.end > row.start and id(amount) in done]
        parts = _claim(row, finer)
        done.add(id(row))
        if parts[""] != [row.columns[name] for name in SUMS]:
            for superseded_by, sums in parts.items():
                yield row.columns | {"superseded_by": superseded_by, **dict(zip(SUMS, sums, strict=True))}


def _claim(row: Amount, finer: Iterable[Amount]) -> dict[str, list[int]]:
    """Takes from finer amounts as much as the row has. Returns what is left of it, by its `superseded_by`."""
    left = list(row.unclaimed)
    parts = {"": left}
    # Labels that say more are claimed first, since those that say less may suit another row too.
    for amount in sorted(finer, key=lambda amount: amount.labels.count(UNKNOWN)):
        technology = amount.labels[_TECHNOLOGY]
        is_sibling = (amount.start, amount.end) == (row.start, row.end) and not row.origins.isdisjoint(amount.origins)
        if amount.is_superseded:
            # A better witness counts in its place, and only a row of its own technology would repeat it.
            is_same, is_twin = technology == row.labels[_TECHNOLOGY] and _agree(row.labels, amount.labels), False
        else:
            is_same, is_twin = (
                not is_sibling and _agree(row.labels, amount.labels),
                _are_twins(row.labels, amount.labels),
            )
        if not (is_same or is_twin):
            continue
        taken = list(map(min, left, amount.unclaimed))
        loser = row if amount.is_superseded else amount
        for measure, value in enumerate(taken):
            left[measure] -= value
            loser.unclaimed[measure] -= value
        if is_twin and any(taken):  # It still shows when the row's own technology is asked for.
            parts[technology] = [sum(pair) for pair in zip(parts.get(technology, [0] * len(SUMS)), taken, strict=True)]
    return parts


@lru_cache(maxsize=65_536)
def _agree(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return all(first == second or UNKNOWN in (first, second) for first, second in zip(one, other, strict=True))


@lru_cache(maxsize=65_536)
def _are_twins(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Tells whether two technologies report the same copies: a service's, and another's or a storage's."""
    technologies = {one[_TECHNOLOGY], other[_TECHNOLOGY]}
    return (
        len(technologies.intersection(SUPERSEDING)) == 2
        and not technologies.isdisjoint(SERVICES)
        and all(labels[_TECHNOLOGY] in SERVICES or labels[_ACTIVITY] == THIRD_PARTY for labels in (one, other))
        and _agree((one[_VO],), (other[_VO],))
    )
