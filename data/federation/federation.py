"""The source that sends each query to all its members at once, and merges what they send back."""

import hashlib
import socket
import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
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
from ..store.reader import Reader, ResultCache
from . import wire
from .client import ApiClient, RemoteError
from .member import Member

# Reading it gives the columns that a member's partial must have.
_EMPTY_STORE = Reader(Snapshot(Path("/nonexistent"), id=""), ResultCache(5))
_QUERY_ERRORS: dict[int | None, type[QueryError]] = {
    HTTPStatus.BAD_REQUEST: QueryError,
    HTTPStatus.FORBIDDEN: PrivateError,
}


class Federation(Source):
    def __init__(self, clients: Mapping[str, ApiClient]) -> None:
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
        return _PinnedMembers(self._members, (self._id,))


class _Fanout:
    """One query, which is sent to every member when this is created. Threads may wait for it at the same time."""

    def __init__(
        self,
        members: Sequence[Member],
        query: Query,
        window: Window,
        via: tuple[str, ...],
        variants: Mapping[str, Query],
    ) -> None:
        self._query, self._window = query, window
        self._waits = {
            member: member.send(
                query.resource, wire.encode_request(variants.get(member.name, query), window, via), window
            )
            for member in members
        }
        self._lock = threading.Lock()
        self._replies: list[MemberReply] = []

    def replies(self) -> list[MemberReply]:
        """Waits for every member. Raises an error if none answers."""
        with self._lock:
            self._replies = self._replies or self._wait()
            return self._replies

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


class _PinnedMembers(Pinned):
    """Sends each query to the members once, and keeps their replies for the session."""

    def __init__(self, members: Sequence[Member], via: tuple[str, ...]) -> None:
        self._members, self._via = members, via  # the ids of the federations on the way, ending with this one's
        self._fanouts: dict[Hashable, _Fanout] = {}
        self._missing: set[str] = set()
        self._stores: set[str] = set()
        self._lock = threading.Lock()

    def read(self, query: Query, window: Window) -> Result:
        return self._with_missing(query.read_members(self, window))

    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        if self._via[-1] in via:
            raise CountedTwiceError(
                "This federation is among its own members. Remove the upstream that makes the loop."
            )
        members = _PinnedMembers(self._members, (*via, *self._via))
        result = members._with_missing(query.relay(members, window))
        return Partial(result, tuple(sorted(members._stores)))

    def fetch(self, query: Query, window: Window) -> Result:
        return self.fetch_varied(query, window, {})

    def prefetch(self, query: Query, window: Window) -> None:
        self._send(query, window, {})

    def fetch_many(self, reads: Iterable[tuple[Query, Window]]) -> list[Result]:
        sent = [(query, self._send(query, window, {})) for query, window in reads]
        return [self._with_missing(query.merge_members(self._receive(fanout))) for query, fanout in sent]

    def fetch_varied(self, query: Query, window: Window, variants: Mapping[str, Query]) -> Result:
        return self._with_missing(query.merge_members(self._receive(self._send(query, window, variants))))

    def fetch_each(self, query: Query, window: Window) -> dict[str, Result]:
        replies = self._receive(self._send(query, window, {}))
        return {reply.name: reply.partial.result for reply in replies if reply.partial}

    def _send(self, query: Query, window: Window, variants: Mapping[str, Query]) -> _Fanout:
        key = query, window, frozenset(variants.items())
        with self._lock:
            if key not in self._fanouts:
                self._fanouts[key] = _Fanout(self._members, query, window, self._via, variants)
            return self._fanouts[key]

    def _receive(self, fanout: _Fanout) -> list[MemberReply]:
        replies = fanout.replies()
        with self._lock:
            self._stores.update(_distinct_stores(replies))
            self._missing.update(name for reply in replies for name in reply.missing)
        return replies

    def _with_missing(self, result: Result) -> Result:
        with self._lock:
            return replace(result, missing=tuple(sorted(self._missing)))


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
