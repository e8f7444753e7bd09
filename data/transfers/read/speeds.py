"""The `speeds` resource: how fast single files travel."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from ...core.clock import DAY, HOUR, WEEK, Window
from ...query.result import Result
from ...store.columns import Columns
from ...store.reader import Reader
from ..schema import RAW
from . import sums
from .filter import TransferFilter
from .picking import from_raw_file

# Stores can add up their counts by steps of speed, which they could not do with medians.
_STEPS_PER_E = 200


class Speed(BaseModel):
    count: int
    median: float | None = Field(description="Bytes a second from a file's start to its end, within 0.25 %.")


class Speeds(TransferFilter):
    """The speed of the successful attempts that ended in the window, in one row. It needs raw records."""

    resource = "speeds"
    Row = Speed

    hours: int = Field(
        0,
        ge=0,
        le=1000,
        description="If given, read only so many hours with successes, spread evenly over the window's last week.",
    )

    def read(self, reader: Reader, window: Window) -> Result:
        steps = [
            from_raw_file(reader, self, file, part, ("start", "end", "bytes", "succeeded"), _steps)
            for part in (self._sample(reader, window) if self.hours else [window])
            for file in reader.snapshot.files(RAW, part)
        ]
        return Result(window, pa.table(list(np.hstack([np.zeros((2, 0), np.int64), *steps])), ["step", "count"]))

    def _sample(self, reader: Reader, window: Window) -> list[Window]:
        week = Window(max(window.start, DAY.floor(window.end) - WEEK.width), window.end)
        rows = sums.read(reader, self, week, (), HOUR, [RAW], ("succeeded",))
        starts = rows["time"][rows["succeeded"] > 0].to_list()
        # From the newest back, so that the present hour is always among them.
        chosen = starts[::-1][:: max(math.ceil(len(starts) / self.hours), 1)]
        return [Window(start, HOUR.after(start)).clip(window) for start in chosen]

    def merge(self, partials: Result) -> Result:
        return partials

    def finish(self, result: Result) -> Result:
        rows = result.rows.sort_by("step")
        below = np.cumsum(rows["count"].to_numpy())
        count = int(below[-1]) if len(below) else 0
        median = math.exp(rows["step"][np.searchsorted(below, count / 2)].as_py() / _STEPS_PER_E) if count else None
        return replace(result, rows=pa.table({"count": [count], "median": pa.array([median], pa.float64())}))


def _steps(frames: Iterator[Columns]) -> np.ndarray:
    """The steps of speed that occur, and how often each does."""
    speeds = [np.zeros(0)]
    for frame in frames:
        seconds = (frame["end"] - frame["start"]) / np.timedelta64(1, "s")
        is_timed = (frame["succeeded"] > 0) & (frame["bytes"] > 0) & (seconds > 0)
        speeds.append(frame["bytes"][is_timed] / seconds[is_timed])
    steps = np.round(np.log(np.concatenate(speeds)) * _STEPS_PER_E).astype(np.int64)
    return np.array(np.unique(steps, return_counts=True))
