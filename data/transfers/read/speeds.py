"""The `speeds` resource: percentiles of the rate at which single files were copied."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from ...core.clock import DAY, HOUR, WEEK, Bin, Window
from ...query.result import Result, add_notes
from ...rollup.reader import Grouping, RollupReader
from ...store.columns import Columns, sum_by
from ...store.reader import Reader
from ..endpoints import DERIVED
from ..schema import LOG_STEPS, RATE_BUCKET, RATE_COUNTS, RAW
from ..write import frozen
from ..write.rollups import select_ended
from . import sums
from .filter import GroupedQuery

_PERCENTILES = {"median": 0.5, "p10": 0.1, "p90": 0.9}
_PRUNED = "Part of the window is left out: these rates need raw records, and those were pruned."


class Speed(BaseModel):
    """Each dimension in `by` adds a text field of its name."""

    model_config = ConfigDict(extra="allow")

    time: datetime | None = Field(None, description="With `bin`: the bin's start.")
    count: int = Field(description="Successes that have a size and a duration.")
    median: float | None = Field(description="A file's size over the time of its copy, in bytes a second, within 5 %.")
    p10: float | None = Field(description="A tenth of the files were slower.")
    p90: float | None = Field(description="A tenth of the files were faster.")


class Speeds(GroupedQuery):
    """The rates of the successful attempts that ended in the window. Aggregated rows have none."""

    resource = "speeds"
    Row = Speed

    hours: int = Field(
        0,
        ge=0,
        le=1000,
        description="Where the filters need raw records, read only so many hours, spread over the window's last week.",
    )

    def read(self, reader: Reader, window: Window) -> Result:
        """Returns a histogram for each group. What no rollup has is counted from the raw records."""
        bin, by = self.checked_bin(window), (*self.by, "bucket")
        rollups = RollupReader(reader, RATE_COUNTS, self.row_filter(reader.snapshot))
        plan, grouping = rollups.plan(window, by, bin), Grouping(by, bin, ("count",))
        rest = self._sample_hours(reader, window) if self.hours and not plan.spans else plan.uncovered
        frames = [
            rollups.sum(plan, grouping),
            *(own for part in rest for own in self._count_records(reader, part, bin)),
        ]
        result = Result(window, sums.add_up(frames, grouping.keys, ["count"]).table())
        is_pruned = any(span.overlaps(part) for span in frozen.list_spans(reader.snapshot) for part in rest)
        return add_notes(result, [_PRUNED] if is_pruned else [])

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=sums.regroup(partials.rows, [*self.keys, "bucket"], ["count"]))

    def finish(self, result: Result) -> Result:
        return replace(result, rows=percentiles(Columns.of(result.rows), self.keys))

    def _count_records(self, reader: Reader, window: Window, bin: Bin | None) -> Iterator[Columns]:
        """Counts raw records into histograms.

        Each day is cached by itself, so that a window that moves on reads little again.
        """
        snapshot, stored = reader.snapshot, reader.snapshot.span(RAW)
        keys = [f'"{name}"' for name in self.by]
        if bin:
            keys.insert(0, f"""{bin.floor_sql('"end"')} AS time""")
        columns = ", ".join([*keys, f"{RATE_BUCKET} AS bucket", "count(*) AS count"])
        for day in DAY.cut(window.clip(stored)) if stored else ():
            if records := select_ended(snapshot, day):
                rows = self.select(snapshot, records, with_sites=bool(set(self.by) & set(DERIVED)))
                sql = f"SELECT {columns} FROM ($rows) WHERE bucket IS NOT NULL GROUP BY ALL"
                yield Columns.of(reader.table(sql, rows=rows))

    def _sample_hours(self, reader: Reader, window: Window) -> tuple[Window, ...]:
        week = Window(max(window.start, DAY.floor(window.end) - WEEK.width), window.end)
        rows = sums.read(reader, self, week, (), HOUR, [RAW], ("succeeded",))
        starts = rows["time"][rows["succeeded"] > 0].to_list()
        # From the newest back, so that the present hour is always among them.
        chosen = starts[::-1][:: max(math.ceil(len(starts) / self.hours), 1)]
        return tuple(Window(start, HOUR.after(start)).clip(window) for start in chosen)


def percentiles(histogram: Columns, keys: Sequence[str]) -> pa.Table:
    """Returns the count and percentiles of each group, from `bucket` and `count` in rows that are sorted by key."""
    groups = sum_by([histogram], keys, ["count"])
    buckets = histogram["bucket"].each(int, int)
    # The rows are in the order of their keys, so only each group's buckets need sorting.
    group_ends = np.cumsum(groups["count"])
    order = np.lexsort([buckets, np.searchsorted(group_ends, np.cumsum(histogram["count"]))])
    rates, ends = 2 ** (buckets[order] / LOG_STEPS), np.cumsum(histogram["count"][order])
    rows = groups.table()
    for name, share in _PERCENTILES.items():
        # As NumPy and spreadsheets do, a rank between two files takes from both.
        ranks = group_ends - groups["count"] + share * (groups["count"] - 1)
        values = _interpolate(rates, ends, ranks) if len(rates) else [None] * rows.num_rows
        rows = rows.append_column(name, pa.array(values, pa.float64()))
    return rows


def _interpolate(values: np.ndarray, ends: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Returns the value at each rank, counted from 0. `ends` has the rank at which each value ends."""
    below, above = (values[np.searchsorted(ends, rounded(ranks), side="right")] for rounded in (np.floor, np.ceil))
    return np.asarray(below + (above - below) * (ranks % 1))
