"""The demo's share of pipeline runs."""

import tempfile
from datetime import timedelta
from pathlib import Path

from ...core import clock
from ...core.clock import Bin, Window
from ...ingest.load import Load
from ...pipelines.schema import REGISTRY
from ...store import Snapshot
from .. import pipelines

_HISTORY = timedelta(days=32)
# Lines arrive in batches, as from a poller, so most of the demo's live steps have none to load.
_BATCH = Bin(timedelta(seconds=30), "30s", "30 seconds")


def feed(load: Load, snapshot: Snapshot, window: Window) -> None:
    """Loads what happened in the window. The present comes first; history follows, backwards."""
    if not snapshot.paths(REGISTRY):
        with tempfile.TemporaryDirectory() as folder:
            pipelines.write_registry(path := Path(folder, "registry.parquet"))
            load.file(path, "simulation")
    window = Window(_BATCH.floor(max(window.start, clock.now() - _HISTORY)), _BATCH.floor(window.end))
    if window.start < window.end:
        load.messages("simulation", pipelines.entries(window))
