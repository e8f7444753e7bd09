"""Doing work in turn. Side by side it would take longer, as threads fight over the interpreter, and more memory."""

import itertools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import PriorityQueue
from time import monotonic, process_time
from typing import Generic, TypeVar

T = TypeVar("T")
_STEP_SECONDS, _STEPS = 0.05, 10
_MAX_AT_ONCE = 8


class Turns(Generic[T]):
    """Work that lasts over half a second, or waits for another machine, goes on while the next has its turn."""

    def __init__(self) -> None:
        self._waiting: PriorityQueue[tuple[float, int, Callable[[], T], Future[T]]] = PriorityQueue()
        self._usher, self._threads = ThreadPoolExecutor(1), ThreadPoolExecutor(_MAX_AT_ONCE)
        self._numbers = itertools.count()

    def submit(self, work: Callable[[], T], can_wait: float = 0) -> Future[T]:
        """Work that can wait lets past whatever comes within so many seconds."""
        result: Future[T] = Future()
        self._waiting.put((monotonic() + can_wait, next(self._numbers), work, result))
        self._usher.submit(self._next)
        return result

    def _next(self) -> None:
        *_, work, result = self._waiting.get()
        self._threads.submit(work).add_done_callback(lambda done: _pass_on(done, result))
        for _ in range(_STEPS):
            used = process_time()
            if wait([result], _STEP_SECONDS).done or process_time() - used < _STEP_SECONDS / 5:
                return


def _pass_on(done: Future[T], result: Future[T]) -> None:
    if error := done.exception():
        result.set_exception(error)
    else:
        result.set_result(done.result())
