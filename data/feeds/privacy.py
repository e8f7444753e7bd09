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
