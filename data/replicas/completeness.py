"""How much of each stream each site holds."""

from collections.abc import Callable
from dataclasses import replace

from pydantic import BaseModel, Field

from ..core.clock import Window
from ..query.query import Query
from ..query.result import Result
from ..store import db
from ..store.reader import Reader
from ..topology.sites import UNKNOWN
from .matching import Matching

_SUMS = ("collections", "events", "bytes", "one_copy", "no_copy")
_SUMMED = ", ".join(f"coalesce(sum({name}), 0) AS {name}" for name in _SUMS)
_ORDER = "ORDER BY stream, site NULLS FIRST"


def _groups(collections: str) -> str:
    return f"""
        SELECT coalesce(stream, '{UNKNOWN}') AS stream, sites,
               count(*) AS collections, sum(events) AS events, sum(bytes) AS bytes
        FROM ({collections}) GROUP BY 1, 2"""


def _sums(groups: str) -> str:
    return f"""
        WITH groups AS MATERIALIZED (
            SELECT *, CASE WHEN sites != '' AND NOT contains(sites, ',') THEN collections END AS one_copy,
                   CASE WHEN sites = '' THEN collections END AS no_copy
            FROM ({groups})
        )
        SELECT stream, NULL::VARCHAR AS site, {_SUMMED} FROM groups GROUP BY stream
        UNION ALL
        SELECT stream, site, {_SUMMED}
        FROM (SELECT *, unnest(string_split(sites, ',')) AS site FROM groups WHERE sites != '')
        GROUP BY stream, site"""


# A collection is held wherever any store says. The sites are tidied after grouping, when the rows are few.
_EACH_ONCE = """
    SELECT max(stream) AS stream, max(events) AS events, max(bytes) AS bytes, string_agg(sites, ',') AS sites
    FROM partials GROUP BY id"""
_DISTINCT = f"""
    SELECT * REPLACE (coalesce(array_to_string(list_distinct(regexp_extract_all(sites, '[^,]+')), ','), '') AS sites)
    FROM ({_groups(_EACH_ONCE)})"""


class Holding(BaseModel):
    stream: str
    site: str | None = Field(description="Null for the whole stream, in which each collection counts once.")
    collections: int
    events: int
    bytes: int
    one_copy: int = Field(description="Collections that only one site has on disk.")
    no_copy: int = Field(description="Collections that no site has on disk.")
    completeness: float = Field(description="The share of the stream's collections that the site, or any, has.")


class Completeness(Matching):
    """Each stream, and what each site has of it on disk. Every version of a run counts. The window is ignored."""

    resource = "completeness"
    Row = Holding

    itemised: bool = Field(False, description="For a federation's own use: stores send each collection.")

    def read(self, reader: Reader, window: Window) -> Result:
        if self.itemised:
            # Where a collection is, and how often, is known only once all stores have spoken.
            anywhere = self.model_copy(update={"copies": (), "site": self.site if self.filesystem else ()})
            sql = f"SELECT md5_number_lower(collection) AS id, stream, events, bytes, sites FROM ({anywhere.matches()})"
        else:
            sql = f"SELECT *, 1 AS stores FROM ({_sums(_groups(self.matches()))}) {_ORDER}"
        return Result(window, self.query(reader, sql))

    def merge(self, partials: Result) -> Result:
        if self.itemised:
            return partials
        sql = f"SELECT stream, site, {_SUMMED}, sum(stores)::INTEGER AS stores FROM partials GROUP BY ALL {_ORDER}"
        return replace(partials, rows=db.table(sql, partials=partials.rows))

    def finish(self, result: Result) -> Result:
        is_itemised = "id" in result.rows.column_names  # a federation may have asked for that
        sums = _sums(f"FROM ({_DISTINCT}) WHERE {self.held()}") if is_itemised else "FROM partials"
        sql = f"""
            SELECT stream, site, {", ".join(_SUMS)},
                   (collections - no_copy) / max(collections) OVER (PARTITION BY stream) AS completeness
            FROM ({sums}) {_ORDER}"""
        return replace(result, rows=db.table(sql, partials=result.rows, **self.values()))


def read(query: Completeness, window: Window, ask: Callable[[Query, Window], Result]) -> Result:
    """In a federation. Sums add up only if no two members know one collection, as a catalogue and its mirror do."""
    streams = ask(query.model_copy(update={"copies": (), "site": (), "itemised": False}), window).records()
    # A member that has only the replicas of a collection does not know its stream.
    if not any(row["stores"] > 1 or row["stream"] == UNKNOWN for row in streams):
        return ask(query, window)
    return ask(query.model_copy(update={"itemised": True}), window)
