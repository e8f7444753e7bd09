"""The demo's store, and the loop that keeps it moving. Its simulated messages take the same way in as real ones."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from ..core import clock
from ..core.clock import DAY, Bin, Window
from ..core.errors import StoreError
from ..feeds.alice import INTERVAL_SECONDS
from ..feeds.feed import Feed
from ..ingest.load import Load, Options, open_load
from ..pipelines.schema import REGISTRY
from ..replicas.catalogue import COLLECTIONS
from ..store import Snapshot, Store
from . import pipelines, replicas, storage
from .fts import messages
from .grid import DEMO
from .network import site_names
from .scenarios import faults
from .storage import StorageLoad

HISTORY = timedelta(days=62)
_PAUSE_SECONDS = 5
_FIRST_VIEW = timedelta(hours=9)  # the default window and the one before it
# All three report at ALICE's pace, which leaves most live steps with nothing of theirs to load.
_REPORTS = Bin(timedelta(seconds=INTERVAL_SECONDS), "2m", "2 minutes")
# Together about a quarter of FTS's volume.
_XROOTD = StorageLoad(per_day=20_000)
_EOS = StorageLoad(per_day=10_000, servers=40)
_ALICE_MIB_A_SECOND = 80
_DECLARED_ONE_IN = 3
_PIPELINE_HISTORY = timedelta(days=32)
# Lines arrive in batches, as from a poller, so most of the demo's live steps have none to load.
_LOG_BATCH = Bin(timedelta(seconds=30), "30s", "30 seconds")
_COLLECTIONS, _REPLICA_SITES = 14_000, 20


def claim(folder: Path) -> Store:
    """Makes the demo's store, or finds it again. Refuses a store that holds anything else."""
    store = Store(folder)
    with store.transaction() as transaction:
        if transaction.tables and "demo" not in transaction.metadata:
            raise StoreError(f"{store.root} holds other data. The demo needs a folder of its own.")
        transaction.metadata.setdefault("demo", {})
        transaction.metadata["simulated"] = True
    return store


def step(store: Store, feeds: Sequence[Feed], backfill: timedelta = timedelta(days=2)) -> bool:
    """Loads what has happened since the last step, then some history. Returns whether history is complete."""
    now = clock.now().replace(microsecond=0)
    oldest = DAY.floor(now - HISTORY)
    loaded = [
        Window(*map(datetime.fromisoformat, span)) for span in store.snapshot().metadata["demo"].get("loaded", [])
    ]
    # After a long pause the present comes first, and the hole is filled like any other history.
    windows = [Window(max([now - _FIRST_VIEW, *(span.end for span in loaded)]), now)]
    spans = clock.merged(sorted(loaded + windows))
    hole = Window(max([oldest, *(span.end for span in spans[:-1])]), spans[-1].start)
    if loaded and hole.start < hole.end:
        windows.append(Window(max(hole.start, hole.end - backfill), hole.end))
    with open_load(store, Options(feeds)) as load:
        for window in windows:
            load.messages("simulation", messages(DEMO, window.start, window.end))
            load_storage(load, window)
            load_downtimes(load, window)
            load_pipelines(load, store.snapshot(), window)
            load_replicas(load, store.snapshot(), window)
    with store.transaction() as transaction:
        spans = clock.merged(sorted(loaded + windows))
        transaction.metadata["demo"]["loaded"] = [[clock.iso(span.start), clock.iso(span.end)] for span in spans]
    return spans[-1].start <= oldest


def _exit_with_server() -> None:
    sys.stdin.read()
    os._exit(0)  # The store is safe against a writer that stops at any moment.


def run(store: Store, feeds: Sequence[Feed]) -> None:
    """Takes steps until standard input closes."""
    threading.Thread(target=_exit_with_server, daemon=True).start()
    while True:
        if step(store, feeds):
            time.sleep(_PAUSE_SECONDS)
        elif os.nice(0) < 10:
            os.nice(10)  # The first view is there, so loading history can give way to the pages.


def load_storage(load: Load, window: Window) -> None:
    """Loads the window's XRootD, EOS and ALICE reports."""
    reported = Window(_REPORTS.floor(window.start), _REPORTS.floor(window.end))
    if reported.length:
        load.messages("simulation", storage.xrootd(DEMO, _XROOTD, reported))
        load.messages("simulation", storage.eos(DEMO, _EOS, reported))
        load.messages("simulation", [b"".join(storage.alice_rates(DEMO, _ALICE_MIB_A_SECOND, reported))])


def load_downtimes(load: Load, window: Window) -> None:
    """Declares a downtime for some of the outages that begin in the window."""
    rows = [
        f"{fault.site},{clock.iso(fault.start)},{clock.iso(fault.end)},Simulated maintenance of the storage"
        for fault in faults(DEMO, window.start, window.end)
        if fault.scenario in ("outage", "partial")
        and fault.start >= window.start
        and fault.start.minute % _DECLARED_ONE_IN == 0
    ]
    if rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "downtimes.csv")
            path.write_text("\n".join(["site,start,end,description", *rows]))
            load.file(path, "simulation")


def load_pipelines(load: Load, snapshot: Snapshot, window: Window) -> None:
    """Loads the window's pipeline logs, and the registry if it is not there yet."""
    if not snapshot.paths(REGISTRY):
        with tempfile.TemporaryDirectory() as folder:
            pipelines.write_registry(path := Path(folder, "registry.parquet"))
            load.file(path, "simulation")
    window = Window(_LOG_BATCH.floor(max(window.start, clock.now() - _PIPELINE_HISTORY)), _LOG_BATCH.floor(window.end))
    if window.start < window.end:
        load.messages("simulation", pipelines.entries(window))


def load_replicas(load: Load, snapshot: Snapshot, window: Window) -> None:
    """Loads the catalogue once, in the second step, so that it does not delay the first view."""
    loaded = snapshot.metadata["demo"].get("loaded")
    if loaded and not snapshot.tables.get(COLLECTIONS.name) and window.start >= datetime.fromisoformat(loaded[-1][1]):
        with tempfile.TemporaryDirectory() as folder:
            for path in replicas.write(Path(folder), _COLLECTIONS, site_names(DEMO)[:_REPLICA_SITES]):
                load.file(path)
