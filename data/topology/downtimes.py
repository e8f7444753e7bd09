"""Declared downtimes: their table, and the `downtimes` resource."""

from dataclasses import replace
from datetime import datetime

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core.clock import Window
from ..query.query import Query
from ..query.result import Result
from ..store import Transaction, db
from ..store.reader import Reader
from ..store.staged import Outcome, Staged, Target
from ..transfers.read.filter import Names
from .sites import topology

TABLE = "downtimes"
# `key` is the registry's id, or the site and start: loading it again replaces it, so a downtime can be
# extended, shortened or (with `is_outage` false) taken back.
_COLUMNS = 'key, site, host, start, "end", description, is_outage'


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    files = {"new": staged["all"], "old": transaction.paths(TABLE)}
    old = f"UNION ALL SELECT {_COLUMNS}, -1 FROM {db.parquet('old')}" if files["old"] else ""
    rows = f"SELECT {_COLUMNS}, source FROM {db.parquet('new')} {old}"
    [(loaded,)] = db.rows(
        f"""WITH rows AS ({rows}) SELECT count(*) FROM (
                SELECT {_COLUMNS} FROM rows WHERE source >= 0 EXCEPT SELECT {_COLUMNS} FROM rows WHERE source < 0)""",
        **files,
    )
    if loaded:
        latest = f"SELECT DISTINCT {_COLUMNS} FROM ({rows}) QUALIFY source = max(source) OVER (PARTITION BY key)"
        transaction.replace(TABLE, "all", latest, **files)
    return Outcome(loaded)


TARGET = Target(_commit)


class Downtime(BaseModel):
    site: str
    start: datetime
    end: datetime
    description: str | None


_SCHEMA = pa.schema(
    {"site": pa.string(), "start": pa.timestamp("us"), "end": pa.timestamp("us"), "description": pa.string()}
)


class Downtimes(Query):
    """Declared outages of storage that overlap the window."""

    resource = "downtimes"
    Row = Downtime
    FILTERS = {"site": "Site"}  # noqa: RUF012

    site: Names = ()
    names: str = Field("", max_length=100, description="A VO, whose own names for sites are used.")

    def read(self, reader: Reader, window: Window) -> Result:
        paths, sites = reader.snapshot.paths(TABLE), topology(reader.snapshot)
        sql = f"""FROM {db.parquet("paths")} WHERE is_outage AND start < $end AND "end" > $start"""
        rows = reader.table(sql, paths=paths, start=window.start, end=window.end).to_pylist() if paths else []
        wanted, kept = {site.lower() for site in self.site}, []
        own_names = {site.lower(): name for site, name in sites.names(self.names.lower()).items()}
        for row in rows:
            # The host decides where it is known, since a registry may have its own name for the site.
            known = sites.of_host(row["host"]).name if row["host"] else row["host"]
            site = row["site"] if known == row["host"] else known
            name = own_names.get(site.lower(), site)
            if not wanted or wanted & {site.lower(), name.lower()}:
                kept.append(row | {"site": name})
        return self.merge(Result(window, pa.Table.from_pylist(kept, _SCHEMA)))

    def merge(self, partials: Result) -> Result:
        distinct = partials.rows.group_by(_SCHEMA.names, use_threads=False).aggregate([])
        return replace(partials, rows=distinct.sort_by([(name, "ascending") for name in ("start", *_SCHEMA.names)]))
