"""The `pipelines` resource, which has each pipeline's state and counts, and `run_choices`."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

import pyarrow.compute as pc
from pydantic import BaseModel, Field

from ..core.clock import Window
from ..query.query import ListQuery, recent
from ..query.redaction import PRIVATE
from ..query.result import Result
from ..store import Snapshot, db
from ..store.reader import Reader
from ..transfers.read.choices import Choices
from .inventory import entry_matches
from .partitions import RECENT_RUNS, USUAL_DURATION
from .runs import DEFAULT_LENGTH, RunFilter, format_key, is_among, sum_counts
from .schema import (
    DISCOVERED,
    KEY,
    LABELS,
    LATEST,
    OPEN,
    REGISTRY,
    RUNS,
    STATUSES,
    UNPLACED,
    Status,
    scan,
)

TROUBLES = ("failing", "stuck", "slow")
_COUNTS = ("runs", "succeeded", "failed")
_ORDERS = {
    "trouble": (*TROUBLES, "failed", "runs"),
    "failed": ("failed",),
    "runs": ("runs",),
    "duration": ("usual",),
    "name": (),
}
# The formats of an answer spell only the times at its top level.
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
    cause: Annotated[str | None, PRIVATE] = Field(description="Why its latest finished run failed.")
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
        # A pipeline that last ran long ago has been retired, and is not failing for ever.
        values: dict[str, Any] = {"horizon": min(window.start, recent(DEFAULT_LENGTH).start)}
        sums, going = self.sums(snapshot, window, values), self.open_runs(snapshot, values)
        is_slow = f"NOT stuck AND NOT streaming AND status != 'SUSPENDED' AND {_is_slow('epoch($now - start)')}"
        sql = f"""
            WITH counts AS (
                SELECT {KEY}, {sum_counts(*_COUNTS)} FROM ({sums}) GROUP BY ALL
            ), going AS (
                SELECT {KEY}, count(*) AS executing, bool_or(streaming) AS streams,
                       max(last_seen) FILTER (stuck) AS silent_since,
                       arg_max({format_key("id")}, (last_seen, id)) FILTER (stuck) AS stuck_key,
                       max(epoch($now - start)) FILTER ({is_slow}) AS going_seconds,
                       arg_min({format_key("id")}, (start, id)) FILTER ({is_slow}) AS going_key
                FROM ({going}) GROUP BY ALL
            ), seen AS (
                FROM ({self._latest(values)})
                FULL JOIN going USING ({KEY})
            ), known AS (
                FROM seen UNION ALL BY NAME
                FROM ({_known_pipelines(snapshot, values)}) AS entry WHERE {self.where(values, LABELS)} AND NOT EXISTS (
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
        return Result(window, reader.table(sql, **values))

    def _latest(self, values: dict[str, Any]) -> str:
        chosen = f"FROM {scan(LATEST, 'latest', values['latest'])} WHERE {self.where(values, LABELS)}"
        if not self.without_runs:
            return chosen
        # A pipeline with no run left may be known to the others under better labels.
        return f"""
            SELECT {KEY}, streaming, list(run ORDER BY run DESC) AS recent, usual,
                   any_value(cause) FILTER (run.id = newest) AS cause
            FROM (SELECT *, unnest(recent) AS run, recent[1].id AS newest {chosen})
            WHERE NOT {is_among("run.id", "without")} GROUP BY {KEY}, streaming, usual"""

    def merge(self, partials: Result) -> Result:
        """Each member judges its own runs as stuck or slow. Only the latest of all finished runs still matters."""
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
        page = super().finish(self.chosen(result))
        sql = f"SELECT * REPLACE ([{_PRINTABLE_RUN} FOR run IN recent] AS recent) FROM page"
        return replace(page, rows=db.table(sql, page=page.rows))

    def chosen(self, result: Result) -> Result:
        """The pipelines in `state`, in order. The facts count all of them, and those in each kind of trouble."""
        rows = result.rows
        metadata = {"pipelines": rows.num_rows} | {name: pc.sum(rows[name], min_count=0).as_py() for name in TROUBLES}
        if self.state:
            rows = rows.filter(pc.field("runs") == 0 if self.state == "idle" else pc.field(self.state))
        order = [(name, "descending") for name in _ORDERS[self.order]]
        rows = rows.sort_by(order + [(name, "ascending") for name in reversed(LABELS)])
        return replace(result, rows=rows, metadata=result.metadata | metadata)


def _known_pipelines(snapshot: Snapshot, values: dict[str, Any]) -> str:
    """SQL for the pipelines that exist, whether or not they have run."""
    values |= {"registered": snapshot.paths(REGISTRY), "discovered": snapshot.paths(DISCOVERED)}
    discovered = scan(DISCOVERED, "discovered", values["discovered"])
    return f"""
        SELECT {KEY} FROM {scan(REGISTRY, "registered", values["registered"])} AS entry
        WHERE NOT EXISTS (FROM {discovered} AS found WHERE {entry_matches("entry", "found")})
        QUALIFY since = max(since) OVER (PARTITION BY project, namespace, pipeline)
        UNION SELECT {KEY} FROM {discovered}"""


class RunChoices(Choices):
    """Every instance, project, namespace, pipeline and status of runs, whatever its age. The window is ignored."""

    resource = "run_choices"

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        going = snapshot.partition_paths(RUNS, OPEN)
        values: dict[str, Any] = {"latest": snapshot.paths(LATEST), "going": going}
        sql = f"""
            WITH pipelines AS (
                SELECT {KEY} FROM {scan(LATEST, "latest", values["latest"])}
                UNION ALL SELECT {KEY} FROM {scan(RUNS, "going", going)}
                UNION ALL ({_known_pipelines(snapshot, values)})
            ), choices AS (
                SELECT DISTINCT * FROM (UNPIVOT pipelines ON {KEY} INTO NAME dimension VALUE value)
                UNION ALL SELECT 'status', unnest({list(STATUSES)}) WHERE EXISTS (FROM pipelines)
            )
            SELECT dimension, value, CASE WHEN dimension = 'instance' THEN 'pipelines' END AS kind
            FROM choices ORDER BY dimension, lower(value), value"""
        return Result(window, reader.table(sql, **values))
