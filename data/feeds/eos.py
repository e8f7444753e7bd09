"""EOS report logs: a `key=value&...` line for each close on a disk server, bare or as MONIT wraps it."""

from typing import Any

from ..core.settings import load_settings
from ..transfers.write import records
from . import closes, labels
from .closes import counter, first
from .feed import LOAD, REPORT_OPENING, SKIP, MessageFeed

TECHNOLOGY = "eos"

_KEYS = (
    *("log", "path", "td", "host", "lid", "fsid", "ots", "otms", "cts", "ctms", "rb", "rvb_sum", "wb"),
    *("ior_err", "iow_err", "delete_on_close", "csize"),
    *("sec.prot", "sec.info", "sec.host", "sec.vorg", "sec.app", "tpc.src", "tpc.dst"),
)
_REPLICA_LAYOUT = 1  # EOS keeps the type of layout in bits 4 to 7 of `lid`.


def _spellings(key: str) -> list[str]:
    """Returns the names that a key has had in MONIT's records over the years."""
    flat = f"eos_{key}" if key in ("host", "path") else key.replace(".", "_")
    return list(dict.fromkeys([flat, f"eos.{key}", key]))


def _value(key: str) -> str:
    """Selects a key's value. Values are not URL-encoded, and may hold any character but `&`."""
    fields = ", ".join(f'"{name}"' for name in _spellings(key))
    found = f"substr(pairs[list_position(keys, '{key}')], {len(key) + 2})"
    return f"nullif(if(keys IS NULL, coalesce({fields}), {found}), '') AS {key.replace('.', '_')}"


def _milliseconds(seconds: str, part: str) -> str:
    return f"try_cast(try_cast({seconds} AS DOUBLE) * 1000 + try_cast(coalesce({part}, '0') AS DOUBLE) AS BIGINT)"


_VO = first(
    labels.vo("split_part(trim(sec_vorg), ' ', 1)"),
    closes.vo_in("stream"),
    labels.vo("$vo"),
    closes.vo_in("$instance"),
    closes.vo_of_path("path"),
)
_INSTANCE = first(
    labels.instance("$instance"),
    "'eos' || stream",
    closes.instance_of_path("path"),
)
_SQL = rf"""
    WITH unwrapped AS (
        SELECT *, CASE
            WHEN NOT starts_with(text, '{{') THEN text
            WHEN raw != '' THEN raw
            WHEN coalesce(cts, "eos.cts") IS NULL AND contains(text, 'log=') AND json_valid(text)
                THEN coalesce(text ->> '$._source.data', text ->> '$.data')
        END AS report
        FROM messages
    ), lines AS (
        SELECT *, CASE WHEN regexp_matches(report, '^"?{REPORT_OPENING}')
            THEN string_split(trim(report, '"' || chr(10) || chr(13)), '&') END AS pairs
        FROM unwrapped
    ), keyed AS (
        SELECT *, [substr(pair, 1, strpos(pair, '=') - 1) FOR pair IN pairs] AS keys FROM lines
    ), fields AS (
        SELECT n, keys, {", ".join(map(_value, _KEYS))},
            CASE WHEN metadata.producer = 'eos' THEN nullif(regexp_extract(metadata.path, '^[a-z0-9]+$'), '') END
                AS stream
        FROM keyed
    ), numbers AS (
        SELECT *,
            {_milliseconds("ots", "otms")} AS start_ms,
            {_milliseconds("cts", "ctms")} AS end_ms,
            {counter("rb")} + {counter("rvb_sum")} AS bytes_read,
            {counter("wb")} AS bytes_written,
            CASE
                WHEN iow_err IN ('1', 'true') THEN 'DESTINATION'
                WHEN ior_err IN ('1', 'true') THEN 'SOURCE'
                WHEN delete_on_close IN ('1', 'true') THEN 'TRANSFER'
            END AS error_scope,
            coalesce(tpc_src, tpc_dst) IS NOT NULL OR coalesce(regexp_matches(sec_app, '(^|/)tpc'), false)
                AS is_third_party
        FROM fields
    ), directed AS (
        SELECT *, CASE
            WHEN (tpc_src IS NULL) != (tpc_dst IS NULL) THEN tpc_src IS NOT NULL
            ELSE coalesce(error_scope != 'SOURCE', bytes_written > bytes_read)
        END AS is_write
        FROM numbers
    )
    SELECT n,
        CASE
            WHEN log IS NULL AND cts IS NULL OR keys IS NULL AND coalesce(fsid, sec_app, cts) IS NULL THEN NULL
            -- Every kind of line ends with sec.app, or with the tpc keys after it.
            WHEN 'sec.app' NOT IN keys AND (sec_host IS NULL OR 'rb_min' IN keys)
                THEN 'the EOS report is cut short: it ends before sec.app'
            WHEN 'path' IN keys[list_position(keys, 'path') + 1:]
                THEN 'two EOS reports have run together in one line'
            WHEN ots IS NULL AND cts IS NULL THEN '{SKIP}'  -- deletions and tape records
            WHEN starts_with(ltrim(path, '/'), 'replicate:')
                OR regexp_replace(lower(sec_app), '^(eos/)+', '') IN $internal_apps THEN '{SKIP}'
            WHEN NOT {records.plausible_time("end_ms")}
                THEN 'cts is not a time in seconds between the year 2000 and tomorrow'
            WHEN bytes_read + bytes_written IS NULL THEN 'rb, rvb_sum or wb is not a number of bytes up to 1 PB'
            WHEN bytes_read + bytes_written = 0 AND error_scope IS NULL THEN '{SKIP}'
            -- The first disk server passes a write on to the second as the user daemon.
            WHEN is_write AND tpc_src IS NULL AND starts_with(td, 'daemon.')
                AND coalesce(try_cast(lid AS BIGINT) >> 4 & 15 = {_REPLICA_LAYOUT}, true) THEN '{SKIP}'
            ELSE '{LOAD}'
        END AS verdict,
        concat(log, '|', lower(host), '|', fsid, '|', start_ms, '|', end_ms) AS identity,
        start_ms, end_ms,
        {_INSTANCE} AS instance,
        {_VO} AS vo,
        host AS server,
        -- In a third-party copy, sec.host is whoever ordered it.
        CASE WHEN is_third_party THEN if(is_write, tpc_src, tpc_dst) ELSE sec_host END AS client,
        NULL::VARCHAR AS client_domain,
        replace(path, '#AND#', '&') AS path,
        -- A write that failed leaves a size that is not the file's.
        CASE WHEN error_scope IS NULL OR NOT is_write THEN try_cast(csize AS BIGINT) END AS size,
        CASE
            WHEN contains(sec_app, 'gridftp') THEN 'gsiftp'
            WHEN starts_with(sec_app, 'http') AND sec_prot IS DISTINCT FROM 'http' THEN 'https'
            ELSE {closes.protocol("sec_prot")}
        END AS protocol,
        false AS is_ipv6,
        coalesce({labels.auth("sec_prot")}, {closes.auth_of_subject("sec_info")}) AS auth,
        bytes_read, bytes_written, is_write, is_third_party,
        CASE
            WHEN error_scope IS NOT NULL THEN 'failed'
            WHEN coalesce(ior_err, iow_err, delete_on_close) IS NOT NULL THEN 'succeeded'
            ELSE 'unrated'
        END AS outcome,
        CASE error_scope
            WHEN 'DESTINATION' THEN 'EOS: input/output error while writing to disk'
            WHEN 'SOURCE' THEN 'EOS: input/output error while reading from disk'
            WHEN 'TRANSFER' THEN 'EOS: the upload was not completed, and the file was deleted on close'
        END AS error,
        error_scope,
        sec_app IS NOT DISTINCT FROM 'simulated' AS simulated
    FROM directed"""


def _settings() -> dict[str, Any]:
    return {"internal_apps": [app.lower().removeprefix("eos/") for app in load_settings().eos.internal_apps]}


_FIELDS = {
    **{name: "VARCHAR" for key in _KEYS for name in _spellings(key)},
    "raw": "VARCHAR",
    "metadata": {"producer": "VARCHAR", "path": "VARCHAR"},
}

FEED = MessageFeed(
    TECHNOLOGY, records.TARGET, _FIELDS, closes.records(TECHNOLOGY, _SQL), ("&fsid=", 'fsid"'), _settings
)
