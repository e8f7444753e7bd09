"""A writer's changes to a store: visible to itself at once, and to readers all together or never."""

import copy
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.clock import INSTANT, Window
from ..core.sql import Sql
from . import checksums, db
from .manifest import File, Snapshot, encode

T = TypeVar("T")
MANIFEST = "manifest.json"
TABLES = "tables"
# How long a replaced file stays for the queries that began before it was replaced.
GRACE_SECONDS = 120
Job = tuple[Any, ...]


class Workers:
    """Runs jobs on this machine's cores. A subclass hands them to a cluster."""

    def __init__(self, progress: Callable[[str, int], None] = lambda doing, read: None) -> None:
        self.progress = progress  # told what is being done, and how many more bytes of input were read

    def map(self, function: Callable[..., T], shared: Any, jobs: Sequence[Job]) -> Iterator[T]:
        """Yields `function(shared, *job)` for each job, in order. A job may run twice, so it only writes new files."""
        # Small partitions cannot keep DuckDB's threads busy, so several are computed at once.
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            yield from pool.map(lambda job: function(shared, *job), jobs)


class Transaction(Snapshot):
    def __init__(self, base: Snapshot, workers: Workers | None = None) -> None:
        tables = {table: dict(partitions) for table, partitions in base.tables.items()}
        super().__init__(
            base.root, base.id, base.version + 1, tables, copy.deepcopy(base.metadata), dict(base.retired), base.format
        )
        self.workers = workers or Workers()
        self._created: set[str] = set()
        self._replaced: set[str] = set()
        self._unverified = {base.path(file): file for table in base.tables for file in base.files(table)}

    def __getstate__(self) -> dict[str, Any]:
        """Returns the transaction as a job on another machine sees it."""
        return {**vars(self), "workers": None, "_created": set()}

    def map(self, function: Callable[..., T], jobs: Sequence[Job], doing: str = "Computing rollups") -> list[T]:
        """Runs `function(self, *job)` for each job, in parallel. It may `write`, and leaves `put` to the caller."""
        results: list[T] = []
        for result, created in self.workers.map(partial(_run_job, function), self, jobs):
            self.workers.progress(f"{doing} ({len(results) + 1:,} of {len(jobs):,})", 0)
            self._created |= created
            results.append(result)
        return results

    def write(
        self,
        table: str,
        partition: str,
        sql: str | Sql,
        span: tuple[str, str] | None = None,
        options: str = "",
        /,
        **values: Any,
    ) -> list[File]:
        """Writes a query's rows to a new file (none if there are no rows), for `put` to list.

        `span` is SQL for the first and the last instant that a row touches; queries skip files by it.
        """
        sql, path = Sql(sql, **values), self._new_path(table, partition)
        self.verify_inputs(sql)
        rows = db.write(sql, path, options)
        return [self._describe(path, span) if span else self._make_entry(path, rows, None)] if rows else []

    def verify_inputs(self, sql: Sql) -> None:
        """Checks the stored files that a statement reads. Else a new file would give their damage a good checksum."""
        for value in sql.params.values():
            for path in value if isinstance(value, list | tuple) else [value]:
                if isinstance(path, str | Path) and (file := self._unverified.get(str(path))):
                    checksums.verify(self, [file])
                    self._unverified.pop(str(path), None)

    def write_rows(self, table: str, partition: str, rows: pa.Table, span: Window) -> File:
        """Writes a few rows from memory, as `write` does a query's.

        Arrow is done sooner than DuckDB plans a statement.
        """
        path = self._new_path(table, partition)
        pq.write_table(rows, path, store_schema=False)
        return self._make_entry(path, rows.num_rows, span)

    def adopt(self, table: str, partition: str, staged: Path, span: tuple[str, str] | None = None) -> File:
        """Takes in a finished Parquet file from a scratch folder, for `put` to list."""
        return self._describe(staged.rename(self._new_path(table, partition)), span)

    def put(self, table: str, partition: str, files: Iterable[File]) -> None:
        """Makes these the partition's files."""
        files = tuple(files)
        self._replaced |= {file.path for file in self.partition(table, partition)}
        partitions = self.tables.setdefault(table, {})
        partitions[partition] = files
        if not files:
            del partitions[partition]
        if not partitions:
            del self.tables[table]

    def append(self, table: str, partition: str, files: Iterable[File]) -> None:
        self.put(table, partition, [*self.partition(table, partition), *files])

    def replace(
        self, table: str, partition: str, sql: str | Sql, span: tuple[str, str] | None = None, /, **values: Any
    ) -> None:
        self.put(table, partition, self.write(table, partition, sql, span, **values))

    def drop(self, table: str) -> None:
        for partition in list(self.tables.get(table, ())):
            self.put(table, partition, ())

    def publish(self) -> None:
        listed = self.listed()
        kept = self._created & listed
        for entry in (*kept, *{folder for name in kept for folder in PurePath(name).parents}):
            sync(f"{self.root}/{entry}")
        self.delete_retired(GRACE_SECONDS)
        # A rehearsal lists the real store's files by absolute path, and must leave them alone.
        published = self._replaced - listed - self._created
        self.retired |= {name: time.time() for name in published if not name.startswith("/")}
        draft = self.root / f"{MANIFEST}.new"
        draft.write_bytes(encode(self))
        sync(draft)
        # From here on the new files may be listed, so even an interrupt must not delete them.
        self._created -= kept
        draft.replace(self.root / MANIFEST)
        sync(self.root)

    def discard_unpublished(self) -> None:
        for name in self._created:
            (self.root / name).unlink(missing_ok=True)

    def delete_retired(self, grace_seconds: float) -> None:
        """Deletes files that earlier transactions replaced."""
        for name, since in list(self.retired.items()):
            # Either way round, so that a clock set back does not keep files for ever.
            if abs(time.time() - since) >= grace_seconds:
                del self.retired[name]
                (self.root / name).unlink(missing_ok=True)
                with suppress(OSError):  # the partition has other files
                    (self.root / name).parent.rmdir()

    def _name(self, path: Path) -> str:
        return str(path).removeprefix(f"{self.root}/")

    def _new_path(self, table: str, partition: str) -> Path:
        path = self.root / TABLES / table / partition / f"{uuid.uuid4().hex}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._created.add(self._name(path))
        return path

    def _describe(self, path: Path, span: tuple[str, str] | None) -> File:
        first, last = span or ("NULL", "NULL")
        [(rows, start, end)] = db.rows(
            f"SELECT count(*), min({first}), max({last}) FROM {db.parquet('path')}", path=path
        )
        return self._make_entry(path, rows, start and Window(start, end + INSTANT))

    def _make_entry(self, path: Path, rows: int, span: Window | None) -> File:
        return File(self._name(path), rows, span, checksums.compute(path))


def _run_job(function: Callable[..., T], transaction: Transaction, *job: Any) -> tuple[T, set[str]]:
    """Runs a job and returns its new files too, since on another machine the transaction is only a copy."""
    result = function(transaction, *job)
    return result, set() if transaction.workers else transaction._created


def sync(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
