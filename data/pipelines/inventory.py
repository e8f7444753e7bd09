"""The registry of pipelines, which gives an instance to the runs whose reports name none."""

import pyarrow as pa

from ..core.sql import Sql
from ..store import Snapshot, Transaction, db, loads
from ..store.journal import RowJournal
from ..store.staged import Outcome, Staged, Target, Withdrawn
from ..topology.sites import UNKNOWN
from . import partitions
from .partitions import rebuild_latest
from .schema import AMBIGUOUS, REGISTRY, RUN_COLUMNS, RUNS, scan

_NAME = "project, namespace, pipeline"
_BEGINNING = "TIMESTAMP '1970-01-01'"
JOURNAL = RowJournal("pipeline_registry_journal")
# A later entry replaces those of the same date. It also replaces the moves after that date, which were only inferred.
_IN_FORCE = f"""
    WITH standing AS (
        FROM ($entries) AS old ANTI JOIN ($entries) AS new
            ON new.pipeline = old.pipeline AND (new.project, new.namespace) = (old.project, old.namespace)
            AND new.sequence > old.sequence AND (new.since = old.since OR (NOT old.dated AND new.since < old.since))
    )
    SELECT DISTINCT project, instance, namespace, pipeline,
           -- A move holds from the beginning once the entry that it moved from is withdrawn.
           if(NOT dated AND since = min(since) OVER (PARTITION BY {_NAME}), {_BEGINNING}, since) AS since, dated
    FROM standing"""


def read_registry(snapshot: Snapshot) -> pa.Table:
    return db.table("FROM $entries", entries=scan(REGISTRY, snapshot.paths(REGISTRY)))


def entry_matches(entry: str, run: str) -> str:
    """Returns SQL that tests whether an entry is about a run's pipeline. An unknown label matches any."""
    labels = (
        f"('{UNKNOWN}' IN ({entry}.{name}, {run}.{name}) OR {entry}.{name} = {run}.{name})"
        for name in ("project", "namespace")
    )
    return " AND ".join([f"{entry}.pipeline = {run}.pipeline", *labels])


def add_instance(runs: Sql, registry: pa.Table) -> Sql:
    """Returns the runs with `instance`: their own, else the registry's, else the one given at loading."""
    sql = f"""
        WITH unplaced AS ($runs), in_force AS (
            SELECT run.id, entry.instance,
                   (entry.project != '{UNKNOWN}')::INTEGER + (entry.namespace != '{UNKNOWN}')::INTEGER AS detail
            FROM unplaced AS run JOIN registry AS entry ON {entry_matches("entry", "run")} AND entry.since <= run.start
            WHERE run.own_instance IS NULL
            QUALIFY entry.since = max(entry.since) OVER (PARTITION BY run.id, entry.project, entry.namespace)
        ), registered AS (
            SELECT id, CASE WHEN min(instance) = max(instance) THEN min(instance) END AS only
            FROM (FROM in_force QUALIFY detail = max(detail) OVER (PARTITION BY id)) GROUP BY id
        )
        SELECT unplaced.*, coalesce(
            own_instance, registered.only, given_instance,
            CASE WHEN registered.id IS NULL THEN '{UNKNOWN}' ELSE '{AMBIGUOUS}' END
        ) AS instance
        FROM unplaced LEFT JOIN registered USING (id)"""
    return Sql(sql, runs=runs, registry=registry)


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    old = read_registry(transaction)
    given = db.table(
        f"""SELECT DISTINCT project, instance, namespace, pipeline,
                   coalesce(since, {_BEGINNING}) AS since, since IS NOT NULL AS dated
            FROM {db.parquet("paths")}""",
        paths=staged["all"],
    )
    if not JOURNAL.exists(transaction):
        JOURNAL.append(transaction, Sql("SELECT *, 0 AS source FROM old", old=old), None)
    entries = Sql("SELECT *, 0 AS source FROM dated", dated=_date_entries(transaction, old, given))
    JOURNAL.append(transaction, entries, loads.mark_of(staged["all"]))
    _, news = _recompute(transaction)
    return Outcome(news.num_rows, _notes(news))


def _withdraw(transaction: Transaction, load: str) -> Withdrawn:
    own = JOURNAL.remove(transaction, load)
    if not own:
        return Withdrawn()
    gone, news = _recompute(transaction)
    [(delivered,)] = db.rows(f"SELECT count(DISTINCT ({_NAME}, instance, since)) FROM ($own)", own=own)
    return Withdrawn(gone.num_rows, max(delivered - gone.num_rows, 0), news.num_rows)


def _recompute(transaction: Transaction) -> tuple[pa.Table, pa.Table]:
    """Works out the registry from its journal, and relabels runs. Returns the entries that went, and that came."""
    old = read_registry(transaction)
    new = db.table(_IN_FORCE, entries=JOURNAL.rows(transaction)) if JOURNAL.exists(transaction) else old.slice(0, 0)
    gone, news = (db.table("FROM a EXCEPT FROM b", a=a, b=b) for a, b in ((old, new), (new, old)))
    if gone.num_rows or news.num_rows:
        transaction.replace(REGISTRY, "all", "FROM new", new=new)
        _relabel(transaction, pa.concat_tables([gone, news]))
    return gone, news


def _date_entries(snapshot: Snapshot, old: pa.Table, given: pa.Table) -> pa.Table:
    """Gives each entry its `since`. An undated one that names another instance starts after the known runs."""
    entries = db.table(
        f"""
        WITH current AS (
            SELECT {_NAME}, dated, CASE WHEN dated THEN since ELSE {_BEGINNING} END AS said, max(since) AS since,
                   list(instance ORDER BY instance) AS instances
            FROM (FROM old QUALIFY dated OR since = max(since) OVER (PARTITION BY {_NAME}, dated)) GROUP BY ALL
        ), wanted AS (
            SELECT {_NAME}, dated, since AS said, list(instance ORDER BY instance) AS instances FROM given GROUP BY ALL
        )
        SELECT {_NAME}, dated, wanted.instances, coalesce(current.since, said) AS since,
               -- Settling an ambiguity is a correction.
               NOT dated AND len(current.instances) = 1 AND wanted.instances != current.instances AS is_move
        FROM wanted LEFT JOIN current USING ({_NAME}, dated, said)""",
        old=old,
        given=given,
    )
    runs = scan(RUNS, snapshot.paths(RUNS) if entries["is_move"].combine_chunks().true_count else [])
    return db.table(
        f"""
        SELECT project, unnest(instances) AS instance, namespace, pipeline, greatest(since, (
                   SELECT max(start) + INTERVAL 1 MILLISECOND FROM $runs AS run
                   WHERE is_move AND run.own_instance IS NULL AND {entry_matches("entry", "run")}
               )) AS since, dated
        FROM entries AS entry""",
        entries=entries,
        runs=runs,
    )


def _relabel(transaction: Transaction, changed: pa.Table) -> None:
    """Rewrites the stored runs whose instance the changed entries alter."""
    registry = read_registry(transaction)
    named = """
        SELECT * EXCLUDE (instance), instance AS was FROM $stored
        WHERE own_instance IS NULL AND pipeline IN (SELECT pipeline FROM changed)"""
    for partition in list(transaction.tables.get(RUNS, ())):
        stored = scan(RUNS, transaction.partition_paths(RUNS, partition))
        placed = add_instance(Sql(named, stored=stored, changed=changed), registry)
        moved = db.table(f"SELECT {RUN_COLUMNS} FROM ($placed) WHERE instance != was", placed=placed)
        if moved.num_rows:
            rows = Sql("FROM $stored ANTI JOIN moved USING (id) UNION ALL FROM moved", stored=stored, moved=moved)
            partitions.write_partition(transaction, RUNS, partition, rows)
    rebuild_latest(transaction)


def _notes(news: pa.Table) -> list[str]:
    remarks = {
        f"bool_or(NOT dated AND since > {_BEGINNING})": (
            "moved to another instance, and the runs loaded so far keep the old one; a `since` column sets the date"
        ),
        "count(*) > 1": (
            f"listed under several instances, so such runs show as `{AMBIGUOUS}`; add `namespace`, `project` or `since`"
        ),
    }
    notes = []
    for test, remark in remarks.items():
        if names := db.rows(f"SELECT pipeline FROM news GROUP BY {_NAME}, since HAVING {test} ORDER BY 1", news=news):
            more = f" and {len(names) - 1:,} more" if names[1:] else ""
            notes.append(f"Pipeline {names[0][0]}{more}: {remark}.")
    return notes


TARGET = Target(_commit, withdraw=_withdraw)
