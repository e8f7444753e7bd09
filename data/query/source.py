"""Who answers queries: a store here, or a federation of other Gridboards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

import duckdb

from ..core.clock import Window
from ..core.errors import QueryError, StoreError
from ..store import Snapshot, Store, db
from ..store.reader import Published, Reader, Results
from .cache import Kept
from .query import Query
from .result import Result

T = TypeVar("T")
_UNREADABLE = (duckdb.IOException, duckdb.InvalidInputException, OSError)


@dataclass(frozen=True)
class Partial:
    """A source's part in a federation's answer."""

    result: Result
    stores: tuple[str, ...]  # the ids of those that it was read from


class Source(ABC):
    def query(self, query: Query) -> Result:
        return query.execute(self)

    @abstractmethod
    def read(self, query: Query, window: Window) -> Result:
        """What `query.read` gives for each store behind this source, merged."""

    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        """`gather`, for a federation. `via` has the ids of the federations that the question came through."""
        raise NotImplementedError

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, or gave a moment ago: see `Kept`. The caller must not change it."""
        return make()

    def kept_from(self, tables: Sequence[str], window: Window, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, or gave while the tables held the same in the window. The caller must not change it."""
        return make()

    def visit(self, key: Hashable) -> "Source":
        """A source for the queries of one reply, which `key` names. A distant one then needs fewer round trips."""
        return self

    def expect(self, *queries: Query) -> None:  # noqa: B027
        """Says, during a visit, what will be asked next. A distant source starts on all of it at once."""


class LocalSource(Source):
    """`seconds` is how long one query may read."""

    def __init__(self, store: Store, cache_mb: int = 0, seconds: float | None = None) -> None:
        self.store = store
        self._results, self._kept, self._seconds = Results(cache_mb), Kept(is_on=bool(cache_mb)), seconds
        self._latest: tuple[Snapshot, Reader] | None = None

    def query(self, query: Query) -> Result:
        return self.visit(query).query(query)

    def read(self, query: Query, window: Window) -> Result:
        return self.read_partial(query, window).result

    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        return self.read_snapshot(self.reader(), query, window)

    def visit(self, key: Hashable) -> Source:
        return _Visit(self, self._kept)

    def reader(self) -> Reader:
        snapshot, latest = self.store.snapshot(), self._latest
        if latest is None or latest[0] is not snapshot:
            latest = self._latest = snapshot, Reader(Published(snapshot), self._results)
        return latest[1]

    def read_snapshot(self, reader: Reader, query: Query, window: Window) -> Partial:
        try:
            with db.time_limit(self._seconds) if self._seconds else nullcontext():
                result = query.read(reader, window)
            return Partial(result, (reader.snapshot.id,) if reader.snapshot.id else ())
        except duckdb.InterruptException as error:
            raise QueryError(
                f"from: the answer takes more than {self._seconds:g} s. Ask for less at a time."
            ) from error
        except duckdb.OutOfMemoryException as error:
            raise QueryError("by: the answer needs too much memory. Ask for less at a time.") from error
        except (duckdb.Error, OSError) as error:
            if not (isinstance(error, _UNREADABLE) or type(error) is duckdb.Error):  # a damaged page has no class
                raise
            if self.store.snapshot().version != reader.snapshot.version:
                return self.read_partial(query, window)  # we outlasted the grace period of a replaced file
            raise StoreError(
                f"A file of the store cannot be read: {error}. If it is a rollup, `gridboard rebuild` remakes it."
            ) from error


class _Visit(Source):
    """Reads one state of the store, so that the figures of a reply agree, and reads each question once."""

    def __init__(self, source: LocalSource, kept: Kept) -> None:
        self._source, self._kept = source, kept
        self._answers: dict[tuple[Query, Window], Result] = {}
        self._opened: Reader | None = None

    @property
    def _reader(self) -> Reader:
        self._opened = self._opened or self._source.reader()
        return self._opened

    def read(self, query: Query, window: Window) -> Result:
        if (result := self._answers.get((query, window))) is None:
            result = self._answers[query, window] = self._source.read_snapshot(self._reader, query, window).result
        return result

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        snapshot = self._reader.snapshot
        return self._kept.briefly(key, (snapshot.id, snapshot.version), make)

    def kept_from(self, tables: Sequence[str], window: Window, key: Hashable, make: Callable[[], T]) -> T:
        paths = (path for table in tables for path in self._reader.snapshot.paths(table, window))
        return self._kept.lastingly((key, window, *paths), make)
