"""The process's in-memory DuckDB, and the one way of running SQL on it."""

import os
import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ..core.sql import Sql

# `cursor.sql` would spare that copy, but plans every statement twice, which costs more.
warnings.filterwarnings("ignore", "Arrow output on a DB-API result makes an extra copy")

_BATCH_ROWS = 2048  # DuckDB gives each batch of an Arrow table to one thread
RENEW_SECONDS = 30
_connect_lock = threading.Lock()
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)
_working: set[duckdb.DuckDBPyConnection] = set()


@dataclass(frozen=True, eq=False)
class Lookup:
    """A small table for a query to join. It is its own cache key, so make it once and keep it."""

    table: pa.Table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)


@dataclass
class _Process:
    connection: duckdb.DuckDBPyConnection | None = None
    opened: float = 0


@cache
def _process(pid: int) -> _Process:
    """Returns this process's state, since a connection does not survive a fork."""
    return _Process()


def _spill_folder() -> str:
    """Returns a private folder. There is one for each user, so that killed processes do not leave many behind."""
    folder = Path(tempfile.gettempdir(), f"gridboard-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return str(folder) if is_private else tempfile.mkdtemp(prefix="gridboard-")


def _database() -> duckdb.DuckDBPyConnection:
    """Returns the database, which is renewed now and then because it caches the footer of every file it reads."""
    with _connect_lock:
        process = _process(os.getpid())
        if process.connection is None or time.monotonic() - process.opened > RENEW_SECONDS:
            process.connection = _connect(f"{_spill_folder()}/{uuid.uuid4().hex}")
            process.opened = time.monotonic()
        return process.connection


def _connect(spill: str) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "memory_limit": f"{max(900, 300 * (os.cpu_count() or 1))}MB",
            "temp_directory": spill,
            # A control room has no network, and no file name may ever make us fetch one.
            "autoinstall_known_extensions": False,
            # The operating system already keeps the files' pages, once for all workers.
            "enable_external_file_cache": False,
            # Reading ahead nearly doubles the memory of a statement over many files.
            "async_threads": 0,
        }
    )
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    # Safe only because a file name is never used twice.
    connection.execute("SET GLOBAL parquet_metadata_cache = true")
    return connection


def _bindable(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        return [_bindable(item) for item in value]
    return value


@contextmanager
def _cursor(sql: Sql) -> Iterator[tuple[duckdb.DuckDBPyConnection, dict[str, Any]]]:
    """Opens a cursor on which the statement's Arrow tables are registered, and gives the other values to bind."""
    database = _database()  # This name keeps it alive while the cursor works.
    with _connect_lock:
        cursor = database.cursor()
    with cursor, _listed(cursor), _interrupted_when_late(cursor):
        parameters = {}
        for name, value in sql.params.items():
            if isinstance(value, pa.Table | Lookup):
                cursor.register(name, _in_batches(value.table if isinstance(value, Lookup) else value))
            else:
                parameters[name] = _bindable(value)
        yield cursor, parameters


def _in_batches(rows: pa.Table) -> pa.Table:
    return pa.Table.from_batches(rows.to_batches(_BATCH_ROWS), rows.schema)


@contextmanager
def _listed(cursor: duckdb.DuckDBPyConnection) -> Iterator[None]:
    _working.add(cursor)
    try:
        yield
    finally:
        _working.discard(cursor)


def interrupt_all() -> None:
    """Stops the statements of every thread. It takes no lock, so a signal handler may call it."""
    for cursor in _working.copy():
        _interrupt(cursor)


def _interrupt(cursor: duckdb.DuckDBPyConnection) -> None:
    with suppress(duckdb.ConnectionException):  # it has just finished
        cursor.interrupt()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Makes statements in the block raise `duckdb.InterruptException` once it has lasted this long."""
    before = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(before)


def check_time() -> None:
    if (deadline := _deadline.get()) is not None and deadline <= time.monotonic():
        raise duckdb.InterruptException("The time limit has passed")


@contextmanager
def _interrupted_when_late(cursor: duckdb.DuckDBPyConnection) -> Iterator[None]:
    check_time()
    deadline = _deadline.get()
    if deadline is None:
        yield
        return
    finished = threading.Event()

    def watch() -> None:
        # An interrupt that comes before the statement has begun is lost, so it is repeated.
        while not finished.wait(max(deadline - time.monotonic(), 0.02)):
            _interrupt(cursor)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def table(sql: str | Sql, /, **values: Any) -> pa.Table:
    """Runs a query. The values are those of `Sql`."""
    sql = Sql(sql, **values)
    with _cursor(sql) as (cursor, parameters):
        return cursor.execute(sql.text, parameters).to_arrow_table()


def as_json(rows: pa.Table) -> pa.ChunkedArray:
    """Returns each row as a JSON object. With no name to register, it takes a tenth less time than `table`."""
    with _cursor(Sql("")) as (cursor, _):
        return cursor.from_arrow(_in_batches(rows)).set_alias("piece").project("to_json(piece)").to_arrow_table()[0]


def stream(sql: str | Sql, /, **values: Any) -> Iterator[pa.Table]:
    """Runs a query, and yields its rows a piece at a time."""
    sql = Sql(sql, **values)
    with _cursor(sql) as (cursor, parameters):
        yield from map(pa.table, cursor.sql(sql.text, params=parameters).to_arrow_reader(100_000))


def rows(sql: str | Sql, /, **values: Any) -> list[tuple[Any, ...]]:
    """Runs a statement with a small result, whose times come back aware."""
    sql = Sql(sql, **values)
    with _cursor(sql) as (cursor, parameters):
        return [tuple(map(aware, row)) for row in cursor.execute(sql.text, parameters).fetchall()]


def aware(value: Any) -> Any:
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value


def records(result: pa.Table) -> list[dict[str, Any]]:
    columns = (map(aware, c.to_pylist()) if pa.types.is_timestamp(c.type) else c.to_pylist() for c in result.columns)
    names = result.column_names
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def parquet(parameter: str) -> str:
    """Returns SQL that reads the files bound to a parameter. A column that only some of them have is kept."""
    return f"read_parquet(${parameter}, hive_partitioning = false, union_by_name = true)"


def scan(paths: Iterable[Path | str]) -> Sql:
    """Returns a query of all rows of some Parquet files, of which there must be at least one."""
    return Sql(f"FROM {parquet('paths')}", paths=list(paths))


def read_small(paths: Sequence[Path | str]) -> list[dict[str, Any]]:
    """Reads all rows of a small table's files, if there are any, as dicts."""
    return table(scan(paths)).to_pylist() if paths else []


def write(sql: str | Sql, target: Path, options: str = "", /, **values: Any) -> int:
    """Writes a query's rows as Parquet and returns how many there were."""
    options = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1 {options and ', ' + options}"
    return int(rows(f"COPY ($query) TO $target ({options})", query=Sql(sql, **values), target=target)[0][0])
