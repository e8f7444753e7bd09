"""The `transfers` resource: sums by any dimensions and bins, and the ratios and rates made from them."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, create_model

from ...core import clock
from ...core.clock import BINS, Window
from ...core.errors import QueryError
from ...query.result import Result
from ...rollup.reader import MAX_ROWS, TOO_MANY_ROWS
from ...store.columns import DictionaryColumn
from ...store.reader import Reader
from .. import coverage
from ..schema import MEASURES, RATIOS
from . import sums
from .filter import GroupedQuery

_COLUMNS: dict[str, Any] = {
    "time": (datetime | None, Field(None, description="With `bin`: the bin's start.")),
    **{measure.name: measure.model_field for measure in MEASURES if measure.title},
    **{ratio.name: (float | None, Field(description=ratio.description)) for ratio in RATIOS},
    "throughput": (float | None, Field(description="Bytes a second.")),
    "seconds": (float | None, Field(None, description="With `bin`: how much of it is in the window and the past.")),
    "partial": (bool | None, Field(None, description="With `bin`: the window cuts it, or it is still filling.")),
}
Measures = create_model(
    "Measures",
    __config__=ConfigDict(extra="allow"),
    __doc__="Each dimension in `by` adds a text field of its name.",
    **_COLUMNS,
)


class Transfers(GroupedQuery):
    """Counts, volume, efficiency and throughput. Groups and bins with no data have no row."""

    resource = "transfers"
    Row = Measures
    counts_rows = True

    def read(self, reader: Reader, window: Window) -> Result:
        rows = sums.read(reader, self, window, self.by, self.checked_bin(window)).table()
        return Result(window, rows, {"finest_bin": coverage.finest_bin(reader, window).name})

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=sums.regroup(partials.rows, self.keys))

    def finish(self, result: Result) -> Result:
        now, rows = clock.now(), result.rows
        if rows.num_rows > MAX_ROWS:
            raise QueryError(TOO_MANY_ROWS)
        if not self.bin:
            return replace(result, rows=with_rates(rows, result.window.seconds_until(now)))
        bin, starts = BINS[self.bin], DictionaryColumn.of(rows["time"])
        bins = starts.map(lambda start: Window(start, bin.after(start)))
        seconds = bins.each(lambda whole: whole.clip(result.window).seconds_until(now), float)
        partial = seconds < bins.each(lambda whole: whole.length.total_seconds(), float)
        rows = with_rates(rows, seconds).append_column("seconds", pa.array(seconds))
        return replace(result, rows=rows.append_column("partial", pa.array(partial)))


def with_rates(sums: pa.Table, seconds: ArrayLike) -> pa.Table:
    """Adds the ratios and `throughput`. Whatever regroups sums calls this, and never averages them."""

    def add(names: tuple[str, ...]) -> np.ndarray:
        return np.asarray(np.sum([sums[name].cast(pa.float64(), safe=False).to_numpy() for name in names], axis=0))

    for ratio in RATIOS:
        sums = sums.append_column(ratio.name, _divide(add(ratio.numerator), add(ratio.denominator)))
    return sums.append_column("throughput", _divide(add(("bytes",)), np.broadcast_to(seconds, sums.num_rows)))


def _divide(part: np.ndarray, whole: np.ndarray) -> pa.Array:
    is_known = whole > 0
    return pa.array(part / np.where(is_known, whole, 1), mask=~is_known)
