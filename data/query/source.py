"""Where data comes from. There are two sources: a store, here, and a federation of other Gridboards."""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from pathlib import Path

import duckdb

from ..core.clock import Window
from ..core.errors import QueryError, StoreError
from ..core.settings import Settings
from ..store import Snapshot, Store, db
from ..store.reader import Published, Reader, ResultCache
from .query import Query
from .result import Partial, Result
from .session import Pinned, Session

_UNREADABLE = (duckdb.IOException, duckdb.InvalidInputException, OSError)


class Source(ABC):
    """Lives as long as the process, and is safe to share between threads. Each request opens a `Session` on it."""

    def __init__(self, state_folder: Path) -> None:
        self.state_folder = state_folder  # for what is kept beside the data, such as notes

    @abstractmethod
    def pin(self) -> Pinned:
        """Fixes the state of the data that one session reads."""

    def session(self, settings: Settings | None = None, redact: bool = False) -> Session:
        return Session(self, settings or Settings.model_construct(), redact)

    def query(self, query: Query) -> Result:
        """Runs one query in a session of its own."""
        return self.session().query(query)

    def read(self, query: Query, window: Window) -> Result:
        return self.session().read(query, window)


class LocalSource(Source):
    """A store on this machine. `seconds` is how long one query may read."""

    def __init__(self, store: Store, cache_mb: int = 0, seconds: float | None = None) -> None:
        super().__init__(store.root)
        self.store, self.seconds = store, seconds
        self._results = ResultCache(cache_mb)
        self._latest: tuple[Snapshot, Reader] | None = None

    def pin(self) -> Pinned:
        return _PinnedStore(self, self.reader())

    def reader(self) -> Reader:
        """Returns the reader of the newest snapshot."""
        snapshot, latest = self.store.snapshot(), self._latest
        if latest is None or latest[0] is not snapshot:
            snapshot.require_migrated()
            latest = self._latest = snapshot, Reader(Published(snapshot), self._results)
        return latest[1]


class _PinnedStore(Pinned):
    def __init__(self, source: LocalSource, reader: Reader) -> None:
        self._source, self._reader, self.snapshot = source, reader, reader.snapshot

    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        snapshot, seconds = self._reader.snapshot, self._source.seconds
        try:
            with db.time_limit(seconds) if seconds else nullcontext():
                result = query.read(self._reader, window)
            return Partial(result, (snapshot.id,) if snapshot.id else ())
        except duckdb.InterruptException as error:
            raise QueryError(f"from: the answer takes more than {seconds:g} s. Ask for less at a time.") from error
        except duckdb.OutOfMemoryException as error:
            raise QueryError("by: the answer needs too much memory. Ask for less at a time.") from error
        except (duckdb.Error, OSError) as error:
            if not (isinstance(error, _UNREADABLE) or type(error) is duckdb.Error):  # a damaged page has no class
                raise
            if self._source.store.snapshot().version != snapshot.version:
                # The session has outlasted the grace period of a replaced file.
                return self._source.pin().read_partial(query, window)
            raise StoreError(
                f"A file of the store cannot be read: {error}. If it is a rollup, `gridboard rebuild` remakes it."
            ) from error
