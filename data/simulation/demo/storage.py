"""The demo's share of XRootD, EOS and ALICE."""

from datetime import timedelta

from ...core.clock import Bin, Window
from ...feeds.alice import INTERVAL_SECONDS
from ...ingest.load import Load
from ...store import Snapshot
from .. import DEMO, storage
from ..storage import Traffic

# All three report at ALICE's pace, which leaves most live steps with nothing of theirs to load.
_REPORTS = Bin(timedelta(seconds=INTERVAL_SECONDS), "2m", "2 minutes")
# Together about a quarter of FTS's volume.
_XROOTD = Traffic(per_day=20_000)
_EOS = Traffic(per_day=10_000, servers=40)
_ALICE_MIB_A_SECOND = 80


def feed(load: Load, snapshot: Snapshot, window: Window) -> None:
    """Loads what happened in the window. The present comes first; history follows, backwards."""
    reported = Window(_REPORTS.floor(window.start), _REPORTS.floor(window.end))
    if reported.length:
        load.messages("simulation", storage.xrootd(DEMO, _XROOTD, reported))
        load.messages("simulation", storage.eos(DEMO, _EOS, reported))
        load.messages("simulation", [b"".join(storage.alice_rates(DEMO, _ALICE_MIB_A_SECOND, reported))])
