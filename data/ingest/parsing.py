"""Offering JSON records to the feeds, set-wise: each takes its own and passes on the rest."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..feeds import privacy
from ..feeds.feed import ENVELOPES, LOAD, SKIP, MessageFeed
from ..store import db
from .framing import Framer
from .reject_reasons import why_unknown

_SAMPLE = 16  # records that decide which feed goes first, and which envelopes to expect
_WRAPPERS = ("data", "_source")  # the keys of the envelopes, from the inside out


@dataclass
class Parsed:
    """What one feed made of some records. `feed` is None for those that no feed knows."""

    feed: MessageFeed | None
    rows: pa.Table | None = None
    skipped: int = 0
    rejected: list[dict[str, Any]] = field(default_factory=list)


def parse(records: pa.Table, feeds: Sequence[MessageFeed], values: Mapping[str, Any], framer: Framer) -> list[Parsed]:
    """`records` has `file`, `source`, `line` and `text`."""
    results, strangers = _offer(records, feeds, values)
    unknown, pieces = [], []
    for record in strangers.to_pylist():
        found = [record | piece for piece in framer.split(record["text"], record["line"])]
        if found == [record]:
            unknown.append(record)
        else:
            pieces += found
    if pieces:
        more, strangers = _offer(pa.Table.from_pylist(pieces, records.schema), feeds, values)
        results, unknown = results + more, unknown + strangers.to_pylist()
    if unknown:
        rejected = pa.Table.from_pylist([record | {"reason": why_unknown(record["text"])} for record in unknown])
        results.append(Parsed(None, rejected=_anonymous(rejected)))
    return results


def with_origin(frame: pa.Table, file: str, source: int) -> pa.Table:
    frame = frame.append_column("file", pa.repeat(file, frame.num_rows))
    return frame.append_column("source", pa.repeat(pa.scalar(source, pa.int32()), frame.num_rows))


def _anonymous(rejected: pa.Table) -> list[dict[str, Any]]:
    return db.table(privacy.with_anonymous_text("rejected"), rejected=rejected).to_pylist() if rejected.num_rows else []


def _sample(texts: pa.ChunkedArray) -> list[str]:
    return [texts[place].as_py() for place in range(0, len(texts), len(texts) // _SAMPLE + 1)]


def _likeliest(feeds: Sequence[MessageFeed], texts: pa.ChunkedArray) -> MessageFeed:
    """Each offer parses every record, so a feed that will take few of them should come after the one that will."""
    sample = _sample(texts)

    def promise(feed: MessageFeed) -> float:
        return sum(any(sign in text for sign in feed.signs) for text in sample) if feed.signs else 0.5

    return max(feeds, key=promise)


def _offer(records: pa.Table, feeds: Sequence[MessageFeed], values: Mapping[str, Any]) -> tuple[list[Parsed], pa.Table]:
    results, waiting = [], list(feeds)
    while waiting and records.num_rows:
        feed = _likeliest(waiting, records["text"])
        waiting.remove(feed)
        rows = _mapped(records, feed, values)
        verdict, place = rows["verdict"], rows["n"]
        good = pc.equal(verdict, LOAD)
        bad = pc.and_(pc.invert(good), pc.not_equal(verdict, SKIP))
        rejected = _take(records, place.filter(bad)).append_column("reason", verdict.filter(bad))
        rows = rows.drop_columns(["n", "verdict"]).append_column("source", records["source"].take(place))
        skipped = pc.sum(pc.equal(verdict, SKIP), min_count=0).as_py()
        all_good = pc.all(good, skip_nulls=False).as_py()
        results.append(Parsed(feed, rows if all_good else rows.filter(good), skipped, _anonymous(rejected)))
        records = _take(records, place.filter(pc.is_null(verdict)))
    return results, records


def _take(records: pa.Table, places: pa.ChunkedArray) -> pa.Table:
    # `take` would first copy all the text into one piece, even to take nothing.
    return records.take(places) if len(places) else records.slice(0, 0)


def _mapped(records: pa.Table, feed: MessageFeed, values: Mapping[str, Any]) -> pa.Table:
    """Looking only into the envelopes that a sample has is faster. A record with another stops that attempt."""
    values = {"records": records.append_column("n", pa.array(np.arange(records.num_rows))), **values, **feed.values()}
    fields, sample = json.dumps(feed.fields), "".join(_sample(records["text"]))
    try:
        return db.table(_sql(fields, feed.sql, tuple(key for key in _WRAPPERS if f'"{key}"' in sample)), **values)
    except duckdb.InvalidInputException:
        return db.table(_sql(fields, feed.sql, _WRAPPERS), **values)


@cache
def _sql(fields_json: str, feed_sql: str, wrappers: tuple[str, ...]) -> str:
    structure = fields = json.loads(fields_json)
    for key in _WRAPPERS:
        structure = {**structure, key: structure if key in wrappers else "JSON"}
    expected = [name for name in ENVELOPES if set(name.split(".")) <= {"", *wrappers}]
    unexpected = [f"found.{name[:-1]}" for name in ENVELOPES if name not in expected and _outer(name) in expected]
    columns = (
        f"""coalesce({", ".join(f'found.{envelope}"{name}"' for envelope in expected)}) AS "{name}\""""
        for name in fields
    )
    return f"""
        WITH messages AS (
            SELECT n, text, {", ".join(columns)}
            FROM (
                -- Each failure slows `try`, so it is spared the lines that are plainly not objects.
                SELECT n, text, try(json_transform(if(text ^@ '{{', text, NULL), '{json.dumps(structure)}')) AS found
                FROM records
            )
            WHERE if(coalesce({", ".join([*unexpected, "NULL"])}) IS NULL, true, error('an unexpected envelope'))
        )
        FROM ({feed_sql})"""


def _outer(envelope: str) -> str:
    return re.sub(r"\w+\.$", "", envelope)
