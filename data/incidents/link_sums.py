"""The `link_sums` resource: all that the detector of faults is given."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from ..core.clock import BINS, BinName, Window
from ..query.result import Result
from ..store.columns import Columns, DictionaryColumn, sum_by
from ..store.reader import Reader, Results
from ..transfers.error_classes import causes_of
from ..transfers.read import error_sums, sums
from ..transfers.read.filter import TransferFilter

_LINK = ("src", "dst", "instance")
_KEYS = ("time", *_LINK, "pattern")


class Sum(BaseModel):
    time: datetime
    src: str
    dst: str
    instance: str
    pattern: str | None = Field(description="Null in the row that counts successes.")
    count: int
    cause: str | None = Field(description="The pattern's class.")
    side: str | None


class LinkSums(TransferFilter):
    """Successes, and failures of each pattern and class, by link, instance and bin. Rows are in no order."""

    resource = "link_sums"
    Row = Sum

    bin: BinName = "10m"

    def read(self, reader: Reader, window: Window) -> Result:
        # These are large, and it is the incidents found in them that are kept.
        bin, reader = BINS[self.bin], replace(reader, results=Results(0))
        totals = sums.read(reader, self, window, _LINK, bin, measures=("succeeded",))
        totals = totals.rows(np.flatnonzero(totals["succeeded"]))
        no_pattern = DictionaryColumn.constant(None, totals.size)
        successes = Columns({name: totals[name] for name in _KEYS[:-1]}, pattern=no_pattern, count=totals["succeeded"])
        failures = error_sums.counts(reader, self, window, bin, _LINK)
        return Result(window, pa.concat_tables([rows.table(coded=True) for rows in (successes, failures)]))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=sum_by([Columns.of(partials.rows)], _KEYS, ["count"]).table(coded=True))

    def finish(self, result: Result) -> Result:
        rows, patterns = result.rows, DictionaryColumn.of(result.rows["pattern"])
        causes = causes_of(patterns.values)
        for name in ("cause", "side"):
            rows = rows.append_column(name, causes[name].dictionary_encode().take(patterns.codes))
        return replace(result, rows=rows)
