"""The fields of a fact table. Each is declared once; select lists, filters and row models follow from it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pydantic

from ..core.sql import Sql, quote
from ..store import db
from ..store.row_groups import column_names

_TYPES: dict[str, tuple[type, pa.DataType]] = {
    "VARCHAR": (str, pa.string()),
    "BOOLEAN": (bool, pa.bool_()),
    "INTEGER": (int, pa.int64()),
    "BIGINT": (int, pa.int64()),
    "UBIGINT": (int, pa.uint64()),
    "DOUBLE": (float, pa.float64()),
    "TIMESTAMP": (datetime, pa.timestamp("us")),
}


@dataclass(frozen=True)
class Field:
    name: str
    title: str = ""  # as a page shows it; a field without one is internal, and in no filter or reply
    _: KW_ONLY
    type: str = "VARCHAR"  # DuckDB's
    default: Any = None  # where a feed does not say, or a file is older than the field
    description: str = ""
    public: bool = False  # whether a public server may show it

    @property
    def default_sql(self) -> str:
        literal = quote(self.default) if isinstance(self.default, str) else str(self.default).replace("None", "NULL")
        return f"{literal}::{self.type}"

    @property
    def model_field(self) -> tuple[Any, Any]:
        """Returns its declaration in a row model, for `pydantic.create_model`."""
        kind = _TYPES[self.type][0]
        return kind | None if self.default is None else kind, pydantic.Field(description=self.description or None)

    @property
    def arrow_type(self) -> pa.DataType:
        return _TYPES[self.type][1]


@dataclass(frozen=True)
class Attribute(Field):
    """A detail of one record, which no rollup keeps."""


@dataclass(frozen=True, kw_only=True)
class Dimension(Field):
    """A label with few values, which queries filter and group by."""

    default: Any = "unknown"
    is_code: bool = False  # its values hold no comma, so `vo=atlas,cms` can mean two


@dataclass(frozen=True, kw_only=True)
class Measure(Field):
    """A value that rollups keep."""

    combine: str = ""  # SQL that combines it over rows

    @property
    def aggregate(self) -> str:
        return self.combine

    @property
    def definition(self) -> str:
        """Returns a text that changes whenever the stored values would."""
        return self.aggregate


@dataclass(frozen=True, kw_only=True)
class Sum(Measure):
    """A measure that adds up. It counts in the bin in which its record ended, unless it is `spread` over the span."""

    type: str = "BIGINT"
    default: Any = 0
    public: bool = True
    spread: bool = False
    formula: str = ""  # SQL over a record, for a sum that records do not store

    @property
    def aggregate(self) -> str:
        return f"sum({self.name})::BIGINT"

    @property
    def definition(self) -> str:
        return f"{'spread' if self.spread else 'sum'}({self.formula})"


@dataclass(frozen=True, kw_only=True)
class Extreme(Measure):
    """The earliest or the latest of some times."""

    type: str = "TIMESTAMP"
    function: Literal["min", "max"]

    @property
    def aggregate(self) -> str:
        return f"{self.function}({self.name})"

    @property
    def ufunc(self) -> np.ufunc:
        return np.minimum if self.function == "min" else np.maximum


@dataclass(frozen=True, kw_only=True)
class Gauge(Sum):
    """A count of what was in progress during a bin.

    It adds up over labels, but not over time: a wider bin has its last part's gauge and the other parts' `ended`.
    """

    ended: str


@dataclass(frozen=True)
class Ratio:
    """A quotient of sums. It is worked out last, and is null where the denominator is 0."""

    name: str
    numerator: tuple[str, ...]
    denominator: tuple[str, ...]
    description: str = ""


def scan(fields: Iterable[Field], paths: Sequence[Any], numbered: bool = False) -> Sql:
    """Returns a query of Parquet files in which a field that a file lacks has its default.

    There must be a path. With `numbered`, rows also have their `file_row_number`.
    """
    fields, by_lack = list(fields), defaultdict(list)
    for path in paths:
        present = column_names(str(path))
        lacking = "".join(f', {field.default_sql} AS "{field.name}"' for field in fields if field.name not in present)
        by_lack[lacking].append(path)
    columns = "*, file_row_number" if numbered else "*"
    return Sql.join(
        "UNION ALL BY NAME",
        (Sql(f"SELECT {columns}{lacking} FROM {db.parquet('paths')}", paths=own) for lacking, own in by_lack.items()),
    )
