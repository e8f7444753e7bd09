"""Explaining failures by the fewest faults: a pure function of sums by link, instance, error and time.

It takes the suspect and span with the most evidence, removes the attempts that those explain, and repeats
until nothing is significant. So the peers of a dead site are judged without their traffic to it.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from .cells import ANY, BOTH, DESTINATION, SOURCE, Cells, Suspect
from .likelihood import Rates, best_spans, evidence, most_evidence, shows_recovery

SIGNIFICANT = 13.0  # a log likelihood ratio; thousands of links and spans are tried
MIN_FAILURES = 8
MAX_FAULTS = 60
_LINK_BLIP, _SITE_BLIP = 30, 15  # fewer failures than this within a single bin are one unlucky job
_SUPPORT = 2.5  # the evidence that must remain without a suspect's worst peer
_MANY_LINKS = 4  # so many failing links of one site are its fault, whatever its others do
_HIGHEST_BACKGROUND = 0.25  # or a grid that is all down would seem to be in its usual state


class Lead(NamedTuple):
    suspect: Suspect
    first: int  # bin
    end: int
    failed: int


@dataclass(frozen=True)
class Fault:
    suspect: Suspect
    first: int  # bin
    end: int
    rows: np.ndarray  # the cells that it explains
    routes: np.ndarray  # whether each is one whose successes would show a recovery
    ongoing: bool = True


class Detector:
    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._suspects, self._members = cells.suspects(MIN_FAILURES)
        self.unexplained = np.ones(len(cells.route), bool)
        self._tally = np.zeros((2, len(self._suspects) + 1, cells.bins), np.int64)
        self._counts = self._tally[:, 1:]  # successes and failures, by suspect and bin
        self._by_bin = np.zeros((2, cells.bins), np.int64)
        self._count(slice(None), 1)
        self._roles = [n for n, s in enumerate(self._suspects) if s.role == BOTH]
        # Between equal explanations the plainer wins: one role over both, a site over part of it.
        self._handicap = np.array(
            [(s.role == BOTH) + 3 * (s.kind == "site" and s.instance != ANY) for s in self._suspects]
        )
        self._blips = np.array([_LINK_BLIP if s.kind == "link" else _SITE_BLIP for s in self._suspects])
        self._numbers = {suspect: number for number, suspect in enumerate(self._suspects)}
        self._cleared: set[Lead] = set()
        self._estimate_rates()

    def faults(self) -> list[Fault]:
        found: list[Fault] = []
        while len(found) < MAX_FAULTS and (fault := self._likeliest()):
            found.append(fault)
            # The bins in which it began and ended hold some of its failures too.
            explained = self.rows(fault.suspect, fault.first - 1, fault.end + 1)
            self.unexplained[explained] = False
            self._count(explained, -1)
            self._estimate_rates()
        return self._joined(found)

    def _count(self, rows: np.ndarray | slice, sign: int) -> None:
        cells, routes = self.cells, self.cells.route[rows]
        places, counts = cells.is_failure[rows] * self._tally[0].size + cells.bin[rows], sign * cells.count[rows]
        np.add.at(self._by_bin.ravel(), cells.is_failure[rows] * cells.bins + cells.bin[rows], counts)
        for members in self._members:
            np.add.at(self._tally.ravel(), ((members + 1) * cells.bins).take(routes) + places, counts)

    def _estimate_rates(self) -> None:
        """From the middle site, which a few failing ones do not move."""
        succeeded, failed = self._counts[:, self._roles].sum(axis=2)
        busy = succeeded + failed >= 20
        background = np.median((failed[busy] + 0.5) / (succeeded + failed)[busy]) if busy.any() else 0.05
        self._background = min(float(background), _HIGHEST_BACKGROUND)
        self.rates = Rates.around(self._background)

    def _likeliest(self) -> Fault | None:
        leads = self._leads()
        for lead in leads:
            if lead.suspect.kind == "link":
                if common := self._of_common_end(lead, leads):
                    return common
                if self._stands_alone(lead):
                    return self._fault(lead)
            elif lead not in self._cleared:
                if self._is_widespread(fault := self._fault(lead)) and not self._has_healthy_role(lead):
                    return fault
                self._cleared.add(lead)
        return None

    def _leads(self) -> list[Lead]:
        """Each suspect's best span where that is significant, the likeliest first."""
        places = np.flatnonzero(most_evidence(self._counts[0], self._counts[1], self.rates) >= SIGNIFICANT)
        succeeded, failed = self._counts[:, places]
        first, end, scores = best_spans(succeeded, failed, self.rates)
        bins = np.arange(self.cells.bins)
        count = (failed * ((first[:, None] <= bins) & (bins < end[:, None]))).sum(axis=1)
        order = np.argsort(self._handicap[places] - scores, kind="stable")
        enough = (scores >= SIGNIFICANT) & (count >= np.where(end - first > 1, MIN_FAILURES, self._blips[places]))
        return [
            Lead(self._suspects[places[n]], int(first[n]), int(end[n]), int(count[n])) for n in order[enough[order]]
        ]

    def _fault(self, lead: Lead) -> Fault:
        suspect, first, end, _ = lead
        return Fault(suspect, first, end, self.rows(suspect, first, end), self.cells.routes_of(suspect))

    def _of_common_end(self, lead: Lead, leads: list[Lead]) -> Fault | None:
        """A site that was down for part of a wide bin fails only the links that were in use just then."""
        link, at_once = lead.suspect, [other for other in leads if other.first < lead.end and lead.first < other.end]
        sending = [other for other in at_once if other.suspect.src == link.src]
        receiving = [other for other in at_once if other.suspect.dst == link.dst]
        common = max(sending, receiving, key=len)
        role, site = (SOURCE, link.src) if common is sending else (DESTINATION, link.dst)
        if len(common) >= _MANY_LINKS:
            common = [other for other in common if not self._has_faulty_peer(other.suspect, role, at_once)]
        if len(common) < _MANY_LINKS:
            return None
        return replace(reduce(_both, map(self._fault, common)), suspect=Suspect("site", role, site))

    def _has_faulty_peer(self, link: Suspect, role: str, leads: list[Lead]) -> bool:
        """Whether its other end fails with most sites, so that the link says nothing about the end in this role."""
        peer = Suspect("site", DESTINATION, link.dst) if role == SOURCE else Suspect("site", SOURCE, link.src)
        return any(lead.suspect == peer and self._is_widespread(self._fault(lead)) for lead in leads)

    def rows(self, suspect: Suspect, first: int, end: int) -> np.ndarray:
        """Those that no fault explains yet."""
        rows = self.cells.rows_of(self.cells.routes_of(suspect), first, end)
        return np.asarray(rows[self.unexplained[rows]])

    def totals(self, first: int, end: int) -> tuple[int, int]:
        """The successes and failures in the whole grid that no fault explains."""
        succeeded, failed = self._by_bin[:, first:end].sum(axis=1)
        return int(succeeded), int(failed)

    def _is_widespread(self, fault: Fault) -> bool:
        """A site or instance is not to blame for what one peer explains, or while most peers are fine."""
        cells, rows = self.cells, fault.rows
        src, dst = cells.src[cells.route[rows]], cells.dst[cells.route[rows]]
        lenient = Rates(self.rates.ordinary, (self.rates.ordinary + self.rates.faulty) / 2)
        for peer in (
            (src, dst) if fault.suspect.kind == "instance" else (np.where(src == fault.suspect.site, dst, src),)
        ):
            succeeded, failed = (np.bincount(peer, counts[rows]) for counts in (cells.succeeded, cells.failed))
            worst, telling = failed.argmax(), succeeded + failed >= 5
            failing = (failed >= lenient.faulty * (succeeded + failed))[telling]
            rest = evidence(succeeded.sum() - succeeded[worst], failed.sum() - failed[worst], lenient)
            if rest < _SUPPORT or failing.sum() < telling.sum() / 2:
                return False
        return True

    def _has_healthy_role(self, lead: Lead) -> bool:
        """A site does not fail in both roles up to a time by which one of them has recovered."""
        rate = lead.failed / self._counts[:, self._numbers[lead.suspect], lead.first : lead.end].sum()
        for role in (SOURCE, DESTINATION) if lead.suspect.role == BOTH else ():
            if (number := self._numbers.get(lead.suspect._replace(role=role))) is not None:
                latest = self._counts[:, number, lead.first : lead.end][:, ::-1].cumsum(axis=1)
                if any(shows_recovery(succeeded, failed, rate, self.rates) for succeeded, failed in latest.T):
                    return True
        return False

    def _stands_alone(self, lead: Lead) -> bool:
        """A link must also do worse than the other links of each of its ends."""
        link, span = lead.suspect, slice(lead.first, lead.end)
        own = self._counts[:, self._numbers[link], span].sum(axis=1)
        # Within one day, even a few more failures at an end can be all that its outage left to see.
        is_vague = lead.end - lead.first == 1 and self.cells.is_wide[lead.first]
        for end in (Suspect("site", SOURCE, link.src), Suspect("site", DESTINATION, link.dst)):
            succeeded, failed = self._counts[:, self._numbers.get(end, self._numbers[link]), span].sum(axis=1) - own
            others = min(failed / (succeeded + failed + 20), 0.9)
            if is_vague and others > 1.5 * self._background:
                return False
            if others > self.rates.ordinary and evidence(own[0], own[1], Rates(others, others)) < SIGNIFICANT:
                return False
        return True

    def sums(self, rows: np.ndarray) -> tuple[int, int]:
        return int(self.cells.succeeded[rows].sum()), int(self.cells.failed[rows].sum())

    def _is_over_by(self, fault: Fault, end: int) -> bool:
        """Whether what no fault explains, between this one's end and a later bin, shows a recovery."""
        succeeded, failed = self.sums(fault.rows)
        later = self.cells.rows_of(fault.routes, fault.end, end)
        later = later[~self._blamed[later]]
        return shows_recovery(*self.sums(later), failed / (succeeded + failed), self.rates)

    def _joined(self, found: list[Fault]) -> list[Fault]:
        """What is found of one site, link or instance with no recovery in between is one fault."""
        self._blamed = np.zeros_like(self.unexplained)
        for fault in found:
            self._blamed[fault.rows] = True
        joined: list[Fault] = []
        for fault in sorted(found, key=lambda fault: fault.first):
            earlier = next((other for other in joined if self._goes_on_as(other, fault)), None)
            joined = [other for other in joined if other is not earlier]
            joined.append(_both(earlier, fault) if earlier else fault)
        return [replace(fault, ongoing=not self._is_over_by(fault, self.cells.bins)) for fault in joined]

    def _goes_on_as(self, earlier: Fault, later: Fault) -> bool:
        one, other, last = earlier.suspect, later.suspect, self.cells.bins
        if one.kind != other.kind or (one.site != other.site if one.kind == "site" else one != other):
            return False
        # Nor is a site at fault in both roles once one of them has recovered.
        if one.role != other.role and self._is_over_by(earlier, last) != self._is_over_by(later, last):
            return False
        return not self._is_over_by(earlier, later.first)


def _both(earlier: Fault, later: Fault) -> Fault:
    one, other = earlier.suspect, later.suspect
    suspect = one._replace(
        role=one.role if one.role == other.role else BOTH,
        instance=one.instance if one.instance == other.instance else ANY,
    )
    first, end = min(earlier.first, later.first), max(earlier.end, later.end)
    return Fault(suspect, first, end, np.concatenate([earlier.rows, later.rows]), earlier.routes | later.routes)
