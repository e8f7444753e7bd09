"""What a Parquet file says of itself, and messages that BigQuery or Spark archived in one."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.errors import InputError
from ..store import db

SIMULATED = b"gridboard.simulated"  # a key in the file's metadata


def holds_messages(head: bytes, path: Path) -> bool:
    """No table that people write has a column of objects."""
    return any(map(pa.types.is_struct, _schema(head, path).types))


def is_simulated(head: bytes, path: Path) -> bool:
    return SIMULATED in (_schema(head, path).metadata or {})


def _schema(head: bytes, path: Path) -> pa.Schema:
    if head.startswith(b"PAR1"):
        with suppress(pa.ArrowException, OSError):  # the reader of tables says what is wrong with it
            return pq.read_schema(path)
    return pa.schema([])


def as_json_lines(path: Path) -> Iterator[bytes]:
    try:
        for batch in pq.ParquetFile(path).iter_batches(20_000):
            [(lines,)] = db.rows("SELECT string_agg(to_json(rows), chr(10)) FROM rows", rows=pa.table(batch))
            yield lines.encode() + b"\n"
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot be read to its end: {error}") from error
