"""What a public server shows. Text is hidden unless a model lists it, so a new field cannot leak by oversight.

    class Error(BaseModel):
        PUBLIC: ClassVar = ("id", "pattern")  # any other column of text reads "(hidden)"

    class Errors(ListQuery):
        PUBLIC = ("search",)  # any other parameter of text is refused, since its matches would give the text away

A name that the query, its `Row` or one of their base classes lists is public as a column and as a parameter. Numbers,
times, flags and `Literal` choices are public unless they are annotated with `PRIVATE`. A query with `is_private` is
refused altogether.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, Literal, get_args, get_origin

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ..core.errors import CountedTwiceError, GridboardError, NoMemberError, QueryError
from .query import Query
from .result import Result

PRIVATE = object()
HIDDEN = "(hidden)"
_NOT_TEXT = (pa.types.is_primitive, pa.types.is_decimal, pa.types.is_null)


class PrivateError(QueryError):
    """A query that a public server refuses. A page catches it to leave one panel out."""


@cache
def public_names(kind: type[Query]) -> frozenset[str]:
    """Returns the columns and parameters of text that a public server shows and accepts for this kind of query."""
    listed = {name for model in (*kind.__mro__, *kind.Row.__mro__) for name in vars(model).get("PUBLIC", ())}
    return frozenset(listed | _fields_without_text(kind.Row))


@cache
def private_parameters(kind: type[Query]) -> frozenset[str]:
    return frozenset(kind.model_fields.keys() - public_names(kind) - _fields_without_text(kind) | _marked_private(kind))


@contextmanager
def guard(query: Query) -> Iterator[None]:
    """Refuses a query that would reveal hidden text, and otherwise hides the paths in its errors."""
    if query.is_private:
        raise PrivateError(f"{query.resource}: a public server does not show this.")
    for name in sorted(private_parameters(type(query))):
        if getattr(query, name) != type(query).model_fields[name].default:
            raise PrivateError(f"{name}: a public server does not show this text, so it cannot be searched.")
    with hide_paths():
        yield


@contextmanager
def hide_paths() -> Iterator[None]:
    """Logs an error that may name files, and raises one that does not."""
    try:
        yield
    except (QueryError, CountedTwiceError):
        raise
    except GridboardError as error:
        logging.getLogger("gridboard").error("%s", error)
        if isinstance(error, NoMemberError):
            raise NoMemberError(dict.fromkeys(error.problems, "see the server's log")) from error
        raise GridboardError("The data cannot be read. The server's log says why.") from error


def redact(query: Query, result: Result) -> Result:
    """Replaces each value that is not public: text by `HIDDEN`, and anything else by null."""
    rows, metadata = result.rows, dict(result.metadata)
    public, private = public_names(type(query)), _marked_private(query.Row)
    for number, field in enumerate(rows.schema):
        if field.name in private or not (field.name in public or any(test(field.type) for test in _NOT_TEXT)):
            rows = rows.set_column(number, field.name, _hide(rows[number]))
    if "members" in metadata:  # a member's own error may name its files
        metadata["members"] = [member | {"problem": member["problem"] and HIDDEN} for member in metadata["members"]]
    return replace(result, rows=rows, metadata=metadata)


def _hide(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return pc.if_else(column.is_valid(), pa.scalar(HIDDEN, kind), pa.scalar(None, kind))
    return pa.nulls(len(column), kind)


def _marked_private(model: type[BaseModel]) -> set[str]:
    return {name for name, field in model.model_fields.items() if PRIVATE in field.metadata}


def _fields_without_text(model: type[BaseModel]) -> set[str]:
    return {name for name, field in model.model_fields.items() if not _may_hold_text(field.annotation)}


def _may_hold_text(annotation: Any) -> bool:
    if get_origin(annotation) is Literal:
        return False
    if arguments := get_args(annotation):
        return any(map(_may_hold_text, arguments))
    return annotation is Any or (
        isinstance(annotation, type) and issubclass(annotation, str | bytes | dict | list | tuple | BaseModel)
    )
