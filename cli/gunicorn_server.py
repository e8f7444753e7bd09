"""Gunicorn, set up from code."""

import ctypes
import gc
import platform
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.util import import_app
from gunicorn.workers.gthread import ThreadWorker

from data.core.settings import Settings

# M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD: one heap, and large arrays apart from it, to be handed back.
_MALLOC = {-8: 1, -3: 500_000, -1: 16_000_000}
_TRIM_SECONDS, _RENEW_SECONDS = 0.25, 10


class RenewedThreads:
    """Lets the threads of a rush end. Each idle one would hold its stack, and scraps all over the heap."""

    def __init__(self, most: int, seconds: float = _RENEW_SECONDS) -> None:
        self._most, self._seconds = most, seconds
        self._renew()

    def _renew(self) -> None:
        self._pool, self._until = ThreadPoolExecutor(self._most), time.monotonic() + self._seconds

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if time.monotonic() > self._until:
            self.shutdown(wait=False)  # what it was given still gets done
            self._renew()
        return self._pool.submit(work, *arguments)

    def shutdown(self, wait: bool) -> None:
        self._pool.shutdown(wait)


class _Worker(ThreadWorker):
    def get_thread_pool(self) -> RenewedThreads:
        return RenewedThreads(self.cfg.threads)


class Server(BaseApplication):
    def __init__(self, descriptor: int, settings: Settings) -> None:
        self._settings = settings
        self._options = {
            "bind": f"fd://{descriptor}",
            "workers": settings.workers,
            "worker_class": _Worker,
            "threads": 256,  # most only wait: `api/sharing.py` lets few draw at once
            "keepalive": 30,
            "graceful_timeout": 3,
            "loglevel": "warning",
            "limit_request_line": 8190,  # a filter on many sites makes a long URL
            "control_socket_disable": True,
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        _keep_memory_small()
        sys.setswitchinterval(0.002)  # a quick request needs the interpreter a dozen times, and waits for it each time
        # Called in each worker after the fork, which DuckDB's threads would not survive.
        server = import_app("app:create_server")(self._settings)
        gc.freeze()  # so that no collection stops the threads to look at all that was imported
        return server


def _keep_memory_small() -> None:
    """Left to itself glibc keeps freed memory for each thread, which comes to a gigabyte."""
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        for option, value in _MALLOC.items():
            glibc.mallopt(option, value)
        threading.Thread(target=_keep_trimming, args=[glibc], daemon=True).start()


def _keep_trimming(glibc: ctypes.CDLL) -> None:
    while True:
        time.sleep(_TRIM_SECONDS)
        glibc.malloc_trim(0)
