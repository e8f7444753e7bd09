"""What a feed is: a set-wise mapping from one input format to the rows of one kind of table.

The readers of whole XML and JSON documents, which several file feeds need, are here too.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import orjson
import pyarrow as pa

from ..core.errors import InputError
from ..store.staged import Target
from .table_spec import TableSpec

# Besides its target's columns, a feed's SQL gives every row `n` (passed through) and a `verdict`: one of
# these two, or else the reason why the row is rejected. From a message feed, NULL means "not mine".
LOAD, SKIP = "load", "skip"
# Where a message's fields may be: bare, in MONIT's envelope, and either of those as an OpenSearch hit.
ENVELOPES = ("", "data.", "_source.", "_source.data.")
# How a line of an EOS report log begins: the one kind of message that is not JSON.
REPORT_OPENING = r"[a-z_.]{1,20}=[^&\n]{0,1000}&[a-z_.]{1,20}="


@dataclass(frozen=True)
class MessageFeed:
    """JSON messages. `sql` reads `messages`: `n`, `text`, and `fields` as found bare or in any envelope.

    A message that loads may give several rows. No two feeds may claim the same message, since the feed whose
    `signs` are commonest in a batch is offered it first.
    """

    name: str
    target: Target
    fields: Mapping[str, Any]  # a `json_transform` structure
    sql: str
    signs: tuple[str, ...] = ()  # bits of text, one of which nearly all of its messages hold
    values: Callable[[], Mapping[str, Any]] = dict  # what `sql` binds besides `$vo`, `$instance` and `$now`


@dataclass(frozen=True)
class TableFeed:
    """A table that people write. `sql` reads `rows`: `n`, the spec's columns, typed, and `other_cells`.

    It may also use the file's `$name`, and `$columns`, which lists those of the spec that the file has.
    """

    name: str
    target: Target
    spec: TableSpec
    sql: str


@dataclass(frozen=True)
class FileFeed:
    """A format of its own, such as XML or one large JSON document, known by its opening bytes.

    `read` is given the uncompressed file and the load's values (`vo`, `instance`, `now`). Its tables have
    `line` and `text` (for a row that is set aside) in place of `n`. It raises `InputError` for a bad file.
    """

    name: str
    target: Target
    claims: Callable[[bytes], bool]
    read: Callable[[Path, Mapping[str, Any]], Iterable[pa.Table]]


Feed = MessageFeed | TableFeed | FileFeed


LARGEST_FILE = 200 * 10**6
# How a pattern for a file's opening bytes begins: editors add a BOM, and people add blank lines.
OPENING = rb"(?:\xef\xbb\xbf)?\s*"
# Such a file has been converted to UTF-8 by the time that it is parsed, so its declaration no longer holds.
_UTF_16 = re.compile(rb"(?i)\A<\?xml[^>]*utf-16[^>]*>")


def read_xml(path: Path, kind: str) -> ElementTree.Element:
    """Parses an XML file. `kind` names the document in an error, as in "a VO feed"."""
    content = _content(path, kind)
    if b"<!ENTITY" in content:
        raise InputError(f"{kind} that declares XML entities is not read")
    try:
        return ElementTree.fromstring(_UTF_16.sub(b"", content))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"begins like {kind}, but is not valid XML: {error}") from error


def read_json(path: Path, kind: str, errors: str = "strict") -> Any:
    """Parses a JSON file. `errors` is what to do with bytes that are not UTF-8."""
    try:
        return orjson.loads(_content(path, kind).decode(errors=errors))
    except ValueError as error:
        raise InputError(f"begins like {kind}, but is not valid JSON: {error}") from error


def _content(path: Path, kind: str) -> bytes:
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"larger than the limit of {LARGEST_FILE // 10**6} MB for {kind}: split it")
    return path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
