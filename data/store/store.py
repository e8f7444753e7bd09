"""A store's folder: reading its manifest, and taking turns to write."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from ..core.errors import StoreError
from .manifest import Snapshot, decode
from .transaction import MANIFEST, TABLES, Transaction, Workers

UNFINISHED_BACKUP = "unfinished-backup"  # an empty file that a first backup has until its manifest is written
_PREFIX_BYTES = 100


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        if set(str(self.root)) & set("*?["):
            raise StoreError(f"DuckDB takes *, ? and [ as wildcards: choose another folder than {self.root}.")
        self._latest: tuple[bytes, Snapshot] | None = None

    def exists(self) -> bool:
        return (self.root / MANIFEST).exists()

    def snapshot(self) -> Snapshot:
        """Returns the published state. A store that was never written is empty."""
        try:
            with (self.root / MANIFEST).open("rb") as manifest:
                prefix, latest = manifest.read(_PREFIX_BYTES), self._latest
                if latest is None or latest[0] != prefix:
                    earlier = latest[1] if latest else None
                    latest = self._latest = prefix, decode(self.root, prefix + manifest.read(), earlier)
                return latest[1]
        except FileNotFoundError:
            if (self.root / UNFINISHED_BACKUP).exists():
                raise StoreError(f"{self.root} is an unfinished backup. Run that `gridboard backup` again.") from None
            if any(self._parquet_files()) and not self.exists():
                raise StoreError(f"{self.root} has lost its {MANIFEST}. Restore it from a backup.") from None
            return Snapshot(self.root, id="")
        except OSError as error:
            raise StoreError(f"Cannot read the store {self.root}: {error.strerror}.") from error

    @contextmanager
    def transaction(self, workers: Workers | None = None, is_migrating: bool = False) -> Iterator[Transaction]:
        """Waits for the writer's turn. Publishes if the block ends well, and leaves no trace if not."""
        with self.scratch(), FileLock(self.root / "writer.lock"):
            if not self.exists():
                Transaction(replace(self.snapshot(), id=uuid.uuid4().hex)).publish()
            if not is_migrating:
                self.snapshot().require_migrated()
            self._clear_up_after_crashes()
            transaction = Transaction(self.snapshot(), workers)
            try:
                yield transaction
                transaction.publish()
            except (duckdb.Error, OSError) as error:
                self._blame_stored_file(error)
                raise
            finally:
                transaction.discard_unpublished()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Makes a folder on the store's disk for work in progress. One whose lock is free marks a crash."""
        folder = self.root / "scratch" / uuid.uuid4().hex
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                try:
                    folder.mkdir()
                    yield folder
                finally:
                    _remove_scratch(folder)
        except (OSError, duckdb.IOException) as error:
            raise StoreError(
                f"Cannot write to the store {self.root}: {error}. "
                "What it held is intact; remove the cause and run the command again."
            ) from error

    def rehearsal(self, folder: Path) -> "Store":
        """Returns a store in an empty folder that starts with this one's data and never changes it."""
        original, copy = self.snapshot(), Store(folder)
        with copy.transaction() as transaction:
            transaction.metadata = original.metadata
            for table, partitions in original.tables.items():
                for name, files in partitions.items():
                    transaction.put(table, name, (replace(file, path=original.path(file)) for file in files))
        return copy

    def sweep(self, grace_seconds: float, is_migrating: bool = False) -> None:
        """Frees the space of replaced files, and of those that a killed worker of a cluster left."""
        with self.transaction(is_migrating=is_migrating) as transaction:
            transaction.delete_retired(grace_seconds)
            self._delete_unlisted()

    def _blame_stored_file(self, error: Exception) -> None:
        """Names a damaged file of the store, which would otherwise pass for a fault of the input."""
        for name in self.snapshot().listed():
            if name in str(error):
                raise StoreError(
                    f"The file {name} of the store {self.root} cannot be read, so nothing was changed. "
                    "`gridboard doctor --deep` gives the cure."
                ) from error

    def _parquet_files(self) -> Iterator[Path]:
        return (self.root / TABLES).rglob("[0-9a-f]" * 32 + ".parquet")

    def _clear_up_after_crashes(self) -> None:
        for folder in (self.root / "scratch").glob("[0-9a-f]" * 32):
            try:
                with FileLock(folder.with_suffix(".lock"), timeout=0):
                    if folder.exists():
                        self._delete_unlisted()
                    _remove_scratch(folder)
            except Timeout:
                continue

    def _delete_unlisted(self) -> None:
        snapshot = self.snapshot()
        listed = snapshot.listed()
        for path in self._parquet_files():
            name = str(path.relative_to(self.root))
            if name not in listed and name not in snapshot.retired:
                path.unlink()


def _remove_scratch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)
