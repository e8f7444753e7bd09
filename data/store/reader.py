"""Reading one snapshot, and the cache of results that all snapshots of a store share."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterator, MutableMapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Protocol, TypeVar, cast

import cachetools
import pyarrow as pa

from ..core.clock import Window
from ..core.sql import Sql
from . import db
from .manifest import File, Snapshot

T = TypeVar("T")


class Getter(Protocol):
    def __call__(self, key: Hashable, make: Callable[[], T], /) -> T: ...


def shared(cache: MutableMapping[Hashable, Any]) -> Getter:
    """Returns a function that gets a key's value, or else makes it. Threads that ask at once wait for the first."""
    return cast(Getter, cachetools.cached(cache, key=lambda key, _: key, condition=threading.Condition())(_call))


def _call(_key: Hashable, make: Callable[[], object]) -> object:
    return make()


class ResultCache:
    """A thread-safe cache of anything with `nbytes`, which evicts the least recently used.

    Keys name immutable files, so no entry is ever stale.
    """

    def __init__(self, megabytes: float) -> None:
        # An entry's key is charged too, roughly, or tiny results could pile up without bound.
        self.get = shared(cachetools.LRUCache(megabytes * 10**6, getsizeof=lambda result: result.nbytes + 3000))


class Published(Snapshot):
    """A snapshot that no writer will change, and so lists each table's files for a window only once."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(**vars(snapshot))
        self._files = lru_cache(maxsize=1024)(lambda *given: tuple(snapshot.files(*given)))
        self._span = lru_cache(snapshot.span)

    def files(self, table: str, *windows: Window) -> Iterator[File]:
        return iter(self._files(table, *windows))

    def span(self, table: str) -> Window | None:
        return self._span(table)


@dataclass(frozen=True)
class Reader:
    snapshot: Snapshot
    results: ResultCache

    def table(self, sql: str | Sql, /, **values: Any) -> pa.Table:
        """Runs a query like `db.table`, cached by its text and values. Pass a small table as a `db.Lookup`."""
        sql = Sql(sql, **values)
        params = ((name, tuple(value) if isinstance(value, list) else value) for name, value in sql.params.items())
        # Thousands of keys have the same text.
        return self.results.get((sys.intern(sql.text), *params), partial(db.table, sql))
