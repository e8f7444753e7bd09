"""Makes a batch of cells into typed rows, and leaves out the rows that are not data."""

import re
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ...core.parsing import quoted
from ...feeds.table_spec import TableSpec
from .cells import FORMULA_ERRORS, TYPES, Cells
from .header import Header, key, match
from .source import Batch

# Besides spaces, the invisible marks that come along with pasted text and concatenated files.
_PADDING = " \t\r\n\v\f\x1a\u00a0\u2002\u2003\u2007\u2009\u202f\u3000\u200b\u200e\u200f\u2060\ufeff"
_TOTAL = re.compile(r"(grand |sub-?)?totals?( \(.*\))?:?|sum:?", re.IGNORECASE)


def schema(spec: TableSpec) -> pa.Schema:
    columns = [(column.name, TYPES[column.type]) for column in spec.columns]
    return pa.schema([("line", pa.int64()), *columns, ("problem", pa.string()), ("text", pa.string())])


def typed_rows(batch: Batch, header: Header, reader: Cells, notes: dict[str, str]) -> pa.Table:
    size = len(batch.lines)
    cells = [_trimmed(column) for column in batch.cells]
    _note_ignored(header, cells, notes)
    columns = []
    problems = nothing = pa.nulls(size, pa.string())
    for column in header.spec.columns:
        values, faults = pa.nulls(size, TYPES[column.type]), nothing
        if column in header.positions:
            values, faults = reader.read(column, cells[header.positions[column]])
        columns.append(values)
        if faults.null_count < size:
            problems = pc.coalesce(problems, faults)
    keep = reduce(pc.or_, (column.is_valid() for column in cells))
    if batch.problems is not None:
        problems = pc.coalesce(batch.problems, problems)
        keep = pc.or_(keep, batch.problems.is_valid())
    keep = keep.to_numpy(zero_copy_only=False, writable=True)
    keep[_not_data(batch, header, cells, problems, notes)] = False
    text = pc.if_else(problems.is_valid(), _written(batch), None) if problems.null_count < size else nothing
    lines = np.arange(batch.lines.start, batch.lines.stop) if isinstance(batch.lines, range) else batch.lines
    table = pa.table([lines, *columns, problems, text], schema=schema(header.spec))
    return table if keep.all() else table.filter(keep)


def _trimmed(cells: pa.Array) -> pa.Array:
    if cells.type != pa.string():
        return cells
    cells = pc.utf8_trim(cells, _PADDING)
    filled = pc.not_equal(cells, "")
    return cells if pc.all(filled).as_py() else pc.if_else(filled, cells, None)


def _written(batch: Batch) -> pa.Array:
    if batch.written:
        return pa.array(batch.written(), pa.string())
    cells = (column.cast(pa.string()) for column in batch.cells)
    return pc.binary_join_element_wise(*cells, ",", null_handling="replace")


def _note_ignored(header: Header, cells: list[pa.Array], notes: dict[str, str]) -> None:
    for position in sorted(set(range(len(cells))) - set(header.positions.values())):
        if name := header.names[position].strip():
            notes[f"column {position}"] = f"ignored the unknown column {quoted(name)}"
        elif cells[position].null_count < len(cells[position]):
            notes[f"column {position}"] = f"ignored column {position + 1}, which has values but no name"


def _not_data(
    batch: Batch, header: Header, cells: list[pa.Array], problems: pa.Array, notes: dict[str, str]
) -> list[int]:
    """Finds repeated headers, totals and comments. Only rows that begin like one reach Python."""
    used = sorted(header.positions.values())
    texts = [cells[position] for position in used if cells[position].type == pa.string()]
    if not texts:
        return []
    leading = pc.coalesce(*texts) if texts[0].null_count else texts[0]
    names = "|".join(r"[\W_]*".join(key(column.name)) for column in header.spec.columns)
    suspect = pc.match_substring_regex(leading, rf"^(#|\W*({names}|{_TOTAL.pattern})(\W*utc)?\W*$)", ignore_case=True)
    found = []
    for index in pc.indices_nonzero(suspect).to_pylist():
        row = [str(column[index].as_py() or "") for column in cells]
        line, first = batch.lines[index], leading[index].as_py()
        if not match(row, header.spec).missing:
            _check_repeat(row, header, line)
        elif _TOTAL.fullmatch(first) and (problems[index].is_valid or "total" in first.lower()):
            notes.setdefault("totals", f"left out rows of totals (the first is line {line})")
        elif re.match(r"#(?![#\d])", row[0]) and row[0] not in FORMULA_ERRORS:
            notes.setdefault("comments", f"left out rows that begin with # (the first is line {line})")
        else:
            continue
        found.append(index)
    return found


def _check_repeat(row: list[str], header: Header, line: int) -> None:
    if match(row, header.spec).positions != header.positions:
        raise InputError(f"line {line} is a second header with other columns: give each table a file of its own")
