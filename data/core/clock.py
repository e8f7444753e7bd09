"""Time as every figure sees it: aware UTC, half-open windows, and calendar bins."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

# A Monday at midnight, so that one subtraction aligns minutes, hours, days and weeks.
_ORIGIN = datetime(2000, 1, 3, tzinfo=UTC)
INSTANT = timedelta(milliseconds=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)  # also the earliest time that a query may name


def now() -> datetime:
    return datetime.now(UTC)


def iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds").replace("+00:00", "Z")


@dataclass(frozen=True, order=True)
class Window:
    """The times from `start` up to, and not including, `end`."""

    start: datetime
    end: datetime

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def iso(self) -> str:
        return f"{iso(self.start)}/{iso(self.end)}"

    def overlaps(self, other: "Window") -> bool:
        return self.start < other.end and other.start < self.end

    def clip(self, other: "Window") -> "Window":
        return Window(max(self.start, other.start), min(self.end, other.end))

    def join(self, other: "Window") -> "Window":
        return Window(min(self.start, other.start), max(self.end, other.end))

    def seconds_until(self, present: datetime) -> float:
        return max((min(self.end, present) - self.start).total_seconds(), 0)


ALL_TIME = Window(datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC))


def merged(windows: list[Window]) -> list[Window]:
    """Joins the windows that touch or overlap. They must be in time order."""
    runs: list[Window] = []
    for window in windows:
        if runs and runs[-1].end >= window.start:
            runs[-1] = runs[-1].join(window)
        else:
            runs.append(window)
    return runs


@dataclass(frozen=True, order=True)
class Bin:
    """A way of cutting time into equal or calendar steps."""

    width: timedelta  # for months, the longest
    name: str
    noun: str

    def __reduce__(self) -> tuple[object, ...]:
        """Unpickles to the same object, since bins are compared with `is`, also in a job on another machine."""
        return _named, (self.name,)

    def floor(self, time: datetime) -> datetime:
        if self.name == "1mo":
            return time.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        return time - (time - _ORIGIN) % self.width

    def after(self, time: datetime) -> datetime:
        """Returns the end of the bin that holds `time`."""
        end = self.floor(time) + self.width
        return end if self.width.days < 28 else self.floor(end)  # months differ in length

    def ceil(self, time: datetime) -> datetime:
        return self.after(time - timedelta.resolution)

    def widen(self, window: Window) -> Window:
        return Window(self.floor(window.start), self.ceil(window.end))

    def cut(self, window: Window) -> Iterator[Window]:
        """Yields the window's bins, with those at its edges clipped."""
        start = window.start
        while start < window.end:
            end = min(self.after(start), window.end)
            yield Window(start, end)
            start = end

    @property
    def interval_sql(self) -> str:
        return f"INTERVAL '{self.noun if self.noun[0].isdigit() else '1 ' + self.noun}'"

    def floor_sql(self, column: str) -> str:
        if self.noun[0].isdigit():
            return f"time_bucket({self.interval_sql}, {column})"
        return f"date_trunc('{self.noun}', {column})::TIMESTAMP"


TEN_MINUTES = Bin(timedelta(minutes=10), "10m", "10 minutes")
HOUR = Bin(timedelta(hours=1), "1h", "hour")
DAY = Bin(timedelta(days=1), "1d", "day")
WEEK = Bin(timedelta(weeks=1), "1w", "week")
MONTH = Bin(timedelta(days=31), "1mo", "month")
BINS = {bin.name: bin for bin in (TEN_MINUTES, HOUR, DAY, WEEK, MONTH)}
BinName = Literal["10m", "1h", "1d", "1w", "1mo"]


def _named(name: str) -> Bin:
    return BINS[name]
