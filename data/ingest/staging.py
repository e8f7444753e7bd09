"""Stages the feeds' rows in scratch files without the writer's lock, and commits them in one transaction."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ..core.errors import InputError
from ..core.sql import Sql
from ..feeds.feed import Feed
from ..store import Store, Transaction, db, tallies
from ..store.staged import Outcome, Staged, Target, stage, stage_rows
from ..store.transaction import Workers
from . import history, rejects
from .derived import update_derived

UNRECOGNISED = "unrecognised"  # stands for the feed of what no feed could read
EXAMPLES = 10
_FILE_BYTES = 120 << 20  # of rows in memory: about 250,000 FTS records

Keep = Callable[[pa.Table], pa.Table]


@dataclass
class LoadReport:
    """What a load has done so far: each feed's counts of loaded, repeated, skipped and set_aside."""

    feeds: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    notes: list[str] = field(default_factory=list)
    examples: list[dict[str, Any]] = field(default_factory=list)  # the first rejects
    max_hits: int = 0  # the largest total that an OpenSearch reply claimed

    def total(self, tally: str) -> int:
        return sum(counts[tally] for counts in self.feeds.values())

    def add(self, other: "LoadReport") -> None:
        for feed, counts in other.feeds.items():
            self.feeds[feed].update(counts)
        self.notes += [note for note in other.notes if note not in self.notes]
        self.examples = [*self.examples, *other.examples][:EXAMPLES]
        self.max_hits = max(self.max_hits, other.max_hits)

    def check_hits(self) -> None:
        """Adds a note if a search matched more records than the whole load read."""
        read = sum(counts.total() for counts in self.feeds.values())
        if self.max_hits > read:
            self.notes.append(
                f"An OpenSearch reply says that its search matched {self.max_hits:,} records, and only {read:,} "
                "were read. Load the other pages of the export too."
            )


@dataclass
class StagedBatch:
    """Staged rows of any feeds, from one machine or many, that are committed together."""

    scratch: Path
    report: LoadReport = field(default_factory=LoadReport)
    rows: Counter[str] = field(default_factory=Counter)  # by feed
    targets: dict[str, Target] = field(default_factory=dict)
    staged: dict[str, Staged] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)  # of the inputs, by `source`
    simulated: bool = False

    def add(self, other: "StagedBatch") -> None:
        self.report.add(other.report)
        self.rows += other.rows
        self.targets |= other.targets
        self.names |= other.names
        self.simulated |= other.simulated
        for name, files in other.staged.items():
            self.add_staged(name, files)

    def add_staged(self, name: str, files: Staged) -> None:
        for day, paths in files.items():
            self.staged.setdefault(name, {}).setdefault(day, []).extend(paths)

    def reject(self, feed: str, rows: Sql, fields: Mapping[str, Any] | None = None) -> int:
        """Stages rejects, from a query with `file`, `line`, `reason` and `text`. Returns how many it gave."""
        [(count,)] = db.rows("SELECT count(*) FROM ($rows)", rows=rows)
        if count:
            staged = rejects.stage(rows, self.scratch, fields)
            self.add_staged(rejects.TABLE, staged)
            self.report.feeds[feed]["set_aside"] += count
            if len(self.report.examples) < EXAMPLES:
                first = f"SELECT file, line, reason FROM {db.parquet('paths')} ORDER BY file, line LIMIT {EXAMPLES}"
                self.report.examples += db.table(first, paths=[*chain(*staged.values())]).to_pylist()
        return int(count)

    def commit(self, store: Store, workers: Workers, entry: history.Entry | None) -> LoadReport:
        """Stores the rows and rejects, and all that is derived from them. `entry` is the load that they belong to."""
        with _explaining_overflow(), store.transaction(workers) as transaction:
            outcomes: dict[Target, Outcome] = defaultdict(Outcome)
            for name in self.rows:
                outcomes[self.targets[name]].add(self._commit_feed(transaction, name))
            for target, outcome in outcomes.items():
                outcome.simulated |= self.simulated
                self.report.notes += outcome.notes + target.finish(transaction, outcome)
                if outcome.simulated:
                    transaction.metadata["simulated"] = True
            transfers = [outcome for target, outcome in outcomes.items() if target.subject == "transfers"]
            update_derived(transaction, store.snapshot(), [span for outcome in transfers for span in outcome.ended])
            rejects.commit(transaction, self.staged.get(rejects.TABLE, {}), entry.id if entry else None)
            for name, counts in self.report.feeds.items():
                tallies.note_counts(transaction, name, counts)
            if entry and self.staged:
                lasting = [name for name, target in self.targets.items() if not target.withdraw]
                simulated = any(outcome.simulated for outcome in outcomes.values())
                history.add_step(transaction, replace(entry, lasting=lasting, simulated=simulated), self.report.feeds)
        return self.report

    def _commit_feed(self, transaction: Transaction, name: str) -> Outcome:
        outcome = self.targets[name].commit(transaction, dict(sorted(self.staged[name].items())))
        refused = 0
        if outcome.refused:
            sql = f"""
                SELECT file, NULL::BIGINT AS line, reason, text FROM {db.parquet("paths")} JOIN names USING (source)"""
            names = pa.table({"source": list(self.names), "file": list(self.names.values())})
            refused = self.reject(name, Sql(sql, paths=outcome.refused, names=names))
        self.report.feeds[name].update(loaded=outcome.loaded, repeated=self.rows[name] - outcome.loaded - refused)
        tallies.note_events(transaction, name, self.targets[name].subject, outcome.touched)
        return outcome


@contextmanager
def _explaining_overflow() -> Iterator[None]:
    """Turns DuckDB's error for a sum that does not fit in 64 bits into one that the user can act on."""
    try:
        yield
    except (duckdb.ConversionException, duckdb.OutOfRangeException) as error:
        if not re.search("out of range|overflow", str(error), re.IGNORECASE):
            raise
        raise InputError(
            "The input's figures add up to more than a store can hold (9.2 EB, or 2^63), so it was not loaded. "
            "Check their unit."
        ) from error


class Stager:
    """Buffers rows in memory and writes them to a `StagedBatch` on a pool's threads."""

    def __init__(self, scratch: Path, pool: Executor, keep: Keep | None, mark: str | None) -> None:
        self.batch = StagedBatch(scratch)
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

    def add_query(self, feed: Feed, count: int, sql: Sql) -> None:
        """Stages the rows of a query, for more rows than `add` should hold in memory."""
        if self._keep:
            for rows in db.stream(sql):
                self.add(feed, rows)
        elif count:
            self._count(feed, count)
            self.batch.add_staged(feed.name, stage(feed.target, self.batch.scratch, "$rows", self._mark, rows=sql))

    def skip(self, feed: Feed, count: int) -> None:
        self.batch.report.feeds[feed.name]["skipped"] += count

    def close(self) -> StagedBatch:
        for name in list(self._waiting):
            self._flush(name)
        for name, job in self._staging:
            self.batch.add_staged(name, job.result())
        return self.batch

    def _count(self, feed: Feed, rows: int) -> None:
        self.batch.rows[feed.name] += rows
        self.batch.targets[feed.name] = feed.target

    def _flush(self, name: str) -> None:
        del self._waiting_bytes[name]
        target, rows = self.batch.targets[name], pa.concat_tables(self._waiting.pop(name))
        self._staging.append((name, self._pool.submit(stage_rows, target, self.batch.scratch, rows, self._mark)))
