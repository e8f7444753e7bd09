"""One member of a federation: asking it in the background, and not waiting long for one that has been late."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from ..core.clock import Window
from ..query.result import Partial
from . import wire
from .client import Client, RemoteError, RemoteTimeoutError

_TRIAL_SECONDS = 0.5
_ANYTHING = "*"


@dataclass(frozen=True)
class Reply:
    share: Partial
    seconds: float


@dataclass(frozen=True)
class Call:
    member: "Member"
    resource: str
    future: Future[Reply] | None  # None if it was not worth asking
    deadline: float
    is_trial: bool

    def result(self) -> Reply:
        """Raises RemoteError if there is no usable reply by the deadline."""
        if self.future:
            try:
                return self.future.result(max(self.deadline - time.monotonic(), 0))
            except TimeoutError:
                if not self.is_trial:
                    self.future.cancel()
                    self.member.note(self.resource, is_late=True)
        raise self.member.client.late()


class Member:
    """After a time-out it is on trial: asked once in each time-out, and waited for only briefly, until it replies.

    Otherwise each of a page's queries would wait for the whole time-out. A refused connection costs nothing, so it
    is simply tried again.
    """

    def __init__(self, name: str, client: Client) -> None:
        self.name, self.client = name, client
        self._pool = ThreadPoolExecutor(24, thread_name_prefix=f"member-{name}")
        self._lock = threading.Lock()
        self._late: set[str] = set()  # by resource too, since a member whose disk hangs still answers `health`
        self._trial_began = float("-inf")

    def call(self, resource: str, question: bytes, window: Window) -> Call:
        now, timeout = time.monotonic(), self.client.timeout
        with self._lock:
            is_trial = not self._late.isdisjoint({_ANYTHING, resource})
            if is_trial and now > self._trial_began + timeout:
                self._trial_began = now
            deadline = self._trial_began + min(_TRIAL_SECONDS, timeout) if is_trial else now + timeout
        future = self._pool.submit(self._ask, resource, question, window) if now < deadline else None
        return Call(self, resource, future, deadline, is_trial)

    def note(self, resource: str, is_late: bool) -> None:
        with self._lock:
            if is_late:
                self._late |= {_ANYTHING, resource}
            else:
                self._late -= {_ANYTHING, resource}
                self._trial_began = float("-inf")

    def _ask(self, resource: str, question: bytes, window: Window) -> Reply:
        began = time.monotonic()
        try:
            content = self.client.fetch(f"{resource}/share", question)
        except RemoteError as error:
            self.note(resource, is_late=isinstance(error, RemoteTimeoutError))
            raise
        self.note(resource, is_late=False)
        try:
            return Reply(wire.read_share(content, window), time.monotonic() - began)
        except (ValueError, OSError) as error:
            raise RemoteError(self.client.url, "its reply is garbled, or not a Gridboard's") from error
