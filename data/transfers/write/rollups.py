"""Recomputing the bins that a batch touched: the finest from records, each coarser tier from the one below."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from ...core.clock import DAY, MONTH, TEN_MINUTES, WEEK, Bin, Window
from ...store import Transaction, db
from .. import coverage
from ..schema import (
    BY_VO,
    COPY_ACTIVITY,
    COUNTS,
    FULL,
    IMPORTED,
    LABELS,
    RAW,
    RECENT,
    RESOLUTIONS,
    SHAPES,
    SUMS,
    Shape,
    rollup,
    share_sql,
)
from . import error_rollups, frozen, partitions, settled
from .partitions import Rollup

# A rollup row also has `ended` (records that ended in its bin) and `active` (those, and any still open
# at its end). A wider bin's `active` is its last part's `active` and the other parts' `ended`.
MEASURES = (*SUMS, "ended", "active")
FINEST = rollup(RAW, FULL, TEN_MINUTES)


def refresh(
    transaction: Transaction,
    raw: Sequence[Window] = (),
    imported: Sequence[Window] = (),
    failed: Sequence[Window] | None = None,
) -> list[str]:
    """Brings the rollups up to date for the times at which records changed. Returns notes for the user.

    `failed` narrows `raw` to the times at which failures ended.
    """
    failed = raw if failed is None else failed
    if raw:
        raw, failed = [*raw, *_recent(transaction, FINEST)], [*failed, *_recent(transaction, error_rollups.FINEST)]
        for table in [table for table in transaction.tables if table.startswith("transfers/")]:
            transaction.put(table, RECENT, ())
    _refresh(transaction, RAW, list(raw), list(failed))
    return refresh_imported(transaction, raw, imported)


def refresh_imported(transaction: Transaction, raw: Sequence[Window], imported: Sequence[Window] = ()) -> list[str]:
    """Raw records matter too, since they put aggregated rows out of the figures."""
    changed, notes = coverage.review(transaction, [*raw, *imported])
    if imported or changed:
        _refresh(transaction, IMPORTED, [*imported, *changed], [])
    return notes


def fold(transaction: Transaction) -> None:
    """Moves the sums of the latest small batches into the rollups proper."""
    refresh(transaction, _recent(transaction, FINEST), failed=())


def _recent(transaction: Transaction, table: str) -> list[Window]:
    return [file.span for file in transaction.partition(table, RECENT) if file.span]


def rebuild(transaction: Transaction) -> None:
    kinds = [(shape, tier) for shape in SHAPES for tier in shape.tiers + shape.settled]
    tables = [rollup(source, *kind) for source in (RAW, IMPORTED) for kind in kinds]
    for table in (*tables, *error_rollups.TABLES):
        for partition in list(transaction.tables.get(table, ())):
            if not frozen.holds(transaction, table, partition):
                transaction.put(table, partition, ())
    raw = _spans(transaction, RAW) + frozen.runs(transaction)
    refresh(transaction, raw, _spans(transaction, *map(coverage.table, RESOLUTIONS)))


def _spans(transaction: Transaction, *tables: str) -> list[Window]:
    return [file.span for table in tables for file in transaction.files(table) if file.span]


def _refresh(transaction: Transaction, source: str, touched: list[Window], failed: list[Window]) -> None:
    """In rounds. Each makes one tier's full shape and errors, and the narrow shapes of the tier before."""
    for tier, before in zip([*RESOLUTIONS, None], [None, *RESOLUTIONS], strict=True):
        work = [(_rollup(source, FULL, tier), touched), (error_rollups.rollup(tier), failed)] if tier else []
        narrow = [shape for shape in SHAPES if shape != FULL and before in shape.tiers]
        partitions.refresh(
            transaction, work + [(_rollup(source, shape, before), touched) for shape in narrow if before]
        )
    _refresh_settled(transaction, source, touched, failed)


def _refresh_settled(transaction: Transaction, source: str, touched: list[Window], failed: list[Window]) -> None:
    """The narrow shapes last, since they are summed from the full one."""
    days, months = (transaction.span(rollup(source, FULL, tier)) for tier in (DAY, MONTH))
    data = days and months and Window(months.start, days.end)  # an aggregated row may be in a month and in no day
    first = [(_rollup(source, FULL, tier), touched) for tier in FULL.settled]
    first += [(error_rollups.by_end(tier), failed) for tier in error_rollups.SETTLED if source == RAW]
    narrow = [(_rollup(source, shape, tier), touched) for shape in SHAPES if shape != FULL for tier in shape.settled]
    for work in (first, narrow):
        stale = [(each, settled.stale(transaction, each.table, each.tier, data, times)) for each, times in work]
        partitions.refresh(transaction, stale)


def _rollup(source: str, shape: Shape, tier: Bin) -> Rollup:
    keys, rows = ", ".join(shape.keys), partial(_rows, source, shape, tier)
    return Rollup(rollup(source, shape, tier), tier, shape.partition(tier), keys, rows, _in_parts(source, shape, tier))


def _in_parts(source: str, shape: Shape, tier: Bin) -> bool:
    """An aggregated row can be a month long, and belongs to no day."""
    return source == RAW and tier is MONTH and tier in shape.tiers


def _rows(
    source: str, shape: Shape, tier: Bin, transaction: Transaction, window: Window, values: dict[str, Any]
) -> str | None:
    inputs = list(_inputs(transaction, source, shape, tier, window, values))
    return summed(shape, inputs) if inputs else None


def summed(shape: Shape, inputs: list[str]) -> str:
    keys = ", ".join(shape.keys)
    copies = f", {COPY_ACTIVITY} AS activity" * (shape == BY_VO)
    columns = f"time, {keys}{copies}, {', '.join(MEASURES)}"
    parts = [f"SELECT {columns} FROM ({sql})" for sql in inputs]
    sums = ", ".join(f"sum({measure})::BIGINT AS {measure}" for measure in MEASURES)
    groups = f"* EXCLUDE ({', '.join(MEASURES)})"
    return f"SELECT {groups}, {sums} FROM ({' UNION ALL '.join(parts)}) GROUP BY ALL"


def _inputs(
    transaction: Transaction, source: str, shape: Shape, tier: Bin, window: Window, values: dict[str, Any]
) -> Iterable[str]:
    """Queries whose rows add up to the window's bins. Adds the files that they read to `values`."""
    within = "time >= $start AND time < $end"
    if shape != FULL and not _in_parts(source, shape, tier):
        values["full"] = transaction.paths(rollup(source, FULL, tier), window)
        if values["full"]:
            yield f"FROM {db.parquet('full')} WHERE {within}"
        return
    if tier is not TEN_MINUTES:
        finer = DAY if tier is WEEK else RESOLUTIONS[RESOLUTIONS.index(tier) - 1]
        values["finer"] = transaction.paths(rollup(source, shape, finer), window)
        values["closing"] = [bin.end - finer.width for bin in tier.cut(tier.widen(window))]
        if values["finer"]:
            yield f"""
                SELECT * REPLACE ({tier.floor_sql("time")} AS time,
                                  CASE WHEN time IN $closing THEN active ELSE ended END AS active)
                FROM {db.parquet("finer")} WHERE {within}"""
    if source == IMPORTED:
        rows = coverage.counted_rows(transaction, tier, [window], values)
        if rows:
            yield _spread(rows, tier)
    elif tier is TEN_MINUTES:
        values["raw"] = transaction.paths(RAW, window)
        if values["raw"]:
            yield RAW_PIECES


_RAW_RECORDS = f"""
    SELECT coalesce(start, "end") AS start, "end", "end" AS last, false AS aggregated,
           src_endpoint, dst_endpoint, {", ".join(LABELS)}, {", ".join(SUMS)}
    FROM {db.parquet("raw")}
    WHERE "end" >= $start"""


def _spread(records: str, tier: Bin) -> str:
    """A row for each record and bin that it touches: its share of the bytes, and its counts in the last."""
    counts = ", ".join(f"CASE WHEN is_last THEN {count} ELSE 0 END AS {count}" for count in COUNTS)
    return f"""
        WITH records AS (
            SELECT *, {tier.floor_sql("start")} AS first_bin, {tier.floor_sql("last")} AS last_bin
            FROM ({records}) WHERE start < $end
        ), bins AS (
            SELECT *, unnest(generate_series(greatest(first_bin, $start), last_bin, {tier.interval_sql})) AS time
            FROM records
        ), pieces AS (
            SELECT *, time = last_bin AS is_last, time + {tier.interval_sql} AS bin_end
            FROM bins WHERE time < $end
        )
        SELECT time, {", ".join(FULL.keys)}, {counts}, {share_sql("time", "bin_end")} AS bytes,
               (is_last AND NOT aggregated)::INTEGER AS ended, (NOT aggregated)::INTEGER AS active
        FROM pieces"""


RAW_PIECES = _spread(_RAW_RECORDS, TEN_MINUTES)  # of the files `$raw`, from `$start` to `$end`
