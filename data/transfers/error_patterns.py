"""Error patterns: messages with what varies masked, and what names the cause kept.

The rules are fixed, so a message has the same pattern in every store, whatever else was seen.
"""

from functools import reduce

from ..core.sql import replace_sql

NO_MESSAGE = "(no message)"
_LONGEST = 1100  # FTS cuts its messages at 1,024 characters

# Nearly every message names its own file, so this is all that must run on each one.
_FILES = (r"""\b[a-z][a-z0-9+]*://[^\s"'>)]*|(^|[\s(\[{'"`‘“=:,;|>])/[^\s;,"')\]}]+""", r"\1<path>")

_NUMBERS_THAT_NAME_A_CAUSE = (
    r"HTTP/[\d.]+ \d{3}\b",
    r"(?:https?|curl|ssl|status|code|err(?:or|no)?|result|response|returned|get|put|head|copy|srm_ifce)"
    r"[ :=(\[]+-?\d{1,4}(?:$|[^\w.-]|\. |\.$)",
    r"error:[0-9A-F]{8}:",  # OpenSSL's
    r"\[\d{1,4}\]|\(\d{1,3}\)",  # XRootD's, and curl's
    r"[45]\d\d (?-i:[A-Z][a-z]{2})",  # 403 Forbidden
    r"(?:adler32|crc32c?|md5|sha-?\d{1,3}|ipv[46]|x509|3rd|v=1|s3|(?:gfal|davix)2\w*)\b",
    r"(?:\w+\.)+\w+Exception\b",
)
# Any other two words with a slash between them may be a relative path.
_SLASHED_WORDS = (
    r"HTTP/[\d.]+|[\d.]+/[\d.]+|[\d.]*[kMGT]?i?B/s|I/O|N/A|and/or|input/output|read/write|open/create|path/url"
    r"|TCP/IP|SSL/TLS"
)
_HOST = (
    r"(?i:\[?(?:(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|(?:[0-9a-f]{1,4}:)*[0-9a-f]{0,4}::[0-9a-f.:]*[0-9a-f])\]?)"
    r"|\d{1,3}(?:\.\d{1,3}){3}|(?:[a-z0-9-]+\.)+[a-z]{2,}|(?:[A-Z0-9-]+\.){2,}[A-Z]{2,}"
)
_DAYS, _MONTHS = "mon|tue|wed|thu|fri|sat|sun", "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# In order, on each distinct message that the first step leaves.
_MASKS = (
    # Wrappers that differ by the route a message took: Rucio's, and gfal's call stack.
    (r"^(?:RequestErrMsg\.)?TRANSFER_FAILED: ?(?:\[TAPE SOURCE\] )?", ""),
    (r"^(?:(SOURCE |DESTINATION |AGENT )|TRANSFER |GENERAL_FAILURE )\[\d+\] ", r"\1"),
    (r"\[(?:gfal|davix|perform_copy)\w*\]", " "),
    # GridFTP repeats its code on every line, and the system's error after "A system call failed".
    (r"\s[45]\d\d End\.|(\s)[45]\d\d-", r"\1"),
    (r"(?:globus_xio: )?A system call failed: [A-Za-z ]+?(?:\s\s|\s*$)", " "),
    # An object store's keys, and Rucio's names for users' and groups' data.
    (r"(<(?:Key|Resource)>)[^<]*", r"\1<path>"),
    # A dCache service is addressed as name@domain, which is no e-mail address.
    (r"@(?:[\w-]*Domain|local)($|[^\w.-]|\.(?:\s|$))", r"@<host>\1"),
    (r"[\w.+>-]+@[\w.-]+", "<user>"),
    (r"\b(?:user|group)\.[\w-]+[:.][\w.:-]*\w", "<path>"),
    (r"[\w./-]*\w\.(?:root|dst|raw|t?gz|tar|zip|dat|log|pem)\b[\w.]*|[\w.-]+(?:/[\w.-]+){2,}", "<path>"),
    (rf"(?i)\b({_SLASHED_WORDS})\b|[\w.-]+/[\w.-]*\w", r"⟦\1⟧"),
    ("⟦⟧", "<path>"),
    (r"[⟦⟧]", ""),
    (rf"(^|[^\w.:-]|: ?)(?:{_HOST})(?::\d+)?(\W|$)", r"\1<host>\2"),
    (
        rf"(?i)\b(?:(?:{_DAYS}),? )?(?:\d+ )?(?:{_MONTHS}) +\d",
        "0",
    ),
    (r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b|\b[a-f]{8,}\b", "0"),
    # Every word with a digit in it gets brackets; those that name a cause keep their text inside them.
    (
        rf"(?i)\B(\[\d{{1,4}}\]|\(\d{{1,3}}\))|\b({'|'.join(_NUMBERS_THAT_NAME_A_CAUSE)})|\w[\w.-]*\d\w*|\d\w*",
        r"⟦\1\2⟧",
    ),
    (r"⟦⟧(?:[ :,./+-]{0,2}⟦⟧)*(?: ?(?:[kKMGTP]i?B|bytes)\b)?", "<n>"),
    (r"[⟦⟧]", ""),
    (r"\s+", " "),
)


def _masked(text: str, mask: tuple[str, str]) -> str:
    return replace_sql(text, *mask)


def with_patterns(rows: str) -> str:
    """SQL for the rows with the `pattern` of their `error`. A pattern opens with the side that FTS gave."""
    scope = """CASE WHEN error_scope IN ('SOURCE', 'DESTINATION', 'AGENT')
                         AND NOT starts_with(upper(error), error_scope) AND NOT contains(left(error, 70), error_scope)
                    THEN error_scope || ' ' ELSE '' END"""
    return f"""
        WITH messages AS MATERIALIZED (
            SELECT *, coalesce({scope} || {_masked(f"left(error, {_LONGEST})", _FILES)}, '') AS gist FROM ({rows})
        ), patterns AS MATERIALIZED (  -- or DuckDB masks after the join, once for every row
            SELECT gist, coalesce(nullif(trim({reduce(_masked, _MASKS, "gist")}), ''), '{NO_MESSAGE}') AS pattern
            FROM (SELECT DISTINCT gist FROM messages)
        )
        SELECT * EXCLUDE (gist) FROM messages JOIN patterns USING (gist)"""


def id_sql(pattern: str) -> str:
    """A short name for a pattern, for addresses."""
    return f"left(md5({pattern}), 10)"
