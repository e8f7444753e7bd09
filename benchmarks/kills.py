"""Kills a writer at random moments and checks the store each time: `python -m benchmarks.kills [KILLS] [SEED]`."""

import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import report
from data import simulation
from data.admin.damage import find_damaged
from data.core.clock import DAY, Window
from data.ingest.load import Options, open_load
from data.query.source import LocalSource
from data.registry import FEEDS
from data.store import Store
from data.transfers.read.errors import ErrorTrends
from data.transfers.read.transfers import Transfers
from data.transfers.schema import RAW

GRID = simulation.Grid(per_day=200_000, sites=30)
START = datetime(2026, 6, 20, tzinfo=UTC)
ALWAYS = Window(START - 30 * DAY.width, START + 30 * DAY.width)
# Between them they read every rollup at every resolution.
QUESTIONS = [
    Transfers(by=by, bin=bin).within(ALWAYS)
    for by, bins in {
        (): "10m 1h 1d 1mo",
        ("src",): "10m 1h 1d 1w 1mo",
        ("src", "vo"): "1h 1d 1w 1mo",
        ("src", "activity"): "1d 1w 1mo",
    }.items()
    for bin in bins.split()
]
# So that kills fall on work, not on imports.
PRELOADED = ["benchmarks.harness", "data.query.source", "data.ingest.load", "data.simulation"]
Totals = tuple[int, int, int]  # attempts, failures and bytes


def write(root: Path, window: Window) -> None:
    with open_load(Store(root), Options(FEEDS)) as load:
        load.messages("batch", simulation.messages(GRID, window.start, window.end))


def expected(windows: list[Window]) -> Totals:
    """Computes the expected counts from the simulation, with no store involved."""
    rows = pa.concat_tables(simulation.attempts(GRID, window.start, window.end) for window in windows)
    moved = rows.filter(pc.field("state") == "Ok")["size"]
    return len(rows), len(rows.filter(pc.field("state") == "Error")), pc.sum(moved).as_py()


def found(store: Store) -> set[Totals]:
    """Returns what each table says. They should all agree."""
    source, totals = LocalSource(store), set()
    for question in QUESTIONS:
        rows = source.query(question).rows
        ok, failed, aborted, size = (
            int(pc.sum(rows[name]).as_py()) for name in ("succeeded", "failed", "aborted", "bytes")
        )
        totals.add((ok + failed + aborted, failed, size))
    records = sum(file.rows for file in store.snapshot().files(RAW))
    return totals | {(records, pc.sum(source.query(ErrorTrends().within(ALWAYS)).rows["count"]).as_py(), size)}


def strays(store: Store) -> int:
    """Counts the files that the manifest does not know of."""
    snapshot = store.snapshot()
    known = {file.path for table in snapshot.tables for file in snapshot.files(table)} | set(snapshot.retired)
    return sum(str(path.relative_to(store.root)) not in known for path in store.root.rglob("*.parquet"))


def run_writer(store: Store, window: Window, seconds: float | None = None) -> tuple[bool, float]:
    """Runs a writer, and returns whether it was killed, and how long it ran."""
    writer = multiprocessing.get_context("forkserver").Process(target=write, args=(store.root, window))
    writer.start()
    began = time.perf_counter()
    writer.join(seconds)
    writer.kill()
    writer.join()
    if writer.exitcode not in (0, -9):
        raise SystemExit("The writer failed.")
    return writer.exitcode == -9, time.perf_counter() - began


def main(kills: int = 100, seed: int = 0) -> None:
    """Kills writers at random moments, and checks the store.

    Batches are hours of 20 days in any order. One that was lost is written again, as its sender would.
    """
    multiprocessing.set_forkserver_preload(PRELOADED)
    chance, hour = random.Random(seed), timedelta(hours=1)
    waiting = [Window(START + n * hour, START + (n + 1) * hour) for n in chance.sample(range(480), 480)]
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        store, stored = Store(Path(folder)), [waiting.pop()]
        _, seconds = run_writer(store, stored[0])
        while outcomes.total() < kills:
            after = [*stored, waiting[-1]]
            killed, ran = run_writer(store, waiting[-1], chance.uniform(0, 1.3 * seconds))
            totals = found(store)
            is_in = totals == {expected(after)}
            if find_damaged(store) or not (is_in or (killed and totals == {expected(stored)})):
                raise SystemExit(f"WRONG after {outcomes.total()} kills: {totals}, {find_damaged(store)}")
            if killed:
                outcomes["after its commit" if is_in else "with files half written" if strays(store) else "early"] += 1
            else:
                seconds = ran
            if is_in:
                stored.append(waiting.pop())
        run_writer(store, waiting[-1])
        if found(store) != {expected([*stored, waiting[-1]])} or strays(store):
            raise SystemExit("WRONG: the last writer did not complete the load and clear up.")
    report("Kills, each leaving the state before or after its batch", kills, "", note=str(dict(outcomes)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
