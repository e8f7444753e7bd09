"""Journals of the rows that each load delivered, from which a table can be worked out again without one load.

`RowJournal` is for large tables: a write appends one file, and the caller recomputes only the keys of a withdrawn load.
`replayed_target` is for small tables in which a row can change other keys' rows, so that all must be applied again.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.sql import Sql
from . import db, loads
from .manifest import Snapshot
from .staged import Outcome, Staged, Target, Withdrawn
from .transaction import Transaction

# A row that more loads than this delivered stays, whichever are withdrawn. So a daily dump takes bounded room.
MAX_DELIVERIES = 4
MAX_FILES = 64  # each costs every reader a look at its footer
_MIN_ROWS_TO_COMPACT = 1_000_000
_INPUT_BITS = 24  # for the place of an input within its load


@dataclass(frozen=True)
class RowJournal:
    """Its rows have the caller's columns, `loads` (see that module), and `sequence`, which says which came later."""

    table: str

    def exists(self, snapshot: Snapshot) -> bool:
        return self.table in snapshot.tables

    def size(self, snapshot: Snapshot) -> int:
        return sum(file.rows for file in snapshot.files(self.table))

    def rows(self, snapshot: Snapshot) -> Sql:
        """Selects all rows. The journal must exist."""
        return db.scan(snapshot.paths(self.table))

    def append(self, transaction: Transaction, rows: Sql, mark: str | None) -> Sql | None:
        """Adds rows that have a `source`, and returns a query of them as stored, or None if there are none."""
        self._compact_if_due(transaction)
        counters = transaction.metadata.setdefault("journals", {})
        counters[self.table] = counters.get(self.table, 0) + 1
        sql = "SELECT * EXCLUDE (source), $first::BIGINT + source AS sequence, $mark::VARCHAR AS loads FROM ($rows)"
        first = counters[self.table] << _INPUT_BITS
        files = transaction.write(self.table, "all", sql, rows=rows, first=first, mark=mark)
        transaction.append(self.table, "all", files)
        return db.scan([transaction.path(file) for file in files]) if files else None

    def remove(self, transaction: Transaction, load: str) -> Sql | None:
        """Takes out one load's rows, and returns a query of them, or None if it has none."""
        mark, kept, affected = loads.mark(load), [], []
        for file in transaction.files(self.table):
            rows = db.scan([transaction.path(file)])
            if db.rows("SELECT 1 $rows WHERE loads = $mark LIMIT 1", rows=rows, mark=mark):
                affected.append(transaction.path(file))
                others = Sql("$rows WHERE loads IS DISTINCT FROM $mark", rows=rows, mark=mark)
                kept += transaction.write(self.table, "all", others)
            else:
                kept.append(file)
        transaction.put(self.table, "all", kept)
        return Sql("$rows WHERE loads = $mark", rows=db.scan(affected), mark=mark) if affected else None

    def _compact_if_due(self, transaction: Transaction) -> None:
        """Joins the files, keeping each row's latest deliveries. Waiting until it has doubled keeps the cost linear."""
        sizes = [file.rows for file in transaction.files(self.table)]
        if not sizes or (len(sizes) < MAX_FILES and sum(sizes[1:]) <= max(sizes[0], _MIN_ROWS_TO_COMPACT)):
            return
        sql = f"""
            WITH hashed AS NOT MATERIALIZED (
                SELECT *, hash(UNPACK(COLUMNS(* EXCLUDE (sequence, loads)))) AS content $rows
            ), deliveries AS (
                SELECT content, max(sequence) AS sequence FROM hashed GROUP BY content, loads
            ), latest AS (
                SELECT *, row_number() OVER later AS age, count(*) OVER (PARTITION BY content) AS deliveries
                FROM deliveries WINDOW later AS (PARTITION BY content ORDER BY sequence DESC)
                QUALIFY age <= {MAX_DELIVERIES}
            )
            SELECT hashed.* EXCLUDE (content, loads),
                   if(age = {MAX_DELIVERIES} AND deliveries > age, NULL, loads) AS loads
            FROM hashed JOIN latest USING (content, sequence)"""
        transaction.replace(self.table, "all", sql, rows=self.rows(transaction))


Commit = Callable[[Transaction, Staged], Outcome]


def replayed_target(name: str, tables: Sequence[str], commit: Commit, incidental: Sequence[str] = ()) -> Target:
    """Makes a target whose loads can be withdrawn, from a `commit` that knows nothing of loads.

    The subject gets two more tables: `NAME_baseline` is a copy of its own from before the first such load, and
    `NAME_journal` has every row that was staged since. A withdrawal commits the other loads' rows again.

    `commit` must write only `tables`, in their partition "all", and apply rows in the order of their `source`.
    A row that is staged twice must say the same as its second copy alone. Rows that differ only in `incidental`
    columns, such as when they were read, count as one in the report of a withdrawal.
    """
    journal = _ReplayJournal(f"{name}_journal", f"{name}_baseline", tuple(tables), commit, tuple(incidental))
    return Target(journal.commit, withdraw=journal.withdraw)


@dataclass(frozen=True)
class _ReplayJournal:
    table: str
    baseline: str
    tables: tuple[str, ...]
    apply: Commit
    incidental: tuple[str, ...]

    def commit(self, transaction: Transaction, staged: Staged) -> Outcome:
        new, old = staged["all"], transaction.paths(self.table)
        if not old and loads.mark_of(new):
            for table in self.tables:
                _copy(transaction, (table, "all"), (self.baseline, table))
        if old or loads.mark_of(new):
            self._append(transaction, old, new)
        return self._apply(transaction, db.scan(new))

    def withdraw(self, transaction: Transaction, load: str) -> Withdrawn:
        paths, mark = transaction.paths(self.table), loads.mark(load)
        if not paths:
            return Withdrawn()
        others = Sql("$rows WHERE loads IS DISTINCT FROM $mark", rows=db.scan(paths), mark=mark)
        counts = f"""
            WITH deliveries AS (
                SELECT COLUMNS(lambda name: name NOT IN {("source", "loads", *self.incidental)}),
                       bool_or(loads = $mark) AS is_own,
                       bool_or(loads IS DISTINCT FROM $mark) AS is_shared
                FROM {db.parquet("paths")} GROUP BY ALL
            )
            SELECT count(*) FILTER (NOT is_shared), count(*) FILTER (is_shared) FROM deliveries WHERE is_own"""
        [(removed, shared)] = db.rows(counts, paths=paths, mark=mark)
        if removed or shared:
            for table in self.tables:
                _copy(transaction, (self.baseline, table), (table, "all"))
            self._apply(transaction, others)
            transaction.replace(self.table, "all", others)
        if not transaction.paths(self.table):
            transaction.drop(self.baseline)
        return Withdrawn(removed, shared)

    def _append(self, transaction: Transaction, old: list[str], new: list[Path]) -> None:
        """Keeps a load's last copy of each row, so that a list that is downloaded every hour takes no more room."""
        earlier = f"UNION ALL BY NAME SELECT *, 0 AS step FROM {db.parquet('old')}" if old else ""
        sql = f"""
            WITH numbered AS (
                SELECT * EXCLUDE (step, source), dense_rank() OVER (ORDER BY step, source) AS source
                FROM (SELECT *, 1 AS step FROM {db.parquet("new")} {earlier})
            )
            SELECT * EXCLUDE (source), max(source) AS source FROM numbered GROUP BY ALL ORDER BY ALL"""
        transaction.replace(self.table, "all", sql, old=old, new=new)

    def _apply(self, transaction: Transaction, rows: Sql) -> Outcome:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.parquet")
            count = db.write("SELECT * EXCLUDE (loads) FROM ($rows)", path, rows=rows)
            return self.apply(transaction, {"all": [path]}) if count else Outcome()


def _copy(transaction: Transaction, origin: tuple[str, str], target: tuple[str, str]) -> None:
    """Makes one partition a copy of another. Each is given as its table and name."""
    paths = transaction.partition_paths(*origin)
    transaction.put(*target, transaction.write(*target, db.scan(paths)) if paths else ())
