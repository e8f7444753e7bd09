"""Reading a whole XML or JSON document, for the feeds whose format is one."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import orjson

from ..core.errors import InputError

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
