"""Merging reports of runs (log lines, table rows, REST records) into one row a run.

Every stored fact is the least or the greatest that was reported, so repeats and order change nothing.
"""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.clock import INSTANT, Window
from ..core.sql import Sql
from ..store import Transaction, db
from ..store.staged import Outcome, Staged, Target
from ..topology.sites import UNKNOWN
from . import partitions
from .inventory import add_instance, read_registry
from .partitions import update_latest
from .schema import FRAGMENTS, RUN_COLUMNS, RUNS, SINGLE_RUN, STATE_END, STATE_STATUS, UUID, is_final, scan

_STEP_REPORTS = 600_000
_LABELS = ("project", "namespace")
_LEAST = (
    *("run_id", "pipeline", "own_instance", "given_instance", "cluster", "region"),
    *("minted", "requested", "began", "running", "first_seen"),
)
_GREATEST = ("streaming", "last_seen", "state", "why")
_FACTS = ", ".join(("id", *_LABELS, *_LEAST, *_GREATEST))
_MERGED = ", ".join(
    [
        *(f"coalesce(min(nullif({name}, '{UNKNOWN}')), '{UNKNOWN}') AS {name}" for name in _LABELS),
        *(f"min({name}) AS {name}" for name in _LEAST),
        *(f"max({name}) AS {name}" for name in _GREATEST),
    ]
)


def merge_sql(*tables: str) -> str:
    """SQL for the runs that these tables of reports or of stored runs make together, all but their `instance`."""
    return f"""
        WITH merged AS (
            SELECT id, {_MERGED} FROM ({" UNION ALL ".join(f"SELECT {_FACTS} FROM {table}" for table in tables)})
            GROUP BY id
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
        known = _read_stored(transaction, paths)
        runs = add_instance(Sql(merge_sql("known", db.parquet("paths")), paths=paths), read_registry(transaction))
        changed = db.table(f"SELECT {RUN_COLUMNS} FROM ($runs) EXCEPT FROM known", known=known, runs=runs)
        if changed.num_rows:
            replaced = db.table("FROM known SEMI JOIN changed USING (id)", known=known, changed=changed)
            partitions.replace_runs(transaction, replaced, changed)
            update_latest(transaction, replaced, changed)
            _count(outcome, paths, replaced, changed)
    return outcome


def _cut_steps(staged: Staged) -> Iterator[list[Path]]:
    """A few days at a time, so that memory does not grow with the load."""
    step, reports = [], 0
    for path in (path for paths in staged.values() for path in paths):
        step.append(path)
        reports += pq.read_metadata(path).num_rows
        if reports >= _STEP_REPORTS:
            yield step
            step, reports = [], 0
    if step:
        yield step


def _read_stored(transaction: Transaction, paths: list[Path]) -> pa.Table:
    """The stored rows of the runs that are reported. An id that holds its own time spares reading other days."""
    [(all_minted, first, last)] = db.rows(
        f"SELECT count(minted) = count(*), min(minted), max(minted) FROM {db.parquet('paths')}", paths=paths
    )
    stored = scan(RUNS, transaction.paths(RUNS) + transaction.paths(FRAGMENTS))
    sql = f"""
        SELECT {RUN_COLUMNS} FROM $stored
        WHERE {"minted BETWEEN $first AND $last AND" * all_minted} id IN (SELECT id FROM {db.parquet("paths")})"""
    return db.table(sql, stored=stored, paths=paths, first=first, last=last)


def _count(outcome: Outcome, paths: list[Path], replaced: pa.Table, changed: pa.Table) -> None:
    """Reports are not kept, so one counts as new if its run changed and was not yet known for that time."""
    [(loaded, first, last)] = db.rows(
        f"""
        WITH news AS (
            SELECT count(DISTINCT (new.last_seen, new.state, new.why)) FILTER (
                       old.id IS NULL OR new.first_seen < old.first_seen OR new.last_seen > old.last_seen
                   ) AS reports,
                   min(new.first_seen) AS first, max(new.last_seen) AS last
            FROM {db.parquet("paths")} AS new SEMI JOIN changed USING (id) LEFT JOIN replaced AS old USING (id)
            GROUP BY new.id
        )
        SELECT sum(greatest(reports, 1)), min(first), max(last) FROM news""",
        paths=paths,
        replaced=replaced,
        changed=changed,
    )
    outcome.loaded += loaded
    outcome.touched.append(Window(first, last + INSTANT))


TARGET = Target(_commit, day_column="last_seen", subject="pipelines")
