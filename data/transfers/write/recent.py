"""The sums of the latest small batches, kept beside the rollups so that a live batch rewrites none of those.

Each rollup has one small file for them, whose rows add to its others. `rollups.refresh` drops these files and
computes their bins again from the raw records, which happens every few minutes at the grid's rate.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from ...core.clock import DAY, INSTANT, MONTH, TEN_MINUTES, Bin, Window
from ...store import File, Transaction, db
from ..schema import FULL, RAW, RECENT, RESOLUTIONS, SHAPES, partition_name, rollup
from . import error_rollups, rollups

MAX_RECORDS = 10_000  # in one batch
MAX_ROWS = 5_000  # in a file before a batch is added, which rewrites it
_SETTLED = (
    *(rollup(RAW, shape, tier) for shape in SHAPES for tier in shape.settled),
    *map(error_rollups.by_end_table, error_rollups.SETTLED),
)


def has_room(transaction: Transaction, added: Sequence[File]) -> bool:
    """Not for the first batch of a day, which settles earlier bins, nor for one that reaches back to those."""
    window, rows = _window(added), sum(file.rows for file in transaction.partition(rollups.FINEST, RECENT))
    return (
        sum(file.rows for file in added) <= MAX_RECORDS
        and rows < MAX_ROWS
        and bool(transaction.partition(rollup(RAW, FULL, DAY), partition_name(DAY, window.end - INSTANT)))
        and not any(span.end > window.start for span in map(transaction.span, _SETTLED) if span)
    )


def add(transaction: Transaction, added: Sequence[File], with_failures: bool) -> None:
    """Takes in files of raw records, none of which the rollups count yet."""
    window = _window(added)
    values = {"raw": list(map(transaction.path, added)), "start": window.start, "end": window.end}

    def with_earlier(table: str, rows: str) -> str:
        values["earlier"] = transaction.partition_paths(table, RECENT)
        return f"FROM ({rows})" + f" UNION ALL BY NAME FROM {db.parquet('earlier')}" * bool(values["earlier"])

    sums = db.table(rollups.summed(FULL, [with_earlier(rollups.FINEST, rollups.RAW_PIECES)]), **values)
    for tier in RESOLUTIONS:
        time = _floor(sums["time"], tier)
        is_closing = pc.not_equal(_floor(pc.add(sums["time"], TEN_MINUTES.width), tier), time)
        rows = _with(sums, time=time, active=pc.if_else(is_closing, sums["active"], sums["ended"]))
        for shape in (shape for shape in SHAPES if tier in shape.tiers):
            _put(transaction, rollup(RAW, shape, tier), tier, rows.select(["time", *shape.keys, *rollups.MEASURES]))
    if with_failures:
        failures = with_earlier(error_rollups.FINEST, error_rollups.FAILURES)
        sums = db.table(error_rollups.summed(TEN_MINUTES, failures), **values)
        for tier in RESOLUTIONS:
            _put(transaction, error_rollups.table(tier), tier, _with(sums, time=_floor(sums["time"], tier)))


def _window(files: Sequence[File]) -> Window:
    return TEN_MINUTES.widen(reduce(Window.join, (file.span for file in files if file.span)))


def _floor(times: pa.ChunkedArray, tier: Bin) -> pa.ChunkedArray:
    step = (1, "month") if tier is MONTH else (tier.width // timedelta(minutes=1), "minute")
    return pc.floor_temporal(times, *step)


def _with(rows: pa.Table, **columns: pa.ChunkedArray) -> pa.Table:
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


def _put(transaction: Transaction, table: str, tier: Bin, rows: pa.Table) -> None:
    """Arrow writes these in a fraction of the time that DuckDB takes to plan a statement."""
    first, last = (db.aware(time.as_py()) for time in pc.min_max(rows["time"]).values())
    transaction.put(table, RECENT, [transaction.write_rows(table, RECENT, rows, Window(first, tier.after(last)))])
