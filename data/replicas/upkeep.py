"""Keeps a site's catalogue: changes statuses, removes rows, and checks it against a listing of files."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ..core.errors import GridboardError
from ..core.sql import Sql
from ..store import Snapshot
from .catalogue import (
    BACKED_UP,
    COLLECTIONS,
    DELETED,
    IMPORTED,
    ON_DISK,
    REPLICAS,
    SELECTED,
    STATUSES,
    CatalogueUpdate,
    read_rows,
    site_spellings,
)
from .filter import CollectionFilter, split_values
from .job_sets import read_text

ABSENT = "absent"
# What a replica must be to take a status. So a wide selection cannot claim data that a site never fetched,
# nor take a copy off the disk by selecting it again.
_MAY_FOLLOW = {
    SELECTED: (ABSENT, SELECTED, DELETED),
    IMPORTED: (SELECTED, IMPORTED),
    BACKED_UP: (IMPORTED, BACKED_UP),
    DELETED: STATUSES,
}


@dataclass(frozen=True)
class StatusChange:
    status: str
    site: str
    filesystem: str | None = None
    backup_tcl: str | None = None
    force: bool = False


@dataclass(frozen=True)
class StatusCounts:
    site: str  # as the catalogue spells it
    changed: int
    unchanged: int
    refused: dict[str, int]  # by the status that they keep


def change_status(update: CatalogueUpdate, which: CollectionFilter, change: StatusChange) -> StatusCounts:
    """Gives the matching collections a status at a site, where their present one allows it."""
    site = site_spellings(update.transaction).get(change.site.lower(), change.site)
    allowed = [ABSENT, *STATUSES] if change.force else list(_MAY_FOLLOW[change.status])
    values = asdict(change) | {"site": site, "allowed": allowed, "candidates": _at_site(which, site)}
    found = dict(
        read_rows(update.transaction, "SELECT was, count(*) FROM ($candidates) GROUP BY 1 ORDER BY 1", **values)
    )
    rows = """
        SELECT collection, $site AS site, $status AS status, NULL AS pfn, $filesystem AS filesystem,
               $backup_tcl AS backup_tcl, true AS own, false AS removed
        FROM ($candidates) WHERE was IN $allowed"""
    changed = update.upsert(REPLICAS, rows, True, **values)
    refused = {status: count for status, count in found.items() if status not in allowed}
    return StatusCounts(site, changed, sum(found.values()) - sum(refused.values()) - changed, refused)


def remove(update: CatalogueUpdate, which: CollectionFilter, site: str | None) -> tuple[int, int]:
    """Removes a site's replicas or, with no site, the collections with all of theirs.

    Returns the numbers of collections and of replicas removed.
    """
    if site:
        site = site_spellings(update.transaction).get(site.lower(), site)
        keys = Sql("SELECT collection, $site AS site FROM ($found)", site=site, found=_at_site(which, site))
        return 0, update.erase(REPLICAS, keys)
    if which.filesystem:
        raise GridboardError("A file system belongs to a site. Add --site.")
    # The holdings stay as they are until the update ends, so both steps see the same collections.
    replicas = update.erase(REPLICAS, "FROM replicas SEMI JOIN ($found) USING (collection)", found=which.matches())
    return update.erase(COLLECTIONS, which.matches()), replicas


def _at_site(which: CollectionFilter, site: str) -> Sql:
    """Selects the collections that match, each with the status that it `was` in at the site."""
    sql = f"""
        SELECT collection, coalesce(status, '{ABSENT}') AS was
        FROM (SELECT collection FROM held WHERE $name AND $metadata)
        LEFT JOIN (FROM replicas WHERE site = $site) USING (collection)
        {"WHERE lower(filesystem) IN $filesystems" if which.filesystem else ""}"""
    tests = {"name": which.name_test(), "metadata": which.metadata_test()}
    return Sql(sql, site=site, filesystems=split_values(which.filesystem), **tests)


@dataclass(frozen=True)
class Differences:
    expected: int
    files: int
    missing: list[tuple[str, str]]  # a collection, and where it should be
    unlisted: list[tuple[str, str | None]]  # a file, and the status that its replica has if it has one


def _bare_path(path: str) -> str:
    """Returns SQL for a path without its server, doubled or outer slashes, and a leading `./`."""
    path = rf"regexp_replace(regexp_replace({path}, '^([a-zA-Z]+://[^/]*(/[^?]*\?SFN=)?|\./)', ''), '//+', '/', 'g')"
    return f"trim({path}, '/')"


def _under_prefix(path: str) -> str:
    bare, prefix = _bare_path(path), f"({_bare_path('$prefix')} || '/')"
    return f"CASE WHEN starts_with({bare}, {prefix}) THEN ({bare})[length({prefix}) + 1 :] ELSE {bare} END"


_CHECK_SQL = rf"""
    WITH listed AS MATERIALIZED (
        -- A collection is one file, or several such as NAME.01.root and NAME.02E.root.
        SELECT file, path, regexp_replace(path, '\.[0-9]{{2}}[A-Za-z]*\.root$', '') AS stem
        FROM (SELECT DISTINCT file, {_under_prefix("file")} AS path FROM listing)
    ), catalogued AS MATERIALIZED (
        SELECT collection, status, coalesce(pfn, collection) AS place, {_under_prefix("place")} AS path,
               {ON_DISK} AND ($anywhere OR lower(filesystem) IN $filesystems::VARCHAR[]) AS expected
        FROM replicas WHERE lower(site) = lower($site)
    ), names AS (
        SELECT file, unnest([path, stem]) AS path FROM listed
    )
    SELECT 'missing' AS kind, collection AS name, place AS detail
    FROM catalogued ANTI JOIN names USING (path) WHERE expected
    UNION ALL
    SELECT 'unlisted', file, min(status) FROM names LEFT JOIN catalogued USING (path)
    GROUP BY file HAVING NOT coalesce(bool_or({ON_DISK}), false)
    UNION ALL
    SELECT 'counts', (count(*) FILTER (expected))::VARCHAR, count(*)::VARCHAR FROM catalogued
    ORDER BY ALL"""


def check_listing(snapshot: Snapshot, site: str, listing: Path, prefix: str, filesystems: Sequence[str]) -> Differences:
    """Compares a site's replicas with a listing of the files that it really has."""
    lines = pc.utf8_trim(pa.array(read_text(listing).split("\n"), pa.string()), ' \t\r"\u00a0')
    files = lines.filter(pc.invert(pc.match_substring_regex(lines, "^(#|$)|/$")))
    covered = [name.lower() for name in filesystems]
    values = {"site": site, "prefix": prefix, "filesystems": covered, "anywhere": not covered}
    (_, expected, known), *rows = read_rows(snapshot, _CHECK_SQL, listing=pa.table({"file": files}), **values)
    if not int(known):
        raise GridboardError(f"The catalogue has no replica at the site {site}.")
    return Differences(
        int(expected),
        len(files.unique()),
        [(name, detail) for kind, name, detail in rows if kind == "missing"],
        [(name, detail) for kind, name, detail in rows if kind == "unlisted"],
    )
