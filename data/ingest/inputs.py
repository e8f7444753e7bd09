"""Finds input files and reads their bytes, whatever they are compressed or archived with."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.errors import InputError
from ..store import db
from ..store.transaction import MANIFEST

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = Path("-")
SIMULATED = b"gridboard.simulated"  # a key in a Parquet file's metadata
BLOCK_BYTES = 4 << 20
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Returns the paths, with folders replaced by their files in name order."""
    found: list[Path] = []
    for path in paths:
        if path != STANDARD_INPUT and not path.exists():
            raise InputError(f"{path}: no such file or folder. Nothing was loaded.")
        found += _walk(path) if path.is_dir() else [path]
    return found


def _walk(folder: Path) -> Iterator[Path]:
    if (folder / MANIFEST).exists() and (folder / "scratch").exists():
        return  # a store, kept beside its input
    for path in sorted(folder.iterdir()):
        # Hidden files, Hadoop's markers and Excel's lock files hold no data.
        if path.name.startswith((".", "~$")) or path.name == "_SUCCESS":
            continue
        if not path.is_dir():
            yield path
        elif not path.is_symlink():
            yield from _walk(path)


def decompressed(stream: io.BufferedReader) -> io.BufferedIOBase:
    head = stream.peek(8)
    return next((open(stream) for magic, open in _DECOMPRESSORS.items() if head.startswith(magic)), stream)


def blocks(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """Yields a stream's bytes. One that is cut short or damaged gives all it can before the error."""
    pieces: list[bytes] = []
    size, failure = 0, None
    try:
        while piece := stream.read1(BLOCK_BYTES):
            pieces.append(piece)
            size += len(piece)
            if size >= BLOCK_BYTES:
                yield b"".join(pieces)
                pieces, size = [], 0
    except _READ_ERRORS as error:
        failure = error
    if pieces:
        yield b"".join(pieces)
    if failure:
        raise InputError(f"cannot be read to its end: {failure}") from failure


def texts(source: Iterable[bytes]) -> Iterator[str]:
    return codecs.iterdecode(source, "utf-8-sig", errors="replace")


def is_message_parquet(head: bytes, path: Path) -> bool:
    """Tells messages that BigQuery or Spark archived from a table, which never has a column of objects."""
    return any(map(pa.types.is_struct, _schema(head, path).types))


def is_simulated(head: bytes, path: Path) -> bool:
    return SIMULATED in (_schema(head, path).metadata or {})


def _schema(head: bytes, path: Path) -> pa.Schema:
    if head.startswith(b"PAR1"):
        with suppress(pa.ArrowException, OSError):  # the reader of tables says what is wrong with it
            return pq.read_schema(path)
    return pa.schema([])


def parquet_as_json_lines(path: Path) -> Iterator[bytes]:
    try:
        for batch in pq.ParquetFile(path).iter_batches(20_000):
            [(lines,)] = db.rows("SELECT string_agg(to_json(rows), chr(10)) FROM rows", rows=pa.table(batch))
            yield lines.encode() + b"\n"
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot be read to its end: {error}") from error


def open_input(path: Path) -> io.BufferedReader:
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb")
    except OSError as error:
        raise InputError(f"cannot be opened: {error.strerror}") from error


def printable(path: Path) -> str:
    """Returns a path as text that Parquet can hold: a file's name need not be UTF-8."""
    return os.fsencode(path).decode(errors="replace")
