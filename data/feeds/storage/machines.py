"""SQL for a machine's name, and for the domain or network that stands for a client in the rollups."""

from ...topology.sites import NETWORK_BITS, PRIVATE_DOMAINS, UNKNOWN
from .. import labels

_IPV4 = r"\d+\.\d+\.\d+\.\d+"
_GROUP = "0*([0-9a-f]+)"


def machine(text: str) -> str:
    """A host name or address from any spelling: with a port, in brackets, a URL, or IPv4 written as IPv6."""
    untangled = labels.label(
        f"regexp_extract(lower({text}), '::(?:ffff:)?({_IPV4})', 1)",
        f"regexp_extract(lower({text}), '^[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*')",
        labels.host(text),
    )
    return f"CASE WHEN regexp_full_match({text}, '[a-z0-9][a-z0-9.-]*[a-z0-9]') THEN {text} ELSE {untangled} END"


def endpoint(name: str) -> str:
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
