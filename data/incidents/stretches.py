"""Which time to examine, and how finely, so that a long window costs little more than a short one."""

from dataclasses import dataclass
from datetime import timedelta
from statistics import median
from typing import Any

from ..core import clock
from ..core.clock import BINS, HOUR, TEN_MINUTES, Bin, Window
from ..query.session import Session
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers

RECENT = timedelta(hours=4)
_FINE_ATTEMPTS, _FINE_LENGTH = 700_000, timedelta(days=7)  # up to these, earlier time is examined as finely
_MAX_ATTEMPTS, _MIN_BINS, _MAX_BINS = 4_500_000, 6, 1000
_MAX_STRETCHES = 8
_MAX_TIME = timedelta(days=45)  # thin traffic has nearly a row for each attempt, and a year of it takes seconds


@dataclass(frozen=True)
class Stretch:
    window: Window
    bin: Bin


def stretches(session: Session, grid: TransferFilter, window: Window) -> list[Stretch]:
    """The last hours always. Before them everything or, if that is too much, the hours with most excess failures."""
    end = min(window.end, TEN_MINUTES.ceil(clock.now()))
    if end <= window.start:
        return []
    recent = Window(max(window.start, HOUR.floor(end - RECENT)), end)
    finest = BINS[session.query(grid.convert_to(Transfers).within(recent)).metadata["finest_bin"]]
    recent = Window(max(window.start, finest.floor(recent.start)), end)
    if recent.start == window.start:
        return [Stretch(recent, finest)]
    return [*_earlier(session, grid, Window(window.start, recent.start)), Stretch(recent, finest)]


def _earlier(session: Session, grid: TransferFilter, window: Window) -> list[Stretch]:
    totals = session.query(grid.convert_to(Transfers).within(window))
    [sums], finest = totals.records(), BINS[totals.metadata["finest_bin"]]
    if _attempts(sums) <= _FINE_ATTEMPTS and window.length <= _FINE_LENGTH:
        return [Stretch(window, finest)]
    bin = max(HOUR, finest)
    most = _MAX_ATTEMPTS if window.length <= _MAX_TIME else _FINE_ATTEMPTS
    if _attempts(sums) <= most and window.length / bin.width <= _MAX_BINS:
        return [Stretch(window, bin)]
    rows = [
        row
        for row in session.query(grid.convert_to(Transfers, bin=bin.name).within(window)).records()
        if _attempts(row)
    ]
    return [Stretch(run.clip(window), bin) for run in _worst(rows, bin)]


def _worst(rows: list[dict[str, Any]], bin: Bin) -> list[Window]:
    if not rows:
        return []
    usual = median(row["failed"] / _attempts(row) for row in rows)
    affordable = min(_MAX_ATTEMPTS * len(rows) // sum(map(_attempts, rows)), _MAX_TIME // bin.width, _MAX_BINS)
    bins = max(affordable, _MIN_BINS)
    runs: list[Window] = []
    for row in sorted(rows, key=lambda row: usual * _attempts(row) - row["failed"]):
        # The bins on either side show where a fault began and ended.
        around = Window(bin.floor(row["time"] - timedelta.resolution), bin.after(bin.after(row["time"])))
        more = clock.merged(sorted([*runs, around]))
        if sum(run.length / bin.width for run in more) > bins:
            break
        runs = more if len(more) <= _MAX_STRETCHES else runs
    return runs


def _attempts(row: dict[str, Any]) -> int:
    return int(row["succeeded"] + row["failed"])
