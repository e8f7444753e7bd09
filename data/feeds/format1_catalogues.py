"""Upgrades what format 1 stored of pipelines and replicas."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from ..core.sql import Sql
from ..pipelines import inventory, merging
from ..pipelines.schema import FRAGMENTS, REGISTRY, RUNS, scan
from ..replicas.catalogue import COLLECTIONS, IMPORTED, REPLICAS, SELECTED, KeyedTable, read_rows, updating, with_tables
from ..replicas.corrections import IS_RUCIO_FILE
from ..store import Transaction
from .privacy import clean_url
from .rucio_dump import find_tape_sites

# A name that was made from a URL kept its query.
_NAME = {"collection": f"if(regexp_matches(collection, '://|^/.*[?]'), {clean_url('collection')}, collection)"}
CLEANING = {
    **dict.fromkeys(("collections", "holdings", "locations"), _NAME),
    "replicas": _NAME | {name: clean_url(name) for name in ("pfn", "filesystem", "backup_tcl")},
}


def take_tape_off_disk(transaction: Transaction) -> None:
    """Corrects the dumps' replicas at the RSEs that format 1 did not know to be tape."""
    rows = f"FROM replicas WHERE status = '{IMPORTED}' AND {IS_RUCIO_FILE}"
    if tape := find_tape_sites(site for (site,) in read_rows(transaction, f"SELECT DISTINCT site {rows}")):
        corrected = f"SELECT * REPLACE ('{SELECTED}' AS status) {rows} AND site IN $tape"
        with updating(transaction):
            REPLICAS.upsert(transaction, with_tables(transaction, corrected, tape=tape))


def _journal_runs(transaction: Transaction, mark: str, _loaded: datetime) -> None:
    runs = scan(RUNS, transaction.paths(RUNS) + transaction.paths(FRAGMENTS))
    merging.JOURNAL.append(transaction, Sql(f"SELECT {merging.AS_REPORT}, 0 AS source FROM $runs", runs=runs), mark)


def _journal_registry(transaction: Transaction, mark: str, _loaded: datetime) -> None:
    entries = scan(REGISTRY, transaction.paths(REGISTRY))
    inventory.JOURNAL.append(transaction, Sql("SELECT *, 0 AS source FROM $entries", entries=entries), mark)


def _journal_catalogue(table: KeyedTable, transaction: Transaction, mark: str, loaded: datetime) -> None:
    """Leaves out of the load what a command changed later. A load's changes count up from its time in microseconds."""
    rows = table.rows(transaction)
    last = int(loaded.timestamp() * 1e6) + 1000 + sum(file.rows for file in transaction.files(table.name))
    for test, own in (("<=", mark), (">", None)):
        part = Sql(f"FROM ($rows) WHERE NOT removed AND change {test} $last", rows=rows, last=last)
        table.journal.append(transaction, table.as_journal_rows(part, True), own)


# For `history.attribute_sole_loads`: the feeds that write each table, and how to journal all of it as one load's.
JOURNALING: dict[tuple[str, ...], Callable[[Transaction, str, datetime], None]] = {
    ("pipeline-logs", "cdap", "runs"): _journal_runs,
    ("pipeline-registry",): _journal_registry,
    ("collections", "rucio", "agc"): partial(_journal_catalogue, COLLECTIONS),
    ("replicas", "rucio", "agc"): partial(_journal_catalogue, REPLICAS),
}
