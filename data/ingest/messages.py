"""Offers JSON records to the feeds in bulk: each takes its own, and the rest are rejected with a reason."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..feeds.feed import ENVELOPES, LOAD, REPORT_OPENING, SKIP, MessageFeed
from ..store import db
from .framing import MAX_RECORD, Framer

_SAMPLE = 16  # records that decide which feed goes first, and which envelopes to expect
_WRAPPERS = ("data", "_source")  # the keys of the envelopes, from the inside out
# An escaped backslash, a whole surrogate pair, or (in the group) half of one.
_SURROGATE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


@dataclass
class Parsed:
    """What one feed made of some records. `feed` is None for those that no feed knows."""

    feed: MessageFeed | None
    rows: pa.Table | None = None
    skipped: int = 0
    rejected: list[dict[str, Any]] = field(default_factory=list)


def parse(records: pa.Table, feeds: Sequence[MessageFeed], values: Mapping[str, Any], framer: Framer) -> list[Parsed]:
    """Maps records, which have `file`, `source`, `line` and `text`, to each feed's rows and rejects."""
    results, unclaimed = _offer(records, feeds, values)
    unknown, pieces = [], []
    for record in unclaimed.to_pylist():
        found = [record | piece for piece in framer.split(_without_lone_surrogates(record["text"]), record["line"])]
        if found == [record]:
            unknown.append(record)
        else:
            pieces += found
    if pieces:
        more, unclaimed = _offer(pa.Table.from_pylist(pieces, records.schema), feeds, values)
        results, unknown = results + more, unknown + unclaimed.to_pylist()
    if unknown:
        rejected = [record | {"reason": reject_reason(record["text"])} for record in unknown]
        results.append(Parsed(None, rejected=rejected))
    return results


def _without_lone_surrogates(text: str) -> str:
    """Replaces half an emoji, which Java and JavaScript leave where they cut a text, and which DuckDB refuses."""
    return _SURROGATE.sub(lambda found: r"\ufffd" if found[1] else found[0], text)


def with_origin(frame: pa.Table, file: str, source: int) -> pa.Table:
    frame = frame.append_column("file", pa.repeat(file, frame.num_rows))
    return frame.append_column("source", pa.repeat(pa.scalar(source, pa.int32()), frame.num_rows))


def _sample(texts: pa.ChunkedArray) -> list[str]:
    return [texts[place].as_py() for place in range(0, len(texts), len(texts) // _SAMPLE + 1)]


def _likeliest(feeds: Sequence[MessageFeed], texts: pa.ChunkedArray) -> MessageFeed:
    """Picks the feed that will take the most of a sample. It goes first, since each offer parses every record."""
    sample = _sample(texts)

    def share(feed: MessageFeed) -> float:
        return sum(any(sign in text for sign in feed.signs) for text in sample) if feed.signs else 0.5

    return max(feeds, key=share)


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
        results.append(Parsed(feed, rows if all_good else rows.filter(good), skipped, rejected.to_pylist()))
        records = _take(records, place.filter(pc.is_null(verdict)))
    return results, records


def _take(records: pa.Table, places: pa.ChunkedArray) -> pa.Table:
    # `take` would first copy all the text into one piece, even to take nothing.
    return records.take(places) if len(places) else records.slice(0, 0)


def _mapped(records: pa.Table, feed: MessageFeed, values: Mapping[str, Any]) -> pa.Table:
    """Runs a feed's SQL, first on only the envelopes that a sample has, which is faster, and if need be on all."""
    values = {"records": records.append_column("n", pa.array(np.arange(records.num_rows))), **values, **feed.values()}
    fields, sample = json.dumps(feed.fields), "".join(_sample(records["text"]))
    try:
        return db.table(_sql(fields, feed.sql, tuple(key for key in _WRAPPERS if f'"{key}"' in sample)), **values)
    except duckdb.InvalidInputException:
        return db.table(_sql(fields, feed.sql, _WRAPPERS), **values)


@cache
def _sql(fields_json: str, feed_sql: str, wrappers: tuple[str, ...]) -> str:
    """Returns a feed's query over `records`. It fails if a record has an envelope that is not among `wrappers`."""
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


def _has(*names: str) -> Callable[[dict[str, Any]], bool]:
    return lambda record: all(name in record for name in names)


def _of_type(*types: str) -> Callable[[dict[str, Any]], bool]:
    return lambda record: isinstance(metadata := record.get("metadata"), dict) and metadata.get("type") in types


def _is_domain_list(record: dict[str, Any]) -> bool:
    return bool(record) and all("." in name and isinstance(sites, list) for name, sites in record.items())


_KNOWN = (
    (_has("remote", "version", "data"), "a raw XRootD packet from a shoveler: load a collector's file closes instead"),
    (_has("event_type"), "a Rucio event, which repeats what FTS reports: load FTS's completion messages instead"),
    (_of_type("tpc"), "an XRootD third-party-copy event: only file closes are supported"),
    (_of_type("metric"), "an XRootD cache event: only file closes are supported"),
    (_has("msgType"), "a dCache billing record, which is not supported"),
    (_has("bytes_in", "bytes_out"), "a dCache transfer from wlcgConverter 1, which is not supported"),
    (_has("transferred_volume"), "a dCache transfer from wlcgConverter 2, which is not supported"),
    (_has("header", "body"), "a message as stompclt queues it: drain that queue with `gridboard collect`"),
    (_is_domain_list, "CRIC's list of domains, which gives all of ac.uk to one site: load its services instead"),
)


def reject_reason(text: str) -> str:
    """Says why no feed took a record: what is wrong with it, or what it is."""
    if len(text) > MAX_RECORD:
        return f"longer than the limit of {MAX_RECORD:,} characters for one record"
    if re.match(REPORT_OPENING, text):
        return "keys and values, but not an EOS report: it has neither log nor cts"
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        if re.match(r"\{\s*'", text):
            return "not valid JSON: it has single quotes, as Python prints them and GLED did before August 2012"
        return f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except (ValueError, RecursionError):
        return "not valid JSON: nested too deeply, or with an absurd number"
    records = [record for envelope in ENVELOPES if isinstance(record := _inside(value, envelope), dict)]
    known = (what for matches, what in _KNOWN if any(map(matches, records)))
    return next(known, "valid JSON, but not a message of any supported feed")


def _inside(value: Any, envelope: str) -> Any:
    for key in filter(None, envelope.split(".")):
        value = value.get(key) if isinstance(value, dict) else None
    return value
