"""XRootD file closes, as GLED and the WLCG and OSG collectors report them."""

from ..topology.sites import UNKNOWN
from ..transfers.write import records
from . import closes, labels
from .closes import counter, first, milliseconds
from .feed import ENVELOPES, LOAD, SKIP, MessageFeed

_COUNTERS = (
    *("read_bytes", "read_bytes_at_close", "read_single_bytes", "read_vector_bytes"),
    *("write_bytes", "write_bytes_at_close"),
    *("read", "readv", "write"),  # OSG
)
# All read as text: GLED quotes its numbers.
_FIELDS = [
    *_COUNTERS,
    *("unique_id", "start_time", "end_time", "vo", "user_vo", "file_lfn", "user", "server_username", "app_info"),
    *("server_host", "server_domain", "server_ip", "client_host", "client_domain"),
    *("server_hostname", "host", "user_domain", "filename", "timestamp", "@timestamp"),  # OSG
]
_FEDERATIONS = {"cms": "AAA", "atlas": "FAX"}


def _full_name(host: str, domain: str) -> str:
    """GLED splits a name in two. The others give it whole, beside two labels that would put Glasgow in ac.uk."""
    return f"""CASE
        WHEN contains({host}, '.') OR contains({host}, ':') OR {first(domain)} IS NULL THEN {host}
        ELSE coalesce({host}, '{UNKNOWN}') || '.' || {domain}
    END"""


def _record() -> str:
    """The record without its envelope, spelled one way whatever the order of its keys."""
    paths = (f"'$.{envelope.rstrip('.')}'" for envelope in reversed(ENVELOPES) if envelope)
    inner = ", ".join(f"json_extract(text, {path})" for path in paths)
    return f"json_normalize(coalesce({inner}, text::JSON))"


_VO = first(
    labels.vo("split_part(trim(coalesce(nullif(vo, ''), user_vo)), ' ', 1)"),
    closes.vo_in("topic"),
    labels.vo("$vo"),
    closes.vo_of_path("path"),
)
_SQL = f"""
    WITH fields AS (
        SELECT * REPLACE ({", ".join(f"{counter(name)} AS {name}" for name in _COUNTERS)}),
            coalesce({", ".join(_COUNTERS)}, file_lfn) IS NOT NULL
                AND coalesce(server_host, server_hostname, server_ip, unique_id) IS NOT NULL AS is_close,
            {first("server_host", "server_hostname", "server_ip")} AS server_name,
            {first("client_host", "host")} AS client_name,
            coalesce(client_domain, user_domain) AS client_suffix,
            -- The collectors put these in place of the name of a file whose open they did not see.
            nullif({first("file_lfn", "filename")}, 'missing directory') AS path,
            lower(metadata."original-destination") AS topic,
            {milliseconds("start_time")} AS start_ms,
            CASE
                WHEN end_time IS NOT NULL THEN {milliseconds("end_time")}
                ELSE coalesce({milliseconds("timestamp")}, epoch_ms(try_cast("@timestamp" AS TIMESTAMPTZ)))
            END AS end_ms
        FROM messages
    ), summed AS (
        SELECT *,
            -- Each producer leaves a different one of these short.
            greatest(read_bytes, read_bytes_at_close, read_single_bytes + read_vector_bytes, read + readv)
                AS bytes_read,
            greatest(write_bytes, write_bytes_at_close, write) AS bytes_written,
            {_VO} AS experiment
        FROM fields
    )
    SELECT n,
        CASE
            WHEN NOT is_close THEN NULL
            WHEN {" + ".join(_COUNTERS)} IS NULL
                THEN 'a count of bytes read or written is not a number from 0 to 1 PB'
            WHEN NOT {records.plausible_time("end_ms")}
                THEN 'end_time is not a time in seconds or milliseconds between the year 2000 and tomorrow'
            WHEN bytes_read + bytes_written = 0 THEN '{SKIP}'
            ELSE '{LOAD}'
        END AS verdict,
        CASE WHEN unique_id != '' THEN unique_id WHEN is_close THEN {_record()} END AS identity,
        start_ms, end_ms,
        CASE
            WHEN trim($instance) != '' THEN {labels.instance("$instance")}
            WHEN regexp_matches(topic, '[._]eos$') THEN 'eos' || experiment
            WHEN topic IS NULL AND starts_with(ltrim(path, '/'), 'eos/') THEN {closes.instance_of_path("path")}
            {" ".join(f"WHEN experiment = '{vo}' THEN '{name}'" for vo, name in _FEDERATIONS.items())}
        END AS instance,
        experiment AS vo,
        {_full_name("server_name", "server_domain")} AS server,
        {_full_name("client_name", "client_suffix")} AS client,
        path,
        {first("server_username", '"user"')} AS account,
        bytes_read, bytes_written,
        bytes_written > bytes_read AS is_write,
        false AS is_third_party,
        'unrated' AS outcome,
        NULL AS error,
        NULL AS error_scope,
        app_info IS NOT DISTINCT FROM 'simulated' AS simulated
    FROM summed"""

FEED = MessageFeed(
    "xrootd",
    records.TARGET,
    {**dict.fromkeys(_FIELDS, "VARCHAR"), "metadata": {"original-destination": "VARCHAR"}},
    closes.records("xrootd", _SQL),
    signs=('"file_lfn"', '"readv"'),
)
