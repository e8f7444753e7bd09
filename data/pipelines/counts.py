"""The `run_counts` resource: runs counted by any of their labels and by time."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from ..core.clock import BINS, DAY, INSTANT, BinName, Window
from ..query.query import CommaList
from ..query.result import Result
from ..store import db
from ..store.reader import Reader
from .selection import RunSelection
from .states import EXECUTING, FINAL

Dimension = Literal["project", "instance", "namespace", "pipeline", "cluster", "status"]
_COUNTS = {
    "runs": "true",
    **{status.lower(): f"status = '{status}'" for status in FINAL},
    "executing": f"status IN {EXECUTING}",
    "stuck": "stuck",
}


def counted(*names: str) -> str:
    """SQL for some of the counts, over `RunSelection.sums`."""
    return ", ".join(f"coalesce(sum(if({_COUNTS[name]}, runs, 0)), 0)::BIGINT AS {name}" for name in names)


class Count(BaseModel):
    """Also has a field for each name in `by`."""

    time: datetime | None = Field(None, description="With `bin`, the bin's start.")
    runs: int
    succeeded: int
    rejected: int
    killed: int
    failed: int
    executing: int = Field(description="Pending, started, running or suspended.")
    stuck: int = Field(description="Those of the executing that are silent for too long.")
    success_rate: float | None = Field(description="`succeeded / (succeeded + failed)`; null when both are 0.")
    mean_duration: float | None = Field(description="Seconds, of the batch runs that succeeded.")
    longest: float | None = Field(description="Seconds, of the batch runs that succeeded.")


class RunCounts(RunSelection):
    """Counts of the pipeline runs that overlap the window. With no `by`, one row of totals."""

    resource = "run_counts"
    Row = Count

    by: Annotated[tuple[Dimension, ...], CommaList] = ()
    bin: BinName | None = Field(
        None, description="A run counts in the bin in which it ended, or in the last if it went on past the window."
    )

    def read(self, reader: Reader, window: Window) -> Result:
        values: dict[str, Any] = {"last": window.end - INSTANT}
        groups = [f"{'cluster_group' if name == 'cluster' else name} AS {name}" for name in dict.fromkeys(self.by)]
        if self.bin:
            groups.insert(0, f"{BINS[self.bin].floor_sql('least(until, $last)')} AS time")
        sums = self.sums(reader.snapshot, window, values, by_day=not self.bin or BINS[self.bin] >= DAY)
        return Result(window, reader.table(self._grouped(groups, counted(*_COUNTS), sums), **values))

    def merge(self, partials: Result) -> Result:
        groups = ["time"] * bool(self.bin) + list(dict.fromkeys(self.by))
        counts = ", ".join(f"sum({name})::BIGINT AS {name}" for name in _COUNTS)
        return replace(partials, rows=db.table(self._grouped(groups, counts, "FROM partials"), partials=partials.rows))

    def finish(self, result: Result) -> Result:
        sql = """
            SELECT * EXCLUDE (timed, milliseconds, longest), succeeded / nullif(succeeded + failed, 0) AS success_rate,
                   round(milliseconds / nullif(timed, 0)) / 1000 AS mean_duration, longest
            FROM sums"""
        return replace(result, rows=db.table(sql, sums=result.rows))

    def _grouped(self, groups: list[str], counts: str, rows: str) -> str:
        return f"""
            SELECT {"".join(f"{group}, " for group in groups)} {counts}, sum(timed)::BIGINT AS timed,
                   sum(milliseconds)::BIGINT AS milliseconds, max(longest) AS longest
            FROM ({rows}) GROUP BY ALL ORDER BY ALL"""
