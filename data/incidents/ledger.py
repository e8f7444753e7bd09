"""The stored incidents, and how a commit brings them up to date.

Time is replayed in steps from the last checkpoint before a change, so the result does not depend on how the data was
batched. A replay stops early once the change is beyond the detector's memory and a checkpoint comes out as it was.
"""

import hashlib
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

import cachetools
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from ..core import clock
from ..core.clock import ALL_TIME, HOUR, INSTANT, TEN_MINUTES, Window
from ..store import Snapshot, Transaction, db
from ..store.reader import Reader, ResultCache
from ..transfers.read.extent import extent
from . import tracker
from .cells import SCALES, Scale, Suspect
from .evidence import LEDGER_SCHEMA, to_row
from .fault import Fault
from .silence_tracker import foresee_silences
from .traffic import History, Read

TABLE, CHECKPOINTS = "incidents/ledger", "incidents/checkpoints"
VERSION = 3  # Raise it when the detector changes, and the next commit finds all incidents again.
_METADATA = "incidents"
_UNSETTLED = "unsettled"  # the partition of incidents that are not yet retired
_LATEST_CHECKPOINTS = 4  # steps with one of their own, since messages are often that late
_FAULTS = TypeAdapter(list[Fault])
_Row = dict[str, Any]

# The 10-minute traffic that the last commit read, by store. It is valid while the store's ledger has the token that
# it is kept with. A writer takes its entry out while it works, and the least recently written store is dropped first.
_histories: cachetools.LRUCache[Path, tuple[str, dict[str, History]]] = cachetools.LRUCache(2)
_lock = threading.Lock()


def update(transaction: Transaction, touched: Sequence[Window] | None) -> None:
    """Finds the incidents again wherever transfers changed. None stands for all time."""
    reader = Reader(transaction, ResultCache(0))
    update_from(transaction, lambda query, window: query.read(reader, window), extent(transaction), touched)


def read(snapshot: Snapshot) -> pa.Table:
    """Returns every stored incident, as `LEDGER_SCHEMA`."""
    names = sorted(snapshot.tables.get(TABLE, ()))
    retired = snapshot.partition_paths(TABLE, *(name for name in names if not name.endswith(_UNSETTLED)))
    unsettled = snapshot.partition_paths(TABLE, *(name for name in names if name.endswith(_UNSETTLED)))
    return pa.concat_tables([_read_files(tuple(retired)), *map(_read_file, unsettled)])


def list_ends(snapshot: Snapshot) -> dict[str, datetime]:
    """Returns the end of the last step with traffic, for each resolution that has any."""
    ends = snapshot.metadata.get(_METADATA, {}).get("ends", {})
    return {name: SCALES[name].to_time(end) for name, end in ends.items()}


def update_from(
    transaction: Transaction,
    read: Read,
    span: Window | None,
    touched: Sequence[Window] | None,
    with_silences: bool = True,
) -> None:
    """Does what `update` does, for traffic that `read` gives and that lies within `span`."""
    stored = transaction.metadata.get(_METADATA, {})
    with _lock:
        token, histories = _histories.pop(transaction.root, ("", {}))
    if touched is None or stored.get("version") != VERSION:
        touched, histories = [ALL_TIME], {}
        transaction.drop(CHECKPOINTS)
    elif token != stored["token"]:
        histories = {}
    ends = dict(stored.get("ends", {}))
    for name, scale in SCALES.items():
        history = histories.setdefault(name, History(scale))
        for changed in _join_changes(scale, touched):
            replay = _Replay(transaction, history, with_silences)
            replay.run(read, changed, scale.to_number(span.end) + 1 if span else 0, ends)
    transaction.metadata[_METADATA] = {"version": VERSION, "token": (token := uuid.uuid4().hex), "ends": ends}
    with _lock:
        _histories[transaction.root] = token, {TEN_MINUTES.name: histories[TEN_MINUTES.name]}


def _join_changes(scale: Scale, touched: Iterable[Window]) -> list[tuple[int, int]]:
    """Turns windows into runs of whole steps. Those within the detector's memory of each other become one."""
    runs: list[tuple[int, int]] = []
    for window in sorted(touched):
        start, last = (
            scale.to_number(time) // scale.step * scale.step for time in (window.start, window.end - INSTANT)
        )
        if runs and start <= runs[-1][1] + scale.memory + scale.checkpoint:
            start, last = runs[-1][0], max(last, runs.pop()[1] - scale.step)
        runs.append((start, last + scale.step))
    return runs


class _Replay:
    """Examines one resolution from the checkpoint before a change, and stores what it finds."""

    def __init__(self, transaction: Transaction, history: History, with_silences: bool) -> None:
        self._transaction, self._history, self._scale = transaction, history, history.scale
        self._with_silences, self._name = with_silences, history.scale.bin.name
        names = (name.partition("-") for name in transaction.tables.get(CHECKPOINTS, ()))
        self._checkpoints = sorted(int(number) for name, _, number in names if name == self._name)

    def run(self, read: Read, changed: tuple[int, int], end: int, ends: dict[str, int]) -> None:
        scale = self._scale
        start = max((number for number in self._checkpoints if number <= changed[0]), default=0)
        steps = self._history.open(read, changed, start, end)
        if start and not steps:  # The last steps were withdrawn, so the state at the end is that of earlier ones.
            start = max((number for number in self._checkpoints if number < start), default=0)
            return self.run(read, (start, changed[1]), end, ends)
        if ends.get(self._name, 0) <= changed[0] and not (steps and steps[-1] >= changed[0]):
            return None
        state = _FAULTS.validate_json(self._load_checkpoint(start)) if start else []
        rows: list[_Row] = []
        saved: dict[int, str] = {}
        stop, block = None, start // scale.checkpoint
        for number, step in enumerate(steps):
            self._transaction.workers.progress(f"Finding incidents ({number + 1:,} of {len(steps):,})", 0)
            if step // scale.checkpoint > block:
                block = step // scale.checkpoint
                first, text = block * scale.checkpoint, _serialize(state)
                if first >= changed[1] + scale.memory and self._load_checkpoint(first) == text:
                    stop = first
                    break
                saved[first] = text
            if step > start and len(steps) - number <= _LATEST_CHECKPOINTS:
                saved[step] = _serialize(state)
            state, retired = tracker.advance(state, self._history, step, self._with_silences)
            rows += [to_row(fault, scale, retired=step) for fault in retired]
        if stop is None:
            ends.pop(self._name, None)
        if stop is None and steps:
            ends[self._name] = steps[-1] + scale.step
            if scale.bin is TEN_MINUTES and self._with_silences:
                state += foresee_silences(state, self._history, steps[-1])
            rows += [to_row(fault, scale, retired=None) for fault in state if not fault.is_retired]
        self._store_checkpoints(saved, start, stop)
        return self._store_rows(rows, start, stop)

    def _load_checkpoint(self, number: int) -> str:
        paths = self._transaction.partition_paths(CHECKPOINTS, f"{self._name}-{number}")
        return pq.read_table(paths[0])["faults"][0].as_py() if paths else ""

    def _store_checkpoints(self, saved: dict[int, str], start: int, stop: int | None) -> None:
        """Replaces those from `start` to `stop`, and drops the ones of single steps that are no longer the latest."""
        kept = {number for number in self._checkpoints if number <= start or (stop and number >= stop)}
        single = sorted(number for number in kept | saved.keys() if number % self._scale.checkpoint)
        wanted = (kept | saved.keys()) - set(single[:-_LATEST_CHECKPOINTS])
        for number in sorted({*self._checkpoints, *saved}):
            name = f"{self._name}-{number}"
            if number not in wanted:
                self._transaction.put(CHECKPOINTS, name, ())
            elif number in saved and saved[number] != self._load_checkpoint(number):
                self._write(CHECKPOINTS, name, pa.table({"faults": [saved[number]]}))

    def _store_rows(self, rows: list[_Row], start: int, stop: int | None) -> None:
        """Replaces the incidents that were retired from `start` to `stop`, and with no `stop` the unsettled too."""
        ledger, retired = read(self._transaction), pc.field("retired")
        is_replaced = retired.is_null() | (retired >= start) if stop is None else (retired >= start) & (retired < stop)
        is_replaced = pc.coalesce(is_replaced & (pc.field("resolution") == self._name), pc.scalar(False))
        old = db.records(ledger.filter(is_replaced))
        _assign_ids(rows, old, ledger.select(["id", "retired", "resolution"]).filter(~is_replaced)["id"])
        new, before = self._sort_into_partitions(rows), self._sort_into_partitions(old)
        for name in new.keys() | before.keys():
            if new[name] != before[name]:
                kept = [
                    _read_file(path).filter(~is_replaced) for path in self._transaction.partition_paths(TABLE, name)
                ]
                self._write(TABLE, name, pa.concat_tables([*kept, pa.Table.from_pylist(new[name], LEDGER_SCHEMA)]))

    def _sort_into_partitions(self, rows: list[_Row]) -> dict[str, list[_Row]]:
        partitions = defaultdict(list)
        for row in sorted(rows, key=lambda row: row["id"]):
            block = _UNSETTLED if row["retired"] is None else row["retired"] // self._scale.checkpoint
            partitions[f"{self._name}-{block}"].append(row)
        return partitions

    def _write(self, table: str, partition: str, rows: pa.Table) -> None:
        files = [self._transaction.write_rows(table, partition, rows, ALL_TIME)] if rows.num_rows else []
        self._transaction.put(table, partition, files)


def _serialize(state: Sequence[Fault]) -> str:
    return _FAULTS.dump_json(list(state)).decode()


def _assign_ids(rows: list[_Row], old: list[_Row], others: pa.ChunkedArray) -> None:
    """Gives each incident the id of its old self, or else one that follows from its subject and hour.

    An old incident that has no heir of its own passes its id to the `former_ids` of the one that took its place.
    """
    by_place = defaultdict(list)
    for number, row in enumerate(rows):
        row["id"], row["former_ids"] = "", []
        for place in _list_places(row):
            by_place[place].append(number)
    pairs = {
        (row["subject"] != rows[number]["subject"], -overlap, row["id"], number)
        for row in old
        for place in _list_places(row)
        for number in by_place[place]
        if (overlap := _measure_overlap(row, rows[number])) > timedelta(0) and _is_akin(row, rows[number])
    }
    unplaced = {row["id"]: row for row in old}
    for *_, id, number in sorted(pairs):
        if id in unplaced and not rows[number]["id"]:
            rows[number] |= {"id": id, "former_ids": unplaced.pop(id)["former_ids"]}
    for *_, id, number in sorted(pairs):
        if id in unplaced:
            rows[number]["former_ids"] = sorted({*rows[number]["former_ids"], id, *unplaced.pop(id)["former_ids"]})
    taken = {id for row in rows for id in (row["id"], *row["former_ids"])}
    if new := [row for row in rows if not row["id"]]:
        taken.update(others.to_pylist())
    for row in new:
        id = f"{row['resolution']} {row['subject']} {clock.iso(HOUR.floor(row['since']))}"
        while (id := hashlib.sha256(id.encode()).hexdigest()[:10]) in taken:
            pass
        taken.add(id)
        row["id"] = id


def _list_places(row: _Row) -> list[str]:
    return [
        *row["site_keys"],
        *filter(None, row["only"].split("&")),
        row["subject"],
        *row["endpoints"],
        str(row["since"]),
    ]


def _is_akin(one: _Row, other: _Row) -> bool:
    """Says whether two verdicts can be of one fault: one's traffic has the other's, or a topology has renamed it."""
    if len({row["trouble"].replace("files", "failures") for row in (one, other)}) > 1:
        return False
    first, second = (Suspect.of(*orjson.loads(row["suspect"])) for row in (one, other))
    is_renamed = one["site_keys"] != other["site_keys"] and (
        all(one[name] == other[name] for name in ("kind", "role", "since", "failed", "expected"))
        or (one["role"] == other["role"] is not None and bool({*one["endpoints"]} & {*other["endpoints"]}))
    )
    return is_renamed or first.contains(second) or second.contains(first)


def _measure_overlap(one: _Row, other: _Row) -> timedelta:
    ends = (max(row["last_seen"], row["since"] + INSTANT) for row in (one, other))
    return min(ends) - max(one["since"], other["since"])


@lru_cache(maxsize=2)
def _read_files(paths: tuple[str, ...]) -> pa.Table:
    return pa.concat_tables([LEDGER_SCHEMA.empty_table(), *map(_read_file, paths)]).combine_chunks()


@lru_cache(maxsize=2048)  # some years of days
def _read_file(path: str) -> pa.Table:
    return pq.ParquetFile(path).read().cast(LEDGER_SCHEMA)
