"""Replicates a catalogue: the `replica_changes` resource, its client, and the mirror that applies it."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, SecretStr, create_model

from ..core.clock import Window
from ..core.errors import GridboardError, QueryError
from ..core.sql import Sql
from ..federation.client import ApiClient, RemoteError, base_url
from ..query.query import Query
from ..query.result import Result
from ..store import Snapshot, Store, tallies
from ..store.reader import Reader
from .catalogue import (
    COLLECTIONS,
    METADATA,
    REPLICA_FIELDS,
    REPLICAS,
    edit_state,
    last_change,
    read_rows,
    read_state,
    updating,
)

MAX_ROWS = 10_000
COLUMNS = {
    "change": "BIGINT",
    "removed": "BOOLEAN",
    "collection": "VARCHAR",
    "site": "VARCHAR",
    **METADATA,
    **REPLICA_FIELDS,
}
_PYTHON_TYPES = {"BIGINT": int | None, "BOOLEAN": bool, "VARCHAR": str | None}
_FIELDS: dict[str, Any] = {name: (_PYTHON_TYPES[kind], ...) for name, kind in COLUMNS.items()}
Change = create_model("Change", **_FIELDS)


class Changes(Query):
    """The rows of the catalogue that changed after a point, oldest first, each as it is now.

    A row with no `site` is a collection. `catalogues` in the result names the store that the numbers belong to,
    and `latest` is its newest change. The window is ignored.
    """

    resource = "replica_changes"
    is_private = True  # a mirror would take hidden physical names for real ones
    Row = Change

    after: int = Field(0, ge=0, le=2**62, description="The `change` of the last row that you have.")
    site: str | None = Field(None, description="Only this site's replicas.")
    limit: int = Field(1000, ge=1, le=MAX_ROWS, description="The most rows to return.")

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot = reader.snapshot
        rows, at_site = REPLICAS.rows(snapshot), "lower(site) = lower($site)" if self.site else "true"
        if not self.site:
            rows = Sql.join("UNION ALL BY NAME", [COLLECTIONS.rows(snapshot), rows])
        changed = Sql(f"FROM ($rows) WHERE change > $after AND {at_site}", rows=rows, after=self.after, site=self.site)
        # The page's end is found from the numbers alone, so that only its own rows' texts are unpacked.
        numbers = f"SELECT change FROM ($changed) ORDER BY change LIMIT {self.limit + 1}"
        last = reader.table(f"SELECT coalesce(max(change), 0) FROM ({numbers})", changed=changed)[0][0].as_py()
        page = f"$changed AND change <= $last UNION ALL BY NAME {COLLECTIONS.no_rows()}"
        sql = f"SELECT {', '.join(COLUMNS)} FROM ({page}) ORDER BY change"
        metadata = {"catalogues": [snapshot.id] if last_change(snapshot) else [], "latest": last_change(snapshot)}
        return Result(window, reader.table(sql, last=last, changed=changed), metadata)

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


_ARROW_TYPES = {"BIGINT": pa.int64(), "BOOLEAN": pa.bool_(), "VARCHAR": pa.string()}
SCHEMA = pa.schema([(name, _ARROW_TYPES[kind]) for name, kind in COLUMNS.items()])


class OtherCatalogueError(RemoteError):
    """The cursor means nothing to that server: it has another store, or was restored from a backup."""


@dataclass(frozen=True)
class ChangeCursor:
    """How far another store's changes have been read: that store's id, and the last `change`."""

    catalogue: str = ""
    after: int = 0


def connect(url: str, token: SecretStr | None, token_url: str | None, timeout: float = 30) -> ApiClient:
    """Returns a client for `url`. The token is sent only if `token_url` is that address, or None."""
    is_meant = token_url is None or base_url(token_url) == base_url(url)
    return ApiClient(url, token.get_secret_value() if token and is_meant else None, timeout)


def fetch_changes(
    client: ApiClient, cursor: ChangeCursor, site: str | None = None, page_rows: int = MAX_ROWS
) -> Iterator[tuple[pa.Table, ChangeCursor]]:
    """Yields the pages of changes after a cursor, one at least, each with the cursor that follows it."""
    while True:
        result = client.get(Changes.resource, Changes(after=cursor.after, site=site, limit=page_rows).pairs())
        if result.get("missing"):
            raise RemoteError(client.url, "it is a federation, and a member did not answer")
        try:
            rows, catalogue = pa.Table.from_pylist(result["rows"], SCHEMA), "".join(result["catalogues"])
            latest, more = int(result["latest"]), bool(result["next"])
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise RemoteError(client.url, "its reply is not a catalogue's list of changes") from error
        if cursor.after and (catalogue != cursor.catalogue or latest < cursor.after):
            raise OtherCatalogueError(client.url, "it is not the catalogue that was read before, or was set back")
        # A list that did not move on would be asked for again for ever.
        is_stuck = (pc.min(rows["change"]).as_py() or 0) <= cursor.after if rows.num_rows else more
        if is_stuck or any(rows[name].null_count for name in ("change", "removed", "collection")):
            raise RemoteError(client.url, "its list of changes is garbled")
        cursor = ChangeCursor(catalogue, pc.max(rows["change"]).as_py() if more else latest)
        yield rows, cursor
        if not more:
            return


def _newest(rows: str, keys: str) -> str:
    """Returns SQL for each key's last change. A row that changes while pages are being read comes twice."""
    return f"FROM {rows} SEMI JOIN (SELECT max(change) AS change FROM {rows} GROUP BY {keys}) USING (change)"


# Each step is published with the cursor that it reached, so a mirror that is killed loses no more than one.
STEP_ROWS, _STEP_SECONDS = 1_000_000, 30


def last_central(snapshot: Snapshot) -> str | None:
    return read_state(snapshot).get("central")


def _read_cursor(snapshot: Snapshot) -> ChangeCursor:
    return ChangeCursor(**read_state(snapshot).get("mirrored", {}))


class Mirror:
    """Copies a central catalogue's changes into a store.

    `counts` has the changes `received`, the `collections` and `replicas` changed, and the site's own replicas `kept`.
    """

    def __init__(self, store: Store, client: ApiClient, restart: bool = False) -> None:
        self.counts = Counter[str]()
        self._store, self._client, self._restart = store, client, restart
        self._published = self._reached = _read_cursor(store.snapshot())
        self._pages: list[pa.Table] = []

    def run(self, progress: Callable[[int], None] = lambda received: None, page_rows: int = MAX_ROWS) -> None:
        began = time.monotonic()
        try:
            for page, cursor in fetch_changes(
                self._client, ChangeCursor() if self._restart else self._published, None, page_rows
            ):
                if cursor.catalogue and cursor.catalogue == self._store.snapshot().id:
                    raise GridboardError(f"{self._client.url} serves this very store, or the one it was copied from.")
                self._pages.append(page)
                self._reached = cursor
                self.counts["received"] += page.num_rows
                progress(self.counts["received"])
                if sum(map(len, self._pages)) >= STEP_ROWS or time.monotonic() - began > _STEP_SECONDS:
                    self._publish()
                    began = time.monotonic()
        except OtherCatalogueError as error:
            raise GridboardError(f"{error}. If that is meant, --restart replaces all that was mirrored.") from error
        finally:
            self._publish()

    def _publish(self) -> None:
        pages, self._pages = self._pages, []
        is_known = self._reached == self._published and last_central(self._store.snapshot()) == self._client.url
        if not pages or (is_known and not self._restart):
            return
        values = {"changes": pa.concat_tables(pages)}
        collections = _newest("(FROM changes WHERE site IS NULL)", "collection")
        replicas = _newest("(FROM changes WHERE site IS NOT NULL)", "collection, site")
        own = "(FROM replicas WHERE own) AS mine"
        with self._store.transaction() as transaction, updating(transaction) as update:
            if _read_cursor(transaction) != self._published:
                raise GridboardError("Another `replicas mirror` is writing to this store. It will finish the work.")
            for table in (COLLECTIONS, REPLICAS) if self._restart else ():
                update.erase(table, f"FROM {table.name} WHERE NOT own")
            # A site knows best what it has, so a replica that was loaded or changed here is left as it is.
            [(kept,)] = read_rows(
                transaction,
                f"""SELECT count(*) FROM ({replicas}) AS theirs JOIN {own} USING (collection, site)
                    WHERE theirs.status IS DISTINCT FROM mine.status""",
                **values,
            )
            new = {
                COLLECTIONS: f"SELECT collection, {', '.join(METADATA)}, removed, false AS own FROM ({collections})",
                REPLICAS: f"""
                    SELECT collection, site, {", ".join(REPLICA_FIELDS)}, removed, false AS own
                    FROM ({replicas}) ANTI JOIN {own} USING (collection, site)""",
            }
            counts = {table.name: update.upsert(table, sql, False, **values) for table, sql in new.items()}
            for feed, count in counts.items():
                tallies.note_counts(transaction, feed, {"loaded": count})
            edit_state(transaction).update(central=self._client.url, mirrored=asdict(self._reached))
        self.counts.update(counts, kept=kept)
        self._published, self._restart = self._reached, False
