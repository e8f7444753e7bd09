"""Following faults from one step to the next: opening, revising, joining and closing them. It does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ..core.clock import DAY, TEN_MINUTES
from ..store.columns import groups
from ..transfers.schema import LOG_STEPS
from . import detector, silence
from .cells import CONDITIONS, ENDS, Cells, Scale, Suspect, join, rank
from .detector import Finding, Part, Rules
from .traffic import FILE_CAUSES, OF_FILE, OF_GRID, OF_USER, History, Segment

Trouble = Literal["failures", "users' errors", "files", "slow", "silence"]
Counts = dict[str, dict[str, float]]
_OWNERS = {"failures": OF_GRID, "users' errors": OF_USER, "files": OF_FILE}
_RULES: dict[Trouble, Rules] = {
    "failures": Rules(detector.OF_ALL, min_excess=0.05, min_failed=8),
    "users' errors": Rules(detector.OF_NO_PLACE, min_excess=0.25, min_failed=30),  # never a site's fault
    "slow": Rules(detector.OF_PLACES, min_excess=0.3, min_failed=10),
}
# Days differ from one another more than minutes do, and a day's stray failures are many.
_RULES_FOR_DAYS = _RULES["failures"]._replace(min_excess=0.15, min_failed=20)
RECOVERY = np.log(1000)  # the evidence of health that ends a fault: five successes for a dead site
MAX_RATE = 0.8  # a fault is taken to be no worse than this, so that one which eases has not ended
MILD = 0.35  # below this failure rate, a fault can hide a worse one, and can become the usual
TOLERATED = 0.15  # the failure rate that ends a fault which has outlived the scale's `lifetime`
MAX_YOUNG_STEPS, MAX_YOUNG_PIECES = 8, 100  # until either is reached, each step judges a fault afresh
KEPT_STEPS = 6  # after its end, in which a fault can still turn out to have gone on
MIN_SLOWDOWN = 2.5
MIN_TIMED = 5  # successes of a link, before it has a usual speed
MIN_FILE_FAILURES, MIN_TRIES_A_FILE = 100, 10
QUIET_FILE_STEPS = 2  # with no file retried, after which that trouble is over
SILENT_SHARE = 0.5
MIN_NEW_CAUSE = 5  # pieces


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


def advance(
    faults: Sequence[Fault], history: History, step: int, with_silences: bool
) -> tuple[list[Fault], list[Fault]]:
    """Take in one step, which may change the faults. Returns those to carry on with, and those that it retires."""
    past, recent = history.list_segments(step)
    current = _Step(list(faults), past, recent, history.scale)
    current.examine_files()
    for trouble in _RULES:
        current.examine(trouble)
    if with_silences:
        current.examine_silences(history)
    kept, retired = [], []
    for fault in current.faults:
        if fault.is_retired or fault.recovered is None or step < fault.recovered + KEPT_STEPS * history.scale.step:
            kept += [fault] if not fault.is_retired or fault.last_seen > step - history.scale.memory else []
        else:
            retired.append(fault)
            times = fault.since, fault.last_seen
            kept.append(Fault(fault.trouble, fault.suspect, *times, recovered=fault.recovered, is_retired=True))
    return kept, retired


def foresee_silences(faults: Sequence[Fault], history: History, step: int) -> list[Fault]:
    """Say when each feed will count as silent if no more comes, since then no commit will be there to notice."""
    first, counts = history.count_attempts(step)
    silent = {fault.suspect for fault in faults if fault.trouble == "silence" and fault.recovered is None}
    foreseen, day = [], DAY.width // history.scale.bin.width
    for suspect, row in history.series.items():
        if suspect.get("technology") and suspect not in silent and len(busy := np.flatnonzero(counts[row])):
            past, since = counts[row, : busy[-1] + 1], first + int(busy[-1]) + 1
            if step - history.scale.lifetime < since and (bins := silence.count_bins_until_silent(past, day)) <= len(
                busy
            ):
                foreseen.append(Fault("silence", suspect, since, since, silence.measure_pace(past)))
                foreseen[-1].due = since + int(bins)
    return sorted(foreseen, key=lambda fault: fault.suspect)


class _Step:
    """The traffic up to the end of one step, and the faults in it."""

    def __init__(self, faults: list[Fault], past: list[Segment], recent: list[Segment], scale: Scale) -> None:
        self.faults, self._segments, self._recent, self._scale = faults, past + recent, recent, scale
        self._earliest, self._start, self._end = recent[0].start, recent[-1].start, recent[-1].end
        self._votes: dict[int, Cells] = {}  # on slowness, by the segment's start

    def examine(self, trouble: Trouble) -> None:
        """Follow the open faults of one kind, judge the young ones afresh, and look for new ones."""
        rules = _RULES_FOR_DAYS if trouble == "failures" and self._scale.bin >= DAY else _RULES[trouble]
        if trouble == "slow":
            self._votes = _vote_on_speeds(self._segments, self._list("slow"), self._start)
        cells = self._view(self._recent[-1], trouble)
        followed = sorted(self._list_open(trouble), key=lambda fault: -fault.rate)
        for fault in followed:  # The worst takes its rows first, so that they do not keep a milder one open.
            is_own = fault.suspect.mask(cells)
            self._follow(fault, cells.where(is_own))
            cells = cells.where(~is_own)
        for fault in followed:
            is_young = max(self._earliest, self._start - MAX_YOUNG_STEPS * self._scale.step) <= fault.since
            if is_young and fault.total("bad") < MAX_YOUNG_PIECES and any(fault is own for own in self.faults):
                self._revise(fault, rules)
        if self._view(self._recent[-1], trouble)["bad"].any():
            parts = self._list_unexplained(trouble, rules)
            parts[-1] = self._restore_mild(parts[-1], trouble, rules)
            for finding in detector.detect(parts, self._earliest, rules):
                self._admit(trouble, finding)

    def examine_files(self) -> None:
        """Report the sites at which the same files fail again and again."""
        retried = join([segment.cells.where(segment.cells["owner"] == OF_FILE) for segment in self._recent[-6:]])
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
        """Drop what was taken for a fault of the site while the same files had not yet been tried often enough."""
        for fault in self._list("failures"):
            if fault.is_retired or not files.suspect.contains(fault.suspect):
                continue
            hours = (fault.last_seen - fault.since) // self._scale.step + 2
            is_near = (
                fault.since >= files.since - 2 * self._scale.step and fault.last_seen >= files.since - self._scale.step
            )
            is_few = fault.total("bad") <= 2 * hours * files.total("files")
            if is_near and is_few and detector.share_causes(files.counts["cause"], fault.counts["cause"]):
                self._remove(fault)

    def examine_silences(self, history: History) -> None:
        first, counts = history.count_attempts(self._start)
        for fault in self._list_open("silence"):
            row = history.series.get(fault.suspect)
            busy = np.flatnonzero(counts[row, self._start - first :]) if row is not None else []
            fault.last_seen = self._start + int(busy[0]) if len(busy) else first + counts.shape[1]
            if len(busy) or fault.last_seen - fault.since >= self._scale.lifetime:
                fault.recovered = fault.last_seen + 1
        day, suspects = DAY.width // self._scale.bin.width, list(history.series)
        gaps = silence.find_gaps(counts, self._start - first, day)
        for gap in sorted(gaps, key=lambda gap: silence.order_by_breadth(suspects[gap.series], gap.pace)):
            suspect = suspects[gap.series]
            # A site that seldom sends has not stopped sending, so each direction must be missed on its own.
            rows = [history.series.get(direction) for direction in suspect.directions()]
            if all(row is not None and silence.is_missed(counts[row], gap) for row in rows):
                fault = Fault("silence", suspect, first + gap.start, first + gap.end, gap.pace)
                fault.recovered = fault.last_seen + 1 if gap.end < counts.shape[1] else None
                self._admit_silence(fault)

    def _admit_silence(self, new: Fault) -> None:
        def explains(wide: Fault, narrow: Fault) -> bool:
            overlap = min(wide.last_seen, narrow.last_seen) - max(wide.since, narrow.since)
            if 2 * overlap < narrow.last_seen - narrow.since:
                return False
            if wide.suspect.contains(narrow.suspect):
                return True
            # A site falls silent with the VO, feed or peer that most of its traffic is with.
            own = join([narrow.suspect.select(segment.cells) for segment in self._segments])
            own = own.where(own["time"] < min(wide.since, narrow.since))
            if not own.total("good"):  # Its feed reports no outcomes, so only the times can tell.
                return not wide.suspect.ends and -self._scale.step <= narrow.since - wide.since <= 1
            return wide.suspect.select(own).total("good") >= SILENT_SHARE * own.total("good")

        # Traffic is often stopped because it fails, and that is one incident.
        if any(fault.suspect.ends and fault.suspect.contains(new.suspect) for fault in self._list_open("failures")):
            return
        known = self._list("silence")
        if any(explains(old, new) or (old.suspect == new.suspect and old.last_seen > new.since) for old in known):
            return
        for old in known:
            if old.is_retired:
                continue
            if old.suspect == new.suspect and new.since <= old.last_seen + 1:  # One straggler came in between.
                new.since = old.since
            if explains(new, old) or (old.recovered and old.since == new.since and old.suspect.contains(new.suspect)):
                self._remove(old)
        self.faults.append(new)

    def _list(self, trouble: Trouble) -> list[Fault]:
        return [fault for fault in self.faults if fault.trouble == trouble]

    def _list_open(self, trouble: Trouble) -> list[Fault]:
        return [fault for fault in self._list(trouble) if fault.recovered is None]

    def _remove(self, fault: Fault) -> None:
        self.faults = [other for other in self.faults if other is not fault]

    def _view(self, segment: Segment, trouble: Trouble) -> Cells:
        """Return a segment's cells, with `bad` for this kind of trouble alone."""
        if trouble == "slow":
            return self._votes[segment.start]
        if trouble not in segment.views:
            cells = segment.cells
            is_own = cells["owner"] == _OWNERS[trouble]
            segment.views[trouble] = cells.replace(bad=cells["bad"] * is_own, failed=cells["failed"] * is_own)
        return segment.views[trouble]

    def _list_unexplained(self, trouble: Trouble, rules: Rules) -> list[Part]:
        """Return each segment without the traffic of known faults, which is neither news nor a usual past."""
        parts, known = [], self._list(trouble)
        for files in self._list("files") if trouble == "failures" else ():
            # Some of those files are tried too seldom in an hour to be told from others, and a day's sums tell none.
            suspects = (files.suspect.add("cause", cause) for cause in FILE_CAUSES)
            known += [replace(files, suspect=suspect, since=files.since - self._scale.step) for suspect in suspects]
        for segment in self._segments:
            taken = _list_taken(known, segment)
            if trouble == "slow" or segment.parts.get(trouble, (None,))[0] != taken:
                part = Part(self._view(segment, trouble), segment.start, segment.end, rules.groupings)
                segment.parts[trouble] = taken, part.without(taken)
            parts.append(segment.parts[trouble][1])
        return parts

    def _restore_mild(self, part: Part, trouble: Trouble, rules: Rules) -> Part:
        """Put back the traffic of mild faults, with their own failures thinned out, so that a worse one shows in it."""
        known = self._list_open(trouble)
        cells, restored = self._view(self._recent[-1], trouble), []
        for fault in sorted(known, key=lambda fault: -fault.rate):
            is_own = fault.suspect.mask(cells)
            if fault.usual < fault.rate < MILD:
                own, thinning = cells.where(is_own), fault.usual / fault.rate * (1 - fault.rate) / (1 - fault.usual)
                restored.append(own.replace(bad=own["bad"] * thinning))
            cells = cells.where(~is_own)
        return Part(join([part.cells, *restored]), part.start, part.end, rules.groupings) if restored else part

    def _select(self, fault: Fault, start: int, end: int) -> Cells:
        """Return the cells of a fault's suspect in recent steps, whatever else explains them."""
        views = [self._view(own, fault.trouble) for own in self._recent if own.end > start or own is self._recent[-1]]
        return join([fault.suspect.select(cells) for cells in views]).during(start, end)

    def _follow(self, fault: Fault, cells: Cells) -> None:
        """Weigh each further bin of a fault's traffic for recovery."""
        usual, rate = max(fault.usual, detector.MIN_USUAL), min(fault.rate, MAX_RATE)
        if self._start - fault.since > self._scale.lifetime:
            usual = max(usual, TOLERATED)
        rate = max(rate, 2 * usual / (1 + usual))
        fault.health, last_seen, fault.recovered = _add_up_health(fault.health, cells, rate, usual)
        if fault.suspect.both and fault.recovered is None:
            # Once either direction has recovered this fault is over, and what is left of it is found anew.
            directions = zip(fault.healths, fault.suspect.directions(), strict=True)
            one, other = (_add_up_health(own, way.select(cells), (rate + usual) / 2, usual) for own, way in directions)
            fault.healths = one[0], other[0]
            if ended := next((result for result in (one, other) if result[2]), None):
                _, last_seen, fault.recovered = ended
        self._extend(fault, last_seen)
        if fault.recovered is None and self._start - fault.last_seen >= self._scale.lifetime:
            fault.recovered = self._start

    def _revise(self, fault: Fault, rules: Rules) -> None:
        unexplained = [part.cells for part in self._list_unexplained(fault.trouble, rules)]
        cells = join(
            [*unexplained, self._select(fault, fault.since, fault.last_seen if fault.recovered else self._end)]
        )
        finding = detector.judge(cells, fault.suspect, self._earliest, fault.since, rules)
        if not finding or finding.start >= fault.last_seen:
            return
        if finding.suspect == fault.suspect and finding.start >= fault.since:
            fault.alternative = finding.alternative
        else:
            self._remove(fault)
            self._admit(fault.trouble, replace(finding, start=min(finding.start, fault.since)))

    def _admit(self, trouble: Trouble, finding: Finding) -> None:
        """Add a finding as a fault, or as more of one that is known."""
        new = Fault(trouble, finding.suspect, finding.start, finding.start, finding.usual, finding.past_rate)
        new.alternative = finding.alternative
        self._extend(new, finding.end)
        step = self._scale.step
        for old in self._list(trouble):
            if old.is_retired:
                continue
            is_mild = max(old.rate, new.rate) < MILD
            pause = (KEPT_STEPS * step if is_mild else 1) if self._scale.bin is TEN_MINUTES else 0
            if old.recovered is not None and new.since > old.last_seen + pause:
                continue
            if old.suspect == new.suspect:
                self._remove(old)
                old.health, old.healths, old.recovered = 0, (0, 0), None
                self._extend(new := old, finding.end)
            elif old.since >= self._earliest and detector.share_causes(old.counts["cause"], new.counts["cause"]):
                is_as_old = old.since >= new.since - step or is_mild
                if old.suspect == new.suspect.mirror() and len(new.suspect.ends) == 1 and not new.suspect.both:
                    new.suspect = new.suspect.in_both_roles() if abs(old.since - new.since) <= step else new.suspect
                if is_as_old and new.suspect.contains(old.suspect):
                    self._remove(old)
                    since = min(old.since, new.since)
                    new, end = (
                        Fault(trouble, new.suspect, since, since, new.usual, new.past_rate),
                        max(new.last_seen, old.last_seen),
                    )
                    self._extend(new, end)
        if trouble == "slow":
            new.speeds = _list_usual_speeds(self._select(new, self._earliest, self._end)) | new.speeds
        self.faults.append(new)
        self._follow(new, self._select(new, new.last_seen, self._end))

    def _extend(self, fault: Fault, end: int) -> None:
        """Move a fault's `last_seen` on, and count the traffic that its span gains."""
        start, fault.last_seen = fault.last_seen, max(fault.last_seen, end)
        if end <= start:
            return
        judged = self._select(fault, start, end)
        fault.add("total", {name: judged.total(name) for name in ("good", "bad")})
        segments = [segment for segment in self._recent if segment.end > start and segment.start < end]
        wider = Suspect(fault.suspect.terms[:-1], fault.suspect.both)
        around = join([wider.select(segment.cells) for segment in segments]).during(start, end)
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
            notes = join([segment.notes for segment in segments]).during(start, end)
            fault.add("host", fault.suspect.drop(*fault.suspect.conditions).select(notes).count_by("host", "named"))
            fault.counts["host"] = dict(list(rank(fault.counts["host"]).items())[:20])
            _follow_cause(fault, affected)
        fault.add("total", {"affected": affected.total("failed")})
        for label in (*CONDITIONS, "technology", "pattern", "cause"):
            fault.add(label, affected.count_by(label, "failed"))
        fault.add("link", _count_pairs(affected, "src", "dst"))
        fault.add("side", _count_pairs(affected, "cause", "side"))
        for direction in fault.suspect.directions():
            for end_name in direction.ends:
                at_end = direction.select(affected)
                fault.add("own endpoint", at_end.count_by(f"{end_name}_endpoint", "failed"))
                fault.add("own media", at_end.count_by(f"{end_name}_media", "failed"))


def _add_up_health(health: float, cells: Cells, rate: float, usual: float) -> tuple[float, int, int | None]:
    """Run Page's cumulative sum of the evidence of recovery, which evidence of the fault sets back to 0.

    Returns the sum, the end of the last bin that showed the fault, and when the sum became enough.
    """
    times, place = np.unique(cells["time"], return_inverse=True)
    good, bad = (np.bincount(place, cells[name], len(times)) for name in ("good", "bad"))
    last_seen = 0
    for time, sign in zip(times.tolist(), detector.weigh_evidence(good, bad, rate, usual).tolist(), strict=True):
        health = round(max(health - sign, 0), 4)
        if sign > 0 and not health:
            last_seen = time + 1
        if health >= RECOVERY:
            return health, last_seen, time + 1
    return health, last_seen, None


def _list_taken(faults: Sequence[Fault], segment: Segment) -> list[tuple[Suspect, int, int]]:
    """List the traffic in a segment that belongs to the faults. A day's sums cannot be split, so they go whole."""
    taken = []
    for fault in faults:
        start = max(fault.since, segment.start)
        end = segment.end if fault.recovered is None else min(fault.last_seen, segment.end)
        if start < end:
            taken.append((fault.suspect, *((segment.start, segment.end) if segment.is_pooled else (start, end))))
    return sorted(taken)


def _count_pairs(cells: Cells, first: str, second: str) -> dict[str, float]:
    """Count failures by two labels, whose values are joined by a tab."""
    ones, others = cells.vocabulary.values(first), cells.vocabulary.values(second)
    pairs, place = np.unique(cells[first].astype(np.int64) * len(others) + cells[second], return_inverse=True)
    counts = zip(pairs.tolist(), np.bincount(place, cells["failed"]).tolist(), strict=True)
    return {f"{ones[pair // len(others)]}\t{others[pair % len(others)]}": count for pair, count in counts}


def _follow_cause(fault: Fault, failures: Cells) -> None:
    """Change a fault's cause once another class has had three times as many failures for a while."""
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


def _sum_links(segment: Segment) -> Cells:
    """Return the mean logarithms of rate and size for each link and bin."""
    if segment.links is None:
        cells = segment.cells.where(segment.cells["timed"] > 0)
        keys = [cells["time"] - segment.start, cells["src"], cells["dst"]]
        link, examples = groups([(codes, int(codes.max(initial=0)) + 1) for codes in keys])
        timed, rate, size = (
            np.bincount(link, cells[name], len(examples)) for name in ("timed", "log_rate", "log_size")
        )
        columns = {name: cells[name][examples] for name in ("time", *ENDS)}
        columns |= {"timed": timed, "rate": rate / timed / LOG_STEPS, "file_size": size / timed / LOG_STEPS}
        segment.links = Cells(cells.vocabulary, len(timed), lambda _: np.zeros(len(timed), np.int32), **columns)
    return segment.links


def _vote_on_speeds(segments: Sequence[Segment], known: Sequence[Fault], step: int) -> dict[int, Cells]:
    """Make each bin of each link one piece of evidence, which is bad if the link was far slower than its usual.

    Small files have a lower rate, and large ones take longer. So a link is slow only if its rate fell *and* its
    files took longer, which holds however rate depends on size.
    """
    tables = list(map(_sum_links, segments))
    links, code = join(tables), tables[0].vocabulary.code
    sites = len(links.vocabulary.values("src"))
    link, examples = groups([(links["src"], sites), (links["dst"], sites)])
    is_taken = [
        detector.mask_any(table, _list_taken(known, segment)) for table, segment in zip(tables, segments, strict=True)
    ]
    timed = links["timed"] * ((links["time"] < step) & ~np.concatenate(is_taken))
    weights = np.bincount(link, np.sqrt(timed), len(examples))
    usual = np.array([np.bincount(link, np.sqrt(timed) * links[name], len(examples)) for name in ("rate", "file_size")])
    usual = np.where(np.bincount(link, timed, len(examples)) >= MIN_TIMED, usual / weights.clip(min=1), np.nan)
    places = (
        dict(
            zip(
                zip(links["src"][examples].tolist(), links["dst"][examples].tolist(), strict=True),
                range(len(examples)),
                strict=True,
            )
        )
        if any(fault.speeds for fault in known)
        else {}
    )
    for fault in known:  # A long fault outlasts the memory of its links' usual speeds.
        for name, speed in fault.speeds.items() if fault.recovered is None else ():
            src, dst = name.split("\t")
            if (place := places.get((code("src", src), code("dst", dst)))) is not None:
                usual[:, place] = speed
    rate, size = usual[:, link]
    slowdown = rate - links["rate"]
    is_slow = np.minimum(slowdown, slowdown + links["file_size"] - size) >= np.log2(MIN_SLOWDOWN)
    columns = {"slowdown": slowdown, "usual_rate": rate, "usual_size": size}
    votes = links.replace(good=1.0 - is_slow, bad=1.0 * is_slow, failed=links["timed"] * is_slow, **columns)
    owners = np.repeat([-1 if own.is_pooled else own.start for own in segments], [table.size for table in tables])
    owners[np.isnan(rate)] = -1
    return {segment.start: votes.where(owners == segment.start) for segment in segments}


def _list_usual_speeds(votes: Cells) -> dict[str, tuple[float, float]]:
    sites = votes.vocabulary.values("src")
    rows = zip(*(votes[name].tolist() for name in ("src", "dst", "usual_rate", "usual_size")), strict=True)
    return {f"{sites[src]}\t{sites[dst]}": (round(rate, 4), round(size, 4)) for src, dst, rate, size in rows}
