"""Keeps the demo's store moving. Its messages take the same way in as real ones."""

import os
import sys
import threading
import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from ... import simulation
from ...core import clock
from ...core.clock import DAY, Window
from ...feeds.feed import Feed
from ...ingest.load import Options, loading
from ...store import Store
from . import downtimes, pipelines, replicas, storage

HISTORY = timedelta(days=62)
_PAUSE_SECONDS = 5
_BACKFILL_STEP = timedelta(days=2)
_FIRST_VIEW = timedelta(hours=9)  # the default window and the one before it


def step(store: Store, feeds: Sequence[Feed]) -> bool:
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
        windows.append(Window(max(hole.start, hole.end - _BACKFILL_STEP), hole.end))
    with loading(store, Options(feeds)) as load:
        for window in windows:
            load.messages("simulation", simulation.messages(simulation.DEMO, window.start, window.end))
            for subject in (storage, downtimes, pipelines, replicas):
                subject.feed(load, store.snapshot(), window)
    with store.transaction() as transaction:
        spans = clock.merged(sorted(loaded + windows))
        transaction.metadata["demo"]["loaded"] = [[clock.iso(span.start), clock.iso(span.end)] for span in spans]
    return spans[-1].start <= oldest


def _exit_with_server() -> None:
    sys.stdin.read()
    os._exit(0)  # the store is safe against a writer that stops at any moment


def run(store: Store, feeds: Sequence[Feed]) -> None:
    """Takes steps until standard input closes."""
    threading.Thread(target=_exit_with_server, daemon=True).start()
    while True:
        if step(store, feeds):
            time.sleep(_PAUSE_SECONDS)
        elif os.nice(0) < 10:
            os.nice(10)  # the first view is there, and history can wait for the pages
