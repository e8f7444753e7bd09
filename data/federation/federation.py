"""The source that sends each query to all its members at once, and merges what they send back."""

import hashlib
import socket
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

import platformdirs
import pyarrow as pa

from ..core.clock import Window
from ..core.errors import CountedTwiceError, GridboardError, NoMemberError, QueryError
from ..query.query import Query
from ..query.redaction import PrivateError
from ..query.result import MemberReply, Partial, Result
from ..query.session import Pinned
from ..query.source import Source
from ..store import Snapshot
from ..store.reader import Reader, Results
from . import wire
from .client import Client, RemoteError
from .member import Member

# Reading it gives the columns that a member's partial must have.
_EMPTY_STORE = Reader(Snapshot(Path("/nonexistent"), id=""), Results(5))
_QUERY_ERRORS: dict[int | None, type[QueryError]] = {
    HTTPStatus.BAD_REQUEST: QueryError,
    HTTPStatus.FORBIDDEN: PrivateError,
}


class Federation(Source):
    def __init__(self, clients: Mapping[str, Client]) -> None:
        names: dict[str, str] = {}
        for name, client in clients.items():
            if names.setdefault(client.url, name) != name:
                raise CountedTwiceError(
                    f"Members {names[client.url]} and {name} have the same address, which would be counted twice."
                )
        # Each federation has its own state folder, or a note in one could silence an incident of another.
        super().__init__(platformdirs.user_state_path("gridboard") / _digest(sorted(clients))[:12])
        self._members = [Member(name, client) for name, client in clients.items()]
        # The id is the same in each of a server's processes, since a loop may come back to any of them.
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


class Fanout:
    """One query, which is sent to every member when this is created."""

    def __init__(self, members: Sequence[Member], query: Query, window: Window, via: tuple[str, ...]) -> None:
        self._query, self._window = query, window
        request = wire.encode_request(query, window, via)
        self._waits = {member: member.send(query.resource, request, window) for member in members}
        self._lock = threading.Lock()
        self._partial: Partial | None = None

    def partial(self) -> Partial:
        """Waits for the members, and returns their partials merged. Threads may call it at the same time."""
        with self._lock:
            if self._partial is None:
                replies = self._wait()
                stores = _distinct_stores(replies)
                missing = tuple(name for reply in replies for name in reply.missing)
                self._partial = Partial(replace(self._query.merge_members(replies), missing=missing), stores)
            return self._partial

    def _wait(self) -> list[MemberReply]:
        expected = self._query.read(_EMPTY_STORE, self._window).rows.schema
        replies, failures = [], {}
        for member, wait in self._waits.items():
            try:
                reply = wait()
                if reply.partial and not _has_columns(reply.partial.result.rows.schema, expected):
                    raise RemoteError(member.client.url, wire.OTHER_VERSION)
            except RemoteError as error:
                if error.status == HTTPStatus.LOOP_DETECTED:
                    raise CountedTwiceError(f"Member {member.name}: {error.reason}") from error
                reply, failures[member.name] = MemberReply(member.name, problem=error.reason), error
            replies.append(reply)
        if len(failures) == len(replies):
            raise _common_error(failures)
        return replies


def _has_columns(schema: pa.Schema, expected: pa.Schema) -> bool:
    try:
        pa.unify_schemas([expected, schema], promote_options="permissive")
    except pa.ArrowException:
        return False
    return set(expected.names) <= set(schema.names)


def _common_error(failures: dict[str, RemoteError]) -> GridboardError:
    """Returns the error for a query that no member answered. If all refused the query itself, it is their refusal."""
    first = next(iter(failures.values()))
    if first.status in _QUERY_ERRORS and all(error.status == first.status for error in failures.values()):
        return _QUERY_ERRORS[first.status](first.reason)
    return NoMemberError({name: error.reason for name, error in failures.items()})


def _distinct_stores(replies: Sequence[MemberReply]) -> tuple[str, ...]:
    """Returns the ids of the stores behind the replies. Raises CountedTwiceError if two members reach the same."""
    member_of: dict[str, str] = {}
    for reply in replies:
        for store in reply.partial.stores if reply.partial else ():
            if member_of.setdefault(store, reply.name) != reply.name:
                raise CountedTwiceError(
                    f"Members {member_of[store]} and {reply.name} reach the same store, or copies of one, "
                    "which would be counted twice. Remove one of them."
                )
    return tuple(member_of)


def _digest(words: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()
