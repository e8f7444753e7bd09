"""Why a period's attempts failed, and what the rate would be without those that no site is to blame for."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from ..core import clock
from ..core.clock import DAY, Window
from ..core.errors import QueryError
from ..core.settings.reports import ReportsSettings
from ..incidents.incident import Incident
from ..incidents.query import Incidents, incidents
from ..query.result import Result
from ..query.session import Session
from ..transfers.error_classes import USER
from ..transfers.error_patterns import NO_MESSAGE
from ..transfers.read.errors import Errors
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers
from .downtime_sums import DowntimeSums
from .files import GRACE, FileOutcomes
from .query import Row, attempts

_SAMPLED_ATTEMPTS = 300_000


@dataclass(frozen=True)
class TracedFiles:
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
    files: TracedFiles | None
    missing: tuple[str, ...]

    @property
    def unexplained(self) -> int:
        """Failures in aggregated rows, among which users' own errors cannot be told."""
        return sum(cause["failed"] for cause in self.causes if cause["name"] == NO_MESSAGE)


def explain_failures(session: Session, selection: TransferFilter, settings: ReportsSettings) -> Failures:
    """`selection` has its window fixed."""
    queries = [selection.convert_to(kind) for kind in (Transfers, DowntimeSums, Incidents)]
    # The search for incidents mostly keeps to one core, and the rest can use another meanwhile.
    with ThreadPoolExecutor(1) as background:
        search = background.submit(session.query, queries[2])
        totals, excused = session.query_many(queries[:2])
        causes = _causes(session, selection)
        files = _files(session, selection, totals.window, settings.traced_attempts)
    found = search.result()
    [down] = excused.records()
    past = Window(found.window.start, min(totals.window.end, clock.now()))
    examined = [Window(*map(datetime.fromisoformat, run.split("/"))) for run in found.metadata["examined"]]
    return Failures(
        rates=_rates(totals, down, sum(cause["failed"] for cause in causes if cause["side"] == USER)),
        downtimes=down["downtimes"],
        causes=causes,
        incidents=sorted(incidents(found), key=lambda incident: -(incident.failed or incident.expected)),
        examined_all=any(run.start <= totals.window.start and run.end >= past.end for run in examined),
        files=files,
        missing=tuple(sorted({name for result in (totals, excused, found) for name in result.missing})),
    )


def _rates(totals: Result, down: Row, user_failed: int) -> list[Row]:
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


def _causes(session: Session, selection: TransferFilter) -> list[Row]:
    counts: Counter[tuple[str, str]] = Counter()
    query: Errors | None = selection.convert_to(Errors, limit=10_000, samples=False)
    while query:
        result = session.query(query)
        for row in result.rows.select(["pattern", "cause", "side", "count"]).to_pylist():
            counts[NO_MESSAGE if row["pattern"] == NO_MESSAGE else row["cause"], row["side"]] += row["count"]
        query = query.convert_to(Errors, offset=query.offset + query.limit) if result.next else None
    total = counts.total()
    return [
        {"name": name, "side": side, "failed": count, "share": count / total}
        for (name, side), count in counts.most_common()
    ]


def _files(session: Session, selection: TransferFilter, window: Window, max_attempts: int) -> TracedFiles | None:
    """Tracing reads every raw record, so it is kept to the last days that the selection has some on."""
    chosen = session.query(selection.convert_to(Transfers, by=("technology",), bin=DAY.name)).records()
    # A raw record is active on the day that it ends, and an aggregated row never is.
    days = [row["time"] for row in chosen if row["technology"] == "fts" and 0 < attempts(row) <= row["active"]]
    if not days:
        return None
    end = min(window.end, DAY.after(days[-1]))
    grid = session.query(Transfers(technology=("fts",), bin=DAY.name).within(Window(days[0], end + GRACE))).records()
    start, count = end, 0
    for row in reversed(grid):
        if row["time"] < days[-1] and count + attempts(row) > max_attempts:
            break
        start, count = row["time"], count + attempts(row)
    query = selection.convert_to(FileOutcomes, one_in=ceil(count / _SAMPLED_ATTEMPTS))
    try:
        [found] = session.query(query.within(Window(max(start, window.start), end))).records()
    except QueryError:  # it outlasted the server's limit, and the rest of the report stands without it
        return None
    if not found["files"]:
        return None
    traced = Window(DAY.floor(found["first"]), DAY.after(found["last"])).clip(window)
    return TracedFiles(found["files"], found["arrived"], traced, query.one_in)
