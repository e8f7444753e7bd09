"""How much of a period had data. A feed that was silent moved an unknown amount, not nothing."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from ..core import clock
from ..core.clock import DAY, HOUR, Bin, Window
from ..query.source import Source
from ..store import db
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers
from ..transfers.schema import COUNTS

FEED = ("technology", "instance", "vo")
_LONGEST_BY_HOUR = timedelta(days=400)


@dataclass(frozen=True)
class Coverage:
    bin: Bin
    window: Window  # the part of the period from which data could have come by now
    heard: pa.Table  # `time` and the labels, of each bin with data

    def total(self) -> float | None:
        """The share of the time in which there was data from any feed."""
        if self.window.start >= self.window.end:
            return None
        return self._time_heard("NULL").get(None, timedelta()) / self.window.length

    def by_step(self, step: Bin) -> dict[datetime, float]:
        heard = self._time_heard(step.floor_sql("time"))
        cuts = {step.floor(cut.start): cut for cut in step.cut(self.window)}
        return {start: heard.get(start, timedelta()) / cut.length for start, cut in cuts.items()}

    def by_name(self, label: str) -> dict[str, float]:
        return {name: heard / self.window.length for name, heard in self._time_heard(label).items()}

    def _time_heard(self, key_sql: str) -> dict[Any, timedelta]:
        # Whole microseconds: a sum of fractions would depend on the order of the rows.
        sql = f"""
            SELECT key, sum(date_diff('microsecond', since, until))
            FROM (
                SELECT DISTINCT {key_sql} AS key,
                       greatest(time, $start) AS since, least(time + {self.bin.interval_sql}, $end) AS until
                FROM heard)
            WHERE since < until GROUP BY ALL"""
        rows = db.rows(sql, heard=self.heard, start=self.window.start, end=self.window.end)
        return {key: timedelta(microseconds=length) for key, length in rows}


def coverage(source: Source, selection: TransferFilter, window: Window, finest: Bin) -> Coverage:
    """Filters on places are passed over: a quiet link is not a silent feed."""
    bin = HOUR if finest <= HOUR and window.length <= _LONGEST_BY_HOUR else DAY
    feeds = Transfers(by=FEED, bin=bin.name, **{name: getattr(selection, name) for name in FEED})
    # A transfer that merely ran through an hour does not show that its feed was heard then.
    # An aggregated row, which is never active, speaks for all of its period.
    sql = f"SELECT time, {', '.join(FEED)} FROM sums WHERE {' + '.join(COUNTS)} > 0 OR active = 0"
    heard = db.table(sql, sums=source.query(feeds.within(window)).rows)
    # The bin that is still filling counts only once it has data.
    now = clock.now()
    filling = bin.floor(now)
    has_begun = filling.replace(tzinfo=None) in heard["time"].unique().to_pylist()
    return Coverage(bin, Window(window.start, min(window.end, now if has_begun else filling)), heard)
