"""Time axes for charts: a fitting bin, the gaps with no data, and the period before."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ...core import clock
from ...core.clock import BINS, DAY, MONTH, TEN_MINUTES, Bin, Window, merged
from ...query.result import Result
from ...query.session import Session
from .extent import Extent
from .filter import TransferFilter
from .transfers import Transfers

_COMFORTABLE_BINS, _MAX_BINS = 180, 1100


@dataclass(frozen=True)
class TimeAxis:
    window: Window
    bin: Bin
    gaps: list[Window]  # when the feeds were silent, which is not the same as a quiet link

    def per_second(self, sums: Mapping[datetime, float]) -> list[float | None]:
        """Divides sums by their bins' seconds. None in a gap, and in the present bin, which would look too low."""
        now = clock.now()
        return [
            None
            if cut.end > now or any(map(cut.overlaps, self.gaps))
            else float(sums.get(self.bin.floor(cut.start), 0)) / cut.length.total_seconds()
            for cut in self.bin.cut(self.window)
        ]


def offered_bins(totals: Result) -> list[Bin]:
    """Returns the bins that are no finer than the data, and make no more bars than a screen has room for."""
    finest, length = BINS[totals.metadata["finest_bin"]], totals.window.length
    return [bin for bin in BINS.values() if bin >= finest and length / bin.width <= _MAX_BINS] or [MONTH]


def choose_bin(totals: Result, wanted: str | None) -> Bin:
    """Returns the wanted bin if it is offered, or else the finest that is comfortable to read."""
    offered = offered_bins(totals)
    comfortable = [bin for bin in offered if totals.window.length / bin.width <= _COMFORTABLE_BINS] or offered[-1:]
    return next((bin for bin in offered if bin.name == wanted), comfortable[0])


def _period_before(window: Window) -> Window:
    return Window(window.start - window.length, min(window.end, TEN_MINUTES.ceil(clock.now())) - window.length)


def feeds_query(transfer_filter: TransferFilter, window: Window, bin: Bin) -> Transfers:
    """Returns the query from which `time_axis` finds the bins in which the feeds were silent."""
    return Transfers(technology=transfer_filter.technology, bin=bin.name).within(window)


def previous_query(transfer_filter: TransferFilter, window: Window) -> Transfers:
    """Returns the query of the period with which `changes` compares."""
    return transfer_filter.convert_to(Transfers).within(_period_before(window))


def time_axis(session: Session, transfer_filter: TransferFilter, totals: Result, wanted: str | None = None) -> TimeAxis:
    window, bin = totals.window, choose_bin(totals, wanted)
    feeds = feeds_query(transfer_filter, window, bin)
    heard = {row["time"] for row in session.query(feeds).records()}
    # The present 10 minutes may simply not have been loaded yet.
    past = Window(window.start, min(window.end, TEN_MINUTES.floor(clock.now())))
    return TimeAxis(window, bin, merged([cut for cut in bin.cut(past) if bin.floor(cut.start) not in heard]))


def changes(session: Session, transfer_filter: TransferFilter, totals: Result) -> dict[str, float]:
    """Compares each measure with the period before: a difference for efficiency, else a ratio less one.

    Sums are compared per second, since this period may be unfinished. Empty where the data begins too late.
    """
    elapsed, before = totals.window.seconds_until(clock.now()), _period_before(totals.window)
    first = session.query(Extent()).records()[0]["start"]
    if not elapsed or first is None or first > before.start:
        return {}
    [current], [previous] = totals.records(), session.query(previous_query(transfer_filter, totals.window)).records()
    scale = before.length.total_seconds() / elapsed
    found: dict[str, Any] = {
        name: float(current[name]) * scale / float(previous[name]) - 1
        for name in ("bytes", "succeeded", "failed")
        if previous[name]
    }
    if "bytes" in found:
        found["throughput"] = found["bytes"]
    if None not in (current["efficiency"], previous["efficiency"]):
        found["efficiency"] = current["efficiency"] - previous["efficiency"]
    return found


def newest_day(session: Session, transfer_filter: TransferFilter) -> Window | None:
    """Returns the last day on which anything matches the filters, whatever the filter's window."""
    [extent] = session.query(Extent()).records()
    window = Window(extent["start"], extent["end"])
    for bin in (MONTH, DAY):
        times = session.query(transfer_filter.convert_to(Transfers, bin=bin.name).within(window)).records()
        if not times:
            return None
        window = Window(times[-1]["time"], bin.after(times[-1]["time"]))
    return window
