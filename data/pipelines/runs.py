"""The `runs` resource."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from ..core import clock
from ..core.clock import Window
from ..query.private import PRIVATE
from ..query.query import ListQuery
from ..query.result import Result
from ..store import db
from ..store.reader import Reader
from .layout import CAUSE
from .selection import RunSelection, key_of, one_of, overlapping_days
from .states import EXECUTING, Status


class Run(BaseModel):
    project: str
    instance: str = Field(description="`unknown` if nothing names it, `ambiguous` if the registry names several.")
    namespace: str
    pipeline: str
    run_id: str
    status: Status
    cluster: str | None
    region: str | None
    start: datetime = Field(description="Its earliest lifecycle line.")
    end: datetime | None
    duration: float | None = Field(description="`end - start`, in seconds.")
    stuck: bool = Field(description="Open, and silent for far longer than its pipeline usually runs.")
    cause: Annotated[str | None, PRIVATE] = Field(description="Why it failed, where the log says.")
    streaming: bool
    requested: datetime | None = Field(description="When it was asked for, before its cluster was made.")
    running: datetime | None
    last_seen: datetime = Field(description="Its latest log line or change of state.")
    key: str = Field(description="Names the run among all pipelines.")
    elapsed: float | None = Field(description="Seconds since the start of a run that is still open.")


_COLUMNS = {
    "cause": CAUSE,
    # An id's time is believed only if it fits the run.
    "requested": """coalesce(requested, CASE WHEN minted BETWEEN start - INTERVAL 1 DAY AND start + INTERVAL 1 SECOND
                                             THEN minted END)""",
    "key": key_of("id"),
}
_SELECTED = ", ".join(
    f'{_COLUMNS.get(name, f"run.{name}")} AS "{name}"' for name in Run.model_fields if name != "elapsed"
)
_ORDERS = {"newest": ("start", "DESC"), "oldest": ("start", "ASC"), "longest": ("duration", "DESC")}
_SHORT_LIST = 2000


class Runs(RunSelection, ListQuery):
    """The pipeline runs that overlap the window, by default the last 30 days. Open runs reach up to now."""

    resource = "runs"
    Row = Run

    sort: Literal["newest", "oldest", "longest"] = "newest"
    stuck: bool | None = None
    run_id: tuple[str, ...] = ()
    key: str | None = Field(None, pattern="^[0-9a-f]{16}$", description="One run's `key`.")

    def read(self, reader: Reader, window: Window) -> Result:
        # DuckDB passes over the files that cannot beat the rows that it already has, so the best come first.
        days = [] if self.stuck else overlapping_days(reader.snapshot, window)[:: -1 if self.sort == "oldest" else 1]
        values: dict[str, Any] = {"stuck": self.stuck, "id": self.key and int(self.key, 16)}
        conditions = [
            *["stuck = $stuck"] * (self.stuck is not None),
            *["id = $id::UBIGINT"] * bool(self.key),
            *[one_of("run_id", "run_id", self.run_id, values)] * bool(self.run_id),
        ]
        going, finished = (
            f"FROM ({runs}) WHERE {' AND '.join(conditions) or 'true'}"
            for runs in self.runs(reader.snapshot, window, days, values)
        )
        if self.sort == "longest" or self.needed > _SHORT_LIST:
            finished += self._cut_off(reader, finished, values)
        parts = (
            f"(SELECT {_SELECTED} FROM ({runs} ORDER BY {self._order}, id LIMIT {self.needed}) AS run)"
            for runs in (going, finished)
        )
        return Result(window, reader.table(self._first(" UNION ALL ".join(parts)), **values))

    def _cut_off(self, reader: Reader, runs: str, values: dict[str, Any]) -> str:
        """A condition that the wanted runs meet. Finding it reads one column, and spares most of the others."""
        column, direction = _ORDERS[self.sort]
        sql = f"""
            SELECT {"min" if direction == "DESC" else "max"}({column}) AS last
            FROM (SELECT {column} {runs} ORDER BY {self._order} LIMIT {self.needed})
            HAVING count({column}) = {self.needed}"""
        for row in db.records(reader.table(sql, **values)):
            values["last"] = row["last"]
            return f" AND {column} {'>=' if direction == 'DESC' else '<='} $last"
        return ""

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(self._first("FROM partials"), partials=partials.rows))

    def finish(self, result: Result) -> Result:
        page = super().finish(result)
        sql = f"""
            SELECT *, CASE WHEN status IN {EXECUTING} THEN greatest(round(epoch($now - start)), 0) END AS elapsed
            FROM page"""
        return replace(page, rows=db.table(sql, page=page.rows, now=clock.now()))

    @property
    def _order(self) -> str:
        return f"{' '.join(_ORDERS[self.sort])} NULLS LAST"

    def _first(self, rows: str) -> str:
        return f'FROM ({rows}) ORDER BY {self._order}, "key" LIMIT {self.needed}'
