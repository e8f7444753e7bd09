"""Turning a suspicion into a verdict, by comparing its traffic with the traffic beside it."""

import numpy as np

from ..store.columns import groups
from ..transfers.error_classes import DESTINATION, IN_TRANSIT, SOURCE
from .cells import CONDITIONS, DIMENSIONS, END_CONDITIONS, ENDS, Cells, Suspect, join
from .scoring import MIN_USUAL, OF_ALL, PRIOR_PIECES, Rules, score, share_causes, weigh_evidence

# Links vote, in evidence, on whether a fault extends to them. One can settle that, but it cannot outvote two others.
MAX_VOTE, HEALTHY, FAILING = 6, -4, 3
STRENGTH = 0.5  # of a fault, at which other traffic is taken to share it
MIN_STRENGTH = 0.2  # below which a poll of links cannot come out for that
MIN_CAUSE_SHARE = 0.1  # of a fault's failures, for an error class to be a sign of it
MIN_BAD_ELSEWHERE = 8  # pieces beyond a site, before its fault can be called the whole grid's
END_CONDITION_PENALTY = 2  # a site has many endpoints and RSEs, so one of them fits by chance more easily


class Trial:
    """Compares suspects over one span of time."""

    def __init__(self, cells: Cells, start: int, end: int, rules: Rules) -> None:
        self._cells, self._start, self._end, self._rules = cells, start, end, rules
        self._selected: dict[Suspect, tuple[Cells, Cells]] = {}

    def exchange(self, suspect: Suspect) -> Suspect:
        """Swaps a condition for another that holds most of the same failures and fits them better."""
        for name in suspect.conditions:
            during, wider = self._select(suspect)[1], suspect.drop(name)
            for other, value, _ in self._rank_parts(wider):
                swapped = wider.add(other, value)
                if other not in ENDS and 2 * swapped.select(during).total("bad") > during.total("bad"):
                    suspect = swapped
                    break
        return suspect

    def narrow(self, suspect: Suspect) -> Suspect:
        """Adds terms for as long as one holds the failures and spares the rest."""
        for name, value, share in self._rank_parts(suspect):
            part = suspect.add(name, value)
            vote = self._vote(part, suspect)
            # A place is taken even where there is nothing beside it. `widen` then weighs the two ends of the link.
            if vote <= HEALTHY or (name in ENDS and share > 0.85 and not self._is_wider(part, suspect)):
                return self.narrow(part)
        return suspect

    def widen(self, suspect: Suspect) -> tuple[Suspect, Suspect | None]:
        """Returns the simplest verdict that fits, and another one that the evidence leaves open."""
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
        """Returns the suspect's cells before the span, and in it."""
        if suspect not in self._selected:
            own = suspect.select(self._cells)
            self._selected[suspect] = own.where(own["time"] < self._start), own.during(self._start, self._end)
        return self._selected[suspect]

    def _select_rest(self, part: Suspect, whole: Suspect) -> tuple[Cells, Cells]:
        """Returns the whole's cells that are not the part's. A site's other direction is no witness for the grid."""
        if part.ends and not whole.ends:
            part = Suspect.of(term for term in part.terms if term[0] in ENDS).in_both_roles()
        before, during = (cells.where(~part.mask(cells)) for cells in self._select(whole))
        return before, during

    def _rank_parts(self, suspect: Suspect) -> list[tuple[str, str, float]]:
        """Returns each label's worst value and its share of the excess failures, if it has half the evidence."""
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
            scores = score(good, bad, own, self._rules).round(6)
            scores[0] = 0
            is_site_of_grid = name in ENDS and not suspect.terms  # Several may fail, each with a small share.
            if scores.max() > (0 if is_site_of_grid else max(whole / 2, 0)):
                value, code = min(
                    (during.vocabulary.values(name)[n], n) for n in np.flatnonzero(scores == scores.max())
                )
                excess = bad - own * (good + bad)
                penalty = END_CONDITION_PENALTY if name in END_CONDITIONS else 0
                parts.append((penalty - scores[code], order, name, value, excess[code] / excess.clip(min=0).sum()))
        return [part[2:] for part in sorted(parts)]

    def _vote(self, part: Suspect, whole: Suspect) -> float:
        before, during = self._select_rest(part, whole)
        vote = self._poll_links(part, before, during)
        if whole.ends or not part.ends or vote <= HEALTHY or not during.total("bad"):
            return vote
        if not whole.terms and self._spares_sites(part, during):
            return HEALTHY
        # A failing hub has most of a small grid's links, so the grid must also fail without its worst other site.
        sites = during.sum_by("src", "bad") + during.sum_by("dst", "bad")
        worst = min(during.vocabulary.values("src")[code] for code in np.flatnonzero(sites == sites.max()))
        hub = Suspect.of([("src", worst)], both=True)
        without = self._poll_links(part, *(cells.where(~hub.mask(cells)) for cells in (before, during)))
        return without if without <= 2 * HEALTHY else vote

    def _spares_sites(self, site: Suspect, rest: Cells) -> bool:
        """Says whether a third of the other traffic is at sites that hardly fail, so the grid as a whole does not."""
        own, [end] = self._select(site)[1], site.ends
        rate = own.total("bad") / (own.total("good") + own.total("bad"))
        good, bad = rest.sum_by(end, "good"), rest.sum_by(end, "bad")
        is_spared = (good * rate >= -2 * HEALTHY) & (bad <= MIN_STRENGTH * rate * (good + bad))
        return bool(3 * good[is_spared].sum() >= good.sum() + bad.sum())

    def _poll_links(self, suspect: Suspect, before: Cells, during: Cells) -> float:
        """Returns the evidence that other traffic shares the suspect's fault, at half its strength, or is as usual.

        Each link is judged against its own past and has a limited vote, so another fault there does not mislead.
        """
        if not during.size:
            return 0.0
        own_before, own = self._select(suspect)
        excess = own.total("bad") / (own.total("good") + own.total("bad")) - _pool_rate(own_before)
        # Failures of other classes than the fault's are no sign of it.
        causes = own.sum_by("cause", "bad")
        is_like = causes >= MIN_CAUSE_SHARE * causes.sum()
        before, during = (cells.replace(bad=cells["bad"] * is_like[cells["cause"]]) for cells in (before, during))
        cells, sites = join([during, before]), len(during.vocabulary.values("src"))
        link, examples = groups([(cells["src"], sites), (cells["dst"], sites)])
        good, bad = (np.bincount(link[: during.size], during[name], len(examples)) for name in ("good", "bad"))
        were_good, were_bad = (np.bincount(link[during.size :], before[n], len(examples)) for n in ("good", "bad"))
        usual = (were_bad + PRIOR_PIECES * _pool_rate(before)) / (were_good + were_bad + PRIOR_PIECES)
        usual = np.clip(usual, MIN_USUAL, 0.9)
        votes = weigh_evidence(good, bad, usual + (1 - usual) * max(excess, 0) * STRENGTH, usual)
        return float(votes.clip(-MAX_VOTE, MAX_VOTE).sum())

    def _is_wider(self, part: Suspect, whole: Suspect) -> bool:
        """Says whether there is evidence that the fault goes beyond a place."""
        if not whole.ends:  # Polling the whole grid is slow, and its totals mostly settle the matter.
            (good, bad), (all_good, all_bad) = (
                (cells.total("good"), cells.total("bad")) for cells in (self._select(part)[1], self._select(whole)[1])
            )
            if (all_bad - bad) * (good + bad) < MIN_STRENGTH * bad * (all_good + all_bad - good - bad):
                return False
        is_enough = bool(whole.ends) or self._select_rest(part, whole)[1].total("bad") >= MIN_BAD_ELSEWHERE
        return is_enough and self._vote(part, whole) >= FAILING

    def _spares_others(self, suspect: Suspect, name: str) -> bool:
        """Says whether just one other value of a condition fails while some are healthy, as when two doors die."""
        before, during = self._select_rest(suspect, suspect.drop(name))
        votes = [
            self._poll_links(suspect, *(cells.where(cells[name] == code) for cells in (before, during)))
            for code in np.unique(during[name])
            if code
        ]
        return sum(vote > 0 for vote in votes) <= 1 and sum(vote for vote in votes if vote <= 0) <= 2 * HEALTHY

    def _choose_end(self, link: Suspect) -> tuple[Suspect, Suspect | None]:
        """Blames the link only if both of its ends do well with others. Where one has no others, go by the errors."""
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
        """Returns the end that most of the errors point to."""
        side = next(iter(self._select(suspect)[1].count_by("side", "bad")))
        return "src" if side == SOURCE else "dst" if side == DESTINATION else None

    def _is_only_value(self, suspect: Suspect, name: str) -> bool:
        return bool(Suspect.of([(name, suspect.get(name) or "")]).mask(self._cells).all())

    def _prefer_conditions(self, suspect: Suspect) -> tuple[Suspect, Suspect | None]:
        """Swaps a condition for a more telling one that selects the same traffic, and returns the other as well."""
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
        third = (self._end - self._start) // 3  # A short outage of both directions must not widen a long one's verdict.
        edges = during.during(self._start, self._start + third), during.during(self._end - third, self._end)
        return (
            during.total("bad") >= 2
            and all(self._poll_links(suspect, before, edge) > HEALTHY for edge in edges)
            and self._poll_links(suspect, before, during) >= MAX_VOTE
            and share_causes(self._select(suspect)[1].count_by("cause", "bad"), during.count_by("cause", "bad"))
        )


def _pool_rate(cells: Cells) -> float:
    """Returns the cells' failure rate, which with few of them tends to a healthy grid's 3 %."""
    bad = cells.total("bad")
    return min(max((bad + 0.03 * PRIOR_PIECES) / (bad + cells.total("good") + PRIOR_PIECES), MIN_USUAL), 0.99)


def _find_top_cause(cells: Cells) -> list[str]:
    return list(cells.count_by("cause", "bad"))[:1]
