"""Cuts text into JSON records and EOS reports, each with its line number. What cannot be read is a record too."""

import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.errors import InputError
from ..feeds.feed import REPORT_OPENING
from .inputs import texts

MAX_RECORD = 1 << 20
SCHEMA = pa.schema([("line", pa.int64()), ("text", pa.string())])

_PADDING = " \t\r\n\x04\ufeff,[]"
_SPOOL_PREFIX = "(?:CO|ST|SS|OP) "
_SEARCH_KEY = (
    r'"(?:took|timed_out|terminated_early|num_reduce_phases|_shards|_clusters|_scroll_id|pit_id'
    r'|responses|hits|total|max_score|aggregations)"\s*:'
)
# Between records: padding, array brackets, FTS's spool prefix, and the shell of an OpenSearch reply.
_BETWEEN = re.compile(
    rf'(?:[\s\x04\ufeff,\[\]}}]+|{_SPOOL_PREFIX}|\{{(?=\s*{_SEARCH_KEY})|"(?:hits|responses)"\s*:'
    r'|"status"\s*:\s*200)*+'
)
_SEARCH_FIELD = re.compile(rf"({_SEARCH_KEY})\s*")
_REPORT = re.compile(rf'"?{REPORT_OPENING}.*')
_OPENING = re.compile(
    rf"""^[ \t\x04\[]*(?:{_SPOOL_PREFIX})?\{{\s*["'}}]|^[ \t]*"?{REPORT_OPENING}|\A[\s\[\]]*\Z""", re.MULTILINE
)
_decode = json.JSONDecoder().raw_decode


def holds_messages(head: bytes) -> bool:
    """Tells messages from a table. Any line may show it, since a capture's first line is often cut."""
    text = _with_line_feeds(head)[:65536].decode("utf-8-sig", errors="replace")
    return not head.startswith((b"PAR1", b"PK\x03\x04")) and bool(_OPENING.search(text))


def _with_line_feeds(block: bytes) -> bytes:
    """Converts lines that end in a carriage return alone, as on old Macs."""
    return block if block.find(b"\n", 0, -1) >= 0 else block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


@dataclass
class Framer:
    max_hits: int = 0  # the largest total that an OpenSearch reply claimed

    def frames_of_bytes(self, blocks: Iterable[bytes]) -> Iterator[pa.Table]:
        """Yields tables of records. Long blocks of valid JSON Lines take a fast way, and never become Python text."""
        rest, line, blocks = b"", 1, map(_with_line_feeds, blocks)
        try:
            for block in blocks:
                rest += block
                used = rest.rfind(b"\n") + 1
                lines = _lines(rest, with_unfinished=False) if used > MAX_RECORD >= len(rest) - used else None
                if lines is None or not _one_record_each(lines):
                    break
                yield _numbered(lines, line)
                rest, line = rest[used:], line + len(lines)
        except InputError:
            yield from self.frames(texts([rest]), line)
            raise
        yield from self.frames(texts(itertools.chain([rest], blocks)), line)

    def frames(self, texts: Iterable[str], line: int = 1) -> Iterator[pa.Table]:
        rest, overran = "", False
        try:
            for text in texts:
                if overran:  # the rest of a record that is too long, which was rejected by its beginning
                    _, line_break, text = text.partition("\n")
                    text, overran = line_break + text, not line_break
                rest += text
                if len(rest) > 2 * MAX_RECORD:
                    frame, used, lines = self._cut(rest, line, final=False)
                    overran = used == len(rest) and _ends_too_long(frame) and not rest.endswith("\n")
                    rest, line = rest[used:], line + lines
                    yield frame
        except InputError:
            # What was read before a damaged stream failed is still good.
            yield self._cut(rest, line, final=True)[0]
            raise
        yield self._cut(rest, line, final=True)[0]

    def split(self, text: str, line: int) -> list[dict[str, Any]]:
        """Finds the records in one line that was not a message itself: it may hold several."""
        return self._scan(text, line, len(text))[0]

    def _cut(self, text: str, line: int, final: bool) -> tuple[pa.Table, int, int]:
        """Returns the records, and how many characters and lines they used up."""
        used = len(text) if final else text.rfind("\n") + 1
        lines = _lines(text.encode(), final)
        if lines is not None and len(text) - used <= MAX_RECORD and _one_record_each(lines):
            return _numbered(lines, line), used, len(lines)
        records, used = self._scan(text, line, len(text) if final else len(text) - MAX_RECORD)
        return pa.Table.from_pylist(records, SCHEMA), used, text.count("\n", 0, used)

    def _scan(self, text: str, line: int, stop: int) -> tuple[list[dict[str, Any]], int]:
        """Finds the records that begin before `stop` by parsing them: for any layout, but slower."""
        records, counted, at = [], 0, 0
        while (start := _BETWEEN.match(text, at).end()) < stop:  # type: ignore[union-attr]
            at, is_record = self._step(text, start)
            if is_record:
                line += text.count("\n", counted, start)
                counted = start
                records.append({"line": line, "text": text[start:at].rstrip()[: MAX_RECORD + 1]})
        return records, at if records or at else min(start, stop)

    def _step(self, text: str, start: int) -> tuple[int, bool]:
        """Returns where the item at `start` ends, and whether it is a record."""
        if report := _REPORT.match(text, start):
            return report.end(), True
        field = _SEARCH_FIELD.match(text, start)
        try:
            if field:
                value, end = _decode(text, field.end())
                total = value.get("value") if isinstance(value, dict) else value
                if field[1].startswith('"total"') and isinstance(total, int):
                    self.max_hits = max(self.max_hits, total)
                return end, False
            if text[start] == "{":
                return _decode(text, start)[1], True
        except (ValueError, RecursionError):
            pass
        return _next_record(text, start), True


def _ends_too_long(frame: pa.Table) -> bool:
    return bool(frame.num_rows) and len(frame["text"][-1].as_py()) > MAX_RECORD


def _next_record(text: str, start: int) -> int:
    """Finds, after damage, the next record that opens a line no deeper than this one, or follows a closing brace."""
    before = text[max(start - 80, 0) : start].rpartition("\n")[2]
    depth = len(before) + 1 if text[start] == "{" and not before.strip() else 80
    opening = re.compile(
        rf'\n[ \t\x04]{{0,{depth}}}(?=(?:{_SPOOL_PREFIX})?\{{|"?{REPORT_OPENING})|\}}[ ,\x04]*(?=\{{\s*")'
    )
    found = opening.search(text, start + 1)
    return found.end() if found else len(text)


def _lines(data: bytes, with_unfinished: bool) -> pa.Array | None:
    """Splits bytes into trimmed lines without copying them. Returns None if they are not UTF-8."""
    ends = np.fromiter(map(len, io.BytesIO(data)), np.int32).cumsum()
    finished = ends if data.endswith(b"\n") else ends[:-1]
    offsets = np.concatenate([[0], finished, [len(data)] if with_unfinished else []]).astype(np.int32)
    lines = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return pc.utf8_trim(lines, _PADDING)


def _numbered(lines: pa.Array, first: int) -> pa.Table:
    frame = pa.table([np.arange(first, first + len(lines)), lines], schema=SCHEMA)
    filled = pc.not_equal(lines, "")
    return frame if filled.false_count == 0 else frame.filter(filled)


def _one_record_each(lines: pa.Array) -> bool:
    """Returns False where objects are spread over lines, or a line is too long to be a record."""
    signs = (
        pc.ends_with(lines, "{"),
        pc.starts_with(lines, '"'),
        pc.greater(pc.binary_length(lines), MAX_RECORD),
    )
    return not any(sign.true_count for sign in signs)
