"""Questions whose answers cannot simply be added up, since members may hold the same things."""

import time
from collections.abc import Callable
from contextlib import suppress

from data.asking.answer import Answer
from data.asking.query import Query
from data.clock import Window
from data.errors import GridboardError
from data.federation.round import Round
from data.notes import noting
from data.pipelines import joining
from data.pipelines.selection import RunSelection
from data.replicas import completeness
from data.transfers import spans
from data.transfers.query import Transfers

_RECHECK_SECONDS = 60


class Overlaps:
    """`start` sends a question to the members."""

    def __init__(self, start: Callable[[Query, Window], Round]) -> None:
        self._start = start
        self._found: list[spans.Overlap] = []
        self._checked = float("-inf")

    def gather(self, query: Query, window: Window, ask: Callable[[Query, Window], Answer]) -> Answer:
        """`ask` gives the members' shares of any query, merged."""
        match query:
            case RunSelection():
                return joining.gather(query, window, ask)
            case completeness.Completeness():
                return completeness.gather(query, window, ask)
            case Transfers():
                self._recheck(window)
                warning = spans.warning(self._found, window, query.filters())
                return noting(ask(query, window), [warning] if warning else [])
        return ask(query, window)

    def _recheck(self, window: Window) -> None:
        """Only a warning depends on it, and most questions should not pay for that."""
        if time.monotonic() - self._checked > _RECHECK_SECONDS:
            with suppress(GridboardError):  # the question itself meets the same fault
                self._found = spans.overlaps(self._start(spans.FeedSpans(), window).share().answer)
                self._checked = time.monotonic()
