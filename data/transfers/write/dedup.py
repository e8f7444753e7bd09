"""Keeping each message once.

Copies of one message can differ, as when only one went through MONIT. The best-labelled wins, by a rule that takes
no account of which came first. The others are kept apart as superseded, in case the winner's load is withdrawn.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ...core.clock import INSTANT, Window
from ...core.sql import Sql
from ...rollup.fields import scan
from ...store import File, Transaction, checksums, db, loads
from ...store.staged import GROUP_ROWS
from ..overlaps import strip_marks
from ..schema import LABELS, RAW, RECORD, SPAN, SUPERSEDED_VERSIONS


@dataclass(frozen=True)
class Deduplicated:
    kept: list[File]  # all of the day's
    added: list[File]  # those of them with the new records
    superseded: list[File]


def deduplicate(
    transaction: Transaction, day: str, old: Sequence[File], new: list[File], mark: str | None
) -> Deduplicated:
    """Adds new files of one load to a day's. Most have no repeats, and stay as they are."""
    sql = f'SELECT min("end"), max("end") FROM {db.parquet("paths")}'
    [(first, last)] = db.rows(sql, paths=list(map(transaction.path, new)))
    ends = Window(first, last + INSTANT)  # Copies end at the same time.
    near = [file for file in old if file.span and file.span.overlaps(ends)]
    checksums.verify(transaction, near)  # A damaged id would let a repeat pass for new.
    files = [*near, *new]
    versions, superseded = {file: [file] for file in (*old, *new)}, []
    fates = _decide_fates(list(map(transaction.path, files)), ends, mark)
    for number in sorted(fates["file"].unique().to_pylist()):
        own = fates.filter(pc.equal(fates["file"], number))
        records = scan(RECORD, [transaction.path(files[number])], numbered=True)
        remaining = Sql(_REMAINING, records=records, fates=own, mark=mark)
        versions[files[number]] = transaction.write(RAW, day, remaining, SPAN, f"ROW_GROUP_SIZE {GROUP_ROWS}")
        if pc.any(pc.equal(own["fate"], "superseded")).as_py():
            losers = strip_marks(Sql(_SUPERSEDED, records=records, fates=own))
            superseded += transaction.write(SUPERSEDED_VERSIONS, day, losers, SPAN)
    kept = [file for version in versions.values() for file in version]
    return Deduplicated(kept, [file for added in new for file in versions[added]], superseded)


_REMAINING = f"""
    SELECT records.* EXCLUDE (file_row_number) REPLACE (if(fate = 'shared', {loads.with_mark("loads")}, loads) AS loads)
    FROM ($records) AS records LEFT JOIN fates ON position = file_row_number
    WHERE fate IS NULL OR fate = 'shared' ORDER BY file_row_number"""
_SUPERSEDED = """
    SELECT * EXCLUDE (file_row_number) FROM ($records)
    WHERE file_row_number IN (SELECT position FROM fates WHERE fate = 'superseded')"""


def _count_gaps_sql(names: Sequence[str]) -> str:
    gaps = (
        f'("{field.name}" IS NOT DISTINCT FROM {field.default_sql})::INTEGER' for field in RECORD if field.name in names
    )
    return " + ".join(gaps)


_FATES = f"""
    WITH copies AS (
        SELECT id, "end", file, file_row_number AS position, loads, migrated,
            {_count_gaps_sql(LABELS)} AS main_gaps,
            {_count_gaps_sql([field.name for field in RECORD if field.type == "VARCHAR"])} AS gaps,
            hash(start, {", ".join(f'"{field.name}"' for field in RECORD)}) AS content
        FROM ($records) SEMI JOIN repeated USING (id, "end")
    )
    SELECT file, position,
        CASE
            WHEN row_number() OVER ranks = 1 THEN
                CASE WHEN lead(content) OVER ranks = content AND {loads.with_mark("loads")} IS DISTINCT FROM loads
                THEN 'shared' END
            WHEN content != first(content) OVER ranks THEN 'superseded'
            ELSE 'dropped'
        END AS fate
    FROM copies WINDOW ranks AS (PARTITION BY id, "end" ORDER BY main_gaps, migrated, gaps, content, file, position)
    QUALIFY fate IS NOT NULL"""


def _decide_fates(paths: list[str], ends: Window, mark: str | None) -> pa.Table:
    """Returns the `file`, `position` and `fate` of each row that is `shared`, `superseded` or `dropped`."""
    repeated = db.table(
        f"""SELECT id, "end" FROM {db.parquet("paths")} WHERE "end" >= $start AND "end" < $end
            GROUP BY ALL HAVING count(*) > 1""",
        paths=paths,
        start=ends.start,
        end=ends.end,
    )
    if not repeated.num_rows:
        return pa.table({"file": pa.array([], pa.int64())})
    files = (
        Sql(f"SELECT *, {number} AS file FROM ($records)", records=scan(RECORD, [path], numbered=True))
        for number, path in enumerate(paths)
    )
    return db.table(_FATES, records=strip_marks(Sql.join("UNION ALL BY NAME", files)), repeated=repeated, mark=mark)
