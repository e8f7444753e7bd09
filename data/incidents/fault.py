"""What is known of one incident between steps, and how more traffic adds to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .cells import Cells, Suspect, rank
from .scoring import weigh_evidence
from .traffic import Interval

Trouble = Literal["failures", "users' errors", "files", "slow", "silence"]
Counts = dict[str, dict[str, float]]
RECOVERY = np.log(1000)  # the evidence of health that ends a fault: five successes for a dead site
MIN_NEW_CAUSE = 5  # pieces of evidence


@dataclass
class Fault:
    """What is known of one incident after a step. Times are numbers of bins."""

    trouble: Trouble
    suspect: Suspect
    since: int
    last_seen: int  # the end of the last bin that shows it
    usual: float = 0  # its failure rate before; for a silence, its attempts a bin
    past_rate: float | None = None
    alternative: Suspect | None = None
    health: float = 0  # the evidence of recovery since `last_seen`
    healths: tuple[float, float] = (0, 0)  # the same for each direction, if it has two
    recovered: int | None = None  # when that became enough
    due: int | None = None  # for a feed's silence that is only foreseen: when it will be one
    is_retired: bool = False  # it is in the ledger for good, and is kept only to leave its traffic out of the past
    counts: Counts = field(default_factory=dict)  # over its span: `total`, and its failures by each label
    causes: list[tuple[int, str]] = field(default_factory=list)  # each error class that has led, and from when
    rivals: dict[str, float] = field(default_factory=dict)  # failures by class since the present one last led
    rivals_since: int = 0
    speeds: dict[str, tuple[float, float]] = field(default_factory=dict)  # of a slow fault's links, before it

    def total(self, name: str) -> float:
        return self.counts.get("total", {}).get(name, 0)

    @property
    def rate(self) -> float:
        return self.total("bad") / max(self.total("bad") + self.total("good"), 1e-9)

    def add(self, label: str, counts: dict[str, float]) -> None:
        own = self.counts.setdefault(label, {})
        own |= {value: round(own.get(value, 0) + count, 4) for value, count in counts.items()}


def add_up_health(health: float, cells: Cells, rate: float, usual: float) -> tuple[float, int, int | None]:
    """Runs Page's cumulative sum of the evidence of recovery, which evidence of the fault sets back to 0.

    Returns the sum, the end of the last bin that showed the fault, and when the sum became enough.
    """
    times, place = np.unique(cells["time"], return_inverse=True)
    good, bad = (np.bincount(place, cells[name], len(times)) for name in ("good", "bad"))
    last_seen = 0
    for time, sign in zip(times.tolist(), weigh_evidence(good, bad, rate, usual).tolist(), strict=True):
        health = round(max(health - sign, 0), 4)
        if sign > 0 and not health:
            last_seen = time + 1
        if health >= RECOVERY:
            return health, last_seen, time + 1
    return health, last_seen, None


def list_taken(faults: Sequence[Fault], interval: Interval) -> list[tuple[Suspect, int, int]]:
    """Lists the traffic in an interval that belongs to the faults. A day's sums cannot be split, so they go whole."""
    taken = []
    for fault in faults:
        start = max(fault.since, interval.start)
        end = interval.end if fault.recovered is None else min(fault.last_seen, interval.end)
        if start < end:
            taken.append((fault.suspect, *((interval.start, interval.end) if interval.is_pooled else (start, end))))
    return sorted(taken)


def count_pairs(cells: Cells, first: str, second: str) -> dict[str, float]:
    """Counts failures by two labels, whose values are joined by a tab."""
    ones, others = cells.vocabulary.values(first), cells.vocabulary.values(second)
    pairs, place = np.unique(cells[first].astype(np.int64) * len(others) + cells[second], return_inverse=True)
    counts = zip(pairs.tolist(), np.bincount(place, cells["failed"]).tolist(), strict=True)
    return {f"{ones[pair // len(others)]}\t{others[pair % len(others)]}": count for pair, count in counts}


def follow_cause(fault: Fault, failures: Cells) -> None:
    """Changes a fault's cause once another class has had three times as many failures for a while."""
    if not fault.causes and failures.size:
        first = failures.where(failures["time"] <= np.quantile(failures["time"], 0.25))
        fault.causes.append((fault.since, next(iter(first.count_by("cause", "bad")))))
    for time in np.unique(failures["time"]).tolist():
        fault.rivals_since = fault.rivals_since if fault.rivals else time
        for cause, count in failures.where(failures["time"] == time).count_by("cause", "bad").items():
            fault.rivals[cause] = round(fault.rivals.get(cause, 0) + count, 4)
        leader, lead = next(iter(rank(fault.rivals).items()))
        if 3 * fault.rivals.get(fault.causes[-1][1], 0) >= lead:
            fault.rivals = {}
        elif lead >= MIN_NEW_CAUSE:
            # A cause that gave way at once was only the background, or a first guess.
            is_first_guess = len(fault.causes) == 1 and fault.rivals_since <= fault.since + 1
            fault.causes = [(fault.since, leader)] if is_first_guess else [*fault.causes, (fault.rivals_since, leader)]
            fault.rivals = {}
