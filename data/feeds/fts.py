"""FTS completion messages, of every version: one for each attempt to copy a file."""

from ..transfers.write import records
from . import labels, record
from .feed import LOAD, SKIP, MessageFeed
from .privacy import clean_url, scrub

TECHNOLOGY = "fts"
_MAX_ERROR_LENGTH = 4096  # FTS itself cuts its messages at 1,024 characters.

_TEXTS = (
    *("tr_id", "job_id", "endpnt", "vo", "activity", "src_url", "dst_url", "src_hostname", "dst_hostname"),
    *("t_final_transfer_state", "t__error_message", "tr_error_scope", "t_failure_phase", "ipver", "auth_method"),
    *("file_id", "file_size", "f_size"),  # As text, so that a value that is no number can be told from none.
    *("transfer_id", "file_state", "rationale"),  # These mark start, state and optimizer messages.
)
# DuckDB also converts the quoted numbers of versions before 3.5, and the floats that MONIT makes of some.
_NUMBERS = (
    *("tr_timestamp_start", "tr_timestamp_complete"),  # the whole attempt
    *("timestamp_tr_st", "timestamp_tr_comp", "transfer_time", "tr_bt_transfered"),  # the copy itself
)
_FLAGS = ("ipv6", "job_multihop", "transfer_lasthop", "job_m_replica")
_RUCIO_TEXTS = ("activity", "request_id", "scope", "name", "dataset", "src_rse", "dst_rse", "src_type", "dst_type")
_FIELDS = {
    **dict.fromkeys(_TEXTS, "VARCHAR"),
    **dict.fromkeys(_NUMBERS, "BIGINT"),
    **dict.fromkeys(_FLAGS, "BOOLEAN"),
    "file_metadata": {**dict.fromkeys(_RUCIO_TEXTS, "VARCHAR"), "filesize": "BIGINT"},
    "job_metadata": {"simulated": "VARCHAR"},
}


def identity(server: str, job: str, file: str, start_ms: str, end_ms: str, details: str) -> str:
    """Returns the text that identifies an attempt. `details` tell apart those whose message has no file id.

    Stores hold a hash of it, so any change needs a migration that computes the hashes again.
    """
    # A start that is not stored is no part of it, so that a migration can always do so.
    start = f"CASE WHEN {end_ms} > 0 THEN {records.plausible_start(start_ms, end_ms)} END"
    columns = f"lower({server}), {job}, {file}, coalesce({start}, 0), {end_ms}"
    return f"concat_ws('|', '{TECHNOLOGY}', {columns}, CASE WHEN {file} = '' THEN concat_ws('|', {details}) END)"


_RECORD = record.columns(
    identity=identity("server", "job", "file", "start_ms", "end_ms", "src, dst, src_link, dst_link, state = 'ok'"),
    start_ms="start_ms",
    end_ms="end_ms",
    technology=TECHNOLOGY,
    src="src",
    dst="dst",
    instance=f"if(server != '', server, {labels.label(labels.instance('$instance'))})",
    vo=labels.label(labels.vo("vo"), labels.vo("$vo")),
    activity=labels.activity("given_activity"),
    protocol=labels.protocol("scheme"),
    # Before `ipver` there was only `ipv6`, which is also false where FTS did not find out.
    ip_version="CASE WHEN ipver = 'ipv6' THEN '6' WHEN ipver = 'ipv4' THEN '4' WHEN ipv6 THEN '6' END",
    auth=labels.auth("auth_method"),
    # Of several sources, the metadata describes the first, which need not be the one that was tried.
    src_rse=f"CASE WHEN job_m_replica IS NOT true THEN {labels.code('file_metadata.src_rse')} END",
    src_media=f"CASE WHEN job_m_replica IS NOT true THEN {labels.media('file_metadata.src_type')} END",
    dst_rse=labels.code("file_metadata.dst_rse"),
    dst_media=labels.media("file_metadata.dst_type"),
    succeeded="state = 'ok'",
    failed="state = 'error'",
    aborted="state = 'abort'",
    bytes="if(state = 'ok', size, 0)",
    size=f"CASE WHEN size BETWEEN 0 AND {records.LARGEST_SIZE} THEN size END",
    copy_ms="CASE WHEN copy_time BETWEEN 0 AND 1e9 THEN copy_time END",
    job_id=labels.code("job"),
    file_id=labels.code("file"),
    request_id=labels.code("file_metadata.request_id"),
    name=labels.data_name("rucio_name"),
    dataset=labels.data_name("file_metadata.dataset"),
    hop="CASE WHEN job_multihop THEN if(transfer_lasthop, 'last', 'intermediate') END",
    src_url="src_link",
    dst_url="dst_link",
    error="nullif(error_text, '')",
    error_scope=f"CASE WHEN state != 'ok' THEN {labels.code('tr_error_scope')} END",
    failure_phase=f"CASE WHEN state != 'ok' THEN {labels.code('t_failure_phase')} END",
    simulated="job_metadata.simulated IS NOT DISTINCT FROM 'true'",
)

# DuckDB shares no work between the branches of a CASE, so whatever is used twice is named in a step before.
_SQL = f"""
    WITH cleaned AS (
        SELECT *,
            try_cast(file_id AS BIGINT)::VARCHAR AS file_number,
            coalesce({labels.instance("endpnt")}, '') AS server,
            -- The top-level field is the scheduler's share: the user's activity in lower case, or "default".
            coalesce(nullif(trim(file_metadata.activity), ''), activity) AS given_activity,
            coalesce(nullif(file_metadata.scope, '') || ':', '') || file_metadata.name AS rucio_name,
            {clean_url("src_url")} AS src_link,
            {clean_url("dst_url")} AS dst_link,
            CASE t_final_transfer_state WHEN 'Ok' THEN 'ok' ELSE lower(trim(t_final_transfer_state)) END AS state,
            CASE WHEN state != 'ok' THEN left(t__error_message, {_MAX_ERROR_LENGTH}) END AS message,
            tr_timestamp_start AS start_ms,
            tr_timestamp_complete AS end_ms,
            coalesce(nullif(file_size, ''), nullif(f_size, '')) AS size_text,
            try_cast(size_text AS BIGINT) AS stated_size
        FROM messages
    ), attempts AS (
        SELECT *,
            -- tr_id is date__source__destination__file__job
            coalesce(nullif(job_id, ''), split_part(tr_id, '__', -1), '') AS job,
            coalesce(file_number, nullif(file_id, ''), split_part(tr_id, '__', -2), '') AS file,
            -- The URL names the host that was really tried.
            {labels.url_host("src_link", fallback="src_hostname")} AS src,
            {labels.url_host("dst_link", fallback="dst_hostname")} AS dst,
            regexp_extract(dst_link, '^(\\w+)://', 1) AS scheme,
            -- FTS states a size of 0 when it did not look it up (a strict copy), or could not.
            CASE
                WHEN stated_size != 0 OR stated_size IS NULL AND size_text IS NOT NULL THEN stated_size
                WHEN state = 'ok' THEN greatest(stated_size, tr_bt_transfered)
                ELSE file_metadata.filesize
            END AS size,
            -- A time is 0 where the attempt did not get that far.
            CASE WHEN least(timestamp_tr_st, timestamp_tr_comp) > 0 THEN timestamp_tr_comp - timestamp_tr_st
                 WHEN transfer_time > 0 THEN transfer_time END AS copy_time,
            trim({scrub("message")}) AS error_text
        FROM cleaned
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
            WHEN state = 'ok' AND NOT coalesce(size BETWEEN 0 AND {records.LARGEST_SIZE}, false)
                THEN 'file_size is not a number of bytes from 0 to 1 PB'
            ELSE '{LOAD}'
        END AS verdict,
        {_RECORD}
    FROM attempts"""

FEED = MessageFeed(TECHNOLOGY, records.TARGET, _FIELDS, _SQL, signs=('"tr_id"',))
