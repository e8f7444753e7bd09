"""Running the steps that bring a store of an older format up to the present one.

Each step is one transaction, and the manifest lists those that are done. So a migration that is killed or runs out of
disk goes on from there, and it needs room only for what one step rewrites.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from . import checksums
from .manifest import FORMAT, MIGRATION, Snapshot
from .store import Store
from .transaction import Transaction, Workers

Step = Callable[[Transaction], None]
# Gives the steps in order, by what they do. A step's name must not change while the migration runs.
StepPlan = Callable[[Snapshot], Mapping[str, Step]]
# Told what is being done, and the share of the steps that is done.
Progress = Callable[[str, float], None]


def migrate(store: Store, plan: StepPlan, progress: Progress) -> None:
    """Runs the steps that are not done yet. Several processes may do so at once, and then take turns."""
    while store.snapshot().needs_migration:
        with store.transaction(is_migrating=True) as transaction:
            if transaction.needs_migration:
                _run_next_step(transaction, plan, progress)
        # No program reads a store that is being migrated, and the replaced files may hold what must not be kept.
        store.sweep(grace_seconds=0, is_migrating=True)


def _run_next_step(transaction: Transaction, plan: StepPlan, progress: Progress) -> None:
    transaction.format = FORMAT  # From here on the older program refuses the store.
    done = transaction.metadata.setdefault(MIGRATION, [])
    steps = {**plan(transaction), "Computing checksums": add_checksums}
    if name := next((name for name in steps if name not in done), None):
        share = len(done) / (len(done) + len(steps.keys() - done))
        progress(name, share)
        transaction.workers = Workers(lambda doing, _: progress(f"{name}: {doing.lower()}", share))
        steps[name](transaction)
        done.append(name)
    else:
        del transaction.metadata[MIGRATION]


def add_checksums(transaction: Transaction) -> None:
    """Gives a checksum to each file that has none."""
    for table, partitions in list(transaction.tables.items()):
        for name, files in list(partitions.items()):
            checksums.verify(transaction, (file for file in files if not file.checksum))  # which names a missing one
            summed = (replace(f, checksum=f.checksum or checksums.compute(transaction.path(f))) for f in files)
            transaction.put(table, name, summed)
