"""The `errors` and `error_trends` resources: a filter's failures by pattern."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from ...core.clock import BINS, BinName, Window
from ...query.query import CommaList, ListQuery
from ...query.result import Result
from ...rollup.filters import fold_case
from ...store.columns import Columns, DictionaryColumn, sum_by
from ...store.reader import Reader
from ..error_classes import SIDES, causes_of
from . import error_sums
from .filter import Names, TransferFilter

PatternIds = Annotated[Names, CommaList, Field(description="The `id` of an error pattern.")]
Side = Literal["source", "destination", "in transit", "user", "unclassified"]


class Error(BaseModel):
    PUBLIC: ClassVar = ("id", "pattern", "cause", "top_src", "top_dst")

    id: str = Field(description="The same in every store.")
    pattern: str
    count: int
    cause: str = Field(description="The pattern's class, such as `no space` or `timeout`.")
    side: Side = Field(description="What the message says. `incidents` weighs the evidence of other links.")
    sample: str | None = Field(description="The latest message.")
    first: datetime | None
    last: datetime | None
    sources: int = Field(description="How many sites were a source of these failures.")
    destinations: int
    top_src: str = Field(description="The source with most of them.")
    top_src_count: int
    top_dst: str
    top_dst_count: int


_SEEN = {"first": np.minimum, "last": np.maximum}
_TYPES = {
    **dict.fromkeys(("count", "sources", "destinations", "top_src_count", "top_dst_count"), pa.int64()),
    **dict.fromkeys(_SEEN, pa.timestamp("us")),
}
_SCHEMA, _PARTIAL = (
    pa.schema({name: _TYPES.get(name, pa.string()) for name in names})
    for names in (Error.model_fields, ("pattern", "src", "dst", "count", *_SEEN, "sample"))
)
_SITES = {"src": "sources", "dst": "destinations"}
_Row = dict[str, Any]


class Errors(TransferFilter, ListQuery):
    """Failures by error pattern, the most frequent first. The counts of all rows add up to `failed`."""

    resource = "errors"
    Row = Error
    counts_rows = True
    PUBLIC = ("search",)

    pattern: PatternIds = ()
    side: Annotated[tuple[Side, ...], CommaList] = ()
    search: Annotated[str, Field(max_length=1000, description="Text in the pattern or its class.")] = ""
    samples: bool = Field(True, description="False leaves `sample` null, which is quicker.")

    def read(self, reader: Reader, window: Window) -> Result:
        """Returns rows by pattern and source, by pattern and destination, and of samples."""
        frames = error_sums.by_site(reader, self, window)
        frames += error_sums.samples(reader, self, window) if self.samples else []
        tables = map(Columns.table, frames)
        return Result(window, pa.concat_tables([_PARTIAL.empty_table(), *tables], promote_options="default"))

    def merge(self, partials: Result) -> Result:
        return partials  # `finish` adds up equal keys

    def finish(self, result: Result) -> Result:
        sources, destinations = (_sum_by_pattern(result.rows, end) for end in ("src", "dst"))
        described = causes_of(list(sources)).to_pylist()
        rows = [row | sources[row["pattern"]] | destinations[row["pattern"]] for row in filter(self._wants, described)]
        rows = sorted(rows, key=lambda row: -row["count"])[: self.needed]
        seen = _find_times(result.rows)
        table = pa.Table.from_pylist([row | seen.get(row["pattern"], {}) for row in rows], _SCHEMA)
        return super().finish(replace(result, rows=table))

    def _wants(self, row: _Row) -> bool:
        is_listed = row["id"] in (self.pattern or [row["id"]]) and row["side"] in (self.side or SIDES)
        return is_listed and fold_case(self.search) in fold_case(f"{row['pattern']} {row['cause']}")


def _sum_by_pattern(partials: pa.Table, end: str) -> dict[str, _Row]:
    """Returns the failures of each pattern, in order, and their sites at this end."""
    sums = sum_by([Columns.of(partials.select(["pattern", end, "count"]).drop_null())], ["pattern", end], ["count"])
    _, starts, sites = np.unique(sums["pattern"].codes, return_index=True, return_counts=True)
    top = sums.rows(np.lexsort([-sums["count"], sums["pattern"].codes])[starts])
    columns = {
        "count": np.add.reduceat(sums["count"], starts).tolist(),
        _SITES[end]: sites.tolist(),
        f"top_{end}": top[end].to_list(),
        f"top_{end}_count": top["count"].tolist(),
    }
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return dict(zip(top["pattern"].to_list(), rows, strict=True))


def _find_times(partials: pa.Table) -> dict[str, _Row]:
    """Returns each pattern's `first`, `last` and `sample`. Aggregated rows have none."""
    times = sum_by([Columns.of(partials.select(["pattern", *_SEEN]).drop_null())], ["pattern"], [], _SEEN)
    seen = {row["pattern"]: row for row in times.table().to_pylist()}
    samples = partials.select(["pattern", "last", "sample"]).drop_null().to_pylist()
    for row in sorted(samples, key=lambda row: (row["last"], row["sample"])):
        seen[row["pattern"]]["sample"] = row["sample"]
    return seen


class Trend(BaseModel):
    id: str
    time: datetime
    count: int


class ErrorTrends(TransferFilter):
    """Failures by error pattern and time."""

    resource = "error_trends"
    Row = Trend
    counts_rows = True
    PUBLIC = ("id", "pattern")

    pattern: PatternIds = ()
    bin: BinName = "1h"

    def read(self, reader: Reader, window: Window) -> Result:
        sums = error_sums.counts(reader, self, window, BINS[self.bin], ())
        patterns = sums["pattern"].used()
        ids = DictionaryColumn(patterns.codes, causes_of(patterns.values)["id"].to_pylist())
        return Result(window, self._add_up(Columns(sums, id=ids)))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=self._add_up(Columns.of(partials.rows)))

    def _add_up(self, rows: Columns) -> pa.Table:
        wanted = rows.rows(rows["id"].each(set(self.pattern).__contains__)) if self.pattern else rows
        return sum_by([wanted], ["id", "time"], ["count"]).table()
