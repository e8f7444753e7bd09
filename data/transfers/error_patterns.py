"""Error patterns: messages in which whatever varies is masked, and whatever names the cause is kept.

The rules are fixed, so a message has the same pattern in every store. Patterns are public, so they must hold no path
and no user's name.
"""

from ..core.sql import mask_sql, replace_sql

NO_MESSAGE = "(no message)"
_MAX_LENGTH = 1100  # FTS cuts its messages at 1,024 characters.

# A bracket, comma or quote ends a path only if no more of a name follows it.
_PATH_END = r"""(?:[;,')\]}]+[\w/-][^\s;,"')\]}]*)*"""
_URL_OR_PATH = (
    rf"""\b[a-z][a-z0-9+]*://(?:<\w+>|[^\s"'>)])*{_PATH_END}|(^|[\s(\[{{'"`‘“=:,;|>])/[^\s;,"')\]}}]+{_PATH_END}"""
)
_EXTENSION = r"\.[A-Za-z0-9]{0,7}[A-Za-z][0-9]?\b"
# The words with which a message goes on after a path or after "user". Any other word may be part of a name.
_PROSE = (
    "a|aborted|access|account|after|agent|already|an|and|are|as|at|authentication|authorization|authorized|bad|because"
    "|before|being|but|by|can|cancell?ed|cannot|certificate|checksum|connection|could|credentials?|data|defined|denied"
    "|destination|did|directory|disk|does|during|error|exceeded|exists|expired|failed|failure|file|for|forbidden|found"
    "|from|group|had|has|http|id|if|in|incorrect|input|internal|into|invalid|is|it|lacks|limit|login|mapping|may"
    "|missing|must|name|no|not|of|on|operation|or|over|path|permissions?|privileges|provided|proxy|quota|read|reason"
    "|refused|rejected|request(?:ed)?|required|returned|server|should|size|source|space|specified|srm|status|supplied"
    "|the|this|timed|timeout|to|token|too|transfer|unable|unauthorized|unknown|user|using|via|was|when|which|while|will"
    "|with|without|write"
)
_BEFORE_USER = (
    r"(?i:\b(?:user|user ?name|account|owner|owned by|mapped to|(?:denied|mapping|exceeded) for"
    r"|(?:login|authentication|authorization) failed for)[:=]? +|\buid[= ]\d+ ?\()"
)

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
# Patterns and their replacements, in the order in which they apply.
_TEXT_MASKS = (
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
    (r"\S*\\\S*\\\S*", "<path>"),
    (
        r"(?i)\b((?:file|directory|open|stat|create|remove):? )"
        r"""(?:'[^']*'|"[^"]*"|(?-i:[\w.-]*[a-z]_[\w.-]*\w)\b($|[^(]))""",
        r"\1<path>\2",
    ),
    (r"[\w./-]*\w\.(?:root|dst|raw|t?gz|tar|zip|dat|log|pem)\b[\w.]*|[\w.-]+(?:/[\w.-]+){2,}", "<path>"),
    (rf"(?i)\b({_SLASHED_WORDS})\b|[\w.-]+/[\w.-]*\w", r"⟦\1⟧"),
    ("⟦⟧", "<path>"),
    (r"[⟦⟧]", ""),
    (rf"(^|[^\w.:-]|: ?)(?:{_HOST})(?::\d+)?(\W|$)", r"\1<host>\2"),
)
_NUMBER_MASKS = (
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


def _replace_all(text: str, masks: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in masks:
        text = replace_sql(text, pattern, replacement)
    return text


def _gist(error: str, scope: str) -> str:
    """Masks paths and URLs. Nearly every message names its own file, so only this must run on each one."""
    side = f"""CASE
        WHEN {scope} IN ('SOURCE', 'DESTINATION', 'AGENT')
            AND NOT starts_with(upper({error}), {scope}) AND NOT contains(left({error}, 70), {scope})
        THEN {scope} || ' ' ELSE ''
    END"""
    # A path that has no extension yet may go on after a blank: up to an extension or a slash, or over capitals.
    joined = mask_sql(
        f"left({error}, {_MAX_LENGTH})",
        r"""/[^\s/]+/[^\s/.:,;"')\]]+""",
        rf"(?: [^\s/:]+){{1,8}}(?:/[^\s/]|{_EXTENSION})|(?: [A-Z][a-z]+)+",
        "",
        unless=rf" (?:(?i:{_PROSE})\b|[^\w(])[^\x02]*",
    )
    masked = replace_sql(joined, _URL_OR_PATH, r"\1<path>")
    return f"coalesce({side} || {masked}, '')"


def _pattern(gist: str) -> str:
    text = mask_sql(
        _replace_all(gist, _TEXT_MASKS),
        "",
        rf"""[^\s"'`()<>\[\]{{}}:,;=/]*[^\s"'`()<>\[\]{{}}:,;=/.\d][^\s"'`()<>\[\]{{}}:,;=/.]*{_EXTENSION}(?:\.?\w)*""",
        "<path>",
        unless=r"[\w.$]*(?:Exception|Error)|(?:globus_\w+|gridmap|s3_\w+)\.c|e\.g|i\.e",
    )
    text = mask_sql(
        text,
        _BEFORE_USER,
        r"""'[^']*'|"[^"]*"|\[\w[\w.-]*\]|\pL[\pL\d_-]*(?: \p{Lu}\p{Ll}+)*""",
        "<user>",
        unless=rf"(?i:{_PROSE})(?: [^\x02]*)?|\[[A-Z_]+\]",
    )
    return f"coalesce(nullif(trim({_replace_all(text, _NUMBER_MASKS)}), ''), '{NO_MESSAGE}')"


def pattern_sql(error: str, scope: str) -> str:
    """Returns SQL for the pattern of one message. For many rows, `with_patterns` is far faster."""
    return _pattern(_gist(error, scope))


def with_patterns(rows: str) -> str:
    """Returns a query of the rows with the `pattern` of their `error`. It opens with the side that FTS gave."""
    return f"""
        WITH messages AS MATERIALIZED (
            SELECT *, {_gist("error", "error_scope")} AS gist FROM ({rows})
        ), patterns AS MATERIALIZED (  -- Otherwise DuckDB masks after the join, once for every row.
            SELECT gist, {_pattern("gist")} AS pattern FROM (SELECT DISTINCT gist FROM messages)
        )
        SELECT * EXCLUDE (gist) FROM messages JOIN patterns USING (gist)"""


def id_sql(pattern: str) -> str:
    """Returns SQL for a pattern's short id, which links use."""
    return f"left(md5({pattern}), 10)"
