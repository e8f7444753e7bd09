"""Dropping old raw records. The figures stay, and single attempts go."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ...core import clock
from ...core.clock import DAY, Window, merged
from ...core.errors import GridboardError, StoreError
from ...core.sql import Sql
from ...rollup.fields import scan
from ...rollup.spec import FactTable, partition_name
from ...store import File, Snapshot, Store, Transaction, checksums, db
from .. import overlaps, samples
from ..schema import (
    COUNTS,
    ERROR_COUNTS,
    LONGEST_SPAN,
    RATE,
    RATE_COUNTS,
    RAW,
    RECORD,
    RECORD_SUMS,
    SPAN,
    SUPERSEDED_VERSIONS,
    prorated_sql,
)
from . import frozen, rollups

# Any less, and a long transfer that ends now could touch a frozen day and be rejected.
YOUNGEST = LONGEST_SPAN
RESERVE = "reserve"  # a file in the store's folder, which `prune` deletes to have room on a full disk
_MIN_RESERVE_BYTES = 1 << 20


@dataclass(frozen=True)
class Pruned:
    days: list[str]
    records: int
    bytes: int


def keep_reserve(snapshot: Snapshot) -> None:
    """Holds room for pruning one day: two manifests and the day's fingerprints."""
    files = sum(len(files) for table in snapshot.tables.values() for files in table.values())
    rows = max((sum(file.rows for file in day) for day in snapshot.tables.get(RAW, {}).values()), default=0)
    needed, path = 500 * files + 4 * rows, snapshot.root / RESERVE
    if not path.exists() or path.stat().st_size < needed:
        # Random bytes take their room on a file system that compresses, too. Twice the need makes this rare.
        path.write_bytes(os.urandom(max(2 * needed, _MIN_RESERVE_BYTES)))


def find_prunable(snapshot: Snapshot, older_than: timedelta) -> Pruned:
    """Returns the UTC days that ended at least that long ago, and what they hold."""
    if older_than < YOUNGEST:
        raise GridboardError(f"Raw records are kept for at least {YOUNGEST.days} days, as long as a transfer can last.")
    first_kept = partition_name(DAY, clock.now() - older_than)
    days = sorted(day for day in snapshot.tables.get(RAW, ()) if day < first_kept)
    paths = map(Path, snapshot.partition_paths(RAW, *days))
    rows = sum(file.rows for day in days for file in snapshot.partition(RAW, day))
    return Pruned(days, rows, sum(path.stat().st_size for path in paths if path.exists()))


def prune(store: Store, older_than: timedelta) -> Pruned:
    """Deletes the records of old days, once their rollups are known to be right.

    It takes no turn as writer when there is nothing to do, so it may be called often. On a full disk the reserve has
    room for one day only, so the days go in growing steps, each of which frees room for the next.
    """
    pruned, done = find_prunable(store.snapshot(), older_than), 0
    if not pruned.days:
        return pruned
    (store.root / RESERVE).unlink(missing_ok=True)
    try:
        while days := pruned.days[done : 2 * done + 1]:
            with store.transaction() as transaction:
                transaction.delete_retired(grace_seconds=0)  # A query that loses a file starts again.
                _prune_days(transaction, days)
            done += len(days)
        store.sweep(grace_seconds=0)
    finally:
        with suppress(OSError):  # The disk is still full, and the next load tries again.
            keep_reserve(store.snapshot())
    return pruned


def _prune_days(transaction: Transaction, days: list[str]) -> None:
    # A span reaches back into the days before, whose bytes depend on these records too.
    spans = [DAY.widen(file.span) for day in days for file in transaction.partition(RAW, day) if file.span]
    windows = merged(sorted(spans))
    freezing = merged([day for window in windows for day in DAY.cut(window) if not _is_frozen(transaction, day)])
    checksums.verify(transaction, transaction.files(RAW, *windows) if windows else ())
    if any(transaction.paths(table.head, window) for table in _TOTALS for window in freezing):
        rollups.fold(transaction)
    if any(_find_fault(transaction, window) for window in freezing):
        rollups.rebuild(transaction)
        if fault := next(filter(None, (_find_fault(transaction, window) for window in freezing)), None):
            raise StoreError(f"{fault}, so these records were not pruned. `gridboard doctor --deep` gives the cure.")
    samples.store_missing(transaction, days)
    _fix_twins(transaction, freezing)
    frozen.freeze(transaction, windows)
    for day, files in zip(days, transaction.map(_write_fingerprints, [(day,) for day in days], "Pruning"), strict=True):
        transaction.append(frozen.FINGERPRINTS, day, files)
        transaction.put(RAW, day, ())
        transaction.put(SUPERSEDED_VERSIONS, day, ())


def _is_frozen(snapshot: Snapshot, day: Window) -> bool:
    return any(map(day.overlaps, frozen.list_spans(snapshot)))


def _ended_sql(value: str) -> str:
    return f'if("end" < $end, {value}, 0)'


# For each table of rollups, what a record adds to some of its measures between `$start` and `$end`.
_TOTALS: dict[FactTable, dict[str, str]] = {
    RECORD_SUMS: {
        **{name: _ended_sql(name) for name in COUNTS},
        "ended": _ended_sql("1"),
        "bytes": f"""if(start = "end", bytes, {prorated_sql("$start::TIMESTAMP", "$end::TIMESTAMP")})""",
    },
    ERROR_COUNTS: {"count": _ended_sql("failed")},
    RATE_COUNTS: {"count": _ended_sql(f"(({RATE}) IS NOT NULL)::INTEGER")},
}


def _find_fault(snapshot: Snapshot, window: Window) -> str | None:
    """Says why the rollups of these days cannot take the place of their records, or returns None."""
    edges = {"start": window.start, "end": window.end}
    records = Sql(
        f'SELECT * REPLACE ({SPAN[0]} AS start) FROM ($all) WHERE "end" >= $start AND {SPAN[0]} < $end',
        all=scan(RECORD, snapshot.paths(RAW, window)),
        **edges,
    )
    for table, totals in _TOTALS.items():
        if not table.is_current(snapshot):
            return f"The rollups in {table.name} are of another version"
        for file in (file for stored in table.stored() for file in snapshot.files(table.table(*stored), window)):
            if damage := checksums.find_damage(snapshot, file):
                return f"The file {file.path} {damage}"
        sums = ", ".join(f"coalesce(sum({value}), 0)" for value in totals.values())
        wanted, found = db.rows(f"SELECT {sums} FROM ($records)", records=records, **edges)[0], (0,) * len(totals)
        if paths := snapshot.paths(table.base, window):
            sums = ", ".join(f"sum({name})" for name in totals)
            [found] = db.rows(f"SELECT {sums} FROM ($rows)", rows=scan(table.fields, paths))
        if found != wanted:
            return f"The rollups in {table.base} do not add up to the records from {window.start:%Y-%m-%d} on"
    return None


def _fix_twins(transaction: Transaction, freezing: list[Window]) -> None:
    """Lists the twins of the records that are about to be fixed. Matched without those, they would count again."""
    # A record that starts in a day can end up to `LONGEST_SPAN` after it.
    edges = (Window(window.end - overlaps.REACH, window.end + LONGEST_SPAN + overlaps.REACH) for window in freezing)
    sql = """
        SELECT DISTINCT record.id, record."end" FROM (SELECT record, unnest(twin) FROM ($twins))
        WHERE $is_freezing AND record."end" >= $first"""
    for edge in edges:
        for twins in overlaps.list_twins(transaction, edge):
            fixed = Sql(sql, twins=twins, is_freezing=frozen.touches_sql(freezing), first=edge.start + overlaps.REACH)
            transaction.append(frozen.FIXED_TWINS, "all", transaction.write(frozen.FIXED_TWINS, "all", fixed, _ENDS))
    in_use = [file for file in transaction.files(frozen.FIXED_TWINS) if file.span and transaction.paths(RAW, file.span)]
    transaction.put(frozen.FIXED_TWINS, "all", in_use)


_ENDS = ('"end"', '"end"')


def _write_fingerprints(transaction: Transaction, day: str) -> list[File]:
    sql = f"SELECT {frozen.FINGERPRINT} AS fingerprint FROM ($records) ORDER BY ALL"
    paths = transaction.partition_paths(RAW, day)
    # The second version of Parquet stores sorted numbers by their differences.
    options = "PARQUET_VERSION V2"
    return transaction.write(frozen.FINGERPRINTS, day, sql, None, options, records=scan(RECORD, paths)) if paths else []
