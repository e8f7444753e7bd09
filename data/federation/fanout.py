"""One question put to all members at once, and their shares made into one."""

import threading
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..core import clock
from ..core.clock import Window
from ..core.errors import CountedTwiceError, GridboardError, NoMemberError, QueryError
from ..query.query import Query
from ..query.redaction import PrivateError
from ..query.result import Partial, Result
from ..store import Snapshot, db
from ..store.reader import Reader, Results
from . import metadata, wire
from .client import RemoteError
from .member import Call, Member, Reply

EMPTY_STORE = Reader(Snapshot(Path("/nonexistent"), id=""), Results(5))
_OBJECTIONS: dict[int | None, type[QueryError]] = {
    HTTPStatus.BAD_REQUEST: QueryError,
    HTTPStatus.FORBIDDEN: PrivateError,
}


class Fanout:
    """Making one sends the question. Nothing outlives it, so an answer that lacks a member is never kept."""

    def __init__(self, members: Sequence[Member], query: Query, window: Window, via: tuple[str, ...]) -> None:
        self._query, self._window = query, window
        question = wire.write_question(query, window, via)
        self._calls = {member.name: member.call(query.resource, question, window) for member in members}
        self._lock = threading.Lock()
        self._share: Partial | None = None

    def partial(self) -> Partial:
        with self._lock:
            self._share = self._share or self._merged(*self._outcomes())
            return self._share

    def _outcomes(self) -> tuple[dict[str, Reply], dict[str, RemoteError]]:
        expected = self._query.read(EMPTY_STORE, self._window).rows.schema
        replies, failures = {}, {}
        for name, call in self._calls.items():
            try:
                replies[name] = _checked(call, expected)
            except RemoteError as error:
                if error.status == HTTPStatus.LOOP_DETECTED:
                    raise CountedTwiceError(f"Member {name}: {error.reason}") from error
                failures[name] = error
        if not replies:
            raise _nobody(failures)
        return replies, failures

    def _merged(self, replies: dict[str, Reply], failures: dict[str, RemoteError]) -> Partial:
        stores = _distinct_stores(replies)
        results = {name: reply.share.result for name, reply in replies.items()}
        missing = (*failures, *(f"{name}/{inner}" for name, result in results.items() for inner in result.missing))
        known = metadata.merged([result.metadata for result in results.values()])
        rows = pa.concat_tables([result.rows for result in results.values()], promote_options="permissive")
        merged = self._query.merge(Result(self._window, rows, known))
        known = dict(merged.metadata)
        if "version" in known:  # open pages redraw when it changes, so the banner comes and goes by itself
            known["version"] += "".join(f" without {name}" for name in missing)
        if self._query.resource == "health":
            known["members"] = [entry for name in self._calls for entry in _states(name, replies, failures)]
        return Partial(Result(merged.window, merged.rows, known, missing=missing), stores)


def _checked(call: Call, expected: pa.Schema) -> Reply:
    reply = call.result()
    schema = reply.share.result.rows.schema
    try:
        fits = set(expected.names) <= set(schema.names)
        pa.unify_schemas([expected, schema], promote_options="permissive")
    except pa.ArrowException:
        fits = False
    if not fits:
        raise RemoteError(call.member.client.url, "its columns differ from ours: it runs another version")
    return reply


def _nobody(failures: dict[str, RemoteError]) -> GridboardError:
    """Where all members object to the question itself, so do we."""
    first = next(iter(failures.values()))
    if first.status in _OBJECTIONS and all(error.status == first.status for error in failures.values()):
        return _OBJECTIONS[first.status](first.reason)
    return NoMemberError({name: error.reason for name, error in failures.items()})


def _distinct_stores(replies: dict[str, Reply]) -> tuple[str, ...]:
    reached: dict[str, str] = {}
    for name, reply in replies.items():
        for store in reply.share.stores:
            if reached.setdefault(store, name) != name:
                raise CountedTwiceError(
                    f"Members {reached[store]} and {name} reach the same store, or copies of one, "
                    "which would be counted twice. Remove one of them."
                )
    return tuple(reached)


def _states(name: str, replies: dict[str, Reply], failures: dict[str, RemoteError]) -> list[dict[str, Any]]:
    """A member's line for Health and, if it is a federation, those of its own members."""
    if name in failures:
        return [
            {"name": name, "answered": False, "problem": failures[name].reason, "seconds": None, "last_event": None}
        ]
    result, seconds = replies[name].share.result, round(replies[name].seconds, 3)
    newest = db.aware(pc.max(result.rows["last_event"]).as_py())
    own = {
        "name": name,
        "answered": True,
        "problem": None,
        "seconds": seconds,
        "last_event": newest and clock.iso(newest),
    }
    return [own, *(inner | {"name": f"{name}/{inner['name']}"} for inner in result.metadata.get("members", []))]
