"""CDAP's run records, as the poller passes them on: with their pipeline's labels, and without their arguments."""

from ..pipelines import merging
from ..pipelines.schema import RECORDED, UNDATED, encode_state, is_final, parse_status
from .feed import LOAD, MessageFeed
from .pipeline_tables import TOO_LONG, is_plausible, run_reports

_TIMES = ("starting", "start", "end", "suspend", "resume", "stopping")
FIELDS_TO_KEEP = ("runid", "status", *_TIMES)
_FIELDS = {
    **dict.fromkeys(("runid", "status", "project", "instance", "namespace", "pipeline", "region"), "VARCHAR"),
    **dict.fromkeys(_TIMES, "BIGINT"),
    "streaming": "BOOLEAN",
}


def _time(seconds: str) -> str:
    return f"try(epoch_ms(nullif({seconds}, 0) * 1000))"


_SQL = f"""
    WITH runs AS (
        SELECT *, runid AS run_id, {parse_status("status")} AS known,
               {_time("starting")} AS requested, {_time("start")} AS began,
               CASE WHEN {is_final("known")} THEN {_time('"end"')} END AS ended,
               coalesce(ended, {_time("greatest(starting, start, suspend, resume, stopping)")}) AS seen
        FROM messages
    )
    SELECT n, run_id, pipeline, namespace, project, region, streaming, requested, began, seen,
        CASE
            WHEN instance IS NULL OR pipeline IS NULL OR streaming IS NULL THEN NULL
            WHEN run_id IS NULL THEN 'the record has no runid'
            WHEN known IS NULL THEN 'status is not one that CDAP is known to have'
            WHEN NOT {is_plausible("seen")} THEN 'the record has no time between the year 2000 and tomorrow'
            {TOO_LONG}
            ELSE '{LOAD}'
        END AS verdict,
        instance AS own_instance, NULL AS cluster, began AS running, NULL AS why,
        {encode_state("known", "seen", f"if(ended IS NULL, {UNDATED}, {RECORDED})")} AS state
    FROM runs"""

FEED = MessageFeed("cdap", merging.TARGET, _FIELDS, run_reports(_SQL), signs=('"runid"',))
