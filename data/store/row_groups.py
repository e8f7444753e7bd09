"""Reading Parquet row groups into memory.

Decoded columns are cached, and the least recently used are evicted. A file never changes, so none is ever stale.
The cache is safe to share between threads.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cachetools
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.clock import INSTANT, Window
from . import db
from .columns import Columns, DictionaryColumn, Rows

_CACHE_BYTES = 35_000_000  # what the pages of the last few days read, at the grid's size
_ENTRY_BYTES, _VALUE_BYTES = 1000, 80


def _size(column: DictionaryColumn | np.ndarray) -> int:
    return (
        column.nbytes
        + _ENTRY_BYTES
        + (_VALUE_BYTES * len(column.values) if isinstance(column, DictionaryColumn) else 0)
    )


_cache: cachetools.LRUCache[tuple[str, int, str], Any] = cachetools.LRUCache(_CACHE_BYTES, _size)
_lock = threading.Lock()


@dataclass(frozen=True)
class RowGroup:
    path: str
    number: int
    first: int  # row, in the file
    size: int
    span: Window  # of its times

    def read(self, names: Sequence[str], use_cache: bool = True) -> Columns:
        """Returns the columns, which the caller must not change."""
        with _lock:
            frame = Columns({name: _cache.get((self.path, self.number, name)) for name in names})
        if missing := [name for name, column in frame.items() if column is None]:
            frame.update(self._decode(missing))
            with _lock:
                _cache.update({(self.path, self.number, name): frame[name] for name in missing if use_cache})
        return frame

    def numbers(self, rows: Rows) -> np.ndarray:
        return np.arange(self.size)[rows]

    def texts(self, name: str, rows: np.ndarray) -> DictionaryColumn:
        """Reads a few rows of a column that has too many distinct values for a dictionary."""
        with self._open(dictionary_columns=[]) as file:
            return DictionaryColumn.of(file.read_row_group(self.number, [name], use_threads=False)[name].take(rows))

    def _decode(self, names: list[str]) -> Columns:
        texts = [column.name for column in _footer(self.path).schema if column.physical_type == "BYTE_ARRAY"]
        with self._open(dictionary_columns=texts) as file:
            return Columns.of(file.read_row_group(self.number, names, use_threads=False)).narrowed()

    @contextmanager
    def _open(self, dictionary_columns: list[str]) -> Iterator[pq.ParquetFile]:
        db.check_time()
        footer = _footer(self.path)
        with _name_in_errors(self.path), pa.OSFile(self.path) as stream:
            yield pq.ParquetFile(stream, metadata=footer, read_dictionary=dictionary_columns, pre_buffer=False)


def row_groups(path: str, time: str = "time", windows: Sequence[Window] = ()) -> list[RowGroup]:
    """Lists a file's row groups; given windows, only those in which the column may have a time within one."""
    return [group for group in _list_groups(path, time) if not windows or any(map(group.span.overlaps, windows))]


@lru_cache(maxsize=2048)
def _list_groups(path: str, time: str) -> list[RowGroup]:
    footer, found, first = _footer(path), [], 0
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        times = group.column(footer.schema.names.index(time)).statistics
        span = Window(db.aware(times.min), db.aware(times.max) + INSTANT)
        found.append(RowGroup(path, number, first, group.num_rows, span))
        first += group.num_rows
    return found


@lru_cache(maxsize=4096)
def column_names(path: str) -> frozenset[str]:
    return frozenset(_footer(path).schema.names)


@lru_cache(maxsize=64)
def _footer(path: str) -> pq.FileMetaData:
    with _name_in_errors(path):
        return pq.read_metadata(path)


@contextmanager
def _name_in_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise OSError(f"{path}: {error}") from error
