"""XRootD file closes, as GLED and the WLCG and OSG collectors report them."""

from ..topology.sites import SHARED_DOMAINS, UNKNOWN
from ..transfers.write import records
from . import closes, labels
from .closes import counter, first, milliseconds
from .feed import ENVELOPES, LOAD, SKIP, MessageFeed

TECHNOLOGY = "xrootd"

_COUNTERS = (
    *("read_bytes", "read_bytes_at_close", "read_single_bytes", "read_vector_bytes"),
    *("write_bytes", "write_bytes_at_close"),
    *("read", "readv", "write"),  # OSG
)
# Numbers are read as text, so that a value that is no number can be told from none.
_TEXTS = [
    *_COUNTERS,
    *("unique_id", "start_time", "end_time", "vo", "user_vo", "file_lfn", "app_info"),
    *("user_protocol", "protocol", "user_dn", "token_subject"),
    *("server_host", "server_domain", "server_ip", "client_host", "client_domain"),
    *("server_hostname", "host", "user_domain", "filename", "timestamp", "@timestamp"),  # OSG
]
_FIELDS = {
    **dict.fromkeys(_TEXTS, "VARCHAR"),
    **dict.fromkeys(("file_size", "filesize"), "BIGINT"),
    "ipv6": "BOOLEAN",
    "metadata": {"original-destination": "VARCHAR"},
}
_FEDERATIONS = {"cms": "AAA", "atlas": "FAX"}


def _full_name(host: str, domain: str) -> str:
    """Joins the two halves of a name, as GLED gives it. The other producers give the whole name as the host.

    The Python collector also gives a name of one label as its own domain.
    """
    return f"""CASE
        WHEN contains({host}, '.') OR contains({host}, ':') OR {first(domain)} IS NULL THEN {host}
        WHEN lower({host}) = lower({domain}) THEN {host}
        ELSE coalesce({host}, '{UNKNOWN}') || '.' || {domain}
    END"""


def _site_domain(domain: str) -> str:
    """Returns the domain if it can be one site's, else NULL.

    The collectors give the last two labels of a name, or even of an address. Many sites share ac.uk or infn.it.
    """
    is_name = rf"regexp_full_match(lower({domain}), '([a-z0-9-]+\.)+[a-z]{{2,}}')"
    is_shared = f"regexp_full_match(lower({domain}), '{SHARED_DOMAINS}')"
    return f"CASE WHEN {is_name} AND NOT {is_shared} THEN lower({domain}) END"


def _normalised_message() -> str:
    """Returns the message without its envelope, spelled one way whatever the order of its keys."""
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
            coalesce(user_protocol, protocol) AS protocol_name,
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
        CASE WHEN unique_id != '' THEN unique_id WHEN is_close THEN {_normalised_message()} END AS identity,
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
        {_site_domain("client_suffix")} AS client_domain,
        path,
        coalesce(file_size, filesize) AS size,
        {closes.protocol("protocol_name")} AS protocol,
        ipv6 AS is_ipv6,  -- It is also false where the collector does not know.
        CASE
            WHEN token_subject != '' THEN 'token'
            ELSE coalesce({labels.auth("protocol_name")}, {closes.auth_of_subject("user_dn")})
        END AS auth,
        bytes_read, bytes_written,
        bytes_written > bytes_read AS is_write,
        false AS is_third_party,
        'unrated' AS outcome,
        NULL AS error,
        NULL AS error_scope,
        app_info IS NOT DISTINCT FROM 'simulated' AS simulated
    FROM summed"""

FEED = MessageFeed(
    TECHNOLOGY, records.TARGET, _FIELDS, closes.records(TECHNOLOGY, _SQL), signs=('"file_lfn"', '"readv"')
)
