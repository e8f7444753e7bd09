"""What was worked out from many answers, such as the grid's incidents, kept for the next who needs it."""

import threading
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from time import monotonic
from typing import Any, TypeVar, cast

import cachetools

from ..core import clock
from ..store.reader import shared

T = TypeVar("T")
# For how many seconds the pages of a busy server may go on using what was worked out from earlier data.
ALLOWED_AGE: ContextVar[float] = ContextVar("allowed_age", default=0)
_MOMENT_SECONDS = 10  # it also depends on the time of day


class Kept:
    def __init__(self, is_on: bool) -> None:
        self.lastingly = shared(cachetools.LRUCache(200 * is_on))
        self._momentary = shared(cachetools.LRUCache(50 * is_on))
        self._latest: cachetools.LRUCache[Hashable, tuple[float, Any]] = cachetools.LRUCache(200)
        self._lock = threading.Lock()

    def briefly(self, key: Hashable, version: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            latest = self._latest.get(key)
        if latest is None or monotonic() - latest[0] >= ALLOWED_AGE.get():
            moment = clock.now().timestamp() // _MOMENT_SECONDS
            latest = self._momentary((key, version, moment), lambda: (monotonic(), make()))
            with self._lock:
                self._latest[key] = latest
        return cast(T, latest[1])
