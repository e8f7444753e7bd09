"""SQL that turns a storage server's file closes into records. The XRootD and EOS feeds share it."""

from ..core.sql import extract_sql
from ..topology.sites import UNKNOWN, VO_NAMES
from ..transfers.write import records as raw
from . import labels, privacy, record
from .feed import LOAD

READ, WRITE, THIRD_PARTY = "read", "write", "tpc"
_VOS = "|".join(VO_NAMES)
_XROOTD_AUTH_METHODS = "'gsi', 'host', 'krb5', 'oauth2', 'pwd', 'sss', 'unix', 'ztn'"


def first(*candidates: str) -> str:
    """Returns the first candidate that is neither empty nor `unknown`, else NULL."""
    filled = ", ".join(f"nullif(nullif({text}, ''), '{UNKNOWN}')" for text in candidates)
    return f"coalesce({filled})"


def vo_in(text: str) -> str:
    """Returns the experiment within the name of a topic or instance, such as xrootd.atlas.fax.eu or eoscms."""
    return f"regexp_extract(lower({text}), '({_VOS})(?:$|[^a-z])', 1)"


def vo_of_path(path: str) -> str:
    """Returns the experiment whose namespace holds a path. /store is CMS's."""
    root = "^/+(?:eos/(?:cta)?|pnfs/[^/]+/(?:data/)?|dpm/[^/]+/home/)?"
    return f"replace(regexp_extract({path}, '{root}({_VOS}|store)/', 1), 'store', 'cms')"


def instance_of_path(path: str) -> str:
    """Returns the EOS instance that holds a path, such as eoscms for /eos/cms."""
    return "'eos' || " + extract_sql(path, "^/+eos/([a-z0-9]+)")


def milliseconds(text: str) -> str:
    """Converts a time in seconds or milliseconds. 10^11 is 1973 in milliseconds and 5138 in seconds, so size tells."""
    number = f"try_cast({text} AS DOUBLE)"
    return f"try_cast({number} * CASE WHEN {number} > 1e11 THEN 1 ELSE 1000 END AS BIGINT)"


def counter(text: str) -> str:
    """Returns a number of bytes: 0 if it is left out, and NULL if it is out of range or no number."""
    number = f"try_cast(coalesce(nullif({text}, ''), '0') AS BIGINT)"
    return f"CASE WHEN {number} BETWEEN 0 AND {raw.LARGEST_SIZE} THEN {number} END"


def protocol(name: str) -> str:
    """Returns the protocol that a client used. Where a server names a method of authentication, that is XRootD's."""
    return f"if(lower({name}) IN ({_XROOTD_AUTH_METHODS}), 'root', {labels.protocol(name)})"


def auth_of_subject(subject: str) -> str:
    """Returns `certificate` where the user is known by a DN, else NULL."""
    return f"CASE WHEN contains({subject}, 'CN=') THEN 'certificate' END"


def records(technology: str, closes: str) -> str:
    """Returns a feed's SQL, given a query of its file closes.

    The query gives `n`, `verdict`, `identity`, `start_ms`, `end_ms`, `instance`, `vo`, `server`, `client`,
    `client_domain` (for a client known only by address), `path`, `size`, `bytes_read`, `bytes_written`, `is_write`,
    `is_third_party`, `protocol`, `is_ipv6`, `auth`, `outcome`, `error`, `error_scope` and `simulated`.
    """
    url = "'root://' || CASE WHEN contains(server, ':') THEN '[' || server || ']' ELSE server END || '/' || path"
    return f"""
        WITH closes AS ({closes}), cleaned AS (
            SELECT * REPLACE (
                {labels.label(labels.host("server"))} AS server,
                {labels.label(labels.host("client"))} AS client,
                {privacy.clean_url("path")} AS path
            )
            FROM closes
        ), located AS (
            SELECT *, {url} AS url, {labels.ip_version("client")} AS address_version,
                -- Clients are too many to keep apart in the rollups. The other end of a copy is a server.
                CASE
                    WHEN is_third_party THEN client
                    WHEN address_version IS NOT NULL AND client_domain IS NOT NULL THEN client_domain
                    ELSE {labels.client_endpoint("client")}
                END AS client_endpoint
            FROM cleaned
        ), directions AS (
            -- A close that both read and wrote moved bytes both ways, and is still one close.
            SELECT *, unnest(CASE
                WHEN verdict = '{LOAD}' AND outcome != 'failed' AND NOT is_third_party
                    AND least(bytes_read, bytes_written) > 0
                THEN [is_write, NOT is_write] ELSE [is_write]
            END) AS inwards
            FROM located
        )
        SELECT n, verdict, {_record(technology)} FROM directions"""


def _record(technology: str) -> str:
    return record.columns(
        identity=f"concat('{technology}|', identity, CASE WHEN inwards != is_write THEN '|back' END)",
        start_ms="start_ms",
        end_ms="end_ms",
        technology=technology,
        instance=labels.label("instance"),
        vo=labels.label("vo"),
        activity=f"CASE WHEN is_third_party THEN '{THIRD_PARTY}' WHEN inwards THEN '{WRITE}' ELSE '{READ}' END",
        src="if(inwards, client, server)",
        dst="if(inwards, server, client)",
        src_endpoint="if(inwards, client_endpoint, server)",
        dst_endpoint="if(inwards, server, client_endpoint)",
        succeeded="outcome = 'succeeded' AND inwards = is_write",
        failed="outcome = 'failed'",
        unrated="outcome = 'unrated' AND inwards = is_write",
        bytes="CASE WHEN outcome = 'failed' THEN 0 WHEN inwards THEN bytes_written ELSE bytes_read END",
        src_url="CASE WHEN NOT inwards THEN url END",
        dst_url="CASE WHEN inwards THEN url END",
        size=f"CASE WHEN size BETWEEN 0 AND {raw.LARGEST_SIZE} THEN size END",
        protocol="protocol",
        ip_version="coalesce(address_version, CASE WHEN is_ipv6 THEN '6' END)",
        auth="auth",
        failure_phase="CASE WHEN outcome = 'failed' THEN 'TRANSFER' END",
        error="error",
        error_scope="error_scope",
        simulated="simulated",
    )
