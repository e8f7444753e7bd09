"""Each pipeline's latest finished runs, which say whether it is failing and how long it usually takes."""

import pyarrow as pa

from ..store import Transaction, db
from .layout import CAUSE, KEY, LATEST, RUNS, scan

KEPT = 20
_ENOUGH_SUCCESSES = 5

_RUN = "struct_pack(until, id, status, start, duration)"
_TIMES = "[run.duration FOR run IN recent IF run.status = 'SUCCEEDED' AND run.duration > 0]"
USUAL = f"CASE WHEN NOT streaming AND len({_TIMES}) >= {_ENOUGH_SUCCESSES} THEN list_median({_TIMES}) END"


def _summed(runs: str) -> str:
    """`runs` has the labels, `run`, `streaming` and `cause`."""
    return f"""
        SELECT *, {USUAL} AS usual FROM (
            SELECT {KEY}, arg_max(streaming, (run.until, run.id)) AS streaming, max(run, {KEPT}) AS recent,
                   arg_max_null(cause, (run.until, run.id)) AS cause
            FROM ({runs}) GROUP BY ALL
        )"""


def _finished(runs: str) -> str:
    return f"SELECT {KEY}, {_RUN} AS run, streaming, {CAUSE} AS cause FROM {runs} WHERE until IS NOT NULL"


def update(transaction: Transaction, old: pa.Table, new: pa.Table) -> None:
    """New runs join their pipelines' lists. A pipeline whose listed run was changed is worked out again."""
    if new["until"].null_count == new.num_rows:
        return
    stored = transaction.paths(LATEST)
    values = {
        "stored": stored,
        # Runs that read the same here, as when a late line only adds a detail, change nothing.
        "gone": db.table(f"{_finished('old')} EXCEPT {_finished('new')}", old=old, new=new),
        "come": db.table(f"{_finished('new')} EXCEPT {_finished('old')}", old=old, new=new),
    }
    before = scan(LATEST, "stored", stored)
    lists = db.table(
        _summed(f"""
            SELECT {KEY}, run, streaming, CASE WHEN run.id = newest THEN cause END AS cause
            FROM (SELECT *, unnest(recent) AS run, recent[1].id AS newest
                  FROM {before} SEMI JOIN (FROM gone UNION ALL FROM come) USING ({KEY}))
            WHERE run.id NOT IN (SELECT run.id FROM gone)
            UNION ALL FROM come"""),
        **values,
    )
    # An older run may have to move up: into a full list, or to the top, where its cause is needed.
    doubtful = db.table(
        f"""
        SELECT {KEY} FROM {before} AS was SEMI JOIN gone USING ({KEY}) LEFT JOIN lists USING ({KEY})
        WHERE (len(was.recent) = {KEPT} AND coalesce(lists.recent[{KEPT}] < was.recent[{KEPT}], true))
           OR lists.recent[1].id IN [run.id FOR run IN was.recent[2:] IF run.status != 'SUCCEEDED']""",
        lists=lists,
        **values,
    )
    runs = transaction.paths(RUNS) if doubtful.num_rows else []
    again = _summed(_finished(f"{scan(RUNS, 'runs', runs)} SEMI JOIN doubtful USING ({KEY})"))
    sql = f"""
        FROM {before} ANTI JOIN lists USING ({KEY}) ANTI JOIN gone USING ({KEY})
        UNION ALL FROM lists ANTI JOIN doubtful USING ({KEY})
        UNION ALL {again}"""
    transaction.replace(LATEST, "all", sql, lists=lists, doubtful=doubtful, runs=runs, **values)


def rebuild(transaction: Transaction) -> None:
    runs = transaction.paths(RUNS)
    transaction.replace(LATEST, "all", _summed(_finished(scan(RUNS, "runs", runs))), runs=runs)
