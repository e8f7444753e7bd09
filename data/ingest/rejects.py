"""Keeps the records that could not be read, with their file, line and reason. Users know them as set aside."""

from dataclasses import replace
from datetime import datetime
from typing import ClassVar

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core.clock import DAY, Window
from ..feeds.privacy import scrub, scrub_record
from ..query.query import ListQuery, recent
from ..query.result import Result
from ..query.session import Session
from ..store import File, Transaction, db
from ..store.reader import Reader
from ..store.staged import Outcome, Staged, Target

TABLE = "set_aside"
SCHEMA = pa.schema([("file", pa.string()), ("line", pa.int64()), ("reason", pa.string()), ("text", pa.string())])
SPAN = ("time", "time")
MATCHING = "contains(lower(reason), lower($reason)) AND contains(lower(file), lower($file))"
_KEPT_CHARACTERS = 100_000
_SMALL_FILE_ROWS, _MAX_SMALL_FILES = 10_000, 4
_ORDER = "time DESC, file, line, text"


def scrubbed(rows: str) -> str:
    """Returns SQL for rejected rows as they are kept: scrubbed, and stamped with the time of the load."""
    return f"""
        SELECT $now AS time, file, line, {scrub("reason")} AS reason,
               {scrub_record(f"left(text, {_KEPT_CHARACTERS})")} AS text,
               md5_number_lower(concat_ws('|', file, line, text)) AS digest
        FROM ({rows})"""


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    for day, paths in staged.items():
        old = transaction.paths(TABLE)
        sql = f"SELECT DISTINCT ON (digest) * FROM {db.parquet('paths')}"
        if old:  # what is loaded or delivered again does not add its bad records again
            sql += f" ANTI JOIN (SELECT digest FROM {db.parquet('old')}) USING (digest)"
        added = transaction.write(TABLE, day, sql, SPAN, paths=paths, old=old)
        transaction.put(TABLE, day, _compacted(transaction, day, [*transaction.partition(TABLE, day), *added]))
    return Outcome()


def _compacted(transaction: Transaction, day: str, files: list[File]) -> list[File]:
    small = [file for file in files if file.rows < _SMALL_FILE_ROWS]
    if len(small) <= _MAX_SMALL_FILES:
        return files
    paths = [transaction.path(file) for file in small]
    merged = transaction.write(TABLE, day, f"FROM {db.parquet('paths')}", SPAN, paths=paths)
    return [*(file for file in files if file not in small), *merged]


TARGET = Target(_commit, day_column="time")


class Reject(BaseModel):
    time: datetime = Field(description="When it was set aside.")
    file: str
    line: int | None = Field(description="Null where the whole file could not be read.")
    reason: str
    text: str = Field(description=f"Its first {_KEPT_CHARACTERS:,} characters, without DNs.")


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
