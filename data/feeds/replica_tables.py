"""The tables of collections and of replicas, and the checks of names that all the catalogue's feeds make."""

from collections.abc import Mapping

from ..replicas.catalogue import (
    COLLECTIONS,
    METADATA,
    REPLICA_FIELDS,
    REPLICAS,
    SELECTED,
    STATUSES,
    CatalogueUpdate,
    KeyedTable,
    read_rows,
    site_spellings,
    updating,
)
from ..replicas.filter import SITE_FAULTS, SQUEEZED_STATUSES, SUFFIX
from ..store import Transaction, db
from ..store.staged import Outcome, Staged, Target
from .feed import LOAD, TableFeed
from .table_spec import Column, TableSpec

_MAX_NAME = 2000
STAGED = db.parquet("staged")  # its rows have `source` and `place`, which say which came last


def verdict(*faults: str, has_site: bool = True) -> str:
    """Returns SQL for a row's verdict. `faults` are further `WHEN ... THEN ...` clauses, which come first."""
    sites = (f"WHEN regexp_matches(site, '{pattern}') THEN 'site {fault}'" for pattern, fault in SITE_FAULTS.items())
    return rf"""
        CASE {" ".join(faults)}
            WHEN length(collection) > {_MAX_NAME} THEN 'collection is over {_MAX_NAME:,} characters long'
            WHEN regexp_matches(collection, '[\x00-\x1f\x7f]') THEN 'collection has a line break or control character'
            WHEN contains(collection, '%') AND regexp_matches(collection, '{SUFFIX}')
                THEN 'collection ends in a %select or %reject suffix: give the name alone'
            {" ".join(sites) if has_site else ""}
            ELSE '{LOAD}'
        END"""


def blanks(table: KeyedTable, *given: str) -> str:
    """Returns SQL for the columns of which an input says nothing."""
    return ", ".join(f"NULL AS {name}" for name in table.values if name not in (*given, "own"))


def load(
    update: CatalogueUpdate, table: KeyedTable, sql: str, staged: Staged, sites: Mapping[str, str] | None = None
) -> int:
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


def _spellings(update: CatalogueUpdate, sql: str, staged: Staged, renamed: Mapping[str, str]) -> dict[str, str]:
    """Returns the catalogue's name for each staged site: `ral` is the site that it already knows as `RAL`."""
    known = site_spellings(update.transaction)
    first_seen = f"SELECT site FROM ({sql}) GROUP BY site ORDER BY min((source::HUGEINT << 64) + place)"
    sites = read_rows(update.transaction, first_seen, staged=staged["all"])
    names = {site: renamed.get(site.lower(), site) for (site,) in sites}
    return {written: known.setdefault(name.lower(), name) for written, name in names.items()}


def _target(table: KeyedTable) -> Target:
    def commit(transaction: Transaction, staged: Staged) -> Outcome:
        with updating(transaction) as update:
            return Outcome(load(update, table, f"FROM {STAGED}", staged))

    return Target(commit)


def _spec(table: KeyedTable, columns: dict[str, str], *required: str) -> TableSpec:
    others = (Column(name, "count" if kind == "BIGINT" else "text", name in required) for name, kind in columns.items())
    return TableSpec(table.name, (*(Column(name, required=True) for name in table.key), *others))


_COLLECTIONS = rf"""
    SELECT n, {verdict(has_site=False)} AS verdict, n AS place, collection,
        {", ".join(name for name in METADATA if name != "kind")},
        regexp_replace(lower(kind), '^non[ _]?pointer$', 'non-pointer') AS kind
    FROM rows"""

_SPELLINGS = {**SQUEEZED_STATUSES, "selectedforimport": SELECTED}
_UNKNOWN = f"WHEN known IS NULL THEN 'status ' || left(status, 40) || ' is none of {', '.join(STATUSES)}'"
_REPLICAS = rf"""
    SELECT n, {verdict(_UNKNOWN)} AS verdict, n AS place,
        collection, site, known AS status, pfn, filesystem, backup_tcl
    FROM (
        SELECT *, CASE WHEN status IN {STATUSES} THEN status ELSE
            CASE regexp_replace(lower(status), '[\s_-]', '', 'g')
                {" ".join(f"WHEN '{squeezed}' THEN '{status}'" for squeezed, status in _SPELLINGS.items())}
            END
        END AS known
        FROM rows
    )"""

FEEDS = (
    TableFeed("collections", _target(COLLECTIONS), _spec(COLLECTIONS, METADATA, "stream", "events"), _COLLECTIONS),
    TableFeed("replicas", _target(REPLICAS), _spec(REPLICAS, REPLICA_FIELDS, "status"), _REPLICAS),
)
