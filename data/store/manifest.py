"""The manifest: which files make up each table at one moment."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson

from ..core.clock import Window
from ..core.errors import StoreError

FORMAT = 2
MIGRATION = "migration"  # while one is under way, the key of the metadata that lists its finished steps


@dataclass(frozen=True)
class File:
    path: str  # from the store's folder
    rows: int
    span: Window | None  # the times that its rows touch
    checksum: str | None = None  # see `checksums`


@dataclass
class Snapshot:
    """One state of a store. A published one is never changed."""

    root: Path
    id: str
    version: int = 0
    tables: dict[str, dict[str, tuple[File, ...]]] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    retired: dict[str, float] = field(default_factory=dict)  # replaced files, and when
    format: int = FORMAT

    @property
    def needs_migration(self) -> bool:
        return self.format < FORMAT or MIGRATION in self.metadata

    def require_migrated(self) -> None:
        if self.needs_migration:
            raise StoreError(f"The store {self.root} has an older format. Any `gridboard` command upgrades it.")

    def partition(self, table: str, name: str) -> tuple[File, ...]:
        return self.tables.get(table, {}).get(name, ())

    def files(self, table: str, *windows: Window) -> Iterator[File]:
        """Yields a table's files; given windows, only those that overlap one."""
        for files in self.tables.get(table, {}).values():
            for file in files:
                if not windows or file.span is None or any(map(file.span.overlaps, windows)):
                    yield file

    def listed(self) -> set[str]:
        return {file.path for table in self.tables for file in self.files(table)}

    def path(self, file: File) -> str:
        return file.path if file.path.startswith("/") else f"{self.root}/{file.path}"

    def paths(self, table: str, *windows: Window) -> list[str]:
        return [self.path(file) for file in self.files(table, *windows)]

    def partition_paths(self, table: str, *names: str) -> list[str]:
        return [self.path(file) for name in names for file in self.partition(table, name)]

    def span(self, table: str) -> Window | None:
        spans = [file.span for file in self.files(table) if file.span]
        return Window(min(span.start for span in spans), max(span.end for span in spans)) if spans else None


def encode(snapshot: Snapshot) -> bytes:
    # The id and version come first: readers tell a new manifest by its opening bytes.
    return orjson.dumps(
        {
            "format": snapshot.format,
            "id": snapshot.id,
            "version": snapshot.version,
            "facts": snapshot.metadata,
            "tables": snapshot.tables,
            "retired": snapshot.retired,
        },
        option=orjson.OPT_UTC_Z,
    )


def decode(root: Path, text: bytes, earlier: Snapshot | None = None) -> Snapshot:
    """Parses a manifest. A commit changes few files, so most entries are reused from an earlier snapshot."""
    known = {file.path: file for table in earlier.tables for file in earlier.files(table)} if earlier else {}
    try:
        manifest = orjson.loads(text)
        if manifest["format"] > FORMAT:
            raise StoreError(
                f"The store {root} has format {manifest['format']} and this Gridboard reads up to {FORMAT}. "
                "Upgrade Gridboard."
            )
        tables = {
            table: {
                name: tuple([known.get(entry["path"]) or _parse_file(entry) for entry in files])
                for name, files in partitions.items()
            }
            for table, partitions in manifest["tables"].items()
        }
        return Snapshot(
            root,
            manifest["id"],
            manifest["version"],
            tables,
            manifest["facts"],
            manifest["retired"],
            manifest["format"],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(f"The manifest of {root} is damaged ({error}). Restore it from a backup.") from error


def _parse_file(entry: dict[str, Any]) -> File:
    span = entry["span"]
    if span:
        span = Window(datetime.fromisoformat(span["start"]), datetime.fromisoformat(span["end"]))
    return File(entry["path"], entry["rows"], span, entry.get("checksum"))
