"""How a query says what a public server must not show: file paths, and the raw text of messages.

class Attempt(BaseModel):
    src_url: Annotated[str | None, PRIVATE]     # a column of this name is hidden, in `read` and in the answer

class Attempts(ListQuery):
    search: Annotated[str, PRIVATE] = ""        # refused, since its matches would give the text away

class BusiestFiles(ListQuery):
    is_private: ClassVar[bool] = True           # refused altogether
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ..core.errors import CountedTwiceError, GridboardError, NoMemberError, QueryError
from .query import Query
from .result import Result

PRIVATE = object()
HIDDEN = "(hidden)"


class PrivateError(QueryError):
    """A question that a public server does not answer. A page catches it to leave one panel out."""


def private_fields(model: type[BaseModel]) -> list[str]:
    return [name for name, field in model.model_fields.items() if PRIVATE in field.metadata]


@contextmanager
def guard(query: Query) -> Iterator[None]:
    """Refuses a private question."""
    if getattr(query, "is_private", False):
        raise PrivateError(f"{query.resource}: a public server does not show this.")
    for name in private_fields(type(query)):
        if getattr(query, name) != type(query).model_fields[name].default:
            raise PrivateError(f"{name}: a public server does not show this text, so it cannot be searched.")
    with hide_paths():
        yield


@contextmanager
def hide_paths() -> Iterator[None]:
    """Keeps the paths that errors name for the log."""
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
    rows, metadata = result.rows, dict(result.metadata)
    for name in set(private_fields(query.Row)) & set(rows.column_names):
        column = rows[name]
        stand_in = HIDDEN if pa.types.is_string(column.type) else None
        hidden = pc.if_else(column.is_valid(), pa.scalar(stand_in, column.type), pa.scalar(None, column.type))
        rows = rows.set_column(rows.column_names.index(name), name, hidden)
    if "members" in metadata:  # a member's own error may name its files
        metadata["members"] = [member | {"problem": member["problem"] and HIDDEN} for member in metadata["members"]]
    return replace(result, rows=rows, metadata=metadata)
