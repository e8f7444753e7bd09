"""What a caller asks of a table, and what it gets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Column:
    """The header must have a required column, and a blank in it rejects the row unless `blank_ok`."""

    name: str
    type: Literal["text", "count", "time"] = "text"
    required: bool = False
    blank_ok: bool = False


@dataclass(frozen=True)
class TableSpec:
    name: str
    columns: tuple[Column, ...]
    # For a table of a few common names: those that show a header to be another table's, perhaps an incomplete one.
    unlike: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    """`path` is Parquet: `line`, the spec's columns, and for a bad row its `problem` and `text`."""

    spec: TableSpec
    path: Path
    notes: tuple[str, ...]
