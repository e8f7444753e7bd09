"""The `sites` resource: what the topology knows of each site."""

from dataclasses import asdict, replace
from functools import lru_cache
from typing import ClassVar

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core.clock import Window
from ..query.query import Query
from ..query.result import Result
from ..store.reader import Reader
from .sites import DETAILS, UNKNOWN, Topology, built_in_rows, topology

_SCHEMA = pa.schema([(name, pa.string()) for name in ("site", *DETAILS)])


class SiteRow(BaseModel):
    PUBLIC: ClassVar = ("site", *DETAILS)

    site: str
    tier: str
    country: str
    resource: str | None = Field(description="Its name to a job broker.")
    atlas_name: str | None
    cms_name: str | None
    lhcb_name: str | None
    alice_name: str | None


class Sites(Query):
    """The loaded and the built-in sites, with each experiment's own name for them. The window is ignored."""

    resource = "sites"
    Row = SiteRow

    def read(self, reader: Reader, window: Window) -> Result:
        return Result(window, _table(topology(reader.snapshot)))

    def merge(self, partials: Result) -> Result:
        """Joins the members' sites. What one has loaded wins over what another has only from the built-in list."""
        built_in = {row["site"]: row for row in built_in_rows()}
        loaded = partials.rows.to_pylist()
        for row in loaded:
            default = built_in.get(row["site"], {})
            row.update({name: None for name in DETAILS if row[name] in (UNKNOWN, default.get(name))})
        return replace(partials, rows=_table(Topology(loaded, built_in.values())))


@lru_cache(maxsize=4)
def _table(sites: Topology) -> pa.Table:
    return pa.Table.from_pylist([asdict(site) | {"site": site.name} for site in sites.sites()], _SCHEMA)
