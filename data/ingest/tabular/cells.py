"""Turns a column of text into counts or times: by Arrow if it is plain, else each spelling in Python."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...core import parsing
from ...core.errors import InputError
from ...core.parsing import DateOrder, quoted
from ...feeds.table_spec import ColumnSpec

TYPES = {"text": pa.string(), "count": pa.int64(), "time": pa.timestamp("us")}
FORMULA_ERRORS = ["#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!", "#N/A"]
_NOTHING = {"-", "--", "–", "—", "n/a", "n.a.", "na", "#n/a", "<na>", "nan", "nat", "none", "null", "\\n"}


class Convention:
    """A file's order of day and month, or its thousands mark, as learnt from the cells that have only one reading."""

    def __init__(self) -> None:
        self.evidence: dict[str, str] = {}
        self.ambiguous: str | None = None
        self._evidence_used: set[int] = set()

    @property
    def choice(self) -> str | None:
        return next(iter(self.evidence)) if len(self.evidence) == 1 else None

    def pick(self, text: str, readings: Mapping[Any, Any]) -> Any:
        """Returns the reading that the file has supported so far, or None."""
        if len(readings) == 1:
            self.evidence.setdefault(next(iter(readings)), quoted(text))
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        self.ambiguous = self.ambiguous or text
        self._evidence_used.add(len(self.evidence))
        return readings.get(self.choice)

    def revised(self) -> bool:
        """Tells whether a cell was read before the evidence that decides it, so that reading must start again."""
        stale = bool(self._evidence_used - {len(self.evidence)})
        if stale:
            self._evidence_used.clear()
        return stale


class CellReader:
    """Reads the columns of one file, and remembers its conventions from batch to batch."""

    def __init__(self, date_order: DateOrder | None, notes: dict[str, str]) -> None:
        self.order = Convention()
        self.thousands = Convention()
        self._notes = notes
        if date_order:
            self.order.evidence[date_order] = f"--dates {date_order}"

    def read(self, column: ColumnSpec, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Returns the typed values and, beside each, what is wrong with it."""
        values, faults = cells, pa.nulls(len(cells), pa.string())
        if column.type == "text":
            values, faults = self._labels(column, cells)
        elif cells.type != TYPES[column.type]:
            values = _plain_counts(cells) if column.type == "count" else _plain_times(cells)
            if values is None:
                values, faults = self._spelled(column, cells)
        if values.null_count and column.required and not column.blank_ok:
            faults = pc.coalesce(faults, pc.if_else(values.is_null(), f"{column.name} is blank", None))
        return values, faults

    def check_dates(self) -> None:
        if self.order.ambiguous and not self.order.choice:
            value = quoted(self.order.ambiguous)
            if shown := self.order.evidence:
                raise InputError(
                    f"the date {value} is ambiguous, since {shown['dmy']} puts the day first and "
                    f"{shown['mdy']} the month: write the dates as YYYY-MM-DD"
                )
            raise InputError(
                f"the date {value} is ambiguous, and no other shows whether day or month comes first: "
                "give --dates dmy or --dates mdy"
            )

    def _labels(self, column: ColumnSpec, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        faults = pa.nulls(len(cells), pa.string())
        if pc.any(pc.starts_with(cells, "#")).as_py():
            fault = pc.binary_join_element_wise(f"{column.name}:", cells, "is a formula's error", " ")
            faults = pc.if_else(pc.is_in(cells, pa.array(FORMULA_ERRORS)), fault, None)
        if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            distinct = pc.replace_substring_regex(cells, "[\u00a0\u2007\u202f]", " ").dictionary_encode()
            cells = pa.array(map(_composed, distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)
        # Excel does this to a long numeric identifier, too.
        for text in cells.filter(pc.match_like(cells, "%E+%"))[:100].to_pylist():
            self._note_rounding(column, text)
        return cells, faults

    def _note_rounding(self, column: ColumnSpec, text: str) -> None:
        if re.fullmatch(r"[\d.,]+[eE]\+?\d+", text):
            note = f"{column.name}: a spreadsheet may have rounded numbers in scientific notation ({text})"
            self._notes.setdefault(f"rounding in {column.name}", note)

    def _spelled(self, column: ColumnSpec, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        parse: Callable[[str], object] = self._count if column.type == "count" else self._time
        distinct = cells.dictionary_encode()
        values, faults = [], []
        for text in distinct.dictionary.to_pylist():
            value = fault = None
            if text.lower() in _NOTHING and (column.blank_ok or not column.required):
                self._notes.setdefault(f"nothing in {column.name}", f"{column.name}: {text!r} was read as blank")
            else:
                try:
                    value = parse(text)
                    self._note_rounding(column, text)
                except ValueError as error:
                    fault = f"{column.name}: {error}"
            values.append(value)
            faults.append(fault)
        return (
            pa.array(values, TYPES[column.type]).take(distinct.indices),
            pa.array(faults, pa.string()).take(distinct.indices),
        )

    def _time(self, text: str) -> datetime | None:
        return self.order.pick(text, parsing.time_readings(text))

    def _count(self, text: str) -> int:
        if text.isdecimal() and len(text) < 19:
            return int(text)
        readings = parsing.count_readings(text)
        if list(readings) == ["."] and readings["."] != int(readings["."]):
            # 12,5 may be a slip: it casts doubt on 1,000, but must not make it 1.
            self.thousands.evidence.setdefault(",", quoted(text))
        number = self.thousands.pick(text, readings)
        if number is None and self.thousands.evidence:
            raise ValueError(f"{quoted(text)} is ambiguous in this file: write it without a point or comma")
        return parsing.parse_count(text) if number is None else parsing.whole(text, number)


def _composed(text: str) -> str:
    """Joins accents to their letters, which macOS keeps apart. A path stays as it is, or it would name no file."""
    return text if "/" in text else unicodedata.normalize("NFC", text)


def _plain_counts(cells: pa.Array) -> pa.Array | None:
    if not pc.all(pc.ascii_is_decimal(cells), min_count=0).as_py():
        # pandas writes 12.0 throughout a column that has one blank.
        cells = pc.if_else(pc.ends_with(cells, ".0"), pc.utf8_slice_codeunits(cells, 0, -2), cells)
        if not pc.all(pc.ascii_is_decimal(cells)).as_py():
            return None
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.int64())
    return None


def _plain_times(cells: pa.Array) -> pa.Array | None:
    # A cast that fails is slow, so one cell chooses which to try.
    sample = next(iter(cells.drop_null()[:1].to_pylist()), "2000-01-01")
    if not re.match(r"\d{4}-\d\d-\d\d", sample):
        return None
    if sample.endswith(" UTC"):
        cells = pc.replace_substring(cells, " UTC", "Z")
    zone = "UTC" if re.search("[Z+-]| UTC", sample[10:]) else None
    unit = "ns" if re.search(r"\.\d{7}", sample) else "us"
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.timestamp(unit, zone)).cast(TYPES["time"], safe=False)
    return None
