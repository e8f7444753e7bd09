"""Which aggregated rows count. One is left out where raw records or finer rows cover its feed and time.

The periods table has a row for each technology, instance, VO and period of the aggregated rows.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache, reduce
from typing import Any

import pyarrow as pa

from ..core.clock import BINS, MONTH, TEN_MINUTES, Bin, Window, merged
from ..core.sql import Sql
from ..rollup.fields import scan
from ..store import Snapshot, Transaction, db
from ..store.reader import Reader
from .schema import (
    DIMENSIONS,
    ENDS,
    IMPORTED,
    IS_COPY,
    LABELS,
    PERIODS,
    RECORD_SUMS,
    RESOLUTIONS,
    SUMS,
    longest,
)

PERIOD = 'technology, instance, vo, start, "end"'
SPAN = ("start", '"end" - INTERVAL 1 MILLISECOND')


def counted_rows(snapshot: Snapshot, resolution: Bin, window: Any, values: Any = None) -> Any:
    """Returns a query of the aggregated rows kept at a resolution that touch the window, or None if there are none.

    It has `start`, `end`, every dimension, and the summed measures, less what finer data accounts for.
    """
    if values is not None:
        return _bound_rows(snapshot, resolution, window, values)
    paths = snapshot.paths(table(resolution), window)
    if not paths:
        return None
    names = ", ".join(field.name for field in DIMENSIONS if field.name not in ENDS)
    return Sql(
        f"""SELECT start, "end", src AS src_endpoint, dst AS dst_endpoint, {names}, {", ".join(SUMS)}
            FROM ($rows) WHERE start < $end AND "end" > $start""",
        rows=scan(DIMENSIONS, paths),
        start=window.start,
        end=window.end,
    )


def _bound_rows(snapshot: Snapshot, grain: Bin, windows: Sequence[Window], values: dict[str, Any]) -> str | None:
    """SQL for a grain's counted rows in the files that overlap the windows, which it adds to `values`."""
    paths = snapshot.paths(table(grain), *windows) if windows else []
    if not paths:
        return None
    periods = snapshot.paths(PERIODS)
    values |= {f"imported_{grain.name}": paths, "periods": periods}
    is_thinned = any(run.overlaps(window) for path in periods for run in _left_out(path) for window in windows)
    counted = f"ANTI JOIN (FROM {db.parquet('periods')} WHERE left_out) USING ({PERIOD})" if is_thinned else ""
    return f"""
        SELECT start, "end", "end" - INTERVAL 1 MILLISECOND AS last, true AS aggregated,
               src AS src_endpoint, dst AS dst_endpoint, {", ".join(LABELS)}, {", ".join(SUMS)}
        FROM {db.parquet(f"imported_{grain.name}")} {counted}"""


@lru_cache(maxsize=4)
def _left_out(periods: str) -> list[Window]:
    sql = f'SELECT DISTINCT start, "end" FROM {db.parquet("periods")} WHERE left_out ORDER BY start'
    return merged([Window(*row) for row in db.rows(sql, periods=periods)])


def table(grain: Bin) -> str:
    return f"{IMPORTED}/{grain.name}"


def note_periods(transaction: Transaction, days: Collection[str]) -> None:
    """Lists anew the periods that start on these days. `review` must then judge them."""
    old = transaction.paths(PERIODS)
    paths = [
        transaction.path(file)
        for tier in RESOLUTIONS
        for day in days
        for file in transaction.partition(table(tier), day)
    ]
    selects = []
    if paths:
        was_left_out = f"({PERIOD}) IN (SELECT ({PERIOD}) FROM {db.parquet('old')} WHERE left_out)" if old else "false"
        selects.append(f"""
            SELECT *, {was_left_out} AS left_out
            FROM (SELECT {PERIOD}, count(*) AS rows, bool_or({IS_COPY}) AS has_copies
                  FROM {db.parquet("paths")} GROUP BY ALL)""")
    if old and days:
        selects.append(f"FROM {db.parquet('old')} WHERE strftime(start, '%Y-%m-%d') NOT IN $days")
    if selects:
        sql = f"{' UNION ALL '.join(selects)} ORDER BY start"
        transaction.replace(PERIODS, "all", sql, SPAN, paths=paths, old=old, days=list(days))


def review(transaction: Transaction, touched: list[Window]) -> tuple[list[Window], list[str]]:
    """Judges the periods at these times. Returns the times of those that changed, and a note for the user."""
    window = TEN_MINUTES.widen(reduce(Window.join, touched)) if touched else None
    periods = transaction.paths(PERIODS, window) if window else []
    if not (window and periods):
        return [], []
    judged = db.table(
        f"""SELECT *, start < $end AND "end" > $start AND left_out != (({PERIOD}) IN (SELECT ({PERIOD}) FROM covered))
                AS changes
            FROM {db.parquet("periods")}""",
        periods=periods,
        covered=_covered(transaction, periods, window),
        start=window.start,
        end=window.end,
    )
    rows = db.records(judged.filter(judged["changes"]))
    if not rows:
        return [], []
    sql = "SELECT * EXCLUDE (changes) REPLACE (left_out != changes AS left_out) FROM judged"
    transaction.replace(PERIODS, "all", sql, SPAN, judged=judged)
    changed = sorted({Window(row["start"], row["end"]) for row in rows})
    count = sum(row["rows"] for row in rows if not row["left_out"])
    note = (
        f"{count:,} aggregated rows from {changed[0].start:%Y-%m-%d} on are left out "
        "of the figures: raw records or finer rows cover the same technology, instance, VO and time."
    )
    return changed, [note] if count else []


def _covered(transaction: Transaction, periods: list[str], window: Window) -> pa.Table:
    [(start, end)] = db.rows(
        f"""SELECT min(start), max("end") FROM {db.parquet("periods")} WHERE start < $end AND "end" > $start""",
        periods=periods,
        start=window.start,
        end=window.end,
    )
    window = Window(start or window.start, end or window.end)
    raw = transaction.paths(RECORD_SUMS.base, window)
    # Raw records cover the 10-minute bins in which they ended, and are finer than any row.
    raw_bins = f"""
        UNION ALL
        SELECT DISTINCT technology, instance, vo, time, time + {TEN_MINUTES.interval_sql}, 0
        FROM {db.parquet("raw")} WHERE ended > 0"""
    return db.table(
        f"""
        WITH spans AS (
            SELECT {PERIOD}, epoch_ms("end") - epoch_ms(start) AS length
            FROM {db.parquet("periods")} {raw_bins if raw else ""}
        ), days AS (  -- joining day by day keeps the comparison from growing with the square of a year
            SELECT *, unnest(range(date_trunc('day', start)::TIMESTAMP, "end", INTERVAL 1 DAY)) AS day
            FROM spans WHERE start < $end AND "end" > $start
        ), candidates AS (
            FROM days
            QUALIFY length > min(length) OVER (PARTITION BY technology, instance, vo, day)
        )
        SELECT DISTINCT {PERIOD}
        FROM candidates AS coarse
        SEMI JOIN days AS fine
            ON (fine.technology, fine.instance, fine.vo) = (coarse.technology, coarse.instance, coarse.vo)
            AND fine.day = coarse.day AND fine.length < coarse.length
            AND fine.start < coarse."end" AND fine."end" > coarse.start""",
        periods=periods,
        raw=raw,
        start=window.start,
        end=window.end,
    )


def rows_left_out(reader: Reader) -> int:
    return sum(map(_rows_left_out, reader.snapshot.paths(PERIODS)))


@lru_cache(maxsize=4)
def _rows_left_out(periods: str) -> int:
    return int(
        db.rows(f"SELECT coalesce(sum(rows), 0) FROM {db.parquet('periods')} WHERE left_out", periods=periods)[0][0]
    )


def finest_bin(reader: Reader, window: Window) -> Bin:
    """The finest bin that is no shorter than any counted row in the window."""
    runs = [run for periods in reader.snapshot.paths(PERIODS) for run in counted_runs(periods)]
    return max((bin for bin, run in runs if run.overlaps(window)), default=TEN_MINUTES)


@lru_cache(maxsize=4)
def counted_runs(periods: str) -> list[tuple[Bin, Window]]:
    """The stretches of time with counted rows, by the finest bin that they fit."""
    sql = f'SELECT DISTINCT start, "end" FROM {db.parquet("periods")} WHERE NOT left_out ORDER BY start'
    fitting = defaultdict(list)
    for start, end in db.rows(sql, periods=periods):
        fitting[next((bin for bin in BINS.values() if end - start <= longest(bin)), MONTH)].append(Window(start, end))
    return [(bin, run) for bin, windows in fitting.items() for run in merged(windows)]
