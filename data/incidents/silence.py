"""Finding traffic that was due and did not come. It does no I/O."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .cells import Suspect

MIN_BINS = 3
MIN_HISTORY = 9  # bins with traffic
MIN_EXPECTED = 30  # attempts
# The chance of a gap as long, if bins were empty independently. It is set so low because they seldom are, and the
# sites' series share it. A gap must also be `GAP_FACTOR` times as long as the usual ones.
MAX_CHANCE = 1e-9
GAP_FACTOR = 3
MAX_CHANCE_OF_SPELLS = 1e-3  # for each series, if time were empty or busy in spells as long as its longest gap
ONE_OFF = 20  # a gap that stands out is taken for a past fault, and ignored, if busy times were this much longer
STEADY = 0.4  # traffic that has no gaps and varies less than this from bin to bin is missed at once
MIN_RESTARTS = 2  # sites that start up after an idle time, to show that a grid works in spells; one may be a repair
# A bin has only stragglers if it has at most this times the root of the usual attempts: 1 of 9, or 33 of 10,000.
STRAGGLERS = 1 / 3
DOMINANT = 0.8  # the share of all traffic that makes a site, VO or server a hub
MOST_SITES = 2 / 3  # stop together in an outage; the others may be idle, or silent already
_MAX_SPELLS = 1000  # a longer gap than this does not fit in the detector's memory


class Gap(NamedTuple):
    series: int
    start: int  # columns
    end: int
    pace: float  # attempts a bin before it


class Family(NamedTuple):
    """What is known of the series that are tested together."""

    size: int = 1
    has_spells: bool = False  # some work in spells, so a few steady hours of another may be just one of those


_ALONE = Family()


def is_feed(suspect: Suspect) -> bool:
    """Says whether a series is that of one feed, or of all traffic."""
    return not suspect.drop("technology").terms


def drop_stragglers(counts: np.ndarray, suspects: Sequence[Suspect]) -> np.ndarray:
    """Empties the bins in which a feed, VO or server had next to nothing, so that a late message ends no outage."""
    counts, totals = counts.copy(), counts.sum(1)
    # What is left when a hub stops is no straggler, since it shows that the feed works.
    has_dominant = counts[totals >= DOMINANT * totals.max(initial=0)].all(0)
    for own in (own for own, suspect in zip(counts, suspects, strict=True) if not suspect.ends and own.any()):
        own[_mark_long_runs(own <= STRAGGLERS * np.sqrt(np.median(own[own > 0]))) & has_dominant] = 0
    return counts


def mark_outages(counts: np.ndarray, suspects: Sequence[Suspect], day: int) -> np.ndarray:
    """Marks the bins of each long gap in all feeds for which most sites stopped together.

    Other gaps are only idle times, as those of a sparse grid are, and days without rows often are too.
    """
    feeds = counts[[is_feed(suspect) for suspect in suspects]]
    if not (len(feeds) and day > 1 and (is_outage := _mark_long_runs(feeds.sum(0) == 0)).any()):
        return np.zeros(counts.shape[1], bool)
    is_busy = counts[[bool(suspect.ends) and not suspect.both for suspect in suspects]] > 0
    weights = is_busy.sum(1)  # A site that seldom has traffic counts for little.
    for start, end in np.flatnonzero(np.diff(is_outage, prepend=False, append=False)).reshape(-1, 2):
        was_busy = is_busy[:, max(start - MIN_HISTORY, 0) : start].any(1)
        is_outage[start:end] = weights[was_busy].sum() >= MOST_SITES * weights.sum()
    return is_outage


def _mark_long_runs(is_set: np.ndarray) -> np.ndarray:
    run = np.cumsum(~is_set)
    return np.asarray(is_set & (np.bincount(run, is_set)[run] >= MIN_BINS))


def find_gaps(counts: np.ndarray, suspects: Sequence[Suspect], step: int, day: int) -> Iterator[Gap]:
    """Finds each series' longest run of empty bins that reaches the column `step`, if its own past cannot explain it.

    `counts` has a row for each suspect's series and a column for each bin. `day` is the number of bins in one.
    An outage of all traffic says nothing of a site, VO or server, so its bins are in neither their gaps nor their past.
    """
    feeds, is_outage = np.array([is_feed(suspect) for suspect in suspects], bool), mark_outages(counts, suspects, day)
    for rows, is_kept in ((feeds, np.ones_like(is_outage)), (~feeds, ~is_outage)):
        numbers, columns = np.flatnonzero(rows).tolist(), np.flatnonzero(is_kept)
        own, names = (counts if is_kept.all() else counts[:, is_kept])[rows], [suspects[n] for n in numbers]
        for gap in _find_unusual_gaps(own, names, int(columns.searchsorted(step)), day):
            series, start = numbers[gap.series], int(columns[gap.start - 1]) + 1
            end = int(columns[gap.end]) if gap.end < len(columns) else counts.shape[1]
            if not _is_habit(counts[series], start, end, (day, 7 * day)):
                yield Gap(series, start, end, gap.pace)


def _find_unusual_gaps(counts: np.ndarray, suspects: Sequence[Suspect], step: int, day: int) -> Iterator[Gap]:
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
    if not len(likely := np.flatnonzero((sure >= MIN_BINS) & (chance <= MAX_CHANCE))):
        return
    sites = _describe_sites(counts, suspects, day)
    for row in likely:
        start, end = int(ends[row] - lengths[row]), int(ends[row])
        past = counts[rows[row], :start]
        least = count_bins_until_silent(past, day, sites if suspects[rows[row]].ends else _ALONE)
        if sure[row] >= least:
            yield Gap(int(rows[row]), start, end, measure_pace(past))


def _describe_sites(counts: np.ndarray, suspects: Sequence[Suspect], day: int) -> Family:
    """Counts the series of sites that have traffic, and looks for spells in the first day, when no past shows them."""
    is_site = np.array([bool(suspect.ends) for suspect in suspects])
    size = int((is_site & counts.any(1)).sum())
    whole = counts[[suspect.both and not suspect.conditions for suspect in suspects], : day + MIN_BINS]
    if whole.shape[1] < MIN_HISTORY + MIN_BINS:
        return Family(size)
    windows = sliding_window_view(whole, MIN_HISTORY + MIN_BINS, axis=1)
    before, after = windows[..., :MIN_HISTORY], windows[..., MIN_HISTORY:]
    is_restart = ~before.any(2) & after.all(2) & (after.sum(2) >= MIN_EXPECTED)
    return Family(size, bool(is_restart.any(1).sum() >= MIN_RESTARTS))


def count_bins_until_silent(past: np.ndarray, day: int, family: Family = _ALONE) -> float:
    """Returns how many empty bins after this past make a silence. `day` is the number of bins in one."""
    busy = np.flatnonzero(past)
    if len(busy) < MIN_HISTORY:
        return np.inf
    gaps = np.sort(np.diff(busy, prepend=-1) - 1)
    if GAP_FACTOR * gaps[-2] < gaps[-1] <= len(busy) / ONE_OFF:
        gaps = gaps[:-1]
    least = max(MIN_BINS, MIN_EXPECTED / measure_pace(past), GAP_FACTOR * gaps[-1] + 1)
    whole = past[busy[1:-1]]  # Traffic begins and ends partway through a bin.
    is_steady = not gaps.any() and whole.std() <= STEADY * whole.mean()
    if len(past) < day and (family.has_spells or not is_steady):  # It may just have been a busy spell.
        return np.inf
    if is_steady:
        return float(np.ceil(least))
    chance = (gaps.sum() + 1) / (gaps.sum() + len(busy) + 2)
    by_bins = np.log(MAX_CHANCE / family.size) / np.log(chance)
    by_spells = gaps[-1] * _count_unlikely_spells(gaps.sum() / gaps[-1], len(busy) / gaps[-1]) if gaps[-1] else 0
    return float(np.ceil(max(least, by_bins, by_spells)))


def _count_unlikely_spells(idle: float, busy: float) -> float:
    """Returns how many idle spells in a row are too many for chance, after a past with these numbers of spells.

    This is Laplace's rule of succession: a past of few spells says little, so each idle one makes the next likelier.
    """
    earlier = np.arange(_MAX_SPELLS)
    is_unlikely = np.cumprod((idle + earlier + 1) / (idle + busy + earlier + 2)) <= MAX_CHANCE_OF_SPELLS
    return float(is_unlikely.argmax() + 1) if is_unlikely.any() else np.inf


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
