"""Keeps the records that could not be read, with their file, line and reason. Users know them as set aside."""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core import clock
from ..core.clock import DAY, Window
from ..core.sql import Sql
from ..feeds.privacy import clean_url, scrub, scrub_record
from ..query.query import ListQuery, recent
from ..query.result import Result
from ..query.session import Session
from ..store import File, Transaction, db, loads
from ..store.reader import Reader
from ..store.staged import Staged, Withdrawn

TABLE = "set_aside"
SCHEMA = pa.schema([("file", pa.string()), ("line", pa.int64()), ("reason", pa.string()), ("text", pa.string())])
SPAN = ("time", "time")
MATCHING = "contains(lower(reason), lower($reason)) AND contains(lower(file), lower($file))"
_MAX_CHARACTERS = 100_000
_SMALL_FILE_ROWS, _MAX_SMALL_FILES = 10_000, 4
_ORDER = "time DESC, file, line, text"


def stage(rows: Sql, scratch: Path, fields: Mapping[str, Any] | None = None) -> Staged:
    """Stages rejects as they are kept: scrubbed, and stamped with the time. `fields` are what their feed reads."""
    now, path = clock.now(), scratch / f"{uuid.uuid4().hex}.parquet"
    stamped = Sql("SELECT $now AS time, file, line, reason, text FROM ($rows)", now=now, rows=rows)
    db.write(_scrubbed(stamped, fields), path)
    return {f"{now:%Y-%m-%d}": [path]}


def _scrubbed(rows: Sql, fields: Mapping[str, Any] | None = None) -> Sql:
    """Takes people and credentials out of every text, and then adds the `digest` by which a repeat is known."""
    return Sql(
        f"""
        WITH scrubbed AS (
            SELECT time, {clean_url("file")} AS file, line, {scrub("reason")} AS reason,
                   {scrub_record("text", fields)} AS text
            FROM (SELECT * REPLACE (left(text, {_MAX_CHARACTERS}) AS text) FROM ($rows))
        )
        SELECT *, md5_number_lower(concat_ws('|', file, line, text)) AS digest FROM scrubbed""",
        rows=rows,
    )


def commit(transaction: Transaction, staged: Staged, load: str | None) -> None:
    """Stores staged rejects. One that is stored already is not added again, but gains the mark of this load."""
    for day, paths in staged.items():
        new = db.scan(paths)
        if transaction.paths(TABLE):
            is_repeat = Sql("digest IN (SELECT digest FROM ($new))", new=new)
            marked = Sql(loads.with_mark("loads"), mark=loads.mark(load))
            changes = Sql("$is_repeat AND $marked IS DISTINCT FROM loads", is_repeat=is_repeat, marked=marked)
            _rewrite(transaction, changes, marked)
            old = db.scan(transaction.paths(TABLE))
            new = Sql("FROM ($new) ANTI JOIN (SELECT digest FROM ($old)) USING (digest)", new=new, old=old)
        sql = "SELECT DISTINCT ON (digest) *, $mark::VARCHAR AS loads FROM ($new)"
        added = transaction.write(TABLE, day, sql, SPAN, new=new, mark=loads.mark(load))
        transaction.put(TABLE, day, _compacted(transaction, day, [*transaction.partition(TABLE, day), *added]))


def withdraw(transaction: Transaction, load: str) -> Withdrawn:
    """Deletes the rejects that only this load delivered, so that a retry cannot bring its records in after all."""
    before, mark = sum(file.rows for file in transaction.files(TABLE)), loads.mark(load)
    if before:
        _rewrite(transaction, Sql("contains(loads, $mark)", mark=mark), Sql("replace(loads, $mark, '')", mark=mark))
    removed = before - sum(file.rows for file in transaction.files(TABLE))
    return Withdrawn(notes=[f"deleted {removed:,} of the records that were set aside."] if removed else [])


def _rewrite(transaction: Transaction, where: Sql, marks: Sql) -> None:
    """Gives new `loads` to the rows that meet a condition, and deletes those that are left with none."""
    finding = f"SELECT DISTINCT filename FROM {db.parquet('paths')} WHERE $where"
    affected = {path for (path,) in db.rows(finding, paths=transaction.paths(TABLE), where=where)}
    sql = "FROM (SELECT * REPLACE (if($where, $marks, loads) AS loads) FROM ($old)) WHERE loads IS DISTINCT FROM ''"
    for day in list(transaction.tables[TABLE]):
        if affected.intersection(paths := transaction.partition_paths(TABLE, day)):
            transaction.replace(TABLE, day, sql, SPAN, where=where, marks=marks, old=db.scan(paths))


def migrate_rejects(transaction: Transaction) -> None:
    """Scrubs a format-1 store's rejects by today's rules. They belong to no load, so no withdrawal removes them."""
    for day in list(transaction.tables.get(TABLE, ())):
        sql = "SELECT *, NULL::VARCHAR AS loads FROM ($rows)"
        transaction.replace(TABLE, day, sql, SPAN, rows=_scrubbed(db.scan(transaction.partition_paths(TABLE, day))))


def _compacted(transaction: Transaction, day: str, files: list[File]) -> list[File]:
    """Merges a day's small files once there are many, since a collector may add one every two seconds."""
    small = [file for file in files if file.rows < _SMALL_FILE_ROWS]
    if len(small) <= _MAX_SMALL_FILES:
        return files
    merged = transaction.write(TABLE, day, db.scan([transaction.path(file) for file in small]), SPAN)
    return [*(file for file in files if file not in small), *merged]


class Reject(BaseModel):
    time: datetime = Field(description="When it was set aside.")
    file: str
    line: int | None = Field(description="Null where the whole file could not be read.")
    reason: str
    text: str = Field(description=f"Its first {_MAX_CHARACTERS:,} characters, without people and credentials.")


class _RejectQuery(ListQuery):
    is_private: ClassVar[bool] = True

    reason: str = Field("", max_length=1000, description="Only those whose reason has this text, in any letter case.")
    file: str = Field("", max_length=1000, description="Only those whose file or source has this text in its name.")

    def default_window(self, session: Session) -> Window:
        return recent(365 * DAY.width)

    def _table(self, reader: Reader, window: Window, sql: str) -> pa.Table:
        """Runs a query over `records`, the rejects in the window that match the filters."""
        paths = reader.snapshot.paths(TABLE, window)
        if not paths:
            none = SCHEMA.insert(0, pa.field("time", pa.timestamp("us"))).empty_table()
            return db.table(sql, records=none)
        records = f"FROM {db.parquet('paths')} WHERE time >= $start AND time < $end AND {MATCHING}"
        values = {"start": window.start, "end": window.end, "reason": self.reason, "file": self.file}
        return reader.table(f"WITH records AS ({records}) {sql}", paths=paths, **values)


class Rejects(_RejectQuery):
    """Records that could not be read, the latest load first. By default those of the last year."""

    resource = "set_aside"
    Row = Reject

    def read(self, reader: Reader, window: Window) -> Result:
        return Result(window, self._table(reader, window, self._first()))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(self._first(), records=partials.rows))

    def _first(self) -> str:
        return f"SELECT time, file, line, reason, text FROM records ORDER BY {_ORDER} LIMIT {self.needed}"


class RejectReason(BaseModel):
    reason: str = Field(description="Without the place of the fault, so that like records stand together.")
    count: int
    first: datetime
    last: datetime
    file: str = Field(description="Where the last one came from.")


class RejectReasons(_RejectQuery):
    """Why records were set aside, the commonest reason first. By default those of the last year."""

    resource = "set_aside_reasons"
    Row = RejectReason

    def read(self, reader: Reader, window: Window) -> Result:
        each = """
            SELECT regexp_replace(reason, ' at character \\d+$', '') AS reason,
                   1 AS count, time AS first, time AS last, file
            FROM records"""
        return Result(window, self._table(reader, window, _summed(f"({each})")))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(_summed("partials"), partials=partials.rows))


def _summed(rows: str) -> str:
    return f"""
        SELECT reason, sum(count)::BIGINT AS count, min(first) AS first, max(last) AS last,
               arg_max(file, (last, file)) AS file
        FROM {rows} GROUP BY reason ORDER BY sum(count) DESC, reason"""
