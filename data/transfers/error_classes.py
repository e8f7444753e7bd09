"""Error classes: what kind of fault an error pattern reports, whose it is, and what to do about it.

The rules follow the wording of FTS, gfal2, davix, curl, GridFTP, SRM, dCache, StoRM, EOS and XRootD. They are applied
when errors are read, so a change to them needs no rebuild.
"""

import threading
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import cachetools
import pyarrow as pa

from ..store import db
from .error_patterns import id_sql

Side = Literal["source", "destination", "in transit", "fts", "user", "unclassified"]
SIDES: tuple[Side, ...] = get_args(Side)
SOURCE, DESTINATION, IN_TRANSIT, FTS, USER, UNCLASSIFIED = SIDES


class Advice(NamedTuple):
    who: str  # completes "This is for ..."
    check: str  # a whole sentence


# What to check first, for each class.
CLASSES = {
    "no space": "Check the free space and quota of that storage area, and that its pools accept writes.",
    "missing file": "Check that the file or its folder exists on the storage. If the file is lost, declare it bad.",
    "file unavailable": "Check that the pools which hold the files are online, and that tape recalls finish.",
    "checksum": "Compare one file's size and checksum on the storage with those in the catalogue.",
    "permission": "Check how the storage maps the VO's certificate or token, and the rights on the folder.",
    "certificate": "Check the host certificate's dates and names, and that the CA files and CRLs are current.",
    "name resolution": "Check the host's DNS records, for both IPv4 and IPv6.",
    "connection": "Check that the doors and pools are up, and reachable through the firewall over IPv4 and IPv6.",
    "timeout": "Check the load on the doors and pools, then packet loss and MTU on the network path.",
    "overload": "Check the storage's queues and connection limits against the number of transfers that FTS allows.",
    "not supported": "Check that both ends offer the protocol, copy mode and checksum type that was asked for.",
    "server error": "Check the logs of the storage's doors and pools at the time of a failure.",
    "fts error": "Check the FTS server's nodes for crashes, a full disk or a lack of memory.",
    "expired credential": "Renew the proxy or token that is delegated to FTS, and check what should have renewed it.",
    "file exists": "Check for files left by earlier attempts, and whether the job should overwrite them.",
    "bad request": "Check the URLs, checksums and options with which the job was submitted.",
    "cancelled": "Find out who cancelled the job, and why.",
    UNCLASSIFIED: "Read the FTS log of one failed attempt.",
}
_WHO_ACTS: dict[str, str] = {
    SOURCE: "the source site",
    DESTINATION: "the destination site",
    IN_TRANSIT: "both sites and their network teams",
    FTS: "the FTS server's operators",
    USER: "whoever submits the transfers",
    UNCLASSIFIED: "the experiment's transfer team",
}


def advise(cause: str, side: str) -> Advice:
    """Says who should act on errors of a class and side, and what to check first."""
    who = _WHO_ACTS.get(side, _WHO_ACTS[UNCLASSIFIED])
    if side == SOURCE and cause in ("missing file", "checksum"):  # Only the catalogue's keepers can retire a replica.
        who += " and the experiment's data management"
    return Advice(who, CLASSES.get(cause, CLASSES[UNCLASSIFIED]))


class Rule(NamedTuple):
    cause: str
    side: str | None  # None leaves it to the rest of the message
    signs: str  # an RE2 expression, in any letter case


def _status(codes: str) -> str:
    """Matches HTTP or FTP status codes as whole words."""
    return rf"\b({codes})\b"


# The first rule that matches decides. A message often wraps its cause in vaguer words ("internal error: no space"),
# so exact causes come first, and wording that would mislead a later rule is matched before that rule.
RULES = (
    Rule("fts error", FTS,            r"^AGENT\b|(transfer|copy) process (died|has been killed|crashed)|fts_url_copy"
                                      r"|(start|fork|spawn) (the|a) \w+ process|failed to fork"),
    Rule("server error", None,        r"(mkdir|MAKE_PARENT|directory).*exists"),
    Rule("file exists", USER,         r"(file|already) exists|overwrite is not enabled|DUPLICATION_ERROR|\[3018\]"),
    # FTS and the storages cancel a copy that has stalled, which is not a user's doing.
    Rule("file unavailable", SOURCE,  r"\bSTAGING\b|bring.?online|tape recall"),
    Rule("timeout", None,             r"cancel\w* (because|due to).*(time|too long|marker|slow|stall)|stalled"
                                      r"|(no|perf\w*) (performance )?marker|no bytes have been"),
    Rule("server error", None,        r"cancell?ed (by|because) (the )?(pool|door|admin|server|mover)"
                                      r"|(mover|transfer) (was )?(forcefully )?killed|killed by"),
    Rule("cancelled", USER,           r"cancell?ed"),
    Rule("certificate", None,         r"host cred|(host|server|peer|ssl) cert|certificate verif|\bCRLs?\b|\bPKIX"
                                      r"|(ssl|tls|handshake).*expired|unknown.ca\b|issuer cert|self.signed"),
    Rule("expired credential", USER,  r"(proxy|credential|token|certificate|jwt|macaroon)s?\b.{0,60}expired"
                                      r"|expired (\w+ )?(proxy|credential|token|jwt|macaroon)|user credentials"
                                      r"|no (valid )?(delegated )?proxy|proxy.{0,40}not (found|valid)"),
    Rule("bad request", USER,         r"checksum value required|path/url invalid|(malformed|invalid) ur[il]"
                                      r"|bad/illegal format|name too long|\[3002\]"),
    Rule("no space", DESTINATION,     _status("507|552") + r"|insufficient (storage|(\w+ )?space)|quota|\[3021\]"
                                      r"|no (\w+ )?space|NO_?FREE_?SPACE|EXCEED_ALLOCATION|enough (\w+ )?space"
                                      r"|enough to hold|out of (disk )?space|(pools?|disk|space|system) (is |are )?full"
                                      r"|reserve space|space management|no write (pool|link)|ENOSPC"),
    Rule("checksum", SOURCE,          r"user.?\w*( checksum)? and (source|src)|source and user.defined"
                                      r"|^SOURCE CHECKSUM MISMATCH|source (file )?size.{0,40}(match|differ)"),
    Rule("checksum", DESTINATION,     r"(checksum|size|digest)s?\b.{0,30}(not match|mismatch|differ)|\[3019\]"
                                      r"|not match.{0,30}(size|checksum)|mismatch\w* (\w+ )?checksum"
                                      r"|\] checksum error|(wrong|unexpected|incorrect) (file )?(size|checksum)"),
    # These tell of the storage's own parts, whatever status or errno they quote.
    Rule("server error", None,        r"delegation (id|endpoint|service)|attempts to \w+ (a )?pool|no route to cell"),
    Rule("file unavailable", SOURCE,  r"FILE_(UNAVAILABLE|BUSY|LOST)|not online|pin operation|(to|not) pin\b|nearline"
                                      r"|file is (unavailable|offline)|no read pool|no (\w+ )?replicas?\b"
                                      r"|no servers are available to read|staging not allowed"),
    Rule("missing file", SOURCE,      r"^SOURCE.*(no such file|not found|INVALID_PATH)"),
    Rule("missing file", None,        _status("404|410") + r"|no such file|file not found|(file|path) does not exist"
                                      r"|INVALID_PATH|PATH_NOT_FOUND|\[3011\]|NoSuch(Key|File|Bucket)"
                                      r"|not a directory"),
    Rule("overload", None,            _status("429") + r"|connection limit|limit (of \S+ )?exceeded|too many|overload"
                                      r"|max\w* (number of )?(\w+ )?(connections|logins|transfers|requests)"
                                      r"|queue is full|slow ?down|\[3024\]"),
    Rule("permission", DESTINATION,   r"write permission|unable to create.*permission"),
    Rule("permission", None,          _status("40[13]|530") + r"|permission|denied|forbidden|authori[sz]|auth failed"
                                      r"|authenticat|login (incorrect|failed)|credential|not permitted|privileges"
                                      r"|\[30(10|30)\]|invalid.token"
                                      r"|(retrieve|obtain|get|verify) .{0,20}(token|macaroon)"),
    Rule("name resolution", None,     r"name resolution|resolve (host|proxy|address)|getaddrinfo|service not known"
                                      r"|UnknownHost|unknown host|invalid address"),
    Rule("overload", None,            _status("503") + r"|busy|service unavailable|temporarily unavailable"),
    Rule("timeout", None,             _status("408|504") + r"|timed?.?out|operation expired|TTL exceeded|too slow"
                                      r"|LIFETIME_EXPIRED"),
    Rule("certificate", None,         r"\b(ssl|tls).(connect\b|alert)|handshake|certificate"),
    Rule("connection", None,          r"connect|no route|unreachable|host is down|broken pipe|end.of.file|socket"
                                      r"|ClosedChannel|stream (ended|was closed)|redirect limit|from the peer"
                                      r"|to the peer|returned nothing|empty reply|failed to respond|NoHttpResponse"
                                      r"|partial file|premature|\bEOF\b|communication.error|transfer closed"
                                      r"|could not read (status line|response)|curl (error|:) ?\((7|18|52|55|56|92)\)"),
    Rule("certificate", None,         r"ssl|tls"),
    Rule("server error", DESTINATION, r"error in write|read.only file ?system|\[3025\]|(failed|unable) to write"),
    Rule("server error", SOURCE,      r"error in read"),
    Rule("not supported", None,       _status("405|501") + r"|not.supported|unsupported|does not support"
                                      r"|not implemented|\[3013\]"),
    Rule("server error", None,        _status("4(00|09|2[1356]|3[15]|5[01])|5(0[02]|5[05])") + r"|internal|\bbug\b"
                                      r"|server (responded|error)|SRM_\w*(FAILURE|ERROR)|abort"
                                      r"|restart|shut(ting)? ?down"
                                      r"|input/output|\bI/?O error|system error|stale (NFS )?file|exception\b"
                                      r"|\bpools?\b|local file ?system|\bmover\b|cannot allocate|out of memory"
                                      r"|\bturl\b"),
)  # fmt: skip

# In a third-party copy, FTS asks one end to copy (the destination pulls, or the source pushes) and reports what that
# end says. It speaks of itself unless it quotes the other end. With several modes, the message is of the last one.
_PULLED, _PUSHED = r"3rd pull($|[^,]|, with)", r"3rd push($|[^,]|, with)"
_QUOTES_OTHER_END = r"(?i)remote (side|server|copy|endpoint)|rejected HEAD"
_NAMES_SOURCE = (
    r"^SOURCE|\(source\)|rejected GET|Error fetching|Source does not|\[(PrepareToGet|StatusOfGetRequest)\]|no read pool"
)
_NAMES_DESTINATION = (
    r"^DESTINATION|\(destination\)|rejected PUT|Error pushing|Destination does not"
    r"|\[(PrepareToPut|StatusOfPutRequest|PutDone)\]"
)
# Where no end is named, these may be the fault of the way between the two. Any other class is one storage's reply.
_OF_THE_NETWORK = ("connection", "timeout", "name resolution", "certificate")

_SCHEMA = pa.schema(dict.fromkeys(("id", "pattern", "cause", "side"), pa.string()))
# Shared by all threads. The oldest entry goes first, and a busy grid's year has a few thousand patterns.
_known: cachetools.FIFOCache[str | None, dict[str, str]] = cachetools.FIFOCache(20_000)
_lock = threading.Lock()


def causes_of(patterns: Sequence[str | None]) -> pa.Table:
    """Gives each pattern its `id`, `cause` and `side`. They are cached, since compiling the rules takes 20 ms."""
    with _lock:
        rows = {pattern: _known.get(pattern) for pattern in patterns}
    if new := [pattern for pattern, row in rows.items() if row is None]:
        sql = with_causes(f"SELECT pattern, {id_sql('pattern')} AS id FROM new")
        found = db.table(sql, new=pa.table({"pattern": pa.array(new, pa.string())})).to_pylist()
        rows |= {row["pattern"]: row for row in found}
        with _lock:
            _known.update({row["pattern"]: row for row in found})
    return pa.Table.from_pylist([rows[pattern] for pattern in patterns], _SCHEMA)


def with_causes(rows: str) -> str:
    """Returns SQL for the rows with the `cause` and `side` of their `pattern`.

    The rules are written into the text, since DuckDB compiles an expression only once if it is a constant.
    """
    first = " ".join(f"WHEN regexp_matches(pattern, '(?i){rule.signs}') THEN {n}" for n, rule in enumerate(RULES))
    rules = ", ".join(f"({n}, '{rule.cause}', nullif('{rule.side or ''}', ''))" for n, rule in enumerate(RULES))
    return f"""
        WITH failures AS MATERIALIZED ({rows}),
        matched AS (SELECT pattern, CASE {first} END AS rule FROM (SELECT DISTINCT pattern FROM failures)),
        causes AS (
            SELECT pattern, coalesce(rules.cause, '{UNCLASSIFIED}') AS cause, CASE
                WHEN rules.side IS NOT NULL THEN rules.side
                WHEN regexp_matches(pattern, '{_NAMES_SOURCE}') THEN '{SOURCE}'
                WHEN regexp_matches(pattern, '{_NAMES_DESTINATION}') THEN '{DESTINATION}'
                WHEN rules.cause IN {_OF_THE_NETWORK} THEN '{IN_TRANSIT}'
                WHEN rules.cause IS NULL THEN '{UNCLASSIFIED}'
                WHEN rules.cause = 'missing file' AND regexp_matches(pattern, '{_PULLED}|\\[3011\\]') THEN '{SOURCE}'
                WHEN regexp_matches(pattern, '{_PUSHED}')
                    THEN if(regexp_matches(pattern, '{_QUOTES_OTHER_END}'), '{DESTINATION}', '{SOURCE}')
                WHEN regexp_matches(pattern, '{_PULLED}')
                    THEN if(regexp_matches(pattern, '{_QUOTES_OTHER_END}'), '{SOURCE}', '{DESTINATION}')
                ELSE '{UNCLASSIFIED}'
            END AS side
            FROM matched LEFT JOIN (VALUES {rules}) AS rules(rule, cause, side) USING (rule)
        )
        FROM failures LEFT JOIN causes USING (pattern)"""
