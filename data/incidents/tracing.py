"""Tracing a fault to its start or its end, where those lie outside the time that was examined."""

from datetime import datetime, timedelta

import numpy as np

from ..core.clock import DAY, HOUR, TEN_MINUTES, Bin, Window
from ..query.session import Session
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers
from .faults import Found
from .incident import Incident
from .likelihood import RECOVERY, log_ratio
from .resolution import fine_part

# Each is tried only if the one before shows no healthy time.
_REACHES = (
    (TEN_MINUTES, timedelta(hours=3)),
    (TEN_MINUTES, timedelta(hours=9)),
    (HOUR, timedelta(days=4)),
    (DAY, timedelta(days=7)),
    (DAY, timedelta(days=60)),
)
_SOON = timedelta(days=3)  # most faults end within it, and the rest of a year takes long to read


def onset(session: Session, grid: TransferFilter, found: Found) -> datetime:
    since, own = found.incident.since, _own_traffic(grid, found.incident)
    for bin, reach in _REACHES:
        before = fine_part(session, Window(bin.floor(since - reach), since), bin)
        if before.length:
            cuts, counts = _counts(session, own, before, bin)
            faulty, was_healthy = _faulty_bins(counts[:, ::-1], found)
            since = cuts[-faulty].start if faulty else since
            if was_healthy:
                break
    return since


def ending(session: Session, grid: TransferFilter, found: Found, after: Window) -> datetime | None:
    """None if nothing later shows a recovery."""
    own = _own_traffic(grid, found.incident)
    for window in (Window(after.start, min(after.start + _SOON, after.end)), after):
        bin = HOUR if fine_part(session, window, HOUR) == window and window.length <= _REACHES[-1][1] else DAY
        cuts, counts = _counts(session, own, window, bin)
        faulty, has_recovered = _faulty_bins(counts, found)
        if has_recovered:
            return cuts[faulty].start
    return None


def _faulty_bins(counts: np.ndarray, found: Found) -> tuple[int, bool]:
    """How many of the first bins the fault most likely fills, and whether health follows. Beyond that it is another."""
    rate = min(found.incident.failed / (found.incident.failed + found.incident.succeeded), 0.7)
    total = np.cumsum(np.append(0, log_ratio(counts[0], counts[1], rate, found.rates.ordinary)))
    is_beyond = np.logical_or.accumulate(np.maximum.accumulate(total) - total >= RECOVERY)
    return int(total[~is_beyond].argmax()), bool(is_beyond[-1])


def _own_traffic(grid: TransferFilter, incident: Incident) -> TransferFilter:
    site = {"source": "src", "destination": "dst"}.get(incident.role or "", "site")
    names = {site: incident.site, "instance": incident.instance} | (
        {} if incident.site else {"src": incident.src, "dst": incident.dst}
    )
    return grid.convert_to(TransferFilter, **{name: (value,) for name, value in names.items() if value})


def _counts(session: Session, own: TransferFilter, window: Window, bin: Bin) -> tuple[list[Window], np.ndarray]:
    """The window's bins, and their successes and failures."""
    cuts = list(bin.cut(window))
    rows = {row["time"]: row for row in session.query(own.convert_to(Transfers, bin=bin.name).within(window)).records()}
    counts = [[rows.get(bin.floor(cut.start), {}).get(name, 0) for cut in cuts] for name in ("succeeded", "failed")]
    return cuts, np.array(counts)
