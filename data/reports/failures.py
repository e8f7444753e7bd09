"""Why a period's attempts failed, and what the rate would be without those that no site is to blame for."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from data import clock
from data.asking.answer import Answer
from data.asking.source import Source
from data.clock import DAY, Window
from data.errors import QueryError
from data.incidents.incident import Incident
from data.incidents.query import Incidents, incidents
from data.reports.downtime_sums import DowntimeSums
from data.reports.files import GRACE, FileOutcomes
from data.reports.lines import Row, attempts
from data.reports.settings import ReportsSettings
from data.transfers.causes import USER
from data.transfers.errors import Errors
from data.transfers.patterns import NO_MESSAGE
from data.transfers.query import Transfers
from data.transfers.selection import Selection

_SAMPLED_ATTEMPTS = 300_000


@dataclass(frozen=True)
class Files:
    files: int
    arrived: int
    days: Window  # those on which they were tried
    one_in: int


@dataclass(frozen=True)
class Failures:
    rates: list[Row]  # name, succeeded, failed, efficiency
    downtimes: int
    causes: list[Row]  # name, side, failed, share; the largest first
    incidents: list[Incident]  # the largest first
    examined_all: bool  # whether all of the period was searched for incidents
    files: Files | None
    missing: tuple[str, ...]

    @property
    def unexplained(self) -> int:
        """Failures in aggregated rows, among which users' own errors cannot be told."""
        return sum(cause["failed"] for cause in self.causes if cause["name"] == NO_MESSAGE)


def failures(source: Source, selection: Selection, settings: ReportsSettings) -> Failures:
    """`selection` has its window fixed."""
    questions = [selection.turned_into(kind) for kind in (Transfers, DowntimeSums, Incidents)]
    source.expect(*questions[:2], selection.turned_into(Errors, limit=10_000, samples=False))
    # The search for incidents mostly keeps to one core, and the rest can use another meanwhile.
    with ThreadPoolExecutor(1) as background:
        search = background.submit(source.ask, questions[2])
        totals, excused = map(source.ask, questions[:2])
        causes = _causes(source, selection)
        files = _files(source, selection, totals.window, settings.traced_attempts)
    found = search.result()
    [down] = excused.records()
    past = Window(found.window.start, min(totals.window.end, clock.now()))
    examined = [Window(*map(datetime.fromisoformat, run.split("/"))) for run in found.facts["examined"]]
    return Failures(
        rates=_rates(totals, down, sum(cause["failed"] for cause in causes if cause["side"] == USER)),
        downtimes=down["downtimes"],
        causes=causes,
        incidents=sorted(incidents(found), key=lambda incident: -(incident.failed or incident.expected)),
        examined_all=any(run.start <= totals.window.start and run.end >= past.end for run in examined),
        files=files,
        missing=tuple(sorted({name for answer in (totals, excused, found) for name in answer.missing})),
    )


def _rates(totals: Answer, down: Row, user_failed: int) -> list[Row]:
    """A downtime takes its successes with it, or leaving it out would flatter."""
    [sums] = totals.records()
    succeeded, failed = sums["succeeded"], sums["failed"]
    up = succeeded - down["succeeded"]
    counts = {
        "All attempts": (succeeded, failed),
        "Without declared downtimes": (up, failed - down["failed"]),
        "Without users' own errors": (succeeded, failed - user_failed),
        "Without either": (up, failed - down["failed"] - user_failed + down["user_failed"]),
    }
    return [
        {"name": name, "succeeded": good, "failed": bad, "efficiency": good / (good + bad) if good + bad else None}
        for name, (good, bad) in counts.items()
    ]


def _causes(source: Source, selection: Selection) -> list[Row]:
    counts: Counter[tuple[str, str]] = Counter()
    query: Errors | None = selection.turned_into(Errors, limit=10_000, samples=False)
    while query:
        answer = source.ask(query)
        for row in answer.rows.select(["pattern", "cause", "side", "count"]).to_pylist():
            counts[NO_MESSAGE if row["pattern"] == NO_MESSAGE else row["cause"], row["side"]] += row["count"]
        query = query.turned_into(Errors, offset=query.offset + query.limit) if answer.next else None
    total = counts.total()
    return [
        {"name": name, "side": side, "failed": count, "share": count / total}
        for (name, side), count in counts.most_common()
    ]


def _files(source: Source, selection: Selection, window: Window, most_attempts: int) -> Files | None:
    """Tracing reads every raw record, so it is kept to the last days that the selection has some on."""
    chosen = source.ask(selection.turned_into(Transfers, by=("technology",), bin=DAY.name)).records()
    # A raw record is active on the day that it ends, and an aggregated row never is.
    days = [row["time"] for row in chosen if row["technology"] == "fts" and 0 < attempts(row) <= row["active"]]
    if not days:
        return None
    end = min(window.end, DAY.after(days[-1]))
    grid = source.ask(Transfers(technology=("fts",), bin=DAY.name).within(Window(days[0], end + GRACE))).records()
    start, count = end, 0
    for row in reversed(grid):
        if row["time"] < days[-1] and count + attempts(row) > most_attempts:
            break
        start, count = row["time"], count + attempts(row)
    query = selection.turned_into(FileOutcomes, one_in=ceil(count / _SAMPLED_ATTEMPTS))
    try:
        [found] = source.ask(query.within(Window(max(start, window.start), end))).records()
    except QueryError:  # it outlasted the server's limit, and the rest of the report stands without it
        return None
    if not found["files"]:
        return None
    traced = Window(DAY.floor(found["first"]), DAY.after(found["last"])).clip(window)
    return Files(found["files"], found["arrived"], traced, query.one_in)
