"""Rows gathered from the feeds and staged, without the writer's lock."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..feeds.feed import Feed
from ..store import db
from ..store.staged import Staged, stage, stage_rows
from .staged_batch import StagedBatch

_FILE_BYTES = 120 << 20  # of rows in memory: about 250,000 FTS records

Keep = Callable[[pa.Table], pa.Table]


class Batch:
    def __init__(self, scratch: Path, pool: Executor, keep: Keep | None, mark: str | None) -> None:
        self.staged_batch = StagedBatch(scratch)
        self._pool, self._keep, self._mark = pool, keep, mark
        self._waiting: dict[str, list[pa.Table]] = defaultdict(list)
        self._waiting_bytes: dict[str, int] = defaultdict(int)
        self._staging: list[tuple[str, Future[Staged]]] = []

    def add(self, feed: Feed, rows: pa.Table) -> None:
        if self._keep and rows.num_rows:
            offered, rows = rows.num_rows, self._keep(rows)
            self.skip(feed, offered - rows.num_rows)
        if rows.num_rows:
            self._count(feed, rows.num_rows)
            self._waiting[feed.name].append(rows)
            self._waiting_bytes[feed.name] += rows.get_total_buffer_size()
            if self._waiting_bytes[feed.name] > _FILE_BYTES:
                self._flush(feed.name)

    def add_query(self, feed: Feed, count: int, sql: str, /, **values: Any) -> None:
        """Like `add`, for more rows than memory should hold."""
        if self._keep:
            for rows in db.stream(sql, **values):
                self.add(feed, rows)
        elif count:
            self._count(feed, count)
            self.staged_batch.add_staged(
                feed.name, stage(feed.target, self.staged_batch.scratch, sql, self._mark, **values)
            )

    def skip(self, feed: Feed, count: int) -> None:
        self.staged_batch.report.feeds[feed.name]["skipped"] += count

    def close(self) -> StagedBatch:
        for name in list(self._waiting):
            self._flush(name)
        for name, job in self._staging:
            self.staged_batch.add_staged(name, job.result())
        return self.staged_batch

    def _count(self, feed: Feed, rows: int) -> None:
        self.staged_batch.rows[feed.name] += rows
        self.staged_batch.targets[feed.name] = feed.target

    def _flush(self, name: str) -> None:
        del self._waiting_bytes[name]
        target, rows = self.staged_batch.targets[name], pa.concat_tables(self._waiting.pop(name))
        self._staging.append((name, self._pool.submit(stage_rows, target, self.staged_batch.scratch, rows, self._mark)))
