"""The columns in which every feed reports on a pipeline run, and the tables of runs and of registered pipelines."""

from ..pipelines import merging
from ..pipelines.inventory import TARGET
from ..pipelines.schema import STATED, STATUSES, UNDATED, UUID, encode_state, is_final, parse_status
from ..transfers.write import records
from . import labels
from .feed import LOAD, TableFeed
from .privacy import scrub
from .table_spec import ColumnSpec, TableSpec

# Version-1 UUIDs count tenths of a microsecond from the start of the Gregorian calendar.
_GREGORIAN_MS = 12_219_292_800_000
_TICKS = "try_cast('0x' || run_id[16:18] || run_id[10:13] || run_id[1:8] AS BIGINT)"
_MAX_NAME = 500
TOO_LONG = (
    f"WHEN greatest(length(pipeline), length(run_id), length(namespace), length(project)) > {_MAX_NAME} "
    f"THEN 'a name or id is longer than {_MAX_NAME} characters'"
)


def run_reports(rows: str, is_table: bool = False) -> str:
    """Returns SQL for `merging.TARGET`, from rows with the columns that are read here. All but `n` may be NULL.

    A UUID names one run wherever it is reported. Any other id is unique only within its project, namespace and
    pipeline, and in a table also its instance.
    """
    scope = "own_instance" if is_table else "NULL"
    return f"""
        SELECT n, verdict,
            md5_number_lower(to_json(
                CASE WHEN regexp_full_match(run_id, '{UUID}') THEN [pipeline, lower(run_id)]
                     ELSE [pipeline, run_id, namespace, project, {scope}] END
            )::VARCHAR) AS id,
            run_id, pipeline, {labels.label("project")} AS project, {labels.label("namespace")} AS namespace,
            own_instance::VARCHAR AS own_instance, nullif(trim($instance), '') AS given_instance,
            cluster::VARCHAR AS cluster, region::VARCHAR AS region, coalesce(streaming, false) AS streaming,
            CASE WHEN run_id[15] = '1' AND regexp_full_match(run_id, '{UUID}')
                 THEN epoch_ms({_TICKS} // 10000 - {_GREGORIAN_MS}) END AS minted,
            requested::TIMESTAMP AS requested, began::TIMESTAMP AS began, running::TIMESTAMP AS running,
            least(requested::TIMESTAMP, began::TIMESTAMP, seen) AS first_seen, seen AS last_seen,
            state, why::STRUCT(weight BIGINT, text VARCHAR) AS why, {is_table} AS is_row
        FROM ({rows})"""


def is_plausible(time: str) -> str:
    return records.plausible_time(f"epoch_ms({time})")


_REGISTRY = TableSpec(
    "pipeline registry",
    (
        ColumnSpec("instance", required=True),
        ColumnSpec("pipeline", required=True),
        ColumnSpec("namespace"),
        ColumnSpec("project"),
        ColumnSpec("since", "time"),
    ),
    companions=("description", "owner", "team", "contact", "schedule", "status", "region", "url"),
    signs=("namespace", "project", "since"),
)
_REGISTRY_SQL = f"""
    SELECT n, '{LOAD}' AS verdict,
           instance, pipeline, {labels.label("namespace")} AS namespace,
           {labels.label("project")} AS project, epoch_ms(epoch_ms(since)) AS since
    FROM rows"""

_RUNS = TableSpec(
    "runs",
    (
        *(ColumnSpec(name, required=True) for name in ("pipeline", "run_id", "status")),
        ColumnSpec("start", "time", required=True),
        ColumnSpec("end", "time"),
        *(ColumnSpec(name) for name in ("instance", "namespace", "project", "cluster", "region", "cause")),
    ),
)
_RUNS_SQL = f"""
    WITH runs AS (
        SELECT *, {parse_status("status")} AS known, epoch_ms(epoch_ms(start)) AS began,
               CASE WHEN {is_final("known")} THEN epoch_ms(epoch_ms("end")) END AS ended,
               coalesce(ended, began) AS seen
        FROM rows
    )
    SELECT n, run_id, pipeline, namespace, project, cluster, region, began, seen,
        CASE
            WHEN known IS NULL THEN 'status is not one of {", ".join(STATUSES)}'
            WHEN NOT {is_plausible("began")} THEN 'start is not between the year 2000 and tomorrow'
            WHEN ended < began THEN 'end is before start'
            WHEN NOT {is_plausible("seen")} THEN 'end is after tomorrow'
            {TOO_LONG}
            ELSE '{LOAD}'
        END AS verdict,
        coalesce(instance, nullif(trim($instance), '')) AS own_instance,
        false AS streaming, NULL AS requested, NULL AS running,
        {encode_state("known", "seen", f"if(ended IS NULL, {UNDATED}, {STATED})")} AS state,
        CASE WHEN cause IS NOT NULL THEN (epoch_ms(seen), {scrub("left(cause, 1000)")}) END AS why
    FROM runs"""

FEEDS = (
    TableFeed("pipeline-registry", TARGET, _REGISTRY, _REGISTRY_SQL),
    TableFeed("runs", merging.TARGET, _RUNS, run_reports(_RUNS_SQL, is_table=True)),
)
