"""What has changed in a catalogue, for mirrors and for the location index."""

from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field, create_model

from ..core.clock import Window
from ..core.errors import QueryError
from ..query.query import Query
from ..query.result import Result
from ..store.reader import Reader
from .tables import COLLECTIONS, COPY, METADATA, REPLICAS, last_change

MAX_ROWS = 10_000
COLUMNS = {"change": "BIGINT", "removed": "BOOLEAN", "collection": "VARCHAR", "site": "VARCHAR", **METADATA, **COPY}
_TYPES = {"BIGINT": int | None, "BOOLEAN": bool, "VARCHAR": str | None}
_FIELDS: dict[str, Any] = {name: (_TYPES[kind], ...) for name, kind in COLUMNS.items()}
Change = create_model("Change", **_FIELDS)


class Changes(Query):
    """The rows of the catalogue that changed after a point, oldest first, each as it is now.

    A row with no `site` is a collection. `catalogues` in the answer names the store that the numbers belong to,
    and `latest` is its newest change. The window is ignored.
    """

    resource = "replica_changes"
    is_private: ClassVar[bool] = True  # a mirror would take hidden physical names for real ones
    Row = Change

    after: int = Field(0, ge=0, le=2**62, description="The `change` of the last row that you have.")
    site: str | None = Field(None, description="Only this site's replicas.")
    limit: int = Field(1000, ge=1, le=MAX_ROWS, description="The most rows to return.")

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        rows, at_site = REPLICAS.rows(snapshot), "lower(site) = lower($site)" if self.site else "true"
        if not self.site:
            rows = f"FROM ({COLLECTIONS.rows(snapshot)}) UNION ALL BY NAME FROM ({rows})"
        changed = f"FROM ({rows}) WHERE change > $after AND {at_site}"
        values = {**COLLECTIONS.files(snapshot), **REPLICAS.files(snapshot), "after": self.after, "site": self.site}
        # The page's end is found from the numbers alone, so that only its own rows' texts are unpacked.
        numbers = f"SELECT change FROM ({changed}) ORDER BY change LIMIT {self.limit + 1}"
        last = reader.table(f"SELECT coalesce(max(change), 0) FROM ({numbers})", **values)[0][0].as_py()
        page = f"{changed} AND change <= $last UNION ALL BY NAME {COLLECTIONS.no_rows()}"
        sql = f"SELECT {', '.join(COLUMNS)} FROM ({page}) ORDER BY change"
        metadata = {"catalogues": [snapshot.id] if last_change(snapshot) else [], "latest": last_change(snapshot)}
        return Result(window, reader.table(sql, last=last, **values), metadata)

    def merge(self, partials: Result) -> Result:
        if len(partials.metadata["catalogues"]) > 1:
            raise QueryError("after: each member of a federation numbers its own changes. Ask the member itself.")
        return partials

    def finish(self, result: Result) -> Result:
        rows = result.rows.slice(0, self.limit)
        if rows.num_rows == result.rows.num_rows:
            return result
        rest = self.model_copy(update={"after": rows["change"][-1].as_py()})
        return replace(result, rows=rows, next=rest.query_string())
