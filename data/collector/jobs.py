"""A collector is a list of jobs. Each has a thread, and is started again after a pause if it fails."""

import logging
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ..core import clock
from ..core.errors import GridboardError
from ..feeds.privacy import scrub_text

log = logging.getLogger("gridboard")
_FIRST_PAUSE = 0.5


@dataclass
class Job:
    """A supervised thread. `run` returns once its event is set, and reports its state through `works`."""

    name: str
    run: Callable[["Job", threading.Event], None]
    max_pause: float = 30
    state: Literal["starting", "working", "failing", "stopped"] = "starting"
    detail: str = ""
    since: datetime = field(default_factory=clock.now)
    count: int = 0  # messages or files
    parts: list["Job"] = field(default_factory=list)  # jobs that it has started, which are reported with it
    thread: threading.Thread | None = None

    def works(self, detail: str = "", count: int = 0) -> None:
        self.count += count
        if self.state != "working":
            log.info("%s: %s", self.name, detail or "started")
            self.since = clock.now()
        self.state, self.detail = "working", detail

    def fails(self, problem: str) -> None:
        problem = scrub_text(problem)  # it may quote a server's reply, and is kept in the status file
        if (self.state, self.detail) != ("failing", problem):  # an outage is logged once, not at each try
            log.warning("%s: %s", self.name, problem)
        if self.state != "failing":
            self.since = clock.now()
        self.state, self.detail = "failing", problem

    def start(self, stop: threading.Event) -> None:
        self.thread = threading.Thread(target=self._supervise, args=(stop,), name=self.name, daemon=True)
        self.thread.start()

    def ends_by(self, deadline: float) -> bool:
        assert self.thread
        self.thread.join(max(deadline - time.monotonic(), 0))
        return not self.thread.is_alive() and all(part.ends_by(deadline) for part in self.parts)

    def _supervise(self, stop: threading.Event) -> None:
        pause = _FIRST_PAUSE
        while True:
            began = time.monotonic()
            try:
                self.run(self, stop)
                break
            except (GridboardError, OSError) as error:
                had_recovered = self.state == "working"
                self.fails(str(error))
            except Exception as error:
                log.exception("%s: unexpected failure", self.name)
                had_recovered = False
                self.fails(f"Unexpected {type(error).__name__}; the log has the details.")
            if had_recovered and time.monotonic() - began > pause:
                pause = _FIRST_PAUSE
            # At random, so that collectors do not all return to a broker at the same moment.
            if stop.wait(pause * random.uniform(0.7, 1)):
                break
            pause = min(2 * pause, self.max_pause)
        self.state, self.detail, self.since = "stopped", "", clock.now()


def plain(name: str, run: Callable[[threading.Event], None]) -> Job:
    """Makes a job of a function that runs until its event is set and reports nothing."""

    def reported(job: Job, stop: threading.Event) -> None:
        job.works()
        run(stop)

    return Job(name, reported)


def repeating(name: str, seconds: float, step: Callable[[Job], None]) -> Job:
    """Makes a job that takes a step now, and then at intervals."""

    def run(job: Job, stop: threading.Event) -> None:
        while not stop.is_set():
            step(job)
            stop.wait(seconds)

    return Job(name, run, max_pause=min(max(seconds, 30), 300))
