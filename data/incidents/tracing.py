"""Tracing a fault to its start or its end, where those lie outside the time that was examined."""

from datetime import datetime, timedelta

import numpy as np

from data.asking.source import Source
from data.clock import DAY, HOUR, TEN_MINUTES, Bin, Window
from data.incidents.faults import Found
from data.incidents.incident import Incident
from data.incidents.likelihood import log_ratio, shows_recovery
from data.incidents.resolution import fine_part
from data.transfers.query import Transfers
from data.transfers.selection import Selection

# Each is tried only if the fault fills all of the one before.
_REACHES = ((TEN_MINUTES, timedelta(hours=12)), (HOUR, timedelta(days=4)), (DAY, timedelta(days=60)))
_SOON = timedelta(days=3)  # most faults end within it, and the rest of a year takes long to read


def onset(source: Source, grid: Selection, found: Found) -> datetime:
    since, own = found.incident.since, _own_traffic(grid, found.incident)
    for bin, reach in _REACHES:
        before = fine_part(source, Window(bin.floor(since - reach), since), bin)
        if before.length:
            cuts, counts = _counts(source, own, before, bin)
            faulty = _faulty_bins(counts[:, ::-1], found)
            since = cuts[-faulty].start if faulty else since
            if faulty < len(cuts) - 1:
                break
    return since


def ending(source: Source, grid: Selection, found: Found, after: Window) -> datetime | None:
    """None if nothing later shows a recovery."""
    own = _own_traffic(grid, found.incident)
    for window in (Window(after.start, min(after.start + _SOON, after.end)), after):
        bin = HOUR if fine_part(source, window, HOUR) == window and window.length <= _REACHES[-1][1] else DAY
        cuts, counts = _counts(source, own, window, bin)
        faulty = _faulty_bins(counts, found)
        succeeded, failed = counts[:, faulty:].sum(axis=1)
        if shows_recovery(succeeded, failed, _rate(found), found.rates):
            return cuts[faulty].start
    return None


def _rate(found: Found) -> float:
    return min(found.incident.failed / (found.incident.failed + found.incident.succeeded), 0.7)


def _faulty_bins(counts: np.ndarray, found: Found) -> int:
    """How many of the first bins the fault most likely fills. Of equals, the fewest."""
    evidence = log_ratio(counts[0], counts[1], _rate(found), found.rates.ordinary)
    return int(np.cumsum(np.append(0, evidence)).argmax())


def _own_traffic(grid: Selection, incident: Incident) -> Selection:
    site = {"source": "src", "destination": "dst"}.get(incident.role or "", "site")
    names = {site: incident.site, "instance": incident.instance} | (
        {} if incident.site else {"src": incident.src, "dst": incident.dst}
    )
    return grid.turned_into(Selection, **{name: (value,) for name, value in names.items() if value})


def _counts(source: Source, own: Selection, window: Window, bin: Bin) -> tuple[list[Window], np.ndarray]:
    """The window's bins, and their successes and failures."""
    cuts = list(bin.cut(window))
    rows = {row["time"]: row for row in source.ask(own.turned_into(Transfers, bin=bin.name).within(window)).records()}
    counts = [[rows.get(bin.floor(cut.start), {}).get(name, 0) for cut in cuts] for name in ("succeeded", "failed")]
    return cuts, np.array(counts)
