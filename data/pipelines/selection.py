"""Which runs a query is about, and the SQL that finds them."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar

import pyarrow as pa
from pydantic import BaseModel, BeforeValidator, Field

from ..core import clock
from ..core.clock import DAY, Window
from ..query.query import CommaList, Query, recent
from ..query.result import Result
from ..query.source import Source
from ..store import Snapshot, db
from ..store.reader import Reader
from .layout import DAYS, KEY, LABELS, LATEST, OPEN, RUNS, partition_paths, scan
from .partitions import TIMED
from .states import Status

DEFAULT_LENGTH = timedelta(days=30)
# Silence is suspect after three times the pipeline's usual run and at least an hour, or else after six hours.
_TIMEOUT = "if(usual IS NULL, 6 * 3600, greatest(3 * usual, 3600))"
_CAPITALS = BeforeValidator(lambda values: [value.upper() for value in values])

# Runs' keys with commas. One text binds far faster than a long list.
Keys = Annotated[str, Field(max_length=400_000, pattern="^([0-9a-f]{16}(,[0-9a-f]{16})*)?$")]


def key_of(id: str) -> str:
    return f"printf('%016x', {id})"


def among(id: str, parameter: str) -> str:
    """SQL: whether a run is one of the `Keys` that are bound to the parameter."""
    return f"{id} IN (SELECT ('0x' || unnest(regexp_extract_all(${parameter}, '[^,]+')))::UBIGINT)"


class Span(BaseModel):
    start: datetime | None
    end: datetime | None


class RunExtent(Query):
    """The times that the store's pipeline runs cover: null if it has none. The window is ignored."""

    resource = "run_extent"
    Row = Span

    def read(self, reader: Reader, window: Window) -> Result:
        span = reader.snapshot.span(RUNS)
        times = {name: pa.array([span and getattr(span, name)], pa.timestamp("us")) for name in Span.model_fields}
        return Result(window, pa.table(times))

    def merge(self, partials: Result) -> Result:
        sql = 'SELECT min(start) AS start, max("end") AS "end" FROM partials'
        return replace(partials, rows=db.table(sql, partials=partials.rows))


class RunSelection(Query):
    FILTERS: ClassVar[dict[str, str]] = {
        "instance": "Instance",
        "project": "Project",
        "namespace": "Namespace",
        "pipeline": "Pipeline",
        "status": "Status",
        "cluster": "Cluster",
    }

    instance: tuple[str, ...] = ()
    project: tuple[str, ...] = ()
    namespace: tuple[str, ...] = ()
    pipeline: tuple[str, ...] = ()
    status: Annotated[tuple[Status, ...], _CAPITALS, CommaList] = ()
    cluster: tuple[str, ...] = Field((), description="A name, or `(single-run)` for all that were made for one run.")
    ended: bool = Field(False, description="Only runs that ended in the window, so that periods add up.")
    without_runs: Keys = Field("", description="For a federation's own use: the keys of runs to leave out.")

    def default_window(self, source: Source) -> Window:
        """The last 30 days, or the last 30 of a store that holds only older runs."""
        window, [span] = recent(DEFAULT_LENGTH), source.query(RunExtent()).records()
        if span["end"] is None or span["end"] > window.start:
            return window
        return Window(DAY.ceil(span["end"]) - DEFAULT_LENGTH, DAY.ceil(span["end"]))

    def where(self, values: dict[str, Any], names: tuple[str, ...] = tuple(FILTERS)) -> str:
        """SQL for the filters among `names`. Their values are added to `values`."""
        columns = {"instance": "lower(instance)", "cluster": "cluster_group"}
        filters = self.model_copy(update={"instance": tuple(map(str.lower, self.instance))}).filters()
        tests = (one_of(columns.get(name, name), name, filters[name], values) for name in names if name in filters)
        return " AND ".join(tests) or "true"

    def open_runs(self, snapshot: Snapshot, values: dict[str, Any]) -> str:
        """SQL for the open runs of the chosen pipelines, whatever the window, with `usual` and `stuck`."""
        # To the minute, so that an answer can be kept for that long.
        values["now"] = clock.now().replace(second=0, microsecond=0)
        values["open"] = partition_paths(snapshot, RUNS, OPEN)
        values["latest"] = snapshot.paths(LATEST)
        values["without"] = self.without_runs
        return f"""
            SELECT *, NOT streaming AND status != 'SUSPENDED' AND epoch($now - last_seen) > {_TIMEOUT} AS stuck
            FROM {scan(RUNS, "open", values["open"])}
            LEFT JOIN (SELECT {KEY}, usual FROM {scan(LATEST, "latest", values["latest"])}) USING ({KEY})
            WHERE {self.where(values, LABELS)} AND {self._is_kept}"""

    @property
    def _is_kept(self) -> str:
        return f"NOT {among('id', 'without')}" if self.without_runs else "true"

    def runs(self, snapshot: Snapshot, window: Window, days: list[str], values: dict[str, Any]) -> tuple[str, str]:
        """SQL for the chosen runs that overlap the window: the open ones, and those that ended on these days."""
        paths = partition_paths(snapshot, RUNS, *days)
        values |= {"finished": paths, "start": window.start, "end": window.end}
        chosen = f"{self.where(values)} AND {self._is_kept} AND {'until' if self.ended else 'start'} < $end"
        return (
            f"FROM ({self.open_runs(snapshot, values)}) WHERE {chosen}",
            f"SELECT *, false AS stuck FROM {scan(RUNS, 'finished', paths)} WHERE {chosen} AND until >= $start",
        )

    def sums(self, snapshot: Snapshot, window: Window, values: dict[str, Any], by_day: bool = True) -> str:
        """SQL for rows that add up to the chosen runs. Whole days come from their sums, if `by_day` is enough."""
        days = overlapping_days(snapshot, window)
        whole = [day for day in days if by_day and not self.without_runs and _is_within(snapshot, day, window)]
        columns = f"{KEY}, cluster_group, status, until"
        parts = [
            f"""SELECT {columns}, 1 AS runs, ({TIMED} IS NOT NULL)::BIGINT AS timed,
                       round({TIMED} * 1000)::BIGINT AS milliseconds, {TIMED} AS longest, stuck
                FROM ({runs})"""
            for runs in self.runs(snapshot, window, [day for day in days if day not in whole], values)
        ]
        if whole:
            values["days"] = partition_paths(snapshot, DAYS, *whole)
            parts.append(f"SELECT *, false FROM {db.parquet('days')} WHERE {self.where(values)}")
        return " UNION ALL ".join(parts)


def overlapping_days(snapshot: Snapshot, window: Window) -> list[str]:
    """The partitions that may hold finished runs which overlap the window, newest first."""
    days = sorted(snapshot.tables.get(RUNS, {}).items(), reverse=True)
    return [day for day, files in days if day != OPEN and any(f.span and f.span.overlaps(window) for f in files)]


def _is_within(snapshot: Snapshot, day: str, window: Window) -> bool:
    ends = [file.span.end for file in snapshot.partition(RUNS, day) if file.span]
    return datetime.fromisoformat(f"{day}T00:00Z") >= window.start and max(ends) <= window.end


def one_of(column: str, name: str, wanted: tuple[Any, ...], values: dict[str, Any]) -> str:
    """Each value is bound on its own, since DuckDB skips no row groups for a bound list."""
    bound = {f"{name}_{place}": value for place, value in enumerate(wanted)}
    values |= bound
    return f"{column} IN ({', '.join(f'${parameter}' for parameter in bound)})"
