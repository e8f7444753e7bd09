"""SQL that spells labels one way, whichever feed they come from."""

from ..topology.sites import UNKNOWN
from .privacy import scrub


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
