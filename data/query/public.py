"""A source for anyone's eyes: another one, without what its queries mark as private."""

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ..core.clock import Window
from ..core.errors import GridboardError, QueryError
from ..federation.errors import CountedTwiceError, NoMemberError
from .private import HIDDEN, PrivateError, private_fields
from .query import Query
from .result import Result
from .source import Partial, Source, T


class PublicSource(Source):
    def __init__(self, source: Source) -> None:
        self._source = source

    def query(self, query: Query) -> Result:
        with _discreet(query):
            return _hidden(query, self._source.query(query))

    def read(self, query: Query, window: Window) -> Result:
        with _discreet(query):
            return _hidden(query, self._source.read(query, window))

    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        with _discreet(query):
            share = self._source.read_partial(query, window, via)
        return replace(share, result=_hidden(query, share.result))

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        with _without_paths():
            return self._source.kept(("public", key), make)

    def visit(self, key: Hashable) -> Source:
        return PublicSource(self._source.visit(key))

    def expect(self, *queries: Query) -> None:
        self._source.expect(*queries)


@contextmanager
def _discreet(query: Query) -> Iterator[None]:
    """Refuses a private question."""
    if getattr(query, "is_private", False):
        raise PrivateError(f"{query.resource}: a public server does not show this.")
    for name in private_fields(type(query)):
        if getattr(query, name) != type(query).model_fields[name].default:
            raise PrivateError(f"{name}: a public server does not show this text, so it cannot be searched.")
    with _without_paths():
        yield


@contextmanager
def _without_paths() -> Iterator[None]:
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


def _hidden(query: Query, result: Result) -> Result:
    rows, metadata = result.rows, dict(result.metadata)
    for name in set(private_fields(query.Row)) & set(rows.column_names):
        column = rows[name]
        stand_in = HIDDEN if pa.types.is_string(column.type) else None
        hidden = pc.if_else(column.is_valid(), pa.scalar(stand_in, column.type), pa.scalar(None, column.type))
        rows = rows.set_column(rows.column_names.index(name), name, hidden)
    if "members" in metadata:  # a member's own error may name its files
        metadata["members"] = [member | {"problem": member["problem"] and HIDDEN} for member in metadata["members"]]
    return replace(result, rows=rows, metadata=metadata)
