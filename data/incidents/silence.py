"""Finding traffic that was due and did not come. It does no I/O."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .cells import Suspect

MIN_BINS = 3
MIN_HISTORY = 9  # bins with traffic
MIN_EXPECTED = 30  # attempts
# The chance of a gap as long, if bins were empty independently. Traffic comes in spells, so this is set far lower
# than the number of tests would need, and a gap must also be `GAP_FACTOR` times as long as the usual ones.
MAX_CHANCE = 1e-9
GAP_FACTOR = 3
MAX_CHANCE_OF_SPELLS = 1e-3  # the same, if time were empty or busy in spells as long as its longest gap
ONE_OFF = 20  # a gap that stands out is taken for a past fault, and ignored, if busy times were this much longer
STEADY = 0.4  # traffic that has no gaps and varies less than this from bin to bin is missed at once


class Gap(NamedTuple):
    series: int
    start: int  # columns
    end: int
    pace: float  # attempts a bin before it


def find_gaps(counts: np.ndarray, step: int, day: int) -> Iterator[Gap]:
    """Finds each series' longest run of empty bins that reaches the column `step`, if its own past cannot explain it.

    `counts` has a row for each series and a column for each bin. `day` is the number of bins in one.
    """
    is_empty = counts == 0
    rows = np.flatnonzero(is_empty[:, step:].any(1) & ~is_empty[:, :step].all(1))
    if not len(rows):
        return
    is_empty = is_empty[rows]
    run = is_empty[:, :step][:, ::-1].argmin(1)
    lengths, ends = np.zeros(len(rows), int), np.zeros(len(rows), int)
    for column in range(step, counts.shape[1]):
        run = np.where(is_empty[:, column], run + 1, 0)
        lengths, ends = np.maximum(lengths, run), np.where(run > lengths, column + 1, ends)
    sure = lengths - (ends == counts.shape[1])  # The last bin may have only just begun.
    # A bound on the chance of each gap spares the work on the sparse series, which are most.
    busy = (~is_empty).sum(1)
    empty = (counts.shape[1] - lengths - busy - busy / ONE_OFF).clip(min=0)
    chance = np.where(empty, (empty / (empty + busy + 2)) ** sure, 0)
    for row in np.flatnonzero((sure >= MIN_BINS) & (chance <= MAX_CHANCE)):
        start, end = int(ends[row] - lengths[row]), int(ends[row])
        past = counts[rows[row], :start]
        if sure[row] >= count_bins_until_silent(past, day) and not _is_habit(
            counts[rows[row]], start, end, (day, 7 * day)
        ):
            yield Gap(int(rows[row]), start, end, measure_pace(past))


def count_bins_until_silent(past: np.ndarray, day: int) -> float:
    """Returns how many empty bins after this past make a silence. `day` is the number of bins in one."""
    busy = np.flatnonzero(past)
    if len(busy) < MIN_HISTORY:
        return np.inf
    gaps = np.sort(np.diff(busy, prepend=-1) - 1)
    if GAP_FACTOR * gaps[-2] < gaps[-1] <= len(busy) / ONE_OFF:
        gaps = gaps[:-1]
    least = max(MIN_BINS, MIN_EXPECTED / measure_pace(past), GAP_FACTOR * gaps[-1] + 1)
    whole = past[busy[1:-1]]  # Traffic begins and ends partway through a bin.
    if not gaps.any() and whole.std() <= STEADY * whole.mean():
        return float(np.ceil(least))
    if len(past) < day:  # It may just have been a busy spell.
        return np.inf
    chance = (gaps.sum() + 1) / (gaps.sum() + len(busy) + 2)
    by_bins, by_spells = np.log([MAX_CHANCE, MAX_CHANCE_OF_SPELLS]) / np.log(chance) * (1, gaps[-1])
    return float(np.ceil(max(least, by_bins, by_spells)))


def measure_pace(past: np.ndarray) -> float:
    """Returns the attempts of a typical bin, which one flood does not raise."""
    busy = np.flatnonzero(past)
    return float(np.median(past[busy])) * len(busy) / (len(past) - busy[0])


def widen(gap: Gap, suspect: Suspect, series: Mapping[Suspect, int], counts: np.ndarray) -> Gap:
    """Moves a gap to the whole site, or to both its roles, if the rest of that traffic is missing too."""
    wider = [suspect.drop("vo").in_both_roles(), suspect.drop("vo"), suspect.in_both_roles()] if suspect.ends else []
    for other in wider:
        if other == suspect or (row := series.get(other)) is None:
            continue
        start = int(np.flatnonzero(counts[row, : gap.end])[-1]) + 1
        whole = Gap(row, start, gap.end, measure_pace(counts[row, :start]))
        # Each direction must be missed on its own, or a site that seldom sends would seem to have stopped sending.
        ways = [series.get(way) for way in other.directions()]
        parts = [counts[row] - counts[gap.series], *(counts[way] for way in ways if way is not None)]
        if (
            None not in ways
            and 2 * (gap.end - start) >= gap.end - gap.start
            and all(is_missed(p, whole) for p in parts)
        ):
            return whole
    return gap


def is_missed(counts: np.ndarray, gap: Gap) -> bool:
    """Says whether a series would have had traffic in several bins of a gap."""
    busy = np.flatnonzero(counts[: gap.start])
    return len(busy) > 0 and len(busy) / (gap.start - busy[0]) * (gap.end - gap.start) >= MIN_BINS


def _is_habit(counts: np.ndarray, start: int, end: int, cycles: Sequence[int]) -> bool:
    """Says whether the same time was mostly empty a day or a week earlier, as a night or a weekend is."""
    first = np.flatnonzero(counts)[0]
    earlier = [
        counts[start - cycle : end - cycle] for cycle in cycles if start - cycle >= first and end - start < cycle
    ]
    return any(np.count_nonzero(bins) < len(bins) / 4 for bins in earlier)


def order_by_breadth(suspect: Suspect, pace: float) -> tuple[int, int, bool, float, Suspect]:
    """Returns the key that sorts a feed first and one VO at one end of a site last."""
    names = [name for name, _ in suspect.terms]
    wide: tuple[list[str], ...] = (["technology"], [], ["vo"], ["instance"])
    return wide.index(names) if names in wide else len(wide), len(names), not suspect.both, -pace, suspect
