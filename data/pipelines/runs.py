"""Queries of runs: their filter, and the `runs`, `run_counts` and `run_extent` resources."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal

import pyarrow as pa
from pydantic import BaseModel, BeforeValidator, Field

from ..core import clock
from ..core.clock import BINS, DAY, INSTANT, BinName, Window
from ..core.sql import Sql
from ..query.query import CommaList, ListQuery, Members, Query, recent
from ..query.result import Result
from ..query.session import Session
from ..store import Snapshot, db
from ..store.reader import Reader
from .partitions import TIMED_DURATION
from .schema import CAUSE, DAYS, EXECUTING, FINAL, KEY, LABELS, LATEST, OPEN, RUNS, Status, scan

DEFAULT_LENGTH = timedelta(days=30)
# Silence is suspect after three times the pipeline's usual run and at least an hour, or else after six hours.
_STUCK_SECONDS = "if(usual IS NULL, 6 * 3600, greatest(3 * usual, 3600))"
_CAPITALS = BeforeValidator(lambda values: [value.upper() for value in values])

# Runs' keys with commas. One text binds far faster than a long list.
KeyList = Annotated[str, Field(max_length=400_000, pattern="^([0-9a-f]{16}(,[0-9a-f]{16})*)?$")]


def format_key(id: str) -> str:
    return f"printf('%016x', {id})"


def is_among(id: str, keys: str) -> Sql:
    """Returns the condition that a run's id is in a `KeyList`."""
    return Sql(f"{id} IN (SELECT ('0x' || unnest(regexp_extract_all($keys, '[^,]+')))::UBIGINT)", keys=keys)


class RunSpan(BaseModel):
    start: datetime | None
    end: datetime | None


class RunExtent(Query):
    """The times that the store's pipeline runs cover: null if it has none. The window is ignored."""

    resource = "run_extent"
    Row = RunSpan

    def read(self, reader: Reader, window: Window) -> Result:
        span = reader.snapshot.span(RUNS)
        times = {name: pa.array([span and getattr(span, name)], pa.timestamp("us")) for name in RunSpan.model_fields}
        return Result(window, pa.table(times))

    def merge(self, partials: Result) -> Result:
        sql = 'SELECT min(start) AS start, max("end") AS "end" FROM partials'
        return replace(partials, rows=db.table(sql, partials=partials.rows))


class RunFilter(Query):
    FILTERS: ClassVar[dict[str, str]] = {
        "instance": "Instance",
        "project": "Project",
        "namespace": "Namespace",
        "pipeline": "Pipeline",
        "status": "Status",
        "cluster": "Cluster",
    }
    PUBLIC = (*FILTERS, "without_runs")

    instance: tuple[str, ...] = ()
    project: tuple[str, ...] = ()
    namespace: tuple[str, ...] = ()
    pipeline: tuple[str, ...] = ()
    status: Annotated[tuple[Status, ...], _CAPITALS, CommaList] = ()
    cluster: tuple[str, ...] = Field((), description="A name, or `(single-run)` for all that were made for one run.")
    ended: bool = Field(False, description="Only runs that ended in the window, so that periods add up.")
    without_runs: KeyList = Field("", description="For a federation's own use: the keys of runs to leave out.")

    def read_members(self, members: Members, window: Window) -> Result:
        from . import federated  # it is built on this module

        return federated.read(self, window, members.fetch)

    def default_window(self, session: Session) -> Window:
        """Returns the last 30 days, or the last 30 of a store that holds only older runs."""
        window, [span] = recent(DEFAULT_LENGTH), session.query(RunExtent()).records()
        if span["end"] is None or span["end"] > window.start:
            return window
        return Window(DAY.ceil(span["end"]) - DEFAULT_LENGTH, DAY.ceil(span["end"]))

    def where(self, names: tuple[str, ...] = tuple(FILTERS)) -> Sql:
        """Returns the condition of the filters among `names`."""
        columns = {"instance": "lower(instance)", "cluster": "cluster_group"}
        filters = self.model_copy(update={"instance": tuple(map(str.lower, self.instance))}).filters()
        tests = (_one_of(columns.get(name, name), filters[name]) for name in names if name in filters)
        return Sql.join("AND", ["true", *tests])

    def open_runs(self, snapshot: Snapshot) -> Sql:
        """Selects the open runs of the chosen pipelines, whatever the window, with `usual` and `stuck`."""
        return Sql(
            f"""
            SELECT *, NOT streaming AND status != 'SUSPENDED' AND epoch($now - last_seen) > {_STUCK_SECONDS} AS stuck
            FROM $runs LEFT JOIN (SELECT {KEY}, usual FROM $latest) USING ({KEY}) WHERE $labels AND $wanted""",
            now=this_minute(),
            runs=scan(RUNS, snapshot.partition_paths(RUNS, OPEN)),
            latest=scan(LATEST, snapshot.paths(LATEST)),
            labels=self.where(LABELS),
            wanted=self._is_wanted(),
        )

    def _is_wanted(self) -> Sql:
        return Sql("NOT $listed", listed=is_among("id", self.without_runs)) if self.without_runs else Sql("true")

    def runs(self, snapshot: Snapshot, window: Window, days: list[str]) -> tuple[Sql, Sql]:
        """Selects the chosen runs that overlap the window: the open ones, and those that ended on these days."""
        chosen = f"$filters AND $wanted AND {'until' if self.ended else 'start'} < $end"
        values = {"filters": self.where(), "wanted": self._is_wanted(), "start": window.start, "end": window.end}
        ended = scan(RUNS, snapshot.partition_paths(RUNS, *days))
        return (
            Sql(f"FROM ($going) WHERE {chosen}", going=self.open_runs(snapshot), **values),
            Sql(f"SELECT *, false AS stuck FROM $ended WHERE {chosen} AND until >= $start", ended=ended, **values),
        )

    def sums(self, snapshot: Snapshot, window: Window, by_day: bool = True) -> Sql:
        """Selects rows that add up to the chosen runs. Whole days come from their sums, if `by_day` is enough."""
        days = overlapping_days(snapshot, window)
        whole = [day for day in days if by_day and not self.without_runs and _is_within(snapshot, day, window)]
        each = f"""
            SELECT {KEY}, cluster_group, status, until, 1 AS runs, ({TIMED_DURATION} IS NOT NULL)::BIGINT AS timed,
                   round({TIMED_DURATION} * 1000)::BIGINT AS milliseconds, {TIMED_DURATION} AS longest, stuck
            FROM ($runs)"""
        parts = [Sql(each, runs=runs) for runs in self.runs(snapshot, window, sorted({*days} - {*whole}))]
        if whole:
            sums = scan(DAYS, snapshot.partition_paths(DAYS, *whole))
            parts.append(Sql("SELECT *, false FROM $sums WHERE $filters", sums=sums, filters=self.where()))
        return Sql.join("UNION ALL", parts)


def this_minute() -> datetime:
    """Returns the present without its seconds, so that a result that depends on it can be cached for a minute."""
    return clock.now().replace(second=0, microsecond=0)


def overlapping_days(snapshot: Snapshot, window: Window) -> list[str]:
    """Returns the partitions that may hold finished runs which overlap the window, newest first."""
    days = sorted(snapshot.tables.get(RUNS, {}).items(), reverse=True)
    return [day for day, files in days if day != OPEN and any(f.span and f.span.overlaps(window) for f in files)]


def _is_within(snapshot: Snapshot, day: str, window: Window) -> bool:
    ends = [file.span.end for file in snapshot.partition(RUNS, day) if file.span]
    return datetime.fromisoformat(f"{day}T00:00Z") >= window.start and max(ends) <= window.end


def _one_of(column: str, wanted: tuple[Any, ...]) -> Sql:
    """Returns an IN test with each value bound on its own, since DuckDB skips no row groups for a bound list."""
    bound = {f"v{place}": value for place, value in enumerate(wanted)}
    return Sql(f"{column} IN ({', '.join(f'${name}' for name in bound)})", **bound)


class RunRow(BaseModel):
    PUBLIC: ClassVar = ("run_id", "region", "key")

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
    cause: str | None = Field(description="Why it failed, where the log says.")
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
    "key": format_key("id"),
}
_SELECTED = ", ".join(
    f'{_COLUMNS.get(name, f"run.{name}")} AS "{name}"' for name in RunRow.model_fields if name != "elapsed"
)
_ORDERS = {"newest": ("start", "DESC"), "oldest": ("start", "ASC"), "longest": ("duration", "DESC")}
SHORT_LIST = 2000  # up to this many rows, DuckDB's own top-N is as quick as finding a cut-off first


class Runs(RunFilter, ListQuery):
    """The pipeline runs that overlap the window, by default the last 30 days. Open runs reach up to now."""

    resource = "runs"
    Row = RunRow

    sort: Literal["newest", "oldest", "longest"] = "newest"
    stuck: bool | None = None
    run_id: tuple[str, ...] = ()
    key: str | None = Field(None, pattern="^[0-9a-f]{16}$", description="One run's `key`.")

    def read(self, reader: Reader, window: Window) -> Result:
        # DuckDB passes over the files that cannot beat the rows that it already has, so the best come first.
        days = [] if self.stuck else overlapping_days(reader.snapshot, window)[:: -1 if self.sort == "oldest" else 1]
        exact = {"stuck": self.stuck, "id": self.key and int(self.key, 16)}
        tests = [Sql(f"{name} = $value", value=value) for name, value in exact.items() if value is not None]
        chosen = Sql.join("AND", [*tests, _one_of("run_id", self.run_id) if self.run_id else "true"])
        going, finished = (
            Sql("FROM ($runs) WHERE $chosen", runs=runs, chosen=chosen)
            for runs in self.runs(reader.snapshot, window, days)
        )
        if self.sort == "longest" or self.needed > SHORT_LIST:
            finished = self._cut_off(reader, finished)
        page = f"SELECT {_SELECTED} FROM ($runs ORDER BY {self._order}, id LIMIT {self.needed}) AS run"
        pages = Sql.join("UNION ALL", (Sql(page, runs=runs) for runs in (going, finished)))
        return Result(window, reader.table(self._first("$pages"), pages=pages))

    def _cut_off(self, reader: Reader, runs: Sql) -> Sql:
        """Narrows the runs to those that can be on the page. It reads one column, and spares most of the others."""
        column, direction = _ORDERS[self.sort]
        sql = f"""
            SELECT {"min" if direction == "DESC" else "max"}({column}) AS last
            FROM (SELECT {column} $runs ORDER BY {self._order} LIMIT {self.needed})
            HAVING count({column}) = {self.needed}"""
        for row in db.records(reader.table(sql, runs=runs)):
            return Sql(f"$runs AND {column} {'>=' if direction == 'DESC' else '<='} $last", runs=runs, **row)
        return runs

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


RunDimension = Literal["project", "instance", "namespace", "pipeline", "cluster", "status"]
_COUNTS = {
    "runs": "true",
    **{status.lower(): f"status = '{status}'" for status in FINAL},
    "executing": f"status IN {EXECUTING}",
    "stuck": "stuck",
}


def sum_counts(*names: str) -> str:
    """Returns SQL for some of the counts, over the rows of `RunFilter.sums`."""
    return ", ".join(f"coalesce(sum(if({_COUNTS[name]}, runs, 0)), 0)::BIGINT AS {name}" for name in names)


class RunCount(BaseModel):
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


class RunCounts(RunFilter):
    """Counts of the pipeline runs that overlap the window. With no `by`, one row of totals."""

    resource = "run_counts"
    Row = RunCount

    by: Annotated[tuple[RunDimension, ...], CommaList] = ()
    bin: BinName | None = Field(
        None, description="A run counts in the bin in which it ended, or in the last if it went on past the window."
    )

    def read(self, reader: Reader, window: Window) -> Result:
        groups = [f"{'cluster_group' if name == 'cluster' else name} AS {name}" for name in dict.fromkeys(self.by)]
        if self.bin:
            groups.insert(0, f"{BINS[self.bin].floor_sql('least(until, $last)')} AS time")
        sums = self.sums(reader.snapshot, window, by_day=not self.bin or BINS[self.bin] >= DAY)
        sql = self._grouped(groups, sum_counts(*_COUNTS), "$sums")
        return Result(window, reader.table(sql, sums=sums, last=window.end - INSTANT))

    def merge(self, partials: Result) -> Result:
        groups = list(dict.fromkeys(("time", *self.by) if self.bin else self.by))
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
