"""How old the newest data is, and whether that is too old."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel

from ..core import clock, units
from ..query.result import Result
from ..query.source import Source
from .health import PIPELINES, TRANSFERS, Health, newest

# A feed that stopped longer ago than this, while another went on, is taken as retired.
_RETIRED_AFTER = timedelta(days=7)


class Freshness(BaseModel):
    version: str  # changes whenever the data does
    simulated: bool
    feeds: list[str]  # those that have loaded something
    newest: datetime | None
    stale: bool
    silent: list[str] = []  # feeds that have stopped while another goes on

    def label(self) -> str:
        if self.newest is None:
            return "No live data" if self.feeds else "No data yet"
        age = units.duration(clock.now() - self.newest)
        if self.stale:
            return f"Stale: newest data {age} old"
        return f"Newest data {age} old" + (f" · {', '.join(self.silent)} silent" if self.silent else "")


def freshness(source: Source) -> Freshness:
    return judged(source.query(Health()))


def judged(health: Result) -> Freshness:
    feeds = health.records()
    live = deciding(feeds)
    stale = bool(live) and all(feed["stale"] for feed in live)
    stopped = [feed["feed"] for feed in live if feed["stale"] and feed["age"] < _RETIRED_AFTER.total_seconds()]
    return Freshness(
        version=health.metadata["version"],
        simulated=health.metadata["simulated"],
        feeds=[feed["feed"] for feed in feeds if feed["loaded"]],
        newest=max(filter(None, map(newest, live)), default=None),
        stale=stale,
        silent=[] if stale else stopped,
    )


def deciding(feeds: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Pipelines count only where there are no transfers, or they would hide that transfers stopped."""
    return _with_events(feeds, TRANSFERS) or _with_events(feeds, PIPELINES)


def _with_events(feeds: list[dict[str, Any]], subject: str) -> list[dict[str, Any]]:
    return [feed for feed in feeds if feed["subject"] == subject and feed["last_event"]]
