"""Writing a simulated grid as input files. Each writer yields the time that it has covered as it goes."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import BinaryIO

import pyarrow.parquet as pq

from ..core.clock import DAY, HOUR, Window
from ..ingest.inputs import SIMULATED
from .daily import daily_rows
from .grid import Grid
from .network import topology_rows
from .render import messages


def _messages(grid: Grid, window: Window, file: BinaryIO) -> Iterator[timedelta]:
    for hour in HOUR.cut(window):
        file.writelines(messages(grid, hour.start, hour.end))
        yield hour.length


def _daily(grid: Grid, window: Window, file: BinaryIO) -> Iterator[timedelta]:
    """The whole days up to the last midnight."""
    end = DAY.floor(window.end)
    schema = daily_rows(grid, end.date()).schema.with_metadata({SIMULATED: b"true"})
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for day in DAY.cut(Window(DAY.floor(end - window.length), end)):
            writer.write_table(daily_rows(grid, day.start.date()))
            yield day.length


def _topology(grid: Grid, window: Window, file: BinaryIO) -> Iterator[timedelta]:
    pq.write_table(topology_rows(grid), file)
    yield window.length


WRITERS: dict[str, Callable[[Grid, Window, BinaryIO], Iterator[timedelta]]] = {
    "messages": _messages,
    "daily": _daily,
    "topology": _topology,
}
