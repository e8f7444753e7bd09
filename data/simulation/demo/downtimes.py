"""The demo's declared downtimes: some of its sites' faults were announced."""

import tempfile
from pathlib import Path

from ... import simulation
from ...core import clock
from ...core.clock import Window
from ...ingest.load import Load
from ...store import Snapshot

_ONE_IN = 5


def feed(load: Load, snapshot: Snapshot, window: Window) -> None:
    rows = [
        f"{fault.site},{clock.iso(fault.start)},{clock.iso(fault.end)},Simulated maintenance of the storage"
        for fault in simulation.faults(simulation.DEMO, window.start, window.end)
        if fault.site and fault.start >= window.start and fault.start.minute % _ONE_IN == 0
    ]
    if rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "downtimes.csv")
            path.write_text("\n".join(["site,start,end,description", *rows]))
            load.file(path, "simulation")
