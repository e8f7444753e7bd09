"""Comparing a site's replicas with a listing of the files that it really has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ..core.errors import GridboardError
from ..store import Snapshot
from .catalogue import Catalogue
from .jobsets import read_text
from .tables import ON_DISK


@dataclass(frozen=True)
class Differences:
    expected: int
    files: int
    missing: list[tuple[str, str]]  # a collection, and where it should be
    unlisted: list[tuple[str, str | None]]  # a file, and the status that its replica has if it has one


def _bare(path: str) -> str:
    """Without the server, doubled or outer slashes, a leading `./`, and the prefix."""
    path = rf"regexp_replace(regexp_replace({path}, '^([a-zA-Z]+://[^/]*(/[^?]*\?SFN=)?|\./)', ''), '//+', '/', 'g')"
    return f"trim({path}, '/')"


def _under_prefix(path: str) -> str:
    bare, prefix = _bare(path), f"({_bare('$prefix')} || '/')"
    return f"CASE WHEN starts_with({bare}, {prefix}) THEN ({bare})[length({prefix}) + 1 :] ELSE {bare} END"


_SQL = rf"""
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


def compare(snapshot: Snapshot, site: str, listing: Path, prefix: str, filesystems: Sequence[str]) -> Differences:
    lines = pc.utf8_trim(pa.array(read_text(listing).split("\n"), pa.string()), ' \t\r"\u00a0')
    files = lines.filter(pc.invert(pc.match_substring_regex(lines, "^(#|$)|/$")))
    covered = [name.lower() for name in filesystems]
    values = {"site": site, "prefix": prefix, "filesystems": covered, "anywhere": not covered}
    (_, expected, known), *rows = Catalogue(snapshot).rows(_SQL, listing=pa.table({"file": files}), **values)
    if not int(known):
        raise GridboardError(f"The catalogue has no replica at the site {site}.")
    return Differences(
        int(expected),
        len(files.unique()),
        [(name, detail) for kind, name, detail in rows if kind == "missing"],
        [(name, detail) for kind, name, detail in rows if kind == "unlisted"],
    )
