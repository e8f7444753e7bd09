"""Dropping old raw records. The figures stay; single attempts go."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ...core import clock
from ...core.clock import DAY
from ...core.errors import GridboardError
from ...rollup.spec import partition_name
from ...store import Snapshot, Store
from ..schema import LONGEST_SPAN, OUTRANKED, RAW
from . import frozen, rollups

# Any less, and a long transfer that ends now could touch a frozen day and be set aside.
YOUNGEST = LONGEST_SPAN


@dataclass(frozen=True)
class Pruned:
    days: list[str]
    records: int
    bytes: int


def prunable(snapshot: Snapshot, older_than: timedelta) -> Pruned:
    """The UTC days that ended at least that long ago."""
    if older_than < YOUNGEST:
        raise GridboardError(f"Raw records are kept for at least {YOUNGEST.days} days, as long as a transfer can last.")
    first_kept = partition_name(DAY, clock.now() - older_than)
    days = sorted(day for day in snapshot.tables.get(RAW, ()) if day < first_kept)
    files = [file for day in days for file in snapshot.partition(RAW, day)]
    return Pruned(
        days, sum(file.rows for file in files), sum(Path(snapshot.path(file)).stat().st_size for file in files)
    )


def prune(store: Store, older_than: timedelta) -> Pruned:
    """Takes no turn as writer when there is nothing to do, so it may be called often."""
    pruned = prunable(store.snapshot(), older_than)
    if pruned.days:
        with store.transaction() as transaction:
            pruned = prunable(transaction, older_than)
            rollups.fold(transaction)  # while the records are still there
            for day in pruned.days:
                # A span reaches back into the days before, whose bytes depend on these records too.
                frozen.freeze(transaction, [file.span for file in transaction.partition(RAW, day) if file.span])
                transaction.put(RAW, day, ())
                transaction.put(OUTRANKED, day, ())
    return pruned
