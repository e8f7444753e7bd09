"""The registry of pipelines, and the table of runs that any scheduler can write."""

from ...pipelines import merging, registry, states
from .. import labels
from ..feed import LOAD, TableFeed
from ..privacy import scrub
from ..table_spec import Column, TableSpec
from .reports import TOO_LONG, plausible, reports

_REGISTRY = TableSpec(
    "pipeline registry",
    (
        Column("instance", required=True),
        Column("pipeline", required=True),
        Column("namespace"),
        Column("project"),
        Column("since", "time"),
    ),
    unlike=("run", "run_id", "start", "started", "end"),
)
_REGISTRY_SQL = f"""
    SELECT n, '{LOAD}' AS verdict,
           instance, pipeline, {labels.label("namespace")} AS namespace,
           {labels.label("project")} AS project, epoch_ms(epoch_ms(since)) AS since
    FROM rows"""

_RUNS = TableSpec(
    "runs",
    (
        *(Column(name, required=True) for name in ("pipeline", "run_id", "status")),
        Column("start", "time", required=True),
        Column("end", "time"),
        *(Column(name) for name in ("instance", "namespace", "project", "cluster", "region", "cause")),
    ),
)
_RUNS_SQL = f"""
    WITH runs AS (
        SELECT *, {states.named("status")} AS known, epoch_ms(epoch_ms(start)) AS began,
               CASE WHEN {states.is_final("known")} THEN epoch_ms(epoch_ms("end")) END AS ended,
               coalesce(ended, began) AS seen
        FROM rows
    )
    SELECT n, run_id, pipeline, namespace, project, cluster, region, began, seen,
        CASE
            WHEN known IS NULL THEN 'status is not one of {", ".join(states.STATUSES)}'
            WHEN NOT {plausible("began")} THEN 'start is not between the year 2000 and tomorrow'
            WHEN ended < began THEN 'end is before start'
            WHEN NOT {plausible("seen")} THEN 'end is after tomorrow'
            {TOO_LONG}
            ELSE '{LOAD}'
        END AS verdict,
        coalesce(instance, nullif(trim($instance), '')) AS own_instance,
        false AS streaming, NULL AS requested, NULL AS running,
        {states.state("known", "seen", f"if(ended IS NULL, {states.UNDATED}, {states.STATED})")} AS state,
        CASE WHEN cause IS NOT NULL THEN (epoch_ms(seen), {scrub("left(cause, 1000)")}) END AS why
    FROM runs"""

REGISTRY = TableFeed("pipeline-registry", registry.TARGET, _REGISTRY, _REGISTRY_SQL)
RUNS = TableFeed("runs", merging.TARGET, _RUNS, reports(_RUNS_SQL, scope="own_instance"))
