"""The demo's share of the replica catalogue."""

import tempfile
from datetime import datetime
from pathlib import Path

from ... import simulation
from ...core.clock import Window
from ...ingest.load import Load
from ...replicas.catalogue import COLLECTIONS
from ...store import Snapshot
from .. import replicas
from ..network import site_names

_COLLECTIONS, _SITES = 14_000, 20


def feed(load: Load, snapshot: Snapshot, window: Window) -> None:
    """Loads the catalogue once, in the step after the first view, with the present's next few seconds."""
    loaded = snapshot.metadata["demo"].get("loaded")
    if loaded and not snapshot.tables.get(COLLECTIONS.name) and window.start >= datetime.fromisoformat(loaded[-1][1]):
        with tempfile.TemporaryDirectory() as folder:
            for path in replicas.write(Path(folder), _COLLECTIONS, site_names(simulation.DEMO)[:_SITES]):
                load.file(path)
