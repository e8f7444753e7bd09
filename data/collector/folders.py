"""Watches a drop folder, and loads each file once it has stopped changing."""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import InputError, StoreError
from ..core.settings.collect import Folder
from ..feeds.feed import Feed
from ..ingest.inputs import find_files, may_hold_data
from ..ingest.load import load_files, table_feeds
from ..store import Store
from .inserter import log_rejects, options
from .jobs import Job, log, repeating

DONE, FAILED = "done", "failed"
_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_POLL_SECONDS = 1
_MAX_FILES = 500


def job(source: Folder, store: Store, feeds: Sequence[Feed]) -> Job:
    if not source.path.is_dir():
        raise InputError(f"{source.path}: no such drop folder.")
    if source.path.resolve().is_relative_to(store.root) or store.root.is_relative_to(source.path.resolve()):
        raise InputError(f"{source.path}: a drop folder and the store must not be inside one another.")
    table_feeds(feeds, source.kind)
    watcher = Watcher(source, store, feeds)
    return repeating(source.title, _POLL_SECONDS, lambda job: job.works("watching", watcher.poll()))


class Watcher:
    def __init__(self, source: Folder, store: Store, feeds: Sequence[Feed]) -> None:
        self._source, self._store, self._feeds = source, store, feeds
        self._seen: dict[Path, tuple[object, float]] = {}  # each file's state, and since when it has had it
        self._links: set[Path] = set()

    def poll(self) -> int:
        """Loads the files that have stopped changing, and returns how many."""
        with suppress(Timeout), FileLock(self._source.path / ".gridboard.lock", timeout=0):
            files = self._list_stable_files()[:_MAX_FILES]
            if files:
                self._load(files)
            return len(files)
        return 0  # another collector is at it

    def _list_stable_files(self) -> list[Path]:
        """Lists the files that have stopped changing, by our own clock: a copy often keeps its original's time."""
        now, before, self._seen = time.monotonic(), self._seen, {}
        with suppress(InputError):  # something was renamed meanwhile, and the next poll will find it
            entries = (path for path in sorted(self._source.path.iterdir()) if path.name not in (DONE, FAILED))
            for path in find_files((path for path in entries if may_hold_data(path.name)), follow_links=False):
                if path.is_symlink():
                    self._report_link(path)
                elif (state := _state(path)) and state[0] and path.suffix.lower() not in _UNFINISHED:
                    self._seen[path] = before[path] if path in before and before[path][0] == state else (state, now)
        return [path for path, (_, since) in self._seen.items() if now - since >= self._source.settle_seconds]

    def _report_link(self, path: Path) -> None:
        """Says once that a link is passed over: what it points to is not ours to move or delete."""
        if path not in self._links:
            self._links.add(path)
            log.warning("%s: %s is a link, which only `gridboard ingest` follows.", self._source.title, path)

    def _load(self, files: list[Path]) -> None:
        try:
            report = load_files(self._store, files, replace(options(self._source, self._feeds), kind=self._source.kind))
        except (StoreError, OSError, MemoryError):
            raise
        except Exception:
            # One file that breaks the loader must not hold up the others for ever.
            if len(files) == 1:
                log.exception("%s: %s broke the loader", self._source.title, files[0])
                self._move(files[0], FAILED)
            else:
                for path in files:
                    self._load([path])
            return
        log_rejects(self._source.title, report)
        for path in files:
            if _state(path) != self._seen[path][0]:
                continue  # it grew meanwhile, and will be loaded again
            if self._source.delete and not report.total("set_aside"):
                path.unlink()
            else:
                self._move(path, DONE)

    def _move(self, path: Path, folder: str) -> None:
        target = self._source.path / folder / path.relative_to(self._source.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target.with_name(f"{uuid.uuid4().hex[:8]}-{target.name}") if target.exists() else target)


def _state(path: Path) -> tuple[int, int, int] | None:
    """Returns a file's size, inode and time. A pipe has no size, and so is passed over like an empty file."""
    with suppress(FileNotFoundError):
        stat = path.stat()
        return stat.st_size, stat.st_ino, stat.st_mtime_ns
    return None
