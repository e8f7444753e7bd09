"""What every file format is turned into: a header, and batches of rows not yet checked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa

from .header import Header

BATCH_ROWS = 65_536


@dataclass(frozen=True)
class Batch:
    lines: Sequence[int]
    # One array for each name in the header: text, or else already of its column's type.
    cells: list[pa.Array]
    # The rows as written, asked for only if one is bad.
    written: Callable[[], Sequence[str]] | None = None
    problems: pa.Array | None = None


@dataclass(frozen=True)
class Source:
    header: Header
    batches: Callable[[], Iterator[Batch]]
    notes: list[str] = field(default_factory=list)


def cell_text(value: object, counted: bool = False) -> str:
    """A workbook's or a Parquet file's typed value, spelled so that it has only one reading."""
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
