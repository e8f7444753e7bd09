"""Checksums of stored files. Parquet has none of its own here, so a flipped bit would silently change a total."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import StoreError
from .manifest import File, Snapshot

_CHUNK_BYTES = 1 << 20


def compute(path: Path | str) -> str:
    """Returns the CRC-32 of a file's bytes, in hexadecimal."""
    crc = 0
    with Path(path).open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            crc = zlib.crc32(chunk, crc)
    return f"{crc:08x}"


def find_damage(snapshot: Snapshot, file: File) -> str | None:
    """Says what is wrong with a listed file, or returns None if it is as it was written."""
    try:
        found = compute(snapshot.path(file))
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    return None if file.checksum in (None, found) else "does not match its checksum"


def verify(snapshot: Snapshot, files: Iterable[File]) -> None:
    """Raises a `StoreError` that names the first damaged file."""
    for file in files:
        if damage := find_damage(snapshot, file):
            raise StoreError(
                f"The file {file.path} of the store {snapshot.root} {damage}, so nothing was changed. "
                "`gridboard doctor --deep` gives the cure."
            )
