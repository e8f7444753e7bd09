"""A selection: the collections to run over, with no event twice."""

from dataclasses import replace
from typing import Annotated

from pydantic import BeforeValidator, Field

from ..core.clock import Window
from ..core.errors import QueryError
from ..query.result import Result
from ..store import db
from ..store.reader import Reader
from . import names
from .listings import COLLECTION_COLUMNS, MERGED_COLLECTIONS, Collection
from .matching import Matching, Names

EventCount = Annotated[int, BeforeValidator(lambda value: names.event_count(str(value)))]
_ORDER = "condalias NULLS FIRST, stream, run, collection"


def _natural(column: str) -> str:
    """Sorts 14.10 after 14.9, and 14.3.2h after 14.3.2."""
    padded = rf"regexp_replace(lower({column}), '(\d+)', '{'0' * 20}\1', 'g')"
    return rf"regexp_replace({padded}, '0*(\d{{20}})', '\1', 'g')"


def _winners(matches: str) -> str:
    """Of a stream's collections for one run, those of the best version. One version may have several parts."""
    return f"""
        WITH matches AS MATERIALIZED ({matches}), versions AS (
            SELECT *, dense_rank() OVER (ORDER BY
                list_position($prefer::VARCHAR[], coalesce(lower(release), '')) NULLS LAST,
                list_position($prefer::VARCHAR[], coalesce(lower(tag), '')) NULLS LAST,
                {_natural("release")} DESC NULLS LAST, lower(release),
                {_natural("tag")} DESC NULLS LAST, lower(tag),
                CASE kind WHEN 'micro' THEN 1 WHEN 'mini' THEN 2 WHEN 'pointer' THEN 4 ELSE 3 END, kind
            ) AS precedence
            FROM (SELECT DISTINCT release, tag, kind FROM matches)
        )
        SELECT matches.*
        FROM matches JOIN versions ON matches.release IS NOT DISTINCT FROM versions.release
            AND matches.tag IS NOT DISTINCT FROM versions.tag AND matches.kind IS NOT DISTINCT FROM versions.kind
        QUALIFY run IS NULL OR precedence = min(precedence) OVER (PARTITION BY lower(stream), run)"""


class Selected(Collection):
    selected_events: int | None = Field(description="Its first so many events: all, unless `events` cuts it.")


class Selection(Matching):
    """The collections that match, by condition alias and run. Never cut by `limit`; the window is ignored.

    Where a stream has a run in several versions, one is picked: a release and then a tag named in `prefer`,
    else the newest release, the highest tag, and micro before mini before pointer.
    """

    resource = "selection"
    Row = Selected

    prefer: Names = Field((), description="Releases or tags that go before all others, best first.")
    events: EventCount | None = Field(None, description="Stop after exactly this many events, such as 100k.")

    def _preferred(self) -> list[str]:
        return [part.strip().lower() for value in self.prefer for part in value.split(",") if part.strip()]

    def read(self, reader: Reader, window: Window) -> Result:
        sql = f"SELECT {COLLECTION_COLUMNS} FROM ({_winners(self.matches())}) ORDER BY {_ORDER}"
        return Result(window, self.query(reader, sql, prefer=self._preferred()))

    def merge(self, partials: Result) -> Result:
        sql = f"FROM ({_winners(MERGED_COLLECTIONS)}) ORDER BY {_ORDER}"
        return replace(partials, rows=db.table(sql, partials=partials.rows, prefer=self._preferred()))

    def finish(self, result: Result) -> Result:
        rows = result.rows
        if self.events is None:
            return replace(result, rows=rows.append_column("selected_events", rows["events"]))
        sql = f"""
            SELECT * EXCLUDE (before), least(events, $wanted - before)::BIGINT AS selected_events
            FROM (
                SELECT *, sum(coalesce(events, 0)) OVER (ORDER BY {_ORDER}) - coalesce(events, 0) AS before FROM chosen
            )
            WHERE before < $wanted AND events IS DISTINCT FROM 0 ORDER BY {_ORDER}"""
        rows = db.table(sql, chosen=rows, wanted=self.events)
        if rows["events"].null_count:
            name = rows.filter(rows["events"].is_null())["collection"][0]
            raise QueryError(f"events: the catalogue does not say how many events {name} has. Load its row first.")
        return replace(result, rows=rows)
