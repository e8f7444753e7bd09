"""The source that asks its members."""

import hashlib
import socket
import threading
from collections.abc import Hashable, Mapping, MutableMapping

import cachetools

from ..core.clock import TEN_MINUTES, Window
from ..query.query import Query
from ..query.result import Result
from ..query.source import Partial, Source
from .client import Client
from .errors import CountedTwiceError
from .fanout import Fanout
from .member import Member
from .overlaps import Overlaps
from .visit import Question, Visit


class Federation(Source):
    def __init__(self, clients: Mapping[str, Client]) -> None:
        names: dict[str, str] = {}
        for name, client in clients.items():
            if names.setdefault(client.url, name) != name:
                raise CountedTwiceError(
                    f"Members {names[client.url]} and {name} have the same address, which would be counted twice."
                )
        self._members = [Member(name, client) for name, client in clients.items()]
        # The same in each of a server's processes, since a loop may come back to any of them.
        self._id = hashlib.sha256(" ".join([socket.gethostname(), *sorted(names)]).encode()).hexdigest()[:16]
        self._lookups: dict[str, Result] = {}
        self._overlaps = Overlaps(self._start)
        self._lock = threading.Lock()
        # Windows that end now move on every 10 minutes, and older questions are then of no use.
        self._trails: MutableMapping[Hashable, list[Question]] = cachetools.TTLCache(
            1000, TEN_MINUTES.width.total_seconds()
        )

    def query(self, query: Query) -> Result:
        return self.visit(query).query(query)

    def read(self, query: Query, window: Window) -> Result:
        return self.visit((query, window)).read(query, window)

    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        if self._id in via:
            raise CountedTwiceError(
                "This federation is among its own members. Remove the upstream that makes the loop."
            )
        return self._start(query, window, via).share()

    def _start(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Fanout:
        return Fanout(self._members, query, window, (*via, self._id))

    def visit(self, key: Hashable) -> Source:
        trail: list[Question] = []
        with self._lock:
            likely, self._trails[key] = list(self._trails.get(key, [])), trail
        return Visit(self._start, likely, trail, self._lookups, self._overlaps)
