"""Rows that were aggregated elsewhere, kept by their grain and the day on which they start.

A row that a later import replaces is kept apart, in case that import is withdrawn.
"""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ...core.clock import BINS, Bin
from ...store import File, Transaction, db, loads
from ...store.staged import Outcome, Staged, Target
from .. import coverage
from ..schema import LABELS, REPLACED, SUMS, grain_sql
from . import records, rollups

_IDENTITY = f'start, "end", src, dst, {", ".join(LABELS)}'
_SUMS = ", ".join(SUMS)


def replaced_table(grain: Bin) -> str:
    return f"{REPLACED}/{grain.name}"


@dataclass(frozen=True)
class _Merged:
    grain: Bin
    loaded: int
    replaced: int
    current: list[File]  # none if nothing changed
    former: list[File]


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    outcome, replaced, days = Outcome(), 0, set()
    mark = loads.mark_of(next(iter(staged.values())))
    results = transaction.map(_merge_day, [(day, paths, mark) for day, paths in staged.items()], "Storing rows")
    for day, merges in zip(staged, results, strict=True):
        for merged in merges:
            if merged.current:
                transaction.put(coverage.table(merged.grain), day, merged.current)
                transaction.append(replaced_table(merged.grain), day, merged.former)
            if merged.loaded:
                days.add(day)
                outcome.loaded += merged.loaded
                outcome.touched += [file.span for file in merged.current if file.span]
                replaced += merged.replaced
    coverage.note_periods(transaction, days)
    if replaced:
        outcome.notes.append(f"{replaced:,} aggregated rows replaced earlier ones with the same period and labels.")
    return outcome


def _merge_day(transaction: Transaction, day: str, paths: list[Path], mark: str | None) -> list[_Merged]:
    grains = db.rows(f"SELECT DISTINCT {grain_sql()} FROM {db.parquet('paths')}", paths=paths)
    return [_merge(transaction, BINS[grain], day, paths, mark) for (grain,) in grains]


def _merge(transaction: Transaction, grain: Bin, day: str, paths: list[Path], mark: str | None) -> _Merged:
    table = coverage.table(grain)
    old = transaction.partition_paths(table, day)
    values = {"versions": _versions(grain, paths, old), "mark": mark, "version": transaction.version}
    [(loaded, replaced, remarked)] = db.rows(
        f"""SELECT coalesce(sum(rows) FILTER (same IS NOT TRUE), 0), count(*) FILTER (NOT same),
                   count(*) FILTER (confirmed AND {loads.with_mark("loads")} IS DISTINCT FROM loads)
            FROM versions""",
        **values,
    )
    if not (loaded or remarked):
        return _Merged(grain, 0, 0, [], [])
    current = f"""
        SELECT {_IDENTITY}, {_SUMS}, if(confirmed, {loads.with_mark("loads")}, loads) AS loads
        FROM versions WHERE is_current"""
    former = f"""
        SELECT {_IDENTITY}, {_SUMS}, loads, $version::BIGINT AS version
        FROM versions WHERE source < 0 AND NOT is_current"""
    return _Merged(
        grain,
        loaded,
        replaced,
        transaction.write(table, day, current, coverage.SPAN, **values),
        transaction.write(replaced_table(grain), day, former, coverage.SPAN, **values) if replaced and mark else [],
    )


def _versions(grain: Bin, paths: list[Path], old: list[str]) -> pa.Table:
    """Equal rows of one file add up, and a later file's replace them. A stored row has the `source` -1.

    Of each identity one version `is_current`: the stored one if the last file `confirmed` it, else the last.
    """
    stored = f"UNION ALL SELECT {_IDENTITY}, {_SUMS}, -1, 0, loads FROM {db.parquet('old')}" if old else ""
    return db.table(
        f"""
        WITH versions AS (
            SELECT {_IDENTITY}, {", ".join(f"sum({name})::BIGINT AS {name}" for name in SUMS)},
                   source, count(*) AS rows, loads
            FROM {db.parquet("paths")} WHERE {grain_sql()} = $grain GROUP BY ALL
            {stored}
        ), compared AS (
            SELECT *, lag(sums) OVER history = sums AS same, lead(source) OVER history IS NULL AS is_last,
                   first(source) OVER history < 0 AND first(sums) OVER history = last(sums) OVER history AS stands
            FROM (SELECT *, struct_pack({_SUMS}) AS sums FROM versions)
            WINDOW history AS (
                PARTITION BY {_IDENTITY} ORDER BY source ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
            )
        )
        SELECT * EXCLUDE (sums), if(stands, source < 0, is_last) AS is_current,
               stands AND source < 0 AND NOT is_last AS confirmed
        FROM compared""",
        paths=paths,
        old=old,
        grain=grain.name,
    )


def restore(transaction: Transaction, grain: Bin, day: str) -> int:
    """Where a row has gone, brings back the one that it replaced. Returns how many."""
    tables = coverage.table(grain), replaced_table(grain)
    current, former = (transaction.partition_paths(table, day) for table in tables)
    if not former:
        return 0
    standing = f"UNION ALL SELECT *, NULL FROM {db.parquet('current')}" if current else ""
    versions = db.table(
        f"""SELECT *, row_number() OVER (PARTITION BY {_IDENTITY} ORDER BY version DESC NULLS FIRST) = 1 AS is_current
            FROM (FROM {db.parquet("former")} {standing})""",
        current=current,
        former=former,
    )
    queries = (
        "SELECT * EXCLUDE (is_current, version) FROM versions WHERE is_current",
        "SELECT * EXCLUDE (is_current) FROM versions WHERE NOT is_current",
    )
    for table, sql in zip(tables, queries, strict=True):
        transaction.replace(table, day, sql, coverage.SPAN, versions=versions)
    return int(db.rows("SELECT count(version) FROM versions WHERE is_current", versions=versions)[0][0])


def _finish(transaction: Transaction, outcome: Outcome) -> list[str]:
    rollups.refresh(transaction, imported=outcome.touched)
    return []


TARGET = Target(_commit, day_column="start", finish=_finish, withdraw=records.withdraw, subject="transfers")
