"""Retrying and discarding rejects: the records that could not be read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..collector.inserter import options
from ..core import clock
from ..core.settings.collect import Folder, LoadRules
from ..core.sql import Sql
from ..feeds.feed import Feed, MessageFeed
from ..ingest import framing, rejects
from ..ingest.load import open_load
from ..ingest.messages import parse
from ..store import Store, db

_RETRIED = re.compile(r" \(retried [^)]*\)$")
_Record = dict[str, Any]


def retry(
    store: Store,
    feeds: Sequence[Feed],
    sources: Sequence[LoadRules],
    otherwise: LoadRules,
    reason: str = "",
    file: str = "",
) -> tuple[int, int]:
    """Loads the rejects that can now be read, each by the rules of its source. Returns how many could, and could not.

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
            by_source[next((n for n, s in enumerate(sources) if _came_from(s, record["file"])), -1)].append(record)
        for number, records in by_source.items():
            rules = [*sources, otherwise][number]
            if readable := _select_readable(records, feeds, rules):
                refused += _load(store, feeds, readable, rules)
                taken += [record["digest"] for record in readable]
    if taken:
        _delete(store, Sql("digest IN (FROM taken)", taken=pa.table({"digest": pa.array(taken, pa.uint64())})))
    return len(taken) - refused, offered - len(taken) + refused


def discard(store: Store, reason: str = "", file: str = "") -> int:
    """Deletes the rejects whose reason and file contain these texts, and returns their count."""
    return _delete(store, Sql(rejects.MATCHING, reason=reason, file=file))


def _came_from(source: LoadRules, file: str) -> bool:
    return Path(file).is_relative_to(source.path) if isinstance(source, Folder) else file == source.title


def _select_readable(records: list[_Record], feeds: Sequence[Feed], rules: LoadRules) -> list[_Record]:
    """Returns the records that a feed now accepts. Rows of tables and whole files must be loaded again instead."""
    # A reject comes back with its file's name, so each record is given its index as that name.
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


def _load(store: Store, feeds: Sequence[Feed], records: list[_Record], rules: LoadRules) -> int:
    """Loads the records, and returns how many the store rejects again.

    Their file gets a new name, so that those are not deleted along with their earlier copies.
    """
    by_file: dict[str, list[_Record]] = defaultdict(list)
    now = clock.iso(clock.now())
    for record in records:
        by_file[record["file"]].append({"line": len(by_file[record["file"]]) + 1, "text": record["text"]})
    with open_load(store, options(rules, feeds)) as load:
        for file, rows in by_file.items():
            load.records(f"{file} (retried {now})", pa.Table.from_pylist(rows, framing.SCHEMA))
    return load.report.total("set_aside")


def _delete(store: Store, condition: Sql) -> int:
    with store.transaction() as transaction:
        deleted = 0
        for day in list(transaction.tables.get(rejects.TABLE, ())):
            stored = Sql(db.parquet("paths"), paths=transaction.partition_paths(rejects.TABLE, day))
            [(count,)] = db.rows("SELECT count(*) FROM $stored WHERE $condition", stored=stored, condition=condition)
            if count:
                rest = Sql("FROM $stored WHERE NOT ($condition)", stored=stored, condition=condition)
                transaction.replace(rejects.TABLE, day, rest, rejects.SPAN)
            deleted += count
    return deleted
