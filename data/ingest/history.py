"""The list of loads that `ingest` has made, and withdrawing one."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from ..core import clock
from ..core.errors import GridboardError
from ..feeds.feed import Feed
from ..store import Snapshot, Store, Transaction, db, loads
from ..store.staged import Withdrawn
from ..store.workers import Workers
from ..transfers.write import withdrawal
from .derived import update_derived
from .report import Report

TABLE = "loads"
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "input": pa.string(),
        "time": pa.timestamp("us"),
        "loaded": pa.int64(),
        "repeated": pa.int64(),
        "lasting": pa.list_(pa.string()),
        "simulated": pa.bool_(),
        "withdrawn": pa.bool_(),
    }
)


@dataclass(frozen=True)
class Entry:
    id: str
    input: str  # the command's arguments
    time: datetime
    loaded: int = 0
    repeated: int = 0
    lasting: Sequence[str] = ()  # its feeds that cannot be withdrawn
    simulated: bool = False
    withdrawn: bool = False


def entry_for(arguments: str, files: Sequence[Path], options: object) -> Entry:
    """The same unchanged files with the same options are the same load, as when an interrupted one is run again."""
    marks = [
        (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) if file.is_file() else uuid.uuid4()
        for file in files
    ]
    return Entry(
        hashlib.sha256(ascii((marks, options)).encode()).hexdigest()[: loads.ID_LENGTH], arguments, clock.now()
    )


def entries(snapshot: Snapshot, id: str | None = None) -> list[Entry]:
    """All of them, the latest first, or the one with an id."""
    paths = snapshot.paths(TABLE)
    sql = f"FROM {db.parquet('paths')} WHERE id = coalesce($id, id) ORDER BY time DESC"
    return [Entry(**row) for row in db.records(db.table(sql, paths=paths, id=id))] if paths else []


def note(transaction: Transaction, entry: Entry, step: Report, lasting: list[str], simulated: bool) -> None:
    """Adds one step of a load to its entry."""
    before = next((known for known in entries(transaction, entry.id) if not known.withdrawn), entry)
    entry = replace(
        entry,
        loaded=before.loaded + step.total("loaded"),
        repeated=before.repeated + step.total("repeated"),
        lasting=sorted({*before.lasting, *lasting}),
        simulated=before.simulated or simulated,
    )
    _save(transaction, entry)


def withdraw(store: Store, id: str, feeds: Sequence[Feed], workers: Workers | None = None) -> tuple[Entry, Withdrawn]:
    with store.transaction(workers) as transaction:
        entry = next(iter(entries(transaction, id)), None)
        if entry is None:
            raise GridboardError(f"There is no load {id!r}. `gridboard loads` lists them.")
        if entry.withdrawn:
            raise GridboardError(f"The load {id} has already been withdrawn.")
        result, touched = Withdrawn(), []
        for hook, subject in {feed.target.withdraw: feed.target.subject for feed in feeds}.items():
            withdrawn = hook(transaction, id) if hook else Withdrawn()
            result.add(withdrawn)
            if subject == "transfers":
                touched += withdrawn.touched
        update_derived(transaction, store.snapshot(), touched)
        _save(transaction, replace(entry, withdrawn=True))
        if entry.simulated and not any(other.simulated and not other.withdrawn for other in entries(transaction)):
            transaction.metadata["simulated"] = withdrawal.holds_simulated(transaction)
    return entry, result


def _save(transaction: Transaction, entry: Entry) -> None:
    old = transaction.paths(TABLE)
    others = f"UNION ALL FROM {db.parquet('old')} WHERE id != $id" if old else ""
    row = pa.Table.from_pylist([asdict(entry)], _SCHEMA)
    transaction.replace(TABLE, "all", f"FROM entry {others}", entry=row, old=old, id=entry.id)
