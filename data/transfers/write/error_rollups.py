"""Failures by link, labels and error pattern, recomputed like the other rollups."""

from functools import partial
from typing import Any

from ...core.clock import DAY, MONTH, TEN_MINUTES, WEEK, Bin, Window
from ...store import Transaction, db
from ..error_patterns import with_patterns
from ..schema import COPY_ACTIVITY, LABELS, RAW, RESOLUTIONS
from .partitions import Rollup

_KEYS = ", ".join(("src_endpoint", "dst_endpoint", *LABELS, "pattern"))
# `by_end` has settled bins only. It has each failure twice: with its source alone, and with its destination alone.
SETTLED = (DAY, WEEK, MONTH)
BY_END_LABELS = ("technology", "instance", "vo")
# The sample is the latest message, and of equally late ones the last in the alphabet.
_MEASURES = "sum(count)::BIGINT AS count, min(first) AS first, max(last) AS last, max((last, sample))[2] AS sample"


def table(tier: Bin) -> str:
    return f"transfers/error_rollups/{tier.name}"


def by_end_table(tier: Bin) -> str:
    return f"transfers/error_rollups/by_end/{tier.name}"


TABLES = (*map(table, RESOLUTIONS), *map(by_end_table, SETTLED))
FINEST = table(TEN_MINUTES)
FAILURES = with_patterns(
    f"""SELECT src_endpoint, dst_endpoint, {", ".join(LABELS)}, failed AS count,
               "end" AS first, "end" AS last, error, error_scope, error AS sample
        FROM {db.parquet("raw")} WHERE failed > 0 AND "end" >= $start AND "end" < $end"""
)


def rollup(tier: Bin) -> Rollup:
    return Rollup(table(tier), tier, MONTH if tier is MONTH else DAY, _KEYS, partial(_rows, tier), tier is MONTH)


def _rows(tier: Bin, transaction: Transaction, window: Window, values: dict[str, Any]) -> str | None:
    if tier is TEN_MINUTES:
        values["raw"] = transaction.paths(RAW, window)
        return summed(tier, FAILURES) if values["raw"] else None
    values["finer"] = transaction.paths(table(RESOLUTIONS[RESOLUTIONS.index(tier) - 1]), window)
    rows = f"FROM {db.parquet('finer')} WHERE time >= $start AND time < $end"
    return summed(tier, rows) if values["finer"] else None


def summed(tier: Bin, rows: str) -> str:
    return f"SELECT {tier.floor_sql('last')} AS time, {_KEYS}, {_MEASURES} FROM ({rows}) GROUP BY ALL"


def by_end(tier: Bin) -> Rollup:
    return Rollup(by_end_table(tier), tier, tier, _KEYS, partial(_by_end_rows, tier))


def _by_end_rows(tier: Bin, transaction: Transaction, window: Window, values: dict[str, Any]) -> str | None:
    values["paths"] = transaction.paths(table(DAY if tier is WEEK else tier), window)
    rows = f"""
        SELECT * REPLACE ({tier.floor_sql("time")} AS time, {COPY_ACTIVITY} AS activity)
        FROM {db.parquet("paths")} WHERE time >= $start AND time < $end"""
    ends = "GROUPING SETS (src_endpoint, dst_endpoint)"
    sql = f"SELECT time, {_KEYS}, {_MEASURES} FROM ({rows}) GROUP BY time, {', '.join(LABELS)}, pattern, {ends}"
    return sql if values["paths"] else None
