"""What the catalogue's feeds share: which names are allowed, and how a key that is loaded again is updated."""

from collections.abc import Mapping

from ...replicas.names import SITE_FAULTS, SUFFIX
from ...replicas.tables import REPLICAS, Keyed
from ...replicas.updates import Update
from ...store import db
from ...store.staged import Staged
from ..feed import LOAD

LONGEST_NAME = 2000
STAGED = db.parquet("staged")  # its rows have `source` and `place`, which say which came last


def verdict(*faults: str, has_site: bool = True) -> str:
    """SQL for a row's verdict. `faults` are further `WHEN ... THEN ...` clauses, which come first."""
    sites = (f"WHEN regexp_matches(site, '{pattern}') THEN 'site {fault}'" for pattern, fault in SITE_FAULTS.items())
    return rf"""
        CASE {" ".join(faults)}
            WHEN length(collection) > {LONGEST_NAME} THEN 'collection is over {LONGEST_NAME:,} characters long'
            WHEN regexp_matches(collection, '[\x00-\x1f\x7f]') THEN 'collection has a line break or control character'
            WHEN contains(collection, '%') AND regexp_matches(collection, '{SUFFIX}')
                THEN 'collection ends in a %select or %reject suffix: give the name alone'
            {" ".join(sites) if has_site else ""}
            ELSE '{LOAD}'
        END"""


def blanks(table: Keyed, *given: str) -> str:
    """SQL for the columns of which an input says nothing."""
    return ", ".join(f"NULL AS {name}" for name in table.values if name not in (*given, "own"))


def load(update: Update, table: Keyed, sql: str, staged: Staged, sites: Mapping[str, str] | None = None) -> int:
    """Upserts the rows that `sql` makes of the staged ones. A later row wins, but a blank in it keeps the value.

    `sites` renames sites, by their name in lower case.
    """
    values: dict[str, object] = {"staged": staged["all"]}
    columns = [name for name in table.values if name != "own"]
    if table is REPLICAS:
        spellings = _spellings(update, sql, staged, sites or {})
        values |= {"written": list(spellings), "spelled": list(spellings.values())}
        sql = f"""
            SELECT * EXCLUDE (written, spelled) REPLACE (spelled AS site)
            FROM ({sql}) JOIN (SELECT unnest($written) AS written, unnest($spelled) AS spelled) ON site = written"""
    # Only the keys that are repeated are grouped: grouping millions of long texts would not fit in memory.
    rows = f"""
        WITH given AS NOT MATERIALIZED ({sql}), repeated AS (
            SELECT hash({table.keys}) AS mark FROM given GROUP BY mark HAVING count(*) > 1
        )
        SELECT {table.keys}, {", ".join(columns)}
        FROM given ANTI JOIN repeated ON mark = hash({table.keys})
        UNION ALL
        SELECT {table.keys}, {", ".join(f"arg_max({name}, (source::HUGEINT << 64) + place)" for name in columns)}
        FROM given SEMI JOIN repeated ON mark = hash({table.keys}) GROUP BY {table.keys}"""
    return update.upsert(table, f"SELECT *, true AS own, false AS removed FROM ({rows})", True, **values)


def _spellings(update: Update, sql: str, staged: Staged, renamed: Mapping[str, str]) -> dict[str, str]:
    """`ral` is the site that the catalogue already knows as `RAL`."""
    known = update.spellings()
    first_seen = f"SELECT site FROM ({sql}) GROUP BY site ORDER BY min((source::HUGEINT << 64) + place)"
    names = {site: renamed.get(site.lower(), site) for (site,) in update.rows(first_seen, staged=staged["all"])}
    return {written: known.setdefault(name.lower(), name) for written, name in names.items()}
