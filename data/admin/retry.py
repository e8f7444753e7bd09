"""Offering set-aside records to the feeds again, and deleting them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..collector.inserter import options
from ..core import clock
from ..core.settings.collect import Folder, Rules
from ..feeds.feed import Feed, MessageFeed
from ..ingest import framing, rejects
from ..ingest.load import loading
from ..ingest.messages import parse
from ..store import Store, db

_RETRIED = re.compile(r" \(retried [^)]*\)$")
_Record = dict[str, Any]


def retry(
    store: Store, feeds: Sequence[Feed], sources: Sequence[Rules], otherwise: Rules, reason: str = "", file: str = ""
) -> tuple[int, int]:
    """Loads those that can now be read, each by the rules of its source. Returns how many did, and did not.

    They are loaded before they are deleted, so an interrupted retry loses nothing.
    """
    paths = store.snapshot().paths(rejects.TABLE)
    if not paths:
        return 0, 0
    sql = f"SELECT file, text, digest FROM {db.parquet('paths')} WHERE {rejects.MATCHING}"
    taken, offered, refused = [], 0, 0
    for piece in db.stream(sql, paths=paths, reason=reason, file=file):
        offered += piece.num_rows
        by_source = defaultdict(list)
        for record in piece.to_pylist():
            record["file"] = _RETRIED.sub("", record["file"])
            by_source[next((n for n, s in enumerate(sources) if _gave(s, record["file"])), -1)].append(record)
        for number, records in by_source.items():
            rules = [*sources, otherwise][number]
            if readable := _readable(records, feeds, rules):
                refused += _load(store, feeds, readable, rules)
                taken += [record["digest"] for record in readable]
    if taken:
        _delete(store, "digest IN (FROM taken)", taken=pa.table({"digest": pa.array(taken, pa.uint64())}))
    return len(taken) - refused, offered - len(taken) + refused


def discard(store: Store, reason: str = "", file: str = "") -> int:
    return _delete(store, rejects.MATCHING, reason=reason, file=file)


def _gave(source: Rules, file: str) -> bool:
    return Path(file).is_relative_to(source.path) if isinstance(source, Folder) else file == source.title


def _readable(records: list[_Record], feeds: Sequence[Feed], rules: Rules) -> list[_Record]:
    """Rows of tables and whole files never are: their cure is to load the corrected file."""
    # A rejected record comes back with its file, so that holds its place.
    filled = {str(place): record for place, record in enumerate(records) if record["text"].strip("[]}, \t\r\n")}
    if not filled:
        return []
    rows = [{"line": 1, "text": record["text"], "file": place, "source": 0} for place, record in filled.items()]
    schema = framing.SCHEMA.append(pa.field("file", pa.string())).append(pa.field("source", pa.int32()))
    message_feeds = [feed for feed in feeds if isinstance(feed, MessageFeed)]
    values = {"vo": rules.vo, "instance": rules.instance, "now": clock.now()}
    results = parse(pa.Table.from_pylist(rows, schema), message_feeds, values, framing.Framer())
    rejected = {record["file"] for parsed in results for record in parsed.rejected}
    return [record for place, record in filled.items() if place not in rejected]


def _load(store: Store, feeds: Sequence[Feed], records: list[_Record], rules: Rules) -> int:
    """Returns how many the store itself refuses, as for a pruned day. Under a new name, those are kept afresh."""
    by_file: dict[str, list[_Record]] = defaultdict(list)
    now = clock.iso(clock.now())
    for record in records:
        by_file[record["file"]].append({"line": len(by_file[record["file"]]) + 1, "text": record["text"]})
    with loading(store, options(rules, feeds)) as load:
        for file, rows in by_file.items():
            load.records(f"{file} (retried {now})", pa.Table.from_pylist(rows, framing.SCHEMA))
    return load.report.total("set_aside")


def _delete(store: Store, condition: str, **values: object) -> int:
    with store.transaction() as transaction:
        deleted = 0
        for day in list(transaction.tables.get(rejects.TABLE, ())):
            values["paths"] = [transaction.path(file) for file in transaction.partition(rejects.TABLE, day)]
            [(count,)] = db.rows(f"SELECT count(*) FROM {db.parquet('paths')} WHERE {condition}", **values)
            if count:
                rest = f"FROM {db.parquet('paths')} WHERE NOT ({condition})"
                transaction.replace(rejects.TABLE, day, rest, rejects.SPAN, **values)
            deleted += count
    return deleted
