"""Finding the slices of traffic that have begun to fail, and the simplest verdict for each. It does no I/O.

All counts are pieces of evidence (see `Cells`), and evidence is a log likelihood ratio: 7 means about 1,000 to 1.

1. Screen: every place, alone and with one condition, is scanned for a span in which it fails more than before.
2. Narrow (`Trial`): a term is added to the best of them while the traffic that this leaves out is healthy.
3. Widen (`Trial`): a term is dropped unless what it leaves out is healthy, and the other direction is tried.
4. Confirm: the verdict must stand against its own past, allowing for that past's swings and for its mix of traffic.
5. Its rows are set aside, and the search starts again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..store.columns import groups
from .cells import DIMENSIONS, ENDS, Cells, Suspect, join
from .scoring import MIN_USUAL, PRIOR_PIECES, Grouping, Rules, score
from .trial import Trial

# A grid has some 10,000 slices, and each is tested some 1,000 times a week: ln(10,000,000) is 16.
MIN_EVIDENCE = 16
# A slice starts out with an imagined past of `PRIOR_PIECES`. Lacking a real one, a site must fail 26 % of attempts
# to have twice those odds, and anything narrower 40 %, since a poor link or activity is often just the usual.
PRIOR_BAD_OF_SITE, PRIOR_BAD_OF_SLICE = 1.5, 2.5
MAX_DISPERSION = 10  # so that traffic which often has trouble can still have an incident
MAX_REJECTED = 4  # of the screen's suspects in one step; those that follow are weaker still
MAX_DETECTIONS = 60  # in one step; the next step finds any others
_MEDIAN_OF_CHI_SQUARED = 0.455  # with one degree of freedom
_SET_ASIDE = 2**62  # a time in no span, which takes rows out without copying every column
_MAX_BINS = 6  # of a step
_DIGITS = 8  # kept of a difference of sums, so that a slice with no rows left has no pieces left
_CODE_BITS = 24  # of each label in a slice's key


@dataclass(frozen=True)
class Detection:
    suspect: Suspect
    start: int
    end: int
    usual: float  # the highest failure rate that its past would explain
    past_rate: float | None  # what it was, if there is enough of it
    alternative: Suspect | None = None


class SliceSums:
    """The cells of a stretch of time, with their sums by slice, which later steps use again."""

    def __init__(self, cells: Cells, start: int, end: int, groupings: Sequence[Grouping]) -> None:
        self.cells, self.start, self.end, self._groupings = cells, start, end, groupings
        # A part that `without` made selects from the first part's cells, so that no chain of copies builds up.
        self._every, self._is_kept = cells, np.ones(cells.size, bool)
        self._difference: tuple[SliceSums, SliceSums] | None = None  # the part that it came from, and what it lost

    def without(self, taken: Sequence[tuple[Suspect, int, int]]) -> "SliceSums":
        """Leaves out each suspect's rows between two times."""
        spans = [span for span in taken if span[1] < self.end and span[2] > self.start]
        if not spans or not (is_taken := mask_any(self._every, spans) & self._is_kept).any():
            return self
        is_kept = self._is_kept & ~is_taken
        rest, removed = (
            SliceSums(self._every.where(mask), self.start, self.end, self._groupings) for mask in (is_kept, is_taken)
        )
        rest._every, rest._is_kept, rest._difference = self._every, is_kept, (self, removed)
        return rest

    @cached_property
    def slices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each slice's key, in order, and its good and bad pieces in each bin, or in all of a long part."""
        if self._difference:  # Few rows are removed at a time, so this is far quicker than summing the rest.
            difference, self._difference = self._difference, None
            return _subtract(*difference)
        cells, keys, codes, offset = self.cells, [], [], 0
        zeros = np.zeros(cells.size, np.int64)
        for number, grouping in enumerate(self._groupings):
            if all(cells[name].any() for name in grouping):
                first, second = (*(cells[name].astype(np.int64) for name in grouping), zeros, zeros)[:2]
                width = int(second.max(initial=0)) + 1
                keys.append((number << 2 * _CODE_BITS) + (first << _CODE_BITS) + second)
                codes.append(first * width + second + offset)
                offset += (int(first.max(initial=0)) + 1) * width
        if not (cells.size and keys):
            return zeros[:0], np.zeros((0, 1)), np.zeros((0, 1))
        group, example = groups([(np.concatenate(codes), offset)])
        bins = cells["time"] - self.start if self.end - self.start <= _MAX_BINS else zeros
        width = int(bins.max()) + 1
        places = (group.reshape(len(keys), -1) * width + bins).ravel()
        good, bad = (
            np.bincount(places, np.tile(cells[name], len(keys)), len(example) * width).reshape(-1, width)
            for name in ("good", "bad")
        )
        return np.concatenate(keys)[example], good, bad

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys and sums of its slices, and after them an empty one that stands for any that it lacks."""
        keys, good, bad = self.slices
        totals = np.zeros((2, len(keys) + 1))
        totals[:, :-1] = good.sum(1), bad.sum(1)
        return np.append(keys, np.iinfo(np.int64).max), totals

    def look_up(self, wanted: np.ndarray) -> np.ndarray:
        """Returns the good and the bad pieces of the slices with these keys."""
        keys, totals = self._totals
        places = keys.searchsorted(wanted)
        places[keys[places] != wanted] = -1
        return totals.take(places, axis=1)


def _subtract(whole: SliceSums, removed: SliceSums) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the `slices` of a part without some of its rows."""
    keys, good, bad = whole.slices
    good, bad, places = good.copy(), bad.copy(), keys.searchsorted(removed.slices[0])
    for sums, less in zip((good, bad), removed.slices[1:], strict=True):
        bins = less.shape[1]
        sums[places, :bins] = (sums[places, :bins] - less).round(_DIGITS).clip(min=0)
    return keys, good, bad


def mask_any(cells: Cells, spans: Sequence[tuple[Suspect, int, int]]) -> np.ndarray:
    matches = np.zeros(cells.size, bool)
    for suspect, start, end in spans:
        rows = suspect.find_rows(cells)
        times = cells["time"].take(rows)
        matches[rows[(times >= start) & (times < end)]] = True
    return matches


def detect(parts: Sequence[SliceSums], earliest: int, rules: Rules) -> Iterator[Detection]:
    """Finds the faults that reach into the last part and began at `earliest` or later, strongest first.

    The parts are in time order, and lack the rows of faults that are already known.
    """
    rejected: set[Suspect] = set()
    cells = join([part.cells for part in parts])  # Its columns are copies, so its times can be overwritten.
    count = 0
    while count < MAX_DETECTIONS:
        taken: list[tuple[Suspect, int, int]] = []
        tried: set[str] = set()
        for seed in _screen(parts, earliest, rules):
            # After a detection the screen is out of date. Other sites can go on, but the rest wait for the next one.
            sites = {value for name, value in seed.terms if name in ENDS}
            if seed in rejected or (taken and (not sites or sites & tried)):
                continue
            if detection := judge(cells, seed, earliest, parts[-1].start, rules):
                yield detection
                taken.append((detection.suspect, detection.start, parts[-1].end))
                cells["time"][mask_any(cells, taken[-1:])] = _SET_ASIDE
            elif not taken:
                rejected.add(seed)
                if len(rejected) >= MAX_REJECTED:
                    return
            tried |= sites if taken else set()
        if not taken:
            return
        parts, count = [part.without(taken) for part in parts], count + len(taken)


def judge(cells: Cells, seed: Suspect, earliest: int, step: int, rules: Rules) -> Detection | None:
    """Gives the verdict that a suspicion leads to, if it is confirmed for a span that reaches into the step."""
    if not (first := _confirm(cells, seed, earliest, step, rules)):
        return None
    trial = Trial(cells, first.start, first.end, rules)
    failing = (way for way in seed.directions() if way.select(cells).during(first.start, first.end).total("bad"))
    narrowest = trial.narrow(trial.exchange(next(failing)))
    suspect, alternative = trial.widen(narrowest)
    if suspect == seed:
        return replace(first, alternative=alternative)
    if detection := _confirm(cells, suspect, earliest, step, rules):
        return replace(detection, alternative=alternative)
    # A wider verdict can be too mild to count, as a hub is whose busiest link is spared.
    return _confirm(cells, narrowest, earliest, step, rules) if suspect != narrowest else None


def _estimate_usual(good: np.ndarray, bad: np.ndarray, prior_bad: np.ndarray | float) -> np.ndarray:
    """Estimates a failure rate from its past, one standard error on the high side."""
    return np.asarray(np.clip((bad + np.sqrt(bad) + prior_bad) / (good + bad + PRIOR_PIECES), MIN_USUAL, 0.99))


def _scan(
    good: np.ndarray, bad: np.ndarray, starts: np.ndarray, ends: np.ndarray, prior_bad: np.ndarray, rules: Rules
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Finds the worst span of each row, whose columns are in time order. All that precedes a span is its past.

    Returns each row's evidence, first column, end column and usual rate.
    """
    starts, ends = (grid[np.less.outer(starts, ends)] for grid in np.meshgrid(starts, ends, indexing="ij"))
    good, bad = (np.hstack([np.zeros((len(counts), 1)), counts.cumsum(1)]) for counts in (good, bad))
    usual = _estimate_usual(good[:, starts], bad[:, starts], prior_bad[:, None])
    scores = score(good[:, ends] - good[:, starts], bad[:, ends] - bad[:, starts], usual, rules).round(6)
    rows, best = np.arange(len(scores)), scores.argmax(1)
    return scores[rows, best], starts[best], ends[best], usual[rows, best]


def _prior_bad(names: Sequence[str]) -> float:
    return PRIOR_BAD_OF_SITE if len(names) <= 1 and set(names) <= set(ENDS) else PRIOR_BAD_OF_SLICE


def _screen(parts: Sequence[SliceSums], earliest: int, rules: Rules) -> list[Suspect]:
    """Lists the slices that fail in the last part and are significantly worse than they were, worst first."""
    *before, last = parts
    if not last.cells["bad"].any():
        return []
    keys, good, bad = last.slices
    numbers, codes = keys >> 2 * _CODE_BITS, [keys >> _CODE_BITS & (1 << _CODE_BITS) - 1, keys & (1 << _CODE_BITS) - 1]
    lengths = np.array([len(grouping) for grouping in rules.groupings])[numbers]
    # The code 0 is `unknown`, which is never a suspect.
    is_named = ((codes[0] > 0) | (lengths < 1)) & ((codes[1] > 0) | (lengths < 2))
    is_bad = (bad > rules.min_excess * (good + bad)).any(1)
    if not len(rows := np.flatnonzero(is_named & is_bad)):
        return []
    sums = [part.look_up(keys[rows]) for part in before]
    good, bad = (np.column_stack([*(own[n] for own in sums), now[rows]]) for n, now in enumerate((good, bad)))
    # Far back, few starts are tried. `_confirm` tries every bin.
    recent = sum(part.start >= earliest for part in before)
    back = sorted({min(steps, recent) for steps in (1, 2, 3, 4, 5, 8, 12, 18, recent)} - {0}, reverse=True)
    columns = np.arange(len(before), good.shape[1])
    starts = np.concatenate([len(before) - np.array(back, int), columns])
    prior_bad = np.array(list(map(_prior_bad, rules.groupings)))[numbers[rows]]
    likely = np.flatnonzero(bad[:, starts[0] :].sum(1) * -np.log(MIN_USUAL) >= MIN_EVIDENCE)
    scores, *_ = _scan(good[likely], bad[likely], starts, columns + 1, prior_bad[likely], rules)
    seeds = []
    for place in np.flatnonzero(scores >= MIN_EVIDENCE):
        row = rows[likely[place]]
        names, values = rules.groupings[numbers[row]], last.cells.vocabulary.values
        terms = [(name, values(name)[own[row]]) for name, own in zip(names, codes, strict=False)]
        seeds.append((-scores[place], len(terms), numbers[row], Suspect.of(terms)))
    return [seed[-1] for seed in sorted(seeds)]


def _confirm(cells: Cells, suspect: Suspect, earliest: int, step: int, rules: Rules) -> Detection | None:
    """Finds the suspect's worst span, and tests it against the strictest account of what was to be expected."""
    own = suspect.select(cells).during(0, _SET_ASIDE)
    times, column = np.unique(own["time"], return_inverse=True)
    good, bad = (np.bincount(column, own[name], len(times)) for name in ("good", "bad"))
    starts, ends = np.flatnonzero((times >= earliest) & (bad > 0)), np.flatnonzero((times >= step) & (bad > 0)) + 1
    if not len(ends):
        return None
    prior_bad = np.array([_prior_bad([name for name, _ in suspect.terms])])
    [evidence], [first], [last], [usual] = _scan(good[None], bad[None], starts, ends, prior_bad, rules)
    if evidence < MIN_EVIDENCE:
        return None
    # An early start can win just because the past before it was lucky, so later ones are compared on that same past.
    later = starts[(starts >= first) & (starts < last)]
    tails = (counts[:last][::-1].cumsum()[::-1][later] for counts in (good, bad))
    best = later[score(next(tails), next(tails), np.full(len(later), usual), rules).argmax()]
    again = _scan(good[None], bad[None], starts[starts >= best], ends, prior_bad, rules)
    if again[0][0] >= MIN_EVIDENCE:
        _, [first], [last], [usual] = again
    start, end = int(times[first]), int(times[last - 1]) + 1
    before, during = own.where(own["time"] < start), own.during(start, end)
    # A site fails more when its traffic shifts to a link or activity that has always been poor, and is no worse.
    usual = max(
        usual,
        MIN_USUAL,
        *(_expect_rate(before, during, name, usual) for name in DIMENSIONS if cells.vocabulary.has_values(name)),
    )
    counts = np.array([[during.total("good")], [during.total("bad")], [usual]])
    evidence = score(counts[0], counts[1], counts[2], rules)[0] / _measure_dispersion(good[:first], bad[:first])
    if evidence < MIN_EVIDENCE or during.total("failed") < rules.min_failed:
        return None
    pieces = float(good[:first].sum() + bad[:first].sum())
    past_rate = round(float(bad[:first].sum()) / pieces, 4) if pieces >= PRIOR_PIECES else None
    return Detection(suspect, start, end, round(float(usual), 6), past_rate)


def _expect_rate(before: Cells, during: Cells, name: str, usual: float) -> float:
    """Returns the failure rate if each value of a label failed as it did before."""
    good, bad = before.sum_by(name, "good"), before.sum_by(name, "bad")
    rates = (bad + PRIOR_PIECES * usual) / (good + bad + PRIOR_PIECES)
    rates[0] = usual  # A label can be unknown because the attempt failed, as the IP version is.
    return float(np.average(rates, weights=during.sum_by(name, "good") + during.sum_by(name, "bad")))


def _measure_dispersion(good: np.ndarray, bad: np.ndarray) -> float:
    """Says how many times more the failures of past bins varied than independent trials would.

    This is Pearson's estimate, taken from medians so that an earlier fault does not raise it.
    """
    pieces, bad = (good + bad)[good + bad > 0], bad[good + bad > 0]
    if len(pieces) < 3:
        return 1.0
    rate = np.median(bad / pieces)
    squares = (bad - rate * pieces) ** 2 / np.maximum(pieces * max(rate * (1 - rate), MIN_USUAL), 1)
    return float(np.clip(np.median(squares) / _MEDIAN_OF_CHI_SQUARED, 1, MAX_DISPERSION))
