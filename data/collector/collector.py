"""Runs the sources' jobs and the inserter until they are told to stop."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from ..core import clock
from ..core.errors import GridboardError
from ..core.settings import Settings
from ..feeds.feed import Feed
from ..store import Store
from ..transfers.write.pruning import prune
from . import inserter, status
from .jobs import Job, log, repeating
from .spool import Spool

_STOP_SECONDS = 20  # for the sources, and again for the inserter


def collect(
    settings: Settings,
    store: Store,
    feeds: Sequence[Feed],
    make_jobs: Callable[[Settings, Store, Spool], list[Job]],
    stop: threading.Event,
) -> bool:
    """Collects until `stop` is set, and returns whether every job ended in time. Nothing is lost if one did not."""
    spool = Spool(store.root, settings.collect.min_free_gb)
    sources = make_jobs(settings, store, spool)
    if days := settings.collect.keep_raw_days:
        sources.append(_pruner(store, timedelta(days=days)))
    if not sources:
        raise GridboardError(
            "Nothing to collect. Add --broker stomp://HOST:PORT --queue /queue/NAME, "
            "or name sources in gridboard.toml, which `gridboard init` writes."
        )
    if not store.snapshot().id:
        with store.transaction():
            log.info("Created the store %s", store.root)
    spool.create()
    loader, sources_ended = inserter.job(store, spool, feeds, settings.collect.load_seconds), threading.Event()
    loader.start(sources_ended)
    for job in sources:
        job.start(stop)
    report = partial(_report, store, [*sources, loader], clock.now())
    report()
    while not stop.wait(status.SECONDS):
        report()
    log.info("Stopping")
    deadline = time.monotonic() + _STOP_SECONDS
    ended = [job.ends_by(deadline) for job in sources]
    sources_ended.set()
    ended.append(loader.ends_by(time.monotonic() + _STOP_SECONDS))
    report()
    return all(ended)


def _pruner(store: Store, age: timedelta) -> Job:
    def step(job: Job) -> None:
        if (pruned := prune(store, age)).days:
            log.info("Pruned %s raw records, up to %s", f"{pruned.records:,}", pruned.days[-1])
        job.works(f"keeping {age.days} days of raw records")

    return repeating("pruning", 3600, step)


def _report(store: Store, running: list[Job], started: datetime) -> None:
    with suppress(OSError):  # on a full disk the jobs log it, and the report falls silent
        status.write(store.root, running, started)
