"""Replacing the touched bins within a rollup's partitions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from ...core.clock import DAY, INSTANT, MONTH, Bin, Window
from ...store import File, Transaction, db
from ..schema import RAW, partition_name
from . import frozen


@dataclass(frozen=True)
class Rollup:
    table: str
    tier: Bin
    partition: Bin
    keys: str  # its rows' order within a bin
    # SQL for its rows from `$start` to `$end`, or None if there are none. Adds the files that it reads to the values.
    rows: Callable[[Transaction, Window, dict[str, Any]], str | None]
    in_parts: bool = False  # for a month that is summed from days: see `_parts`


def refresh(transaction: Transaction, work: Iterable[tuple[Rollup, list[Window]]]) -> None:
    """Recomputes rollups, none of which reads another, at the times that were touched."""
    jobs: list[tuple[Rollup, str, Window]] = []
    files: dict[tuple[str, str], list[File]] = {}
    for rollup, touched in work:
        plan = _stale_parts if rollup.in_parts else _stale_runs
        for name, kept, windows in plan(transaction, rollup, touched):
            files[rollup.table, name] = kept
            jobs += [(rollup, name, window) for window in windows]
    for (rollup, name, _), written in zip(jobs, transaction.map(_write, jobs), strict=True):
        files[rollup.table, name] += written
    for (table, name), current in files.items():
        transaction.put(table, name, current)


_Plan = Iterator[tuple[str, list[File], list[Window]]]  # a partition, its files that stay, and what to compute


def _stale_runs(transaction: Transaction, rollup: Rollup, touched: list[Window]) -> _Plan:
    for name, window in _by_partition(touched, rollup.tier, rollup.partition).items():
        has_work = transaction.partition(rollup.table, name) or rollup.rows(transaction, window, {})
        if has_work and not frozen.holds(transaction, rollup.table, name):
            yield name, [], [window]


def _stale_parts(transaction: Transaction, rollup: Rollup, touched: list[Window]) -> _Plan:
    spans = [file.span for file in transaction.files(rollup.table) if file.span]
    unsettled = [span for span in spans if MONTH.widen(span) != span]
    for name, month in _by_partition(touched and touched + unsettled, MONTH, MONTH).items():
        current = {file.span: file for file in transaction.partition(rollup.table, name)}
        parts = _parts(transaction, month)
        stale = [part for part in parts if part not in current or any(map(part.overlaps, touched))]
        kept = [current[part] for part in parts if part not in stale]
        yield name, kept, [part for part in stale if rollup.rows(transaction, part, {})]


def _parts(transaction: Transaction, month: Window) -> list[Window]:
    """The newest two days each have a file of their own, so that a live batch does not sum the whole month again.

    Rollups hold only sums, so a reader adds up the files' rows like any others.
    """
    newest = DAY.floor((transaction.span(RAW) or month).end - INSTANT)
    cuts = [day for day in (newest - DAY.width, newest) if month.start < day < month.end]
    return [Window(start, end) for start, end in pairwise([month.start, *cuts, month.end])]


def _by_partition(touched: list[Window], tier: Bin, partition: Bin) -> dict[str, Window]:
    """For each partition, the run of whole bins from its first touched one to its last."""
    windows: dict[str, Window] = {}
    for window in touched:
        for piece in partition.cut(tier.widen(window)):
            name = partition_name(partition, piece.start)
            windows[name] = windows.get(name, piece).join(piece)
    return windows


def _write(transaction: Transaction, rollup: Rollup, name: str, window: Window) -> list[File]:
    values: dict[str, Any] = {"start": window.start, "end": window.end}
    fresh = rollup.rows(transaction, window, values)
    selects = [f"FROM ({fresh}) ORDER BY time, {rollup.keys}"] if fresh else []
    if rollup.in_parts:
        return [replace(file, span=window) for file in transaction.write(rollup.table, name, selects[0], **values)]
    old = transaction.partition_paths(rollup.table, name)
    if old:  # already in order, and a union keeps it
        selects = [
            f"FROM {db.parquet('old')} WHERE time < $start",
            *selects,
            f"FROM {db.parquet('old')} WHERE time >= $end",
        ]
    span = "time", f"time + {rollup.tier.interval_sql} - INTERVAL 1 MILLISECOND"
    return transaction.write(rollup.table, name, f"({') UNION ALL ('.join(selects)})", span, **values, old=old)
