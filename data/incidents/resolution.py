"""The `resolution` resource: since when the data has been fine enough for a bin."""

from dataclasses import replace
from datetime import datetime

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core.clock import BINS, Bin, BinName, Window
from ..query.query import Query
from ..query.result import Result
from ..query.session import Session
from ..store import db
from ..store.reader import Reader
from ..transfers import coverage
from ..transfers.schema import PERIODS


class Since(BaseModel):
    since: datetime = Field(description="From then to the window's end, no aggregated row is longer than the bin.")


class Resolution(Query):
    """How far back into the window the data supports a bin, in one row."""

    resource = "resolution"
    Row = Since

    bin: BinName = "10m"

    def read(self, reader: Reader, window: Window) -> Result:
        runs = [run for periods in reader.snapshot.paths(PERIODS) for run in coverage.counted_runs(periods)]
        coarse = [run.clip(window).end for bin, run in runs if bin > BINS[self.bin] and run.overlaps(window)]
        return Result(window, pa.table({"since": pa.array([max([window.start, *coarse])], pa.timestamp("us"))}))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table("SELECT max(since) AS since FROM partials", partials=partials.rows))


def fine_part(session: Session, window: Window, bin: Bin) -> Window:
    """Cutting a day's row into hours is slow, and puts all of its counts into the last one."""
    [row] = session.query(Resolution(bin=bin.name).within(window)).records()
    return Window(min(bin.ceil(row["since"]), window.end), window.end)
