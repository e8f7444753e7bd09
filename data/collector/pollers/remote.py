"""What the pollers share: tokens, pacing, retries, and the note of how far each has read."""

import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

from ...core import clock
from ...core.errors import GridboardError
from ...core.settings.sections import Service
from ...store import Store, Transaction

T = TypeVar("T")
TIMEOUT_SECONDS = 60
ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 300


class CallError(GridboardError):
    """A call that failed. Its text never holds the reply's body, which may have runtime arguments."""

    def __init__(self, what: str, status: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"{what}: HTTP {status}" if status else what)
        self.status = status  # None if nothing usable came back
        wait = (headers or {}).get("Retry-After", "")
        self.retry_after = int(wait) if wait.isdecimal() else 0


class StoppedError(Exception):
    """The collector is shutting down."""


class Caller:
    """Makes one service's calls, no faster than its quota, and again when they fail for a passing reason."""

    def __init__(self, service: Service, calls_per_minute: float, stop: threading.Event) -> None:
        self._service, self._gap, self._stop = service, 60 / calls_per_minute, stop
        self._token: str | None = None
        self._due = 0.0

    def call(self, request: Callable[[str | None], T]) -> T:
        """Calls `request` with the token, and again while it raises a `CallError` that may pass."""
        attempt = 0
        while True:
            if self._stop.wait(max(self._due - time.monotonic(), 0)):
                raise StoppedError
            self._due, attempt = time.monotonic() + self._gap, attempt + 1
            is_new = self._token is None
            if is_new and self._service.sends_token:
                self._token = self._new_token()
            try:
                return request(self._token)
            except CallError as error:
                self._recover(error, attempt, is_new)

    def _recover(self, error: CallError, attempt: int, has_new_token: bool) -> None:
        if error.status == 401:  # how a token's expiry shows
            self._token = None
            if has_new_token:
                raise error
        elif attempt < ATTEMPTS and (error.status in (None, 408, 429) or (error.status or 0) >= 500):
            pause = max(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1), error.retry_after)
            self._due = max(self._due, time.monotonic() + min(pause, _LONGEST_PAUSE_SECONDS))
        else:
            raise error

    def _new_token(self) -> str:
        command = self._service.token_command
        if not command:
            from google.auth.transport.requests import Request

            self._default_credentials.refresh(Request())
            return str(self._default_credentials.token)
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GridboardError(f"token_command could not be run: {error}") from error
        if done.returncode or len(done.stdout.split()) != 1:
            raise GridboardError(f"token_command did not print one token: {done.stderr.strip()[-300:]}")
        return done.stdout.strip()

    @cached_property
    def _default_credentials(self) -> Any:
        import google.auth

        return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]


def polled_until(store: Store, name: str) -> datetime | None:
    mark = store.snapshot().metadata.get("pipelines_polled", {}).get(name)
    return mark and datetime.fromisoformat(mark)


def note_polled(transaction: Transaction, name: str, until: datetime) -> None:
    """Records how far a service was read. Call it after storing the runs, so that a crash only repeats some."""
    transaction.metadata.setdefault("pipelines_polled", {})[name] = clock.iso(until)
