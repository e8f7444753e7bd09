"""From a file close on a storage server to the raw record. XRootD and EOS share this half of their mapping."""

from ..core.sql import extract_sql
from ..topology.sites import UNKNOWN, VO_NAMES
from ..transfers.write import records as raw
from . import labels, privacy, record
from .feed import LOAD

READ, WRITE, THIRD_PARTY = "read", "write", "tpc"
_VOS = "|".join(VO_NAMES)


def first(*candidates: str) -> str:
    """The first that says something, else NULL."""
    filled = ", ".join(f"nullif(nullif({text}, ''), '{UNKNOWN}')" for text in candidates)
    return f"coalesce({filled})"


def vo_in(text: str) -> str:
    """The experiment that a topic or an instance's name holds, such as xrootd.atlas.fax.eu or eoscms."""
    return f"regexp_extract(lower({text}), '({_VOS})(?:$|[^a-z])', 1)"


def vo_of_path(path: str) -> str:
    root = "^/+(?:eos/(?:cta)?|pnfs/[^/]+/(?:data/)?|dpm/[^/]+/home/)?"
    return f"replace(regexp_extract({path}, '{root}({_VOS}|store)/', 1), 'store', 'cms')"


def instance_of_path(path: str) -> str:
    """Both feeds must name an EOS instance alike, or a close that both report would count twice."""
    return "'eos' || " + extract_sql(path, "^/+eos/([a-z0-9]+)")


def milliseconds(text: str) -> str:
    """Producers differ on the unit, so each value decides. 10^11 is 1973 in milliseconds, and 5138 in seconds."""
    number = f"try_cast({text} AS DOUBLE)"
    return f"try_cast({number} * CASE WHEN {number} > 1e11 THEN 1 ELSE 1000 END AS BIGINT)"


def counter(text: str) -> str:
    """A number of bytes: 0 if it is left out, and NULL if it is nonsense."""
    number = f"try_cast(coalesce(nullif({text}, ''), '0') AS BIGINT)"
    return f"CASE WHEN {number} BETWEEN 0 AND {raw.LARGEST_SIZE} THEN {number} END"


def records(technology: str, closes: str) -> str:
    """`closes` gives `n`, `verdict`, `identity`, `start_ms`, `end_ms`, `instance`, `vo`, `server`, `client`,
    `path`, `account`, `bytes_read`, `bytes_written`, `is_write`, `is_third_party`, `outcome`, `error`,
    `error_scope` and `simulated`.
    """
    url = "'root://' || CASE WHEN contains(server, ':') THEN '[' || server || ']' ELSE server END || '/' || path"
    return f"""
        WITH closes AS ({closes}), named AS (
            SELECT * REPLACE ({labels.machine("server")} AS server, {labels.machine("client")} AS client)
            FROM ({privacy.with_anonymous_paths("closes")})
        ), placed AS (
            -- Clients are too many to keep apart in the rollups. The other end of a copy is a server.
            SELECT *, {url} AS url, if(is_third_party, client, {labels.client_endpoint("client")}) AS client_endpoint
            FROM named
        ), directions AS (
            -- A close that both read and wrote moved bytes both ways, and is still one close.
            SELECT *, unnest(CASE
                WHEN verdict = '{LOAD}' AND outcome != 'failed' AND NOT is_third_party
                    AND least(bytes_read, bytes_written) > 0
                THEN [is_write, NOT is_write] ELSE [is_write]
            END) AS inwards
            FROM placed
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
        error="error",
        error_scope="error_scope",
        simulated="simulated",
    )
