"""A store that is up to date, and the real collector keeping it so from a drop folder."""

import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import psutil

from benchmarks.peers.workload import Workload, once
from data import simulation
from data.core import clock
from data.core.clock import HOUR, TEN_MINUTES, Window
from data.ingest.load import Options, open_load
from data.registry import FEEDS
from data.store import Store
from data.transfers.read.extent import extent
from tests.support.programs import GRIDBOARD

_FILE_EVERY = timedelta(seconds=3)


@dataclass(frozen=True)
class Drop:
    window: Window  # in which its attempts ended
    at: float  # seconds since 1970


def live_store(work: Workload, original: Path | None) -> tuple[Path, datetime]:
    """Makes a store for the workload, and gives the time up to which it has every message."""
    skipped = shutil.ignore_patterns("*.lock", "scratch")
    # Links are as good as copies, since a store never changes a file.
    path = once(
        work.folder / "live",
        lambda path: shutil.copytree(original or work.store(), path, copy_function=os.link, ignore=skipped),
    )
    store, now = Store(path), clock.now().replace(microsecond=0)
    newest = min(extent(store.snapshot()).end, now) - TEN_MINUTES.width
    if now - newest > 24 * HOUR.width:
        print(f"Loading the messages since {clock.iso(newest)}", flush=True)
    with open_load(store, Options(FEEDS)) as load:
        load.messages("simulation", simulation.messages(work.grid, newest, now))
    return path, now


@contextmanager
def collecting(
    store: Path, grid: simulation.Grid, window: Window, scratch: Path
) -> Iterator[tuple[psutil.Process, list[Drop]]]:
    """Gives the collector, and a growing list of the files dropped. It ends once all of those are loaded."""
    folder, drops, stop = scratch / "drop", [], threading.Event()
    folder.mkdir()
    # Files arrive by renaming, so they need no time to settle.
    (scratch / "gridboard.toml").write_text('[[collect.folders]]\npath = "drop"\nsettle_seconds = 0\ndelete = true\n')
    files = _files(grid, window)  # beforehand, so that simulating takes nothing from the server

    def drop() -> None:
        for number, (part, text) in enumerate(files):
            if stop.wait(part.end.timestamp() - time.time()):
                return
            (scratch / "draft").write_bytes(text)
            drops.append(Drop(part, time.time()))
            (scratch / "draft").rename(folder / f"{number:06}.jsonl")

    with subprocess.Popen([*GRIDBOARD, "collect", "--store", store], cwd=scratch) as collector:
        dropper = threading.Thread(target=drop, daemon=True)
        dropper.start()
        try:
            yield psutil.Process(collector.pid), drops
            stop.set()
            dropper.join()
            deadline = time.time() + 60
            while any(folder.glob("*.jsonl")):
                if collector.poll() is not None or time.time() > deadline:
                    raise SystemExit("The collector has stopped loading.")
                time.sleep(0.2)
        finally:
            stop.set()
            collector.terminate()


def _files(grid: simulation.Grid, window: Window) -> list[tuple[Window, bytes]]:
    starts = (window.start + number * _FILE_EVERY for number in range(window.length // _FILE_EVERY))
    parts = (Window(start, start + _FILE_EVERY) for start in starts)
    return [(part, text) for part in parts if (text := b"".join(simulation.messages(grid, part.start, part.end)))]
