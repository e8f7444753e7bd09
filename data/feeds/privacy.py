"""SQL that takes people's certificate names (DNs) and credentials out of text before it is stored."""

from ..core.sql import replace_sql

_IS = r"(?: ?= ?|%3D|\\u003d)"
_BEFORE = r"(?:\\?/|%2F|\b)"
_ATTRIBUTE = rf"(?:DC|C|O|OU|L|ST|CN|UID|E|emailAddress|Email|GN|SN|serialNumber){_IS}"
_QUOTED = r"""(?:\\?"\pL[^"\n]*")?"""
# Whatever its words, a value is part of the DN if another attribute follows directly.
_INNER_VALUES = rf"""(?:{_QUOTED}(?:[^="\n]*[^="\s])?(?:\\?/|, ?|\+){_ATTRIBUTE})*"""
# Nothing marks the end of the last value, so it runs on to a closing mark or to words that no name has.
# "in" or "for" alone may be part of one. In doubt the sentence is lost, never the privacy.
_DN_END = (
    r"""(\\?"|[\]>;\n]|$|(?-i: (?:"""
    r"(?:is|has|was|does|not|cannot|could|failed|denied|lacks|expired)(?: +[a-z0-9]|[.:,]| *$)"
    r"|(?:for|to|on|in|with|from|at) (?:/[\w.-]+/|[a-z0-9]+://)"
    r"|to (?:read|write|access|open|create|delete|remove)\b)))"
)
_DN = (
    rf"""(?i)(?:{_BEFORE}{_ATTRIBUTE}[^/,"=]*,? ?)*"""
    rf"""{_BEFORE}(?:CN|emailAddress){_IS}{_INNER_VALUES}{_QUOTED}[^"]*?{_DN_END}"""
)
_CREDENTIAL = (
    r"(?i)((?:[?&](?:authz|token|signature|sig|key|x-amz-[a-z-]+|awsaccesskeyid)"
    r"|(?:\b|_)(?:password|passwd|pwd|secret|(?:access|api|secret|account)[_.-]?(?:token|key)) ?)= ?)"
    r"""[^&;\s"]+|(\bBearer |Authorization: \w+ |x509up_h\w*?\d_)[^&\s"]{8,}"""
)
_PASSWORD = r"(://)[^/@\s:]+:[^/@\s]*@"
_DN_FIELD = r"""(?i)((?:_dn|\bdn|token|password|secret)\\?["']\s*:\s*\\?["'])[^"]*"""


def scrub(text: str) -> str:
    clean = replace_sql(replace_sql(replace_sql(text, _DN, r"<DN>\1"), _CREDENTIAL, r"\1\2<hidden>"), _PASSWORD, r"\1")
    # Most text has none of these signs, and looking for them is far cheaper than the expressions.
    signs = " OR ".join(
        f"contains({text}, '{sign}')" for sign in ("=", "@", "%", "earer", "ization: ", "x509up", "u003")
    )
    return f"CASE WHEN {signs} THEN {clean} ELSE {text} END"


def without_arguments(text: str) -> str:
    """A pipeline's arguments can hold secrets."""
    return replace_sql(text, r"(?s)(with arguments|runtimeArgs).*", r"\1 <hidden>")


def scrub_record(text: str) -> str:
    """For a whole record, which may be cut short or not be JSON at all."""
    return scrub(replace_sql(without_arguments(text), _DN_FIELD, r"\1"))


# Where sites and experiments put an account's name in a path. EOS puts its initial first.
_HOME = r"""(/(?:users?|home)/(?:rucio/|[a-z]/)?|/home-[a-z][0-9]*/|[/:]user\.)[^/&"\\:.]+"""
_AFTER_HOME = r"\1<user>"
_EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
# Accounts that are nobody's, and also words of ordinary paths.
_SHARED = "('alice', 'atlas', 'daemon', 'data', 'dteam', 'lhcb', 'nobody', 'root', 'rucio', 'store', 'user')"
_FIELDS = (
    r"user|user_fqan|server_username|token_\w+|CRAB_Id|CRAB_Workflow|app_?info|account|owner"
    r"|(?:eos\.)?(?:td|ruid|sec[._](?:name|info|grps))"
)
_STRING = r'"(?:[^"\\]|\\.)*"?'
_JSON_FIELD = rf"""(["'](?:{_FIELDS})["']\s*:\s*)(?:{_STRING}|'[^']*'?|\d+)"""
_REPORT_FIELD = rf"""((?:^|&|\\u0026)(?:{_FIELDS})=(?:daemon\.)?)[^&"\n]*"""  # daemon marks a second replica
_ACCOUNT = r"""(?:sec[._]name=|"(?:user|server_username|sec_name|(?:eos\.)?sec\.name)"\s*:\s*")([\w.-]+)"""
# dCache lists a user's names, and a shoveler's packet holds them in base64.
_OPAQUE = rf"""("subject"\s*:\s*)\[(?:{_STRING}|[\s,])*\]?|("data"\s*:\s*)"[A-Za-z0-9+/=\\]{{16,}}(?:"|$)"""


def _without_account(text: str, account: str) -> str:
    word = f"'(^|[^A-Za-z0-9])' || regexp_escape({account}) || '($|[^A-Za-z0-9])'"
    return rf"""CASE
        WHEN strlen({account}) BETWEEN 4 AND 64 AND contains({text}, {account}) AND {account} NOT IN {_SHARED}
        THEN regexp_replace({text}, {word}, '\1<user>\2', 'g') ELSE {text} END"""


def with_anonymous_paths(rows: str) -> str:
    """The rows with `path` cleaned, given the `account` that opened it. A query string may hold a token."""
    # DNs go first, here and below: a mark inside one would hide its end.
    masked = replace_sql(replace_sql(scrub("split_part(path, '?', 1)"), _EMAIL, "<user>"), _HOME, _AFTER_HOME)
    return f"""
        SELECT * REPLACE ({_without_account("path", "account")} AS path)
        FROM (
            SELECT * REPLACE (if(regexp_matches(path, 'user|/home|[@?=%]'), {masked}, path) AS path) FROM {rows}
        )"""


def with_anonymous_text(rows: str) -> str:
    """The rows with `text` cleaned: a whole record, which may be cut short or not be JSON at all."""
    fields = "text"
    for pattern, kept in ((_JSON_FIELD, r'\1""'), (_REPORT_FIELD, r"\1"), (_OPAQUE, r'\1\2""')):
        fields = replace_sql(fields, pattern, kept)
    return f"""
        WITH emptied AS (
            SELECT * REPLACE ({fields} AS text), regexp_extract(text, '{_ACCOUNT}', 1) AS account FROM {rows}
        ), masked AS (
            SELECT * REPLACE ({replace_sql(scrub_record("text"), _HOME, _AFTER_HOME)} AS text) FROM emptied
        )
        SELECT * EXCLUDE (account) REPLACE ({_without_account("text", "account")} AS text) FROM masked"""
