"""How fast each feed loads, what the feeds cost each other, and how XRootD's many clients roll up.

python -m benchmarks.feeds [FOLDER]     the simulated input is kept in FOLDER for the next run
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.harness import report, report_timing, time_calls
from callbacks import storage_detail
from components.page import View
from data import simulation
from data.core.clock import HOUR, TEN_MINUTES, Window
from data.feeds.feed import Feed
from data.ingest.load import Options, load_files, open_load
from data.query.source import LocalSource
from data.registry import FEEDS
from data.simulation import storage
from data.simulation.demo import load_storage
from data.simulation.storage import StorageLoad
from data.store import Store, db
from data.transfers.read.filter import TransferFilter
from data.transfers.read.transfers import Transfers
from data.transfers.schema import FULL, RAW, RECORD_SUMS

GRID = simulation.Grid()
START = datetime(2026, 6, 15, tzinfo=UTC)
HOURS = Window(START, START + timedelta(hours=4))
TRAFFIC = StorageLoad(per_day=3_000_000, servers=10, clients=1600)
INPUTS = {
    "fts": lambda: simulation.messages(GRID, HOURS.start, HOURS.end),
    "xrootd": lambda: storage.xrootd(GRID, TRAFFIC, HOURS),
    "eos": lambda: storage.eos(GRID, StorageLoad(per_day=3_000_000, servers=1000, clients=10_000), HOURS),
    "alice": lambda: storage.alice_rates(GRID, 50_000, Window(START, START + timedelta(days=7))),
}


def prepare(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, blocks in INPUTS.items():
        if not (folder / name).exists():
            with (folder / name).open("wb") as file:
                file.writelines(blocks())


def rate(path: Path, store: Path, feeds: Sequence[Feed]) -> float:
    """Records a second, from the file to published rollups."""
    shutil.rmtree(store, ignore_errors=True)
    began = time.perf_counter()
    loaded = load_files(Store(store), [path], Options(feeds=feeds)).total("loaded")
    return loaded / (time.perf_counter() - began)


def rates(folder: Path, stores: Path) -> None:
    for name in INPUTS:
        own = [feed for feed in FEEDS if feed.name == name]
        rounds = [[rate(folder / name, stores / name, feeds) for feeds in (own, FEEDS)] for _ in range(2)]
        alone, together = map(max, zip(*rounds, strict=True))
        report(f"Load {name}, all feeds on offer", together, "a s", note=f"{alone:,.0f} with only its own")


def clients(store: Store) -> None:
    snapshot, source = store.snapshot(), LocalSource(store)
    [(closes, machines, endpoints)] = db.rows(
        f"""SELECT count(*), count(DISTINCT dst_host), count(DISTINCT dst_endpoint)
            FROM {db.parquet("paths")} WHERE activity = 'read'""",
        paths=snapshot.paths(RAW),
    )
    report("XRootD client machines", machines, "", at_least=100_000, note=f"in {closes:,} reads")
    report("Their endpoints in the rollups", endpoints, "", at_most=GRID.sites)
    for resolution in (TEN_MINUTES, HOUR):
        report(
            f"Rollup rows by {resolution.noun}",
            sum(file.rows for file in snapshot.files(RECORD_SUMS.table(FULL, resolution))),
            "",
        )
    matrix = Transfers(by=("src", "dst")).within(HOURS)
    report_timing("XRootD matrix, uncached", time_calls(lambda: source.query(matrix)), p95=150)


def detail(name: str, store: Store) -> None:
    source, site = LocalSource(store), TransferFilter(site=("CERN-PROD",)).within(HOURS)
    timing = time_calls(lambda: storage_detail.panels(source.session(), View("/site"), site), repeats=10)
    report_timing(f"The busiest site's three {name} tables, uncached", timing)


def demo_share(folder: Path) -> None:
    """Measures what these feeds add to the demo: to its first view, and to one live step in every two minutes."""
    store, times = Store(folder), iter(START + timedelta(minutes=2 * step) for step in range(100))

    def feed(end: datetime, length: timedelta) -> None:
        with open_load(store, Options(FEEDS)) as load:
            load_storage(load, Window(end - length, end))

    report_timing("The demo's first 9 hours", time_calls(lambda: feed(START, timedelta(hours=9)), 1, warm_up=0))
    report_timing("The demo's 2 minutes", time_calls(lambda: feed(next(times), timedelta(minutes=2)), repeats=5))


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder, stores = Path(sys.argv[1] if sys.argv[1:] else temporary), Path(temporary) / "stores"
        prepare(folder)
        rates(folder, stores)
        clients(Store(stores / "xrootd"))
        for name in ("xrootd", "eos"):
            detail(name, Store(stores / name))
        demo_share(stores / "demo")


if __name__ == "__main__":
    main()
