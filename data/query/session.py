"""One request: who made it, and its queries. Pages, routes and commands put every query to a `Session`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..core import clock
from ..core.clock import Window
from ..core.settings import Settings
from ..store import Snapshot
from . import redaction
from .query import Query
from .result import Partial, Result

if TYPE_CHECKING:
    from .source import Source

NOTES_FILE = "notes.sqlite"
SIGNED_OUT_FOLDER = "signed-out"  # beside the notes: the logins that have ended
_VERSION_SECONDS = 60  # windows that end now, and the ages that pages show, move on without any new data


class Pinned(ABC):
    """The state of a source that one session reads."""

    snapshot: Snapshot | None = None  # None for a federation, whose members each have their own

    @abstractmethod
    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        """Returns `query.read` of each store behind the source, merged.

        `via` has the ids of the federations that the query came through, by which a loop is noticed.
        """

    def read(self, query: Query, window: Window) -> Result:
        return self.read_partial(query, window).result


class Session:
    """Reads one snapshot, so that the figures of a reply agree, and reads each query once.

    With `redact`, results hold only what a public server may show: see `redaction`. Threads may share a session.
    """

    def __init__(self, source: "Source", settings: Settings, redact: bool = False) -> None:
        self.source, self.settings = source, settings
        # A query's own steps see everything, and only what it returns is redacted.
        self._unredacted = Session(source, settings) if redact else None
        self._results: dict[tuple[Query, Window], Result] = {}

    @property
    def redacts(self) -> bool:
        return self._unredacted is not None

    @property
    def state_folder(self) -> Path:
        """Returns the store's folder, or a federation's own. It may not exist yet."""
        return self.source.state_folder

    @property
    def notes_path(self) -> Path:
        return self.settings.notes.expanduser() if self.settings.notes else self.state_folder / NOTES_FILE

    @property
    def missing(self) -> tuple[str, ...]:
        """Names the members of a federation that any result so far lacks."""
        if self._unredacted:
            return self._unredacted.missing
        return tuple(sorted({name for result in list(self._results.values()) for name in result.missing}))

    @cached_property
    def version(self) -> str | None:
        """Names all that a page depends on: the snapshot, the notes and the minute. None for a federation."""
        snapshot = self._snapshot
        return f"{snapshot.id}-{snapshot.version} {self.local_version()}" if snapshot else None

    def local_version(self) -> str:
        """Returns the part of `version` that a federation has too: the state of the notes, and the minute."""
        try:
            notes = self.notes_path.stat().st_mtime_ns
        except OSError:
            notes = 0
        return f"{notes} {clock.now().timestamp() // _VERSION_SECONDS:.0f}"

    def query(self, query: Query) -> Result:
        if self._unredacted:
            with redaction.guard(query):
                return redaction.redact(query, self._unredacted.query(query.for_public()))
        # A result that is derived from others lacks whichever members they lack.
        return replace(query.execute(self), missing=self.missing)

    def query_many(self, queries: Iterable[Query]) -> list[Result]:
        """Runs queries that do not depend on each other. A federation sends them in parallel."""
        queries = list(queries)
        if len(queries) < 2 or self._snapshot:
            return [self.query(query) for query in queries]
        with ThreadPoolExecutor(len(queries)) as pool:
            return list(pool.map(self.query, queries))

    def prefetch(self, queries: Iterable[Query]) -> None:
        """Has a federation send these queries in parallel, so that `query` then finds their results waiting."""
        if not self._snapshot:
            self.query_many(queries)

    def read(self, query: Query, window: Window) -> Result:
        """Returns `query.read` of each store behind the source, merged, before `query.finish`."""
        if self._unredacted:
            with redaction.guard(query):
                return redaction.redact(query, self._unredacted.read(query.for_public(), window))
        if (query, window) not in self._results:
            self._results[query, window] = self._pinned.read(query, window)
        return self._results[query, window]

    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        """Answers a federation of which this server is a member."""
        if self._unredacted:
            with redaction.guard(query):
                partial = self._unredacted.read_partial(query.for_public(), window, via)
            return replace(partial, result=redaction.redact(query, partial.result))
        return self._pinned.read_partial(query, window, via)

    @property
    def _snapshot(self) -> Snapshot | None:
        if self._unredacted:
            with redaction.hide_paths():
                return self._unredacted._snapshot
        return self._pinned.snapshot

    @cached_property
    def _pinned(self) -> Pinned:
        """Pins the source on first use, so that a damaged store raises where a query's errors are handled."""
        return self.source.pin()


SessionFactory = Callable[[], Session]


@dataclass(frozen=True)
class Viewer:
    name: str | None = None  # from the proxy's identity header, or as typed at sign-in
    may_write: bool = False  # signed in, or on loopback; never on a public server


NOBODY = Viewer()
CURRENT: ContextVar[Viewer] = ContextVar("viewer", default=NOBODY)


def current_viewer() -> Viewer:
    """Returns the viewer of the present request. Outside a request it is nobody, who may not write."""
    return CURRENT.get()
