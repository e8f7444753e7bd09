"""Keeping each message once.

Copies of one message can differ, as when only one went through MONIT. The best-labelled wins, by a rule that takes
no account of which came first. The others are kept apart as outranked, in case the winner's load is withdrawn.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ...core.clock import INSTANT, Window
from ...store import File, Transaction, db, loads
from ...topology.sites import UNKNOWN
from ..schema import LABELS, OUTRANKED, RAW, SPAN


@dataclass(frozen=True)
class Sifted:
    kept: list[File]  # all of the day's
    changed: list[File]  # those whose records change the figures
    outranked: list[File]


def sift(transaction: Transaction, day: str, old: Sequence[File], new: list[File], mark: str | None) -> Sifted:
    """A day's files with new ones of one load added. Most have no repeats and remain as they are."""
    # Copies end at the same time.
    sql = f'SELECT min("end"), max("end") FROM {db.parquet("paths")}'
    [(first, last)] = db.rows(sql, paths=list(map(transaction.path, new)))
    span = Window(first, last + INSTANT)
    numbered = [*(file for file in old if file.span and file.span.overlaps(span)), *new]
    fates = _fates([transaction.path(file) for file in numbered], span, mark)
    versions = {file: [file] for file in (*old, *new)}
    outranked = []
    for number in sorted(fates["file"].unique().to_pylist()):
        own = fates.filter(pc.equal(fates["file"], number))
        values = {"path": transaction.path(numbered[number]), "fates": own, "mark": mark}
        versions[numbered[number]] = transaction.write(RAW, day, _REMAINING, SPAN, **values)
        if pc.any(pc.equal(own["fate"], "outranked")).as_py():
            outranked += transaction.write(OUTRANKED, day, _OUTRANKED, SPAN, **values)
    kept = [file for version in versions.values() for file in version]
    return Sifted(kept, [file for added in new for file in versions[added]], outranked)


_REMAINING = f"""
    SELECT records.* REPLACE (if(fate = 'shared', {loads.with_mark("loads")}, loads) AS loads)
    FROM {db.parquet("path")} AS records LEFT JOIN fates ON position = file_row_number
    WHERE fate IS NULL OR fate = 'shared' ORDER BY file_row_number"""
_OUTRANKED = f"""
    FROM {db.parquet("path")} WHERE file_row_number IN (SELECT position FROM fates WHERE fate = 'outranked')"""


def _fates(paths: list[str], span: Window, mark: str | None) -> pa.Table:
    """The `file` and `position` of each row that changes: it is `shared` with this load, `outranked` or `dropped`."""
    values = {"paths": paths, "start": span.start, "end": span.end, "mark": mark}
    repeated = db.table(
        f"""SELECT id, "end" FROM {db.parquet("paths")} WHERE "end" >= $start AND "end" < $end
            GROUP BY ALL HAVING count(*) > 1""",
        **values,
    )
    if not repeated.num_rows:
        return pa.table({"file": pa.array([], pa.int64())})
    return db.table(
        f"""
        WITH copies AS (
            SELECT id, "end", file_index AS file, file_row_number AS position, loads,
                   {" + ".join(f"({label} = '{UNKNOWN}')::TINYINT" for label in LABELS)} AS gaps,
                   hash(*COLUMNS(* EXCLUDE (source, loads))) AS content
            FROM {db.parquet("paths")} SEMI JOIN repeated USING (id, "end")
        )
        SELECT file, position,
            CASE
                WHEN row_number() OVER ranks = 1 THEN
                    CASE WHEN lead(content) OVER ranks = content AND {loads.with_mark("loads")} IS DISTINCT FROM loads
                    THEN 'shared' END
                WHEN content != first(content) OVER ranks THEN 'outranked'
                ELSE 'dropped'
            END AS fate
        FROM copies WINDOW ranks AS (PARTITION BY id, "end" ORDER BY gaps, content, file, position)
        QUALIFY fate IS NOT NULL""",
        repeated=repeated,
        **values,
    )
