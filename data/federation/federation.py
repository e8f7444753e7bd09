"""The source that asks its members."""

import hashlib
import socket
import threading
from collections.abc import Hashable, Mapping, MutableMapping

import cachetools

from data.asking.answer import Answer
from data.asking.query import Query
from data.asking.source import Share, Source
from data.clock import TEN_MINUTES, Window
from data.federation.client import Client
from data.federation.errors import CountedTwiceError
from data.federation.member import Member
from data.federation.overlaps import Overlaps
from data.federation.round import Round
from data.federation.visit import Question, Visit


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
        self._lookups: dict[str, Answer] = {}
        self._overlaps = Overlaps(self._start)
        self._lock = threading.Lock()
        # Windows that end now move on every 10 minutes, and older questions are then of no use.
        self._trails: MutableMapping[Hashable, list[Question]] = cachetools.TTLCache(
            1000, TEN_MINUTES.width.total_seconds()
        )

    def ask(self, query: Query) -> Answer:
        return self.visit(query).ask(query)

    def gather(self, query: Query, window: Window) -> Answer:
        return self.visit((query, window)).gather(query, window)

    def share(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Share:
        if self._id in via:
            raise CountedTwiceError(
                "This federation is among its own members. Remove the upstream that makes the loop."
            )
        return self._start(query, window, via).share()

    def _start(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Round:
        return Round(self._members, query, window, (*via, self._id))

    def visit(self, key: Hashable) -> Source:
        trail: list[Question] = []
        with self._lock:
            likely, self._trails[key] = list(self._trails.get(key, [])), trail
        return Visit(self._start, likely, trail, self._lookups, self._overlaps)
