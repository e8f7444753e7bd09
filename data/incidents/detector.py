"""Finding the slices of traffic that have begun to fail, and the simplest verdict for each. It does no I/O.

All counts are pieces of evidence (see `Cells`), and evidence is a log likelihood ratio: 7 means about 1,000 to 1.

1. Screen: every place, alone and with one condition, is scanned for a span in which it fails more than before.
2. Narrow: a term is added to the best of them while the traffic that this leaves out is healthy.
3. Widen: a term is dropped unless the traffic that it leaves out is healthy, and the other direction is tried.
4. Confirm: the verdict must stand against its own past, allowing for that past's swings and for its mix of traffic.
5. Its rows are set aside, and the search starts again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..store.columns import groups
from ..transfers.error_classes import DESTINATION, IN_TRANSIT, SOURCE
from .cells import CONDITIONS, DIMENSIONS, END_CONDITIONS, ENDS, SHARED_CONDITIONS, Cells, Suspect, join

# A grid has some 10,000 slices, and each is tested some 1,000 times a week: ln(10,000,000) is 16.
MIN_EVIDENCE = 16
# With enough traffic any difference is significant, so a fault must also matter: twice the usual odds of failing.
MIN_ODDS_RATIO = 2
# A slice starts out with an imagined past of 10 pieces. Lacking a real one, a site must fail 26 % of attempts to
# reach that odds ratio, and anything narrower 40 %, since a poor link or activity is often just the usual.
PRIOR_PIECES, PRIOR_BAD_OF_SITE, PRIOR_BAD_OF_SLICE = 10, 1.5, 2.5
MIN_USUAL = 0.005  # no traffic is trusted to do better than this
MAX_CONDITIONS = 2
MAX_DISPERSION = 10
_MEDIAN_OF_CHI_SQUARED = 0.455
STRENGTH = 0.5  # of a fault, at which other traffic is taken to share it
END_CONDITION_PENALTY = 2  # a site has many endpoints and RSEs, so one of them fits by chance more easily
# Links vote on whether a fault extends to them. One link can settle that, but it cannot outvote two others.
MAX_VOTE, HEALTHY, FAILING = 6, -4, 3
MIN_BAD_ELSEWHERE = 8  # pieces beyond a site, before its fault can be called the whole grid's
MAX_REJECTED = 4  # of the screen's suspects in one step; those that follow are weaker still
MAX_FINDINGS = 60  # in one step; the next step finds any others

Grouping = tuple[str, ...]
OF_PLACES: tuple[Grouping, ...] = (("src",), ("dst",), ENDS)
OF_NO_PLACE: tuple[Grouping, ...] = ((), *((name,) for name in SHARED_CONDITIONS))
OF_ALL: tuple[Grouping, ...] = (
    *OF_PLACES,
    *OF_NO_PLACE,
    *((end, name) for end in ENDS for name in CONDITIONS if name not in END_CONDITIONS or name.startswith(end)),
)
_CODE_BITS = 24  # of each label in a slice's key


class Rules(NamedTuple):
    """What one kind of trouble may be blamed on, and how much of it matters."""

    groupings: tuple[Grouping, ...]  # the slices that are screened
    min_excess: float  # the share of attempts that must fail, beyond the usual
    min_failed: int  # attempts, not pieces

    def allows(self, suspect: Suspect) -> bool:
        names = {name for grouping in self.groupings for name in grouping}
        conditions = [name for name in suspect.conditions if suspect.ends or name != "instance"]
        return (
            len(conditions) <= MAX_CONDITIONS
            and all(name in names for name, _ in suspect.terms)
            and all(name[:3] in suspect.ends for name in conditions if name in END_CONDITIONS)
            and bool(suspect.ends or () in self.groupings)
        )


@dataclass(frozen=True)
class Finding:
    suspect: Suspect
    start: int
    end: int
    usual: float  # the highest failure rate that its past would explain
    past_rate: float | None  # what it was, if there is enough of it
    alternative: Suspect | None = None


class Part:
    """The cells of a stretch of time, with their sums by slice, which later steps use again."""

    def __init__(self, cells: Cells, start: int, end: int, groupings: Sequence[Grouping]) -> None:
        self.cells, self.start, self.end, self._groupings = cells, start, end, groupings

    def without(self, taken: Sequence[tuple[Suspect, int, int]]) -> "Part":
        """Leave out each suspect's rows between two times."""
        is_taken = mask_any(self.cells, [span for span in taken if span[1] < self.end and span[2] > self.start])
        return Part(self.cells.where(~is_taken), self.start, self.end, self._groupings) if is_taken.any() else self

    @cached_property
    def slices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each slice's key, in order, and its good and bad pieces in each bin that the part's rows can have."""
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
        bins = cells["time"] - self.start
        width = int(bins.max()) + 1
        places = (group.reshape(len(keys), -1) * width + bins).ravel()
        good, bad = (
            np.bincount(places, np.tile(cells[name], len(keys)), len(example) * width).reshape(-1, width)
            for name in ("good", "bad")
        )
        return np.concatenate(keys)[example], good, bad

    @cached_property
    def _totals(self) -> np.ndarray:
        _, good, bad = self.slices
        return np.pad([good.sum(1), bad.sum(1)], ((0, 0), (0, 1)))  # The last column is for slices that it lacks.

    def look_up(self, wanted: np.ndarray) -> np.ndarray:
        """Return the good and the bad pieces of the slices with these keys."""
        keys = np.append(self.slices[0], -1)
        places = np.searchsorted(keys[:-1], wanted)
        return self._totals[:, np.where(keys[places] == wanted, places, -1)]


def mask_any(cells: Cells, spans: Sequence[tuple[Suspect, int, int]]) -> np.ndarray:
    matches = np.zeros(cells.size, bool)
    for suspect, start, end in spans:
        matches |= suspect.mask(cells) & (cells["time"] >= start) & (cells["time"] < end)
    return matches


def detect(parts: Sequence[Part], earliest: int, rules: Rules) -> Iterator[Finding]:
    """Find the faults that reach into the last part and began at `earliest` or later, strongest first.

    The parts are in time order, and lack the rows of faults that are already known.
    """
    rejected: set[Suspect] = set()
    for _ in range(MAX_FINDINGS):
        cells = join([part.cells for part in parts])
        for seed in _screen(parts, earliest, rules):
            if seed in rejected:
                continue
            if finding := judge(cells, seed, earliest, parts[-1].start, rules):
                break
            rejected.add(seed)
            if len(rejected) >= MAX_REJECTED:
                return
        else:
            return
        yield finding
        parts = [part.without([(finding.suspect, finding.start, parts[-1].end)]) for part in parts]


def judge(cells: Cells, seed: Suspect, earliest: int, step: int, rules: Rules) -> Finding | None:
    """Give the verdict that a suspicion leads to, if it is confirmed for a span that reaches into the step."""
    if not (first := _confirm(cells, seed, earliest, step, rules)):
        return None
    trial = _Trial(cells, first.start, first.end, rules)
    narrowest = trial.narrow(trial.exchange(seed.directions()[0]))
    suspect, alternative = trial.widen(narrowest)
    if suspect == seed:
        return replace(first, alternative=alternative)
    if finding := _confirm(cells, suspect, earliest, step, rules):
        return replace(finding, alternative=alternative)
    # A wider verdict can be too mild to count, as a hub is whose busiest link is spared.
    return _confirm(cells, narrowest, earliest, step, rules) if suspect != narrowest else None


def weigh_evidence(
    good: np.ndarray, bad: np.ndarray, rate: np.ndarray | float, usual: np.ndarray | float
) -> np.ndarray:
    """Return the binomial log likelihood ratio of failing at `rate` to failing at the `usual` rate."""
    rate = np.clip(rate, 1e-9, 1 - 1e-9)
    return np.asarray(bad * np.log(rate / usual) + good * np.log((1 - rate) / (1 - usual)))


def _estimate_usual(good: np.ndarray, bad: np.ndarray, prior_bad: np.ndarray | float) -> np.ndarray:
    """Estimate a failure rate from its past, one standard error on the high side."""
    return np.asarray(np.clip((bad + np.sqrt(bad) + prior_bad) / (good + bad + PRIOR_PIECES), MIN_USUAL, 0.99))


def _score(good: np.ndarray, bad: np.ndarray, usual: np.ndarray, rules: Rules) -> np.ndarray:
    """Return the evidence that the counts are worse than usual, or 0 where the difference does not matter."""
    rate, scores = bad / np.maximum(good + bad, 1e-9), np.zeros(bad.shape)
    matters = (rate >= usual + rules.min_excess) & (rate * (1 - usual) >= MIN_ODDS_RATIO * usual * (1 - rate))
    scores[matters] = weigh_evidence(good[matters], bad[matters], rate[matters], usual[matters])
    return scores


def _scan(
    good: np.ndarray, bad: np.ndarray, starts: np.ndarray, ends: np.ndarray, prior_bad: np.ndarray, rules: Rules
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Find the worst span of each row, whose columns are in time order. All that precedes a span is its past.

    Returns each row's evidence, first column, end column and usual rate.
    """
    starts, ends = (grid[np.less.outer(starts, ends)] for grid in np.meshgrid(starts, ends, indexing="ij"))
    good, bad = (np.pad(counts.cumsum(1), ((0, 0), (1, 0))) for counts in (good, bad))
    usual = _estimate_usual(good[:, starts], bad[:, starts], prior_bad[:, None])
    scores = _score(good[:, ends] - good[:, starts], bad[:, ends] - bad[:, starts], usual, rules).round(6)
    rows, best = np.arange(len(scores)), scores.argmax(1)
    return scores[rows, best], starts[best], ends[best], usual[rows, best]


def _prior_bad(names: Sequence[str]) -> float:
    return PRIOR_BAD_OF_SITE if len(names) <= 1 and set(names) <= set(ENDS) else PRIOR_BAD_OF_SLICE


def _screen(parts: Sequence[Part], earliest: int, rules: Rules) -> list[Suspect]:
    """List the slices that fail in the last part and are significantly worse than they were, worst first."""
    *before, last = parts
    if not last.cells["bad"].any():
        return []
    keys, good, bad = last.slices
    numbers, codes = keys >> 2 * _CODE_BITS, [keys >> _CODE_BITS & (1 << _CODE_BITS) - 1, keys & (1 << _CODE_BITS) - 1]
    lengths = np.array([len(grouping) for grouping in rules.groupings])[numbers]
    # The code 0 is `unknown`, which is never a suspect.
    rows = np.flatnonzero(bad.any(1) & ((codes[0] > 0) | (lengths < 1)) & ((codes[1] > 0) | (lengths < 2)))
    sums = [part.look_up(keys[rows]) for part in before]
    good, bad = (np.column_stack([*(own[n] for own in sums), now[rows]]) for n, now in enumerate((good, bad)))
    # Far back, few starts are tried. `_confirm` tries every bin.
    recent = sum(part.start >= earliest for part in before)
    back = sorted({min(steps, recent) for steps in (1, 2, 3, 5, 8, 12, 18, recent)} - {0}, reverse=True)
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


def _confirm(cells: Cells, suspect: Suspect, earliest: int, step: int, rules: Rules) -> Finding | None:
    """Find the suspect's worst span, and test it against the strictest account of what was to be expected."""
    own = suspect.select(cells)
    times, column = np.unique(own["time"], return_inverse=True)
    good, bad = (np.bincount(column, own[name], len(times)) for name in ("good", "bad"))
    starts, ends = np.flatnonzero((times >= earliest) & (bad > 0)), np.flatnonzero((times >= step) & (bad > 0)) + 1
    if not len(ends):
        return None
    prior_bad = np.array([_prior_bad([name for name, _ in suspect.terms])])
    [evidence], [first], [last], [usual] = _scan(good[None], bad[None], starts, ends, prior_bad, rules)
    if evidence < MIN_EVIDENCE:
        return None
    start, end = int(times[first]), int(times[last - 1]) + 1
    before, during = own.where(own["time"] < start), own.during(start, end)
    # A site fails more when its traffic shifts to a link or activity that has always been poor, and is no worse.
    usual = max(usual, *(_expect_rate(before, during, name, usual) for name in DIMENSIONS))
    counts = np.array([[during.total("good")], [during.total("bad")], [usual]])
    evidence = _score(counts[0], counts[1], counts[2], rules)[0] / _measure_dispersion(good[:first], bad[:first])
    if evidence < MIN_EVIDENCE or during.total("failed") < rules.min_failed:
        return None
    pieces = float(good[:first].sum() + bad[:first].sum())
    past_rate = round(float(bad[:first].sum()) / pieces, 4) if pieces >= PRIOR_PIECES else None
    return Finding(suspect, start, end, round(float(usual), 6), past_rate)


def _expect_rate(before: Cells, during: Cells, name: str, usual: float) -> float:
    """Return the failure rate if each value of a label failed as it did before."""
    good, bad = before.sum_by(name, "good"), before.sum_by(name, "bad")
    rates = (bad + PRIOR_PIECES * usual) / (good + bad + PRIOR_PIECES)
    rates[0] = usual  # A label can be unknown because the attempt failed, as the IP version is.
    return float(np.average(rates, weights=during.sum_by(name, "good") + during.sum_by(name, "bad")))


def _measure_dispersion(good: np.ndarray, bad: np.ndarray) -> float:
    """Say how many times more the failures of past bins varied than independent trials would.

    This is Pearson's estimate, taken from medians so that an earlier fault does not raise it.
    """
    pieces, bad = (good + bad)[good + bad > 0], bad[good + bad > 0]
    if len(pieces) < 3:
        return 1.0
    rate = np.median(bad / pieces)
    squares = (bad - rate * pieces) ** 2 / np.maximum(pieces * max(rate * (1 - rate), MIN_USUAL), 1)
    return float(np.clip(np.median(squares) / _MEDIAN_OF_CHI_SQUARED, 1, MAX_DISPERSION))


def share_causes(one: dict[str, float], other: dict[str, float]) -> bool:
    """Say whether two counts of failures by error class have at least half in common."""
    totals = max(sum(one.values()), 1e-9), max(sum(other.values()), 1e-9)
    return sum(min(count / totals[0], other.get(cause, 0) / totals[1]) for cause, count in one.items()) >= 0.5


class _Trial:
    """Compares suspects over one span of time."""

    def __init__(self, cells: Cells, start: int, end: int, rules: Rules) -> None:
        self._cells, self._start, self._end, self._rules = cells, start, end, rules
        self._selected: dict[Suspect, tuple[Cells, Cells]] = {}

    def exchange(self, suspect: Suspect) -> Suspect:
        """Swap a condition for another that holds most of the same failures and fits them better."""
        for name in suspect.conditions:
            during, wider = self._select(suspect)[1], suspect.drop(name)
            for other, value, _ in self._rank_parts(wider):
                swapped = wider.add(other, value)
                if other not in ENDS and 2 * swapped.select(during).total("bad") > during.total("bad"):
                    suspect = swapped
                    break
        return suspect

    def narrow(self, suspect: Suspect) -> Suspect:
        """Add terms for as long as one holds the failures and spares the rest."""
        for name, value, share in self._rank_parts(suspect):
            part = suspect.add(name, value)
            vote = self._vote(part, suspect)
            # A place is taken even where there is nothing beside it. `widen` then weighs the two ends of the link.
            if vote <= HEALTHY or (name in ENDS and share > 0.85 and not self._is_wider(part, suspect)):
                return self.narrow(part)
        return suspect

    def widen(self, suspect: Suspect) -> tuple[Suspect, Suspect | None]:
        """Return the simplest verdict that fits, and another one that the evidence leaves open."""
        alternative = None
        for name in reversed(suspect.conditions):
            wider = suspect.drop(name)
            if (vote := self._vote(suspect, wider)) > HEALTHY and not self._spares_others(suspect, name):
                if vote < FAILING and self._select_rest(suspect, wider)[0]["good"].any():
                    alternative = suspect
                suspect = wider
        if len(suspect.ends) == 2:
            suspect, other = self._choose_end(suspect)
            alternative = other or alternative
        if len(suspect.ends) == 1:
            wider = suspect.drop(*ENDS)
            if self._rules.allows(wider) and self._is_wider(suspect, wider):
                suspect, alternative = wider, None
        if len(suspect.ends) == 1 and suspect.conditions and self._is_only_value(suspect, suspect.ends[0]):
            wider = suspect.drop(*ENDS)
            if self._rules.allows(wider) and self._find_named_end(suspect) not in suspect.ends:
                suspect, alternative = wider, suspect
        suspect, other = self._prefer_conditions(suspect)
        if len(suspect.ends) == 1 and self._fails_both_ways(suspect):
            suspect = suspect.in_both_roles()
        return suspect, alternative or other

    def _select(self, suspect: Suspect) -> tuple[Cells, Cells]:
        """Return the suspect's cells before the span, and in it."""
        if suspect not in self._selected:
            own = suspect.select(self._cells)
            self._selected[suspect] = own.where(own["time"] < self._start), own.during(self._start, self._end)
        return self._selected[suspect]

    def _select_rest(self, part: Suspect, whole: Suspect) -> tuple[Cells, Cells]:
        """Return the whole's cells that are not the part's. A site's other direction is no witness for the grid."""
        if part.ends and not whole.ends:
            part = Suspect.of(term for term in part.terms if term[0] in ENDS).in_both_roles()
        before, during = (cells.where(~part.mask(cells)) for cells in self._select(whole))
        return before, during

    def _rank_parts(self, suspect: Suspect) -> list[tuple[str, str, float]]:
        """Return each label's worst value and its share of the excess failures, if it has half the evidence."""
        before, during = self._select(suspect)
        usual, parts = _pool_rate(before), []
        rate = during.total("bad") / (during.total("good") + during.total("bad"))
        whole = float(weigh_evidence(*map(np.asarray, (during.total("good"), during.total("bad"), rate, usual))))
        for order, name in enumerate(DIMENSIONS):
            if suspect.get(name) or not during[name].any() or not self._rules.allows(suspect.add(name, "")):
                continue
            good, bad, were_bad = during.sum_by(name, "good"), during.sum_by(name, "bad"), before.sum_by(name, "bad")
            # A value is not rewarded for a spotless past, but it is excused by a poor one.
            own = (were_bad + PRIOR_PIECES * usual) / (were_bad + before.sum_by(name, "good") + PRIOR_PIECES)
            own = np.clip(own, usual, 0.99)
            scores = _score(good, bad, own, self._rules).round(6)
            scores[0] = 0
            if scores.max() > max(whole / 2, 0):
                value, code = min(
                    (during.vocabulary.values(name)[n], n) for n in np.flatnonzero(scores == scores.max())
                )
                excess = bad - own * (good + bad)
                penalty = END_CONDITION_PENALTY if name in END_CONDITIONS else 0
                parts.append((penalty - scores[code], order, name, value, excess[code] / excess.clip(min=0).sum()))
        return [part[2:] for part in sorted(parts)]

    def _vote(self, part: Suspect, whole: Suspect) -> float:
        return self._poll_links(part, *self._select_rest(part, whole))

    def _poll_links(self, suspect: Suspect, before: Cells, during: Cells) -> float:
        """Return the evidence that other traffic shares the suspect's fault, at half its strength, or is as usual.

        Each link is judged against its own past and has a limited vote, so another fault there does not mislead.
        """
        if not during.size:
            return 0.0
        own_before, own = self._select(suspect)
        excess = own.total("bad") / (own.total("good") + own.total("bad")) - _pool_rate(own_before)
        cells, sites = join([during, before]), len(during.vocabulary.values("src"))
        link, examples = groups([(cells["src"], sites), (cells["dst"], sites)])
        good, bad = (np.bincount(link[: during.size], during[name], len(examples)) for name in ("good", "bad"))
        were_good, were_bad = (np.bincount(link[during.size :], before[n], len(examples)) for n in ("good", "bad"))
        usual = (were_bad + PRIOR_PIECES * _pool_rate(before)) / (were_good + were_bad + PRIOR_PIECES)
        usual = np.clip(usual, MIN_USUAL, 0.9)
        votes = weigh_evidence(good, bad, usual + (1 - usual) * max(excess, 0) * STRENGTH, usual)
        return float(votes.clip(-MAX_VOTE, MAX_VOTE).sum())

    def _is_wider(self, part: Suspect, whole: Suspect) -> bool:
        """Say whether there is evidence that the fault goes beyond a place."""
        before, during = self._select_rest(part, whole)
        is_enough = bool(whole.ends) or during.total("bad") >= MIN_BAD_ELSEWHERE
        return is_enough and self._poll_links(part, before, during) >= FAILING

    def _spares_others(self, suspect: Suspect, name: str) -> bool:
        """Say whether just one other value of a condition fails while some are healthy, as when two doors die."""
        before, during = self._select_rest(suspect, suspect.drop(name))
        votes = [
            self._poll_links(suspect, *(cells.where(cells[name] == code) for cells in (before, during)))
            for code in np.unique(during[name])
            if code
        ]
        return sum(vote > 0 for vote in votes) <= 1 and sum(vote for vote in votes if vote <= 0) <= 2 * HEALTHY

    def _choose_end(self, link: Suspect) -> tuple[Suspect, Suspect | None]:
        """Blame the link only if both of its ends do well with others. Where one has no others, go by the errors."""
        sites = {end: link.drop(other) for end, other in zip(ENDS, reversed(ENDS), strict=True)}
        votes = {end: self._vote(link, site) for end, site in sites.items() if self._rules.allows(site)}
        open_ends = sorted((end for end in votes if votes[end] > HEALTHY), key=lambda end: -votes[end])
        if not open_ends:
            return link, None
        if votes[open_ends[0]] >= FAILING:
            return sites[open_ends[0]], None
        named = self._find_named_end(link)
        if named in open_ends:
            return sites[named], link
        open_ends = [end for end in open_ends if not self._is_only_value(link, end)] or open_ends
        site, sides = sites[open_ends[0]], list(self._select(link)[1].count_by("side", "bad"))
        # With no word from the errors, a site is the likelier: storage fails more often than the path to it.
        return (link, site) if named or sides[0] == IN_TRANSIT or len(open_ends) == 2 else (site, link)

    def _find_named_end(self, suspect: Suspect) -> str | None:
        """Return the end that most of the errors point to."""
        side = next(iter(self._select(suspect)[1].count_by("side", "bad")))
        return {SOURCE: "src", DESTINATION: "dst"}.get(side)

    def _is_only_value(self, suspect: Suspect, name: str) -> bool:
        return bool(Suspect.of([(name, suspect.get(name) or "")]).mask(self._cells).all())

    def _prefer_conditions(self, suspect: Suspect) -> tuple[Suspect, Suspect | None]:
        """Swap a condition for a more telling one that selects the same traffic, and return the other as well."""
        during = self._select(suspect)[1]
        order = list(CONDITIONS)
        if not suspect.ends and self._rules.groupings == OF_ALL and "permission" not in _find_top_cause(during):
            order.insert(0, order.pop(order.index("instance")))  # A VO has an FTS server of its own, which can break.
        for name in suspect.conditions:
            for better in order[: order.index(name)]:
                if suspect.get(better) or not (code := during[better][0]) or (during[better] != code).any():
                    continue
                swapped = suspect.drop(name).add(better, during.vocabulary.values(better)[code])
                if self._rules.allows(swapped) and self._select(swapped)[1].size == during.size:
                    return swapped, suspect
        return suspect, None

    def _fails_both_ways(self, suspect: Suspect) -> bool:
        before, during = (cells.where(~suspect.mask(cells)) for cells in self._select(suspect.mirror()))
        return (
            during.total("bad") >= 2
            and self._poll_links(suspect, before, during) >= MAX_VOTE
            and share_causes(self._select(suspect)[1].count_by("cause", "bad"), during.count_by("cause", "bad"))
        )


def _pool_rate(cells: Cells) -> float:
    """Return the cells' failure rate, which with few of them tends to a healthy grid's 3 %."""
    bad = cells.total("bad")
    return min(max((bad + 0.03 * PRIOR_PIECES) / (bad + cells.total("good") + PRIOR_PIECES), MIN_USUAL), 0.99)


def _find_top_cause(cells: Cells) -> list[str]:
    return list(cells.count_by("cause", "bad"))[:1]
