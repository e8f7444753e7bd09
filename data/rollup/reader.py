"""Summing rollups with NumPy, a row group at a time. On a few rows this ends before DuckDB has planned a statement."""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial

import numpy as np

from ..core.clock import ALL_TIME, Bin, Window
from ..core.errors import QueryError
from ..store import Snapshot
from ..store.columns import Columns, sum_by
from ..store.reader import Reader
from ..store.row_groups import row_groups
from .fields import Extreme, Field, Gauge
from .filters import RowFilter, Scanner, read_stored
from .planner import Plan, Segment, make_plan
from .spec import FactTable

MAX_ROWS = 2_000_000  # in a result: about 1 GB as JSON
TOO_MANY_ROWS = f"by: more than {MAX_ROWS:,} rows. Ask for less at a time."
_BATCH_ROWS = 500_000  # summed at once, which bounds the memory of a long scan
_MAX_CACHED_ROWS = 1_200_000  # a week's links by the hour; a longer scan would push all else out of memory


@dataclass(frozen=True)
class Grouping:
    """What to sum, and by what. A measure that the table lacks is 0."""

    by: tuple[str, ...]
    bin: Bin | None
    measures: tuple[str, ...]

    @property
    def keys(self) -> list[str]:
        return ["time", *self.by] if self.bin else list(self.by)


@dataclass(frozen=True)
class RollupReader:
    """Reads the rows that a filter selects from the rollups of one fact table."""

    reader: Reader
    table: FactTable
    filter: RowFilter

    def plan(self, window: Window, by: Iterable[str], bin: Bin | None = None) -> Plan:
        keys = self.filter.inputs([*by, *self.filter.columns()])
        return make_plan(self.reader.snapshot, self.table, keys, window, bin, self.filter.breaks())

    def sum(self, plan: Plan, grouping: Grouping) -> Columns:
        """Returns the sums in the order of their keys. They may be narrowed and shared, so do not change them.

        Each segment is cached, and so is the sum of all but the head: little is read again as time moves on.
        """

        def sum_segment(segment: Segment) -> Columns:
            end = self._window_end(plan, segment, grouping)
            return self.summarize(segment, (grouping, end), partial(self._sum_segment, grouping, end))

        stored = [segment for segment in plan.segments if not segment.is_head]
        if len(stored) == 1:
            sums = sum_segment(stored[0])
        else:
            key = self.filter, grouping, plan.window.end, *stored
            sums = self.reader.results.get(key, lambda: self.add_up(map(sum_segment, stored), grouping).narrowed())
        heads = [sum_segment(segment) for segment in plan.segments if segment.is_head]
        return self.add_up([sums, *heads], grouping) if heads else sums

    def summarize(self, segment: Segment, key: Hashable, summary: Callable[[Scanner, Segment], Columns]) -> Columns:
        """Returns any summary of a segment's selected rows. `key` tells it from others in the cache."""
        scanner = Scanner(self.table.fields, self.filter, use_cache=segment.rows <= _MAX_CACHED_ROWS)
        if segment.is_head:
            return summary(scanner, segment)
        return self.reader.results.get((self.filter, key, segment), lambda: summary(scanner, segment).narrowed())

    def add_up(self, frames: Iterable[Columns], grouping: Grouping) -> Columns:
        """Sums frames that have the grouping's columns."""
        extremes = {m.name: m.ufunc for m in self.table.measures if isinstance(m, Extreme)}
        extremes = {name: ufunc for name, ufunc in extremes.items() if name in grouping.measures}
        measures = [name for name in grouping.measures if name not in extremes]
        pending: list[Columns] = []
        rows, limit = 0, _BATCH_ROWS
        for frame in frames:
            if rows > limit:
                pending = [_check_size(sum_by(pending, grouping.keys, measures, extremes))]
                rows = pending[0].size
                limit = max(2 * rows, _BATCH_ROWS)  # so that a large result is not summed over and over
            pending.append(frame)
            rows += frame.size
        return _check_size(sum_by(pending, grouping.keys, measures, extremes))

    def _gauges(self, grouping: Grouping) -> list[Gauge]:
        return [m for m in self.table.measures if isinstance(m, Gauge) and m.name in grouping.measures]

    def _window_end(self, plan: Plan, segment: Segment, grouping: Grouping) -> datetime | None:
        """Returns the window's end if the segment's sums depend on it, so that other segments stay cached."""
        return plan.window.end if self._gauges(grouping) and segment.spans[-1].end == plan.window.end else None

    def _sum_segment(self, grouping: Grouping, end: datetime | None, scanner: Scanner, segment: Segment) -> Columns:
        return self.add_up(self._read_frames(grouping, end, scanner, segment), grouping)

    def _read_frames(
        self, grouping: Grouping, end: datetime | None, scanner: Scanner, segment: Segment
    ) -> Iterator[Columns]:
        bin, stored = grouping.bin, {measure.name for measure in self.table.measures}
        gauges = self._gauges(grouping) if segment.resolution is not bin else []

        def closes_bin(time: datetime) -> bool:
            """Tells whether a row is the last of a bin of the result. Only those count what is still in progress."""
            after = segment.resolution.after(time)
            return after == end or (bin is not None and bin.floor(after) == after)

        names = [*grouping.by, *stored.intersection(grouping.measures), *(gauge.ended for gauge in gauges)]
        for frame in scanner.frames(segment.paths, segment.spans, ["time", *names]):
            for name in set(grouping.measures) - stored:
                frame[name] = np.zeros(frame.size, np.int8)
            for gauge in gauges:
                frame[gauge.name] = np.where(frame["time"].each(closes_bin), frame[gauge.name], frame[gauge.ended])
            if bin:
                frame["time"] = frame["time"].map(bin.floor)
            yield frame


def _check_size(sums: Columns) -> Columns:
    if sums and sums.size > MAX_ROWS:
        raise QueryError(TOO_MANY_ROWS)
    return sums


def list_values(snapshot: Snapshot, table: FactTable, names: tuple[str, ...]) -> frozenset[tuple[str, ...]]:
    """Returns the combinations of values that some dimensions have ever had."""
    fields = tuple(dimension for name in names for dimension in table.dimensions if dimension.name == name)
    paths = (path for segment in make_plan(snapshot, table, names, ALL_TIME).segments for path in segment.paths)
    return _values_in_files(tuple(paths), fields)


@lru_cache(maxsize=64)
def _values_in_files(paths: tuple[str, ...], fields: tuple[Field, ...]) -> frozenset[tuple[str, ...]]:
    return frozenset().union(*(_values_in_file(path, fields) for path in paths))


@lru_cache(maxsize=2048)
def _values_in_file(path: str, fields: tuple[Field, ...]) -> frozenset[tuple[str, ...]]:
    names = [field.name for field in fields]
    distinct = sum_by((read_stored(group, fields, names, use_cache=False) for group in row_groups(path)), names, [])
    return frozenset(zip(*(map(sys.intern, distinct[name].to_list()) for name in names), strict=True))
