"""The questions behind one reply, sent as early as they can be guessed, since each round trip may be slow."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from ..core.clock import Window
from ..core.errors import GridboardError
from ..query.query import Query
from ..query.result import Result
from ..query.source import Source
from .fanout import EMPTY_STORE, Fanout
from .overlaps import Overlaps

Question = tuple[Query, Window]


class Visit(Source):
    """Asks each question once, starting with the `likely` ones, and lists in `trail` those that were needed.

    `lookups` has the latest answers that other queries depend on. They serve only for guessing.
    """

    def __init__(
        self,
        start: Callable[[Query, Window], Fanout],
        likely: Iterable[Question],
        trail: list[Question],
        lookups: dict[str, Result],
        overlaps: Overlaps,
    ) -> None:
        self._start, self._trail, self._lookups, self._overlaps = start, trail, lookups, overlaps
        self._rounds = {question: start(*question) for question in likely}
        self._missing: set[str] = set()
        self._lock = threading.Lock()

    def query(self, query: Query) -> Result:
        self.expect(query)
        result = query.execute(self)
        with self._lock:  # a query that is worked out from others lacks whoever they lack
            return replace(result, missing=tuple(sorted(self._missing)))

    def read(self, query: Query, window: Window) -> Result:
        self._round(query, window)  # members seldom overlap, so it need not wait until that is known
        return self._overlaps.read(query, window, self._merged)

    def _merged(self, query: Query, window: Window) -> Result:
        result = self._round(query, window).share().result
        with self._lock:
            self._missing.update(result.missing)
            if (query, window) not in self._trail:
                self._trail.append((query, window))
        if _is_lookup(query):
            self._lookups[query.resource] = result
        return result

    def expect(self, *queries: Query) -> None:
        _Rehearsal(self._round, self._lookups).expect(*queries)

    def _round(self, query: Query, window: Window) -> Fanout:
        with self._lock:
            if (query, window) not in self._rounds:
                self._rounds[query, window] = self._start(query, window)
            return self._rounds[query, window]


class _Rehearsal(Source):
    """Runs a query on old lookups, sending each question that it comes to, until it needs a real answer."""

    def __init__(self, send: Callable[[Query, Window], Fanout], lookups: dict[str, Result]) -> None:
        self._send, self._lookups = send, lookups

    def read(self, query: Query, window: Window) -> Result:
        self._send(query, window)
        if not _is_lookup(query):
            raise GridboardError("only the members know")
        return self._lookups.get(query.resource) or query.read(EMPTY_STORE, window)

    def expect(self, *queries: Query) -> None:
        for query in queries:
            with suppress(GridboardError):  # whoever really asks it meets any real error
                query.execute(self)


def _is_lookup(query: Query) -> bool:
    """One with no parameters of its own, such as the extent that decides a default window."""
    return type(query).model_fields.keys() == Query.model_fields.keys()
