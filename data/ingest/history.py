"""Lists the loads that `ingest` has made, and withdraws one."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from ..core import clock
from ..core.errors import GridboardError
from ..feeds.feed import Feed
from ..feeds.privacy import clean_url
from ..store import Snapshot, Store, Transaction, db, loads, tallies
from ..store.staged import Withdrawn
from ..store.transaction import Workers
from ..transfers.write import records
from . import rejects
from .derived import update_derived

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
        "tallies": pa.string(),
    }
)


@dataclass(frozen=True)
class Entry:
    id: str
    input: str  # the command's arguments
    time: datetime
    loaded: int = 0
    repeated: int = 0
    lasting: Sequence[str] = ()  # its feeds that cannot be withdrawn, as in version 0.1 all but those of transfers
    simulated: bool = False
    withdrawn: bool = False
    tallies: str = "{}"  # JSON: what it added to each feed's counts on the Health page


def entry_for(arguments: str, files: Sequence[Path], options: object) -> Entry:
    """Names a load. The same unchanged files with the same options get the same id, so that it can be resumed."""
    marks = [
        (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) if file.is_file() else uuid.uuid4()
        for file in files
    ]
    return Entry(
        hashlib.sha256(ascii((marks, options)).encode()).hexdigest()[: loads.ID_LENGTH], arguments, clock.now()
    )


def entries(snapshot: Snapshot, id: str | None = None) -> list[Entry]:
    """Lists all loads, the latest first, or the one with an id."""
    paths = snapshot.paths(TABLE)
    sql = f"FROM {db.parquet('paths')} WHERE id = coalesce($id, id) ORDER BY time DESC"
    return [Entry(**row) for row in db.records(db.table(sql, paths=paths, id=id))] if paths else []


def add_step(transaction: Transaction, step: Entry, counts: Mapping[str, Counter[str]]) -> None:
    """Adds one committed step of a load, with each feed's counts, to the load's entry."""
    before = next((entry for entry in entries(transaction, step.id) if not entry.withdrawn), step)
    added = json.loads(before.tallies)
    added |= {feed: Counter(added.get(feed)) + new for feed, new in counts.items()}
    entry = replace(
        step,
        loaded=before.loaded + sum(new["loaded"] for new in counts.values()),
        repeated=before.repeated + sum(new["repeated"] for new in counts.values()),
        lasting=sorted({*before.lasting, *step.lasting}),
        simulated=before.simulated or step.simulated,
        tallies=json.dumps(added),
    )
    _save(transaction, entry)


def withdraw(store: Store, id: str, feeds: Sequence[Feed], workers: Workers | None = None) -> tuple[Entry, Withdrawn]:
    """Takes a load out of every table, through the withdraw hooks of the feeds' targets."""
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
        result.add(rejects.withdraw(transaction, id))
        for feed, counts in json.loads(entry.tallies).items():
            tallies.take_back(transaction, feed, counts)
        update_derived(transaction, store.snapshot(), touched)
        _save(transaction, replace(entry, withdrawn=True))
        if entry.simulated and not any(other.simulated and not other.withdrawn for other in entries(transaction)):
            transaction.metadata["simulated"] = records.holds_simulated(transaction)
    return entry, result


def migrate_history(transaction: Transaction) -> None:
    """Scrubs the arguments of a format-1 store's loads, and adds the column that it lacks."""
    _write(transaction, entries(transaction))


def attribute_sole_loads(
    transaction: Transaction, tables: Mapping[tuple[str, ...], Callable[[Transaction, str, datetime], None]]
) -> None:
    """Lets a format-1 load be withdrawn from each table that it alone wrote, as the feeds' tallies show.

    Format 1 did not mark those tables' rows. `tables` has, by the feeds that write one, a function that marks all its
    rows, given the load's mark and the time of its last commit.
    """
    feeds = {name: tally for name, tally in transaction.metadata.get("feeds", {}).items() if tally.get("loaded")}
    listed = entries(transaction)
    for entry in (entry for entry in listed if entry.lasting and not entry.withdrawn):
        own = set(entry.lasting) - {name for other in listed if other is not entry for name in other.lasting}
        counts = (sum(feeds[name]["loaded"] for name in names) for names in (own & feeds.keys(), feeds))
        if entry.loaded not in counts:  # A collector or a mirror has added to its feeds.
            continue
        marked, shared = set[str](), set[str]()
        for writers, mark_rows in tables.items():
            used = feeds.keys() & writers
            if used and used <= own:
                last = max(datetime.fromisoformat(feeds[name]["last_load"]) for name in used)
                mark_rows(transaction, str(loads.mark(entry.id)), last)
            (marked if used <= own else shared).update(used)
        _save(transaction, replace(entry, lasting=sorted(set(entry.lasting) - (marked - shared))))


def _save(transaction: Transaction, entry: Entry) -> None:
    _write(transaction, [entry, *(other for other in entries(transaction) if other.id != entry.id)])


def _write(transaction: Transaction, listed: Sequence[Entry]) -> None:
    rows = pa.Table.from_pylist([asdict(entry) for entry in listed], _SCHEMA)
    transaction.replace(TABLE, "all", f"SELECT * REPLACE ({clean_url('input')} AS input) FROM entries", entries=rows)
