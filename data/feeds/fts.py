"""FTS completion messages, of every version: one for each attempt to copy a file."""

from ..transfers.write import records
from . import labels
from .feed import LOAD, SKIP, MessageFeed
from .privacy import scrub

# Read as text: versions before 3.5 quote their numbers, and MONIT turns some into floats.
_FIELDS = [
    *("tr_id", "job_id", "file_id", "endpnt", "vo", "activity"),
    *("src_url", "dst_url", "src_hostname", "dst_hostname"),
    *("file_size", "f_size", "tr_bt_transfered"),
    *("t_final_transfer_state", "t__error_message", "tr_error_scope"),
    *("transfer_id", "file_state", "rationale"),  # of start, state and optimizer messages
]
_PLAIN_HOST = "[a-z0-9][a-z0-9.-]*[a-z0-9]"


def _url_host(url: str) -> str:
    """Nearly every URL is plain, and matching one costs a fraction of taking it apart with an expression."""
    return f"""CASE
        WHEN regexp_matches({url}, '^[a-z0-9]+://{_PLAIN_HOST}(:[0-9]+)?/')
        THEN split_part(split_part({url}, '/', 3), ':', 1)
        ELSE {labels.host(url)}
    END"""


# DuckDB shares no work between the branches of a CASE, so whatever is used twice is named in a step before.
_SQL = f"""
    WITH parts AS (
        SELECT *,
            try_cast(file_id AS BIGINT)::VARCHAR AS file_number,
            if(regexp_full_match(endpnt, '{_PLAIN_HOST}'), endpnt, {labels.instance("trim(endpnt)")}) AS server,
            if(regexp_full_match(vo, '[a-z]+'), vo, {labels.vo("vo")}) AS plain_vo,
            {labels.label("activity", "file_metadata.activity")} AS given_activity,
            {_url_host("src_url")} AS src_url_host,
            {_url_host("dst_url")} AS dst_url_host,
            CASE t_final_transfer_state WHEN 'Ok' THEN 'ok' ELSE lower(trim(t_final_transfer_state)) END AS state,
            tr_timestamp_start AS start_ms,
            tr_timestamp_complete AS end_ms,
            try_cast(coalesce(nullif(file_size, ''), nullif(f_size, ''), tr_bt_transfered) AS BIGINT) AS size
        FROM messages
    ), fields AS (
        SELECT *,
            -- tr_id is date__source__destination__file__job
            coalesce(nullif(job_id, ''), split_part(tr_id, '__', -1), '') AS job,
            coalesce(file_number, nullif(file_id, ''), split_part(tr_id, '__', -2), '') AS file,
            -- The URL names the host that was really tried; metadata may name the first choice.
            if(src_url_host != '', src_url_host, {labels.label(labels.host("src_hostname"))}) AS src,
            if(dst_url_host != '', dst_url_host, {labels.label(labels.host("dst_hostname"))}) AS dst,
            CASE WHEN state != 'ok' THEN trim({scrub("t__error_message")}) END AS error_text
        FROM parts
    )
    SELECT n,
        CASE
            WHEN tr_id IS NULL AND state IS NULL THEN
                CASE WHEN coalesce(transfer_id, file_state, rationale) IS NOT NULL AND endpnt IS NOT NULL
                     OR file_state IS NOT NULL AND job_id IS NOT NULL
                THEN '{SKIP}' END
            WHEN coalesce(state, '') NOT IN ('ok', 'error', 'abort')
                THEN 't_final_transfer_state is not Ok, Error or Abort'
            WHEN NOT {records.plausible_time("end_ms")}
                THEN 'tr_timestamp_complete is not a time in milliseconds between the year 2000 and tomorrow'
            WHEN state = 'ok' AND coalesce(size > {records.LARGEST_SIZE}, true)
                THEN 'file_size is not a number of bytes up to 1 PB'
            ELSE '{LOAD}'
        END AS verdict,
        md5_number_lower(concat_ws('|', 'fts', coalesce(server, ''), job, file, coalesce(start_ms, 0), end_ms,
                                   CASE WHEN file = '' THEN dst_url END)) AS id,
        {records.span_columns("start_ms", "end_ms")},
        'fts' AS technology,
        if(server != '', server, {labels.label(labels.instance("$instance"))}) AS instance,
        {labels.label("plain_vo", labels.vo("$vo"))} AS vo,
        {scrub("given_activity")} AS activity,
        src AS src_host, dst AS dst_host, src AS src_endpoint, dst AS dst_endpoint,
        (state = 'ok')::INTEGER AS succeeded,
        (state = 'error')::INTEGER AS failed,
        (state = 'abort')::INTEGER AS aborted,
        0 AS unrated,
        CASE WHEN state = 'ok' THEN greatest(size, 0) ELSE 0 END AS bytes,
        nullif(job, '') AS job_id,
        nullif(file, '') AS file_id,
        {scrub("src_url")} AS src_url,
        {scrub("dst_url")} AS dst_url,
        nullif(error_text, '') AS error,
        CASE WHEN state != 'ok' THEN nullif(tr_error_scope, '') END AS error_scope,
        job_metadata.simulated IS NOT DISTINCT FROM 'true' AS simulated
    FROM fields"""

_TYPED = {
    **dict.fromkeys(("tr_timestamp_start", "tr_timestamp_complete"), "BIGINT"),  # from text and floats too
    "file_metadata": {"activity": "VARCHAR"},
    "job_metadata": {"simulated": "VARCHAR"},
}

FEED = MessageFeed("fts", records.TARGET, {**dict.fromkeys(_FIELDS, "VARCHAR"), **_TYPED}, _SQL, signs=('"tr_id"',))
