"""Opens CSV and TSV. Arrow splits each regular block of lines; the csv module takes the ragged ones."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.csv

from ...core.errors import InputError
from ...feeds.table_spec import TableSpec
from .. import inputs
from .formats import CellBatch, RawTable
from .header import SEARCHED_ROWS, find_header

BLOCK_CHARACTERS = 4_000_000
_ENCODINGS = (*inputs.UNICODE, "cp1252")  # what Excel saves as CSV UTF-8, Unicode Text and plain CSV
# Both are far above the limit for a cell, so that a row with a huge cell is still read as one row, and rejected.
_MAX_LINE = 1 << 21
_MAX_LINES_IN_ROW = 10_000
_NOT_TEXT = "this is not a workbook, Parquet, or text in UTF-8, UTF-16 or Windows-1252: save it as CSV UTF-8"
_HAS_NUL = "this has NUL bytes, so it is binary, damaged, or UTF-16 with no byte order mark: save it as CSV UTF-8"
_SHORT = "rows with fewer cells than the header end in blanks"

csv.field_size_limit(sys.maxsize)


def open_delimited(path: Path, specs: Sequence[TableSpec]) -> RawTable:
    with path.open("rb") as binary:
        blocks = iter(partial(binary.read, inputs.BLOCK_BYTES), b"")
        encoding = inputs.detect_encoding(next(filterfalse(bytes.isascii, blocks), b""), _ENCODINGS)
    with _text(path, encoding) as file:
        top = list(islice(iter(lambda: _line(file), ""), SEARCHED_ROWS))
    if not "".join(top).strip():
        raise InputError("the file is empty")
    (taken, separator), header = find_header(_possible_headers(top), specs)
    notes = [] if encoding.lower().startswith("utf") else [f"read as {encoding} text, since it is not UTF-8"]
    return RawTable(header, lambda: _batches(_text(path, encoding), taken, separator, len(header.names), notes), notes)


@contextmanager
def _text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise InputError(_NOT_TEXT) from None


def _line(file: TextIO) -> str:
    """Reads a line. Of one that is too long, only the beginning is kept."""
    line = piece = file.readline(_MAX_LINE)
    if "\0" in line:
        raise InputError(_HAS_NUL)
    while len(piece) == _MAX_LINE and not piece.endswith("\n"):
        piece, line = file.readline(_MAX_LINE), line[:_MAX_LINE] + "\n"
    return line


def _possible_headers(top: list[str]) -> Iterator[tuple[tuple[int, str], list[str]]]:
    """Splits each line at each separator. That needs no guess, and passes over titles and `sep=;`."""
    for first in range(len(top)):
        for separator in ",;\t|":
            names, taken = _record(top, first, separator)
            yield (first + taken, separator), names or []


def _batches(
    text: AbstractContextManager[TextIO], done: int, separator: str, width: int, notes: list[str]
) -> Iterator[CellBatch]:
    with text as file:
        for _ in range(done):
            _line(file)
        while block := file.read(BLOCK_CHARACTERS) + _line(file):
            if "\0" in block:
                raise InputError(_HAS_NUL)
            if batch := _regular(block, done + 1, separator, width):
                done += len(batch.lines)
            else:
                lines = re.findall(r"[^\n]*\n|[^\n]+", block)
                batch = _ragged(lines, file, done + 1, separator, width, notes)
                done += len(lines)
            yield batch


def _regular(block: str, first: int, separator: str, width: int) -> CellBatch | None:
    """Splits a block with Arrow. Returns None unless each row is one line of the header's width."""
    body = block.removesuffix("\n")
    # Arrow would keep a quote that follows a space, and close one that the last line leaves open.
    if '"' in body and (' "' in body or body[body.rfind("\n") + 1 :].count('"') % 2):
        return None
    names = [str(position) for position in range(width)]
    content = block.encode()
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        if len(table) == body.count("\n") + 1:
            cells = [column.combine_chunks() for column in table.columns]
            return CellBatch(range(first, first + len(table)), cells, lambda: body.split("\n"))
    return None


def _record(lines: list[str], at: int, separator: str, file: TextIO | None = None) -> tuple[list[str] | None, int]:
    """Returns the cells of the row that starts at a line (None for an unclosed quote) and how many lines it takes."""

    def following() -> Iterator[str]:
        for index in range(at, at + _MAX_LINES_IN_ROW):
            if index == len(lines):
                if not (file and (line := _line(file))):
                    return
                lines.append(line)
            yield lines[index]

    if '"' not in lines[at]:
        return lines[at].removesuffix("\n").split(separator), 1
    with suppress(csv.Error):
        reader = csv.reader(following(), delimiter=separator, skipinitialspace=True, strict=True)
        return next(reader), reader.line_num
    # A stray quote must cost one line, not swallow those after it.
    if lines[at].count('"') % 2 == 0:
        with suppress(csv.Error):
            return next(csv.reader([lines[at].rstrip("\n")], delimiter=separator, skipinitialspace=True)), 1
    return None, 1


def _ragged(lines: list[str], file: TextIO, first: int, separator: str, width: int, notes: list[str]) -> CellBatch:
    """Splits row by row. A quoted cell that runs past the block extends `lines` from the file."""
    numbers, rows, written = [], [], []
    at = 0
    while at < len(lines):
        cells, taken = _record(lines, at, separator, file)
        if cells is None or "".join(cells).strip():
            numbers.append(first + at)
            rows.append(cells or [])
            written.append("".join(lines[at : at + taken]).removesuffix("\n"))
        at += taken
    lengths = Counter(map(len, rows))
    usual = max(lengths, key=lambda length: (lengths[length], -length), default=width)
    problems = [_misfit(cells, text, width, usual) for cells, text in zip(rows, written, strict=True)]
    short = [number for number, cells in zip(numbers, rows, strict=True) if 1 < len(cells) < width]
    if short == [first + len(lines) - 1] and not lines[-1].endswith("\n"):
        problems[-1] = f"the file seems cut off: its last row has {len(rows[-1])} of {width} cells"
    elif short and not any(note.startswith(_SHORT) for note in notes):
        notes.append(f"{_SHORT} (the first is line {short[0]})")
    columns = [[cells[i] if i < len(cells) else "" for cells in rows] for i in range(width)]
    arrays = [pa.array(column, pa.string()) for column in columns]
    return CellBatch(numbers, arrays, lambda: written, pa.array(problems, pa.string()))


def _misfit(cells: list[str], text: str, width: int, usual: int) -> str | None:
    if len(text) >= _MAX_LINE:
        return f"the row is longer than the limit of {_MAX_LINE:,} characters"
    if not cells:
        return "a quotation mark is opened and not closed"
    # Even a blank extra cell may have been pushed there by an unquoted 1,234, unless most rows have it.
    if len(cells) > max(width, usual) or "".join(cells[width:]).strip():
        return f"{len(cells)} cells under a header of {width}: quote a value that holds the separator"
    return None
