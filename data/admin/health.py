"""What each feed has delivered, and how recently."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce
from typing import Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core import clock
from ..core.clock import INSTANT, Window
from ..feeds import FEEDS, aggregated
from ..pipelines import merging
from ..query.query import Query
from ..query.result import Result
from ..store import Transaction, db
from ..store.reader import Reader
from ..transfers import coverage
from ..transfers.write import aggregated as imported
from ..transfers.write import records

TALLIES = ("loaded", "repeated", "skipped", "set_aside")
TRANSFERS, PIPELINES, REFERENCE = "transfers", "pipelines", "reference"
# How long a feed may be silent. Transfers never pause, and a pipeline may run once a day.
TIMEOUT = {TRANSFERS: timedelta(minutes=15), PIPELINES: timedelta(hours=26)}
_OF_TARGET = {records.TARGET: TRANSFERS, imported.TARGET: TRANSFERS, merging.TARGET: PIPELINES}
_SUBJECTS = {feed.name: _OF_TARGET.get(feed.target, REFERENCE) for feed in FEEDS}
_TIMES = ("first_event", "last_event", "last_load")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("feed", "subject")),
        *((name, pa.timestamp("ms")) for name in _TIMES),
        *((name, pa.int64()) for name in (*TALLIES, "left_out")),
        *((name, pa.float64()) for name in ("lag", "stale_after")),
    ]
)


def note_counts(transaction: Transaction, feed: str, counts: Mapping[str, int]) -> None:
    kept = _kept(transaction, feed)
    kept.update({tally: kept.get(tally, 0) + count for tally, count in counts.items()})
    kept["last_load"] = clock.iso(clock.now())


def note_events(transaction: Transaction, feed: str, spans: list[Window]) -> None:
    if spans:
        kept, span = _kept(transaction, feed), reduce(Window.join, spans)
        first, last = span.start, span.end - INSTANT
        latest = max(last, _time(kept, "last_event") or last)
        kept["first_event"] = clock.iso(min(first, _time(kept, "first_event") or first))
        kept["last_event"] = clock.iso(latest)
        if last == latest:  # loading history says nothing about how late the feed runs
            kept["lag"] = round(max((clock.now() - last).total_seconds(), 0), 3)


def _kept(transaction: Transaction, feed: str) -> dict[str, Any]:
    return transaction.metadata.setdefault("feeds", {}).setdefault(feed, {})


def _time(kept: Mapping[str, Any], name: str) -> datetime | None:
    return datetime.fromisoformat(kept[name]) if name in kept else None


def newest(feed: Mapping[str, Any]) -> datetime | None:
    """When a row's feed last had news. An event dated in the future counts from when it was loaded."""
    return feed["last_event"] and min(feed["last_event"], feed["last_load"])


def members_of(health: Result) -> list[dict[str, Any]]:
    """The members of a federation, each with the `age` of its newest event."""
    return [
        member
        | {"age": (time := member["last_event"]) and (clock.now() - datetime.fromisoformat(time)).total_seconds()}
        for member in health.metadata.get("members", [])
    ]


class Feed(BaseModel):
    feed: str
    subject: Literal["transfers", "pipelines", "reference"] = Field(description="Reference data is never stale.")
    first_event: datetime | None
    last_event: datetime | None
    last_load: datetime
    loaded: int
    repeated: int = Field(description="Records that were already known.")
    skipped: int = Field(description="Records of a kind that is not counted, such as FTS start messages.")
    set_aside: int = Field(description="Times that a record could not be read.")
    left_out: int = Field(description="Aggregated rows that raw records or finer rows cover.")
    lag: float | None = Field(description="Seconds from the last event until it was loaded.")
    stale_after: float | None = Field(description="The age, in seconds, beyond which the feed is stale.")
    age: float | None = Field(description="Seconds since the last event.")
    stale: bool


class Health(Query):
    """What each feed has delivered since the store was made. The window is ignored."""

    resource = "health"
    Row = Feed

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        rows = [_row(reader, feed, kept) for feed, kept in sorted(snapshot.metadata.get("feeds", {}).items())]
        metadata = {
            "version": f"{snapshot.id}-{snapshot.version}",
            "simulated": bool(snapshot.metadata.get("simulated")),
        }
        return Result(window, pa.Table.from_pylist(rows, _SCHEMA), metadata)

    def merge(self, partials: Result) -> Result:
        sql = f"""
            SELECT feed, min(subject) AS subject,
                   min(first_event) AS first_event, max(last_event) AS last_event, max(last_load) AS last_load,
                   {", ".join(f"sum({name})::BIGINT AS {name}" for name in (*TALLIES, "left_out"))},
                   arg_max(lag, last_event) AS lag, arg_max(stale_after, last_event) AS stale_after
            FROM partials GROUP BY feed ORDER BY feed"""
        return replace(partials, rows=db.table(sql, partials=partials.rows).cast(_SCHEMA))

    def finish(self, result: Result) -> Result:
        now, feeds = clock.now(), result.records()
        ages = [round(max((now - time).total_seconds(), 0), 3) if time else None for time in map(newest, feeds)]
        stale = [(age or 0) > (feed["stale_after"] or math.inf) for age, feed in zip(ages, feeds, strict=True)]
        rows = result.rows.append_column("age", pa.array(ages, pa.float64()))
        return replace(result, rows=rows.append_column("stale", pa.array(stale, pa.bool_())))


def _row(reader: Reader, feed: str, kept: Mapping[str, Any]) -> dict[str, Any]:
    subject, last_event = _SUBJECTS.get(feed, REFERENCE), _time(kept, "last_event")
    is_aggregated, patience = feed == aggregated.FEED.name, TIMEOUT.get(subject)
    if is_aggregated and last_event:
        # Daily rows arrive once a day, and a day after that they are not yet late.
        finest = coverage.finest_bin(reader, Window(last_event, last_event + INSTANT))
        patience = 2 * finest.width
    return {
        "feed": feed,
        "subject": subject,
        **{name: _time(kept, name) for name in _TIMES},
        **{tally: kept.get(tally, 0) for tally in TALLIES},
        "left_out": coverage.rows_left_out(reader) if is_aggregated else 0,
        "lag": kept.get("lag") if patience else None,
        "stale_after": patience and patience.total_seconds(),
    }
