"""A selection's failures by pattern, from the coarsest error rollups that give its window exactly."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from data.clock import DAY, MONTH, TEN_MINUTES, WEEK, Bin, Window
from data.store import Snapshot, db
from data.store.frames import Coded, Frame, added
from data.store.reader import Reader
from data.transfers import error_rollups, settled, sums
from data.transfers.layout import IMPORTED, PERIODS, RAW, TIERS
from data.transfers.patterns import NO_MESSAGE
from data.transfers.picking import Picker
from data.transfers.places import JOIN_ONE, PLACES, near, places
from data.transfers.plan import Part, parts, pieces
from data.transfers.selection import Selection

_COLUMNS = {
    "time": pa.timestamp("us"),
    **dict.fromkeys(("src", "dst", "pattern", "sample"), pa.string()),
    "count": pa.int64(),
    **dict.fromkeys(("first", "last"), pa.timestamp("us")),
}


def read(reader: Reader, selection: Selection, window: Window, bin: Bin | None, sql: str) -> pa.Table:
    """Runs `sql` over `failures`, which has the columns above. `time` is the bin's start.

    It is run apart on the latest batches and on aggregated rows, so equal keys can come twice: add them up.
    A failure may come as two rows, one with only its `src` and one with only its `dst`.
    """
    by_end = set(selection.filters()) <= set(error_rollups.BY_END_LABELS)
    every = list(_parts(reader.snapshot, selection, window, bin, by_end))
    results = []
    # The edges of a moving window are read apart from its middle, which then stays cached.
    for is_edge in (False, True):
        if earlier := [p for p in every if not p.is_recent and (p.is_newest or p.tier is TEN_MINUTES) == is_edge]:
            values: dict[str, Any] = {"places": places(reader.snapshot, RAW, names=selection.names)}
            failures = _scanned(selection, earlier, bin, by_end, values)
            results.append(reader.table(f"WITH failures AS NOT MATERIALIZED ({failures}) FROM ({sql})", **values))
    frames = [frame for part in every if part.is_recent for frame in _picked(reader, selection, part, bin, [*_COLUMNS])]
    frames += _aggregated(reader, selection, window, bin, ("src", "dst"))
    if frames or not results:
        rows = [pa.schema(_COLUMNS).empty_table(), *(frame.table() for frame in frames)]
        results.append(db.table(sql, failures=pa.concat_tables(rows, promote_options="default")))
    return pa.concat_tables(results)


def counts(reader: Reader, selection: Selection, window: Window, bin: Bin, by: Sequence[str]) -> Frame:
    """The `count` by `time`, the dimensions and `pattern`."""
    every, keys = _parts(reader.snapshot, selection, window, bin, by_end=False), ["time", *by, "pattern"]
    frames = [frame for part in every for frame in _picked(reader, selection, part, bin, [*keys, "count"])]
    return added(frames + _aggregated(reader, selection, window, bin, by), keys, ["count"])


def _picked(reader: Reader, selection: Selection, part: Part, bin: Bin | None, names: list[str]) -> Iterator[Frame]:
    for frame in Picker(reader.snapshot, selection, RAW).frames(part.paths, part.runs, names):
        yield Frame(frame, time=frame["time"].map(bin.floor)) if bin else frame


def _scanned(selection: Selection, parts: list[Part], bin: Bin | None, by_end: bool, values: dict[str, Any]) -> str:
    selects = []
    for n, part in enumerate(parts):
        values[f"files_{n}"] = part.paths
        for m, run in enumerate(part.runs):
            values |= {f"start_{n}_{m}": run.start, f"end_{n}_{m}": run.end}
        within = " OR ".join(f"time >= $start_{n}_{m} AND time < $end_{n}_{m}" for m in range(len(part.runs)))
        selects.append(f"FROM {db.parquet(f'files_{n}')} WHERE {within}")
    return f"""
        SELECT {bin.floor_sql("time") if bin else "time"} AS time, {PLACES["src"]} AS src, {PLACES["dst"]} AS dst,
               pattern, sample, count, first, last
        FROM (FROM ({" UNION ALL ".join(selects)}) WHERE {near(values["places"], selection.filters(), values)})
        {JOIN_ONE.format(places="places").replace("JOIN", "LEFT JOIN" if by_end else "JOIN")}
        WHERE {selection.where(values, "time")}"""


def _parts(snapshot: Snapshot, selection: Selection, window: Window, bin: Bin | None, by_end: bool) -> Iterator[Part]:
    for (table, tier), runs in _tables(snapshot, selection, window, bin, by_end).items():
        yield from parts(snapshot, table, RAW, tier, runs)


def _tables(
    snapshot: Snapshot, selection: Selection, window: Window, bin: Bin | None, by_end: bool
) -> dict[tuple[str, Bin], list[Window]]:
    """The tables that hold the window, each with its runs."""
    coarsest = DAY if selection.without_tpc else MONTH  # the rule goes day by day
    tiers = [tier for tier in TIERS if tier <= min(bin or MONTH, coarsest)]
    tables, rest = defaultdict(list), [window]
    # A week can lie in two months.
    for tier in (MONTH, WEEK, DAY) if by_end else ():
        if tier <= min(bin or MONTH, coarsest) and (tier, bin) != (WEEK, MONTH):
            table, left, rest = error_rollups.by_end_table(tier), rest, []
            for part in left:
                held, _ = settled.split(snapshot, table, part)
                run = Window(tier.ceil(held.start), tier.floor(held.end))
                if run.start < run.end:
                    tables[table, tier].append(run)
                    rest += [Window(part.start, run.start), Window(run.end, part.end)]
                else:
                    rest.append(part)
    for tier, run in (piece for part in rest for piece in pieces(part, tiers)):
        tables[error_rollups.table(tier), tier].append(run)
    return tables


def _aggregated(
    reader: Reader, selection: Selection, window: Window, bin: Bin | None, by: Sequence[str]
) -> list[Frame]:
    if not reader.snapshot.paths(PERIODS, window):
        return []
    rows = sums.read(reader, selection, window, by, bin, [IMPORTED], ("failed",))
    rows = rows.rows(np.flatnonzero(rows["failed"]))
    if not rows.size:
        return []
    labels = {name: rows[name] for name in ["time"] * bool(bin) + list(by)}
    return [Frame(labels, pattern=Coded(np.zeros(rows.size, np.int8), [NO_MESSAGE]), count=rows["failed"])]
