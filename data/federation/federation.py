"""The source that asks its members."""

import hashlib
import socket
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import platformdirs

from ..core.clock import Window
from ..core.errors import CountedTwiceError
from ..query.query import Query
from ..query.result import Partial, Result
from ..query.session import Pinned
from ..query.source import Source
from .client import Client
from .fanout import Fanout
from .member import Member


class Federation(Source):
    def __init__(self, clients: Mapping[str, Client]) -> None:
        names: dict[str, str] = {}
        for name, client in clients.items():
            if names.setdefault(client.url, name) != name:
                raise CountedTwiceError(
                    f"Members {names[client.url]} and {name} have the same address, which would be counted twice."
                )
        # Each federation has its own, or a note in one could quieten an incident of another.
        super().__init__(platformdirs.user_state_path("gridboard") / _digest(sorted(clients))[:12])
        self._members = [Member(name, client) for name, client in clients.items()]
        # The same in each of a server's processes, since a loop may come back to any of them.
        self._id = _digest([socket.gethostname(), *sorted(names)])[:16]

    def pin(self) -> Pinned:
        return _PinnedMembers(self._members, self._id)


class _PinnedMembers(Pinned):
    """Sends each query to the members once, and keeps their replies for the session."""

    def __init__(self, members: Sequence[Member], own_id: str) -> None:
        self._members, self._id = members, own_id
        self._fanouts: dict[tuple[Query, Window], Fanout] = {}
        self._missing: set[str] = set()
        self._lock = threading.Lock()

    def read(self, query: Query, window: Window) -> Result:
        result = query.read_members(self, window)
        with self._lock:
            return replace(result, missing=tuple(sorted(self._missing)))

    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        if self._id in via:
            raise CountedTwiceError(
                "This federation is among its own members. Remove the upstream that makes the loop."
            )
        return Fanout(self._members, query, window, (*via, self._id)).partial()

    def fetch(self, query: Query, window: Window) -> Result:
        return self.fetch_many([(query, window)])[0]

    def fetch_many(self, reads: Iterable[tuple[Query, Window]]) -> list[Result]:
        fanouts = [self._send(query, window) for query, window in reads]
        results = [fanout.partial().result for fanout in fanouts]
        with self._lock:
            self._missing.update(name for result in results for name in result.missing)
        return results

    def _send(self, query: Query, window: Window) -> Fanout:
        with self._lock:
            if (query, window) not in self._fanouts:
                self._fanouts[query, window] = Fanout(self._members, query, window, (self._id,))
            return self._fanouts[query, window]


def _digest(words: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()
