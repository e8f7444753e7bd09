"""SQL that takes account names and e-mail addresses out of XRootD's and EOS's paths and records."""

from ...core.sql import replace_sql
from ..privacy import scrub, scrub_record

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
