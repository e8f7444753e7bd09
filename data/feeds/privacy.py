"""SQL that takes credentials, certificate names (DNs) and e-mail addresses out of text before it is stored.

Where text has a structure (a URL, `key=value`, JSON, XML), only the parts that are known to be harmless stay. In
prose, words that look like tokens go. A file's path stays whole: admins need it, and only private fields hold it.
Cleaning text a second time changes nothing. The patterns are RE2's, and also allow for JSON's escapes.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.sql import mask_sql, matches_sql, replace_sql
from ..store import db

HIDDEN, PERSON, PATH, DN = "<hidden>", "<user>", "<path>", "<DN>"

# DNs, in OpenSSL's and RFC 2253's forms.
_EQUALS = r"(?: ?= ?|%3D|\\u003d)"
_DN_SEPARATOR = r"(?:\\?/|%2F|%2C|\b)"
_PERSONAL = r"CN|commonName|emailAddress|GN|givenName|surname|(?-i:UID|SN)|(?:OID\.)?(?:2\.5\.4|0\.9|1\.2\.840)[.\d]+"
_ATTRIBUTE = rf"(?:{_PERSONAL}|DC|C|O|OU|L|ST|UID|E|Email|SN|serialNumber){_EQUALS}"
_QUOTED = r"""(?:\\?"[^\x00-@\[-`{-~][^"\n]*")?"""  # It begins with a letter, of any alphabet.
# Whatever its words, a value is part of the DN if another attribute follows directly.
_INNER_VALUES = rf"""(?:{_QUOTED}(?:[^="\n]*[^="\s])?(?:\\?/|, ?|\+){_ATTRIBUTE})*"""
# Nothing marks the end of the last value, so it runs on to a closing mark or to words that no name has. "in" or "for"
# alone may be part of a name. Where the end is in doubt, the rest of the sentence goes too.
_DN_END = (
    r"""(\\?"|[\]>;\n]|$|(?-i: (?:"""
    r"(?:is|has|was|does|not|cannot|could|failed|denied|lacks|expired|rejected)(?: +[a-z0-9]|[.:,]| *$)"
    r"|(?:for|to|on|in|with|from|at) (?:/[\w.-]+/|[a-z0-9]+://)"
    r"|to (?:read|write|access|open|create|delete|remove)\b)))"
)
_DN = (
    rf"""(?i)(?:{_DN_SEPARATOR}{_ATTRIBUTE}[^/,"=]*,? ?)*"""
    rf"""{_DN_SEPARATOR}(?:{_PERSONAL}){_EQUALS}{_INNER_VALUES}{_QUOTED}[^"]*?{_DN_END}"""
)

_DOMAIN_LABEL = r"(?:[A-Za-z0-9-]|[^\x00-\x7f]|\\u00[c-fC-F]\w)+"
_EMAIL = rf"""(?:\b\w')?[^\s<>"'`/:;,=()\[\]{{}}\\&|@]+(?:@|%40|\\u0040)(?:{_DOMAIN_LABEL}\.)+[A-Za-z]{{2,}}"""
_FILE_WITH_AT = r"[^@\x01]*@[\w-]+\.(?:root|lhe|hepmc|dat|txt|log|png|t?gz|tar|zip)[\w.-]*"  # aMC@NLO.root
_PRINCIPAL = r'((?:Name|Subject|Address|Sub)Principal\[)[^\]"]*'  # dCache lists a user's names in this form.

# An S3 secret may hold slashes, so a colon that starts no port also marks a password.
_USER_AND_PASSWORD = (
    r"""(:\\?/\\?/)(?:[^/\s"?#]*|[^/\s":.\[]+:(?:\d*[^\d/\s"?\\@]|\d{6}|/)[^\s"@?]*"""
    r"""|[^/\s":\[]*:\d*[A-Za-z][^\s"@]*)(?:@|\\u0040)"""
)
# What follows a path: a query, a fragment or parameters. SRM puts the file's path in the query, as SFN.
_IN_URL = r"""(?:[^\s"\\]|\\[^\sn"])"""
_PARAMETERS = r"[#;&][\w.-]+=|%3[Ff][\w.-]+(?:=|%3[Dd])"
_QUERY = (
    rf"""((?:/|%2[Ff])[^\s"?/]*?)(?:(\?)(?:{_IN_URL}*[&;])?((?i:SFN)=(?:[^\s"'&?\\]|\\/)*)|\?|{_PARAMETERS})"""
    rf"""(?:{_IN_URL}*[^\s"'\\>)\],:.])?"""
)
_FRAGMENT = r"""(:\\?/\\?/[^\s"#]*)#[\w.~+%=/-]*\w"""

# A JSON web token, a macaroon or an EOS token shows by its opening, also inside a path. FTS names the file of a proxy
# certificate after its owner.
_TOKEN_OPENINGS = "eyJ|MDA[A-Za-z0-9]{2}[2G]|zteos64:"
_ENCODED_TOKEN = rf"""(x509up_h[^\s_"]*_)[^\s"\\]+|(^|[^A-Za-z0-9]|%20|\\n)(?:{_TOKEN_OPENINGS})[\w.%+=-]{{10,}}"""
_PRIVATE_KEY = r'(?s)-----BEGIN [A-Z ]+-----[^"]*'
_PASSWORD = (
    r"((?i:(?:password|passwd|pwd|passphrase|secret|cookie|api_?key)\w* ?[:=] ?"
    r"|Authorization: ?(?:Bearer|Basic|AWS) )|Bearer | (?:-u|--user) [\w.-]+:)"
    r"""(?:'[^'"]*'|\\"[^"\\]*\\"|"[^\s",:}\]][^"\\]*"|[^\s"'&<\\][^\s"&<\\]{5,}|\w*\d\w*)"""
)
_TOKEN_WORDS = "bearer|token|macaroon|key|signature|credential|authz|secret|password"

# Values that say nothing of a person: paths, URLs, hosts, numbers, constants (SRM_FILE_BUSY) and ordinary words.
_VALUE = r"""[^\s"'&,;<>)\]}\\]"""
_LOCATION = r"(?:[a-z][a-z0-9+]*:)?/[^\x02]*|[a-z][a-z0-9+]*:|(?:[a-z0-9-]+\.){2,}[a-z0-9]{1,7}(?::\d+)?"
_NUMBER = r"-?\d[\d.]{0,18}[a-zA-Z]{0,3}"
_CONSTANT = r"\[?[A-Z]{2,15}(?:_[A-Z]{2,15})+"
_WORDS = r"(?:\d{3}-)?[A-Z]?[a-z]{2,15}(?:[_/-][a-z]{2,15})*"  # GridFTP starts each line with its code.
# The keys and XML elements whose values explain an error.
_HARMLESS_KEYS = (
    "actual|cause|cell|checksum|code|detail|door|errno|error|error_description|exception|expected|file|host|log"
    "|message|method|mode|msg|op|path|phase|pool|port|protocol|reason|result|scope|server|state|status|title|type"
)
_HARMLESS_TAGS = r"Code|Message|Key|Resource|BucketName|title|h\d|p|b|u|pre|body|center|address|DN|user|hidden|path"
# No token is shorter than 20 characters. The long words that are none are names in camel or snake case, UUIDs,
# checksums and ids.
_LONG_WORD = r"[\w+-][\w+/=-]{19,}"
_BEFORE_WORD = r"""^|[\s"'`(\[{<>=,;:|]"""
_CAMEL_CASE = r"(?:[A-Z]{0,5}[a-z]{2,}|No|Is|To|Of|In|On|Up|By|Id|Io|Fs|Db)+[A-Z]{0,5}\d{0,4}"
_WORD_PART = rf"(?:{_CAMEL_CASE}|[A-Z]{{1,15}}\d{{0,4}}|\d+|[0-9a-fA-F]{{12}}|[A-Za-z0-9]{{0,8}})"
_REAL_WORD = rf"{_WORD_PART}(?:[_/=-]{_WORD_PART})*|0000[0-9A-F]{{32}}|(?:[\w-]*=|\d+)/[^\x02]*"
_BEFORE_ID = r"""(?i:(?:id|name|dataset|lfn|file|md5|guid)"\s*:\s*"|(?:checksum|md5|!=)[^\x01"]{0,40})"""

# Most text has none of these signs, and looking for them is far cheaper than cleaning.
_SIGNS = (
    rf"""[@%<"#\\]|{_TOKEN_OPENINGS}|x509up|Principal|-----| --?u|(?i:{_TOKEN_WORDS}|pass[wp]|pwd|cookie|ization:)"""
    rf"|\?(?:[^S]|S[^F]|SF[^N]|SFN[^=]|SFN=\S*[&?])|[^N]=|[^F]N=|(?:{_BEFORE_WORD}){_LONG_WORD}"
)
_URL_SIGNS = ("?", "=", "@", "%", "#", "eyJ", "MDA", "zteos", "x509up")
_MORE_THAN_SFN = rf"[@%#]|{_TOKEN_OPENINGS}|x509up|\?(?:[^S]|S[^F]|SF[^N]|SFN[^=]|SFN=.*[&?]|S?F?N?$)|[^N]=|[^F]N="

# The fields of a record that name its user or hold a credential.
_IDENTITY_KEYS = (
    r"(?i:[\w.-]*(?:user(?:_?name|_?id)?|_dn|_fqan|token|password|secret|mail|authorization|[_-]key)|dn|token_\w+"
    r"|cred_id|CRAB_Id|CRAB_Workflow|app_?info|account|owner|subject|(?:eos\.)?(?:td|ruid|sec[._](?:name|info|grps)))"
)
_STRING = r'"(?:[^"\\]|\\.)*"?'
_STRINGS = rf"\[(?:{_STRING}|[\s,])*\]?"
_IDENTITY_FIELD = rf'("{_IDENTITY_KEYS}"\s*:\s*)(?:{_STRING}|{_STRINGS}|\d+)'
_SINGLE_QUOTED_IDENTITY = rf"""('{_IDENTITY_KEYS}'\s*:\s*')[^']*"""
_SHOVELED_PACKET = r"""("data"\s*:\s*)"[A-Za-z0-9+/=\\]{16,}(?:"|$)"""  # It holds the user's names in base64.
# While an EOS report is cleaned, this stands for its `&`. It ends every value, and no rule takes it for a key's start.
_REPORT_SEPARATOR = "\n\x1f"
_IDENTITY_PAIR = rf"""(\x1f{_IDENTITY_KEYS}=(?:daemon\.)?)[^"\n]*"""  # "daemon" marks a second replica.


def scrub(text: str) -> str:
    """Cleans free text, such as an error message."""
    cleaned = _scrub(text, quote=r'\\?"')
    return f"CASE WHEN {matches_sql(text, _SIGNS)} THEN {cleaned} ELSE {text} END"


def scrub_label(text: str) -> str:
    """Cleans a label that anyone may see. Besides what `scrub` removes, it loses paths and users' datasets."""
    cleaned = replace_sql(_without_dns(f"nfc_normalize({text})"), r"\S*(?:@|%40)\S*", PERSON)
    cleaned = replace_sql(cleaned, r"(^|[\s(\[=:,])[/~]\S+|\S*[/\\]\S*[/\\]\S*|\b(?:user|group)\.\w\S*", rf"\1{PATH}")
    cleaned = replace_sql(cleaned, r"(\w=)[^\s<]+|((?i:bearer|token:?|password:) )\S*\d\S*", rf"\1\2{HIDDEN}")
    cleaned = _without_long_words(_without_credentials(cleaned))
    is_plain = f"regexp_full_match({text}, '[A-Za-z0-9]{{1,19}}(?:[ _-][A-Za-z]{{1,15}}){{0,4}}')"
    return f"CASE WHEN {is_plain} THEN {text} ELSE {cleaned} END"


def clean_url(text: str) -> str:
    """Keeps the scheme, host, port and path of a URL, and SRM's SFN. It also takes a bare path or a file's name."""
    # Unlike in prose, a blank does not end the URL.
    cleaned = replace_sql(text, _USER_AND_PASSWORD, r"\1")
    cleaned = replace_sql(cleaned, r"(?s)(\?)(?:.*[&;])?((?i:SFN)=[^&?]*).*|\?.*", r"\1\2")
    cleaned = replace_sql(cleaned, rf"(?s)(?:{_PARAMETERS}).*|(://[^#]*)#.*|^[^/:]*:[^/]*@", r"\1")
    cleaned = replace_sql(_without_emails(_without_dns(cleaned)), _ENCODED_TOKEN, rf"\1\2{HIDDEN}")
    has_sign = " OR ".join(f"contains({text}, '{sign}')" for sign in _URL_SIGNS)
    return f"CASE WHEN ({has_sign}) AND {matches_sql(text, _MORE_THAN_SFN)} THEN {cleaned} ELSE {text} END"


def without_arguments(text: str) -> str:
    """Cuts off a pipeline's arguments, which can hold secrets."""
    return replace_sql(text, r"(?s)(with arguments|runtimeArgs).*", rf"\1 {HIDDEN}")


def scrub_record(text: str, fields: Mapping[str, Any] | None = None) -> str:
    """Cleans a rejected record or row, which may be cut short or not be JSON at all. Its feed can still read it.

    Given the `fields` of the feed that rejected it, this also empties every text that the feed does not read.
    """
    separated = replace_sql(text, r"&|\\u0026", _REPORT_SEPARATOR)
    is_report = matches_sql(text, r'(?:^|")log=|&fsid=')
    cleaned = replace_sql(without_arguments(f"if({is_report}, {separated}, {text})"), _IDENTITY_PAIR, r"\1")
    cleaned = replace_sql(cleaned, f"{_IDENTITY_FIELD}|{_SHOVELED_PACKET}", r'\1\2""')
    cleaned = replace_sql(cleaned, _SINGLE_QUOTED_IDENTITY, rf"\1{HIDDEN}")
    if fields:
        cleaned = _keep_fields(cleaned, fields)
    # The record's own fields are in plain quotes. Only JSON inside one of its texts has escaped ones.
    return replace_sql(_scrub(cleaned, quote=r'\\"'), _REPORT_SEPARATOR, "&")


def scrub_text(text: str) -> str:
    """Runs `scrub` on one text, such as a line of a log."""
    sql = f"SELECT {scrub('text')} FROM (SELECT $text AS text)"
    return str(db.rows(sql, text=text.encode(errors="replace").decode())[0][0])


def _keep_fields(text: str, fields: Mapping[str, Any]) -> str:
    kinds = dict(_leaf_fields(fields))
    names = "|".join(map(re.escape, kinds))
    maps = "".join(rf'|"{name}"\s*:\s*\{{[^{{}}]*' for name, kind in kinds.items() if kind.startswith("MAP"))
    read = rf'"(?:{names})"\s*:\s*{_STRING}|"data"\s*:\s*"(?:\\")?log={maps}'
    unread = rf'("\s*:\s*)(?:(")(?:[^"\\]|\\.)*|(\[)(?:{_STRING}|[\s,])*)'
    emptied = replace_sql(text, f"({read})|{unread}", r"\1\2\3\4")
    return replace_sql(emptied, rf'(\x1f(?:{names})=)|(\x1f[\w.]+=)[^"\\\n]*', r"\1\2")


def _leaf_fields(fields: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, kind in fields.items():
        if isinstance(kind, Mapping):
            yield from _leaf_fields(kind)
        else:
            yield name, str(kind)


def _scrub(text: str, quote: str) -> str:
    """Applies every rule. `quote` is the pattern of the quotation mark of JSON within the text."""
    # DNs go early, since another rule's mark inside one would hide its end.
    text = _without_credentials(_without_dns(replace_sql(text, _USER_AND_PASSWORD, r"\1")))
    text = replace_sql(replace_sql(text, _QUERY, r"\1\2\3"), _FRAGMENT, r"\1")
    text = replace_sql(_without_emails(text), _PRINCIPAL, rf"\1{PERSON}")
    text = mask_sql(
        text,
        rf"(?i:{_TOKEN_WORDS})(?: is |'?:?[ \t]+|'?:|%20)(?:['(\[]|{quote})?",
        rf"[\w+]{_VALUE}{{5,}}",
        HIDDEN,
        unless=rf"(?:{_LOCATION}|{_CONSTANT}|{_WORDS}|[A-Za-z.]+(?:Exception|Error))[.:!]?",
        unless_after=r"(?i:space ?token:? +\S{0,2})",
    )
    text = mask_sql(
        text,
        rf"""(?:^|[\s(\[{{,;:&?"'])[\w.-]+=(?:'|{quote})?""",
        f"{_VALUE}+",
        HIDDEN,
        unless=rf"(?:{_LOCATION}|{_NUMBER}|{_CONSTANT}|true|false|null)[.:]?",
        unless_after=rf"""\b(?i:{_HARMLESS_KEYS})=(?:'|{quote})?""",
    )
    json_value = rf"{quote}\s*:\s*{quote}"
    text = mask_sql(
        text, json_value, r'[^"\\]+(?:\\/[^"\\]*)*', HIDDEN, unless_after=rf'"(?i:{_HARMLESS_KEYS}){json_value}'
    )
    text = mask_sql(text, r"<[\w:]+>", r'[^<\s"][^<"]*<\\?/', f"{HIDDEN}</", unless_after=rf"<(?i:{_HARMLESS_TAGS})>")
    return _without_long_words(text)


def _without_dns(text: str) -> str:
    return replace_sql(text, _DN, rf"{DN}\1")


def _without_emails(text: str) -> str:
    return mask_sql(text, "", _EMAIL, PERSON, unless=_FILE_WITH_AT)


def _without_credentials(text: str) -> str:
    text = replace_sql(replace_sql(text, _PRIVATE_KEY, HIDDEN), _ENCODED_TOKEN, rf"\1\2{HIDDEN}")
    return replace_sql(text, _PASSWORD, rf"\1{HIDDEN}")


def _without_long_words(text: str) -> str:
    return mask_sql(text, _BEFORE_WORD, _LONG_WORD, HIDDEN, unless=_REAL_WORD, unless_after=_BEFORE_ID)
