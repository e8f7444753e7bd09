"""Writing the partitions of runs, and each day's sums."""

import uuid
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..store import Transaction, db
from . import latest
from .layout import DAYS, FRAGMENTS, KEY, OPEN, RUN_COLUMNS, RUNS, partition_paths, scan

_ALL = "all"
_HOME = f"CASE WHEN status IS NULL THEN '{_ALL}' ELSE coalesce(until::DATE::VARCHAR, '{OPEN}') END"
# Streaming runs last for weeks, and a run of which only the last line is known has no length.
TIMED = "CASE WHEN status = 'SUCCEEDED' AND NOT streaming AND duration > 0 THEN duration END"


def exchange(transaction: Transaction, old: pa.Table, new: pa.Table, scratch: Path) -> None:
    """Puts new rows in the place of the old rows of the same runs."""
    homes = db.rows(f"SELECT {_HOME} FROM old UNION SELECT {_HOME} FROM new", old=old, new=new)
    new = db.table(f"SELECT *, {_HOME} AS home FROM new", new=new)
    for (home,) in homes:
        table = FRAGMENTS if home == _ALL else RUNS
        stored = partition_paths(transaction, table, home)
        rows = f"""
            FROM {scan(RUNS, "stored", stored)} ANTI JOIN old USING (id)
            UNION ALL SELECT {RUN_COLUMNS} FROM new WHERE home = $home"""
        write(transaction, table, home, rows, scratch, stored=stored, old=old, new=new, home=home)


def write(transaction: Transaction, table: str, partition: str, rows: str, scratch: Path, **values: Any) -> None:
    # In this order and in small groups, a list of failures or of one pipeline reads little of each day.
    draft = scratch / f"{uuid.uuid4().hex}.parquet"
    ordered = f"FROM ({rows}) ORDER BY status = 'SUCCEEDED', pipeline, start, id"
    count = db.write(ordered, draft, "ROW_GROUP_SIZE 8192", **values)
    span = ("start", "coalesce(until, last_seen)")
    files = [transaction.adopt(table, partition, draft, span)] if count else []
    transaction.put(table, partition, files)
    if table == RUNS and partition != OPEN:
        sum_day(transaction, partition)


def sum_day(transaction: Transaction, day: str) -> None:
    paths = partition_paths(transaction, RUNS, day)
    sums = f"""
        SELECT {KEY}, cluster_group, status, date_trunc('day', until)::TIMESTAMP AS until,
               count(*) AS runs, count({TIMED}) AS timed, sum(round({TIMED} * 1000))::BIGINT AS milliseconds,
               max({TIMED}) AS longest
        FROM {scan(RUNS, "paths", paths)} GROUP BY ALL"""
    transaction.replace(DAYS, day, sums, paths=paths)


def rebuild(transaction: Transaction) -> None:
    """Remakes all that is worked out from the runs."""
    transaction.drop(DAYS)
    for day in transaction.tables.get(RUNS, {}).keys() - {OPEN}:
        sum_day(transaction, day)
    latest.rebuild(transaction)
