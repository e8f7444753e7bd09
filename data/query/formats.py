"""Writes a result as JSON, CSV or XML. The API and the command line send the same bytes."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..core.clock import iso
from ..core.errors import QueryError
from ..store import db
from .result import Result

CHUNK_ROWS = 50_000  # written at a time: about 10 MB of text
_NOT_IN_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}


def _envelope(result: Result) -> dict[str, Any]:
    return {
        "from": iso(result.window.start),
        "to": iso(result.window.end),
        "missing": list(result.missing),
        "truncated": result.next is not None,
        "next": result.next and f"?{result.next}",
        **result.metadata,
    }


def printable(rows: pa.Table) -> pa.Table:
    """Returns the rows with their times as ISO 8601 text."""
    for number, field in enumerate(rows.schema):
        if pa.types.is_dictionary(field.type):
            rows = rows.set_column(number, field.name, rows[number].cast(pa.string()))
        if pa.types.is_timestamp(field.type):
            text = rows[number].cast(pa.timestamp("ms"), safe=False).cast(pa.string())
            text = pc.replace_substring(pc.binary_join_element_wise(text, "Z", ""), ".000Z", "Z")
            rows = rows.set_column(number, field.name, pc.replace_substring(text, " ", "T"))
    return rows


def _split(rows: pa.Table) -> Iterator[pa.Table]:
    """Yields printable chunks. Writing one at a time bounds memory, and lets other requests run in between."""
    return (printable(rows.slice(start, CHUNK_ROWS)) for start in range(0, rows.num_rows, CHUNK_ROWS))


def _join(texts: pa.ChunkedArray, separator: str) -> bytes:
    lists = (pa.ListArray.from_arrays([0, len(chunk)], chunk) for chunk in texts.chunks if len(chunk))
    return separator.encode().join(pc.binary_join(each, separator)[0].as_buffer() for each in lists)


def as_json(result: Result) -> Iterator[bytes]:
    yield orjson.dumps(_envelope(result))[:-1] + b',"rows":['
    for number, chunk in enumerate(_split(result.rows)):
        if number:
            yield b","
        # DuckDB writes a matrix's 16,000 rows four times as fast as Python can even build their dicts.
        yield _join(db.as_json(chunk), ",")
    yield b"]}\n"


def as_csv(result: Result) -> Iterator[bytes]:
    for number, chunk in enumerate(_split(result.rows) if result.rows.num_rows else [result.rows]):
        output, cells = io.BytesIO(), pa.table([_csv_cells(column) for column in chunk.columns], chunk.column_names)
        pyarrow.csv.write_csv(cells, output, pyarrow.csv.WriteOptions(include_header=not number))
        yield output.getvalue()


def _csv_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        column = pa.array([orjson.dumps(value).decode() for value in column.to_pylist()], pa.string())
    if not pa.types.is_string(column.type):
        return column
    # A spreadsheet would run such text as a formula; the apostrophe keeps it text.
    return pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")


def as_xml(result: Result) -> Iterator[bytes]:
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<answer>{_xml(_envelope(result))}<rows>'.encode()
    for chunk in _split(result.rows):
        fields = [part for name in chunk.column_names for part in (f"<{name}>", _xml_texts(chunk[name]), f"</{name}>")]
        yield _join(pc.binary_join_element_wise("<row>", *fields, "</row>", "", null_handling="replace"), "")
    yield b"</rows></answer>\n"


def _xml_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        return pa.chunked_array([[_xml(value) for value in column.to_pylist()]], pa.string())
    if not pa.types.is_string(column.type):
        return column.cast(pa.string())
    for sign, entity in _ENTITIES.items():
        column = pc.replace_substring(column, sign, entity)
    return pc.replace_substring_regex(column, _NOT_IN_XML, "\ufffd")


def _xml(value: Any) -> str:
    """Returns the content of the element for a value."""
    if isinstance(value, dict):
        return "".join(_element(name, item) for name, item in value.items())
    if isinstance(value, list | tuple):
        return "".join(_element("item", item) for item in value)
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return re.sub(_NOT_IN_XML, "\ufffd", text.translate(str.maketrans(_ENTITIES)))


def _element(name: str, value: Any) -> str:
    if re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
        return f"<{name}>{_xml(value)}</{name}>"
    return f"<item><name>{_xml(name)}</name><value>{_xml(value)}</value></item>"  # a key that came from data


@dataclass(frozen=True)
class Format:
    media_type: str
    stream: Callable[[Result], Iterator[bytes]]

    def write(self, result: Result) -> bytes:
        return b"".join(self.stream(result))


FORMATS = {
    "json": Format("application/json", as_json),
    "csv": Format("text/csv", as_csv),
    "xml": Format("application/xml", as_xml),
}


def split_format(parameters: list[tuple[str, str]]) -> tuple[str | None, list[tuple[str, str]]]:
    """Returns the format that the parameters ask for, if any, and the other parameters."""
    name = dict(parameters).get("format", "").lower() or None
    if name and name not in FORMATS:
        raise QueryError(f"format: must be one of {', '.join(FORMATS)}")
    return name, [pair for pair in parameters if pair[0] != "format"]
