"""Why a period's attempts failed, and what the rate would be without those that no site is to blame for."""

from dataclasses import dataclass, replace
from math import ceil
from typing import ClassVar

from pydantic import BaseModel, Field

from ..core.clock import DAY, Window
from ..core.errors import QueryError
from ..core.settings.sections import ReportsSettings
from ..incidents.incident import Incident
from ..incidents.query import Incidents, incidents
from ..query.result import Result
from ..query.session import Session
from ..store import db
from ..store.reader import Reader
from ..transfers.error_classes import USER, with_causes
from ..transfers.error_patterns import NO_MESSAGE
from ..transfers.read import error_sums
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers
from .downtime_sums import DowntimeSums
from .files import GRACE, FileOutcomes
from .query import Line, attempts

_MAX_INCIDENTS = 10_000  # the most that one query lists; they come worst first
_SAMPLED_ATTEMPTS = 300_000  # enough to give the share of files to within about 0.2 points


class CauseCount(BaseModel):
    PUBLIC: ClassVar = ("name", "side")

    name: str = Field(description=f"The error class, or `{NO_MESSAGE}`.")
    side: str
    failed: int


class FailureCauses(TransferFilter):
    """Failures by error class and side, the largest first. Each pattern is classed once, however many there are."""

    resource = "failure_causes"
    Row = CauseCount
    is_internal = True

    def read(self, reader: Reader, window: Window) -> Result:
        sql = f"""
            SELECT if(pattern = $nothing, pattern, cause) AS name, side, count AS failed
            FROM ({with_causes("SELECT pattern::VARCHAR AS pattern, count FROM counts")})"""
        counts = error_sums.counts(reader, self, window, None, ()).table()
        return self.merge(Result(window, db.table(sql, counts=counts, nothing=NO_MESSAGE)))

    def merge(self, partials: Result) -> Result:
        sql = "SELECT name, side, sum(failed)::BIGINT AS failed FROM causes GROUP BY ALL ORDER BY 3 DESC, 1, 2"
        return replace(partials, rows=db.table(sql, causes=partials.rows))


@dataclass(frozen=True)
class TracedFiles:
    files: int
    arrived: int
    days: Window  # those on which they were tried
    one_in: int


@dataclass(frozen=True)
class Failures:
    rates: list[Line]  # name, succeeded, failed, efficiency
    downtimes: int
    causes: list[Line]  # name, side, failed, share; the largest first
    incidents: list[Incident]  # most failures in the period first
    files: TracedFiles | None
    missing: tuple[str, ...]

    @property
    def unexplained(self) -> int:
        """Counts the failures of aggregated rows, among which users' own errors cannot be told."""
        return sum(cause["failed"] for cause in self.causes if cause["name"] == NO_MESSAGE)


def explain_failures(session: Session, transfer_filter: TransferFilter, settings: ReportsSettings) -> Failures:
    """Reads a report's part on failures. The filter must have its window."""
    queries = [transfer_filter.convert_to(kind) for kind in (Transfers, DowntimeSums, FailureCauses)]
    ledger = transfer_filter.convert_to(Incidents, limit=_MAX_INCIDENTS)
    totals, excused, classes, found = session.query_many([*queries, ledger])
    [down], causes = excused.records(), classes.records()
    failed = sum(cause["failed"] for cause in causes)
    return Failures(
        rates=_adjust_rates(totals, down, sum(cause["failed"] for cause in causes if cause["side"] == USER)),
        downtimes=down["downtimes"],
        causes=[cause | {"share": cause["failed"] / failed} for cause in causes if cause["failed"]],
        incidents=sorted(incidents(found), key=lambda one: (-one.failed_here, -one.span.length)),
        files=_trace_files(session, transfer_filter, totals.window, settings.traced_attempts),
        missing=session.missing,
    )


def _adjust_rates(totals: Result, down: Line, user_failed: int) -> list[Line]:
    """Returns the four rates. A downtime's successes are left out with its failures, or the rate would flatter."""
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


def _trace_files(
    session: Session, transfer_filter: TransferFilter, window: Window, max_attempts: int
) -> TracedFiles | None:
    """Traces the files of the filter's last days with raw records only, since that reads every record."""
    chosen = session.query(transfer_filter.convert_to(Transfers, by=("technology",), bin=DAY.name)).records()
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
    query = transfer_filter.convert_to(FileOutcomes, one_in=ceil(count / _SAMPLED_ATTEMPTS))
    try:
        [found] = session.query(query.within(Window(max(start, window.start), end))).records()
    except QueryError:  # it outlasted the server's limit, and the rest of the report stands without it
        return None
    if not found["files"]:
        return None
    traced = Window(DAY.floor(found["first"]), DAY.after(found["last"])).clip(window)
    return TracedFiles(found["files"], found["arrived"], traced, query.one_in)
