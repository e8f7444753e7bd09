"""What it takes to bring a store of format 1 up to format 2, and to compute everything derived again."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ..core.clock import DAY, HOUR
from ..core.sql import Sql
from ..feeds import format1, format1_catalogues
from ..feeds.privacy import scrub
from ..ingest import history, rejects
from ..ingest.derived import update_derived
from ..rollup.fields import scan
from ..rollup.spec import partition_name
from ..store import File, Snapshot, Transaction, db
from ..store.migrations import Step
from ..store.staged import GROUP_ROWS
from ..transfers import coverage
from ..transfers.schema import (
    ERROR_COUNTS,
    IMPORTED,
    LABELS,
    RAW,
    RECORD,
    RECORD_SUMS,
    REPLACED,
    RESOLUTIONS,
    SUMS,
    SUPERSEDED_VERSIONS,
)
from ..transfers.write import frozen, records, rollups

_FORMAT_1_ERRORS = "transfers/error_rollups/10m"
_CAUSE = {"why": f"CASE WHEN why IS NOT NULL THEN struct_pack(weight := why.weight, text := {scrub('why.text')}) END"}
# The other tables that may hold what is no longer stored, by the start of their names, and the new values.
_CLEANING: dict[str, Mapping[str, str]] = {
    f"{IMPORTED}/": format1.AGGREGATED_ROWS,
    f"{REPLACED}/": format1.AGGREGATED_ROWS,
    "downtimes": {"description": scrub("description")},
    **format1_catalogues.CLEANING,
    "runs": _CAUSE,
    "run_fragments": _CAUSE,
    "pipelines": {"cause": scrub("cause")},
}


def plan_steps(snapshot: Snapshot) -> dict[str, Step]:
    """Returns the steps from format 1. The first only frees space, so that it succeeds on a nearly full disk."""
    pruned = (partition_name(DAY, day.start) for span in frozen.list_spans(snapshot) for day in DAY.cut(span))
    days = sorted({*snapshot.tables.get(RAW, ()), *pruned})
    return {
        "Dropping the old rollups": _drop_rollups,
        "Cleaning rejected records": rejects.migrate_rejects,
        "Cleaning the list of loads": history.migrate_history,
        "Dropping repeated rows": _drop_repeated_rows,
        "Cleaning the other tables": _clean_tables,
        "Marking the rows of loads": partial(history.attribute_sole_loads, tables=format1_catalogues.JOURNALING),
        "Correcting replicas on tape": format1_catalogues.take_tape_off_disk,
        **{f"Rewriting {day}": partial(_rewrite_day, day) for day in days},
        "Rebuilding": rebuild,
    }


def rebuild(transaction: Transaction) -> None:
    """Computes again all that follows from the stored transfers: matches, rollups and incidents."""
    records.rebuild(transaction)
    update_derived(transaction, transaction, None)


def _drop_rollups(transaction: Transaction) -> None:
    for day, files in transaction.tables.get(_FORMAT_1_ERRORS, {}).items():
        transaction.put(ERROR_COUNTS.base, day, files)
    for table in (RECORD_SUMS.base, ERROR_COUNTS.base):
        transaction.put(table, "recent", ())  # the sums of records that were never pruned
    rollups.clear(transaction)


def _drop_repeated_rows(transaction: Transaction) -> None:
    """Drops one of two aggregated rows of a load that differ only in letter case. Format 1 kept both."""
    texts = ("src", "dst", *LABELS)
    same = ", ".join(("start", '"end"', *(f"lower({name})" for name in texts), *SUMS, "loads"))
    sql = f"FROM ($rows) QUALIFY row_number() OVER (PARTITION BY {same} ORDER BY {', '.join(texts)}) = 1"
    for table in map(coverage.table, RESOLUTIONS):
        for day in list(transaction.tables.get(table, ())):
            rows = scan((), transaction.partition_paths(table, day))
            kept = Sql(sql, rows=rows)
            if db.rows("(FROM ($rows)) EXCEPT (FROM ($kept)) LIMIT 1", rows=rows, kept=kept):
                transaction.replace(table, day, kept, coverage.SPAN)


def _clean_tables(transaction: Transaction) -> None:
    """Rewrites only the files in which a value changes, which are few."""
    for table, partitions in list(transaction.tables.items()):
        changes = next((changes for start, changes in _CLEANING.items() if table.startswith(start)), {})
        differs = " OR ".join(f"{name} IS DISTINCT FROM ({sql})" for name, sql in changes.items())
        for name, files in list(partitions.items()) if changes else ():
            cleaned = []
            for file in files:
                rows = scan((), [transaction.path(file)])
                is_clean = not db.rows(f"SELECT 1 FROM ($rows) WHERE {differs} LIMIT 1", rows=rows)
                cleaned += [file] if is_clean else _write(transaction, table, name, file, _replace(rows, changes))
            transaction.put(table, name, cleaned)


def _rewrite_day(day: str, transaction: Transaction) -> None:
    """Cleans a day's records or, if it was pruned, its frozen sums, and gives them the fields that they lack."""
    of_records = format1.RECORDS | format1.ADDED_TO_RECORDS | {"migrated": "true"}
    of_sums = format1.LABELS | format1.ENDPOINTS
    for table, fields, changes in (
        (RAW, RECORD, of_records),
        (SUPERSEDED_VERSIONS, RECORD, of_records),
        (RECORD_SUMS.base, RECORD_SUMS.fields, of_sums),
        (ERROR_COUNTS.base, ERROR_COUNTS.fields, of_sums | format1.ERRORS),
    ):
        files = []
        for file in transaction.partition(table, day):
            rows = _replace(scan(fields, [transaction.path(file)]), changes)
            files += _write(
                transaction, table, day, file, _mark_superseded(rows) if table == RECORD_SUMS.base else rows
            )
        transaction.put(table, day, files)
    # Records that format 1 told apart may now have one identity, so they are added again like new ones.
    if files := list(transaction.partition(RAW, day)):
        transaction.put(RAW, day, ())
        records.add(transaction, {day: files}, None)


def _replace(rows: Sql, changes: Mapping[str, str]) -> Sql:
    replaced = ", ".join(f"{sql} AS {name}" for name, sql in changes.items())
    return Sql(f"SELECT * REPLACE ({replaced}) FROM ($rows)", rows=rows)


def _write(transaction: Transaction, table: str, partition: str, old: File, rows: Sql) -> list[File]:
    options = f"ROW_GROUP_SIZE {GROUP_ROWS}" if table == RAW else ""
    return [replace(file, span=old.span) for file in transaction.write(table, partition, rows, None, options)]


def _mark_superseded(sums: Sql) -> Sql:
    """Marks the sums of a pruned day that another feed reported too. Without records, no single copy can be matched.

    This is the rule by which format 1 was read, so those days keep their figures. EOS's third-party copies are
    superseded on a day when FTS reports their VO. XRootD's closes at an EOS server are superseded in each hour in
    which the instance's own log has at least half as many bytes.
    """
    return Sql(
        f"""
        WITH sums AS (
            SELECT *, {HOUR.floor_sql("time")} AS hour, if(activity = 'read', src_endpoint, dst_endpoint) AS server
            FROM ($sums)
        ), fts AS (
            SELECT list(DISTINCT vo) AS vos FROM sums WHERE technology = 'fts'
        ), logged AS (
            SELECT instance, server FROM sums WHERE technology = 'eos' AND bytes > 0
        ), overlapping AS (
            SELECT instance, hour FROM sums SEMI JOIN logged USING (instance, server) GROUP BY ALL
            HAVING 2 * sum(bytes) FILTER (technology = 'eos') >= sum(bytes) FILTER (technology = 'xrootd')
        )
        SELECT * EXCLUDE (hour, server, vos) REPLACE (CASE
            WHEN technology = 'eos' AND activity = 'tpc'
                 AND (vo IN vos OR 'unknown' IN vos OR vo = 'unknown' AND vos IS NOT NULL) THEN 'fts'
            WHEN technology = 'xrootd' AND (instance, hour) IN (SELECT (instance, hour) FROM overlapping)
                 AND (instance, server) IN (SELECT (instance, server) FROM logged) THEN 'eos'
            ELSE '' END AS superseded_by)
        FROM sums, fts ORDER BY time""",
        sums=sums,
    )
