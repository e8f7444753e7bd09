"""The `transfers` resource: sums by any dimensions and bins, and the ratios and rates made from them."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, field_validator

from ...core import clock
from ...core.clock import BINS, BinName, Window
from ...core.errors import QueryError
from ...query.query import CommaList, Members
from ...query.result import Result, noting
from ...store.columns import DictionaryColumn
from ...store.reader import Reader
from .. import coverage, spans
from . import sums
from .filter import DIMENSIONS, TransferFilter
from .scanning import MAX_ROWS, TOO_MANY

MAX_BINS = 110_000  # two years of 10 minutes


class Measures(BaseModel):
    """Each dimension in `by` adds a text field of its name."""

    model_config = ConfigDict(extra="allow")

    time: datetime | None = Field(None, description="With `bin`: the bin's start.")
    succeeded: int
    failed: int
    aborted: int
    unrated: int = Field(description="File closes from a feed that cannot report a failure.")
    bytes: int = Field(description="Of succeeded and unrated records, spread over each one's duration.")
    active: int = Field(description="Records in progress at some moment. It cannot be summed over bins.")
    efficiency: float | None = Field(description="succeeded / (succeeded + failed), from 0 to 1.")
    throughput: float | None = Field(description="Bytes a second.")
    seconds: float | None = Field(None, description="With `bin`: how much of it is in the window and the past.")
    partial: bool | None = Field(None, description="With `bin`: the window cuts it, or it is still filling.")


class Transfers(TransferFilter):
    """Counts, volume, efficiency and throughput. Groups and bins with no data have no row."""

    resource = "transfers"
    Row = Measures

    by: Annotated[tuple[str, ...], CommaList, Field(description=f"Any of {', '.join(DIMENSIONS)}.")] = ()
    bin: BinName | None = None

    @field_validator("by")
    @classmethod
    def _check_by(cls, by: tuple[str, ...]) -> tuple[str, ...]:
        for name in by:
            if name not in DIMENSIONS:
                raise ValueError(f"'{name}' is not one of {', '.join(DIMENSIONS)}")
        return tuple(dict.fromkeys(by))

    def read(self, reader: Reader, window: Window) -> Result:
        bin = BINS[self.bin] if self.bin else None
        if bin and window.length / bin.width > MAX_BINS:
            raise QueryError(f"bin: more than {MAX_BINS:,} bins. Use a wider bin or a shorter window.")
        rows = sums.read(reader, self, window, self.by, bin).table()
        return Result(window, rows, {"finest_bin": coverage.finest_bin(reader, window).name})

    def read_members(self, members: Members, window: Window) -> Result:
        result, held = members.fetch_many([(self, window), (spans.FeedSpans(), spans.ANY_WINDOW)])
        warning = spans.warning(spans.overlaps(held), window, self.filters())
        return noting(result, [warning] if warning else [])

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=sums.regrouped(partials.rows, ["time"] * bool(self.bin) + list(self.by)))

    def finish(self, result: Result) -> Result:
        now, rows = clock.now(), result.rows
        if rows.num_rows > MAX_ROWS:
            raise QueryError(TOO_MANY)
        if not self.bin:
            return replace(result, rows=with_rates(rows, result.window.seconds_until(now)))
        bin, starts = BINS[self.bin], DictionaryColumn.of(rows["time"])
        bins = starts.map(lambda start: Window(start, bin.after(start)))
        seconds = bins.each(lambda whole: whole.clip(result.window).seconds_until(now), float)
        partial = seconds < bins.each(lambda whole: whole.length.total_seconds(), float)
        rows = with_rates(rows, seconds).append_column("seconds", pa.array(seconds))
        return replace(result, rows=rows.append_column("partial", pa.array(partial)))


def with_rates(sums: pa.Table, seconds: ArrayLike) -> pa.Table:
    """Adds `efficiency` and `throughput`. Whatever regroups sums calls this, and never averages them."""
    succeeded, failed = sums["succeeded"].to_numpy(), sums["failed"].to_numpy()
    volume = sums["bytes"].cast(pa.float64(), safe=False).to_numpy()
    sums = sums.append_column("efficiency", _ratio(succeeded, succeeded + failed))
    return sums.append_column("throughput", _ratio(volume, np.broadcast_to(seconds, len(volume))))


def _ratio(part: np.ndarray, whole: np.ndarray) -> pa.Array:
    is_known = whole > 0
    return pa.array(part / np.where(is_known, whole, 1), mask=~is_known)
