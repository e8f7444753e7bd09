"""Loading at grid size: `python -m benchmarks.loading FOLDER [messages] [year] [batches] [cluster]`.

The simulated input is kept in the folder, which needs 15 GB.
"""

import os
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from benchmarks import grid
from benchmarks.harness import Timing, report, run_gridboard
from data import simulation
from data.core.clock import DAY, HOUR
from data.ingest.load import Options, open_load
from data.registry import FEEDS
from tests.support.cluster import dask_cluster


def messages(folder: Path) -> None:
    day = _hours(folder)
    with tempfile.TemporaryDirectory(dir=folder) as store:
        run = run_gridboard("ingest", day, "--store", store)
        count = grid.loaded(run.output)
        report(f"Load {count:,} messages through to rollups", count / run.seconds, "a sec", at_least=130_000)
        report("  peak memory", run.peak_mb, "MB", 2000)
        size = sum(path.stat().st_size for path in Path(store).rglob("*.parquet"))
        report("  disk for a message, with rollups", size / count, "bytes", 117)
        report("Rebuild that day", run_gridboard("rebuild", "--store", store).seconds, "s")


def year(folder: Path) -> None:
    rows = grid.simulated(folder / "year.parquet", "daily", grid.YEAR)
    with tempfile.TemporaryDirectory(dir=folder) as store:
        run = run_gridboard("ingest", rows, "--store", store)
        report(f"Load a year of daily rows ({grid.loaded(run.output):,})", run.seconds, "s", 120)
        report("  peak memory", run.peak_mb, "MB", 2000)


def batches(folder: Path) -> None:
    """Times small commits, as a collector makes them, for long enough to include the recomputing of the head."""
    end, midnight = grid.MESSAGES.end, DAY.ceil(grid.MESSAGES.end)
    with grid.linked_copy(grid.store(folder)) as store:
        for what, start, seconds, count in (
            ("Commit 3 s of the grid's messages", end, 3, 300),
            ("Commit 4 minutes of them", end + HOUR.width, 240, 8),
            ("The first commit of a day", midnight, 3, 1),
        ):
            step, wall, processor = timedelta(seconds=seconds), [], 0.0
            for begin in (start + n * step for n in range(count)):
                texts = list(simulation.messages(simulation.Grid(grid.PER_DAY), begin, begin + step))
                began, used = time.perf_counter(), time.process_time()
                with open_load(store, Options(FEEDS)) as load:
                    load.messages("batch", texts)
                wall.append((time.perf_counter() - began) * 1000)
                processor += time.process_time() - used
            report(what, Timing(wall).median, "ms", 2000, note=f"slowest {max(wall):,.0f}")
            report("  processor time, on average", processor / count * 1000, "ms")


def cluster(folder: Path) -> None:
    """Times a load on a Dask cluster. Each worker is held to a core of its own, to stand for a machine."""
    day = _hours(folder)
    for workers in (1, 2):
        with (
            tempfile.TemporaryDirectory(dir=folder) as store,
            dask_cluster(sys.executable, Path(store), workers) as dask,
        ):
            for core, worker in zip(sorted(os.sched_getaffinity(0)), dask.workers, strict=False):
                for thread in Path(f"/proc/{worker.pid}/task").iterdir():
                    os.sched_setaffinity(int(thread.name), {core})
            options = ["--store", f"{store}/store", "--scheduler", dask.address]
            run = run_gridboard("ingest", day, *options)
            report(f"Load on Dask, {workers} workers of one core", grid.loaded(run.output) / run.seconds, "a sec")
            report("  rebuild", run_gridboard("rebuild", *options).seconds, "s")


def _hours(folder: Path) -> Path:
    for hour in HOUR.cut(grid.FIRST_DAY):
        grid.simulated(folder / "day" / f"{hour.start:%H}.jsonl", "messages", hour)
    return folder / "day"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (messages, year, batches, cluster)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
