"""How much of a period had data. A feed that was silent moved an unknown amount, not nothing."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa

from data import clock
from data.asking.source import Source
from data.clock import DAY, HOUR, Bin, Window
from data.store import db
from data.transfers.layout import COUNTS
from data.transfers.query import Transfers
from data.transfers.selection import Selection

FEED = ("technology", "instance", "vo")
_LONGEST_BY_HOUR = timedelta(days=400)


@dataclass(frozen=True)
class Coverage:
    bin: Bin
    window: Window  # the part of the period from which data could have come by now
    heard: pa.Table  # `time` and the labels, of each bin with data

    def of(self, part: Window) -> float | None:
        """The share of this time in which there was data from any feed."""
        part = part.clip(self.window)
        times = self.heard["time"].unique().to_pylist()
        return self._share(part, [db.aware(time) for time in times])

    def by_step(self, step: Bin) -> dict[datetime, float | None]:
        times: dict[datetime, list[datetime]] = {}
        for time in map(db.aware, self.heard["time"].unique().to_pylist()):
            times.setdefault(step.floor(time), []).append(time)
        cuts = {step.floor(cut.start): cut for cut in step.cut(self.window)}
        return {start: self._share(cut, times.get(start, [])) for start, cut in cuts.items()}

    def by_name(self, label: str) -> dict[str, float]:
        # Whole microseconds: a sum of fractions would depend on the order of the rows.
        sql = f"""
            SELECT {label},
                   sum(date_diff('microsecond', greatest(time, $start), least(time + {self.bin.interval_sql}, $end)))
            FROM (SELECT DISTINCT {label}, time FROM heard WHERE time < $end) GROUP BY ALL"""
        rows = db.rows(sql, heard=self.heard, start=self.window.start, end=self.window.end)
        whole = self.window.length // timedelta(microseconds=1)
        return {name: heard / whole for name, heard in rows if whole > 0}

    def _share(self, part: Window, times: list[datetime]) -> float | None:
        if part.start >= part.end:
            return None
        bins = (Window(time, time + self.bin.width) for time in times)
        return sum((bin.clip(part).length for bin in bins if bin.overlaps(part)), timedelta()) / part.length


def coverage(source: Source, selection: Selection, window: Window, finest: Bin) -> Coverage:
    """Filters on places are passed over: a quiet link is not a silent feed."""
    bin = HOUR if finest <= HOUR and window.length <= _LONGEST_BY_HOUR else DAY
    feeds = Transfers(by=FEED, bin=bin.name, **{name: getattr(selection, name) for name in FEED})
    # A transfer that merely ran through an hour does not show that its feed was heard then.
    # An aggregated row, which is never active, speaks for all of its period.
    sql = f"SELECT time, {', '.join(FEED)} FROM sums WHERE {' + '.join(COUNTS)} > 0 OR active = 0"
    heard = db.table(sql, sums=source.ask(feeds.within(window)).rows)
    # The bin that is still filling counts only once it has data.
    now = clock.now()
    filling = bin.floor(now)
    has_begun = filling.replace(tzinfo=None) in heard["time"].unique().to_pylist()
    return Coverage(bin, Window(window.start, min(window.end, now if has_begun else filling)), heard)
