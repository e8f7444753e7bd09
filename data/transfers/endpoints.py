"""The site, tier and country of endpoints. They are joined when a query runs, so a new topology relabels history."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.sql import Sql
from ..rollup.filters import fold_case
from ..rollup.reader import list_values
from ..store import Snapshot
from ..store.columns import Columns, DictionaryColumn, concat
from ..store.db import Lookup
from ..topology.sites import UNKNOWN, Site, Topology, topology
from .schema import ENDS, IMPORTED, RAW, SUMS_OF

ACCESS = ("local", "remote", UNKNOWN)
# `site` is the name that is shown, and `key` the site's own name in lower case.
_DETAILS = {"": "site", "_key": "key", "_tier": "tier", "_country": "country"}
# Each column that follows from one end alone, with that end and the detail.
_AT_ENDS = {end + suffix: (end, detail) for end in ("src", "dst") for suffix, detail in _DETAILS.items()}
DERIVED = (*_AT_ENDS, "access")


class SiteColumns:
    """Derives the columns of `DERIVED` from a row's endpoints, in memory or in SQL. It is its own cache key."""

    def __init__(self, sites: Topology, base_table: str, vo: str) -> None:
        self._base_table = base_table
        locate: Callable[[str], Site] = cache(sites.of_name if base_table == IMPORTED else sites.of_host)
        names = {site.lower(): name for site, name in sites.names(vo).items()}
        self._details: dict[str, Callable[[str], str]] = {
            "site": cache(lambda endpoint: names.get(locate(endpoint).name.lower(), locate(endpoint).name)),
            "key": cache(lambda endpoint: fold_case(locate(endpoint).name)),
            "tier": cache(lambda endpoint: locate(endpoint).tier),
            "country": cache(lambda endpoint: locate(endpoint).country),
        }
        self._make_lookup = lru_cache(maxsize=2)(self._tabulate)

    def find_site(self, endpoint: str) -> str:
        return self._details["site"](endpoint)

    def inputs(self, name: str) -> tuple[str, ...]:
        if name in _AT_ENDS:
            return (f"{_AT_ENDS[name][0]}_endpoint",)
        return ENDS if name == "access" else (name,)

    def derive(self, name: str, stored: Columns) -> Any:
        if name in _AT_ENDS:
            end, detail = _AT_ENDS[name]
            return stored[f"{end}_endpoint"].map(self._details[detail])
        if name != "access":
            return stored[name]
        sites = concat([self.derive(f"{end}_key", stored) for end in ("src", "dst")])
        src, dst = np.split(sites.codes, 2)
        is_unknown = np.logical_or(*np.split(sites.each(UNKNOWN.__eq__), 2))
        return DictionaryColumn(np.where(is_unknown, ACCESS.index(UNKNOWN), src != dst), ACCESS)

    def lookup(self, snapshot: Snapshot) -> Lookup:
        """Returns every `endpoint` that the rollups have, with its `site`, `key`, `tier` and `country`."""
        table = SUMS_OF[self._base_table]
        return self._make_lookup(list_values(snapshot, table, ENDS[:1]) | list_values(snapshot, table, ENDS[1:]))

    def join(self, snapshot: Snapshot, rows: Sql) -> Sql:
        """Returns a query of the rows with the derived columns."""
        name = "row_sites" if self._base_table == IMPORTED else "record_sites"  # One statement may join both.
        columns = ", ".join(f"{end}_site.{detail} AS {column}" for column, (end, detail) in _AT_ENDS.items())
        return Sql(
            f"""SELECT own.*, {columns},
                       CASE WHEN '{UNKNOWN}' IN (src_site.key, dst_site.key) THEN '{UNKNOWN}'
                            WHEN src_site.key = dst_site.key THEN 'local' ELSE 'remote' END AS access
                FROM ($rows) AS own
                JOIN {name} AS src_site ON src_site.endpoint = src_endpoint
                JOIN {name} AS dst_site ON dst_site.endpoint = dst_endpoint""",
            rows=rows,
            **{name: self.lookup(snapshot)},
        )

    def _tabulate(self, values: frozenset[tuple[str, ...]]) -> Lookup:
        endpoints = sorted(endpoint for (endpoint,) in values)
        columns = {"endpoint": endpoints} | {name: list(map(find, endpoints)) for name, find in self._details.items()}
        return Lookup(pa.table({name: pa.array(column, pa.string()) for name, column in columns.items()}))


def site_columns(snapshot: Snapshot, base_table: str = RAW, names: str = "") -> SiteColumns:
    """Returns the sites of raw records' hosts, or of the names in aggregated rows (`IMPORTED`).

    With `names`, a VO, a site is shown under that VO's name for it where it has one.
    """
    return _make_site_columns(topology(snapshot), base_table, names.lower())


_make_site_columns = lru_cache(maxsize=32)(SiteColumns)
