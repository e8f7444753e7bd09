"""The `health` resource: what each feed has delivered, and whether the newest data is too old."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core import clock, units
from ..core.clock import INSTANT, Window
from ..query.query import Query
from ..query.result import MemberReply, Result
from ..query.session import Session
from ..store import db
from ..store.reader import Reader
from ..store.tallies import Subject, read_time
from . import coverage

TALLIES = ("loaded", "repeated", "skipped", "set_aside")
TRANSFERS, PIPELINES, REFERENCE = "transfers", "pipelines", "reference"
# How long a feed may be silent. Transfers never pause, and a pipeline may run once a day.
STALE_AFTER = {TRANSFERS: timedelta(minutes=15), PIPELINES: timedelta(hours=26)}
# A feed that stopped longer ago than this, while another went on, is taken as retired.
_RETIRED_AFTER = timedelta(days=7)
# Version 0.1 stored no subject with a feed's tallies.
_SUBJECTS_IN_FORMAT_1 = {
    **dict.fromkeys(("fts", "aggregated", "xrootd", "eos", "alice"), TRANSFERS),
    **dict.fromkeys(("pipeline-logs", "cdap", "runs"), PIPELINES),
}
_TIMES = ("first_event", "last_event", "last_load")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("feed", "subject")),
        *((name, pa.timestamp("ms")) for name in _TIMES),
        *((name, pa.int64()) for name in (*TALLIES, "left_out")),
        *((name, pa.float64()) for name in ("lag", "stale_after")),
    ]
)


def newest(feed: Mapping[str, Any]) -> datetime | None:
    """Returns when a row's feed last had news. An event dated in the future counts from when it was loaded."""
    return feed["last_event"] and min(feed["last_event"], feed["last_load"])


def members_of(health: Result) -> list[dict[str, Any]]:
    """Lists the members of a federation, each with the `age` of its newest event."""
    return [
        member
        | {"age": (time := member["last_event"]) and (clock.now() - datetime.fromisoformat(time)).total_seconds()}
        for member in health.metadata.get("members", [])
    ]


class FeedHealth(BaseModel):
    feed: str
    subject: Subject = Field(description="Reference data is never stale.")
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
    Row = FeedHealth
    PUBLIC = ("feed",)

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        rows = [_row(reader, feed, tally) for feed, tally in sorted(snapshot.metadata.get("feeds", {}).items())]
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

    def merge_members(self, replies: Sequence[MemberReply]) -> Result:
        """Merges the replies, describes each member, and gives a version that changes with their data or absence."""
        merged = super().merge_members(replies)
        versions = (reply.partial.result.metadata["version"] if reply.partial else "missing" for reply in replies)
        members = [member for reply in replies for member in _describe_member(reply)]
        return replace(merged, metadata=merged.metadata | {"version": "+".join(versions), "members": members})

    def finish(self, result: Result) -> Result:
        now, feeds = clock.now(), result.records()
        ages = [round(max((now - time).total_seconds(), 0), 3) if time else None for time in map(newest, feeds)]
        stale = [(age or 0) > (feed["stale_after"] or math.inf) for age, feed in zip(ages, feeds, strict=True)]
        rows = result.rows.append_column("age", pa.array(ages, pa.float64()))
        return replace(result, rows=rows.append_column("stale", pa.array(stale, pa.bool_())))


def _describe_member(reply: MemberReply) -> list[dict[str, Any]]:
    """Returns the state of a member and, if it is a federation, those of its own members."""
    state = {"name": reply.name, "answered": False, "problem": reply.problem, "seconds": None, "last_event": None}
    if reply.partial is None:
        return [state]
    health = reply.partial.result
    last_event = max((feed["last_event"] for feed in health.records() if feed["last_event"]), default=None)
    state |= {
        "answered": True,
        "seconds": round(reply.seconds or 0, 3),
        "last_event": last_event and clock.iso(last_event),
    }
    return [state, *(inner | {"name": f"{reply.name}/{inner['name']}"} for inner in health.metadata.get("members", []))]


def _row(reader: Reader, feed: str, tally: Mapping[str, Any]) -> dict[str, Any]:
    subject, last_event = (
        tally.get("subject") or _SUBJECTS_IN_FORMAT_1.get(feed, REFERENCE),
        read_time(tally, "last_event"),
    )
    is_aggregated, stale_after = feed == "aggregated", STALE_AFTER.get(subject)
    if is_aggregated and last_event:
        # Daily rows arrive once a day, and a day after that they are not yet late.
        finest = coverage.finest_bin(reader, Window(last_event, last_event + INSTANT))
        stale_after = 2 * finest.width
    return {
        "feed": feed,
        "subject": subject,
        **{name: read_time(tally, name) for name in _TIMES},
        **{name: tally.get(name, 0) for name in TALLIES},
        "left_out": coverage.rows_left_out(reader) if is_aggregated else 0,
        "lag": tally.get("lag") if stale_after else None,
        "stale_after": stale_after and stale_after.total_seconds(),
    }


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


def freshness(session: Session) -> Freshness:
    return judge_freshness(session.query(Health()))


def judge_freshness(health: Result) -> Freshness:
    """Sums up the `health` resource. The data is stale only when every deciding feed is."""
    feeds = health.records()
    live = deciding_feeds(feeds)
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


def deciding_feeds(feeds: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Picks the feeds of transfers, or with none those of pipelines, which must not hide that transfers stopped."""
    return _with_events(feeds, TRANSFERS) or _with_events(feeds, PIPELINES)


def _with_events(feeds: list[dict[str, Any]], subject: str) -> list[dict[str, Any]]:
    return [feed for feed in feeds if feed["subject"] == subject and feed["last_event"]]
