"""Reads a table of any format into one typed Parquet file, a batch at a time."""

import uuid
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq

from ...core.parsing import DateOrder
from ...feeds.table_spec import Table, TableSpec
from .cells import Cells
from .delimited import open_delimited
from .parquet import open_parquet
from .rows import schema, typed_rows
from .source import Source
from .workbook import open_workbook

_OPENERS = {b"PAR1": open_parquet, b"PK\x03\x04": open_workbook, b"\xd0\xcf\x11\xe0": open_workbook}


def read_table(path: Path, specs: Sequence[TableSpec], scratch: Path, date_order: DateOrder | None = None) -> Table:
    """Reads the file as whichever of the specs its header names. A fault of the whole is an InputError."""
    with path.open("rb") as file:
        source = _OPENERS.get(file.read(4), open_delimited)(path, specs)
    scratch.mkdir(parents=True, exist_ok=True)
    target = scratch / f"table-{uuid.uuid4().hex}.parquet"
    notes: dict[str, str] = {}  # By subject, so that each is said once.
    if rival := source.header.rival:
        notes["rival"] = (
            f"read as the {source.header.spec.name} table; the {rival.spec.name} table would need {rival.missing[0]}"
        )
    cells = Cells(date_order, notes)
    try:
        # Evidence only grows, so this ends; most files need one turn.
        while not _write(source, cells, notes, target):
            pass
        cells.check_dates()
    except BaseException:
        target.unlink(missing_ok=True)
        raise
    return Table(source.header.spec, target, (*source.notes, *notes.values()))


def _write(source: Source, cells: Cells, notes: dict[str, str], target: Path) -> bool:
    """False if it stopped because a cell changed the meaning of earlier ones."""
    spec = source.header.spec
    labels = [column.name for column in spec.columns if column.type == "text"]
    with (
        pq.ParquetWriter(str(target), schema(spec), use_dictionary=labels, write_statistics=False) as writer,
        ThreadPoolExecutor(1) as background,
    ):
        writing: Future[None] = background.submit(lambda: None)
        for batch in source.batches():
            rows = typed_rows(batch, source.header, cells, notes)
            writing.result()
            if cells.order.revised() | cells.thousands.revised():
                return False
            writing = background.submit(writer.write_table, rows)
        writing.result()
    return True
