"""The class and the side of each error pattern."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import cachetools
import pyarrow as pa

from ..store import db
from .error_patterns import id_sql

SOURCE, DESTINATION, IN_TRANSIT, USER, UNCLASSIFIED = "source", "destination", "in transit", "user", "unclassified"
SIDES = (SOURCE, DESTINATION, IN_TRANSIT, USER, UNCLASSIFIED)


class Rule(NamedTuple):
    cause: str
    side: str | None  # None: the end that the message names, or else in transit
    signs: str  # a regular expression, in any letter case


# The first rule that matches decides.
RULES = (
    Rule("server error", None,        r"(mkdir|MAKE_PARENT|directory).*exists"),
    Rule("file exists", USER,         r"(file|already) exists|overwrite is not enabled|DUPLICATION_ERROR"),
    Rule("timeout", None,             r"cancel\w* because|gsiftp performance marker timeout"
                                      r"|no performance marker"),
    Rule("cancelled", USER,           r"cancell?ed"),
    Rule("certificate", None,         r"host cred|(host|server|peer|ssl) cert|certificate verif"
                                      r"|(ssl|tls|handshake).*expired|\bCRL\b"),
    Rule("expired credential", USER,  r"(proxy|credential|token|certificate)\b.{0,60}expired"
                                      r"|expired (proxy|credential|token)|user credentials"),
    Rule("bad request", USER,         r"checksum value required|path/url invalid"),
    Rule("no space", DESTINATION,     r"\b507\b|insufficient storage|quota|no (free )?space"
                                      r"|enough (space|to hold)|NoFreeSpace|pools are full|reserve space"
                                      r"|space management"),
    Rule("checksum", SOURCE,          r"user\S*( defined checksum)? and (source|src)"),
    Rule("checksum", DESTINATION,     r"checksums? (do(es)? not match|mismatch|are different)|size mismatch"
                                      r"|\] checksum error"),
    Rule("missing file", SOURCE,      r"^SOURCE.*(no such file|not found|INVALID_PATH)|\[3011\]"
                                      r"|\b404\b.*3rd pull|3rd pull.*\b404\b"),
    Rule("missing file", None,        r"no such file|file not found|\b404\b|INVALID_PATH|PATH_NOT_FOUND"),
    Rule("file unavailable", SOURCE,  r"FILE_UNAVAILABLE|FILE_BUSY|not online|tape recall|pin operation"),
    Rule("permission", DESTINATION,   r"write permission|unable to create.*permission"),
    Rule("permission", None,          r"\b40[13]\b|permission|denied|forbidden|authoriz|auth failed|authenticat"
                                      r"|login incorrect|credentials"),
    Rule("name resolution", None,     r"name resolution|resolve host|getaddrinfo|service not known"),
    Rule("overload", None,            r"\b(429|503)\b|busy|too many|limit exceeded|service unavailable"),
    Rule("timeout", None,             r"timed? ?out|operation expired|\b(408|504)\b"),
    Rule("certificate", None,         r"ssl|tls|handshake|certificate"),
    Rule("connection", None,          r"connect|no route|unreachable|broken pipe|end.of.file|socket"
                                      r"|ClosedChannel|stream ended|invalid address|redirect limit"),
    Rule("not supported", None,       r"not supported|does not support|\b(405|501)\b"),
    Rule("server error", None,        r"\b(4[35]1|50[02]|555)\b|internal|server responded|SRM_FAILURE|aborted"),
)  # fmt: skip

# In a third-party copy the end that was asked to copy reports the other's refusal.
_NAMES_SOURCE = r"^SOURCE|rejected (GET|HEAD)|Source does not|\[(PrepareToGet|StatusOfGetRequest)\]"
_NAMES_DESTINATION = r"^DESTINATION|rejected PUT|Destination does not|\[(PrepareToPut|StatusOfPutRequest|PutDone)\]"
# Where neither end is named, these say nothing of the way between them.
_NOT_OF_THE_WAY = ("missing file", "permission", "not supported", "server error", "overload", UNCLASSIFIED)


_SCHEMA = pa.schema(dict.fromkeys(("id", "pattern", "cause", "side"), pa.string()))
_known: cachetools.FIFOCache[str | None, dict[str, str]] = cachetools.FIFOCache(20_000)
_lock = threading.Lock()


def causes_of(patterns: Sequence[str | None]) -> pa.Table:
    """Each pattern with its `id`, `cause` and `side`. They are remembered, since compiling the rules takes 10 ms."""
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
    """SQL for the rows with the `cause` and `side` of their `pattern`."""
    first = " ".join(f"WHEN regexp_matches(pattern, '(?i){rule.signs}') THEN {n}" for n, rule in enumerate(RULES))
    rules = ", ".join(f"({n}, '{rule.cause}', nullif('{rule.side or ''}', ''))" for n, rule in enumerate(RULES))
    return f"""
        WITH failures AS MATERIALIZED ({rows}), causes AS (
            SELECT pattern, coalesce(rules.cause, '{UNCLASSIFIED}') AS cause, coalesce(rules.side, CASE
                WHEN regexp_matches(pattern, '{_NAMES_SOURCE}') THEN '{SOURCE}'
                WHEN regexp_matches(pattern, '{_NAMES_DESTINATION}') THEN '{DESTINATION}'
                WHEN coalesce(rules.cause, '{UNCLASSIFIED}') IN {_NOT_OF_THE_WAY} THEN '{UNCLASSIFIED}'
                ELSE '{IN_TRANSIT}'
            END) AS side
            FROM (SELECT pattern, CASE {first} END AS rule FROM (SELECT DISTINCT pattern FROM failures))
            LEFT JOIN (VALUES {rules}) AS rules(rule, cause, side) USING (rule)
        )
        FROM failures LEFT JOIN causes USING (pattern)"""
