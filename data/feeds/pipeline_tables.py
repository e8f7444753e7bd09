"""The registry of pipelines, and the table of runs that any scheduler can write."""

from ..pipelines import merging
from ..pipelines.inventory import TARGET
from ..pipelines.schema import STATED, STATUSES, UNDATED, encode_state, is_final, parse_status
from . import labels
from .feed import LOAD, TableFeed
from .privacy import scrub
from .run_record import TOO_LONG, is_plausible, run_reports
from .table_spec import ColumnSpec, TableSpec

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
