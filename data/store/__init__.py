"""Immutable Parquet files, and one manifest that says which of them are current."""

from .manifest import File, Snapshot
from .store import Store
from .transaction import Transaction

__all__ = ["File", "Snapshot", "Store", "Transaction"]
