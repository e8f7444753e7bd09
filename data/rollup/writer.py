"""Writing rollups. Touched bins are computed again, never incremented, so no crash or repeat can count twice.

A small commit only adds its sums to the *head*: one small file for each fact table, whose rows a reader adds to
those of any rollup. The next `refresh` drops the head and computes its bins from the facts.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import pyarrow.compute as pc

from ..core.clock import INSTANT, Bin, Window
from ..core.sql import Sql
from ..store import File, Snapshot, Transaction, db
from ..store.row_groups import row_groups
from .fields import Gauge, scan
from .spec import DEFINITIONS, FactTable, Rollup, partition_name

# Gives the facts that enter the root at a resolution, as rows with a bin's `time`, every key and every measure.
Facts = Callable[[Snapshot, Bin, Window], Sql | None]

_HEAD = "all"
_SORTED_KEYS = 4  # sorting by more makes files little smaller, and writing slower


@dataclass(frozen=True)
class Update:
    """The times at which a table's facts have changed."""

    table: FactTable
    facts: Facts
    touched: Sequence[Window]
    frozen: Sequence[Window] = ()  # whole days whose facts are gone, so that their finest sums must stay


def refresh(transaction: Transaction, updates: Iterable[Update]) -> None:
    """Computes the touched bins of every rollup again, and those of the head."""
    levels: dict[int, list[tuple[Update, Rollup, Bin]]] = defaultdict(list)
    for update in updates:
        table = update.table
        if head := transaction.span(table.head):
            update = replace(update, touched=[*update.touched, head])
            transaction.drop(table.head)
        if update.touched:
            _record_definition(transaction, table)
            for rollup, resolution in table.stored():
                levels[_depth(table, rollup, resolution)].append((update, rollup, resolution))
    # No rollup reads another of its own level, so a level's partitions are written in parallel.
    for _, level in sorted(levels.items()):
        jobs = [(*stored, *stale) for stored in level for stale in _stale_partitions(transaction, *stored)]
        for (update, rollup, resolution, name, _), files in zip(jobs, transaction.map(_write, jobs), strict=True):
            transaction.put(update.table.table(rollup, resolution), name, files)


def clear(transaction: Transaction, table: FactTable, frozen: Sequence[Window] = ()) -> None:
    """Drops all of a table's rollups, of whichever definition, but for the finest sums of frozen days."""
    for stored in [name for name in transaction.tables if name.startswith(f"{table.name}/")]:
        for name, files in list(transaction.tables[stored].items()):
            if not (stored == table.base and any(file.span and _touches(file.span, frozen) for file in files)):
                transaction.put(stored, name, ())
    transaction.metadata.get(DEFINITIONS, {}).pop(table.name, None)


def count_head_rows(snapshot: Snapshot, table: FactTable) -> int:
    return sum(file.rows for file in snapshot.files(table.head))


def add_to_head(transaction: Transaction, table: FactTable, facts: Sql) -> None:
    """Adds facts at the finest resolution, none of which the rollups count yet."""
    earlier = transaction.paths(table.head)
    sql = _sum(table, table.root, [facts, scan(table.fields, earlier)] if earlier else [facts])
    transaction.verify_inputs(sql)
    if (rows := db.table(sql)).num_rows:
        _record_definition(transaction, table)
        first, last = (db.aware(time.as_py()) for time in pc.min_max(rows["time"]).values())
        span = Window(first, table.finest.after(last))
        transaction.put(table.head, _HEAD, [transaction.write_rows(table.head, _HEAD, rows, span)])


def _record_definition(transaction: Transaction, table: FactTable) -> None:
    """Records the rollups' definition in the manifest.

    An earlier definition stays until `clear`, since only a rebuild brings every partition up to this one.
    """
    transaction.metadata.setdefault(DEFINITIONS, {}).setdefault(table.name, table.definition)


def _depth(table: FactTable, rollup: Rollup, resolution: Bin) -> int:
    parent = table.parent(rollup, resolution)
    return _depth(table, *parent) + 1 if parent else 0


def _touches(window: Window, others: Sequence[Window]) -> bool:
    return any(map(window.overlaps, others))


def _stale_partitions(
    transaction: Transaction, update: Update, rollup: Rollup, resolution: Bin
) -> Iterator[tuple[str, Window]]:
    """Yields each partition that needs work, with the span of bins from its first touched one to its last."""
    table, touched, partitioning = update.table, update.touched, rollup.partitioning(resolution)
    if (closed_until := table.closed_until(transaction, rollup, resolution)) is not None:
        touched = [Window(window.start, min(window.end, closed_until)) for window in touched]
        if table.lag is not None and (data := table.span(transaction)):
            touched.append(Window(max(closed_until, data.start), resolution.floor(data.end - table.lag)))
    pieces = defaultdict(list)
    for window in touched:
        for piece in partitioning.cut(resolution.widen(window)) if window.start < window.end else ():
            pieces[partition_name(partitioning, piece.start)].append(piece)
    stored = table.table(rollup, resolution)
    for name, own in pieces.items():
        window = reduce(Window.join, own)
        is_frozen = stored == table.base and _touches(window, update.frozen)
        if not is_frozen and (
            transaction.partition(stored, name) or _inputs(transaction, update, rollup, resolution, window)
        ):
            yield name, window


def _write(
    transaction: Transaction, update: Update, rollup: Rollup, resolution: Bin, name: str, window: Window
) -> list[File]:
    """Writes a partition again, with new rows for the window's bins."""
    table, stored = update.table, update.table.table(rollup, resolution)
    parts = []
    if inputs := _inputs(transaction, update, rollup, resolution, window):
        order = ", ".join(rollup.keys[:_SORTED_KEYS])
        parts.append(Sql(f"FROM ($rows) ORDER BY time, {order}", rows=_sum(table, rollup, inputs)))
    # A file that the window covers is not read, so that a damaged one can be replaced.
    old = [file for file in transaction.partition(stored, name) if file.span and window.clip(file.span) != file.span]
    if old:  # Its rows are in order, and a union keeps the order.
        columns = ", ".join(["time", *rollup.keys, *(measure.name for measure in table.measures)])
        rows = scan(table.fields, list(map(transaction.path, old)))
        before, after = (
            Sql(f"SELECT {columns} FROM ($rows) WHERE {side}", rows=rows, start=window.start, end=window.end)
            for side in ("time < $start", "time >= $end")
        )
        parts = [before, *parts, after]
    files = transaction.write(stored, name, Sql.join("UNION ALL", parts)) if parts else []
    return [replace(file, span=_read_span(transaction.path(file), resolution)) for file in files]


def _read_span(path: str, resolution: Bin) -> Window:
    times = reduce(Window.join, (group.span for group in row_groups(path)))
    return Window(times.start, resolution.after(times.end - INSTANT))


def _inputs(snapshot: Snapshot, update: Update, rollup: Rollup, resolution: Bin, window: Window) -> list[Sql]:
    """Returns queries whose rows add up to a rollup's bins in the window."""
    table, inputs = update.table, []
    if (parent := table.parent(rollup, resolution)) and (paths := snapshot.paths(table.table(*parent), window)):
        rows = Sql(
            "FROM ($rows) WHERE time >= $start AND time < $end",
            rows=scan(table.fields, paths),
            start=window.start,
            end=window.end,
        )
        inputs.append(rows if parent[1] is resolution else _coarsen(table, rows, parent[1], resolution))
    if rollup == table.root and (facts := update.facts(snapshot, resolution, window)):
        inputs.append(facts)
    return inputs


def _coarsen(table: FactTable, rows: Sql, finer: Bin, coarser: Bin) -> Sql:
    """Gives rows the time of their coarser bin. Only the last finer bin in it counts what is still in progress."""
    time = coarser.floor_sql("time")
    is_last = f"time + {finer.interval_sql} = {time} + {coarser.interval_sql}"
    gauges = (f"if({is_last}, {m.name}, {m.ended}) AS {m.name}" for m in table.measures if isinstance(m, Gauge))
    return Sql(f"SELECT * REPLACE ({', '.join([f'{time} AS time', *gauges])}) FROM ($rows)", rows=rows)


def _sum(table: FactTable, rollup: Rollup, inputs: list[Sql]) -> Sql:
    keys, names = ", ".join(["time", *rollup.keys]), ", ".join(measure.name for measure in table.measures)
    rows = Sql.join("UNION ALL", (Sql(f"SELECT {keys}, {names} FROM ($rows)", rows=rows) for rows in inputs))
    measures = ", ".join(f"{measure.aggregate} AS {measure.name}" for measure in table.measures)
    return Sql(f"SELECT {keys}, {measures} FROM ($rows) GROUP BY {keys}", rows=rows)
