"""The resources that describe an installation: `collectors`, `store` and `unknown_hosts`."""

import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from ..collector import status
from ..collector.spool import Spool
from ..core import clock
from ..core.clock import Window
from ..query.query import ListQuery, Query
from ..query.result import Result
from ..query.session import Session
from ..store import Snapshot, db
from ..store.reader import Reader
from ..topology.sites import UNKNOWN
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers

_JOB_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("collector", "job", "state", "detail")),
        ("since", pa.timestamp("ms")),
        ("count", pa.int64()),
    ]
)


class CollectorJob(BaseModel):
    collector: str = Field(description="Its host and process id.")
    job: str
    state: Literal["starting", "working", "failing", "stopped", "silent"] = Field(
        description="A silent collector has been killed, or cannot write to the store."
    )
    detail: str
    since: datetime
    count: int = Field(description="Messages or files since the collector started.")


class Collectors(Query):
    """What each job of each collector is doing. The window is ignored."""

    resource = "collectors"
    Row = CollectorJob
    is_private: ClassVar[bool] = True

    def read(self, reader: Reader, window: Window) -> Result:
        now, rows = clock.now(), []
        for report in status.read(reader.snapshot.root).values():
            silence = {"state": "silent", "detail": "the collector has stopped reporting", "since": report.seen}
            for job in report.jobs:
                is_silent = report.has_ended(now) and job.state != "stopped"
                rows.append({"collector": report.collector, **job.model_dump(), **(silence if is_silent else {})})
        return self.merge(Result(window, pa.Table.from_pylist(rows, _JOB_SCHEMA)))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=partials.rows.sort_by("collector"))


QUEUE = "queue"  # the part that is the collectors' spool
_PART_SCHEMA = pa.schema([("part", pa.string()), *((name, pa.int64()) for name in ("files", "rows", "bytes", "free"))])


class StorePart(BaseModel):
    part: str = Field(description=f"A table, all its rollups, or `{QUEUE}`: messages waiting to be loaded.")
    files: int
    rows: int | None
    bytes: int
    free: int = Field(description="Bytes free on its disk; in a federation, on the fullest.")


class StoreSize(Query):
    """The size of each part of the store, the largest first. The window is ignored."""

    resource = "store"
    Row = StorePart
    PUBLIC = ("part",)

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        if not snapshot.id:
            return Result(window, _PART_SCHEMA.empty_table())
        parts = [_measure_table(snapshot, table) for table in snapshot.tables if snapshot.tables[table]]
        if waiting := Spool(snapshot.root).waiting():
            parts.append({"part": QUEUE, "files": len(waiting), "bytes": sum(batch.size for batch in waiting)})
        free = shutil.disk_usage(snapshot.root).free
        return self.merge(Result(window, pa.Table.from_pylist([part | {"free": free} for part in parts], _PART_SCHEMA)))

    def merge(self, partials: Result) -> Result:
        sql = """
            SELECT part, sum(files) AS files, sum(rows) AS rows, sum(bytes) AS bytes, min(free) AS free
            FROM partials GROUP BY part ORDER BY sum(bytes) DESC, part"""
        return replace(partials, rows=db.table(sql, partials=partials.rows).cast(_PART_SCHEMA))


def is_rollup(table: str) -> bool:
    return "_rollups/" in table


def _measure_table(snapshot: Snapshot, table: str) -> dict[str, Any]:
    files = list(snapshot.files(table))
    return {
        "part": table.partition("_rollups/")[0] + "_rollups" if is_rollup(table) else table,
        "files": len(files),
        "rows": sum(file.rows for file in files),
        "bytes": sum(_file_size(snapshot.path(file)) for file in files),
    }


@lru_cache(maxsize=50_000)
def _file_size(path: str) -> int:
    with suppress(OSError):  # A missing file is for `doctor` to report.
        return Path(path).stat().st_size
    return 0


# A host that no site claims keeps its own name as its site, and has neither tier nor country.
_UNKNOWN_HOSTS_SQL = f"""
    WITH ends AS (FROM src UNION ALL FROM dst)
    SELECT host, sum(records)::BIGINT AS records, sum(bytes) AS bytes
    FROM ends
    WHERE site IN (host, '{UNKNOWN}') AND tier = '{UNKNOWN}' AND country = '{UNKNOWN}' AND regexp_matches(host, '[.:]')
    GROUP BY host ORDER BY sum(records) DESC, host"""


class UnknownHost(BaseModel):
    host: str = Field(description="A storage host, or the domain or network of clients.")
    records: int = Field(description="Those that it sent plus those that it received.")
    bytes: int


class UnknownHosts(TransferFilter, ListQuery):
    """Hosts that belong to no known site, the busiest first. `gridboard topology` gives them one."""

    resource = "unknown_hosts"
    Row = UnknownHost
    PUBLIC = ("host",)

    def execute(self, session: Session) -> Result:
        query, ends = self.within(self.window(session)), {}
        for end in ("src", "dst"):
            result = session.query(
                query.convert_to(Transfers, by=(f"{end}_endpoint", end, f"{end}_tier", f"{end}_country"))
            )
            sql = f"""
                SELECT {end}_endpoint AS host, {end} AS site, {end}_tier AS tier, {end}_country AS country,
                       succeeded + failed + aborted + unrated AS records, bytes
                FROM sums"""
            ends[end] = db.table(sql, sums=result.rows)
        return self.finish(replace(result, rows=db.table(_UNKNOWN_HOSTS_SQL, **ends), metadata={}))
