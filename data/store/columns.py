"""Columns in memory, and their sums by key."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import db

Rows = np.ndarray | slice
_WIDE = pa.decimal128(38, 0)  # DuckDB's 128-bit integer
_SAFE_SUM = 2**62


@dataclass(frozen=True, eq=False)
class DictionaryColumn:
    """A column as indexes into a short list of values, so that whatever follows from a value is worked out once."""

    codes: np.ndarray
    values: Sequence[Any]

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        if not len(column):
            return cls(np.zeros(0, np.int32), [])
        encoded = column.dictionary_encode().combine_chunks()
        values = encoded.dictionary.to_pylist() + ([None] if encoded.null_count else [])
        codes = encoded.indices.fill_null(len(values) - 1) if encoded.null_count else encoded.indices
        return cls(codes.to_numpy(), list(map(db.aware, values)) if pa.types.is_timestamp(column.type) else values)

    @classmethod
    def constant(cls, value: Any, size: int) -> Self:
        return cls(np.zeros(size, np.int8), [value])

    def __getitem__(self, rows: Rows) -> "DictionaryColumn":
        return DictionaryColumn(self.codes[rows], self.values)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + 20 * len(self.values)  # the values themselves are mostly shared

    def used(self) -> "DictionaryColumn":
        """Returns the column without the values that no row has."""
        present, codes = np.unique(self.codes, return_inverse=True)
        return DictionaryColumn(codes, [self.values[code] for code in present.tolist()])

    def to_list(self) -> list[Any]:
        return [self.values[code] for code in self.codes.tolist()]

    def map(self, change: Callable[[Any], Any]) -> "DictionaryColumn":
        return DictionaryColumn(self.codes, list(map(change, self.values)))

    def each(self, number: Callable[[Any], Any], dtype: type = bool) -> np.ndarray:
        """Returns a number or a flag for each row, calling the function once for each distinct value."""
        return np.fromiter(map(number, self.values), dtype, len(self.values)).take(self.codes)


def concat(columns: Sequence[DictionaryColumn]) -> DictionaryColumn:
    """Joins columns end to end. Their values come once each and in order, with any null last."""
    distinct = set(chain.from_iterable(column.values for column in columns))
    values = sorted(distinct - {None}) + ([None] if None in distinct else [])
    places = dict(zip(values, range(len(values)), strict=True))
    codes = [column.each(places.__getitem__, np.int32) for column in columns]
    return DictionaryColumn(np.concatenate(codes) if codes else np.zeros(0, np.int32), values)


class Columns(dict[str, Any]):
    """Text and the column `time` are `DictionaryColumn`, and the rest are arrays."""

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls({name: _from_arrow(name, table[name]) for name in table.column_names})

    @property
    def size(self) -> int:
        return len(next(iter(self.values())))

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.values())

    def rows(self, rows: Rows) -> "Columns":
        return Columns({name: column[rows] for name, column in self.items()})

    def narrowed(self) -> "Columns":
        """Returns the columns in the smallest types that hold them, for a cache. Widen them before arithmetic."""
        return Columns({name: _narrow(column) for name, column in self.items()})

    def table(self, coded: bool = False) -> pa.Table:
        """Converts to Arrow. With `coded`, text stays in dictionaries."""
        return pa.table({name: _to_arrow(name, column, coded) for name, column in self.items()})


def _from_arrow(name: str, column: pa.ChunkedArray) -> DictionaryColumn | np.ndarray:
    if name == "time" or pa.types.is_string(column.type) or pa.types.is_dictionary(column.type):
        return DictionaryColumn.of(column)
    if column.type == _WIDE:
        fits = (pc.max(column).as_py() or 0) < _SAFE_SUM
        return column.cast(pa.int64()).to_numpy() if fits else np.array(list(map(int, column.to_pylist())), object)
    return column.to_numpy()


def _narrow(column: DictionaryColumn | np.ndarray) -> DictionaryColumn | np.ndarray:
    if isinstance(column, DictionaryColumn):
        return DictionaryColumn(column.codes.astype(np.min_scalar_type(len(column.values))), column.values)
    if column.dtype.kind != "i":
        return column
    return column.astype(np.min_scalar_type(min(column.min(initial=0), -1 - int(column.max(initial=0)))))


def _to_arrow(name: str, column: DictionaryColumn | np.ndarray, coded: bool) -> pa.Array:
    if isinstance(column, np.ndarray):
        if column.dtype.kind not in "iO":
            return pa.array(column)
        numbers = pa.array(column, _WIDE) if column.dtype == object else pa.array(column.astype(np.int64, copy=False))
        # A year's bytes at ten times today's grid are more than 64 bits hold.
        return numbers.cast(_WIDE) if name == "bytes" else numbers
    values = pa.array(column.values, pa.timestamp("us") if name == "time" else pa.string())
    if not coded or name == "time":
        return values.take(column.codes)
    return values.dictionary_encode().take(column.codes)


def sum_by(
    frames: Iterable[Columns], keys: Sequence[str], measures: Sequence[str], extremes: Mapping[str, np.ufunc] = {}
) -> Columns:
    """Sums the frames by their keys, and sorts by those. With no keys there is always one row.

    `extremes` names columns of times, each with `np.minimum` or `np.maximum`.
    """
    frames = list(frames)
    labels = {key: concat([frame[key] for frame in frames]) for key in keys}
    rows = sum(frame.size for frame in frames)
    codes = [(column.codes, len(column.values)) for column in labels.values()]
    group, example = groups(codes) if keys else (np.zeros(rows, np.intp), np.zeros(1, np.intp))
    sums = {name: _sum_groups([frame[name] for frame in frames], group, len(example)) for name in measures}
    for name, extreme in extremes.items():
        times = np.concatenate([np.zeros(0, "M8[us]"), *(frame[name] for frame in frames)])
        sums[name] = times[example]
        extreme.at(sums[name].view(np.int64), group, times.view(np.int64))  # which is ten times as fast on integers
    return Columns({key: column[example] for key, column in labels.items()} | sums)


def _sum_groups(columns: list[np.ndarray], group: np.ndarray, size: int) -> np.ndarray:
    """Sums numbers that are not negative, in a type that holds the result."""
    largest = sum(int(column.max(initial=0)) * len(column) for column in columns)
    fits = largest < _SAFE_SUM or sum(column.sum(dtype=float) for column in columns) < _SAFE_SUM
    sums = np.zeros(size, np.int64 if fits else object)
    if largest:
        np.add.at(sums, group, np.concatenate(columns, dtype=sums.dtype, casting="unsafe"))
    return sums


def groups(keys: Sequence[tuple[np.ndarray, int]]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's group, numbered in key order, and a row of each group. A key is codes and their count."""
    group, size = reduce(_combine, keys)
    group, size = _renumber(group, size)
    example = np.zeros(size, np.intp)
    example[group] = np.arange(len(group))
    return group, example


def _combine(earlier: tuple[np.ndarray, int], later: tuple[np.ndarray, int]) -> tuple[np.ndarray, int]:
    # Closing the gaps before they multiply mostly spares the sort.
    group, size = earlier if _is_dense(earlier[1] * later[1], len(earlier[0])) else _renumber(*earlier)
    return group.astype(np.intp) * later[1] + later[0], size * later[1]


def _is_dense(size: int, rows: int) -> bool:
    return size <= min(40 * rows + 10_000, 2_000_000)


def _renumber(group: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    if not _is_dense(size, len(group)):
        present, group = np.unique(group, return_inverse=True)
        return group, len(present)
    is_present = np.zeros(size, bool)
    is_present[group] = True
    present, numbers = np.flatnonzero(is_present), np.empty(size, np.int32)
    numbers[present] = np.arange(len(present))
    return numbers.take(group).astype(np.intp), len(present)
