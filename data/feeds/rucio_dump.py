"""Rucio's replica dumps: rse, scope, name, checksum, size, created, path, updated and perhaps state, with tabs."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..core.errors import InputError
from ..replicas.catalogue import COLLECTIONS, DELETED, IMPORTED, REPLICAS, SELECTED, updating
from ..store import Transaction, db
from ..store.staged import Outcome, Staged, Target
from .feed import FileFeed
from .replica_tables import STAGED, blanks, load, verdict

_LINES = 200_000
_TIME = r" *\d{4}-\d\d-\d\d[ T][^\t\n]*"
# A dump of datasets has eight columns too. It is told apart by where its times stand.
_REPLICA = re.compile(rf"^([^\t\n]*\t){{4}} *\d* *\t{_TIME}\t(?!{_TIME})[^\t\n]*\t{_TIME}", re.MULTILINE)
_DATASET = re.compile(rf"^([^\t\n]*\t){{3}} *\d* *\t{_TIME}\t{_TIME}\t[^\t\n]*\t[^\t\n]*$", re.MULTILINE)
# D is a bad copy. U, C and T are wanted at the site and cannot be read yet.
_STATES = {"A": IMPORTED, "U": SELECTED, "C": SELECTED, "T": SELECTED, "B": DELETED, "D": DELETED}

_FAULTS = (
    "WHEN len(fields) NOT IN (8, 9) THEN 'a Rucio replica has 8 or 9 fields, and this line has ' || len(fields)",
    "WHEN '' IN (site, fields[2], fields[3]) THEN 'rse, scope or name is blank'",
    "WHEN contains(text, chr(65533)) THEN 'the line is not UTF-8'",
    "WHEN NOT regexp_full_match(fields[5], '[0-9]{0,18}') THEN 'size is not a number'",
    f"WHEN state IS NULL THEN 'state ' || left(fields[9], 20) || ' is none of {', '.join(_STATES)}'",
)
_SQL = rf"""
    WITH split AS (
        SELECT *, [trim(field) FOR field IN string_split(rtrim(text, ' ' || chr(9)), chr(9))] AS fields
        FROM lines WHERE trim(text, ' ' || chr(9)) != '' AND NOT starts_with(text, '#')
    ), named AS (
        SELECT *, fields[1] AS site, fields[2] || ':' || fields[3] AS collection,
            CASE upper(coalesce(nullif(fields[9], ''), 'A'))
                {" ".join(f"WHEN '{state}' THEN '{status}'" for state, status in _STATES.items())}
            END AS state
        FROM split
    )
    SELECT line, text, {verdict(*_FAULTS)} AS verdict, line AS place, collection, site,
        -- A copy on tape cannot serve a job until it is staged.
        CASE WHEN state = '{IMPORTED}' AND regexp_matches(site, '(?i)(tape|[_-]mss)$') THEN '{SELECTED}' ELSE state END
            AS status,
        nullif(fields[7], '') AS pfn, fields[2] AS scope, try_cast(fields[5] AS BIGINT) AS size
    FROM named"""


def _opening(head: bytes) -> str:
    return head[:4096].decode("utf-8-sig", errors="replace")


def _claims(head: bytes) -> bool:
    return bool(_REPLICA.search(_opening(head)) or _DATASET.search(_opening(head)))


def _read(path: Path, _values: Mapping[str, Any]) -> Iterator[pa.Table]:
    with path.open("rb") as start:
        if not _REPLICA.search(_opening(start.read(4096))):
            raise InputError("is a Rucio dump of datasets, which names no files: load the dump of replicas")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = 1
        while texts := [line.rstrip("\n") for line in islice(file, _LINES)]:
            yield db.table(_SQL, lines=pa.table({"line": pa.arange(first, first + len(texts)), "text": texts}))
            first += len(texts)


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    """A file is a collection whose events are not known. Its scope is its stream, unless it has one."""
    collections = f"""
        SELECT collection, source, place, coalesce(collections.stream, scope) AS stream, size AS bytes,
               {blanks(COLLECTIONS, "stream", "bytes")}
        FROM {STAGED} LEFT JOIN collections USING (collection)"""
    replicas = f"SELECT *, {blanks(REPLICAS, 'status', 'pfn')} FROM {STAGED}"
    with updating(transaction) as update:
        load(update, COLLECTIONS, collections, staged)
        return Outcome(load(update, REPLICAS, replicas, staged))


FEED = FileFeed("rucio", Target(_commit), _claims, _read)
