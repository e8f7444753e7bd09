"""How collections, sites, statuses and numbers of events may be written. The patterns suit both Python and DuckDB."""

import re

from ..core.parsing import parse_count
from .tables import STATUSES

SUFFIX = "%(select|reject)(Run|EventSequence|ConfigKey|CondAlias|EventId)="
# An index must be able to tell a site from the next one, from a comment and from a file's number.
SITE_FAULTS = {
    r"[,\x00-\x1f\x7f]": "has a comma or a control character: give each site a row of its own",
    r"(^|\s)(#|[0-9]{4,}(\s|$))": "has a word that an index would take for a comment or the number of a file",
}
SQUEEZED_STATUSES = {status.replace(" ", ""): status for status in STATUSES}


def logical(name: str) -> str:
    """A collection's name without the suffixes that pick some of its events."""
    return re.split(SUFFIX, name, maxsplit=1)[0]


def status(text: str) -> str:
    """`backed up` may be written `Backed-Up`, `backed_up` or `backedup`."""
    try:
        return SQUEEZED_STATUSES[re.sub(r"[\s_-]", "", text.lower())]
    except KeyError:
        raise ValueError(f"{text!r} is no status. There are {', '.join(STATUSES)}.") from None


def site(text: str) -> str:
    for pattern, fault in {"^$": "is blank", **SITE_FAULTS}.items():
        if re.search(pattern, text.strip()):
            raise ValueError(f"the site {text!r} {fault}")
    return text.strip()


def event_count(text: str) -> int:
    """100000, 100,000, 1e5 or 100k."""
    scaled = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([kKM])", text.strip())
    if number := parse_count(f"{scaled[1]}e{6 if scaled[2] == 'M' else 3}" if scaled else text):
        return number
    raise ValueError("must be 1 or more")
