"""SQL that spells labels one way, whichever feed they come from."""

from ..topology.sites import NETWORK_BITS, PRIVATE_DOMAINS, UNKNOWN
from .privacy import scrub

_IPV4 = r"\d+\.\d+\.\d+\.\d+"
_GROUP = "0*([0-9a-f]+)"


def label(*candidates: str) -> str:
    """The first that is not blank."""
    filled = ", ".join(f"nullif(trim({text}), '')" for text in candidates)
    return f"coalesce({filled}, '{UNKNOWN}')"


def activity(*candidates: str) -> str:
    """Users write this label themselves, so it can hold anything."""
    return label(*map(scrub, candidates))


def vo(text: str) -> str:
    return f"lower(split_part(ltrim(trim({text}), '/'), '/', 1))"


def host(text: str) -> str:
    """The host of a URL, or of a bare `host:port`. An IPv6 address loses its brackets."""
    pattern = r"^\s*(?:[^/]*://)?(?:[^/@]*@)?(\[[^\]]*|[^/:?#\s]*)"
    return f"lower(trim(regexp_extract({text}, '{pattern}', 1), '[.'))"


def instance(text: str) -> str:
    """A host name loses its scheme and port; an alias such as FTS-MIT stays as it is."""
    return f"CASE WHEN contains({text}, '.') OR contains({text}, '://') THEN {host(text)} ELSE {text} END"


def machine(text: str) -> str:
    """A host name or address from any spelling: with a port, in brackets, a URL, or IPv4 written as IPv6."""
    untangled = label(
        f"regexp_extract(lower({text}), '::(?:ffff:)?({_IPV4})', 1)",
        f"regexp_extract(lower({text}), '^[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*')",
        host(text),
    )
    return f"CASE WHEN regexp_full_match({text}, '[a-z0-9][a-z0-9.-]*[a-z0-9]') THEN {text} ELSE {untangled} END"


def client_endpoint(name: str) -> str:
    """A name without its first label, or an address's network. A short name says nothing of its place."""
    return rf"""CASE
        WHEN contains({name}, ':') THEN {_ipv6_network(name)}
        WHEN NOT contains({name}, '.') THEN '{UNKNOWN}'
        WHEN regexp_full_match({name}, '{_IPV4}') THEN regexp_replace({name}, '\d+$', '0/{NETWORK_BITS[4]}')
        ELSE regexp_replace({name}, '^[^.]*\.(?:\d+\.)*([^.]*\..*|(?:{"|".join(PRIVATE_DOMAINS)})$)', '\1')
    END"""


def _ipv6_network(address: str) -> str:
    """DuckDB's own address type is an extension that would have to be downloaded."""
    zeros = f"8 - len(regexp_extract_all({address}, '[^:]+'))"
    whole = f"trim(replace({address}, '::', ':' || repeat('0:', {zeros})), ':')"
    first_half = rf"regexp_replace({whole}, '^{':'.join([_GROUP] * 4)}:.*', '\1:\2:\3:\4')"
    return f"regexp_replace({first_half}, '(:0)+$', '') || '::/{NETWORK_BITS[6]}'"
