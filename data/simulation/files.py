"""A simulated grid as input files: messages, daily aggregated rows for long histories, its sites, or its faults."""

import csv
import io
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from typing import BinaryIO
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.clock import DAY, EPOCH, HOUR, Window, iso
from ..ingest.inputs import SIMULATED
from . import demand
from .failures import FAILURES, INDEX
from .fts import TIMESTAMP, messages
from .grid import Grid, to_milliseconds
from .network import topology_rows
from .scenarios import faults, strength
from .text import pick

_FAULT_COLUMNS = [
    "scenario",
    "kind",
    "site",
    "role",
    "src",
    "dst",
    "instance",
    "only",
    "named_host",
    "since",
    "until",
    "rate",
]
_DAILY_KEYS = ("src", "dst", "vo", "instance", "activity")
# Aggregated rows have no column for cancelled attempts.
_CANCELLED_SHARE = FAILURES[INDEX["cancelled"]].weight / sum(failure.weight for failure in FAILURES)


def daily_rows(grid: Grid, day: date) -> pa.Table:
    """Returns a day as aggregated rows.

    The flows and faults are those of the day's attempts, but the counts are drawn a flow at a time and lack last
    hops and lost files, so the two agree only roughly.
    """
    start = EPOCH + (day - EPOCH.date())
    random = grid.random("daily", day.toordinal())
    hours = [_count_hour(grid, random, hour) for hour in HOUR.cut(Window(start, start + DAY.width))]
    keys, succeeded, failed = (np.concatenate(column) for column in zip(*hours, strict=True))
    keys, row = np.unique(keys, return_inverse=True)
    succeeded, failed = (np.bincount(row, counts, len(keys)).astype(np.int64) for counts in (succeeded, failed))
    rows = np.rec.fromarrays(np.unravel_index(keys, _key_ranges(grid)), dtype=[(name, int) for name in _DAILY_KEYS])
    return pa.table(
        {
            "start": pa.repeat(pa.scalar(start, TIMESTAMP), len(rows)),
            "end": pa.repeat(pa.scalar(start + DAY.width, TIMESTAMP), len(rows)),
            **{name: pick(*demand.label(grid, rows, name)) for name in _DAILY_KEYS},
            "technology": pa.repeat("fts", len(rows)),
            "bytes": random.gamma(succeeded, demand.MEAN_SIZES[rows["activity"]]).astype(np.int64),
            "succeeded": succeeded,
            "failed": failed,
        }
    )


def _key_ranges(grid: Grid) -> list[int]:
    return [len(demand.label(grid, np.empty(0, demand.FLOW), name)[0]) for name in _DAILY_KEYS]


def _count_hour(grid: Grid, random: np.random.Generator, hour: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the labels of each flow in use as one number, with its successes and its failures."""
    middle = to_milliseconds(hour.start + hour.length / 2)
    flows = demand.flows(grid, (hour.start - EPOCH) // HOUR.width)
    success = 1 - np.minimum(flows["failure_rate"].astype(float), 1) * (1 - _CANCELLED_SHARE)
    jobs = flows["share"] * demand.jobs_per_hour(grid) * demand.busyness(grid, middle)
    for fault in faults(grid, hour.start, hour.end):
        start, end = max(fault.start, hour.start), min(fault.end, hour.end)
        spared = 1 - strength(grid, fault, flows, to_milliseconds(start)) * ((end - start) / hour.length)
        if fault.kind == "silence":
            jobs = jobs * spared
        elif fault.errors and not fault.lost_files:
            success *= spared
    jobs, retried = random.poisson(jobs), demand.RETRIED * (1 - success)
    tries = jobs + random.poisson(jobs * (demand.files_per_job(grid) * (1 + retried + retried**2) - 1))
    succeeded = random.binomial(tries, success)
    keys = np.ravel_multi_index([flows[name] for name in _DAILY_KEYS], _key_ranges(grid))
    return keys[tries > 0], succeeded[tries > 0], (tries - succeeded)[tries > 0]


def _write_messages(grid: Grid, window: Window, file: BinaryIO) -> Iterator[timedelta]:
    for hour in HOUR.cut(window):
        file.writelines(messages(grid, hour.start, hour.end))
        yield hour.length


def _write_daily(grid: Grid, window: Window, file: BinaryIO) -> Iterator[timedelta]:
    """Writes the whole days up to the last midnight."""
    end = DAY.floor(window.end)
    schema = daily_rows(grid, end.date()).schema.with_metadata({SIMULATED: b"true"})
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for day in DAY.cut(Window(DAY.floor(end - window.length), end)):
            writer.write_table(daily_rows(grid, day.start.date()))
            yield day.length


def _write_topology(grid: Grid, window: Window, file: BinaryIO) -> Iterator[timedelta]:
    pq.write_table(topology_rows(grid), file)
    yield window.length


def _write_faults(grid: Grid, window: Window, file: BinaryIO) -> Iterator[timedelta]:
    """Writes the truth about the period as CSV, with the columns that `incidents` has for the same things."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _FAULT_COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for fault in faults(grid, window.start, window.end):
        span = {"since": iso(fault.start), "until": iso(fault.end)}
        writer.writerow(vars(fault) | span | {"only": urlencode(fault.only), "rate": round(fault.rate, 2)})
    file.write(text.getvalue().encode())
    yield window.length


# Each yields the time that it has covered, as it goes.
WRITERS: dict[str, Callable[[Grid, Window, BinaryIO], Iterator[timedelta]]] = {
    "messages": _write_messages,
    "daily": _write_daily,
    "topology": _write_topology,
    "faults": _write_faults,
}
