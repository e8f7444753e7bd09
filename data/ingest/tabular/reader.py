"""Reads a table of any format into one typed Parquet file, a batch at a time, without the rows that are not data."""

import re
import uuid
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...core.errors import InputError
from ...core.parsing import DateOrder, quoted
from ...feeds.table_spec import TableSpec
from .cells import FORMULA_ERRORS, TYPES, CellReader
from .delimited import open_delimited
from .formats import CellBatch, RawTable, open_parquet, open_workbook
from .header import Header, check_kind, check_outcomes, key, match

_OPENERS = {b"PAR1": open_parquet, b"PK\x03\x04": open_workbook, b"\xd0\xcf\x11\xe0": open_workbook}
MAX_CELL = 131_072  # characters: four times what a cell of Excel holds
# Besides spaces, the invisible marks that come along with pasted text and concatenated files.
_PADDING = " \t\r\n\v\f\x1a\u00a0\u2002\u2003\u2007\u2009\u202f\u3000\u200b\u200e\u200f\u2060\ufeff"
_TOTAL = re.compile(r"(grand |sub-?)?totals?( \(.*\))?:?|sum:?", re.IGNORECASE)
_NUMBER = r"^\s*[-+$€]?\d[\d.,' ]*([eE][-+]?\d+)?\s*(%|\pL{1,5})?\s*$"
_ADDED = ("other_cells", "problem", "text")


@dataclass(frozen=True)
class Table:
    """`path` is Parquet: `line`, the spec's columns, `other_cells`, and for a bad row its `problem` and `text`.

    `other_cells` joins the cells of the ignored columns, so that rows which differ only there can be told apart.
    """

    spec: TableSpec
    path: Path
    columns: tuple[str, ...]  # those of the spec that the file has
    notes: tuple[str, ...]


def read_table(path: Path, specs: Sequence[TableSpec], scratch: Path, date_order: DateOrder | None = None) -> Table:
    """Reads the file as whichever of the specs its header names. A fault of the whole is an InputError."""
    with path.open("rb") as file:
        raw = _OPENERS.get(file.read(4), open_delimited)(path, specs)
    # A single spec is the user's word for what the table is.
    if len(specs) > 1 and (raw.header.doubts or raw.header.unread_outcomes):
        with_numbers = _columns_with_numbers(raw)
        check_kind(raw.header, with_numbers)
        check_outcomes(raw.header, with_numbers)
    scratch.mkdir(parents=True, exist_ok=True)
    target = scratch / f"table-{uuid.uuid4().hex}.parquet"
    notes: dict[str, str] = {}  # By subject, so that each is said once.
    cells = CellReader(date_order, notes)
    try:
        # Evidence only grows, so this ends; most files need one turn.
        while not _write(raw, cells, notes, target):
            pass
        cells.check_dates()
    except BaseException:
        target.unlink(missing_ok=True)
        raise
    columns = tuple(column.name for column in raw.header.positions)
    return Table(raw.header.spec, target, columns, (*raw.header.notes(), *raw.notes, *notes.values()))


def _columns_with_numbers(raw: RawTable) -> list[str]:
    """Names the columns in which a cell of the first batch is a number, with or without a unit."""
    return [
        name
        for batch in islice(raw.batches(), 1)
        for name, cells in zip(raw.header.names, batch.cells, strict=True)
        if pc.any(pc.match_substring_regex(cells.cast(pa.string()), _NUMBER)).as_py()
    ]


def _write(raw: RawTable, cells: CellReader, notes: dict[str, str], target: Path) -> bool:
    """Writes the typed rows. Returns False if it stopped because a cell changed the meaning of earlier ones."""
    spec = raw.header.spec
    labels = [column.name for column in spec.columns if column.type == "text"]
    with (
        pq.ParquetWriter(str(target), _schema(spec), use_dictionary=labels, write_statistics=False) as writer,
        ThreadPoolExecutor(1) as background,
    ):
        writing: Future[None] = background.submit(lambda: None)
        for batch in raw.batches():
            rows = _typed_rows(batch, raw.header, cells, notes)
            writing.result()
            if cells.order.revised() | cells.thousands.revised():
                return False
            writing = background.submit(writer.write_table, rows)
        writing.result()
    return True


def _schema(spec: TableSpec) -> pa.Schema:
    columns = [(column.name, TYPES[column.type]) for column in spec.columns]
    return pa.schema([("line", pa.int64()), *columns, *((name, pa.string()) for name in _ADDED)])


def _typed_rows(batch: CellBatch, header: Header, reader: CellReader, notes: dict[str, str]) -> pa.Table:
    size = len(batch.lines)
    cells = [_trimmed(column) for column in batch.cells]
    nothing = pa.nulls(size, pa.string())
    cells, problems = _without_huge(cells, header, nothing)
    other_cells = _other_cells(header, cells, notes)
    columns = []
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
    table = pa.table([lines, *columns, other_cells, problems, text], schema=_schema(header.spec))
    return table if keep.all() else table.filter(keep)


def _trimmed(cells: pa.Array) -> pa.Array:
    if cells.type != pa.string():
        return cells
    cells = pc.utf8_trim(cells, _PADDING)
    filled = pc.not_equal(cells, "")
    return cells if pc.all(filled).as_py() else pc.if_else(filled, cells, None)


def _without_huge(cells: list[pa.Array], header: Header, problems: pa.Array) -> tuple[list[pa.Array], pa.Array]:
    """Cuts the cells that are over the limit, and gives their rows a problem."""
    kept = []
    for name, column in zip(header.names, cells, strict=True):
        is_huge = column.type == pa.string() and (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL
        if is_huge:
            problem = f"the cell under {quoted(name)} is longer than the limit of {MAX_CELL:,} characters"
            problems = pc.coalesce(problems, pc.if_else(pc.greater(pc.utf8_length(column), MAX_CELL), problem, None))
        kept.append(pc.utf8_slice_codeunits(column, 0, MAX_CELL) if is_huge else column)
    return kept, problems


def _written(batch: CellBatch) -> pa.Array:
    if batch.written:
        return pa.array(batch.written(), pa.string())
    cells = (column.cast(pa.string()) for column in batch.cells)
    return pc.binary_join_element_wise(*cells, ",", null_handling="replace")


def _other_cells(header: Header, cells: list[pa.Array], notes: dict[str, str]) -> pa.Array:
    """Joins each row's cells in the columns that are not read, and notes those columns."""
    ignored = sorted(set(range(len(cells))) - set(header.positions.values()))
    for position in ignored:
        if name := header.names[position].strip():
            notes[f"column {position}"] = f"ignored the unknown column {quoted(name)}"
        elif cells[position].null_count < len(cells[position]):
            notes[f"column {position}"] = f"ignored column {position + 1}, which has values but no name"
    if not ignored:
        return pa.nulls(len(cells[0]), pa.string())
    # Another file may order them otherwise. Unnamed ones go last, where blanks are trimmed.
    ignored.sort(key=lambda position: key(header.names[position]), reverse=True)
    joined = pc.binary_join_element_wise(*(cells[position] for position in ignored), "\t", null_handling="replace")
    joined = pc.utf8_rtrim(joined, "\t")
    return pc.if_else(pc.equal(joined, ""), None, joined)


def _not_data(
    batch: CellBatch, header: Header, cells: list[pa.Array], problems: pa.Array, notes: dict[str, str]
) -> list[int]:
    """Finds repeated headers, totals, fences and comments. Only rows that begin like one reach Python."""
    used = sorted(header.positions.values())
    texts = [cells[position] for position in used if cells[position].type == pa.string()]
    if not texts:
        return []
    leading = pc.coalesce(*texts) if texts[0].null_count else texts[0]
    keys = {key(name) for name in (*header.renamed.values(), *(column.name for column in header.spec.columns))}
    names = "|".join(r"[\W_]*".join(name) for name in sorted(keys))
    suspect = pc.match_substring_regex(
        leading, rf"^(#|```|\W*({names}|{_TOTAL.pattern})(\W*utc)?\W*$)", ignore_case=True
    )
    found = []
    for index in pc.indices_nonzero(suspect).to_pylist():
        row = [str(column[index].as_py() or "") for column in cells]
        line, first = batch.lines[index], leading[index].as_py()
        if not match(row, header.spec).missing:
            _check_repeat(row, header, line)
        elif first.startswith("```"):
            pass  # the fence around a table that was copied from a chat or a wiki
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
