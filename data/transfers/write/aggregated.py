"""Storing and withdrawing rows that were aggregated elsewhere. They are kept by resolution and by their first day.

A row's identity is its period, its two sites and its labels, in any letter case. Of each identity, the rows of the
latest load count, and add up. Those of earlier loads are kept apart, in case the later one is withdrawn.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ...core import units
from ...core.clock import BINS, Bin, Window
from ...core.sql import Sql
from ...rollup.fields import Attribute, scan
from ...store import File, Transaction, db, loads
from ...store.staged import Outcome, Staged, Target, Withdrawn
from ...topology.sites import UNKNOWN
from .. import coverage
from ..claims import LABELS
from ..coverage import IDENTITY, ROW_FIELDS
from ..schema import PERIODS, RESOLUTIONS, SUMS, resolution_sql
from . import rollups

_SUMS = ", ".join(SUMS)
_COLUMNS = f"{IDENTITY}, {_SUMS}, other_cells, label_columns, loads, load_order"
_CROSSES = (
    "its period partly overlaps that of an earlier row of the same link, so the two cannot both be right. "
    "Give both the same time zone, or withdraw the earlier load"
)


@dataclass(frozen=True)
class _Partition:
    """The new files of one resolution and day, and what changed in them, counted in rows."""

    resolution: Bin
    day: str
    current: list[File]
    replaced: list[File]
    counts: tuple[int, ...]

    def put(self, transaction: Transaction) -> list[Window]:
        """Lists the files. Returns the times of the rows that counted before or count now."""
        table = coverage.table(self.resolution)
        touched = [file.span for file in (*transaction.partition(table, self.day), *self.current) if file.span]
        transaction.put(table, self.day, self.current)
        transaction.put(coverage.replaced_table(self.resolution), self.day, self.replaced)
        return touched


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    outcome, replaced = Outcome(), 0
    paths = [path for own in staged.values() for path in own]
    crossing, mark = _find_crossing(transaction, scan(ROW_FIELDS, paths)), loads.mark_of(paths[:1])
    if crossing:
        outcome.refused.append(paths[0].with_name(uuid.uuid4().hex))
        sql = f"""
            SELECT source, $reason AS reason, to_json(struct_pack({IDENTITY}, {_SUMS}))::VARCHAR AS text
            FROM ($rows) SEMI JOIN crossing USING (source, {IDENTITY})"""
        db.write(sql, outcome.refused[0], rows=scan(ROW_FIELDS, paths), crossing=crossing, reason=_CROSSES)
    jobs = [(day, own, crossing, mark) for day, own in staged.items()]
    for partitions in transaction.map(_add_day, jobs, "Storing rows"):
        for partition in partitions:
            outcome.touched += partition.put(transaction)
            outcome.loaded += partition.counts[0]
            replaced += partition.counts[1]
    if replaced:
        outcome.notes.append(
            f"{units.counted(replaced, 'aggregated row')} replaced earlier ones with the same period and labels."
        )
    return outcome


def _find_crossing(transaction: Transaction, new: Sql) -> pa.Table | None:
    """Returns the `source` and identity of each new row whose period partly overlaps an earlier row's."""
    known = transaction.paths(PERIODS)
    stored_periods = f"""UNION SELECT start, "end" FROM {db.parquet("known")}""" if known else ""
    # Few tables have such periods at all, which spares them the comparison link by link.
    periods = db.table(
        f"""
        WITH periods AS (SELECT DISTINCT start, "end" FROM ($new) {stored_periods})
        SELECT DISTINCT unnest([one, other], recursive := true)
        FROM periods AS one JOIN periods AS other
            ON other.start > one.start AND other.start < one."end" WHERE other."end" > one."end\"""",
        new=new,
        known=known,
    )
    if not periods.num_rows:
        return None
    window = Window(*db.rows('SELECT min(start), max("end") FROM periods', periods=periods)[0])
    parts = [Sql(f"SELECT DISTINCT source, {IDENTITY} FROM ($new)", new=new)]
    if paths := [path for bin in RESOLUTIONS for path in transaction.paths(coverage.table(bin), window)]:
        parts.append(Sql(f"SELECT DISTINCT -1, {IDENTITY} FROM ($stored)", stored=scan(ROW_FIELDS, paths)))
    rows = db.table(
        f"""SELECT *, row_number() OVER (ORDER BY source, {IDENTITY}) - 1 AS n
            FROM ($rows) SEMI JOIN periods USING (start, "end") ORDER BY n""",
        rows=Sql.join("UNION ALL", parts),
        periods=periods,
    )
    agree = (f"(lower(a.{name}) = lower(b.{name}) OR '{UNKNOWN}' IN (a.{name}, b.{name}))" for name in LABELS)
    pairs = db.rows(
        f"""
        WITH keyed AS ($keyed)
        SELECT a.n, b.n FROM keyed AS a JOIN keyed AS b USING (src_key, dst_key)
        WHERE a.n > b.n AND a.source >= 0 AND {" AND ".join(agree)} AND a.start < b."end" AND b.start < a."end"
            AND (a.start < b.start AND a."end" < b."end" OR b.start < a.start AND b."end" < a."end")
        ORDER BY ALL""",
        keyed=_with_site_keys(transaction, Sql("FROM rows", rows=rows)),
    )
    refused = set()
    for later, earlier in pairs:
        if earlier not in refused:
            refused.add(later)
    return rows.take(sorted(refused)) if refused else None


def _with_site_keys(transaction: Transaction, rows: Sql) -> Sql:
    """Adds `src_key`, `dst_key` and `identity`, which are the same for every spelling."""
    labels = ", ".join(LABELS)
    return Sql(
        f"""
        SELECT spelled.*, origin.key AS src_key, destination.key AS dst_key,
            hash(lower(concat_ws(chr(31), epoch_ms(start), epoch_ms("end"), src_key, dst_key, {labels}))) AS identity
        FROM ($rows) AS spelled
        JOIN sites AS origin ON origin.name = src JOIN sites AS destination ON destination.name = dst""",
        rows=rows,
        sites=coverage.look_up_sites(transaction, rows),
    )


def _read_versions(transaction: Transaction, resolution: Bin, day: str) -> list[Sql]:
    """Returns queries of all that a partition's loads gave, with `was_current` on the rows that count."""
    current = transaction.partition_paths(coverage.table(resolution), day)
    replaced = transaction.partition_paths(coverage.replaced_table(resolution), day)
    # Format 1 has no `load_order`, only the `version` of the store in which a row was replaced.
    fields, order = (*ROW_FIELDS, Attribute("version", type="BIGINT")), "coalesce(load_order, version - 2 ** 40, 0)"
    sql = f"SELECT {_COLUMNS}, $is_current AS was_current, false AS is_new FROM ($rows)"
    versions = [
        Sql(
            sql,
            rows=Sql(f"SELECT * REPLACE ({order}::BIGINT AS load_order) FROM ($all)", all=scan(fields, paths)),
            is_current=paths is current,
        )
        for paths in (current, replaced)
        if paths
    ]
    for version in versions:
        transaction.verify_inputs(version)
    return versions


def _add_day(
    transaction: Transaction, day: str, paths: list[Path], crossing: pa.Table | None, mark: str | None
) -> list[_Partition]:
    new = scan(ROW_FIELDS, paths)
    if crossing:
        new = Sql(f"FROM ($new) ANTI JOIN crossing USING (source, {IDENTITY})", new=new, crossing=crossing)
    partitions = []
    for (name,) in db.rows(f"SELECT DISTINCT {resolution_sql()} FROM ($new)", new=new):
        # Cells of columns that are not read can hold anything, so only their hash is kept.
        own = Sql(
            f"""SELECT {IDENTITY}, {_SUMS}, md5_number_lower(other_cells::VARCHAR) AS other_cells, label_columns, loads,
                       $version::BIGINT AS load_order, false AS was_current, true AS is_new
                FROM ($new) WHERE {resolution_sql()} = $name""",
            new=new,
            name=name,
            version=transaction.version,
        )
        rows = Sql.join("UNION ALL", [own, *_read_versions(transaction, BINS[name], day)])
        versions = db.table(
            _ADDED,
            rows=_with_site_keys(transaction, rows),
            mark=mark,
            version=transaction.version,
            max_loads=loads.MAX_LOADS,
        )
        partitions.append(_write(transaction, BINS[name], day, versions, _ADDED_COUNTS))
    return partitions


def _sums_sql(condition: str) -> str:
    """Returns SQL for the sums of the rows that meet a condition, as one value, or NULL if there are none."""
    return (
        f"CASE WHEN bool_or({condition}) THEN [{', '.join(f'sum({name}) FILTER ({condition})' for name in SUMS)}] END"
    )


_ADDED = f"""
    WITH given AS MATERIALIZED (
        $rows
    ), repeated AS (  -- Most identities have one row, and need none of the sorting below.
        SELECT identity FROM given GROUP BY identity HAVING count(*) > 1
    ), ordered AS (  -- A long load is committed in steps, and an interrupted one is run again.
        SELECT *, is_new OR coalesce(loads = $mark::VARCHAR AND load_order > 0, false) AS is_own,
            if(is_own AND bool_or(is_new) OVER (PARTITION BY identity), $version, load_order) AS new_order
        FROM given SEMI JOIN repeated USING (identity)
    ), parts AS (  -- Rows that are equal in every column are repeats.
        SELECT * REPLACE (new_order AS load_order) FROM ordered
        QUALIFY new_order <= 0 OR row_number() OVER (
            PARTITION BY identity, new_order, lower(src), lower(dst), {_SUMS}, other_cells ORDER BY is_new, {IDENTITY}
        ) = 1
    ), aged AS (  -- A table that is loaded every day must not pile up. After many loads, a version stays for good.
        SELECT * REPLACE (if(age > $max_loads, NULL, loads) AS loads)
        FROM (SELECT *, dense_rank() OVER (PARTITION BY identity ORDER BY load_order DESC) AS age FROM parts)
    )
    -- No withdrawal can bring back what is older than such a version. The first tells which rows came together.
    SELECT *, true AS is_repeated, age = 1 AS is_current,
        age = max(age) OVER history OR coalesce(age <= min(age) FILTER (loads IS NULL) OVER history, true) AS is_kept
    FROM aged WINDOW history AS (PARTITION BY identity)
    UNION ALL BY NAME
    SELECT *, false AS is_repeated, true AS is_current, true AS is_kept
    FROM given ANTI JOIN repeated USING (identity)"""
# The rows that were loaded, and the identities whose earlier sums they replaced.
_ADDED_COUNTS = f"""
    SELECT coalesce(sum(given), 0) + (SELECT count(*) FROM versions WHERE is_new AND NOT is_repeated),
           count(*) FILTER (had_other)
    FROM (
        SELECT greatest(count(*) FILTER (is_new), 1) AS given, bool_or(was_current AND NOT is_current) AS had_other
        FROM versions WHERE is_repeated GROUP BY identity
        HAVING bool_or(is_own AND is_current) AND {_sums_sql("is_current")} IS DISTINCT FROM {_sums_sql("was_current")}
    )"""
_WITHDRAWN = """
    SELECT * REPLACE (replace(loads, $mark, '') AS loads),
        coalesce(contains(loads, $mark), false) AS is_own, replace(loads, $mark, '') IS DISTINCT FROM '' AS is_kept,
        is_kept AND load_order = max(load_order) FILTER (is_kept) OVER (PARTITION BY identity) AS is_current
    FROM ($rows)"""
# The rows that were removed, those that another load gave too, and the rows of other loads that count again.
_WITHDRAWN_COUNTS = f"""
    SELECT coalesce(sum(own) FILTER (differs), 0), coalesce(sum(own) FILTER (NOT differs), 0),
           coalesce(sum(restored) FILTER (differs), 0)
    FROM (
        SELECT count(*) FILTER (is_own AND was_current) AS own,
               count(*) FILTER (is_current AND NOT was_current) AS restored,
               {_sums_sql("is_current")} IS DISTINCT FROM {_sums_sql("was_current")} AS differs
        FROM versions GROUP BY identity
    )"""


def _write(transaction: Transaction, resolution: Bin, day: str, versions: pa.Table, counts_sql: str) -> _Partition:
    def write(table: str, chosen: pc.Expression) -> list[File]:
        rows = versions.filter(pc.field("is_kept") & chosen)
        sql = Sql(f"SELECT {_COLUMNS} FROM chosen ORDER BY start, src, dst", chosen=rows)
        return transaction.write(table, day, sql, coverage.SPAN) if rows.num_rows else []

    current = write(coverage.table(resolution), pc.field("is_current"))
    replaced = write(coverage.replaced_table(resolution), ~pc.field("is_current"))
    return _Partition(resolution, day, current, replaced, db.rows(counts_sql, versions=versions)[0])


def withdraw(transaction: Transaction, load: str) -> Withdrawn:
    """Takes out a load's rows, and brings back those that they replaced."""
    result = Withdrawn()
    jobs = [
        (bin, day, loads.mark(load)) for bin in RESOLUTIONS for day in transaction.tables.get(coverage.table(bin), ())
    ]
    for partition in filter(None, transaction.map(_withdraw_day, jobs, "Withdrawing rows")):
        removed, shared, restored = partition.counts
        result.add(Withdrawn(removed, shared, restored, partition.put(transaction)))
    result.touched += refresh(transaction, rows=result.touched)[0]
    return result


def _withdraw_day(transaction: Transaction, resolution: Bin, day: str, mark: str) -> _Partition | None:
    rows = Sql.join("UNION ALL", _read_versions(transaction, resolution, day))
    if not db.rows("SELECT 1 FROM ($rows) WHERE contains(loads, $mark) LIMIT 1", rows=rows, mark=mark):
        return None
    versions = db.table(_WITHDRAWN, rows=_with_site_keys(transaction, rows), mark=mark)
    return _write(transaction, resolution, day, versions, _WITHDRAWN_COUNTS)


def refresh(
    transaction: Transaction, rows: Sequence[Window] = (), records: Sequence[Window] = ()
) -> tuple[list[Window], list[str]]:
    """Brings residuals and their rollups up to date for the times at which rows or records changed.

    Returns the periods whose residuals changed, and notes for the user.
    """
    changed, notes = coverage.review(transaction, [*rows, *records])
    if rows or changed:
        rollups.refresh(transaction, imported=[*rows, *changed])
    return changed, notes


def _finish(transaction: Transaction, outcome: Outcome) -> list[str]:
    reduced, notes = refresh(transaction, rows=outcome.touched)
    outcome.ended += outcome.touched + reduced
    return notes


TARGET = Target(_commit, day_column="start", finish=_finish, withdraw=withdraw, subject="transfers")
