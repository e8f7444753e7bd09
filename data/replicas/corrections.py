"""Takes rows back out of the catalogue: those that a newer dump no longer lists, and those of a withdrawn load."""

from math import ceil

from ..core.sql import Sql
from ..store import Transaction, db
from ..store.staged import Withdrawn
from .catalogue import COLLECTIONS, REPLICAS, CatalogueUpdate, KeyedTable, last_change, updating, with_tables

_STEP_ROWS = 2_000_000  # of a journal, to be grouped at once within DuckDB's memory limit
# A dump speaks only of Rucio's files, whose names are scope:name.
IS_RUCIO_FILE = "regexp_matches(collection, '^[^/:]+:')"
# In the journal of replicas, a row with no name says that a dump of its site follows.
_IS_DUMP = "collection = ''"
_DUMPS = f"""
    SELECT site, max(sequence) AS dumped, arg_max_null(loads, sequence) AS loads
    $journal WHERE {_IS_DUMP} GROUP BY site"""


def remove_unlisted(update: CatalogueUpdate, dump: Sql) -> int:
    """Removes the replicas at a dump's sites that it does not list, and returns how many. Call it before loading it."""
    transaction, journal = update.transaction, REPLICAS.journal
    sites = {site for (site,) in db.rows("SELECT DISTINCT site FROM ($dump)", dump=dump)}
    if update.mark and journal.exists(transaction):
        # A large load is committed in steps, and a later step only has more parts of the same dump.
        latest = db.rows(_DUMPS, journal=journal.rows(transaction))
        sites -= {site for site, _, mark in latest if mark == update.mark}
    named = Sql("SELECT '' AS collection, unnest($sites::VARCHAR[]) AS site", sites=sorted(sites))
    update.record(REPLICAS, REPLICAS.tombstones(named), True)
    sql = f"""
        FROM replicas SEMI JOIN ($named) USING (site) ANTI JOIN ($dump) USING (collection, site)
        WHERE {IS_RUCIO_FILE}"""
    return REPLICAS.upsert(transaction, with_tables(transaction, REPLICAS.tombstones(Sql(sql, named=named, dump=dump))))


def withdraw(transaction: Transaction, load: str) -> Withdrawn:
    """Gives the rows that a load delivered the values that they would have without it."""
    result = Withdrawn()
    with updating(transaction):
        for table in (COLLECTIONS, REPLICAS):
            steps = ceil(table.journal.size(transaction) / _STEP_ROWS)
            if own := table.journal.remove(transaction, load):
                result.add(_recompute(transaction, table, own, steps))
    return result


def _recompute(transaction: Transaction, table: KeyedTable, own: Sql, steps: int) -> Withdrawn:
    before, nothing = last_change(transaction), Sql("FROM ($own LIMIT 0)", own=own)
    others = table.journal.rows(transaction) if table.journal.exists(transaction) else nothing
    for step in range(steps):
        table.upsert(transaction, Sql(_fold_sql(table), own=own, journal=others, steps=steps, step=step))
    counts = f"""
        SELECT count(*) FILTER (change > $before AND removed),
               count(*) FILTER (change <= $before AND NOT removed AND is_own),
               count(*) FILTER (change > $before AND NOT removed)
        FROM ($rows) LEFT JOIN (SELECT DISTINCT {table.keys}, true AS is_own FROM ($own)) USING ({table.keys})"""
    return Withdrawn(*db.rows(counts, rows=table.rows(transaction), own=own, before=before)[0])


def _fold_sql(table: KeyedTable) -> str:
    """Returns SQL for what the journal says of the keys in `$own`: each column's last value since the row was whole."""
    values = {name: f"arg_max({name}, sequence)" for name in table.values}
    affected, dumps, is_unlisted = f"SELECT {table.keys} FROM ($own)", "", "false"
    if table is REPLICAS:
        affected += f" UNION SELECT {table.keys} $journal WHERE site IN (SELECT site FROM ($own) WHERE {_IS_DUMP})"
        dumps = f"LEFT JOIN ({_DUMPS}) USING (site)"
        is_unlisted = f"coalesce(sequence < dumped AND {IS_RUCIO_FILE}, false)"
    else:  # Only a dump gives no stream, and it leaves out the scope while another load gives one.
        values["stream"] = f"coalesce({values['stream']}, nullif(regexp_extract(collection, '^([^/:]+):', 1), ''))"
    return f"""
        WITH affected AS (
            SELECT DISTINCT * FROM ({affected}) WHERE hash(collection) % $steps = $step
        ), current AS (
            $journal SEMI JOIN affected USING ({table.keys})
            QUALIFY sequence >= coalesce(max(sequence) FILTER (is_whole) OVER (PARTITION BY {table.keys}), 0)
        ), folded AS (
            SELECT {table.keys}, {", ".join(f"{value} AS {name}" for name, value in values.items())},
                   arg_max(removed, sequence) AS removed, max(sequence) AS sequence
            FROM current GROUP BY {table.keys}
        )
        SELECT {table.keys}, {", ".join(values)}, coalesce(removed, true) OR {is_unlisted} AS removed
        FROM affected LEFT JOIN folded USING ({table.keys}) {dumps}"""
