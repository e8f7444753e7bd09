"""Following faults from one step to the next: opening, revising, joining and closing them. It does no I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..core.clock import DAY, TEN_MINUTES
from . import detector
from .cells import CONDITIONS, ENDS, Cells, Scale, Suspect, join, rank
from .detector import Detection, SliceSums
from .fault import Fault, Trouble, add_up_health, count_pairs, follow_cause, list_taken
from .scoring import MIN_USUAL, OF_ALL, OF_NO_PLACE, OF_PLACES, Rules, share_causes
from .silence_tracker import SilenceStep
from .slowness import list_usual_speeds, vote_on_speeds
from .traffic import FILE_CAUSES, OF_FILE, OF_GRID, OF_USER, History, Interval

_OWNERS = {"failures": OF_GRID, "users' errors": OF_USER, "files": OF_FILE}
_RULES: dict[Trouble, Rules] = {
    "failures": Rules(OF_ALL, min_excess=0.05, min_failed=8),
    "users' errors": Rules(OF_NO_PLACE, min_excess=0.25, min_failed=30),  # never a site's fault
    "slow": Rules(OF_PLACES, min_excess=0.3, min_failed=10),
}
# Days differ from one another more than minutes do, and a day's stray failures are many.
_RULES_FOR_DAYS = _RULES["failures"]._replace(min_excess=0.15, min_failed=20)
MAX_RATE = 0.8  # a fault is taken to be no worse than this, so that one which eases has not ended
MILD = 0.35  # below this failure rate, a fault can hide a worse one, and can become the usual
TOLERATED = 0.15  # the failure rate that ends a fault which has outlived the scale's `lifetime`
MAX_YOUNG_STEPS, MAX_YOUNG_PIECES = 8, 100  # until either is reached, each step judges a fault afresh
REOPEN_STEPS = 6  # after its end, in which a fault can still turn out to have gone on
MILD_PAUSE = 2  # steps of health within which a mild fault that returns is the same one
MIN_FILE_FAILURES, MIN_TRIES_A_FILE = 100, 10
QUIET_FILE_STEPS = 2  # with no file retried, after which that trouble is over


def advance(
    faults: Sequence[Fault], history: History, step: int, with_silences: bool
) -> tuple[list[Fault], list[Fault]]:
    """Takes in one step, which may change the faults. Returns those to carry on with, and those that it retires."""
    past, recent = history.list_intervals(step)
    current = _Step(list(faults), past, recent, history.scale)
    current.examine_files()
    for trouble in _RULES:
        current.examine(trouble)
    if with_silences:
        SilenceStep(current.faults, history, past + recent).examine()
    kept, retired = [], []
    for fault in current.faults:
        if fault.is_retired or fault.recovered is None or step < fault.recovered + REOPEN_STEPS * history.scale.step:
            kept += [fault] if not fault.is_retired or fault.last_seen > step - history.scale.memory else []
        else:
            retired.append(fault)
            times = fault.since, fault.last_seen
            kept.append(Fault(fault.trouble, fault.suspect, *times, recovered=fault.recovered, is_retired=True))
    return kept, retired


class _Step:
    """The traffic up to the end of one step, and the faults in it."""

    def __init__(self, faults: list[Fault], past: list[Interval], recent: list[Interval], scale: Scale) -> None:
        self.faults, self._intervals, self._recent, self._scale = faults, past + recent, recent, scale
        self._earliest, self._start, self._end = recent[0].start, recent[-1].start, recent[-1].end
        self._votes: dict[int, Cells] = {}  # on slowness, by the interval's start

    def examine(self, trouble: Trouble) -> None:
        """Follows the open faults of one kind, judges the young ones afresh, and looks for new ones."""
        rules = _RULES_FOR_DAYS if trouble == "failures" and self._scale.bin >= DAY else _RULES[trouble]
        if trouble == "slow":
            self._votes = vote_on_speeds(self._intervals, self._list("slow"), self._start)
        cells = self._view(self._recent[-1], trouble)
        followed = sorted(self._list_open(trouble), key=lambda fault: -fault.rate)
        unsure = list(filter(self._is_unsure, followed))
        for fault, own in _share_out(cells, followed):
            self._follow(fault, own)
        for fault in unsure:
            if any(fault is own for own in self.faults):  # It may have been joined to one that was revised before it.
                self._revise(fault, rules)
        if self._view(self._recent[-1], trouble)["bad"].any():
            parts = self._list_unexplained(trouble, rules)
            if trouble == "slow":  # Its votes change with every step, so there are no sums to use again.
                parts = _join_parts(parts, rules)
            parts[-1] = self._restore_mild(parts[-1], trouble, rules)
            for detection in detector.detect(parts, self._earliest, rules):
                self._admit(trouble, detection)

    def examine_files(self) -> None:
        """Reports the sites at which the same files fail again and again."""
        retried = join([interval.cells.where(interval.cells["owner"] == OF_FILE) for interval in self._recent[-6:]])
        for site in retried.during(self._start, self._end).count_by("src", "failed"):
            suspect = Suspect.of([("src", site)])
            known = [fault for fault in self._list("files") if fault.suspect == suspect]
            own = suspect.select(retried).during(max((fault.last_seen for fault in known), default=0), self._end)
            fault = next((fault for fault in known if fault.recovered is None), None)
            least = max(MIN_FILE_FAILURES, MIN_TRIES_A_FILE * own["files"].max(initial=0))
            if not fault and own.total("failed") >= least and retried.vocabulary.code("src", site):
                self.faults.append(fault := Fault("files", suspect, int(own["time"].min()), int(own["time"].min())))
            if fault:
                self._extend(fault, int(own["time"].max()) + 1)
                fault.add("total", {"files": max(float(own["files"].max()) - fault.total("files"), 0)})
        for fault in self._list_open("files"):
            self._absorb_into_files(fault)
            if self._start >= fault.last_seen + QUIET_FILE_STEPS * self._scale.step:
                fault.recovered = self._start

    def _absorb_into_files(self, files: Fault) -> None:
        """Drops what was taken for a fault of the site while the same files had not yet been tried often enough."""
        for fault in self._list("failures"):
            if fault.is_retired or not files.suspect.contains(fault.suspect):
                continue
            hours = (fault.last_seen - fault.since) // self._scale.step + 2
            is_near = (
                fault.since >= files.since - 2 * self._scale.step and fault.last_seen >= files.since - self._scale.step
            )
            is_few = fault.total("bad") <= 2 * hours * files.total("files")
            if is_near and is_few and share_causes(files.counts["cause"], fault.counts["cause"]):
                self._remove(fault)

    def _list(self, trouble: Trouble) -> list[Fault]:
        return [fault for fault in self.faults if fault.trouble == trouble]

    def _list_open(self, trouble: Trouble) -> list[Fault]:
        return [fault for fault in self._list(trouble) if fault.recovered is None]

    def _remove(self, fault: Fault) -> None:
        self.faults = [other for other in self.faults if other is not fault]

    def _view(self, interval: Interval, trouble: Trouble) -> Cells:
        """Returns an interval's cells, with `bad` for this kind of trouble alone."""
        if trouble == "slow":
            return self._votes[interval.start]
        if trouble not in interval.views:
            cells = interval.cells
            is_own = cells["owner"] == _OWNERS[trouble]
            interval.views[trouble] = cells.replace(bad=cells["bad"] * is_own, failed=cells["failed"] * is_own)
        return interval.views[trouble]

    def _list_unexplained(self, trouble: Trouble, rules: Rules) -> list[SliceSums]:
        """Returns each interval without the traffic of known faults, which is neither news nor a usual past."""
        parts, known = [], self._list(trouble)
        for files in self._list("files") if trouble == "failures" else ():
            # Some of those files are tried too seldom in an hour to be told from others, and a day's sums tell none.
            suspects = (files.suspect.add("cause", cause) for cause in FILE_CAUSES)
            known += [replace(files, suspect=suspect, since=files.since - self._scale.step) for suspect in suspects]
        for interval in self._intervals:
            taken = list_taken(known, interval)
            if trouble == "slow" or interval.parts.get(trouble, (None,))[0] != taken:
                if trouble == "slow" or trouble not in interval.wholes:
                    cells = self._view(interval, trouble)
                    interval.wholes[trouble] = SliceSums(cells, interval.start, interval.end, rules.groupings)
                interval.parts[trouble] = taken, interval.wholes[trouble].without(taken)
            parts.append(interval.parts[trouble][1])
        return parts

    def _restore_mild(self, part: SliceSums, trouble: Trouble, rules: Rules) -> SliceSums:
        """Puts back the traffic of mild faults, with their failures thinned out, so that a worse one shows in it."""
        known = self._list_open(trouble)
        cells, restored = self._view(self._recent[-1], trouble), []
        for fault, own in _share_out(cells, sorted(known, key=lambda fault: -fault.rate)):
            if fault.usual < fault.rate < MILD:
                thinning = fault.usual / fault.rate * (1 - fault.rate) / (1 - fault.usual)
                restored.append(own.replace(bad=own["bad"] * thinning))
        return SliceSums(join([part.cells, *restored]), part.start, part.end, rules.groupings) if restored else part

    def _select(self, fault: Fault, start: int, end: int) -> Cells:
        """Returns the cells of a fault's suspect in recent steps, whatever else explains them."""
        views = [self._view(own, fault.trouble) for own in self._recent if own.end > start or own is self._recent[-1]]
        return join([fault.suspect.select(cells) for cells in views]).during(start, end)

    def _follow(self, fault: Fault, cells: Cells) -> None:
        """Weighs each further bin of a fault's traffic for recovery."""
        usual, rate = max(fault.usual, MIN_USUAL), min(fault.rate, MAX_RATE)
        if self._start - fault.since > self._scale.lifetime:
            usual = max(usual, TOLERATED)
        rate = max(rate, 2 * usual / (1 + usual))
        fault.health, last_seen, fault.recovered = add_up_health(fault.health, cells, rate, usual)
        if fault.suspect.both and fault.recovered is None:
            # Once either direction has recovered this fault is over, and what is left of it is found anew.
            directions = zip(fault.healths, fault.suspect.directions(), strict=True)
            one, other = (add_up_health(own, way.select(cells), (rate + usual) / 2, usual) for own, way in directions)
            fault.healths = one[0], other[0]
            if ended := next((result for result in (one, other) if result[2]), None):
                _, last_seen, fault.recovered = ended
        self._extend(fault, last_seen)
        if fault.recovered is None and self._start - fault.last_seen >= self._scale.lifetime:
            fault.recovered = self._start

    def _is_unsure(self, fault: Fault) -> bool:
        """Says whether a fault is young, and its verdict so far left a doubt or rested on little."""
        if fault.since < max(self._earliest, self._start - MAX_YOUNG_STEPS * self._scale.step):
            return False
        if fault.alternative and fault.suspect.contains(fault.alternative):
            return True
        return fault.total("bad") < MAX_YOUNG_PIECES and (self._scale.bin < DAY or bool(fault.alternative))

    def _revise(self, fault: Fault, rules: Rules) -> None:
        unexplained = [part.cells for part in self._list_unexplained(fault.trouble, rules)]
        cells = join(
            [*unexplained, self._select(fault, fault.since, fault.last_seen if fault.recovered else self._end)]
        )
        detection = detector.judge(cells, fault.suspect, self._earliest, fault.since, rules)
        if not detection or detection.start >= fault.last_seen:
            return
        if detection.suspect == fault.suspect and detection.start >= fault.since:
            fault.alternative = detection.alternative
        else:
            self._remove(fault)
            self._admit(fault.trouble, replace(detection, start=min(detection.start, fault.since)))

    def _admit(self, trouble: Trouble, detection: Detection) -> None:
        """Adds a detection as a fault, or as more of one that is known."""
        new = Fault(trouble, detection.suspect, detection.start, detection.start, detection.usual, detection.past_rate)
        new.alternative = detection.alternative
        if trouble == "slow":  # Its own bins must not be in the usual speeds by which it is measured.
            votes = vote_on_speeds(self._intervals, [*self._list("slow"), new], self._start)
            own = join([new.suspect.select(votes[interval.start]) for interval in self._recent])
            if not own.during(detection.start, detection.end).total("bad"):  # Without them, it has too little past.
                return
            self._votes = votes
        self._extend(new, detection.end)
        for old in self._list(trouble):
            if not old.is_retired and not _are_unrelated(old.suspect, new.suspect):
                new = self._join(old, new, detection.end)
        if trouble == "slow":
            new.speeds = list_usual_speeds(self._select(new, self._earliest, self._end)) | new.speeds
        self.faults.append(new)
        self._follow(new, self._select(new, new.last_seen, self._end))

    def _join(self, old: Fault, new: Fault, end: int) -> Fault:
        """Takes a known fault into one that was detected up to `end`, if they are the same. Returns the result."""
        step, is_mild = self._scale.step, max(old.rate, new.rate) < MILD
        pause = (MILD_PAUSE * step if is_mild else 1) if self._scale.bin is TEN_MINUTES else 0
        if old.recovered is not None and new.since > old.last_seen + pause:
            return new
        if old.suspect == new.suspect:
            self._remove(old)
            old.health, old.healths, old.recovered = 0, (0, 0), None
            self._extend(old, end)
            return old
        if old.since < self._earliest or not share_causes(old.counts["cause"], new.counts["cause"]):
            return new
        can_recount = new.since >= self._earliest  # One that was reopened may be older than the recent steps.
        if can_recount and _are_two_directions(old, new):
            new.suspect = new.suspect.in_both_roles()
        is_as_old = old.since >= new.since - step or is_mild
        if (is_as_old and new.suspect.contains(old.suspect)) or self._was_too_wide(old, new):
            self._remove(old)
            since, last_seen = min(old.since, new.since), max(new.last_seen, old.last_seen)
            if can_recount:
                new = Fault(new.trouble, new.suspect, since, since, new.usual, new.past_rate)
            self._extend(new, last_seen)
        return new

    def _was_too_wide(self, old: Fault, new: Fault) -> bool:
        """Says whether a fault seemed to end only because nearly all of it was in the new one's traffic."""
        if old.recovered is None or not old.suspect.contains(new.suspect):
            return False
        return self._select(new, old.since, old.last_seen).total("bad") >= 0.85 * old.total("bad")

    def _extend(self, fault: Fault, end: int) -> None:
        """Moves a fault's `last_seen` on, and counts the traffic that its span gains."""
        start, fault.last_seen = fault.last_seen, max(fault.last_seen, end)
        if end <= start:
            return
        judged = self._select(fault, start, end)
        fault.add("total", {name: judged.total(name) for name in ("good", "bad")})
        intervals = [interval for interval in self._recent if interval.end > start and interval.start < end]
        wider = Suspect(fault.suspect.terms[:-1], fault.suspect.both)
        around = join([wider.select(interval.cells) for interval in intervals]).during(start, end)
        own = fault.suspect.select(around)
        for name in ("succeeded", "failed"):
            fault.add("total", {name: own.total(name), f"{name} beside": around.total(name) - own.total(name)})
        for end_name in ENDS:
            fault.add(f"{end_name} tried", own.count_by(end_name, "succeeded"))
        if fault.trouble == "slow":
            fault.add("total", {"log slowdown": judged.total("slowdown")})
            affected = own.replace(failed=own["succeeded"])
        else:
            affected = judged.where(judged["failed"] > 0)
            notes = join([interval.notes for interval in intervals]).during(start, end)
            fault.add("host", fault.suspect.drop(*fault.suspect.conditions).select(notes).count_by("host", "named"))
            fault.counts["host"] = dict(list(rank(fault.counts["host"]).items())[:20])
            follow_cause(fault, affected)
        fault.add("total", {"affected": affected.total("failed")})
        for label in (*CONDITIONS, "technology", "pattern", "cause"):
            fault.add(label, affected.count_by(label, "failed"))
        fault.add("link", count_pairs(affected, "src", "dst"))
        fault.add("side", count_pairs(affected, "cause", "side"))
        for direction in fault.suspect.directions():
            for end_name in direction.ends:
                at_end = direction.select(affected)
                fault.add("own endpoint", at_end.count_by(f"{end_name}_endpoint", "failed"))
                fault.add("own media", at_end.count_by(f"{end_name}_media", "failed"))


def _share_out(cells: Cells, faults: Sequence[Fault]) -> Iterator[tuple[Fault, Cells]]:
    """Gives each row to the first fault that has it. With the worst first, its rows keep no milder one open."""
    is_free = np.ones(cells.size, bool)
    for fault in faults:
        rows = fault.suspect.find_rows(cells)
        yield fault, cells.take(rows[is_free[rows]])
        is_free[rows] = False


def _are_two_directions(one: Fault, other: Fault) -> bool:
    """Says whether two faults are of the same site's two roles, for most of the same time."""
    if len(one.suspect.ends) != 1 or one.suspect.both or other.suspect.both or one.suspect != other.suspect.mirror():
        return False
    times = sorted((one.since, one.last_seen, other.since, other.last_seen))
    return 2 * (min(one.last_seen, other.last_seen) - max(one.since, other.since)) >= times[-1] - times[0]


def _are_unrelated(one: Suspect, other: Suspect) -> bool:
    """Says quickly whether neither suspect can contain or mirror the other."""
    return bool(one.terms and other.terms) and {term[1] for term in one.terms}.isdisjoint(
        term[1] for term in other.terms
    )


def _join_parts(parts: Sequence[SliceSums], rules: Rules) -> list[SliceSums]:
    """Joins the parts into a few, which grow with their age."""
    runs = [parts[start:end] for start, end in pairwise((None, -12, -7, -4, -3, -2, -1, None))]
    return [
        SliceSums(join([part.cells for part in run]), run[0].start, run[-1].end, rules.groupings) for run in runs if run
    ]
