"""SQL that spells each label one way, whichever feed it comes from.

Labels are public, so each function here also keeps people's names and credentials out of its result. Most have a
cheap test for the usual spelling, and do their real work only on the few rows that fail it.
"""

from ..core.sql import extract_sql, let_sql, matches_sql, replace_sql
from ..topology.sites import NETWORK_BITS, PRIVATE_DOMAINS, UNKNOWN
from .privacy import HIDDEN, PERSON, scrub_label

IPV4 = r"\d+\.\d+\.\d+\.\d+"
_PLAIN_HOST = r"[a-z0-9-]+(?:\.[a-z0-9-]+)*"
# FTS reports a token's issuer as the VO when the token names no group. These are the names that issuers have.
_ISSUERS = (
    r"([a-z0-9]+)-auth\.[a-z0-9.-]+",  # atlas-auth.cern.ch
    r"iam-([a-z0-9]+)\.[a-z0-9.-]+",  # iam-escape.cloud.cnaf.infn.it
    r"(wlcg)\.cloud\.cnaf\.infn\.it",
    r"cilogon\.org/([a-z0-9]+)",
)
# An e-mail address, or a part of a certificate's name.
_PERSONAL = r"(?i:\S(?:@|%40)\S|\b(?:CN|DC|C|O|OU|UID|emailAddress) ?(?:=|%3D))"
_TOKEN_METHODS = "'oauth2', 'token', 'ztn', 'scitokens', 'macaroon'"
_CERTIFICATE_METHODS = "'certificate', 'gsi', 'x509'"


def label(*candidates: str) -> str:
    """Returns the first candidate that is not blank, else `unknown`."""
    filled = ", ".join(f"nullif(trim({text}), '')" for text in candidates)
    return f"coalesce({filled}, '{UNKNOWN}')"


def code(text: str) -> str:
    """Returns a short name such as an RSE's or a job's id, or NULL for text that does not look like one."""
    return rf"CASE WHEN strlen({text}) <= 80 AND regexp_full_match({text}, '[\w.:-]+') THEN {text} END"


def data_name(text: str) -> str:
    """Returns the name of a file or dataset, or NULL if it has a character that Rucio does not allow in one."""
    return rf"CASE WHEN regexp_full_match({text}, '[\w.:/#+-]+') THEN {text} END"


def activity(text: str) -> str:
    """Returns an activity, or `unknown`. Users write this label themselves, so it can hold anything."""
    return label(scrub_label(text))


def vo(text: str) -> str:
    """Returns a VO in lower case and without its group. An issuer gives its VO, and a person is masked."""
    issuer = f"^(?:{'|'.join(_ISSUERS)})(?::\\d+)?(?:/.*)?$"
    bare = replace_sql(f"lower(trim(nfc_normalize({text})))", "^(?:https?://|/+)", "")
    bare = replace_sql(bare, issuer, r"\1\2\3\4")
    name = f"split_part({bare}, '/', 1)"
    # For a certificate without a VO, FTS makes one up from its DN: JaneDoe@example.org.
    masked = f"if({matches_sql('vo_name', _PERSONAL + '|.{65}')}, '{PERSON}', vo_name)"
    return (
        f"CASE WHEN regexp_full_match({text}, '[a-z]{{0,20}}') THEN {text} ELSE {let_sql('vo_name', name, masked)} END"
    )


def instance(text: str) -> str:
    """Returns a service's bare host name. An alias such as FTS-MIT stays as it is."""
    return f"""CASE
        WHEN regexp_full_match({text}, '{_PLAIN_HOST}') THEN {text}
        WHEN {matches_sql(text, "[.@]|://")} THEN {_written_host(text)}
        WHEN {matches_sql(text, "[=%]|(?i:bearer )|.{65}")} THEN '{HIDDEN}'
        ELSE trim({text})
    END"""


def site(text: str) -> str:
    """Returns a site's name as a table gives it, or `unknown`. A URL gives its host, and a person is masked."""
    return label(f"""CASE
        WHEN NOT {matches_sql(text, "[@=]|://")} THEN {text}
        WHEN contains({text}, '://') THEN {_written_host(text)}
        WHEN {matches_sql(text, _PERSONAL)} THEN '{PERSON}'
        ELSE {text}
    END""")


def protocol(scheme: str) -> str:
    """Returns a URL's scheme in lower case, or NULL. XRootD's two names for its protocol both give `root`."""
    name = replace_sql(f"lower(trim({scheme}))", "^xroot", "root")
    return f"""CASE
        WHEN {scheme} IN ('davs', 'https', 'root', 'srm', 'gsiftp') THEN {scheme}
        WHEN regexp_full_match({scheme}, ' *[A-Za-z][A-Za-z0-9+]{{1,11}} *') THEN {name}
    END"""


def auth(method: str) -> str:
    """Returns `token` or `certificate` for a method of authentication, and NULL for any other."""
    return f"""CASE
        WHEN lower({method}) IN ({_CERTIFICATE_METHODS}) THEN 'certificate'
        WHEN lower({method}) IN ({_TOKEN_METHODS}) THEN 'token'
    END"""


def media(text: str) -> str:
    """Returns `disk`, `tape` or NULL."""
    return f"CASE lower({text}) WHEN 'disk' THEN 'disk' WHEN 'tape' THEN 'tape' END"


def ip_version(name: str) -> str:
    """Returns `4` or `6` for an address that `host` gave, and NULL for a name."""
    return f"CASE WHEN contains({name}, ':') THEN '6' WHEN regexp_full_match({name}, '{IPV4}') THEN '4' END"


def host(text: str) -> str:
    """Returns the host of a URL, of `host:port`, or of a bare name or address, in lower case.

    An IPv6 address gets its shortest form (RFC 5952), without brackets. One that wraps an IPv4 address gives that.
    """
    bare_ipv6 = f"nullif(regexp_extract(lower({text}), '^\\s*([0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)', 1), '')"
    canonical = f"CASE WHEN contains(written, ':') THEN {_canonical_ipv6('written')} ELSE written END"
    return f"""CASE
        WHEN regexp_full_match({text}, '{_PLAIN_HOST}') THEN {text}
        ELSE {let_sql("written", f"coalesce({bare_ipv6}, {_written_host(text)})", canonical)}
    END"""


def url_host(url: str, fallback: str) -> str:
    """Returns the `host` of a URL, or of `fallback` where the URL has none. It is quick on plain URLs."""
    plain = extract_sql(url, rf"^[a-z0-9]+://({_PLAIN_HOST})(?::\d+)?/")
    text = f"if({matches_sql(url, '^ *[^ /][^/]*(://[^/]|/[^/]|$)')}, {url}, {fallback})"
    return f"coalesce({plain}, {let_sql('text', text, label(host('text')))})"


def client_endpoint(name: str) -> str:
    """Returns a client's domain, or its address's network. A name of one label does not say where it is."""
    network = replace_sql(_all_groups(name), "^:((?:[^:]+:){3}[^:]+):.*", r"\1")
    return rf"""CASE
        WHEN contains({name}, ':') THEN regexp_replace({network}, '(:0)+$', '') || '::/{NETWORK_BITS[6]}'
        WHEN NOT contains({name}, '.') THEN '{UNKNOWN}'
        WHEN regexp_full_match({name}, '{IPV4}') THEN regexp_replace({name}, '\d+$', '0/{NETWORK_BITS[4]}')
        ELSE regexp_replace({name}, '^[^.]*\.(?:\d+\.)*([^.]*\..*|(?:{"|".join(PRIVATE_DOMAINS)})$)', '\1')
    END"""


def _written_host(text: str) -> str:
    pattern = r"^\s*(?:[^/]*://)?(?:[^/@]*@)?(\[[^\]]*|[^/:?#\s]*)"
    return f"lower(trim(regexp_extract({text}, '{pattern}', 1), '[.'))"


def _all_groups(address: str) -> str:
    """Writes out the zeros that `::` stands for, with a colon before and after each of the eight groups."""
    zeros = f"8 - len(regexp_extract_all({address}, '[^:]+'))"
    return f"':' || trim(replace({address}, '::', ':' || repeat('0:', {zeros})), ':') || ':'"


def _canonical_ipv6(address: str) -> str:
    """Does by text what DuckDB's address type would do: that is an extension, which would have to be downloaded."""
    unpadded = replace_sql(f"split_part({address}, '%', 1)", "(^|:)0+([0-9a-f])", r"\1\2")
    high, low = (f"('0x' || split_part(whole, ':', {place}))::INTEGER" for place in (8, 9))
    longest_zeros = "coalesce(list_max(regexp_extract_all(whole, ':(?:0:){2,}')), '::')"
    shortest = replace_sql(
        f"regexp_replace(whole, {longest_zeros}, '::')", "^:([^:].*[^:]):$|^:([^:])|([^:]):$", r"\1\2\3"
    )
    canonical = f"""CASE
        WHEN regexp_full_match(whole, '[0:]*(ffff:)?{IPV4}:') THEN regexp_extract(whole, '{IPV4}')
        WHEN regexp_full_match(whole, '(:0){{5}}:ffff(:[0-9a-f]{{1,4}}){{2}}:')
            THEN concat_ws('.', {high} // 256, {high} % 256, {low} // 256, {low} % 256)
        ELSE {shortest}
    END"""
    return let_sql("whole", let_sql("unpadded", unpadded, _all_groups("unpadded")), canonical)
