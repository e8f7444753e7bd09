"""Finding traffic that one member of a federation has as aggregated rows, and another in more detail.

Within a store the finer data wins. Members are meant to hold different records, and each sums its own, so across
them the overlap is only pointed out.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core import units
from ..core.clock import DAY, INSTANT, Window
from ..query.query import Query
from ..query.result import Result
from ..store import db
from ..store.reader import Reader
from .schema import BY_LABEL, PERIODS, RAW, rollup

_FEED = ("technology", "instance", "vo")
_KEYS = ", ".join(_FEED)
_SCHEMA = pa.schema(
    dict.fromkeys(("store", *_FEED), pa.string())
    | {"row_seconds": pa.float64(), "start": pa.timestamp("us"), "end": pa.timestamp("us")}
)
_PERIODS = {
    "days": f"""SELECT {_KEYS}, 0::DOUBLE AS row_seconds, time AS start, time + {DAY.interval_sql} AS "end"
                FROM {db.parquet("days")} WHERE ended > 0""",
    "periods": f"""SELECT {_KEYS}, epoch("end" - start) AS row_seconds, start, "end"
                   FROM {db.parquet("periods")} WHERE NOT left_out""",
}
_OVERLAPS = f"""
    SELECT DISTINCT {_KEYS}, greatest(coarse.start, fine.start) AS start, least(coarse."end", fine."end") AS "end"
    FROM spans AS coarse JOIN spans AS fine USING ({_KEYS})
    WHERE coarse.store != fine.store AND coarse.row_seconds > fine.row_seconds
      AND coarse.start < fine."end" AND fine.start < coarse."end"
    ORDER BY ALL"""

ANY_WINDOW = Window(datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC))

Overlap = dict[str, Any]


class FeedSpan(BaseModel):
    store: str = Field(description="The id of the store that holds it.")
    technology: str
    instance: str
    vo: str
    row_seconds: float = Field(description="The length of its aggregated rows; 0 for whole days of raw records.")
    start: datetime
    end: datetime


class FeedSpans(Query):
    """The stretches of time for which each store has each feed, and how finely. The window is ignored."""

    resource = "feed_spans"
    Row = FeedSpan

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        paths = {"days": snapshot.paths(rollup(RAW, BY_LABEL, DAY)), "periods": snapshot.paths(PERIODS)}
        if not any(paths.values()):
            return Result(window, _SCHEMA.empty_table())
        in_turn = f"PARTITION BY {_KEYS}, row_seconds ORDER BY start"
        sql = f"""
            WITH periods AS (
                SELECT DISTINCT * FROM ({" UNION ALL ".join(sql for name, sql in _PERIODS.items() if paths[name])})
            ), marked AS (
                SELECT *, coalesce(start > lag("end") OVER ({in_turn}), true) AS follows_gap FROM periods
            )
            SELECT $store AS store, {_KEYS}, row_seconds, min(start) AS start, max("end") AS "end"
            FROM (SELECT *, count_if(follows_gap) OVER ({in_turn}) AS stretch FROM marked)
            GROUP BY {_KEYS}, row_seconds, stretch ORDER BY ALL"""
        return Result(window, reader.table(sql, store=snapshot.id, **paths))

    def merge(self, partials: Result) -> Result:
        return partials


def overlaps(spans: Result) -> list[Overlap]:
    return db.records(db.table(_OVERLAPS, spans=spans.rows))


def warning(found: Sequence[Overlap], window: Window, filters: Mapping[str, Sequence[str]]) -> str | None:
    """What to say of the overlaps that a question touches."""
    wanted = {name: {value.lower() for value in filters[name]} for name in _FEED if name in filters}
    touched = [
        row
        for row in found
        if window.overlaps(Window(row["start"], row["end"])) and all(row[n].lower() in wanted[n] for n in wanted)
    ]
    if not touched:
        return None
    feeds = list(dict.fromkeys(" ".join(row[name] for name in _FEED) for row in touched))
    others = f" and {units.counted(len(feeds) - 1, 'more feed')}" if feeds[1:] else ""
    days = Window(min(row["start"] for row in touched), max(row["end"] for row in touched)).clip(window)
    return (
        f"Traffic may count twice: from {days.start:%Y-%m-%d} to {days.end - INSTANT:%Y-%m-%d}, one member has "
        f"{feeds[0]}{others} as aggregated rows, and another in more "
        "detail. Load both into one store, where the finer data wins."
    )
