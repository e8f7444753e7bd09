"""Each collector's status file. It is kept beside the manifest, since it changes no figure."""

import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ValidationError

from ..core import clock
from .jobs import Job

FOLDER = "collectors"
SECONDS = 2
SILENT_AFTER = timedelta(seconds=30)
_FORGOTTEN_AFTER = timedelta(days=7)


class JobStatus(BaseModel):
    job: str
    state: str
    detail: str
    since: AwareDatetime
    count: int


class Status(BaseModel):
    collector: str
    seen: AwareDatetime
    sources: list[str]
    jobs: list[JobStatus]

    def has_ended(self, now: datetime) -> bool:
        return abs(now - self.seen) > SILENT_AFTER or self.was_stopped()

    def was_stopped(self) -> bool:
        return all(job.state == "stopped" for job in self.jobs)


def write(store: Path, jobs: Iterable[Job], started: datetime) -> None:
    """Writes this collector's status, and deletes those of ended collectors whose work it has taken over."""
    now, jobs, name = clock.now(), list(jobs), f"{socket.gethostname()}:{os.getpid()}"
    # A job that has started others is reported through them, unless it fails itself.
    reported = []
    for job in jobs:
        if job.state == "failing" or not job.parts:
            reported.append(job)
        reported += job.parts
    status = Status(
        collector=name,
        seen=now,
        sources=[job.name for job in jobs],
        jobs=[JobStatus(job=j.name, state=j.state, detail=j.detail, since=j.since, count=j.count) for j in reported],
    )
    draft = store / FOLDER / f"{name.replace(':', '-')}.draft"
    draft.parent.mkdir(exist_ok=True)
    draft.write_text(status.model_dump_json(), encoding="utf-8")
    draft.replace(draft.with_suffix(".json"))
    for path, other in read(store).items():
        # A restart may drop a source from the settings, so one that was stopped on purpose need not match.
        was_restarted = other.was_stopped() and other.seen <= started
        is_replaced = was_restarted or (other.has_ended(now) and set(other.sources) <= set(status.sources))
        if other.collector != name and (is_replaced or now - other.seen > _FORGOTTEN_AFTER):
            path.unlink(missing_ok=True)


def read(store: Path) -> dict[Path, Status]:
    found = {}
    for path in sorted((store / FOLDER).glob("*.json")):
        with suppress(OSError, ValidationError):  # just deleted, or left empty by a power cut
            found[path] = Status.model_validate_json(path.read_bytes())
    return found
