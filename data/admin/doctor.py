"""Checks of a store and its machine, each with its cure."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from ..collector.spool import Spool
from ..core import clock, units
from ..core.errors import GridboardError
from ..core.settings import Settings
from ..ingest import rejects
from ..query.source import LocalSource
from ..store import Store
from ..store.transaction import MANIFEST
from ..transfers.health import freshness
from . import damage, reachability
from .collectors import Collectors
from .finding import Finding
from .size import is_rollup

_CLOCK_SLACK = timedelta(minutes=1)
_BACKLOG = timedelta(minutes=5)
_FILES_NAMED = 5


def examine(settings: Settings, store: Store, deep: bool = False) -> Iterator[Finding]:
    try:
        yield from _store(settings, store, deep)
    except GridboardError as error:
        yield Finding("problem", "store", str(error))
    yield from _disk(settings, store)
    yield from reachability.examine(settings.collect)


def _store(settings: Settings, store: Store, deep: bool) -> Iterator[Finding]:
    snapshot = store.snapshot()
    if not snapshot.id:
        yield Finding("warning", "store", f"There is none at {store.root}.", "`ingest` or `collect` creates it.")
        return
    faults = damage.damaged(store, deep)
    yield from _damage(faults)
    if not faults:
        count = sum(len(snapshot.paths(table)) for table in snapshot.tables)
        yield Finding("ok", "store", f"{store.root}: all {count:,} files are {'readable' if deep else 'whole'}.")
    yield _clock(store)
    yield from _queue(store)
    yield from _collectors(settings, store)
    if count := sum(file.rows for file in snapshot.files(rejects.TABLE)):
        text = f"{units.counted(count, 'record')} could not be read."
        yield Finding("warning", "set aside", text, "`gridboard aside` says why, and can retry or discard them.")
    state = freshness(LocalSource(store).session())
    is_late = state.stale or state.silent
    cure = "If it should be live, check the collector and its producers; `gridboard query health` has each feed."
    yield Finding("warning" if is_late else "ok", "data", f"{state.label()}.", cure if is_late else "")


def _damage(faults: list[damage.Damage]) -> Iterator[Finding]:
    by_cure = defaultdict(list)
    for fault in faults:
        by_cure[_cure(fault)].append(f"{fault.file.path} {fault.problem}")
    for cure, texts in by_cure.items():
        more = [f"and {len(texts) - _FILES_NAMED:,} more"] * (len(texts) > _FILES_NAMED)
        yield Finding("problem", "store", "; ".join([*texts[:_FILES_NAMED], *more]) + ".", cure)


def _cure(fault: damage.Damage) -> str:
    if not fault.is_lost:
        return "Check the disk, and let this user read the store (chown, chmod)."
    if is_rollup(fault.table):
        return "`gridboard rebuild` remakes rollups. That of a pruned day must be copied from a backup."
    return (
        "Copy the file of the same name from a backup. With none, run `gridboard doctor --forget`, "
        "load that period's input again, and run `gridboard rebuild`."
    )


def _clock(store: Store) -> Finding:
    loads = [datetime.fromisoformat(feed["last_load"]) for feed in store.snapshot().metadata.get("feeds", {}).values()]
    written = max([datetime.fromtimestamp((store.root / MANIFEST).stat().st_mtime, UTC), *loads])
    if (ahead := written - clock.now()) <= _CLOCK_SLACK:
        return Finding("ok", "clock", f"{units.moment(clock.now())} UTC, no earlier than the last write.")
    return Finding(
        "problem",
        "clock",
        f"The store was written {units.duration(ahead)} in the future: this clock was set back, or a writer's is "
        "ahead. Recent windows look empty, and records dated over a day ahead are set aside.",
        "Correct the clock (`timedatectl set-ntp true`), then run `gridboard aside --retry`.",
    )


def _queue(store: Store) -> Iterator[Finding]:
    spool = Spool(store.root)
    if broken := spool.waiting("damaged"):
        yield Finding(
            "problem",
            "queue",
            f"The disk has damaged {len(broken):,} of the batches in {spool.folder}; their messages are not loaded.",
            "Check the disk. `strings FILE.damaged | gridboard ingest -` saves what is left; then delete the file.",
        )
    waiting = spool.waiting()
    if waiting and (age := timedelta(seconds=clock.now().timestamp() - waiting[0].since)) > _BACKLOG:
        size = units.volume(sum(batch.size for batch in waiting))
        text = f"{size} of messages have waited on disk for up to {units.duration(age)}."
        yield Finding("warning", "queue", text, "Start `gridboard collect`; if it runs, its log says what holds it up.")


def _collectors(settings: Settings, store: Store) -> Iterator[Finding]:
    jobs = LocalSource(store).query(Collectors()).records()
    running = {job["collector"] for job in jobs if job["state"] not in ("stopped", "silent")}
    for job in jobs:
        if job["state"] == "failing":
            text = f"{job['job']}, since {units.moment(job['since'])} UTC: {job['detail']}"
            yield Finding("problem", "collector", text, "It tries again by itself once the cause is removed.")
    if running:
        yield Finding("ok", "collector", f"Running: {', '.join(sorted(running))}.")
    elif jobs or settings.collect.sources():
        yield Finding("warning", "collector", "None is running.", "Start `gridboard collect`, or its systemd unit.")


def _disk(settings: Settings, store: Store) -> Iterator[Finding]:
    folder = next(path for path in (store.root, *store.root.parents) if os.path.exists(path))  # noqa: PTH110
    if not os.access(folder, os.W_OK):
        cure = "Run as the store's owner. A server alone needs only to read."
        yield Finding("warning", "disk", f"This user cannot write to {folder}.", cure)
    total, _, free = shutil.disk_usage(folder)
    text, least = f"{units.volume(free)} of {units.volume(total)} is free.", settings.collect.min_free_gb * 1e9
    cure = "Free some, or drop old raw records with `gridboard prune`."
    if free < least:
        yield Finding("problem", "disk", f"{text} Below {units.volume(least)} nothing is collected.", cure)
    else:
        yield Finding("warning", "disk", text, cure) if free < 5 * least else Finding("ok", "disk", text)
