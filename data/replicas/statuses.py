"""Changing or removing many replicas at once."""

from dataclasses import dataclass

from ..core.errors import GridboardError
from .matching import Matching
from .tables import BACKED_UP, COLLECTIONS, DELETED, IMPORTED, REPLICAS, SELECTED, STATUSES, Keyed
from .updates import Update

ABSENT = "absent"
# What a replica must be to take a status. So a wide selection cannot claim data that a site never fetched,
# nor take a copy off the disk by asking for it again.
FOLLOWS = {
    SELECTED: (ABSENT, SELECTED, DELETED),
    IMPORTED: (SELECTED, IMPORTED),
    BACKED_UP: (IMPORTED, BACKED_UP),
    DELETED: STATUSES,
}


@dataclass(frozen=True)
class Marking:
    status: str
    site: str
    filesystem: str | None = None
    backup_tcl: str | None = None
    force: bool = False


@dataclass(frozen=True)
class Marked:
    site: str  # as the catalogue spells it
    changed: int
    unchanged: int
    refused: dict[str, int]  # by the status that they keep


def mark(update: Update, which: Matching, marking: Marking) -> Marked:
    site = update.spellings().get(marking.site.lower(), marking.site)
    allowed = [ABSENT, *STATUSES] if marking.force else list(FOLLOWS[marking.status])
    candidates = _at_site(which)
    values = which.values() | {"here": site, "allowed": allowed}
    found = dict(update.rows(f"SELECT was, count(*) FROM ({candidates}) GROUP BY was ORDER BY was", **values))
    rows = f"""
        SELECT collection, $here AS site, $new_status AS status, NULL AS pfn, $new_filesystem AS filesystem,
               $new_tcl AS backup_tcl, true AS own, false AS removed
        FROM ({candidates}) WHERE was IN $allowed"""
    new = {"new_status": marking.status, "new_filesystem": marking.filesystem, "new_tcl": marking.backup_tcl}
    changed = update.upsert(REPLICAS, rows, True, **values, **new)
    refused = {status: count for status, count in found.items() if status not in allowed}
    return Marked(site, changed, sum(found.values()) - sum(refused.values()) - changed, refused)


def remove(update: Update, which: Matching, site: str | None) -> tuple[int, int]:
    """Removes a site's replicas, or with no site the collections and all of theirs. Counts the two kinds."""
    if site:
        here = update.spellings().get(site.lower(), site)
        rows = f"SELECT collection, $here AS site FROM ({_at_site(which)})"
        return 0, erase(update, REPLICAS, rows, here=here, **which.values())
    if which.filesystem:
        raise GridboardError("A file system belongs to a site. Add --site.")
    # The holdings stay as they are until the update ends, so both steps see the same collections.
    matches, values = f"SELECT collection FROM ({which.matches()})", which.values()
    replicas = erase(update, REPLICAS, f"FROM replicas WHERE collection IN ({matches})", **values)
    return erase(update, COLLECTIONS, matches, **values), replicas


def erase(update: Update, table: Keyed, sql: str, /, **values: object) -> int:
    """Removes the rows whose keys the query gives."""
    blanks = ", ".join(f"NULL AS {name}" for name in table.values)
    return update.upsert(table, f"SELECT {table.keys}, {blanks}, true AS removed FROM ({sql})", False, **values)


def _at_site(which: Matching) -> str:
    """The collections that match, each with what it `was` at the site `$here`."""
    return f"""
        SELECT collection, coalesce(status, '{ABSENT}') AS was
        FROM (SELECT collection FROM held WHERE {which.named()} AND {which.described()})
        LEFT JOIN (FROM replicas WHERE site = $here) USING (collection)
        {"WHERE lower(filesystem) IN $filesystem" if which.filesystem else ""}"""
