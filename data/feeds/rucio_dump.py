"""Rucio's replica dumps, each of which lists all that its RSEs have.

A line has, with tabs: rse, scope, name, checksum, size, created, path, updated, and perhaps state, accessed, tombstone.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..core import units
from ..core.errors import InputError
from ..core.settings import load_settings
from ..core.sql import Sql
from ..replicas.catalogue import COLLECTIONS, DELETED, IMPORTED, REPLICAS, SELECTED, CatalogueUpdate
from ..replicas.corrections import remove_unlisted
from ..store import db
from ..store.staged import Outcome
from .feed import LOAD, FileFeed
from .privacy import clean_url
from .replica_tables import blanks, catalogue_target, load, respell_sites, verdict

_BATCH_LINES = 200_000
_TIME = r" *\d{4}-\d\d-\d\d[ T][^\t\n]*"
# A dump of datasets has eight columns too. It is told apart by where its times stand.
_REPLICA = re.compile(rf"^([^\t\n]*\t){{4}} *\d* *\t{_TIME}\t(?!{_TIME})[^\t\n]*\t{_TIME}", re.MULTILINE)
_DATASET = re.compile(rf"^([^\t\n]*\t){{3}} *\d* *\t{_TIME}\t{_TIME}\t[^\t\n]*\t[^\t\n]*$", re.MULTILINE)
# D is a bad copy. U, C and T are wanted at the site and cannot be read yet.
_STATES = {"A": IMPORTED, "U": SELECTED, "C": SELECTED, "T": SELECTED, "B": DELETED, "D": DELETED}
# A dump does not say what an RSE is made of. These are the words for tape in the LHC experiments' names: a tape system,
# or a store of raw data or archives. A name that ends in DISK is a disk, whatever it holds.
_TAPE_NAME = re.compile(
    r"(?i)(?!.*disk$).*(tape|[_-](mss|cta|castor|hpss|enstore|antares|archive|raw|rdst|derived))\d*($|[_-])"
)
# An input that lists a file of an earlier one is that RSE's next dump. Inputs with none in common are parts of one.
_OUTDATED = """
    SELECT DISTINCT site, unnest(list_sort(sources)[:-2]) AS source FROM (
        SELECT site, list(DISTINCT source) AS sources FROM ($rows)
        GROUP BY site, hash(collection) HAVING min(source) < max(source)
    )"""

_FAULTS = (
    "WHEN len(fields) NOT BETWEEN 8 AND 11 THEN 'a Rucio replica has 8 to 11 fields, not ' || len(fields)",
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
    SELECT line, text, {verdict(*_FAULTS)} AS verdict, line AS place, collection, site, state AS status,
        nullif({clean_url("fields[7]")}, '') AS pfn, fields[2] AS scope, try_cast(fields[5] AS BIGINT) AS size
    FROM named"""


def _decode_head(head: bytes) -> str:
    return head[:4096].decode("utf-8-sig", errors="replace")


def _claims(head: bytes) -> bool:
    return bool(_REPLICA.search(_decode_head(head)) or _DATASET.search(_decode_head(head)))


def _read(path: Path, _values: Mapping[str, Any]) -> Iterator[pa.Table]:
    with path.open("rb") as start:
        if not _REPLICA.search(_decode_head(start.read(4096))):
            raise InputError("is a Rucio dump of datasets, which names no files: load the dump of replicas")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = 1
        while texts := [line.rstrip("\n") for line in islice(file, _BATCH_LINES)]:
            lines = pa.table({"line": pa.arange(first, first + len(texts)), "text": texts})
            yield db.table(f"SELECT *, bool_and(verdict = '{LOAD}') OVER () AS is_intact FROM ({_SQL})", lines=lines)
            first += len(texts)


def find_tape_sites(sites: Iterable[str]) -> list[str]:
    """Returns the RSEs that keep their files on tape, by the `media` setting or else by their names."""
    media = {site.lower(): kind for site, kind in load_settings().replicas.media.items()}
    return [site for site in sites if media.get(site.lower(), "tape" if _TAPE_NAME.match(site) else "") == "tape"]


def _commit(update: CatalogueUpdate, staged: Sql) -> Outcome:
    # A file is a collection whose events are not known. Its scope is its stream, unless it has another.
    collections = f"""
        SELECT collection, source, place, if(collections.stream != scope, NULL, scope) AS stream, size AS bytes,
               {blanks(COLLECTIONS, "stream", "bytes")}
        $staged LEFT JOIN collections USING (collection)"""
    load(update, COLLECTIONS, Sql(collections, staged=staged))
    dump = respell_sites(update, staged)
    [(sites, inputs, is_intact)] = db.rows(
        "SELECT list(DISTINCT site), count(DISTINCT source), bool_and(is_intact) FROM ($dump)", dump=dump
    )
    if inputs > 1 and is_intact:
        outdated = db.table(_OUTDATED, rows=dump)
        dump = Sql("FROM ($dump) ANTI JOIN outdated USING (site, source)", dump=dump, outdated=outdated)
    notes = []
    if not is_intact:
        notes.append("The dump has lines that cannot be read, so the replicas that it does not list were kept.")
    elif removed := remove_unlisted(update, dump):
        notes.append(f"Removed {units.counted(removed, 'replica')} that the dump no longer lists.")
    # A copy on tape cannot serve a job until it is staged.
    replicas = f"""
        SELECT * REPLACE (if(status = '{IMPORTED}' AND site IN $tape::VARCHAR[], '{SELECTED}', status) AS status),
               {blanks(REPLICAS, "status", "pfn")}
        FROM ($dump)"""
    return Outcome(load(update, REPLICAS, Sql(replicas, dump=dump, tape=find_tape_sites(sites))), notes)


FEED = FileFeed("rucio", catalogue_target(_commit), _claims, _read)
