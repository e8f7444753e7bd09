"""The `pipelines` resource, which has each pipeline's state and counts, and `run_choices`."""

from dataclasses import replace
from datetime import datetime
from typing import ClassVar, Literal

import pyarrow.compute as pc
from pydantic import BaseModel, Field

from ..core.clock import Window
from ..core.sql import Sql
from ..query.query import ChoiceQuery, ListQuery, recent
from ..query.result import Result
from ..store import Snapshot, db
from ..store.reader import Reader
from .inventory import entry_matches
from .partitions import RECENT_RUNS, USUAL_DURATION
from .runs import DEFAULT_LENGTH, RunFilter, format_key, is_among, sum_counts, this_minute
from .schema import DISCOVERED, KEY, LABELS, LATEST, OPEN, REGISTRY, RUNS, STATUSES, UNPLACED, Status, scan

TROUBLES = ("failing", "stuck", "slow")
_COUNTS = ("runs", "succeeded", "failed")
_ORDERS = {
    "trouble": (*TROUBLES, "failed", "runs"),
    "failed": ("failed",),
    "runs": ("runs",),
    "duration": ("usual",),
    "name": (),
}
# The formats of a result write only the times at its top level.
_PRINTABLE_RUN = f"""struct_pack(
    key := {format_key("run.id")}, status := run.status, start := strftime(run.start, '%Y-%m-%dT%H:%M:%S.%gZ'),
    until := strftime(run.until, '%Y-%m-%dT%H:%M:%S.%gZ'), duration := run.duration
)"""


def _is_slow(seconds: str) -> str:
    return f"{seconds} > greatest(2 * usual, usual + 300)"


class RecentRun(BaseModel):
    key: str
    status: Status
    start: datetime
    until: datetime = Field(description="Its end, or its start if no end is known.")
    duration: float | None


class PipelineRow(BaseModel):
    PUBLIC: ClassVar = ("stuck_key", "slow_key", "recent")

    project: str
    instance: str
    namespace: str
    pipeline: str
    streaming: bool
    runs: int = Field(description="In the window, as are `succeeded` and `failed`. The rest is as of now.")
    succeeded: int
    failed: int
    executing: int
    failing: bool = Field(description="Its latest finished run failed.")
    stuck: bool = Field(description="It has a stuck run.")
    slow: bool = Field(description="Its open or latest run took over twice `usual`, and five minutes more.")
    cause: str | None = Field(description="Why its latest finished run failed.")
    usual: float | None = Field(description="The median seconds of the successes in `recent`, if there are five.")
    stuck_key: str | None = Field(description="The `key` of the stuck run that was heard of last.")
    silent_since: datetime | None
    slow_key: str | None
    slow_seconds: float | None
    recent: list[RecentRun] = Field(description=f"Its latest {RECENT_RUNS} finished runs, newest first.")


class Pipelines(RunFilter, ListQuery):
    """Every pipeline that has run, is registered or was discovered. Those in trouble come first."""

    resource = "pipelines"
    Row = PipelineRow

    state: Literal["failing", "stuck", "slow", "idle"] | None = Field(
        None, description="Only pipelines in this state; `idle` means no run in the window."
    )
    order: Literal["trouble", "failed", "runs", "duration", "name"] = "trouble"

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        is_slow = f"NOT stuck AND NOT streaming AND status != 'SUSPENDED' AND {_is_slow('epoch($now - start)')}"
        sql = f"""
            WITH counts AS (
                SELECT {KEY}, {sum_counts(*_COUNTS)} FROM ($sums) GROUP BY ALL
            ), going AS (
                SELECT {KEY}, count(*) AS executing, bool_or(streaming) AS streams,
                       max(last_seen) FILTER (stuck) AS silent_since,
                       arg_max({format_key("id")}, (last_seen, id)) FILTER (stuck) AS stuck_key,
                       max(epoch($now - start)) FILTER ({is_slow}) AS going_seconds,
                       arg_min({format_key("id")}, (start, id)) FILTER ({is_slow}) AS going_key
                FROM ($going) GROUP BY ALL
            ), seen AS (
                FROM ($latest) FULL JOIN going USING ({KEY})
            ), known AS (
                FROM seen UNION ALL BY NAME
                FROM ($entries) AS entry WHERE $labels AND NOT EXISTS (
                    FROM seen WHERE {entry_matches("entry", "seen")}
                        AND (seen.instance = entry.instance OR seen.instance IN {UNPLACED})
                )
            ), judged AS (
                SELECT *, newest.until >= $horizon AS is_current,
                       is_current AND newest.status = 'SUCCEEDED' AND {_is_slow("newest.duration")} AS was_slow
                FROM (SELECT *, recent[1] AS newest FROM known) LEFT JOIN counts USING ({KEY})
            )
            SELECT {KEY}, coalesce(streaming, streams, false) AS streaming,
                {", ".join(f"coalesce({name}, 0) AS {name}" for name in (*_COUNTS, "executing"))},
                coalesce(is_current AND newest.status = 'FAILED', false) AS failing,
                stuck_key IS NOT NULL AS stuck,
                going_key IS NOT NULL OR coalesce(was_slow, false) AS slow,
                cause, usual, stuck_key, silent_since,
                coalesce(going_key, CASE WHEN was_slow THEN {format_key("newest.id")} END) AS slow_key,
                coalesce(going_seconds, CASE WHEN was_slow THEN newest.duration END) AS slow_seconds,
                coalesce(recent, []) AS recent
            FROM judged WHERE {"runs > 0" if self.status or self.cluster else "true"}"""
        rows = reader.table(
            sql,
            sums=self.sums(snapshot, window),
            going=self.open_runs(snapshot),
            latest=self._latest(snapshot),
            entries=_known_pipelines(snapshot),
            labels=self.where(LABELS),
            now=this_minute(),
            # A pipeline that last ran long ago has been retired, and is not failing for ever.
            horizon=min(window.start, recent(DEFAULT_LENGTH).start),
        )
        return Result(window, rows)

    def _latest(self, snapshot: Snapshot) -> Sql:
        latest = scan(LATEST, snapshot.paths(LATEST))
        chosen = Sql("FROM $latest WHERE $labels", latest=latest, labels=self.where(LABELS))
        if not self.without_runs:
            return chosen
        # A pipeline with no run left may be known to the others under better labels.
        sql = f"""
            SELECT {KEY}, streaming, list(run ORDER BY run DESC) AS recent, usual,
                   any_value(cause) FILTER (run.id = newest) AS cause
            FROM (SELECT *, unnest(recent) AS run, recent[1].id AS newest $chosen)
            WHERE NOT $left_out GROUP BY {KEY}, streaming, usual"""
        return Sql(sql, chosen=chosen, left_out=is_among("run.id", self.without_runs))

    def merge(self, partials: Result) -> Result:
        """Joins the members' rows. Each judged its own runs, and of the finished ones only the latest matters."""
        sql = f"""
            WITH compared AS (
                SELECT *, slow_key = {format_key("recent[1].id")}
                          AND recent[1] < max(recent[1]) OVER (PARTITION BY {KEY}) AS is_past
                FROM partials
            ), present AS (
                SELECT * REPLACE (slow AND is_past IS NOT true AS slow, if(is_past, NULL, slow_key) AS slow_key,
                                  if(is_past, NULL, slow_seconds) AS slow_seconds)
                FROM compared
            ), together AS (
                SELECT {KEY}, bool_or(streaming) AS streaming,
                    {", ".join(f"sum({name})::BIGINT AS {name}" for name in (*_COUNTS, "executing"))},
                    coalesce(arg_max(failing, recent[1]), false) AS failing,
                    bool_or(stuck) AS stuck, bool_or(slow) AS slow,
                    arg_max_null(cause, recent[1]) AS cause, NULL AS usual,
                    arg_max(stuck_key, silent_since) AS stuck_key, max(silent_since) AS silent_since,
                    arg_max(slow_key, slow_seconds) AS slow_key, max(slow_seconds) AS slow_seconds,
                    list_reverse_sort(flatten(list(recent))) AS recent
                FROM present GROUP BY {KEY}
            ), each_once AS (
                SELECT * REPLACE (
                    [run FOR run, place IN recent IF place = 1 OR recent[place - 1].id != run.id][:{RECENT_RUNS}]
                    AS recent
                ) FROM together
            )
            SELECT * REPLACE ({USUAL_DURATION} AS usual) FROM each_once"""
        return replace(partials, rows=db.table(sql, partials=partials.rows))

    def finish(self, result: Result) -> Result:
        page = super().finish(self._choose(result))
        sql = f"SELECT * REPLACE ([{_PRINTABLE_RUN} FOR run IN recent] AS recent) FROM page"
        return replace(page, rows=db.table(sql, page=page.rows))

    def _choose(self, result: Result) -> Result:
        """Keeps the pipelines in `state`, in order. The metadata counts all, and those in each kind of trouble."""
        rows = result.rows
        metadata = {"pipelines": rows.num_rows} | {name: pc.sum(rows[name], min_count=0).as_py() for name in TROUBLES}
        if self.state:
            rows = rows.filter(pc.field("runs") == 0 if self.state == "idle" else pc.field(self.state))
        order = [(name, "descending") for name in _ORDERS[self.order]]
        rows = rows.sort_by(order + [(name, "ascending") for name in reversed(LABELS)])
        return replace(result, rows=rows, metadata=result.metadata | metadata)


def _known_pipelines(snapshot: Snapshot) -> Sql:
    """Selects the pipelines that are registered or discovered, whether or not they have run."""
    sql = f"""
        SELECT {KEY} FROM $registered AS entry
        WHERE NOT EXISTS (FROM $found AS found WHERE {entry_matches("entry", "found")})
        QUALIFY since = max(since) OVER (PARTITION BY project, namespace, pipeline)
        UNION SELECT {KEY} FROM $found"""
    registered, found = (scan(table, snapshot.paths(table)) for table in (REGISTRY, DISCOVERED))
    return Sql(sql, registered=registered, found=found)


class RunChoices(ChoiceQuery):
    """Every instance, project, namespace, pipeline and status of runs, whatever its age. The window is ignored."""

    resource = "run_choices"

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        latest, going = scan(LATEST, snapshot.paths(LATEST)), scan(RUNS, snapshot.partition_paths(RUNS, OPEN))
        sql = f"""
            WITH pipelines AS (
                SELECT {KEY} FROM $latest UNION ALL SELECT {KEY} FROM $going UNION ALL ($entries)
            ), choices AS (
                SELECT DISTINCT * FROM (UNPIVOT pipelines ON {KEY} INTO NAME dimension VALUE value)
                UNION ALL SELECT 'status', unnest({list(STATUSES)}) WHERE EXISTS (FROM pipelines)
            )
            SELECT dimension, value, CASE WHEN dimension = 'instance' THEN 'pipelines' END AS kind
            FROM choices ORDER BY dimension, lower(value), value"""
        return Result(window, reader.table(sql, latest=latest, going=going, entries=_known_pipelines(snapshot)))
