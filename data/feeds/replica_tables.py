"""The tables of collections and of replicas, and the checks of names that all the catalogue's feeds make."""

from collections.abc import Callable, Mapping

from ..core.sql import Sql
from ..replicas import corrections
from ..replicas.catalogue import (
    COLLECTIONS,
    METADATA,
    REPLICA_FIELDS,
    REPLICAS,
    SELECTED,
    STATUSES,
    CatalogueUpdate,
    KeyedTable,
    site_spellings,
    updating,
)
from ..replicas.filter import SITE_FAULTS, SQUEEZED_STATUSES, SUFFIX
from ..store import Transaction, db, loads
from ..store.staged import Outcome, Staged, Target
from .feed import LOAD, TableFeed
from .privacy import clean_url
from .table_spec import ColumnSpec, TableSpec

_MAX_NAME = 2000
_ORDER = "(source::HUGEINT << 64) + place"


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


def catalogue_target(commit: Callable[[CatalogueUpdate, Sql], Outcome]) -> Target:
    """Makes a feed's target. `commit` is given the staged rows, whose `source` and `place` say which came last."""

    def commit_staged(transaction: Transaction, staged: Staged) -> Outcome:
        with updating(transaction, loads.mark_of(staged["all"])) as update:
            return commit(update, db.scan(staged["all"]))

    return Target(commit_staged, withdraw=corrections.withdraw)


def respell_sites(update: CatalogueUpdate, rows: Sql, renamed: Mapping[str, str] | None = None) -> Sql:
    """Gives rows the catalogue's names for their sites: `ral` is the site that it already knows as `RAL`."""
    known = site_spellings(update.transaction)
    written = db.rows(f"SELECT site FROM ($rows) GROUP BY site ORDER BY min({_ORDER})", rows=rows)
    names = {site: (renamed or {}).get(site, site) for (site,) in written}
    sql = """
        SELECT * EXCLUDE (written, spelled) REPLACE (spelled AS site)
        FROM ($rows) JOIN (SELECT unnest($written) AS written, unnest($spelled) AS spelled) ON site = written"""
    spelled = [known.setdefault(name.lower(), name) for name in names.values()]
    return Sql(sql, rows=rows, written=list(names), spelled=spelled)


def load(update: CatalogueUpdate, table: KeyedTable, rows: Sql) -> int:
    """Upserts staged rows. A later row wins, but a blank in it keeps the value."""
    columns = [name for name in table.values if name != "own"]
    # Only the keys that are repeated are grouped: grouping millions of long texts would not fit in memory.
    sql = f"""
        WITH given AS NOT MATERIALIZED ($rows), repeated AS (
            SELECT hash({table.keys}) AS mark FROM given GROUP BY mark HAVING count(*) > 1
        )
        SELECT {table.keys}, {", ".join(columns)}
        FROM given ANTI JOIN repeated ON mark = hash({table.keys})
        UNION ALL
        SELECT {table.keys}, {", ".join(f"arg_max({name}, {_ORDER})" for name in columns)}
        FROM given SEMI JOIN repeated ON mark = hash({table.keys}) GROUP BY {table.keys}"""
    return update.upsert(table, f"SELECT *, true AS own, false AS removed FROM ({sql})", True, rows=rows)


def _target(table: KeyedTable) -> Target:
    def commit(update: CatalogueUpdate, rows: Sql) -> Outcome:
        return Outcome(load(update, table, respell_sites(update, rows) if table is REPLICAS else rows))

    return catalogue_target(commit)


def _spec(table: KeyedTable, columns: dict[str, str], *required: str) -> TableSpec:
    others = (
        ColumnSpec(name, "count" if kind == "BIGINT" else "text", name in required) for name, kind in columns.items()
    )
    return TableSpec(table.name, (*(ColumnSpec(name, required=True) for name in table.key), *others))


_PATHS = ("pfn", "filesystem", "backup_tcl")
_NAME = f"if(contains(collection, '://'), {clean_url('collection')}, collection)"
_COLLECTIONS = rf"""
    SELECT n, {verdict(has_site=False)} AS verdict, n AS place, {_NAME} AS collection,
        {", ".join(name for name in METADATA if name != "kind")},
        regexp_replace(lower(kind), '^non[ _]?pointer$', 'non-pointer') AS kind
    FROM rows"""

_SPELLINGS = {**SQUEEZED_STATUSES, "selectedforimport": SELECTED}
_UNKNOWN = f"WHEN known IS NULL THEN 'status ' || left(status, 40) || ' is none of {', '.join(STATUSES)}'"
_REPLICAS = rf"""
    SELECT n, {verdict(_UNKNOWN)} AS verdict, n AS place, {_NAME} AS collection, site, known AS status,
        {", ".join(f"{clean_url(name)} AS {name}" for name in _PATHS)}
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
