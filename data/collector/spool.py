"""The spool, or queue on disk: one fsynced file for each batch of messages, deleted once the store has them."""

import re
import shutil
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from ..core import units
from ..core.errors import StoreError
from ..core.settings.collect import LoadRules
from ..feeds.privacy import scrub_record
from ..store import db
from ..store.transaction import sync

FOLDER = "queue"
MAX_MESSAGE = 16 << 20
_SCHEMA = pa.schema([("text", pa.string()), ("problem", pa.string())])
_PADDING = b" \t\r\n\x04"  # FTS ends each message with an EOT
_ABANDONED_SECONDS = 60
_NEXT_MESSAGE = re.compile(r'(?<=\})(?=\{)|(?<!")(?=log=[\w-]+&)')  # Arrow stores JSON and EOS reports end to end


@dataclass(frozen=True)
class Unreadable:
    """What a source could not even unwrap. It is queued like a message, to be rejected."""

    content: bytes
    problem: str


@dataclass(frozen=True)
class SpoolFile:
    path: Path
    size: int
    since: float


class Spool:
    """The folder of batches. Several threads and collectors may use it at once."""

    def __init__(self, store: Path, min_free_gb: float = 0) -> None:
        self.folder, self._min_free = store / FOLDER, min_free_gb * 1e9

    def create(self) -> None:
        # Until they are loaded, messages still hold people's DNs.
        self.folder.mkdir(mode=0o700, exist_ok=True)
        sync(self.folder.parent)

    def check_room(self) -> None:
        """Raises `StoreError` on a nearly full disk, since the inserter needs room to empty the spool."""
        if (free := shutil.disk_usage(self.folder).free) < self._min_free:
            raise StoreError(
                f"Only {units.volume(free)} of disk is free, so messages are left at their source. "
                "FTS's expire there after 24 hours. Free some, or lower collect.min_free_gb."
            )

    def put(self, rules: LoadRules, messages: Iterable[bytes | Unreadable]) -> None:
        """Writes a batch so that it survives a power cut, with its rules, so that any collector can load it."""
        self.check_room()
        texts, problems = zip(*map(_entry, messages), strict=True)
        table = pa.table([texts, problems], schema=_SCHEMA.with_metadata({"rules": rules.model_dump_json()}))
        draft = self.folder / f"{time.time_ns():020}-{uuid.uuid4().hex[:12]}.draft"
        try:
            with pa.OSFile(str(draft), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)
            sync(draft)
            draft.rename(draft.with_suffix(".arrow"))
            sync(self.folder)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise StoreError(f"Cannot write to the queue {self.folder}: {error}.") from error

    def inserter_lock(self) -> FileLock:
        """Returns the lock of the collector that is loading. The system frees it if that one is killed."""
        return FileLock(self.folder / "inserter.lock", timeout=0)

    def waiting(self, suffix: str = "arrow") -> list[SpoolFile]:
        """Lists the batches, the oldest first."""
        found = []
        for path in sorted(self.folder.glob(f"*.{suffix}")):
            with suppress(FileNotFoundError):
                stat = path.stat()
                found.append(SpoolFile(path, stat.st_size, stat.st_mtime))
        return found

    def delete_abandoned(self) -> None:
        """Deletes a killed collector's drafts. They were never acknowledged, so their source sends them again."""
        for draft in self.waiting("draft"):
            if abs(time.time() - draft.since) > _ABANDONED_SECONDS:
                draft.path.unlink(missing_ok=True)


def read_batch(path: Path) -> tuple[bytes, pa.Table] | None:
    """Returns a batch's rules, as JSON, and its messages. Of a damaged one, it keeps what it can for `doctor`."""
    content = path.read_bytes()
    try:
        table = pa.ipc.open_file(content).read_all()
        table.validate(full=True)
        LoadRules.model_validate_json(rules := table.schema.metadata[b"rules"])
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError):
        _salvage(content, path.with_suffix(".damaged"))
        path.unlink()
        return None
    return rules, table.replace_schema_metadata()


def _salvage(content: bytes, target: Path) -> None:
    """Writes the messages that can be made out in a batch, one to a line. They stay, so they are scrubbed."""
    pieces = re.findall(r"[^\x00-\x08\x0e-\x1f\ufffd]{20,}", content.decode(errors="replace"))
    texts = pa.array([text for run in pieces for text in _NEXT_MESSAGE.split(run)], pa.string())
    rows = db.rows(f"SELECT {scrub_record('text')} FROM pieces", pieces=pa.table({"text": texts}))
    target.write_text("".join(f"{text}\n" for (text,) in rows), encoding="utf-8")
    sync(target)


def _entry(message: bytes | Unreadable) -> tuple[str, str | None]:
    content, problem = (message.content, message.problem) if isinstance(message, Unreadable) else (message, None)
    if len(content) > MAX_MESSAGE:
        content, problem = content[: 1 << 20], f"longer than the limit of {MAX_MESSAGE >> 20} MB for one message"
    content = content.strip(_PADDING)
    if not content.lstrip(_PADDING + b"[]},"):  # the loader would pass over it without a word
        problem = problem or "a message with nothing in it"
    return content.decode(errors="replace"), problem
