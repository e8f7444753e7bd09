"""The `extent` resource: the time for which a store has transfers."""

from dataclasses import replace
from datetime import datetime
from functools import reduce
from typing import ClassVar

import pyarrow as pa
from pydantic import BaseModel, Field

from ...core.clock import BINS, INSTANT, Window
from ...query.query import Query
from ...query.result import Result
from ...store import Snapshot
from ...store.reader import Reader
from .. import coverage
from ..schema import PERIODS, RECORD_SUMS

_SCHEMA = pa.schema([("start", pa.timestamp("ms")), ("end", pa.timestamp("ms")), ("finest_bin", pa.string())])


def extent(snapshot: Snapshot) -> Window | None:
    spans = [span for span in (RECORD_SUMS.span(snapshot), snapshot.span(PERIODS)) if span]
    return reduce(Window.join, spans) if spans else None


class Span(BaseModel):
    PUBLIC: ClassVar = ("finest_bin",)

    start: datetime | None
    end: datetime | None
    finest_bin: str | None = Field(description="The finest bin that the newest data supports.")


class Extent(Query):
    """The time for which there are transfers, in one row. The window is ignored."""

    resource = "extent"
    Row = Span

    def read(self, reader: Reader, window: Window) -> Result:
        row: dict[str, object] = {}
        if span := extent(reader.snapshot):
            finest = coverage.finest_bin(reader, Window(span.end - INSTANT, span.end))
            row = {"start": span.start, "end": span.end, "finest_bin": finest.name}
        return Result(window, pa.Table.from_pylist([row], _SCHEMA))

    def merge(self, partials: Result) -> Result:
        spans = [span for span in partials.records() if span["end"]]
        row = {}
        if spans:
            newest = max(spans, key=lambda span: (span["end"], BINS[span["finest_bin"]]))
            row = {**newest, "start": min(span["start"] for span in spans)}
        return replace(partials, rows=pa.Table.from_pylist([row], _SCHEMA))
