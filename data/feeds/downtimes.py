"""Downtimes: the table that people write, and the XML of GOCDB and of OSG."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import pyarrow as pa

from ..store import db
from ..topology.downtimes import TARGET
from .documents import OPENING, read_xml
from .feed import LOAD, FileFeed, TableFeed
from .privacy import scrub
from .table_spec import Column, TableSpec

_BACKWARDS = "end is not after start"
# An outage of a site's computing excuses no transfer.
_STORAGE = re.compile(r"(?i)srm|ftp|dav|xroot|dcache|storage|eos|dpm|storm|\bse\b|\bs3\b")
_ROOT = re.compile(
    OPENING + rb"(?:<\?.*?\?>|<!--.*?-->|\s)*+<"
    rb"(?:Downtimes\b|results\b[^>]*(?:/>|>\s*(?:<DOWNTIME\b|</results)))",
    re.DOTALL,
)
_TEXTS = ("verdict", "text", "key", "site", "host", "description")
_SCHEMA = pa.schema(
    {"line": pa.int64(), **dict.fromkeys(_TEXTS, pa.string())}
    | {"start": pa.timestamp("us"), "end": pa.timestamp("us"), "is_outage": pa.bool_()}
)

_SPEC = TableSpec(
    "downtimes",
    (
        Column("site", required=True),
        Column("start", "time", required=True),
        Column("end", "time", required=True),
        Column("description"),
    ),
    unlike=("bytes", "succeeded", "failed", "src", "dst", "pipeline", "run_id", "collection"),
)
_SQL = f"""
    SELECT n,
           CASE WHEN "end" > start THEN '{LOAD}'
                ELSE '{_BACKWARDS}: a downtime of one day ends on the next' END AS verdict,
           concat_ws(' ', lower(site), epoch_ms(start)) AS key, site, NULL::VARCHAR AS host,
           {scrub("description")} AS description,
           start::TIMESTAMP AS start, "end"::TIMESTAMP AS "end", true AS is_outage
    FROM rows"""


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _concerns_storage(services: list[Element]) -> bool:
    return not services or any(_STORAGE.search(service.text or "") for service in services)


def _gocdb(element: Element) -> dict[str, Any]:
    """One element for each service, or with `get_downtime_nested_services` one for all of them."""
    host, service = _text(element, "HOSTNAME").lower(), _text(element, "SERVICE_TYPE")
    start, end = (datetime.fromtimestamp(int(_text(element, name)), UTC) for name in ("START_DATE", "END_DATE"))
    return {
        "key": f"gocdb {element.get('ID') or element.get('PRIMARY_KEY') or start} {host} {service}",
        "site": _text(element, ".//HOSTED_BY"),
        "host": host or None,
        "start": start,
        "end": end,
        "description": _text(element, "DESCRIPTION"),
        "is_outage": _text(element, "SEVERITY").upper() == "OUTAGE"
        and _concerns_storage(element.findall(".//SERVICE_TYPE")),
    }


def _osg(element: Element) -> dict[str, Any]:
    host = _text(element, "ResourceFQDN").lower()
    # OSG counts 24 hours and adds AM or PM all the same.
    start, end = (
        datetime.strptime(_text(element, name), "%b %d, %Y %H:%M %p UTC").replace(tzinfo=UTC)
        for name in ("StartTime", "EndTime")
    )
    severity = _text(element, "Severity").lower()
    return {
        "key": f"osg {_text(element, 'ID') or start} {host}",
        "site": _text(element, "ResourceGroup/GroupName") or _text(element, "ResourceName"),
        "host": host or None,
        "start": start,
        "end": end,
        "description": _text(element, "Description"),
        "is_outage": severity.endswith(("outage", "severe"))
        and not severity.startswith("no ")
        and _concerns_storage(element.findall("Services/Service/Name")),
    }


def _judged(read: Callable[[Element], dict[str, Any]], element: Element) -> dict[str, Any]:
    try:
        row = read(element)
        row["site"] = row["site"] or row["host"]
        verdict = "names no site or host" if not row["site"] else LOAD if row["end"] > row["start"] else _BACKWARDS
    except (ValueError, OverflowError, OSError) as error:
        row, verdict = {}, f"the start or end cannot be read: {error}"
    return row | {"verdict": verdict, "text": "" if verdict == LOAD else " ".join(" ".join(element.itertext()).split())}


def _read(path: Path, _values: Mapping[str, Any]) -> Iterator[pa.Table]:
    root = read_xml(path, "a list of downtimes")
    read, tag = (_osg, "Downtime") if root.tag == "Downtimes" else (_gocdb, "DOWNTIME")
    rows = pa.Table.from_pylist([_judged(read, element) for element in root.iter(tag)], _SCHEMA)
    yield db.table(f"SELECT * REPLACE ({scrub('description')} AS description) FROM rows", rows=rows)


FEEDS = (
    TableFeed("downtimes", TARGET, _SPEC, _SQL),
    FileFeed("downtimes", TARGET, lambda head: bool(_ROOT.match(head[:4096])), _read),
)
