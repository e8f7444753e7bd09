"""Gridboard beside OpenSearch, InfluxDB and ClickHouse: `python -m benchmarks.peers FOLDER`.

The systems run one after another on the same simulated data, and every answer is compared with Gridboard's.
The folder keeps the data and the loaded peers for the next run. At grid size it needs 12 GB.
"""

import argparse
import os
import platform
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

from benchmarks import grid
from benchmarks.harness import Timing, report, report_timing, time_calls
from benchmarks.peers import clickhouse, gridboard, influxdb, opensearch
from benchmarks.peers.system import Loaded, Sums, differences
from benchmarks.peers.workload import Workload, once
from data.core.clock import DAY, Window

_DAY, _WEEK, _YEAR = "the last 24 hours", "the last 7 days", "a year"
_ROLLUPS = {"hourly": "hourly rollup", "daily": "daily rollup", "links": "sums by link"}
_WARM_SECONDS, _TIMED_SECONDS, _MAX_REPEATS = 4, 4, 50
_SAMPLE_HOURS = 2  # of messages, to find how small OpenSearch can make them


@dataclass(frozen=True)
class Peer:
    name: str
    running: Callable[[Path], AbstractContextManager[Any]]
    missing: str | None  # how to install it
    matrices: dict[tuple[str, str], float | None]  # by window and rollup: how many times faster Gridboard is to be
    loads: bool = True
    load_target: float | None = None
    disk_target: float | None = None

    def rollups(self) -> set[str]:
        return {rollup for _, rollup in self.matrices}


def peers(options: argparse.Namespace) -> list[Peer]:
    search, influx = (shutil.which(name) for name in (options.opensearch, options.influxdb))
    known = [
        Peer(
            "OpenSearch",
            lambda folder: opensearch.running(Path(search).absolute(), folder, options.heap),
            None if search else opensearch.INSTALL,
            {(_DAY, "hourly"): 5, (_WEEK, "hourly"): 5, (_DAY, "links"): None, (_WEEK, "links"): None},
            load_target=3,
            disk_target=4,
        ),
        Peer(
            "ClickHouse",
            clickhouse.running,
            None if find_spec("chdb") else clickhouse.INSTALL,
            {(_DAY, "hourly"): None, (_WEEK, "hourly"): None, (_YEAR, "daily"): 4, (_YEAR, "links"): None},
        ),
        Peer(
            "InfluxDB",
            lambda folder: influxdb.running(Path(influx).absolute(), folder),
            None if influx else influxdb.INSTALL,
            {(_DAY, "hourly"): None, (_WEEK, "hourly"): None},
            loads=False,
        ),
    ]
    chosen = [peer for peer in known if peer.name.lower() not in options.without]
    if missing := [peer.missing for peer in chosen if peer.missing]:
        raise SystemExit("\n\n".join(missing))
    return chosen


def prepare(peer: Peer, work: Workload) -> Path:
    def fill(folder: Path) -> None:
        folder.mkdir()
        rollups = {name: work.rollup(name) for name in peer.rollups()}
        with peer.running(folder) as system:
            for name, rows in rollups.items():
                system.fill(name, rows)

    return once(work.folder / peer.name.lower(), fill)


def measure(system: Any, rollup: str, window: Window) -> tuple[Timing, Sums]:
    """Times a query until the whole reply has arrived, unparsed.

    The warm-up is long enough for Java to compile its hot code.
    """
    ask, began, calls = partial(system.matrix, rollup, window), time.perf_counter(), 0
    while time.perf_counter() - began < _WARM_SECONDS:
        reply, calls = ask(), calls + 1
    repeats = round(_TIMED_SECONDS * calls / (time.perf_counter() - began))
    return time_calls(ask, min(max(repeats, 3), _MAX_REPEATS), warm_up=0), system.sums(reply)


class Comparison:
    """Measures Gridboard, and then one peer at a time against it."""

    def __init__(self, work: Workload, store: Path, files: list[Path]) -> None:
        self._work, self._files, self.agree = work, files, True
        day, week = (Window(work.end - days * DAY.width, work.end) for days in (1, 7))
        self._windows = {_DAY: day, _WEEK: week, _YEAR: work.year}
        print("\nGridboard")
        with gridboard.running(store) as system:
            self._matrices = {name: measure(system, "", window) for name, window in self._windows.items()}
        for name, (timing, sums) in self._matrices.items():
            report_timing(f"Matrix, {name}, {len(sums):,} links", timing)
        if files:
            self._count = sum(map(_lines, files))  # which also brings them into the page cache, for everyone alike
            self._loaded, memory = gridboard.load(files, work.folder)
            report(f"Load {self._count:,} messages through to rollups", self._count / self._loaded.seconds, "a sec")
            report("  peak memory", memory, "MB", at_most=2000)
            report("Disk for a message, with rollups", self._loaded.disk / self._count, "bytes")

    def against(self, peer: Peer, system: Any) -> None:
        print(f"\nHow many times better than {peer.name} {system.version()}")
        for (name, rollup), target in peer.matrices.items():
            (ours, expected), (theirs, found) = self._matrices[name], measure(system, rollup, self._windows[name])
            what, note = f"Matrix, {name}, on {_ROLLUPS[rollup]}", f"{theirs.median:,.1f} ms, p95 {theirs.p95:,.1f}"
            self._ratio(what, theirs.median / ours.median, target, note, expected, found)
        if self._files and peer.loads:
            self._loading(peer, system)

    def _loading(self, peer: Peer, system: Any) -> None:
        loaded: Loaded = system.load(self._files)
        ratio, note = loaded.seconds / self._loaded.seconds, f"{self._count / loaded.seconds:,.0f} a second"
        self._ratio("Loading", ratio, peer.load_target, note, self._loaded.sums, loaded.sums)
        self._disk("Disk, as loaded", loaded.disk / self._count, peer.disk_target)
        if peer.disk_target:
            sample = self._files[:_SAMPLE_HOURS]
            size = system.load(sample, smallest=True).disk / sum(map(_lines, sample))
            self._disk("Disk, at its best compression and fully merged", size, peer.disk_target)

    def _disk(self, what: str, size: float, target: float | None) -> None:
        ratio = size / (self._loaded.disk / self._count)
        report(what, ratio, "times", at_least=target, note=f"{size:,.0f} bytes a message")

    def _ratio(self, what: str, ratio: float, target: float | None, note: str, expected: Sums, found: Sums) -> None:
        """Formats a peer's time as a ratio to Gridboard's, unless their results differ."""
        if wrong := differences(expected, found) or ([] if expected else ["both are empty"]):
            self.agree = False
            print(f"{what}: THE ANSWERS DIFFER in {len(wrong):,} rows", *wrong[:3], sep="\n  ")
        else:
            report(what, ratio, "times", at_least=target, note=note)


def _lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(chunk.count(b"\n") for chunk in iter(partial(file.read, 2**20), b""))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="keeps prepared data between runs")
    add("--per-day", type=int, default=grid.PER_DAY, help="attempts a day (%(default)s)")
    add("--days", type=int, default=365, help="the length of the 'year', at least 8 (%(default)s)")
    add("--load-hours", type=int, default=24, help="hours of messages to load, or 0 for none (%(default)s)")
    add("--prepare", action="store_true", help="make the data and fill the peers, and time nothing")
    add("--without", action="append", default=[], choices=("opensearch", "influxdb", "clickhouse"), help="repeatable")
    add("--opensearch", default="opensearch", metavar="PROGRAM", help="its bin/opensearch, if not on the PATH")
    add("--influxdb", default="influxd", metavar="PROGRAM", help="its influxd, if not on the PATH")
    add("--heap", default="4g", help="OpenSearch's heap (%(default)s)")
    options = parser.parse_args()
    if options.days < 8 or options.per_day < 1000 or not 0 <= options.load_hours <= 168:
        parser.error("give at least 8 --days, at least 1000 --per-day, and from 0 to 168 --load-hours")
    return options


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that a running peer is stopped too
    options = parse()
    chosen = peers(options)
    work = Workload(options.folder.resolve() / f"{options.per_day}x{options.days}", options.per_day, options.days)
    store, files = work.store(), work.messages(options.load_hours)
    folders = [prepare(peer, work) for peer in chosen]
    if options.prepare:
        return
    machine = f"{os.cpu_count()} {platform.machine()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB"
    print(f"Simulated: {work.per_day:,} attempts a day, {work.days} days. {machine}. No results are cached.")
    comparison = Comparison(work, store, files)
    for peer, folder in zip(chosen, folders, strict=True):
        with peer.running(folder) as system:
            comparison.against(peer, system)
    if not comparison.agree:
        raise SystemExit("\nSome answers differ.")
    print("\nEvery answer agrees with Gridboard's.")


if __name__ == "__main__":
    main()
