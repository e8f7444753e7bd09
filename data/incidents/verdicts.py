"""What a page says of its traffic: whose fault it is, or what is seen where no incident explains it.

The lack of an incident never proves health. "Clear" also needs fresh data under the page's own filters, enough
attempts, and a success rate at its usual level.
"""

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from ..core import clock, units
from ..core.clock import BINS, DAY, Bin, Window
from ..query.result import Result
from ..query.session import Session
from ..transfers.error_classes import USER, advise
from ..transfers.error_patterns import NO_MESSAGE
from ..transfers.health import STALE_AFTER, TRANSFERS
from ..transfers.read.errors import Errors
from ..transfers.read.filter import TransferFilter
from ..transfers.read.top_n import FAILING_AT_LEAST, FAILING_BELOW
from ..transfers.read.transfers import Transfers
from .incident import Incident
from .query import Incidents, incidents

# Fewer successes than this in a row happen by chance even where a quarter of all attempts fail.
MIN_ATTEMPTS = 10
# The share of attempts that fails on the real grid, taken as usual for traffic with no past.
_TYPICAL_FAILURE_RATE = 0.1
# A failure rate is unusual this far above that of the week before, and always where the matrix calls a site failing.
_MARGIN, _MAX_FAILURE_RATE = 0.05, 1 - FAILING_BELOW
_MIN_FAILURE_RATE = 0.01  # After a flawless week, any one failure would otherwise be significant.
_BASELINE = timedelta(days=7)
_SIGMAS = 3  # standard deviations of a binomial count
_RECENT_BINS = 3  # The newest of them is still filling.
_SEARCHED_BINS = 100


@dataclass(frozen=True)
class Finding:
    """The state of some traffic, apart from its incidents."""

    level: Literal["clear", "doubt", "stale", "failing"]
    headline: str = ""  # a few words, for the wall
    detail: str = ""  # a whole sentence
    unexplained: int = 0  # failures that no incident explains
    error: str | None = None  # the commonest pattern among those
    advice: str = ""


@dataclass(frozen=True)
class Assessment:
    incidents: list[Incident]  # those that touch the traffic, worst first
    finding: Finding
    failed: int


@dataclass(frozen=True)
class Verdict:
    sentence: str
    incident: Incident | None = None  # None where the sentence gives the finding


def assess(session: Session, selection: TransferFilter) -> Assessment:
    """Selects the incidents of a selection, and judges the rest of its traffic."""
    totals = session.query(selection.convert_to(Transfers))
    selection = selection.within(totals.window)
    found = incidents(session.query(selection.convert_to(Incidents)))
    failed = unexplained = totals.records()[0]["failed"]
    for incident in sorted(found, key=lambda one: -one.failed_here):  # The smallest shares of many are estimates.
        incident.failed_here = min(incident.failed_here, unexplained)
        unexplained -= incident.failed_here
    return Assessment(found, _find(session, selection, totals, found), failed)


def _find(session: Session, selection: TransferFilter, totals: Result, found: list[Incident]) -> Finding:
    [sums], window, now = totals.records(), totals.window, clock.now()
    bin, attempts = BINS[totals.metadata["finest_bin"]], sums["succeeded"] + sums["failed"]
    if not attempts and (sums["unrated"] or sums["bytes"]):
        return Finding("doubt", "Failures unknown", "No successes or failures are reported, so nothing can be judged.")
    last = _find_last_attempt(session, selection, min(window.end, bin.ceil(now)), bin)
    # Aggregated rows arrive once their period is over, so they are late only after another.
    allowed = STALE_AFTER[TRANSFERS] if bin.width < clock.HOUR.width else 2 * bin.width
    whole = Finding("doubt", "No transfers", "No attempt succeeded or failed in this window.")
    if attempts:
        whole = _judge_failures(session, selection, window, found, "")
    if last and window.end >= now and now - last > allowed:
        detail = f"No attempt has ended for {units.duration(now - last)}, since {units.day_and_time(last)} UTC."
        if whole.level == "failing":
            detail += f" Before that, {whole.detail}"
        return replace(whole, level="stale", headline="Stale", detail=detail)
    if not (attempts and last):
        return whole
    # A long window would dilute what has only just begun.
    recent = Window(bin.floor(last - _RECENT_BINS * bin.width), last).clip(window)
    if whole.level != "failing" and recent.start > window.start:
        found = incidents(session.query(selection.convert_to(Incidents).within(recent)))
        latest = _judge_failures(session, selection, recent, found, f" since {units.day_and_time(recent.start)} UTC")
        if latest.level == "failing":
            return latest
    if whole.level != "failing" and session.missing:
        return Finding("doubt", "Incomplete", f"No answer from {', '.join(session.missing)}.")
    return whole


def _find_last_attempt(session: Session, selection: TransferFilter, end: datetime, finest: Bin) -> datetime | None:
    """Returns the end of the last bin before `end` with a success or a failure. Older ones are found in wider bins."""
    for bin in (bin for bin in BINS.values() if bin >= finest):
        window = Window(bin.floor(end - _SEARCHED_BINS * bin.width), end)
        rows = session.query(selection.convert_to(Transfers, bin=bin.name).within(window)).records()
        if times := [row["time"] for row in rows if row["succeeded"] or row["failed"]]:
            return min(bin.after(max(times)), end)
    return None


def _judge_failures(
    session: Session, selection: TransferFilter, window: Window, found: list[Incident], when: str
) -> Finding:
    """Compares the failures that those `found` do not explain with the same traffic's in the week before."""
    own = selection.within(window)
    [sums] = session.query(own.convert_to(Transfers)).records()
    failed, attempts = sums["failed"], sums["failed"] + sums["succeeded"]
    rest = max(failed - sum(incident.failed_here for incident in found), 0)
    tried, usual = rest + sums["succeeded"], _read_usual_failure_rate(session, selection, window)
    rate = min(max(usual, _MIN_FAILURE_RATE), _MAX_FAILURE_RATE)
    is_significant = rest - tried * rate > _SIGMAS * math.sqrt(tried * rate * (1 - rate))
    is_high = rest > tried * _MAX_FAILURE_RATE or (is_significant and rest > tried * (usual + _MARGIN))
    counts = f"{rest:,} of {units.counted(tried, 'attempt' if rest == failed else 'other attempt')} failed{when}"
    if not is_high and attempts >= MIN_ATTEMPTS:
        return Finding("clear", "All clear", f"{counts}, which is within the usual level." if tried else "", rest)
    error, is_users = _find_commonest_error(session, own, found) if rest else (None, False)
    pattern, advice = None, ""
    if error:
        who, check = advise(error["cause"], error["side"])
        pattern, advice = None if error["pattern"] == NO_MESSAGE else error["pattern"], f"This is for {who}. {check}"
    if not (is_high and rest >= FAILING_AT_LEAST and (is_significant or rest >= MIN_ATTEMPTS)):
        return Finding("doubt", "Too few attempts to tell", f"{counts}.", rest, pattern, advice)
    if is_users:
        detail = f"{counts}, mostly through users' own errors, which are no site's fault."
        return Finding("failing", "Users' own errors", detail, rest, pattern, advice)
    return Finding(
        "failing", "Unexplained failures", f"{counts}, and no incident explains that.", rest, pattern, advice
    )


def _read_usual_failure_rate(session: Session, selection: TransferFilter, window: Window) -> float:
    # Whole days are read from the smallest rollup, and stay cached all day.
    end = DAY.floor(window.start)
    [before] = session.query(selection.convert_to(Transfers).within(Window(end - _BASELINE, end))).records()
    is_enough = before["succeeded"] + before["failed"] >= MIN_ATTEMPTS
    return 1 - before["efficiency"] if is_enough else _TYPICAL_FAILURE_RATE


def _find_commonest_error(
    session: Session, selection: TransferFilter, found: list[Incident]
) -> tuple[dict[str, Any] | None, bool]:
    """Returns the commonest error beyond those of the incidents, and whether most such errors are users' own."""
    errors = {row["pattern"]: row for row in session.query(selection.convert_to(Errors, samples=False)).records()}
    for incident in found:
        for top in (top for top in incident.errors if top.pattern in errors):
            errors[top.pattern]["count"] -= top.count * incident.failed_here / sum(one.count for one in incident.errors)
    rest = [row for row in errors.values() if row["count"] > 0]
    users = sum(row["count"] for row in rest if row["side"] == USER)
    return max(rest, key=lambda row: row["count"], default=None), 2 * users > sum(row["count"] for row in rest)


def judge_link(assessment: Assessment, src: str, dst: str) -> Verdict:
    """Says whether a link's trouble is at its source, at its destination, on the link or elsewhere."""
    found = assessment.incidents
    # A silence explains no failure, so a fault beside it comes first.
    incident = min(found, key=lambda one: (bool(one.until), one.kind == "silence", -one.failed_here), default=None)
    if not incident or _is_outweighed(incident, assessment.finding):
        return _state_finding(assessment.finding, "on this link or at either end")
    verb = "was" if incident.until else "is"
    if incident.kind == "instance":
        return Verdict(f"The instance {incident.name} {verb} at fault, not {src} or {dst}.", incident)
    if incident.kind == "everywhere":
        return Verdict(f"The fault {verb} not this link's: {incident.title}.", incident)
    if incident.kind not in ("site", "link") or incident.alternative:
        return Verdict(f"{incident.title}.", incident)
    if incident.kind == "link":
        return Verdict(f"The link itself {verb} at fault, not {src} or {dst} as a whole.", incident)
    end, other = ("source", dst) if incident.involves(src) else ("destination", src)
    cleared = "" if any(one.site and one.involves(other) for one in found) else f", not {other}"
    sentence = f"The {end}, {incident.site}, {verb} at fault{cleared}"
    return Verdict(f"{sentence}: it {incident.trouble}." if incident.only else f"{sentence}.", incident)


def judge_site(assessment: Assessment, site: str) -> Verdict:
    """Says whether a site's trouble is its own. Ongoing faults come first, then its own, then its worst."""

    def is_own(incident: Incident) -> bool:
        return bool(incident.site) and incident.involves(site)

    incident = min(
        assessment.incidents, key=lambda one: (bool(one.until), not is_own(one), -one.failed_here), default=None
    )
    if not incident or (_is_outweighed(incident, assessment.finding) and (incident.until or not is_own(incident))):
        return _state_finding(assessment.finding, f"at {site}")
    verb = "was" if incident.until else "is"
    if incident.kind == "silence" or incident.alternative:
        return Verdict(f"{incident.title}.", incident)
    if is_own(incident):
        return Verdict(f"The fault {verb} at this end: {incident.title}.", incident)
    where = "on one link, not across the site" if incident.src else "elsewhere"
    return Verdict(f"The fault {verb} {where}: {incident.title}.", incident)


def _is_outweighed(incident: Incident, finding: Finding) -> bool:
    """Tells whether the unexplained failures matter more: they are more, or the incident is over."""
    return finding.level == "failing" and (bool(incident.until) or finding.unexplained > incident.failed_here)


def _state_finding(finding: Finding, where: str) -> Verdict:
    return Verdict(f"No fault found {where}." if finding.level == "clear" else f"{finding.headline}.")
