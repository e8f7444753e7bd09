"""One member of a federation: requests to it run in the background, behind a circuit breaker."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from ..core.clock import Window
from ..query.result import MemberReply
from . import wire
from .client import ApiClient, RemoteError, RemoteTimeoutError

_MAX_REQUESTS = 24  # at once: the queries of a few pages
_RETRY_SECONDS = 0.5  # how long a page waits for a member that timed out before
_ANY_RESOURCE = "*"


class Member:
    """Safe to share between threads.

    After a time-out, and until it replies again, the member is retried once in each time-out period and waited for
    only briefly. Otherwise each of a page's queries would wait for the whole time-out.
    """

    def __init__(self, name: str, client: ApiClient) -> None:
        self.name, self.client = name, client
        self._pool = ThreadPoolExecutor(_MAX_REQUESTS, thread_name_prefix=f"member-{name}")
        self._lock = threading.Lock()
        # Resources are tracked one by one, since a member whose disk hangs still answers those that read no file.
        self._timed_out: set[str] = set()
        self._retry_began = float("-inf")

    def send(self, resource: str, request: bytes, window: Window) -> Callable[[], MemberReply]:
        """Starts a request. Returns a function that waits for the reply, and raises RemoteError if there is none."""
        now, timeout = time.monotonic(), self.client.timeout
        with self._lock:
            is_retry = not self._timed_out.isdisjoint({_ANY_RESOURCE, resource})
            if is_retry and now > self._retry_began + timeout:
                self._retry_began = now
            deadline = self._retry_began + min(_RETRY_SECONDS, timeout) if is_retry else now + timeout
        future = self._pool.submit(self._fetch, resource, request, window) if now < deadline else None

        def wait() -> MemberReply:
            if future:
                try:
                    return future.result(max(deadline - time.monotonic(), 0))
                except TimeoutError:
                    # A retry is left running, so that its reply can close the breaker.
                    if not is_retry:
                        future.cancel()
                        self._record(resource, timed_out=True)
            raise self.client.timeout_error()

        return wait

    def _record(self, resource: str, timed_out: bool) -> None:
        with self._lock:
            if timed_out:
                self._timed_out |= {_ANY_RESOURCE, resource}
            else:
                self._timed_out -= {_ANY_RESOURCE, resource}
                self._retry_began = float("-inf")

    def _fetch(self, resource: str, request: bytes, window: Window) -> MemberReply:
        began = time.monotonic()
        try:
            content = self.client.fetch(f"{resource}/{wire.ROUTE}", request)
        except RemoteError as error:
            self._record(resource, timed_out=isinstance(error, RemoteTimeoutError))
            if error.status == HTTPStatus.NOT_FOUND and error.reason.startswith(wire.NO_SUCH_RESOURCE):
                raise RemoteError(self.client.url, wire.OTHER_VERSION) from error
            raise
        self._record(resource, timed_out=False)
        try:
            return MemberReply(self.name, wire.decode_partial(content, window), time.monotonic() - began)
        except (ValueError, OSError) as error:
            raise RemoteError(self.client.url, "its reply is garbled, or not a Gridboard's") from error
