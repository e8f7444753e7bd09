"""Finds input files and reads their bytes, however they are compressed, archived or encoded."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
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
UNICODE = ("utf-8", "utf-8-sig", "utf-16")
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, tarfile.TarError, zipfile.BadZipFile)
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}  # of xlsx and OpenDocument, which are zip files too
# tarfile discards a whole read that reaches the cut in a damaged archive, so reads are small.
_READ_BYTES = 64 << 10

Member = tuple[str, Callable[[], Any]]  # a name in an archive, and a function that opens it


def find_files(paths: Iterable[Path], follow_links: bool = True) -> list[Path]:
    """Returns the paths, with folders replaced by their files in name order. A link that is not followed is listed."""
    found: list[Path] = []
    for path in paths:
        if path != STANDARD_INPUT and not os.path.lexists(path):
            raise InputError(f"{path}: no such file or folder. Nothing was loaded.")
        found += _walk(path, follow_links, set())
    return found


def _walk(path: Path, follow_links: bool, visited: set[Path]) -> Iterator[Path]:
    if not path.is_dir() or (path.is_symlink() and not follow_links):
        yield path
        return
    is_store = (path / MANIFEST).exists() and (path / "scratch").exists()
    if not is_store and path.resolve() not in visited:  # links may form a loop, or give a folder two names
        visited.add(path.resolve())
        for child in sorted(path.iterdir()):
            if may_hold_data(child.name):
                yield from _walk(child, follow_links, visited)


def may_hold_data(name: str) -> bool:
    """Returns False for hidden files, Excel's lock files, and the markers of Hadoop and of macOS's archiver."""
    return not name.startswith((".", "~$")) and name not in ("_SUCCESS", "__MACOSX")


def open_input(path: Path) -> io.BufferedReader:
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb")
    except OSError as error:
        raise InputError(f"cannot be opened: {error.strerror}") from error


def printable(path: Path | str) -> str:
    """Returns a path as text that Parquet can hold: a file's name need not be UTF-8."""
    return os.fsencode(path).decode(errors="replace")


class Content:
    """An input's uncompressed bytes, which can be read once. `head`, the first block, shows what they are."""

    def __init__(self, blocks: Iterator[bytes], path: Path | None = None) -> None:
        """Reads the first block. `path` is a file with the same bytes, if there is one."""
        self.head = next(blocks, b"")
        self.blocks: Iterator[bytes] = itertools.chain([self.head], blocks)
        self._path = path

    def as_unicode(self) -> "Content":
        """Converts UTF-16, as Excel and PowerShell write it, to UTF-8. Anything else stays as it is."""
        encoding = codecs.lookup(detect_encoding(self.head, UNICODE)).name
        if encoding != "utf-16":
            return self
        return Content(codecs.iterencode(codecs.iterdecode(self.blocks, encoding, "replace"), "utf-8"))

    @contextmanager
    def as_file(self, scratch: Path) -> Iterator[Path]:
        """Gives a file with the bytes, for the readers that seek."""
        if self._path:
            yield self._path
            return
        with NamedTemporaryFile(dir=scratch) as file:
            file.writelines(self.blocks)
            file.flush()
            yield Path(file.name)


def detect_encoding(sample: bytes, candidates: Sequence[str]) -> str:
    """Returns the candidate that the sample is written in. It may end in the middle of a character."""
    if sample.isascii():
        return "utf-8"
    import chardet  # here, since it takes 50 ms

    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=candidates, no_match_encoding="utf-8")
    return found["encoding"] or "utf-8"


def read_blocks(raw: io.BufferedReader) -> Iterator[bytes]:
    """Yields a stream's uncompressed bytes. One that is cut short or damaged gives all it can before the error."""
    pieces: list[bytes] = []
    size, failure = 0, None
    try:
        stream = opener(raw) if (opener := decompressor(raw)) else raw
        while piece := stream.read1(_READ_BYTES):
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


def decompressor(stream: io.BufferedReader) -> Callable[[Any], Any] | None:
    head = stream.peek(8)
    return next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)


def texts(blocks: Iterable[bytes]) -> Iterator[str]:
    return codecs.iterdecode(blocks, "utf-8-sig", errors="replace")


def is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]


def tar_members(content: Content) -> Iterator[Member]:
    """Yields a tar archive's files as they stream past, so each must be read before the next is asked for."""
    stream = _BlockStream(content.blocks)
    try:
        # `ignore_zeros` reads on to the end, through archives that were joined with `cat`.
        with tarfile.open(fileobj=stream, mode="r|", bufsize=_READ_BYTES, ignore_zeros=True) as archive:
            for member in archive:
                if member.isfile() and _is_data_member(member.name):
                    yield member.name, partial(archive.extractfile, member)
    except tarfile.TarError as error:
        raise InputError(f"the archive is damaged or cut off: {error}") from error
    if stream.last_bytes.strip(b"\0"):
        raise InputError("the archive is cut off: its end mark is missing")


class _BlockStream(io.RawIOBase):
    """Presents blocks of bytes as a file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._block = blocks, io.BytesIO()
        self.last_bytes = b""

    def read(self, size: int = -1) -> bytes:
        if not (piece := self._block.read(size)):
            self._block = io.BytesIO(next(self._blocks, b""))
            piece = self._block.read(size)
        self.last_bytes = (self.last_bytes + piece)[-tarfile.BLOCKSIZE :]
        return piece


def is_zip(head: bytes, path: Path) -> bool:
    """Tells a zip archive from a workbook. The reader of workbooks says what is wrong with a damaged one."""
    if head.startswith(b"PK\x03\x04"):
        with suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError), zipfile.ZipFile(path) as archive:
            return _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())
    return False


def zip_members(path: Path) -> Iterator[Member]:
    """Yields a zip archive's files in name order, as if it were a folder."""
    with zipfile.ZipFile(path) as archive:
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            if not member.is_dir() and _is_data_member(member.filename):
                yield member.filename, partial(_open_zipped, archive, member)


def _open_zipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    try:
        return archive.open(member)
    except (*_READ_ERRORS, RuntimeError, ValueError) as error:
        cause = "it is encrypted" if member.flag_bits & 1 else error
        raise InputError(f"cannot be unpacked ({cause}): unzip the archive first") from error


def _is_data_member(name: str) -> bool:
    return all(part == ".." or may_hold_data(part) for part in PurePosixPath(name).parts)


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
