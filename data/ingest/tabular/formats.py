"""Opens Parquet files and workbooks as a header and batches of unchecked cells."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from ...core.errors import InputError
from ...feeds.table_spec import TableSpec
from .header import SEARCHED_ROWS, Header, find_header

BATCH_ROWS = 65_536


@dataclass(frozen=True)
class CellBatch:
    lines: Sequence[int]
    # One array for each name in the header: text, or else already of its column's type.
    cells: list[pa.Array]
    # The rows as written, computed only if one is bad.
    written: Callable[[], Sequence[str]] | None = None
    problems: pa.Array | None = None


@dataclass(frozen=True)
class RawTable:
    """A table whose header has been found. `batches` can be called again, to start over."""

    header: Header
    batches: Callable[[], Iterator[CellBatch]]
    notes: list[str] = field(default_factory=list)


def cell_text(value: object, counted: bool = False) -> str:
    """Spells a workbook's or a Parquet file's typed value so that it has only one reading."""
    if value is None or value != value:
        return ""
    if isinstance(value, list):
        return " ".join(map(cell_text, value))
    if isinstance(value, float | Decimal) and -1e30 < value < 1e30:
        if value == int(value):
            return str(int(value))
        # A fourth decimal keeps 1.234 from being taken for a thousand and more.
        if counted and str(value)[-4:-3] == ".":
            return f"{value}0"
    return str(value)


def open_parquet(path: Path, specs: Sequence[TableSpec]) -> RawTable:
    with _parquet_file(path) as file:
        _, header = find_header([(None, file.schema_arrow.names)], specs)
    return RawTable(header, lambda: _parquet_batches(path, header))


@contextmanager
def _parquet_file(path: Path) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(str(path)) as handle:
        try:
            yield pq.ParquetFile(handle, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us")
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"the Parquet file is damaged or cut off ({error})") from None


def _parquet_batches(path: Path, header: Header) -> Iterator[CellBatch]:
    types = {position: column.type for column, position in header.positions.items()}
    first = 1
    with _parquet_file(path) as file:
        for batch in file.iter_batches(BATCH_ROWS):
            cells = [
                _parquet_cells(values, types[position]) if position in types else _ignored_cells(values)
                for position, values in enumerate(batch.columns)
            ]
            yield CellBatch(range(first, first + len(batch)), cells)
            first += len(batch)


def _ignored_cells(values: pa.Array) -> pa.Array:
    """Spells a column of any type. Its text only tells rows apart, so one that has no spelling is left blank."""
    with suppress(pa.ArrowException):
        return _parquet_cells(values, "text")
    return pa.nulls(len(values), pa.string())


def _parquet_cells(values: pa.Array, wanted: str) -> pa.Array:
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


# A workbook is held in memory whole.
MAX_UNPACKED_BYTES = 250_000_000
MAX_CELLS = 15_000_000


def open_workbook(path: Path, specs: Sequence[TableSpec]) -> RawTable:
    """Opens the first sheet that has a table's header."""
    try:
        sheets = _sheets(path)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"the workbook cannot be read ({error}): save it again, or as CSV") from None
    tops = (
        ((sheet, number), [_text(value) for value in row])
        for sheet in sheets
        for number, row in enumerate(sheet.to_python(skip_empty_area=False, nrows=SEARCHED_ROWS), 1)
    )
    (sheet, taken), header = find_header(tops, specs)
    notes = [
        f"only the sheet {sheet.name!r} was read, not {other.name!r}: to load that, save it as its own file"
        for other in sheets
        if other is not sheet
    ]
    return RawTable(header, lambda: _sheet_batches(sheet, taken, header), notes)


def _sheets(path: Path) -> list[CalamineSheet]:
    """Lists the sheets that are not empty, the visible ones first."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"the workbook unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB: save it as CSV")
    # Given a path, calamine would go by its extension.
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        listed = sorted(book.sheets_metadata, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible)
        return [sheet for entry in listed if (sheet := _sheet(book, entry.name)).height]


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _sheet_batches(sheet: CalamineSheet, taken: int, header: Header) -> Iterator[CellBatch]:
    bottom, right = sheet.end or (0, 0)
    if (bottom + 1) * (right + 1) > MAX_CELLS:
        raise InputError(
            f"the sheet reaches row {bottom + 1:,} and column {right + 1:,}, over the limit of "
            f"{MAX_CELLS:,} cells: delete stray cells, or save it as CSV"
        )
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    counted = {position for column, position in header.positions.items() if column.type == "count"}
    # A label merged down several rows belongs to each; a count would be multiplied.
    for (top, left), (bottom, _) in _merged(sheet):
        if top >= taken and left not in counted and left < len(header.names):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    for first in range(taken, len(rows), BATCH_ROWS):
        part = rows[first : first + BATCH_ROWS]
        cells = [pa.array([_text(row[i], i in counted) for row in part]) for i in range(len(header.names))]
        yield CellBatch(range(first + 1, first + 1 + len(part)), cells)


def _merged(sheet: CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    try:
        return sheet.merged_cell_ranges or []
    except CalamineError:  # OpenDocument
        return []


def _text(value: object, counted: bool = False) -> str:
    return value.value if isinstance(value, CellError) else cell_text(value, counted)
