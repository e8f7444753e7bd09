"""Merges reports of runs (log lines, REST records, rows of a table) into one row a run, and withdraws them.

Each field of a run is the least or the greatest that was reported, so repeats and order change nothing. Rows of a table
are first sorted out among themselves: see `_STANDING`.

A run that a listed load or a table has reported on has all its reports in the journal, and is computed from those. Any
other run's stored row is its one report, so polling writes no journal.
"""

from collections.abc import Iterator
from math import ceil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.clock import INSTANT, Window
from ..core.sql import Sql
from ..store import Transaction, db, loads
from ..store.journal import RowJournal
from ..store.staged import Outcome, Staged, Target, Withdrawn
from ..topology.sites import UNKNOWN
from . import partitions
from .inventory import add_instance, read_registry
from .schema import (
    FRAGMENTS,
    RUN_COLUMNS,
    RUNS,
    SINGLE_RUN,
    STATE_END,
    STATE_STATUS,
    STATE_WEIGHT,
    STATED,
    UNDATED,
    UUID,
    is_final,
    scan,
)

JOURNAL = RowJournal("run_reports")
_STEP_REPORTS = 600_000  # about 300 MB in memory
_LABELS = ("project", "namespace")
_LEAST = (
    *("run_id", "pipeline", "own_instance", "given_instance", "cluster", "region"),
    *("minted", "requested", "began", "running", "first_seen"),
)
_GREATEST = ("streaming", "last_seen", "state", "why")
_REPORT_COLUMNS = ", ".join(("id", *_LABELS, *_LEAST, *_GREATEST))
_MERGED = ", ".join(
    [
        *(f"coalesce(min(nullif({name}, '{UNKNOWN}')), '{UNKNOWN}') AS {name}" for name in _LABELS),
        *(f"min({name}) AS {name}" for name in _LEAST),
        *(f"max({name}) AS {name}" for name in _GREATEST),
    ]
)


# A table's row describes a whole attempt, so it replaces the rows of its id whose times it overlaps. A finished row
# beats an open one, and then the later input wins. Rows that do not overlap are retries, and get ids of their own.
_RETRY_ID = "md5_number_lower(id || ' ' || epoch_ms(began))"
_STANDING = f"""
    WITH rows AS MATERIALIZED (
        SELECT *, if({STATE_WEIGHT} >= {UNDATED}, last_seen, 'infinity') AS reach, row_number() OVER (
            PARTITION BY id ORDER BY least({STATE_WEIGHT}, {UNDATED}), sequence, state, {_REPORT_COLUMNS}
        ) AS precedence
        FROM (SELECT {_REPORT_COLUMNS}, max(sequence) AS sequence FROM reports WHERE is_row GROUP BY ALL)
    ), attempts AS (
        FROM rows AS old ANTI JOIN rows AS new ON new.id = old.id AND new.precedence > old.precedence
            AND (new.began = old.began OR (new.began < old.reach AND old.began < new.reach))
    )
    SELECT {_REPORT_COLUMNS} FROM reports WHERE NOT is_row
    UNION ALL BY NAME
    SELECT * EXCLUDE (sequence, reach, precedence)
             REPLACE (if(began = min(began) OVER (PARTITION BY id), id, {_RETRY_ID}) AS id)
    FROM attempts"""
# A finished run that no log line or record shows running came from a table, and so can be corrected.
_IS_ROW = f"running IS NULL AND requested IS NULL AND {STATE_WEIGHT} IN ({UNDATED}, {STATED})"
AS_REPORT = f"{_REPORT_COLUMNS}, coalesce({_IS_ROW}, false) AS is_row"


def merge_sql(reports: str) -> str:
    """Returns SQL for the runs that a table of reports or of stored runs makes, all but their `instance`."""
    return f"""
        WITH merged AS (
            SELECT id, {_MERGED} FROM {reports} GROUP BY id
        ), timed AS (
            SELECT *, {STATE_STATUS} AS status, {STATE_END} AS "end",
                   least(coalesce(began, requested, first_seen), "end") AS start
            FROM merged
        )
        SELECT *,
            CASE WHEN {is_final("status")} THEN coalesce("end", start) END AS until,
            (epoch_ms("end") - epoch_ms(start)) / 1000 AS duration,
            -- A cluster that was made for one run is named after it.
            CASE WHEN regexp_matches(cluster, '{UUID}') OR (length(run_id) >= 8 AND contains(cluster, run_id))
                      OR (regexp_full_match(run_id, '{UUID}') AND contains(cluster, left(run_id, 8)))
                 THEN '{SINGLE_RUN}' ELSE coalesce(cluster, '{UNKNOWN}') END AS cluster_group
        FROM timed"""


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    outcome = Outcome()
    for paths in _cut_steps(staged):
        new = db.table(
            f"""SELECT {_REPORT_COLUMNS}, is_row, source FROM $staged WHERE is_row
                UNION ALL BY NAME
                SELECT id, {_MERGED}, false AS is_row, 0 AS source FROM $staged WHERE NOT is_row GROUP BY id""",
            staged=scan(RUNS, paths),
        )
        journaled = _read_journal(transaction, new)
        known = _read_stored(transaction, new, journaled)
        older = db.table(
            f"""SELECT {AS_REPORT}, 0 AS source
                FROM known SEMI JOIN new USING (id) ANTI JOIN journaled USING (id)""",
            known=known,
            new=new,
            journaled=journaled,
        )
        _write_journal(transaction, older, new, journaled, loads.mark_of(paths))
        reports = db.table(
            """FROM journaled
               UNION ALL BY NAME SELECT * EXCLUDE (source), 0 AS sequence FROM older
               UNION ALL BY NAME SELECT * EXCLUDE (source), (1::BIGINT << 62) + source AS sequence FROM new""",
            journaled=journaled,
            older=older,
            new=new,
        )
        replaced, changed = _recompute(transaction, known, reports)
        if changed.num_rows:
            _count(outcome, paths, replaced, changed)
    return outcome


def _write_journal(
    transaction: Transaction, older: pa.Table, new: pa.Table, journaled: pa.Table, mark: str | None
) -> None:
    if mark or new["is_row"][0].as_py():
        JOURNAL.append(transaction, Sql("FROM older", older=older), None)
        JOURNAL.append(transaction, Sql("FROM new", new=new), mark)
    elif journaled.num_rows:
        JOURNAL.append(transaction, Sql("FROM new SEMI JOIN journaled USING (id)", new=new, journaled=journaled), None)


def _withdraw(transaction: Transaction, load: str) -> Withdrawn:
    result, steps = Withdrawn(), ceil(JOURNAL.size(transaction) / _STEP_REPORTS)
    removed = JOURNAL.remove(transaction, load)
    for step in range(steps if removed else 0):
        own = db.table("FROM ($removed) WHERE id % $steps = $step", removed=removed, steps=steps, step=step)
        others = _read_journal(transaction, own)
        known = _read_stored(transaction, own, others)
        replaced, changed = _recompute(transaction, known, others)
        gone = db.table("SELECT id FROM replaced ANTI JOIN changed USING (id)", replaced=replaced, changed=changed)
        result.add(Withdrawn(gone.num_rows, known.num_rows - replaced.num_rows, changed.num_rows))
    return result


def _recompute(transaction: Transaction, known: pa.Table, reports: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Stores the runs that the reports make in place of the `known`. Returns the rows that went, and that came."""
    standing = f"({_STANDING})" if reports["is_row"].combine_chunks().true_count else "reports"
    placed = add_instance(Sql(merge_sql(standing), reports=reports), read_registry(transaction))
    runs = db.table(f"SELECT {RUN_COLUMNS} FROM ($placed)", placed=placed)
    replaced, changed = (
        db.table("FROM a EXCEPT FROM b", a=a, b=b) if a and b else a for a, b in ((known, runs), (runs, known))
    )
    if replaced.num_rows or changed.num_rows:
        partitions.replace_runs(transaction, replaced, changed)
    return replaced, changed


def _cut_steps(staged: Staged) -> Iterator[list[Path]]:
    """Yields the files of a few days at a time, so that memory does not grow with the load."""
    step, reports = [], 0
    for path in (path for paths in staged.values() for path in paths):
        step.append(path)
        reports += pq.read_metadata(path).num_rows
        if reports >= _STEP_REPORTS:
            yield step
            step, reports = [], 0
    if step:
        yield step


def _read_journal(transaction: Transaction, reports: pa.Table) -> pa.Table:
    """Returns the journal's reports on the same ids."""
    nothing = Sql(f"SELECT {AS_REPORT}, 0::BIGINT AS sequence FROM $runs", runs=scan(RUNS, []))
    rows = JOURNAL.rows(transaction) if JOURNAL.exists(transaction) else nothing
    sql = f"SELECT {_REPORT_COLUMNS}, is_row, sequence FROM ($rows) SEMI JOIN reports USING (id) WHERE $near"
    return db.table(sql, rows=rows, reports=reports, near=_minted_like(reports))


def _read_stored(transaction: Transaction, reports: pa.Table, journaled: pa.Table) -> pa.Table:
    """Returns the stored runs with the reports' ids, and their retries."""
    sql = f"""
        SELECT {RUN_COLUMNS} FROM $stored WHERE $near AND id IN (
            SELECT id FROM reports
            UNION ALL SELECT {_RETRY_ID} FROM reports WHERE is_row
            UNION ALL SELECT {_RETRY_ID} FROM journaled WHERE is_row
        )"""
    stored = scan(RUNS, transaction.paths(RUNS) + transaction.paths(FRAGMENTS))
    return db.table(sql, stored=stored, reports=reports, journaled=journaled, near=_minted_like(reports))


def _minted_like(reports: pa.Table) -> Sql:
    """Returns a condition that spares reading other days, if all the reports' ids hold their own time."""
    [(all_minted, first, last)] = db.rows(
        "SELECT count(minted) = count(*), min(minted), max(minted) FROM reports", reports=reports
    )
    return Sql("minted BETWEEN $first AND $last" if all_minted else "true", first=first, last=last)


def _count(outcome: Outcome, paths: list[Path], replaced: pa.Table, changed: pa.Table) -> None:
    """Counts a report as new if its run changed, and was not yet known for that time."""
    [(reports, first, last)] = db.rows(
        """
        WITH news AS (
            SELECT count(DISTINCT (new.last_seen, new.state, new.why)) FILTER (
                       old.id IS NULL OR new.first_seen < old.first_seen OR new.last_seen > old.last_seen
                   ) AS reports
            FROM $staged AS new SEMI JOIN changed USING (id) LEFT JOIN replaced AS old USING (id)
            GROUP BY new.id
        )
        SELECT (SELECT sum(greatest(reports, 1)) FROM news), min(first_seen), max(last_seen) FROM changed""",
        staged=scan(RUNS, paths),
        replaced=replaced,
        changed=changed,
    )
    outcome.loaded += max(reports or 0, changed.num_rows)
    outcome.touched.append(Window(first, last + INSTANT))


TARGET = Target(_commit, day_column="last_seen", withdraw=_withdraw, subject="pipelines")
