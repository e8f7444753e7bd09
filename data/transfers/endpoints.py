"""The site, tier and country of every endpoint in a store, as a table for queries to join."""

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.clock import MONTH
from ..store import Snapshot
from ..store.columns import DictionaryColumn
from ..store.db import Lookup
from ..store.row_groups import blocks
from ..topology.sites import UNKNOWN, Topology, topology
from .schema import BY_LINK, IMPORTED, RAW, rollup

_Endpoint = tuple[str, bool]  # its name, and whether that is a site's name from an aggregated row

_DETAILS = {"": "site", "_key": "key", "_tier": "tier", "_country": "country"}
# What follows from one end alone: that end's column, and the detail of its place.
AT_ENDS = {end + suffix: (f"{end}_endpoint", detail) for end in ("src", "dst") for suffix, detail in _DETAILS.items()}
SITE_FILTERS = {"src": ["src"], "dst": ["dst"], "site": ["src", "dst"]}  # and the ends that each looks at
_ALIASES = {"src_endpoint": "source", "dst_endpoint": "destination"}
COLUMNS = {name: f"{_ALIASES[end]}.{detail}" for name, (end, detail) in AT_ENDS.items()}
# Each dimension that follows from the link, as SQL over `JOIN`.
PLACES = {
    **{name: sql for name, sql in COLUMNS.items() if not name.endswith("_key")},
    "src_endpoint": "src_endpoint",
    "dst_endpoint": "dst_endpoint",
    "access": f"""CASE WHEN '{UNKNOWN}' IN (source.key, destination.key) THEN '{UNKNOWN}'
                       WHEN source.key = destination.key THEN 'local' ELSE 'remote' END""",
}
JOIN = """
    JOIN places AS source ON source.endpoint = src_endpoint AND source.is_site = aggregated
    JOIN places AS destination ON destination.endpoint = dst_endpoint AND destination.is_site = aggregated"""
# For `places(snapshot, RAW)` or `places(snapshot, IMPORTED)`. With one key DuckDB looks up each name
# of a Parquet dictionary once, and is four times as fast.
JOIN_ONE = """
    JOIN {places} AS source ON source.endpoint = src_endpoint
    JOIN {places} AS destination ON destination.endpoint = dst_endpoint"""
_SCHEMA = pa.schema(
    [("endpoint", pa.string()), ("is_site", pa.bool_())]
    + [(name, pa.string()) for name in ("site", "key", "tier", "country")]
)
# Grouping and sorting by these is faster than by the names, which `site_names` then gives.
SITE_NUMBERS = {"src": "source.number", "dst": "destination.number"}


def folded(text: str) -> str:
    """In lower case letter by letter, as DuckDB does it. `str.lower` differs on a Turkish I and a final sigma."""
    return text.lower() if text.isascii() else "".join(letter.lower()[0] for letter in text)


def places(snapshot: Snapshot, *sources: str, names: str = "") -> Lookup:
    """The endpoints of raw records and of aggregated rows, or only of those named.

    With `names`, a VO, `site` is that VO's name for it where it has one. `key` is always its own, in lower case.
    """
    months = tuple(
        (path, source == IMPORTED)
        for source in (RAW, IMPORTED)
        for path in snapshot.paths(rollup(source, BY_LINK, MONTH))
    )
    every = _lookup(topology(snapshot), _all_endpoints(months), names.lower())
    return _of_kind(every, sources == (IMPORTED,)) if len(sources) == 1 else every


@lru_cache(maxsize=16)
def directory(lookup: Lookup) -> dict[str, dict[str, str]]:
    """Each detail of a place, by endpoint. For the endpoints of one source."""
    columns = lookup.table.to_pydict()
    return {detail: dict(zip(columns["endpoint"], columns[detail], strict=True)) for detail in _DETAILS.values()}


def site_names(snapshot: Snapshot, numbers: np.ndarray, names: str) -> DictionaryColumn:
    return DictionaryColumn(numbers, _sites(places(snapshot, names=names).table).to_pylist())


def near(lookup: Lookup, filters: Mapping[str, Sequence[str]], values: dict[str, Any]) -> str:
    """SQL that drops, before any join, rows that are not at the filters' sites. Adds what it binds to `values`."""
    conditions = ["true"]
    for filter, ends in SITE_FILTERS.items():
        if wanted := set(map(folded, filters.get(filter, ()))):
            name = f"near_{len(values)}"
            values[name] = [endpoint for endpoint, called in _called(lookup) if called & wanted]
            conditions.append(" OR ".join(f"{end}_endpoint IN ${name}" for end in ends) if values[name] else "false")
    return " AND ".join(f"({condition})" for condition in conditions)


@lru_cache(maxsize=64)
def _called(lookup: Lookup) -> list[tuple[str, set[str]]]:
    return [(row["endpoint"], {row["key"], folded(row["site"])}) for row in lookup.table.to_pylist()]


@lru_cache(maxsize=64)
def _of_kind(lookup: Lookup, is_site: bool) -> Lookup:
    return Lookup(lookup.table.filter(pc.field("is_site") == is_site))


@lru_cache(maxsize=4)
def _all_endpoints(months: tuple[tuple[str, bool], ...]) -> frozenset[_Endpoint]:
    return frozenset().union(*starmap(_endpoints, months))


@lru_cache(maxsize=128)
def _endpoints(path: str, is_site: bool) -> frozenset[_Endpoint]:
    ends = (end for block in blocks(path) for end in block.read(list(_ALIASES)).values())
    return frozenset((sys.intern(endpoint), is_site) for end in ends for endpoint in end.values)


@lru_cache(maxsize=32)
def _lookup(sites: Topology, endpoints: frozenset[_Endpoint], vo: str) -> Lookup:
    names = {site.lower(): name for site, name in sites.names(vo).items()}
    rows = []
    for endpoint, is_site in sorted(endpoints):
        site = sites.of_name(endpoint) if is_site else sites.of_host(endpoint)
        values = (
            endpoint,
            is_site,
            names.get(site.name.lower(), site.name),
            folded(site.name),
            site.tier,
            site.country,
        )
        rows.append(dict(zip(_SCHEMA.names, values, strict=True)))
    table = pa.Table.from_pylist(rows, _SCHEMA)
    return Lookup(table.append_column("number", pc.index_in(table["site"], _sites(table))))


def _sites(table: pa.Table) -> pa.Array:
    return table["site"].unique().sort()
