"""The facts that the rollups of transfers are summed from, and keeping those rollups up to date."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce

from ...core.clock import DAY, HOUR, TEN_MINUTES, Bin, Window
from ...core.errors import StoreError
from ...core.sql import Sql
from ...rollup import writer
from ...rollup.fields import Gauge, Sum, scan
from ...rollup.spec import FactTable
from ...rollup.writer import Facts, Update
from ...store import File, Snapshot, Transaction
from .. import coverage
from ..error_patterns import with_patterns
from ..schema import (
    AGGREGATED_SUMS,
    DIMENSIONS,
    ERROR_COUNTS,
    FACT_TABLES,
    RATE_BUCKET,
    RATE_COUNTS,
    RAW,
    RECORD,
    RECORD_SUMS,
    RESOLUTIONS,
    prorated_sql,
)
from . import frozen

# Every query reads the head whole and every small commit rewrites it, so it must stay small. At the grid's rate it
# fills in about 20 minutes.
MAX_HEAD_RECORDS = 10_000  # in one commit
MAX_HEAD_ROWS = 8_000
MAX_HEAD_SPAN = 3 * DAY.width  # emptying the head computes all of its span again
_DIMENSIONS = ", ".join(dimension.name for dimension in DIMENSIONS)


def refresh(
    transaction: Transaction,
    raw: Sequence[Window] = (),
    imported: Sequence[Window] = (),
    failed: Sequence[Window] | None = None,
) -> None:
    """Brings the rollups up to date for the times at which raw records or counted aggregated rows changed.

    `failed` narrows `raw` to the times at which failures ended.
    """
    updates = _record_updates(transaction, raw, raw if failed is None else failed) if raw else []
    writer.refresh(transaction, [*updates, Update(AGGREGATED_SUMS, _aggregated_rows, imported)])


def fold(transaction: Transaction) -> None:
    """Moves the sums in the heads into the rollups proper."""
    writer.refresh(transaction, _record_updates(transaction, (), ()))


def rebuild(transaction: Transaction) -> None:
    """Computes every rollup again. The finest sums of pruned days stay, and give the others for those days."""
    clear(transaction)
    raw = _list_spans(transaction, RAW) + frozen.list_spans(transaction)
    refresh(transaction, raw, _list_spans(transaction, *map(coverage.table, RESOLUTIONS)))


def clear(transaction: Transaction) -> None:
    """Drops every rollup that can be computed again."""
    for table in FACT_TABLES:
        writer.clear(transaction, table, () if table is AGGREGATED_SUMS else frozen.list_spans(transaction))


def try_adding_to_head(transaction: Transaction, added: Sequence[File], has_failures: bool) -> bool:
    """Counts files of new records without rewriting any rollup. If it returns False, the caller must `refresh`."""
    window = HOUR.widen(reduce(Window.join, (file.span for file in added if file.span)))
    if (
        sum(file.rows for file in added) > MAX_HEAD_RECORDS
        or any(writer.count_head_rows(transaction, table) >= MAX_HEAD_ROWS for table in FACT_TABLES)
        or window.join(transaction.span(RECORD_SUMS.head) or window).length > MAX_HEAD_SPAN
    ):
        return False
    batch = Snapshot(transaction.root, transaction.id, tables={RAW: {"new": tuple(added)}})
    with suppress(StoreError, OSError):  # The head is damaged, and a refresh drops it unread.
        for update in _record_updates(transaction, [window], [window] if has_failures else []):
            if update.touched and (facts := update.facts(batch, update.table.finest, window)):
                writer.add_to_head(transaction, update.table, facts)
        return True
    return False


def _record_updates(snapshot: Snapshot, raw: Sequence[Window], failed: Sequence[Window]) -> list[Update]:
    tables: list[tuple[FactTable, Facts, Sequence[Window]]] = [
        (RECORD_SUMS, _record_rows, raw),
        (ERROR_COUNTS, _error_rows, failed),
        (RATE_COUNTS, _rate_rows, raw),
    ]
    return [Update(*table, frozen=frozen.list_spans(snapshot)) for table in tables]


def _list_spans(snapshot: Snapshot, *tables: str) -> list[Window]:
    return [file.span for table in tables for file in snapshot.files(table) if file.span]


def _record_rows(snapshot: Snapshot, resolution: Bin, window: Window) -> Sql | None:
    if resolution is not RECORD_SUMS.finest or not (paths := snapshot.paths(RAW, window)):
        return None
    measures = (f"({m.formula or m.name})::BIGINT AS {m.name}" for m in RECORD_SUMS.measures if isinstance(m, Sum))
    records = Sql(
        f"""SELECT coalesce(start, "end") AS start, "end", "end" AS last, {_DIMENSIONS}, {", ".join(measures)}
            FROM ($records) AS record WHERE record."end" >= $start""",
        records=scan(RECORD, paths),
        start=window.start,
    )
    return _spread(RECORD_SUMS, records, resolution, window)


def _aggregated_rows(snapshot: Snapshot, resolution: Bin, window: Window) -> Sql | None:
    if not (rows := coverage.counted_rows(snapshot, resolution, window)):
        return None
    rows = Sql('SELECT *, "end" - INTERVAL 1 MILLISECOND AS last FROM ($rows)', rows=rows)
    return _spread(AGGREGATED_SUMS, rows, resolution, window)


def _spread(table: FactTable, rows: Sql, resolution: Bin, window: Window) -> Sql:
    """Returns a row for each given one and each bin from its `start` to its `last` instant."""
    measures = []
    for measure in table.measures:
        if isinstance(measure, Gauge):
            measures.append(measure.name)
        elif isinstance(measure, Sum) and measure.spread:
            measures.append(f"{prorated_sql('time', 'bin_end', measure.name)} AS {measure.name}")
        else:
            measures.append(f"if(time = last_bin, {measure.name}, 0) AS {measure.name}")
    return Sql(
        f"""
        WITH spans AS (
            SELECT *, {resolution.floor_sql("start")} AS first_bin, {resolution.floor_sql("last")} AS last_bin
            FROM ($rows) WHERE start < $end
        ), bins AS (
            SELECT *, unnest(generate_series(greatest(first_bin, $start), last_bin, {resolution.interval_sql})) AS time
            FROM spans
        )
        SELECT time, {_DIMENSIONS}, {", ".join(measures)}
        FROM (SELECT *, time + {resolution.interval_sql} AS bin_end FROM bins WHERE time < $end)""",
        rows=rows,
        start=window.start,
        end=window.end,
    )


def _error_rows(snapshot: Snapshot, resolution: Bin, window: Window) -> Sql | None:
    failures = f"""
        SELECT {TEN_MINUTES.floor_sql('"end"')} AS time, {_DIMENSIONS}, failed AS count,
               "end" AS first, "end" AS last, error, error_scope, error AS sample
        FROM ($records) WHERE failed > 0"""
    records = select_ended(snapshot, window) if resolution is ERROR_COUNTS.finest else None
    return records and Sql(with_patterns(failures), records=records)


def _rate_rows(snapshot: Snapshot, resolution: Bin, window: Window) -> Sql | None:
    rates = f"""
        SELECT {HOUR.floor_sql('"end"')} AS time, {_DIMENSIONS}, {RATE_BUCKET} AS bucket, 1 AS count
        FROM ($records) WHERE bucket IS NOT NULL"""
    records = select_ended(snapshot, window) if resolution is RATE_COUNTS.finest else None
    return records and Sql(rates, records=records)


def select_ended(snapshot: Snapshot, window: Window) -> Sql | None:
    """Returns a query of the raw records that ended in the window, or None if no file can have any."""
    if not (paths := snapshot.paths(RAW, window)):
        return None
    text = 'FROM ($records) WHERE "end" >= $start AND "end" < $end'
    return Sql(text, records=scan(RECORD, paths), start=window.start, end=window.end)
