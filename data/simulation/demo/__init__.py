"""The demo's store: simulated data, kept apart from any real data."""

from pathlib import Path

from ...core.errors import StoreError
from ...store import Store


def claim(folder: Path) -> Store:
    """Makes the demo's store, or finds it again. Refuses a store that holds anything else."""
    store = Store(folder)
    with store.transaction() as transaction:
        if transaction.tables and "demo" not in transaction.metadata:
            raise StoreError(f"{store.root} holds other data. The demo needs a folder of its own.")
        transaction.metadata.setdefault("demo", {})
        transaction.metadata["simulated"] = True
    return store
