"""Who answers queries: a store here, or a federation of other Gridboards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

import duckdb

from data.asking.answer import Answer
from data.asking.kept import Kept
from data.asking.query import Query
from data.clock import Window
from data.errors import QueryError, StoreError
from data.store import Snapshot, Store, db
from data.store.reader import Published, Reader, Results

T = TypeVar("T")
_UNREADABLE = (duckdb.IOException, duckdb.InvalidInputException, OSError)


@dataclass(frozen=True)
class Share:
    """A source's part in a federation's answer."""

    answer: Answer
    stores: tuple[str, ...]  # the ids of those that it was read from


class Source(ABC):
    def ask(self, query: Query) -> Answer:
        return query.answer(self)

    @abstractmethod
    def gather(self, query: Query, window: Window) -> Answer:
        """What `query.read` gives for each store behind this source, merged."""

    def share(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Share:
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

    def ask(self, query: Query) -> Answer:
        return self.visit(query).ask(query)

    def gather(self, query: Query, window: Window) -> Answer:
        return self.share(query, window).answer

    def share(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Share:
        return self.read(self.reader(), query, window)

    def visit(self, key: Hashable) -> Source:
        return _Visit(self, self._kept)

    def reader(self) -> Reader:
        snapshot, latest = self.store.snapshot(), self._latest
        if latest is None or latest[0] is not snapshot:
            latest = self._latest = snapshot, Reader(Published(snapshot), self._results)
        return latest[1]

    def read(self, reader: Reader, query: Query, window: Window) -> Share:
        try:
            with db.time_limit(self._seconds) if self._seconds else nullcontext():
                answer = query.read(reader, window)
            return Share(answer, (reader.snapshot.id,) if reader.snapshot.id else ())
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
                return self.share(query, window)  # we outlasted the grace period of a replaced file
            raise StoreError(
                f"A file of the store cannot be read: {error}. If it is a rollup, `gridboard rebuild` remakes it."
            ) from error


class _Visit(Source):
    """Reads one state of the store, so that the figures of a reply agree, and reads each question once."""

    def __init__(self, source: LocalSource, kept: Kept) -> None:
        self._source, self._kept = source, kept
        self._answers: dict[tuple[Query, Window], Answer] = {}
        self._opened: Reader | None = None

    @property
    def _reader(self) -> Reader:
        self._opened = self._opened or self._source.reader()
        return self._opened

    def gather(self, query: Query, window: Window) -> Answer:
        if (answer := self._answers.get((query, window))) is None:
            answer = self._answers[query, window] = self._source.read(self._reader, query, window).answer
        return answer

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        snapshot = self._reader.snapshot
        return self._kept.briefly(key, (snapshot.id, snapshot.version), make)

    def kept_from(self, tables: Sequence[str], window: Window, key: Hashable, make: Callable[[], T]) -> T:
        paths = (path for table in tables for path in self._reader.snapshot.paths(table, window))
        return self._kept.lastingly((key, window, *paths), make)
