"""What must follow every change to transfers or sites, in the same transaction."""

from collections.abc import Sequence

from ..core.clock import Window
from ..incidents import ledger
from ..store import Snapshot, Transaction
from ..topology import sites
from ..transfers.write import records


def update_derived(transaction: Transaction, before: Snapshot, touched: Sequence[Window] | None) -> None:
    """Brings the incident ledger up to date after a load, a withdrawal or a rebuild.

    `touched` has the times of the transfers that changed, and None stands for all time.
    """
    if transaction.tables.get(sites.TABLE) != before.tables.get(sites.TABLE):
        records.follow_topology(transaction, before)
        touched = None  # hosts are joined to sites late, so all history is relabelled
    if touched is None or touched:
        ledger.update(transaction, touched)
