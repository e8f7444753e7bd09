"""Writes the partitions of runs, and keeps the tables derived from them in step.

Those are each day's sums, and each pipeline's latest runs, which say whether it is failing and how long it takes.
"""

import pyarrow as pa

from ..core.sql import Sql
from ..store import Transaction, db
from .schema import CAUSE, DAYS, FRAGMENTS, KEY, LATEST, OPEN, RUN_COLUMNS, RUNS, scan

_ALL = "all"
_PARTITION = f"CASE WHEN status IS NULL THEN '{_ALL}' ELSE coalesce(until::DATE::VARCHAR, '{OPEN}') END"
# Streaming runs last for weeks, and a run of which only the last line is known has no length.
TIMED_DURATION = "CASE WHEN status = 'SUCCEEDED' AND NOT streaming AND duration > 0 THEN duration END"


def replace_runs(transaction: Transaction, old: pa.Table, new: pa.Table) -> None:
    """Removes the stored rows `old` and adds `new`, rewriting each partition that either touches."""
    homes = db.rows(f"SELECT {_PARTITION} FROM old UNION SELECT {_PARTITION} FROM new", old=old, new=new)
    new = db.table(f"SELECT *, {_PARTITION} AS home FROM new", new=new)
    for (home,) in homes:
        table = FRAGMENTS if home == _ALL else RUNS
        stored = scan(RUNS, transaction.partition_paths(table, home))
        rows = f"FROM $stored ANTI JOIN old USING (id) UNION ALL SELECT {RUN_COLUMNS} FROM new WHERE home = $home"
        write_partition(transaction, table, home, Sql(rows, stored=stored, old=old, new=new, home=home))
    _update_latest(transaction, old, new)


def write_partition(transaction: Transaction, table: str, partition: str, rows: Sql) -> None:
    """Replaces one partition with a query's rows, and sums it again if it is a day's."""
    # In this order and in small groups, a list of failures or of one pipeline reads little of each day.
    ordered = Sql("FROM ($rows) ORDER BY status = 'SUCCEEDED', pipeline, start, id", rows=rows)
    span = ("start", "coalesce(until, last_seen)")
    transaction.put(table, partition, transaction.write(table, partition, ordered, span, "ROW_GROUP_SIZE 8192"))
    if table == RUNS and partition != OPEN:
        _sum_day(transaction, partition)


def _sum_day(transaction: Transaction, day: str) -> None:
    sums = f"""
        SELECT {KEY}, cluster_group, status, date_trunc('day', until)::TIMESTAMP AS until,
               count(*) AS runs, count({TIMED_DURATION}) AS timed,
               sum(round({TIMED_DURATION} * 1000))::BIGINT AS milliseconds, max({TIMED_DURATION}) AS longest
        FROM $runs GROUP BY ALL"""
    transaction.replace(DAYS, day, sums, runs=scan(RUNS, transaction.partition_paths(RUNS, day)))


def rebuild(transaction: Transaction) -> None:
    """Recomputes the tables that are derived from the runs."""
    transaction.drop(DAYS)
    for day in transaction.tables.get(RUNS, {}).keys() - {OPEN}:
        _sum_day(transaction, day)
    rebuild_latest(transaction)


RECENT_RUNS = 20  # as many as fit a pipeline's strip on the page
_MIN_SUCCESSES = 5  # the median of fewer durations says little about the next

_RUN = "struct_pack(until, id, status, start, duration)"
_TIMES = "[run.duration FOR run IN recent IF run.status = 'SUCCEEDED' AND run.duration > 0]"
USUAL_DURATION = f"CASE WHEN NOT streaming AND len({_TIMES}) >= {_MIN_SUCCESSES} THEN list_median({_TIMES}) END"


def _latest_sql(runs: str) -> str:
    """Returns SQL for rows of LATEST. `runs` has the labels, `run`, `streaming` and `cause`."""
    return f"""
        SELECT *, {USUAL_DURATION} AS usual FROM (
            SELECT {KEY}, arg_max(streaming, (run.until, run.id)) AS streaming, max(run, {RECENT_RUNS}) AS recent,
                   arg_max_null(cause, (run.until, run.id)) AS cause
            FROM ({runs}) GROUP BY ALL
        )"""


def _finished_sql(runs: str) -> str:
    return f"SELECT {KEY}, {_RUN} AS run, streaming, {CAUSE} AS cause FROM {runs} WHERE until IS NOT NULL"


def _update_latest(transaction: Transaction, old: pa.Table, new: pa.Table) -> None:
    """Merges changed runs into their pipelines' lists, reading all runs only where a list may have a gap."""
    if all(runs["until"].null_count == runs.num_rows for runs in (old, new)):
        return
    values = {
        "before": scan(LATEST, transaction.paths(LATEST)),
        # Runs that read the same here, as when a late line only adds a detail, change nothing.
        "gone": db.table(f"{_finished_sql('old')} EXCEPT {_finished_sql('new')}", old=old, new=new),
        "come": db.table(f"{_finished_sql('new')} EXCEPT {_finished_sql('old')}", old=old, new=new),
    }
    lists = db.table(
        _latest_sql(f"""
            SELECT {KEY}, run, streaming, CASE WHEN run.id = newest THEN cause END AS cause
            FROM (SELECT *, unnest(recent) AS run, recent[1].id AS newest
                  FROM $before SEMI JOIN (FROM gone UNION ALL FROM come) USING ({KEY}))
            WHERE run.id NOT IN (SELECT run.id FROM gone)
            UNION ALL FROM come"""),
        **values,
    )
    # An older run may have to move up: into a full list, or to the top, where its cause is needed.
    doubtful = db.table(
        f"""
        SELECT {KEY} FROM $before AS was SEMI JOIN gone USING ({KEY}) LEFT JOIN lists USING ({KEY})
        WHERE (len(was.recent) = {RECENT_RUNS}
               AND coalesce(lists.recent[{RECENT_RUNS}] < was.recent[{RECENT_RUNS}], true))
           OR lists.recent[1].id IN [run.id FOR run IN was.recent[2:] IF run.status != 'SUCCEEDED']""",
        lists=lists,
        **values,
    )
    runs = scan(RUNS, transaction.paths(RUNS) if doubtful.num_rows else [])
    again = _latest_sql(_finished_sql(f"$runs SEMI JOIN doubtful USING ({KEY})"))
    sql = f"""
        FROM $before ANTI JOIN lists USING ({KEY}) ANTI JOIN gone USING ({KEY})
        UNION ALL FROM lists ANTI JOIN doubtful USING ({KEY})
        UNION ALL {again}"""
    transaction.replace(LATEST, "all", sql, lists=lists, doubtful=doubtful, runs=runs, **values)


def rebuild_latest(transaction: Transaction) -> None:
    transaction.replace(LATEST, "all", _latest_sql(_finished_sql("$runs")), runs=scan(RUNS, transaction.paths(RUNS)))
