"""Drains a directory queue that stompclt fills, of type DQS or DQN."""

import base64
import itertools
import threading
import time
import zlib
from pathlib import Path

import orjson
import pyarrow as pa
from dirq.queue import Queue
from dirq.QueueSimple import QueueSimple

from ..core.errors import InputError
from ..core.settings.collect import Dirq
from .jobs import Job
from .spool import MAX_MESSAGE, Spool, Unreadable

_BATCH = 2000
_POLL_SECONDS = 0.5
_PURGE_SECONDS = 30
# Far longer than we hold a lock. After a kill, it is how long the messages that were locked wait.
_LOCK_SECONDS = 60


def job(source: Dirq, spool: Spool) -> Job:
    if not source.path.is_dir():
        raise InputError(f"{source.path}: no such directory queue.")

    def run(job: Job, stop: threading.Event) -> None:
        purged = float("-inf")
        while not stop.is_set():
            if time.monotonic() - purged > _PURGE_SECONDS:
                _opened(source.path).purge(maxlock=_LOCK_SECONDS)
                purged = time.monotonic()
            count = drain(source, spool)
            job.works("draining", count)
            stop.wait(0 if count == _BATCH else _POLL_SECONDS)

    return Job(source.title, run)


def drain(source: Dirq, spool: Spool) -> int:
    """Moves a batch to our own queue, which is fsynced, and returns its size."""
    spool.check_room()
    queue = _opened(source.path)
    names = list(itertools.islice(filter(queue.lock, queue), _BATCH))
    if names:
        try:
            spool.put(source.rules(), [_message(source.path / name) for name in names])
        except BaseException:
            for name in names:
                queue.unlock(name, permissive=True)
            raise
    for name in names:
        queue.remove(name)
    return len(names)


def _opened(path: Path) -> Queue | QueueSimple:
    return Queue(str(path)) if (path / "temporary").is_dir() else QueueSimple(str(path))


def _message(path: Path) -> bytes | Unreadable:
    if path.is_dir():
        return b"".join(_start(part) for part in (path / "text", path / "binary") if part.exists())
    content = _start(path)
    try:
        return _unwrapped(content)
    except (ValueError, TypeError, AttributeError, OSError, zlib.error, pa.ArrowException) as error:
        return Unreadable(content, f"not a readable stompclt message: {error}")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, 2 * MAX_MESSAGE))


def _unwrapped(content: bytes) -> bytes:
    envelope = orjson.loads(content)
    if not isinstance(envelope, dict) or not envelope.keys() <= {"header", "body", "text", "encoding"}:
        return content  # a producer that writes its messages bare
    body = envelope.get("body", "").encode()
    # The tokens come in any order, and are always undone in this one.
    encoding = set(filter(None, envelope.get("encoding", "").split("+")))
    if unknown := encoding - {"base64", "utf8", "zlib", "lz4", "snappy"}:
        raise ValueError(f"unknown encoding {', '.join(sorted(unknown))}")
    if "base64" in encoding:
        body = base64.b64decode(body)
    if "zlib" in encoding:
        return zlib.decompressobj().decompress(body, MAX_MESSAGE + 1)
    if "lz4" in encoding:
        return _decompressed(body[4:], int.from_bytes(body[:4], "little"), "lz4_raw")
    return _decompressed(body, _varint(body), "snappy") if "snappy" in encoding else body


def _decompressed(body: bytes, size: int, codec: str) -> bytes:
    if size > MAX_MESSAGE:
        raise ValueError(f"it unpacks to more than {MAX_MESSAGE >> 20} MB")
    return bytes(pa.decompress(body, size, codec, asbytes=True))


def _varint(data: bytes) -> int:
    number = 0
    for place, byte in enumerate(data[:5]):
        number |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            break
    return number
