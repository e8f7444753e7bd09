"""The `store` resource: what takes up the disk."""

import shutil
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field

from ..collector.spool import Spool
from ..core.clock import Window
from ..query.query import Query
from ..query.result import Result
from ..store import Snapshot, db
from ..store.reader import Reader

QUEUE = "queue"
_SCHEMA = pa.schema([("part", pa.string()), *((name, pa.int64()) for name in ("files", "rows", "bytes", "free"))])


class Part(BaseModel):
    part: str = Field(description=f"A table, all the tiers of a rollup, or `{QUEUE}`: messages waiting to be loaded.")
    files: int
    rows: int | None
    bytes: int
    free: int = Field(description="Bytes free on its disk; in a federation, on the fullest.")


class StoreSize(Query):
    """The size of each part of the store, the largest first. The window is ignored."""

    resource = "store"
    Row = Part

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        if not snapshot.id:
            return Result(window, _SCHEMA.empty_table())
        parts = [_table(snapshot, table) for table in snapshot.tables if snapshot.tables[table]]
        if waiting := Spool(snapshot.root).waiting():
            parts.append({"part": QUEUE, "files": len(waiting), "bytes": sum(batch.size for batch in waiting)})
        free = shutil.disk_usage(snapshot.root).free
        return self.merge(Result(window, pa.Table.from_pylist([part | {"free": free} for part in parts], _SCHEMA)))

    def merge(self, partials: Result) -> Result:
        sql = """
            SELECT part, sum(files) AS files, sum(rows) AS rows, sum(bytes) AS bytes, min(free) AS free
            FROM partials GROUP BY part ORDER BY sum(bytes) DESC, part"""
        return replace(partials, rows=db.table(sql, partials=partials.rows).cast(_SCHEMA))


def is_rollup(table: str) -> bool:
    return "_rollups/" in table


def _table(snapshot: Snapshot, table: str) -> dict[str, Any]:
    files = list(snapshot.files(table))
    return {
        "part": table.partition("_rollups/")[0] + "_rollups" * is_rollup(table),
        "files": len(files),
        "rows": sum(file.rows for file in files),
        "bytes": sum(_size(snapshot.path(file)) for file in files),
    }


@lru_cache(maxsize=50_000)
def _size(path: str) -> int:
    with suppress(OSError):  # `doctor` is the one to report it
        return Path(path).stat().st_size
    return 0
