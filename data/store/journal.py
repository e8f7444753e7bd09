"""A journal of the rows that each load delivered, from which a table's keys can be worked out again without one load.

Unlike `replay`, it suits large tables: a write appends one file, and a withdrawal recomputes only the keys of its load.
"""

from dataclasses import dataclass

from ..core.sql import Sql
from . import db, loads
from .manifest import Snapshot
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
        return _read(snapshot.paths(self.table))

    def append(self, transaction: Transaction, rows: Sql, mark: str | None) -> Sql | None:
        """Adds rows that have a `source`, and returns a query of them as stored, or None if there are none."""
        self._compact_if_due(transaction)
        counters = transaction.metadata.setdefault("journals", {})
        counters[self.table] = counters.get(self.table, 0) + 1
        sql = "SELECT * EXCLUDE (source), $first::BIGINT + source AS sequence, $mark::VARCHAR AS loads FROM ($rows)"
        first = counters[self.table] << _INPUT_BITS
        files = transaction.write(self.table, "all", sql, rows=rows, first=first, mark=mark)
        transaction.append(self.table, "all", files)
        return _read([transaction.path(file) for file in files]) if files else None

    def remove(self, transaction: Transaction, load: str) -> Sql | None:
        """Takes out one load's rows, and returns a query of them, or None if it has none."""
        mark, kept, affected = loads.mark(load), [], []
        for file in transaction.files(self.table):
            rows = _read([transaction.path(file)])
            if db.rows("SELECT 1 $rows WHERE loads = $mark LIMIT 1", rows=rows, mark=mark):
                affected.append(transaction.path(file))
                others = Sql("$rows WHERE loads IS DISTINCT FROM $mark", rows=rows, mark=mark)
                kept += transaction.write(self.table, "all", others)
            else:
                kept.append(file)
        transaction.put(self.table, "all", kept)
        return Sql("$rows WHERE loads = $mark", rows=_read(affected), mark=mark) if affected else None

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


def _read(paths: list[str]) -> Sql:
    return Sql(f"FROM {db.parquet('paths')}", paths=paths)
