"""The registry of pipelines, which gives an instance to the runs whose reports name none."""

import pyarrow as pa

from ..core.sql import Sql
from ..store import Snapshot, Transaction, db
from ..store.staged import Outcome, Staged, Target
from ..topology.sites import UNKNOWN
from . import partitions
from .partitions import rebuild_latest
from .schema import AMBIGUOUS, REGISTRY, RUN_COLUMNS, RUNS, scan

_NAME = "project, namespace, pipeline"
_BEGINNING = "TIMESTAMP '1970-01-01'"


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
    news = _changed_entries(transaction, old, given)
    if not news.num_rows:
        return Outcome()
    # A dated entry is the user's own word, so it also replaces the later moves that were only inferred.
    sql = """
        FROM old WHERE NOT EXISTS (
            FROM news WHERE (news.project, news.namespace, news.pipeline) = (old.project, old.namespace, old.pipeline)
                AND (news.since = old.since OR (news.dated AND NOT old.dated AND news.since < old.since))
        )
        UNION ALL FROM news"""
    transaction.replace(REGISTRY, "all", sql, old=old, news=news)
    _relabel(transaction, news)
    return Outcome(news.num_rows, _notes(news))


def _changed_entries(snapshot: Snapshot, old: pa.Table, given: pa.Table) -> pa.Table:
    """Returns the given entries that differ from the stored. An undated change starts after the known runs."""
    differences = db.table(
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
               NOT dated AND len(current.instances) = 1 AS is_move
        FROM wanted LEFT JOIN current USING ({_NAME}, dated, said)
        WHERE wanted.instances IS DISTINCT FROM current.instances""",
        old=old,
        given=given,
    )
    runs = scan(RUNS, snapshot.paths(RUNS) if differences["is_move"].combine_chunks().true_count else [])
    return db.table(
        f"""
        SELECT project, unnest(instances) AS instance, namespace, pipeline, greatest(since, (
                   SELECT max(start) + INTERVAL 1 MILLISECOND FROM $runs AS run
                   WHERE is_move AND run.own_instance IS NULL AND {entry_matches("entry", "run")}
               )) AS since, dated
        FROM differences AS entry""",
        differences=differences,
        runs=runs,
    )


def _relabel(transaction: Transaction, news: pa.Table) -> None:
    """Rewrites the stored runs whose instance the changed entries alter."""
    registry = read_registry(transaction)
    named = """
        SELECT * EXCLUDE (instance), instance AS was FROM $stored
        WHERE own_instance IS NULL AND pipeline IN (SELECT pipeline FROM news)"""
    for partition in list(transaction.tables.get(RUNS, ())):
        stored = scan(RUNS, transaction.partition_paths(RUNS, partition))
        placed = add_instance(Sql(named, stored=stored, news=news), registry)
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


TARGET = Target(_commit)
