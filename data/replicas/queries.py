"""The catalogue's resources: `collections`, `replicas`, `selection`, `completeness` and their choices."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, ClassVar

import pyarrow as pa
from pydantic import BaseModel, BeforeValidator, Field, field_validator

from ..core.clock import Window
from ..core.errors import QueryError
from ..core.sql import Sql
from ..query.query import ChoiceQuery, ListQuery, Members, Query
from ..query.result import Result
from ..store import db
from ..store.reader import Reader
from ..topology.sites import UNKNOWN
from .catalogue import METADATA, REPLICA_FIELDS, indexed_sites, is_expired, with_tables
from .filter import LABELS, CatalogueQuery, CollectionFilter, Names, parse_event_count, parse_status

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


class Collections(CollectionFilter, ListQuery):
    """Collections by name, with the sites that have them on disk. The window is ignored."""

    resource = "collections"
    Row = Collection

    def read(self, reader: Reader, window: Window) -> Result:
        first = f"FROM ($matches) ORDER BY collection LIMIT {self.needed}"
        return Result(window, self.select(reader, f"SELECT {COLLECTION_COLUMNS} FROM ({first}) ORDER BY collection"))

    def merge(self, partials: Result) -> Result:
        sql = f"{MERGED_COLLECTIONS} ORDER BY collection LIMIT {self.needed}"
        return replace(partials, rows=db.table(sql, partials=partials.rows))


class Located(CollectionFilter):
    """What splitting needs to know of any number of named collections. It is too long for a URL, so no resource."""

    def read(self, reader: Reader, window: Window) -> Result:
        rows = f"SELECT {COLLECTION_COLUMNS} FROM ($matches)"
        return Result(
            window, self.select(reader, f"SELECT collection, events, input_events, condalias, sites FROM ({rows})")
        )


class Replica(BaseModel):
    collection: str
    site: str
    status: str = Field(description="selected, imported, backed up or deleted. The middle two are on disk.")
    pfn: str | None = Field(description="The physical name. Null for a site in the location index: ask the site.")
    filesystem: str | None
    backup_tcl: str | None = Field(description="The tcl file that its backup belongs to.")


class Replicas(CollectionFilter, ListQuery):
    """Replicas of any status, by collection and site. The window is ignored."""

    resource = "replicas"
    Row = Replica
    FILTERS: ClassVar = {**CollectionFilter.FILTERS, "status": "Status"}

    status: Names = ()

    @field_validator("status")
    @classmethod
    def _read_statuses(cls, values: Names) -> Names:
        return tuple(parse_status(part) for value in values for part in value.split(","))

    def read(self, reader: Reader, window: Window) -> Result:
        tests = [self.name_test(), self.place_test()]
        if self.status:
            tests.append(Sql("status IN $statuses", statuses=self.status))
        if self.filters().keys() & {*LABELS, "run", "copies"}:
            described = "collection IN (SELECT collection FROM held WHERE $name AND $metadata)"
            tests.append(Sql(described, name=self.name_test(), metadata=self.metadata_test()))
        sql = f"""
            SELECT collection, site, {", ".join(REPLICA_FIELDS)} FROM copies WHERE $tests
            ORDER BY collection, site LIMIT {self.needed}"""
        return Result(window, self.select(reader, sql, tests=Sql.join("AND", tests)))

    def merge(self, partials: Result) -> Result:
        sql = f"SELECT DISTINCT ON (collection, site) * FROM partials ORDER BY ALL LIMIT {self.needed}"
        return replace(partials, rows=db.table(sql, partials=partials.rows))


EventCount = Annotated[int, BeforeValidator(lambda value: parse_event_count(str(value)))]
_SELECTION_ORDER = "condalias NULLS FIRST, stream, run, collection"


def _natural_key(column: str) -> str:
    """Returns SQL for a key that sorts 14.10 after 14.9, and 14.3.2h after 14.3.2."""
    padded = rf"regexp_replace(lower({column}), '(\d+)', '{'0' * 20}\1', 'g')"
    return rf"regexp_replace({padded}, '0*(\d{{20}})', '\1', 'g')"


def _best_versions(matches: str) -> str:
    """Returns SQL for the best version of each stream's run. One version may have several collections."""
    return f"""
        WITH matches AS MATERIALIZED ({matches}), versions AS (
            SELECT *, dense_rank() OVER (ORDER BY
                list_position($prefer::VARCHAR[], coalesce(lower(release), '')) NULLS LAST,
                list_position($prefer::VARCHAR[], coalesce(lower(tag), '')) NULLS LAST,
                {_natural_key("release")} DESC NULLS LAST, lower(release),
                {_natural_key("tag")} DESC NULLS LAST, lower(tag),
                CASE kind WHEN 'micro' THEN 1 WHEN 'mini' THEN 2 WHEN 'pointer' THEN 4 ELSE 3 END, kind
            ) AS precedence
            FROM (SELECT DISTINCT release, tag, kind FROM matches)
        )
        SELECT matches.*
        FROM matches JOIN versions ON matches.release IS NOT DISTINCT FROM versions.release
            AND matches.tag IS NOT DISTINCT FROM versions.tag AND matches.kind IS NOT DISTINCT FROM versions.kind
        QUALIFY run IS NULL OR precedence = min(precedence) OVER (PARTITION BY lower(stream), run)"""


class SelectedCollection(Collection):
    selected_events: int | None = Field(description="Its first so many events: all, unless `events` cuts it.")


class SelectedCollections(CollectionFilter):
    """The collections that match, by condition alias and run. Never cut by `limit`; the window is ignored.

    Where a stream has a run in several versions, one is picked: a release and then a tag named in `prefer`,
    else the newest release, the highest tag, and micro before mini before pointer.
    """

    resource = "selection"
    Row = SelectedCollection

    prefer: Names = Field((), description="Releases or tags that go before all others, best first.")
    events: EventCount | None = Field(None, description="Stop after exactly this many events, such as 100k.")

    def _preferred(self) -> list[str]:
        return [part.strip().lower() for value in self.prefer for part in value.split(",") if part.strip()]

    def read(self, reader: Reader, window: Window) -> Result:
        sql = f"SELECT {COLLECTION_COLUMNS} FROM ({_best_versions('$matches')}) ORDER BY {_SELECTION_ORDER}"
        return Result(window, self.select(reader, sql, prefer=self._preferred()))

    def merge(self, partials: Result) -> Result:
        sql = f"FROM ({_best_versions(MERGED_COLLECTIONS)}) ORDER BY {_SELECTION_ORDER}"
        return replace(partials, rows=db.table(sql, partials=partials.rows, prefer=self._preferred()))

    def finish(self, result: Result) -> Result:
        rows = result.rows
        if self.events is None:
            return replace(result, rows=rows.append_column("selected_events", rows["events"]))
        sql = f"""
            SELECT * EXCLUDE (before), least(events, $wanted - before)::BIGINT AS selected_events
            FROM (
                SELECT *, sum(coalesce(events, 0)) OVER (ORDER BY {_SELECTION_ORDER}) - coalesce(events, 0) AS before
                FROM chosen
            )
            WHERE before < $wanted AND events IS DISTINCT FROM 0 ORDER BY {_SELECTION_ORDER}"""
        rows = db.table(sql, chosen=rows, wanted=self.events)
        if rows["events"].null_count:
            name = rows.filter(rows["events"].is_null())["collection"][0]
            raise QueryError(f"events: the catalogue does not say how many events {name} has. Load its row first.")
        return replace(result, rows=rows)


_SUMS = ("collections", "events", "bytes", "one_copy", "no_copy")
_SUMMED = ", ".join(f"coalesce(sum({name}), 0) AS {name}" for name in _SUMS)
_STREAM_ORDER = "ORDER BY stream, site NULLS FIRST"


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


class CompletenessRow(BaseModel):
    stream: str
    site: str | None = Field(description="Null for the whole stream, in which each collection counts once.")
    collections: int
    events: int
    bytes: int
    one_copy: int = Field(description="Collections that only one site has on disk.")
    no_copy: int = Field(description="Collections that no site has on disk.")
    completeness: float = Field(description="The share of the stream's collections that the site, or any, has.")


class Completeness(CollectionFilter):
    """Each stream, and what each site has of it on disk. Every version of a run counts. The window is ignored."""

    resource = "completeness"
    Row = CompletenessRow

    itemised: bool = Field(False, description="For a federation's own use: stores send each collection.")

    def read(self, reader: Reader, window: Window) -> Result:
        if self.itemised:
            # Where a collection is, and how often, is known only once all stores have spoken.
            anywhere = self.model_copy(update={"copies": (), "site": self.site if self.filesystem else ()})
            sql = "SELECT md5_number_lower(collection) AS id, stream, events, bytes, sites FROM ($matches)"
            return Result(window, anywhere.select(reader, sql))
        sql = f"SELECT *, 1 AS stores FROM ({_sums(_groups('$matches'))}) {_STREAM_ORDER}"
        return Result(window, self.select(reader, sql))

    def merge(self, partials: Result) -> Result:
        if self.itemised:
            return partials
        sql = (
            f"SELECT stream, site, {_SUMMED}, sum(stores)::INTEGER AS stores FROM partials GROUP BY ALL {_STREAM_ORDER}"
        )
        return replace(partials, rows=db.table(sql, partials=partials.rows))

    def finish(self, result: Result) -> Result:
        is_itemised = "id" in result.rows.column_names  # a federation may have asked for that
        sums = _sums(f"FROM ({_DISTINCT}) WHERE $holders") if is_itemised else "FROM partials"
        sql = f"""
            SELECT stream, site, {", ".join(_SUMS)},
                   (collections - no_copy) / max(collections) OVER (PARTITION BY stream) AS completeness
            FROM ({sums}) {_STREAM_ORDER}"""
        return replace(result, rows=db.table(sql, partials=result.rows, holders=self.holders_test()))

    def read_members(self, members: Members, window: Window) -> Result:
        """Adds up the members' sums, unless two may know one collection, as a catalogue and its mirror do."""
        whole = self.model_copy(update={"copies": (), "site": (), "itemised": False})
        streams, result = members.fetch_many([(whole, window), (self, window)])
        # A member that has only the replicas of a collection does not know its stream.
        if any(row["stores"] > 1 or row["stream"] == UNKNOWN for row in streams.records()):
            return members.fetch(self.model_copy(update={"itemised": True}), window)
        return result


_TIME = pa.timestamp("ms")
_SITE_SCHEMA = pa.schema([("site", pa.string()), ("heard", _TIME), ("expires", _TIME), ("expired", pa.bool_())])


class ReplicaChoices(ChoiceQuery, CatalogueQuery):
    """Every label in the replica catalogue. The window is ignored."""

    resource = "replica_choices"

    def read(self, reader: Reader, window: Window) -> Result:
        tables = {**dict.fromkeys(LABELS, "collections"), "site": "copies"}
        labels = [f"SELECT DISTINCT '{name}' AS dimension, {name} AS value FROM {tables[name]}" for name in tables]
        labels.append("SELECT 'kind', 'non-pointer' FROM collections WHERE kind = 'pointer'")
        sql = f"""
            SELECT DISTINCT *, NULL::VARCHAR AS kind FROM ({" UNION ALL ".join(labels)})
            WHERE value IS NOT NULL ORDER BY dimension, lower(value), value"""
        return Result(window, reader.table(with_tables(reader.snapshot, sql, self.hide_paths)))


class IndexedSite(BaseModel):
    PUBLIC: ClassVar = ("site",)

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
        return Result(window, pa.Table.from_pylist(rows, _SITE_SCHEMA))

    def merge(self, partials: Result) -> Result:
        sql = "SELECT DISTINCT ON (site) * FROM partials ORDER BY site, expires DESC"
        return replace(partials, rows=db.table(sql, partials=partials.rows))
