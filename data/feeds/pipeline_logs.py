"""Data Fusion's entries in Cloud Logging, as gcloud, the API, a Storage sink and BigQuery write them."""

from ..core.sql import extract_sql
from ..pipelines import merging
from ..pipelines.schema import INFERRED, STATED, UUID, encode_state, parse_status
from .feed import LOAD, SKIP, MessageFeed
from .pipeline_tables import TOO_LONG, is_plausible, run_reports
from .privacy import scrub, without_arguments

LOG = "datafusion-pipeline-logs"
RESOURCE = "datafusion.googleapis.com/PipelineV2"
# Every line that `_SQL` reads a state or a cause from, for a server to filter by.
TELLING_LINES = "^(Pipeline '|Workflow service '|[^ ]+ task failed in |[^ ]+ [Pp]rogram '.*' failed)"

_LABELS, _MESSAGE = "MAP(VARCHAR, VARCHAR)", {"message": "VARCHAR"}
_FIELDS = {
    **dict.fromkeys(("logName", "timestamp", "textPayload"), "VARCHAR"),
    "labels": _LABELS,
    "resource": {"type": "VARCHAR", "labels": _LABELS},
    "jsonPayload": _MESSAGE,
    "jsonpayload_v1beta1_reportederrorevent": _MESSAGE,
}


def _tag(name: str) -> str:
    """Returns SQL for an entry's label. Exports spell `.runId` also as `_runid` and `runid`."""
    return f"nullif(trim(map_values(labels)[list_position(tags, '{name}')]), '')"


def _about(name: str) -> str:
    return f"nullif(trim(resource.labels['{name}']), '')"


# All are anchored: the start line goes on with the runtime arguments, which can hold any word.
_WORD = extract_sql("line", r"^Pipeline '[^']*' (is started|\w+)\b")
_NAME = extract_sql("line", r"^Pipeline '([^']*)'")
_WORKFLOW = extract_sql("line", r"^Workflow service '([^']*)' failed")
_PROVISIONING = extract_sql("line", r"(?i)^'?(PROVISION)'? task failed in ")
_DUE_TO = extract_sql("line", r" due to (.+)")
_PROGRAM_RUN = extract_sql("line", r"^\S+ task failed in \S+ state for program run '?program_run:([^' ]*[^'. ])")
_PROGRAM_ERROR = extract_sql(
    "line", r"^\w+ [Pp]rogram '[^']*' failed with error: *(.*?)(?:\.? Please check the system log|$)"
)
_PROGRAM_FAILED = extract_sql("line", r"^(\w+ [Pp]rogram '[^']*' failed)")
_TRAILING = extract_sql("message", r"^(?:Pipeline|Workflow service) '[^']*' failed[.:\s]*([^\r\n]*)")

_SQL = rf"""
    WITH entries AS (
        SELECT *,
            [ltrim(lower(name), '._') FOR name IN map_keys(labels)] AS tags,
            ltrim(coalesce(jsonPayload.message, jsonpayload_v1beta1_reportederrorevent.message, textPayload, ''),
                  E' \t\r\n') AS message,
            rtrim(split_part(message, chr(10), 1), chr(13)) AS line,
            epoch_ms(coalesce(
                try(epoch_ms(try_cast(timestamp AS TIMESTAMPTZ))),
                try(epoch_ms(to_timestamp(try_cast(timestamp AS DOUBLE))))
            )) AS seen,
            CASE
                WHEN resource.type LIKE '%PipelineV2' THEN true
                WHEN resource.type LIKE 'datafusion.googleapis.com/%' THEN false
                WHEN logName LIKE '%{LOG}' THEN true
                WHEN logName LIKE 'projects/%/logs/%' THEN false
                WHEN 'runid' IN tags AND 'applicationid' IN tags THEN true
            END AS is_ours
        FROM messages
    ), lines AS (
        SELECT *, {_WORD} AS word, {_WORKFLOW} AS workflow, {_PROVISIONING} IS NOT NULL AS is_provisioning,
            -- NAMESPACE.PIPELINE.(...).RUN, for a line that came without labels
            string_split(coalesce(substr(workflow, len('workflow.') + 1), {_PROGRAM_RUN}), '.') AS named,
            CASE WHEN word = 'is started' THEN 'STARTED' ELSE {parse_status("word")} END AS stated,
            coalesce(stated, CASE WHEN workflow IS NOT NULL OR is_provisioning THEN 'FAILED' END) AS status
        FROM entries
    ), causes AS (
        SELECT *, CASE
            WHEN is_provisioning THEN (3, 'Provisioning failed' || coalesce(': ' || {_DUE_TO}, ''))
            WHEN NOT contains(line, ' failed') THEN NULL
            WHEN {_PROGRAM_ERROR} IS NOT NULL THEN (3, {_PROGRAM_ERROR})
            WHEN {_TRAILING} IS NOT NULL THEN (2, {_TRAILING})
            WHEN {_PROGRAM_FAILED} IS NOT NULL THEN (1, {_PROGRAM_FAILED})
        END::STRUCT(depth BIGINT, text VARCHAR) AS cause
        FROM lines
    ), runs AS (
        SELECT *,
            coalesce({_tag("runid")}, {_about("run_id")}, named[-1]) AS run_id,
            coalesce({_tag("applicationid")}, {_about("pipeline_id")}, {_NAME}, named[2]) AS pipeline,
            coalesce({_tag("namespaceid")}, {_about("namespace")}, named[1]) AS namespace,
            -- resource_container may hold the project's number, which nobody would know it by.
            coalesce({_about("project_id")}, {extract_sql("logName", "^projects/([^/]+)")},
                     replace({_about("resource_container")}, 'projects/', '')) AS project,
            left({without_arguments("cause.text")}, 1000) AS reason
        FROM causes
    )
    SELECT n, run_id, pipeline, namespace, project, seen,
        CASE
            WHEN is_ours IS NULL THEN NULL
            WHEN NOT is_ours OR namespace = 'system' OR regexp_full_match(pipeline, '{UUID}|preview-?\d{{13}}')
                THEN '{SKIP}'
            WHEN (run_id IS NULL OR pipeline IS NULL) AND status IS NULL THEN '{SKIP}'
            WHEN run_id IS NULL THEN 'no label gives the run''s id (.runId)'
            WHEN pipeline IS NULL THEN 'no label gives the pipeline''s name (.applicationId)'
            WHEN NOT {is_plausible("seen")} THEN 'timestamp is not a time between the year 2000 and tomorrow'
            {TOO_LONG}
            ELSE '{LOAD}'
        END AS verdict,
        CASE WHEN resource.type LIKE '%PipelineV2' THEN {_about("instance_id")} END AS own_instance,
        {_about("cluster_name")} AS cluster,
        coalesce({_about("region")}, {_about("location")}) AS region,
        -- A batch pipeline writes its arguments in braces.
        {_tag("sparkid")} = 'DataStreamsSparkStreaming'
            OR regexp_matches(line, '^Pipeline ''[^'']*'' is started by user ''[^'']*'' with arguments *([^{{ ]|$)')
            AS streaming,
        NULL AS requested,
        CASE WHEN status IS NOT NULL THEN seen END AS began,
        CASE WHEN status = 'RUNNING' THEN seen END AS running,
        {encode_state("status", "seen", f"if(stated IS NULL, {INFERRED}, {STATED})")} AS state,
        -- Of equally deep causes the first is the root.
        CASE WHEN reason IS NOT NULL THEN ((cause.depth << 52) - epoch_ms(seen), {scrub("reason")}) END AS why
    FROM runs"""

FEED = MessageFeed("pipeline-logs", merging.TARGET, _FIELDS, run_reports(_SQL), signs=('"logName"',))
