"""Questions whose answers cannot simply be added up, since members may hold the same things."""

import time
from collections.abc import Callable
from contextlib import suppress

from ..core.clock import Window
from ..core.errors import GridboardError
from ..pipelines import federated
from ..pipelines.runs import RunFilter
from ..query.notes import noting
from ..query.query import Query
from ..query.result import Result
from ..replicas import queries
from ..transfers import spans
from ..transfers.read.transfers import Transfers
from .fanout import Fanout

_RECHECK_SECONDS = 60


class Overlaps:
    """`start` sends a question to the members."""

    def __init__(self, start: Callable[[Query, Window], Fanout]) -> None:
        self._start = start
        self._found: list[spans.Overlap] = []
        self._checked = float("-inf")

    def read(self, query: Query, window: Window, ask: Callable[[Query, Window], Result]) -> Result:
        """`ask` gives the members' shares of any query, merged."""
        match query:
            case RunFilter():
                return federated.read(query, window, ask)
            case queries.Completeness():
                return queries.read_federated(query, window, ask)
            case Transfers():
                self._recheck(window)
                warning = spans.warning(self._found, window, query.filters())
                return noting(ask(query, window), [warning] if warning else [])
        return ask(query, window)

    def _recheck(self, window: Window) -> None:
        """Only a warning depends on it, and most questions should not pay for that."""
        if time.monotonic() - self._checked > _RECHECK_SECONDS:
            with suppress(GridboardError):  # the question itself meets the same fault
                self._found = spans.overlaps(self._start(spans.FeedSpans(), window).share().result)
                self._checked = time.monotonic()
