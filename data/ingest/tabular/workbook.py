"""Workbooks: the first sheet that has a table's header."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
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
from .source import BATCH_ROWS, Batch, Source, cell_text

# A workbook is held in memory whole.
MAX_UNPACKED_BYTES = 250_000_000
MAX_CELLS = 15_000_000


def open_workbook(path: Path, specs: Sequence[TableSpec]) -> Source:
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
    return Source(header, lambda: _batches(sheet, taken, header), notes)


def _sheets(path: Path) -> list[CalamineSheet]:
    """Those that hold something, the visible ones first."""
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


def _batches(sheet: CalamineSheet, taken: int, header: Header) -> Iterator[Batch]:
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
        yield Batch(range(first + 1, first + 1 + len(part)), cells)


def _merged(sheet: CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    try:
        return sheet.merged_cell_ranges or []
    except CalamineError:  # OpenDocument
        return []


def _text(value: object, counted: bool = False) -> str:
    return value.value if isinstance(value, CellError) else cell_text(value, counted)
