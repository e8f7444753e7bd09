"""Rollups that only make long windows faster. They hold the bins that have settled, so a live batch skips them.

Every bin before the end of such a table's newest file is kept up to date. Readers take later ones from another table.
"""

from ...core.clock import DAY, Bin, Window
from ...store import Snapshot

_SETTLING = 2 * DAY.width  # as long as a transfer can last, and so add bytes to an earlier bin


def stale(snapshot: Snapshot, table: str, tier: Bin, data: Window | None, touched: list[Window]) -> list[Window]:
    """The times to compute: those that were touched, and those that have settled since. `data` is all that there is."""
    held = snapshot.span(table)
    windows = [Window(window.start, min(window.end, held.end)) for window in touched if held]
    if data:
        windows.append(Window(held.end if held else data.start, tier.floor(data.end - _SETTLING)))
    return [window for window in windows if window.start < window.end]


def split(snapshot: Snapshot, table: str, run: Window) -> tuple[Window, Window]:
    """The part of the run that the table answers for, and the rest. Either may be empty."""
    held = snapshot.span(table)
    cut = min(max(held.end, run.start), run.end) if held else run.start
    return Window(run.start, cut), Window(cut, run.end)
