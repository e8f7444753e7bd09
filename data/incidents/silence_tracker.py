"""Following silences from one step to the next, and keeping only the widest of those that explain each other."""

from collections.abc import Sequence

import numpy as np

from ..core.clock import DAY, TEN_MINUTES
from . import silence
from .cells import join
from .fault import Fault, Trouble
from .traffic import History, Interval

RESTART_STEPS = 2  # that a site's traffic may take to drain before an outage of the feed, and to start after it


def foresee_silences(faults: Sequence[Fault], history: History, step: int) -> list[Fault]:
    """Says when each feed will count as silent if no more comes, since then no commit will be there to notice."""
    first, counts = _count_attempts(history, step)
    silent = {fault.suspect for fault in faults if fault.trouble == "silence" and fault.recovered is None}
    foreseen, day = [], DAY.width // history.scale.bin.width
    for suspect, row in history.series.items():
        if suspect.get("technology") and suspect not in silent and len(busy := np.flatnonzero(counts[row])):
            past, since = counts[row, : busy[-1] + 1], first + int(busy[-1]) + 1
            bins = silence.count_bins_until_silent(past, day)
            if step - history.scale.lifetime < since and bins <= len(busy):
                foreseen.append(Fault("silence", suspect, since, since, silence.measure_pace(past)))
                foreseen[-1].due = since + int(bins)
    return sorted(foreseen, key=lambda fault: fault.suspect)


def _count_attempts(history: History, step: int) -> tuple[int, np.ndarray]:
    """Returns the history's counts without stragglers. Hours and days have none, and their sizes swing too widely."""
    first, counts = history.count_attempts(step)
    return first, silence.drop_stragglers(counts, list(history.series)) if history.scale.bin is TEN_MINUTES else counts


class SilenceStep:
    """The attempts up to the end of one step, which is the last interval. It changes the list of faults in place."""

    def __init__(self, faults: list[Fault], history: History, intervals: list[Interval]) -> None:
        self._faults, self._history, self._intervals = faults, history, intervals
        self._scale, self._start = history.scale, intervals[-1].start
        self._outages: set[int] = set()  # the bins in which all feeds were down

    def examine(self) -> None:
        """Follows the open silences, and looks for new ones."""
        history = self._history
        first, counts = _count_attempts(history, self._start)
        for fault in self._list_open("silence"):
            row = history.series.get(fault.suspect)
            busy = np.flatnonzero([] if row is None else counts[row, self._start - first :])
            fault.last_seen = self._start + int(busy[0]) if len(busy) else first + counts.shape[1]
            if len(busy) or fault.last_seen - fault.since >= self._scale.lifetime:
                fault.recovered = fault.last_seen + 1
        day, suspects = DAY.width // self._scale.bin.width, list(history.series)
        self._outages = set((first + np.flatnonzero(silence.mark_outages(counts, suspects, day))).tolist())
        # Steps with no traffic are skipped, so all bins since the last traffic are new. An outage of the feed is there.
        earlier = np.flatnonzero(counts[:, : self._start - first].any(0))
        gaps = silence.find_gaps(counts, suspects, int(earlier[-1]) + 1 if len(earlier) else 0, day)
        for found in sorted(gaps, key=lambda gap: silence.order_by_breadth(suspects[gap.series], gap.pace)):
            gap = silence.widen(found, suspects[found.series], history.series, counts)
            suspect = suspects[gap.series]
            # A site that seldom sends has not stopped sending, so each direction must be missed on its own.
            rows = [history.series.get(direction) for direction in suspect.directions()]
            if all(row is not None and silence.is_missed(counts[row], gap) for row in rows):
                fault = Fault("silence", suspect, first + gap.start, first + gap.end, gap.pace)
                fault.recovered = fault.last_seen + 1 if gap.end < counts.shape[1] else None
                self._admit(fault)

    def _admit(self, new: Fault) -> None:
        # Traffic is often stopped because it fails, and that is one incident.
        if any(fault.suspect.ends and fault.suspect.contains(new.suspect) for fault in self._list_open("failures")):
            return
        known = [fault for fault in self._faults if fault.trouble == "silence"]
        if any(self._explains(old, new) or (old.suspect == new.suspect and old.last_seen > new.since) for old in known):
            return
        for old in known:
            if old.is_retired:
                continue
            if old.suspect == new.suspect and new.since <= old.last_seen + 1:  # One straggler came in between.
                new.since = old.since
            was_too_wide = old.recovered and old.since == new.since and old.suspect.contains(new.suspect)
            if self._explains(new, old) or (was_too_wide and (old.suspect == new.suspect or not self._is_outage(old))):
                self._faults[:] = [fault for fault in self._faults if fault is not old]
        self._faults.append(new)

    def _explains(self, wide: Fault, narrow: Fault) -> bool:
        """Says whether one silence is only a part or a result of another."""
        overlap = min(wide.last_seen, narrow.last_seen) - max(wide.since, narrow.since)
        if 2 * overlap < narrow.last_seen - narrow.since:
            return False
        if silence.is_feed(wide.suspect) and silence.is_feed(narrow.suspect):
            if bool(wide.suspect.terms) != bool(narrow.suspect.terms):  # A feed's name says more than "all traffic".
                return bool(wide.suspect.terms)
        elif self._is_outage(narrow):
            return False
        elif self._is_outage(wide):
            beyond = max(wide.since - narrow.since, narrow.last_seen - wide.last_seen)
            return beyond <= RESTART_STEPS * self._scale.step
        if wide.suspect.contains(narrow.suspect) or narrow.suspect.contains(wide.suspect):
            return wide.suspect.contains(narrow.suspect)
        # A site falls silent with the VO, feed or peer that most of its traffic is with.
        own = join([narrow.suspect.select(interval.cells) for interval in self._intervals])
        own = own.where(own["time"] < min(wide.since, narrow.since))
        if not own.total("good"):  # Its feed reports no outcomes, so only the times can tell.
            return not wide.suspect.ends and -self._scale.step <= narrow.since - wide.since <= 1
        return 2 * wide.suspect.select(own).total("good") >= own.total("good")

    def _is_outage(self, fault: Fault) -> bool:
        """Says whether a silence is that of a feed while no other traffic came either."""
        return silence.is_feed(fault.suspect) and self._outages.issuperset(range(fault.since, fault.last_seen))

    def _list_open(self, trouble: Trouble) -> list[Fault]:
        return [fault for fault in self._faults if fault.trouble == trouble and fault.recovered is None]
