"""Parquet, whose typed columns are kept wherever they already are what the table wants."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...core.errors import InputError
from ...feeds.table_spec import TableSpec
from .header import Header, find_header
from .source import BATCH_ROWS, Batch, Source, cell_text


def open_parquet(path: Path, specs: Sequence[TableSpec]) -> Source:
    with _file(path) as file:
        _, header = find_header([(None, file.schema_arrow.names)], specs)
    return Source(header, lambda: _batches(path, header))


@contextmanager
def _file(path: Path) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(str(path)) as handle:
        try:
            yield pq.ParquetFile(handle, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us")
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"the Parquet file is damaged or cut off ({error})") from None


def _batches(path: Path, header: Header) -> Iterator[Batch]:
    types = {header.names[position]: column.type for column, position in header.positions.items()}
    first = 1
    with _file(path) as file:
        for batch in file.iter_batches(BATCH_ROWS, columns=list(types)):
            unread = pa.nulls(len(batch), pa.string())
            cells = [_cells(batch[name], types[name]) if name in types else unread for name in header.names]
            yield Batch(range(first, first + len(batch)), cells)
            first += len(batch)


def _cells(values: pa.Array, wanted: str) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    kind = values.type
    if wanted == "time" and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        return values.cast(options=pc.CastOptions(pa.timestamp("us"), allow_time_truncate=True))
    fractional = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if wanted == "count" and (fractional or pa.types.is_integer(kind)):
        with suppress(pa.ArrowInvalid):
            known = pc.if_else(pc.is_null(values, nan_is_null=True), None, values)
            # By way of unsigned, so that a negative number fails as a fraction does.
            return known.cast(pa.uint64()).cast(pa.int64())
    if fractional or pa.types.is_nested(kind):
        return pa.array([cell_text(value, wanted == "count") for value in values.to_pylist()], pa.string())
    return values.cast(pa.string())
