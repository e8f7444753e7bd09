"""The columns in which every feed of pipeline runs reports on a run."""

from ..pipelines.schema import UUID
from ..transfers.write import records
from . import labels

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
