"""The values that the catalogue's filters can take, and the sites of the location index."""

from dataclasses import replace
from datetime import datetime

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core.clock import Window
from ..query.query import Query
from ..query.result import Result
from ..store import db
from ..store.reader import Reader
from ..transfers.read.choices import Choices
from .catalogue import Catalogue, indexed_sites, is_expired
from .matching import LABELS

_TIME = pa.timestamp("ms")
_SCHEMA = pa.schema([("site", pa.string()), ("heard", _TIME), ("expires", _TIME), ("expired", pa.bool_())])


class ReplicaChoices(Choices):
    """Every label in the replica catalogue. The window is ignored."""

    resource = "replica_choices"

    def read(self, reader: Reader, window: Window) -> Result:
        catalogue = Catalogue(reader.snapshot)
        tables = {**dict.fromkeys(LABELS, "collections"), "site": "copies"}
        labels = [f"SELECT DISTINCT '{name}' AS dimension, {name} AS value FROM {tables[name]}" for name in tables]
        labels.append("SELECT 'kind', 'non-pointer' FROM collections WHERE kind = 'pointer'")
        sql = f"""
            SELECT DISTINCT *, NULL::VARCHAR AS kind FROM ({" UNION ALL ".join(labels)})
            WHERE value IS NOT NULL ORDER BY dimension, lower(value), value"""
        return Result(window, reader.table(catalogue.sql(sql), **catalogue.values))


class IndexedSite(BaseModel):
    site: str
    heard: datetime = Field(description="When it last answered a refresh.")
    expires: datetime
    expired: bool = Field(description="If so, its copies count for nothing until it answers again.")


class IndexedSites(Query):
    """The sites that the location index is refreshed from. The window is ignored."""

    resource = "replica_sites"
    Row = IndexedSite

    def read(self, reader: Reader, window: Window) -> Result:
        rows = [
            {"site": name, "expired": is_expired(site)}
            | {t: datetime.fromisoformat(site[t]) for t in ("heard", "expires")}
            for name, site in sorted(indexed_sites(reader.snapshot).items())
        ]
        return Result(window, pa.Table.from_pylist(rows, _SCHEMA))

    def merge(self, partials: Result) -> Result:
        sql = "SELECT DISTINCT ON (site) * FROM partials ORDER BY site, expires DESC"
        return replace(partials, rows=db.table(sql, partials=partials.rows))
