"""Downtimes: the table that people write, and the XML of GOCDB and of OSG."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree

import pyarrow as pa

from ..core.errors import InputError
from ..store import db
from ..topology.downtimes import STORED, TARGET
from .feed import LOAD, OPENING, FileFeed, TableFeed, read_xml
from .privacy import scrub
from .table_spec import ColumnSpec, TableSpec

_BACKWARDS = "end is not after start"
# An outage of a site's computing excuses no transfer.
_STORAGE = re.compile(r"(?i)srm|ftp|dav|xroot|dcache|storage|eos|dpm|storm|pelican|origin|tape|\bse\b|\bs3\b")
_ROOT = re.compile(
    OPENING + rb"(?:<\?.*?\?>|<!--.*?-->|\s)*+<"
    rb"(?:Downtimes\b|results\b[^>]*(?:/>|>\s*(?:<DOWNTIME\b|<meta\b.*?method=get_downtime|</results)))",
    re.DOTALL,
)
_SCHEMA = pa.schema(
    [("line", pa.int64()), ("verdict", pa.string()), ("text", pa.string()), *STORED, ("listed_at", pa.timestamp("us"))]
)
_MAX_PAGES = 1000  # GOCDB's have 100 entries or more

_SPEC = TableSpec(
    "downtimes",
    (
        ColumnSpec("site", required=True),
        ColumnSpec("start", "time", required=True),
        ColumnSpec("end", "time", required=True),
        ColumnSpec("description"),
        ColumnSpec("host"),
        ColumnSpec("service"),
    ),
    companions=("id", "ticket", "url", "severity", "type", "classification", "scheduled", "contact", "duration", "vo"),
    signs=("description",),
)
_SQL = f"""
    SELECT n,
           CASE WHEN "end" > start THEN '{LOAD}'
                ELSE '{_BACKWARDS}: a downtime of one day ends on the next' END AS verdict,
           concat_ws(' ', lower(site), epoch_ms(start), lower(host), lower(service)) AS key,
           site, lower(host) AS host, service, {scrub("description")} AS description, NULL::VARCHAR AS origin,
           start::TIMESTAMP AS start, "end"::TIMESTAMP AS "end", true AS is_outage, NULL::TIMESTAMP AS listed_at
    FROM rows"""

_Row = dict[str, Any]


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _is_storage(service: str) -> bool:
    return not service or bool(_STORAGE.search(service))


def _read_gocdb(element: Element) -> Iterator[_Row]:
    """Yields a row for each service. With `get_downtime_nested_services`, one element has several."""
    start, end = (datetime.fromtimestamp(int(_text(element, name)), UTC) for name in ("START_DATE", "END_DATE"))
    for part in element.findall("SERVICES/SERVICE") or [element]:
        host, service = _text(part, "HOSTNAME").lower(), _text(part, "SERVICE_TYPE")
        yield {
            "key": f"gocdb {element.get('ID') or element.get('PRIMARY_KEY') or start.isoformat()} {host} {service}",
            "site": _text(part, "HOSTED_BY") or _text(element, ".//HOSTED_BY") or host,
            "host": host or None,
            "service": service,
            "start": start,
            "end": end,
            "description": _text(element, "DESCRIPTION"),
            "is_outage": _text(element, "SEVERITY").upper() == "OUTAGE" and _is_storage(service),
        }


def _read_osg(element: Element) -> Iterator[_Row]:
    """Yields a row for each kind of storage service on the resource, or one row if it has none."""
    host, severity = _text(element, "ResourceFQDN").lower(), _text(element, "Severity").lower()
    # OSG counts 24 hours and adds AM or PM all the same.
    start, end = (
        datetime.strptime(_text(element, name), "%b %d, %Y %H:%M %p UTC").replace(tzinfo=UTC)
        for name in ("StartTime", "EndTime")
    )
    services = [_text(service, "Name") for service in element.findall("Services/Service")] or [""]
    for place, service in enumerate([service for service in services if _is_storage(service)] or services[:1]):
        yield {
            # The first has the key that version 0.1 gave the whole downtime, and so replaces that.
            "key": f"osg {_text(element, 'ID') or start.isoformat()} {host} {service if place else ''}".strip(),
            "site": _text(element, "ResourceGroup/GroupName") or _text(element, "ResourceName") or host,
            "host": host or None,
            "service": service,
            "start": start,
            "end": end,
            "description": _text(element, "Description"),
            "is_outage": severity.endswith(("outage", "severe"))
            and not severity.startswith("no ")
            and _is_storage(service),
        }


def _judge(read: Callable[[Element], Iterator[_Row]], element: Element) -> list[_Row]:
    """Returns an element's rows with their verdict, or one row that says why it is rejected."""
    try:
        rows = list(read(element))
        if not all(row["site"] for row in rows):
            reason = "names no site or host"
        elif rows[0]["end"] <= rows[0]["start"]:
            reason = _BACKWARDS
        else:
            return [row | {"verdict": LOAD} for row in rows]
    except (ValueError, OverflowError, OSError) as error:
        reason = f"the start or end cannot be read: {error}"
    return [{"verdict": reason, "text": " ".join(" ".join(element.itertext()).split())}]


def _read(path: Path, values: Mapping[str, Any]) -> Iterator[pa.Table]:
    root = read_xml(path, "a list of downtimes")
    registry, read, tag = (
        ("osg", _read_osg, "Downtime") if root.tag == "Downtimes" else ("gocdb", _read_gocdb, "DOWNTIME")
    )
    rows = [row for element in root.iter(tag) for row in _judge(read, element)]
    listing = {"origin": f"{registry} {values['name']}"}
    # What is missing from one page, or from a list with an unreadable entry, need not have been cancelled.
    if root.find("meta") is None and all(row["verdict"] == LOAD for row in rows):
        listing["listed_at"] = values["now"]
        rows = rows or [{"verdict": LOAD}]
    table = pa.Table.from_pylist([row | listing for row in rows], _SCHEMA)
    yield db.table(f"SELECT * REPLACE ({scrub('description')} AS description) FROM rows", rows=table)


def _is_list(head: bytes) -> bool:
    return bool(_ROOT.match(head[:4096]))


def join_pages(path: Path, fetch: Callable[[str], object]) -> None:
    """Extends a file that is the first page of GOCDB's downtimes to the whole list. Any other file is left alone.

    `fetch` downloads an address into the same file. Every page has a `next` link, so the last is the empty one.
    """
    with path.open("rb") as file:
        head = file.read(4096)
    if not (_is_list(head) and b"<meta" in head):
        return
    whole, visited = Element("results"), set()
    for _ in range(_MAX_PAGES):
        page = read_xml(path, "a list of downtimes")
        if page.tag != whole.tag:
            raise InputError("A later page is not a list of downtimes.")
        entries, link = page.findall("DOWNTIME"), page.find("meta/link[@rel='next']")
        whole.extend(entries)
        address = None if link is None else link.get("href")
        if not (entries and address) or address in visited:
            ElementTree(whole).write(path, encoding="utf-8")
            return
        visited.add(address)
        fetch(address)
    raise InputError(f"The list has more than the limit of {_MAX_PAGES:,} pages. Ask for a shorter time.")


FEEDS = (
    TableFeed("downtimes", TARGET, _SPEC, _SQL),
    FileFeed("downtimes", TARGET, _is_list, _read),
)
