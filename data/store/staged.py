"""Rows on their way into a store: written to scratch files first, so that the writer's turn is short."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..core.clock import Window
from . import db
from .manifest import File
from .tallies import Subject
from .transaction import Transaction

# Finding one record unpacks the URLs of its whole row group. Smaller groups than this cost more in overheads.
GROUP_ROWS = 30_720
Staged = dict[str, list[Path]]  # files by day (2026-06-30), or under "all"


@dataclass
class Outcome:
    loaded: int = 0  # new or changed rows; the rest count as already known
    notes: list[str] = field(default_factory=list)
    touched: list[Window] = field(default_factory=list)  # the times of the loaded events
    failed: list[Window] = field(default_factory=list)  # the times at which those that failed ended
    ended: list[Window] = field(default_factory=list)  # the times at which counts changed
    added: list[File] = field(default_factory=list)  # those that hold the loaded events and no others
    refused: list[Path] = field(default_factory=list)  # rows to reject: `source`, `reason` and `text`
    simulated: bool = False

    def add(self, other: "Outcome") -> None:
        self.loaded += other.loaded
        self.notes += other.notes
        self.touched += other.touched
        self.failed += other.failed
        self.ended += other.ended
        self.added += other.added
        self.refused += other.refused
        self.simulated |= other.simulated


@dataclass
class Withdrawn:
    """What withdrawing a load did to one kind of table."""

    removed: int = 0
    shared: int = 0  # stay, since another load delivered them too
    restored: int = 0  # other loads' versions, which count again
    touched: list[Window] = field(default_factory=list)  # the times of the events that changed
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Withdrawn") -> None:
        self.removed += other.removed
        self.shared += other.shared
        self.restored += other.restored
        self.touched += other.touched
        self.notes += other.notes


@dataclass(frozen=True)
class Target:
    """A kind of table. Staged rows have its columns, and `source`: the place of their file in the load."""

    commit: Callable[[Transaction, Staged], Outcome]
    day_column: str | None = None
    # Called once a batch with the outcome of all its feeds, for what is derived from the rows. Returns notes.
    finish: Callable[[Transaction, Outcome], list[str]] = lambda transaction, outcome: []
    # Takes out the load with an id, and does nothing if it has no rows here. With it, staged rows also have `loads`.
    withdraw: Callable[[Transaction, str], Withdrawn] | None = None
    grouped_by: tuple[str, ...] = ()  # columns, never null, that bring like rows together, which then compress better
    subject: Subject = "reference"  # decides how long its feeds may be silent


def stage(target: Target, scratch: Path, sql: str, /, mark: str | None = None, **values: Any) -> Staged:
    folder = scratch / uuid.uuid4().hex
    day = f'"{target.day_column}"::DATE' if target.day_column else "'all'"
    loads = "$mark::VARCHAR AS loads," if target.withdraw else ""
    db.write(f"SELECT *, {loads} {day} AS part FROM ({sql})", folder, "PARTITION_BY part", mark=mark, **values)
    return {part.name.removeprefix("part="): sorted(part.iterdir()) for part in folder.glob("part=*")}


def stage_rows(target: Target, scratch: Path, rows: pa.Table, mark: str | None) -> Staged:
    """Stages rows that are in memory, which Arrow writes in half the time of `stage`."""
    if target.grouped_by:  # batch by batch, so that each row group still covers a short time
        rows = pa.Table.from_batches(_grouped(batch, target.grouped_by) for batch in rows.to_batches())
    if target.withdraw:
        rows = rows.append_column("loads", pa.repeat(pa.scalar(mark, pa.string()), rows.num_rows))
    parts = {"all": rows}
    if target.day_column:
        days = rows[target.day_column].cast(pa.date32(), safe=False)
        found = days.unique()
        parts = {str(day): rows.filter(pc.equal(days, day)) if len(found) > 1 else rows for day in found}
    staged = {day: [scratch / f"{uuid.uuid4().hex}.parquet"] for day in parts}
    for day, part in parts.items():
        pq.write_table(part, staged[day][0], GROUP_ROWS, compression="zstd", dictionary_pagesize_limit=1 << 16)
    return staged


def _grouped(rows: pa.RecordBatch, columns: tuple[str, ...]) -> pa.RecordBatch:
    """Sorts rows by 16-bit codes, which is far faster than by text. Codes that wrap round only group less well."""
    codes = [rows[name].dictionary_encode().indices.to_numpy().astype(np.uint16) for name in reversed(columns)]
    return rows.take(np.lexsort(codes))
