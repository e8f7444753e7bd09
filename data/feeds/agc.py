"""The file list of the IRIS-HEP Analysis Grand Challenge: by process and variation, files with their events."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from ..core.errors import InputError
from ..core.parsing import MAX_COUNT
from ..core.sql import Sql
from ..replicas.catalogue import COLLECTIONS, IMPORTED, REPLICAS, CatalogueUpdate
from ..store import db
from ..store.staged import Outcome
from ..topology.sites import topology
from . import labels
from .feed import OPENING, FileFeed, read_json
from .privacy import clean_url
from .replica_tables import blanks, catalogue_target, load, respell_sites, verdict

_OPENING = re.compile(OPENING + rb'(\{\s*"[^"]*"\s*:\s*){2}\{\s*"(nevts_total"|files"\s*:\s*\[)')
_TEXTS = ("text", "stream", "tag", "pfn")
_SCHEMA = pa.schema([*((name, pa.string()) for name in _TEXTS), ("line", pa.int64()), ("events", pa.int64())])

_FAULTS = (
    "WHEN coalesce(collection, '') = '' THEN 'the file has no path'",
    "WHEN events IS NULL THEN 'nevts is not a whole number, zero or more'",
)
# The logical name is the path without the server, so that lists for two servers give two replicas of each file.
_SQL = f"""
    SELECT *, line AS place, {verdict(*_FAULTS)} AS verdict
    FROM (
        SELECT *, regexp_replace(pfn, '^[a-z]+://[^/]*/+', '/') AS collection,
            coalesce(nullif(CASE WHEN contains(pfn, '://') THEN {labels.host("pfn")} END, ''), 'local') AS site
        FROM (SELECT * REPLACE ({clean_url("pfn")} AS pfn) FROM files)
    )"""


def _read(path: Path, _values: Mapping[str, Any]) -> Iterator[pa.Table]:
    processes = read_json(path, "a file list")
    try:
        files = [
            _file(process, variation, file)
            for process, variations in processes.items()
            for variation, listed in variations.items()
            for file in listed["files"]
        ]
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError("begins like a file list, but some variation of a process has no list of `files`") from error
    rows = [file | {"line": number} for number, file in enumerate(files, 1)]
    yield db.table(_SQL, files=pa.Table.from_pylist(rows, _SCHEMA))


def _file(process: str, variation: str, file: Any) -> dict[str, Any]:
    fields: dict[str, Any] = file if isinstance(file, dict) else {}
    path, events = fields.get("path"), fields.get("nevts", -1)
    is_count = type(events) in (int, float) and events == int(events) and 0 <= events <= MAX_COUNT
    return {
        "text": orjson.dumps(file).decode(),
        "stream": process,
        "tag": variation,
        "pfn": path.strip() if isinstance(path, str) else None,
        "events": int(events) if is_count else None,
    }


def _commit(update: CatalogueUpdate, staged: Sql) -> Outcome:
    collections = Sql(f"SELECT *, {blanks(COLLECTIONS, 'stream', 'tag', 'events')} $staged", staged=staged)
    replicas = Sql(f"SELECT *, '{IMPORTED}' AS status, {blanks(REPLICAS, 'status', 'pfn')} $staged", staged=staged)
    hosts = db.rows("SELECT DISTINCT site $staged", staged=staged)
    sites = {host: topology(update.transaction).of_host(host).name for (host,) in hosts}
    described = load(update, COLLECTIONS, collections)
    return Outcome(max(described, load(update, REPLICAS, respell_sites(update, replicas, sites))))


FEED = FileFeed("agc", catalogue_target(_commit), lambda head: bool(_OPENING.match(head)), _read)
