"""The lists of collections and of replicas."""

from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import BaseModel, Field, field_validator

from ..core.clock import Window
from ..query.private import PRIVATE
from ..query.query import ListQuery
from ..query.result import Result
from ..store import db
from ..store.reader import Reader
from . import names
from .matching import Matching, Names
from .tables import COPY, METADATA

COLLECTION_COLUMNS = f"""
    collection, {", ".join(METADATA)},
    CASE WHEN sites = '' THEN [] ELSE string_split(sites, ',') END AS sites"""
# Members of a federation may both know a collection: it is then held wherever either says.
MERGED_COLLECTIONS = f"""
    SELECT collection, {", ".join(f"max({name}) AS {name}" for name in METADATA)},
           list_sort(list_distinct(flatten(list(sites)))) AS sites
    FROM partials GROUP BY collection"""


class Collection(BaseModel):
    collection: str = Field(description="The logical name.")
    stream: str | None = Field(description="Null, like the rest, if only replicas of it were loaded.")
    events: int | None = Field(description="The events in it.")
    bytes: int | None
    run: int | None
    period: str | None
    release: str | None
    tag: str | None
    condalias: str | None
    quality: str | None
    kind: str | None
    input_events: int | None = Field(description="The events that its own were selected from.")
    input_release: str | None
    subfederation: str | None
    sites: list[str] = Field(description="The sites that have it on disk.")


class Collections(Matching, ListQuery):
    """Collections by name, with the sites that have them on disk. The window is ignored."""

    resource = "collections"
    Row = Collection

    def read(self, reader: Reader, window: Window) -> Result:
        first = f"FROM ({self.matches()}) ORDER BY collection LIMIT {self.needed}"
        return Result(window, self.query(reader, f"SELECT {COLLECTION_COLUMNS} FROM ({first}) ORDER BY collection"))

    def merge(self, partials: Result) -> Result:
        sql = f"{MERGED_COLLECTIONS} ORDER BY collection LIMIT {self.needed}"
        return replace(partials, rows=db.table(sql, partials=partials.rows))


class Located(Matching):
    """What splitting needs to know of any number of named collections. Too long for a URL, so not a resource."""

    def read(self, reader: Reader, window: Window) -> Result:
        rows = f"SELECT {COLLECTION_COLUMNS} FROM ({self.matches()})"
        return Result(
            window, self.query(reader, f"SELECT collection, events, input_events, condalias, sites FROM ({rows})")
        )


class Replica(BaseModel):
    collection: str
    site: str
    status: str = Field(description="selected, imported, backed up or deleted. The middle two are on disk.")
    pfn: Annotated[str | None, PRIVATE] = Field(
        description="The physical name. Null for a site in the location index: ask the site."
    )
    filesystem: Annotated[str | None, PRIVATE]
    backup_tcl: Annotated[str | None, PRIVATE] = Field(description="The tcl file that its backup belongs to.")


class Replicas(Matching, ListQuery):
    """Replicas of any status, by collection and site. The window is ignored."""

    resource = "replicas"
    Row = Replica
    FILTERS: ClassVar = {**Matching.FILTERS, "status": "Status"}

    status: Names = ()

    @field_validator("status")
    @classmethod
    def _read_statuses(cls, values: Names) -> Names:
        return tuple(names.status(part) for value in values for part in value.split(","))

    def read(self, reader: Reader, window: Window) -> Result:
        conditions = [self.named(), self.placed(), *["status IN $status"] * bool(self.status)]
        if self.described() != "true":
            conditions.append(
                f"collection IN (SELECT collection FROM held WHERE {self.named()} AND {self.described()})"
            )
        sql = f"""
            SELECT collection, site, {", ".join(COPY)} FROM copies WHERE {" AND ".join(conditions)}
            ORDER BY collection, site LIMIT {self.needed}"""
        return Result(window, self.query(reader, sql, status=list(self.status)))

    def merge(self, partials: Result) -> Result:
        sql = f"SELECT DISTINCT ON (collection, site) * FROM partials ORDER BY ALL LIMIT {self.needed}"
        return replace(partials, rows=db.table(sql, partials=partials.rows))
