"""On a busy server, the viewers of one address share its refreshes, and no refresh waits long."""

import threading
import zlib
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

import cachetools
import orjson
from flask import Flask, Response, copy_current_request_context, request

from api.turns import Turns
from data.core.viewer import CURRENT, current_viewer
from data.query.cache import ALLOWED_AGE

_ENDPOINT = "/_dash-update-component"
_BUSY_REQUESTS, _BUSY_SECONDS = 40, 10  # about fifteen viewers
_SHARED_SECONDS = 5  # a reply as new as this is not drawn again
_TIMEOUT_SECONDS, _OLDEST_SECONDS = 0.15, 22  # a refresh waits so long for a new reply, if the last is no older
_BEHIND_CLICKS_SECONDS, _INCIDENTS_SECONDS = 8, 30
_MAX_BYTES = 15_000_000

Draw = Callable[[], Response]


@dataclass(frozen=True)
class _Reply:
    began: float
    tick: Any  # of the request that it was drawn for
    status: int
    packed: bytes  # by zlib

    def answering(self, tick: Any) -> Response:
        """`assets/poll.js` knows by the tick that its own request was answered."""
        old, new = (b'"data-tick":' + orjson.dumps(each) for each in (self.tick, tick))
        return Response(zlib.decompress(self.packed).replace(old, new), self.status, mimetype="application/json")


class Lane:
    """Draws for some of the pages, which therefore never queue behind the others."""

    def __init__(self) -> None:
        self._turns, self._lock = Turns[_Reply](), threading.Lock()
        self._coming: dict[Hashable, Future[_Reply]] = {}
        self._latest: cachetools.TLRUCache[Hashable, _Reply] = cachetools.TLRUCache(
            _MAX_BYTES,
            lambda _key, reply, _now: reply.began + _OLDEST_SECONDS,
            monotonic,
            getsizeof=lambda reply: len(reply.packed) + 5000,
        )

    def fresh(self, key: Hashable, tick: Any, draw: Draw) -> _Reply:
        return self._turns.submit(partial(self._drawn, key, tick, _for_another_thread(draw))).result()

    def shared(self, key: Hashable, tick: Any, draw: Draw) -> _Reply:
        with self._lock:
            latest = self._latest.get(key)
            if latest and monotonic() - latest.began < _SHARED_SECONDS:
                return latest
            if key not in self._coming:
                renew = partial(self._renewed, key, tick, _for_another_thread(draw))
                self._coming[key] = self._turns.submit(renew, _BEHIND_CLICKS_SECONDS if latest else 0)
            coming = self._coming[key]
        if latest:
            with suppress(TimeoutError):
                return coming.result(_TIMEOUT_SECONDS)
        return latest or coming.result()

    def _renewed(self, key: Hashable, tick: Any, draw: Draw) -> _Reply:
        try:
            return self._drawn(key, tick, draw)
        finally:
            with self._lock:
                del self._coming[key]

    def _drawn(self, key: Hashable, tick: Any, draw: Draw) -> _Reply:
        began, response = monotonic(), draw()
        reply = _Reply(began, tick, response.status_code, zlib.compress(response.get_data(), 1))
        with self._lock, suppress(ValueError):  # too large to keep
            self._latest[key] = max(reply, self._latest.get(key, reply), key=lambda each: each.began)
        return reply


def _for_another_thread(draw: Draw) -> Draw:
    viewer, age = current_viewer(), ALLOWED_AGE.get()

    @copy_current_request_context
    def carried() -> Response:
        CURRENT.set(viewer)
        ALLOWED_AGE.set(age)
        return draw()

    return carried


def register(server: Flask, notes_version: Callable[[], Hashable]) -> None:
    """Call it once Dash has added its routes. A click is always drawn anew, and a new note shows at once."""
    dispatch, walls, others = server.view_functions[_ENDPOINT], Lane(), Lane()
    arrivals: deque[float] = deque(maxlen=_BUSY_REQUESTS)

    def draw() -> Response:
        return server.make_response(dispatch())  # type: ignore[arg-type]  # it is no coroutine

    def result() -> Response:
        body = request.get_json(silent=True)
        is_refresh = isinstance(body, dict) and body.get("changedPropIds") == ["tick.data"]
        arrivals.extend([monotonic()] * is_refresh)
        is_busy = len(arrivals) == _BUSY_REQUESTS and monotonic() - arrivals[0] <= _BUSY_SECONDS
        ALLOWED_AGE.set(_INCIDENTS_SECONDS * is_busy)
        match body:
            case {
                "output": str(output),
                "inputs": [{"id": "view", "value": {"path": path} as view}, {"id": "tick", **given}],
                **rest,
            } if not rest.get("state") and _is_tick(tick := given.get("value")):
                key = output, repr([view, rest.get("outputs")]), current_viewer().may_write, notes_version()
                lane = walls if path == "/wall" else others
                return (lane.shared if is_refresh and is_busy else lane.fresh)(key, tick, draw).answering(tick)
        return draw()

    # In a context of its own, since the thread goes on to other requests.
    server.view_functions[_ENDPOINT] = lambda: copy_context().run(result)


def _is_tick(value: Any) -> bool:
    return value is None or (isinstance(value, int) and 0 <= value < 2**63)
