"""Taking one load's transfers out of a store, which then shows what it would have without that load."""

from typing import Any

from ...core.clock import Bin, Window
from ...store import File, Transaction, db, loads
from ...store.staged import Outcome, Withdrawn
from .. import coverage
from ..schema import OUTRANKED, RAW, RESOLUTIONS, SPAN
from . import aggregated, frozen, rollups
from . import records as raw


def withdraw(transaction: Transaction, load: str) -> Withdrawn:
    result, values = Withdrawn(), {"mark": loads.mark(load)}
    records: list[Window] = []
    for day in list(transaction.tables.get(RAW, ())):
        records += _from_raw(transaction, day, values, result)
    rows, days = [], set()
    for grain in RESOLUTIONS:
        for day in list(transaction.tables.get(coverage.table(grain), ())):
            if touched := _from_imported(transaction, grain, day, values, result):
                rows += touched
                days.add(day)
    coverage.note_periods(transaction, days)
    rollups.refresh(transaction, raw=records, imported=rows)
    result.touched = records + rows
    return result


def holds_simulated(transaction: Transaction) -> bool:
    paths = transaction.paths(RAW)
    return bool(paths and db.rows(f"SELECT 1 FROM {db.parquet('paths')} WHERE simulated LIMIT 1", paths=paths))


def _from_raw(transaction: Transaction, day: str, values: dict[str, Any], result: Withdrawn) -> list[Window]:
    """Records that touch a frozen day stay, since its bytes can no longer change."""
    free = f"NOT {frozen.touch_sql(transaction, values)}"
    touched = _strip(transaction, RAW, day, SPAN, free, values, result)
    _strip(transaction, OUTRANKED, day, SPAN, free, values, Withdrawn())
    rivals = transaction.partition_paths(OUTRANKED, day)
    if touched and rivals:
        # They compete again, load by load, just as when they arrived.
        transaction.put(OUTRANKED, day, ())
        each = f"""
            SELECT * REPLACE (unnest(coalesce(regexp_extract_all(loads, '\\S+ '), [NULL])) AS loads)
            FROM {db.parquet("rivals")}"""
        outcome = Outcome()
        for (mark,) in db.rows(f"SELECT DISTINCT loads FROM ({each})", rivals=rivals):
            sql = f"FROM ({each}) WHERE loads IS NOT DISTINCT FROM $mark"
            outcome.add(
                raw.add(transaction, {day: transaction.write(RAW, day, sql, SPAN, rivals=rivals, mark=mark)}, mark)
            )
        result.restored += outcome.loaded
        touched += outcome.touched
    return touched


def _from_imported(
    transaction: Transaction, grain: Bin, day: str, values: dict[str, Any], result: Withdrawn
) -> list[Window]:
    touched = _strip(transaction, coverage.table(grain), day, coverage.SPAN, "true", values, result)
    _strip(transaction, aggregated.replaced_table(grain), day, coverage.SPAN, "true", values, Withdrawn())
    if touched:
        result.restored += aggregated.restore(transaction, grain, day)
    return touched


def _strip(
    transaction: Transaction,
    table: str,
    day: str,
    span: tuple[str, str],
    where: str,
    values: dict[str, Any],
    result: Withdrawn,
) -> list[Window]:
    """Takes the load from one partition's rows. Returns the spans of the files that lost any."""
    files: list[File] = []
    touched = []
    for file in transaction.partition(table, day):
        rows, own = db.parquet("path"), {**values, "path": transaction.path(file)}
        [(marked, only)] = db.rows(
            f"SELECT count(*), count(*) FILTER (loads = $mark) FROM {rows} WHERE contains(loads, $mark) AND {where}",
            **own,
        )
        files += transaction.write(table, day, loads.without_mark(rows, where), span, **own) if marked else [file]
        touched += [file.span] if only and file.span else []
        result.removed += only
        result.shared += marked - only
    transaction.put(table, day, files)
    return touched
