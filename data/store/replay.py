"""Withdrawal for small reference tables: keep the rows that each load staged, and commit the others' rows again.

From the first load that can be withdrawn, a subject has two more tables: `NAME_baseline` is a copy of its tables as
they were then, and `NAME_journal` has every row that was staged since.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import db, loads
from .staged import Outcome, Staged, Target, Withdrawn
from .transaction import Transaction

Commit = Callable[[Transaction, Staged], Outcome]


def replayed_target(name: str, tables: Sequence[str], commit: Commit, incidental: Sequence[str] = ()) -> Target:
    """Makes a target whose loads can be withdrawn, from a `commit` that knows nothing of loads.

    `commit` must write only `tables`, in their partition "all", and apply rows in the order of their `source`.
    A row that is staged twice must say the same as its second copy alone. Rows that differ only in `incidental`
    columns, such as when they were read, count as one in the report of a withdrawal.
    """
    journal = _Journal(f"{name}_journal", f"{name}_baseline", tuple(tables), commit, tuple(incidental))
    return Target(journal.commit, withdraw=journal.withdraw)


@dataclass(frozen=True)
class _Journal:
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
        return self._apply(transaction, f"FROM {db.parquet('paths')}", paths=new)

    def withdraw(self, transaction: Transaction, load: str) -> Withdrawn:
        values = {"paths": transaction.paths(self.table), "mark": loads.mark(load)}
        if not values["paths"]:
            return Withdrawn()
        others = f"FROM {db.parquet('paths')} WHERE loads IS DISTINCT FROM $mark"
        counts = f"""
            WITH deliveries AS (
                SELECT COLUMNS(lambda name: name NOT IN {("source", "loads", *self.incidental)}),
                       bool_or(loads = $mark) AS is_own,
                       bool_or(loads IS DISTINCT FROM $mark) AS is_shared
                FROM {db.parquet("paths")} GROUP BY ALL
            )
            SELECT count(*) FILTER (NOT is_shared), count(*) FILTER (is_shared) FROM deliveries WHERE is_own"""
        [(removed, shared)] = db.rows(counts, **values)
        if removed or shared:
            for table in self.tables:
                _copy(transaction, (self.baseline, table), (table, "all"))
            self._apply(transaction, others, **values)
            transaction.replace(self.table, "all", others, **values)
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

    def _apply(self, transaction: Transaction, rows: str, **values: object) -> Outcome:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.parquet")
            count = db.write(f"SELECT * EXCLUDE (loads) FROM ({rows})", path, "", **values)
            return self.apply(transaction, {"all": [path]}) if count else Outcome()


def _copy(transaction: Transaction, origin: tuple[str, str], target: tuple[str, str]) -> None:
    """Makes one partition a copy of another. Each is given as its table and name."""
    paths = transaction.partition_paths(*origin)
    transaction.put(*target, transaction.write(*target, f"FROM {db.parquet('paths')}", paths=paths) if paths else ())
