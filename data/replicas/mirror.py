"""Keeping a copy of a central catalogue."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict

import pyarrow as pa

from ..core.errors import GridboardError
from ..federation.client import Client
from ..store import Snapshot, Store, tallies
from .changes import MAX_ROWS
from .following import OtherCatalogueError, Place, changes, newest
from .statuses import erase
from .tables import COLLECTIONS, COPY, METADATA, REPLICAS, published_state, state
from .updates import updating

# Each step is published with the place that it reached, so a mirror that is killed loses no more than one.
_STEP_ROWS, _STEP_SECONDS = 1_000_000, 30


def last_central(snapshot: Snapshot) -> str | None:
    return published_state(snapshot).get("central")


def _place(snapshot: Snapshot) -> Place:
    return Place(**published_state(snapshot).get("mirrored", {}))


class Mirror:
    """`counts` has the changes `received`, the `collections` and `replicas` changed, and own replicas `kept`."""

    def __init__(self, store: Store, client: Client, restart: bool = False) -> None:
        self.counts = Counter[str]()
        self._store, self._client, self._restart = store, client, restart
        self._published = self._reached = _place(store.snapshot())
        self._pages: list[pa.Table] = []

    def run(self, progress: Callable[[int], None] = lambda received: None, page_rows: int = MAX_ROWS) -> None:
        began = time.monotonic()
        try:
            for page, place in changes(self._client, Place() if self._restart else self._published, None, page_rows):
                if place.catalogue and place.catalogue == self._store.snapshot().id:
                    raise GridboardError(f"{self._client.url} serves this very store, or the one it was copied from.")
                self._pages.append(page)
                self._reached = place
                self.counts["received"] += page.num_rows
                progress(self.counts["received"])
                if sum(map(len, self._pages)) >= _STEP_ROWS or time.monotonic() - began > _STEP_SECONDS:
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
        collections = newest("(FROM changes WHERE site IS NULL)", "collection")
        replicas = newest("(FROM changes WHERE site IS NOT NULL)", "collection, site")
        own = "(FROM replicas WHERE own) AS mine"
        with self._store.transaction() as transaction, updating(transaction) as update:
            if _place(transaction) != self._published:
                raise GridboardError("Another `replicas mirror` is writing to this store. It will finish the work.")
            for table in (COLLECTIONS, REPLICAS) if self._restart else ():
                erase(update, table, f"FROM {table.name} WHERE NOT own")
            # A site knows best what it has, so a replica that was loaded or changed here is left as it is.
            [(kept,)] = update.rows(
                f"""SELECT count(*) FROM ({replicas}) AS theirs JOIN {own} USING (collection, site)
                    WHERE theirs.status IS DISTINCT FROM mine.status""",
                **values,
            )
            new = {
                COLLECTIONS: f"SELECT collection, {', '.join(METADATA)}, removed, false AS own FROM ({collections})",
                REPLICAS: f"""
                    SELECT collection, site, {", ".join(COPY)}, removed, false AS own
                    FROM ({replicas}) ANTI JOIN {own} USING (collection, site)""",
            }
            counts = {table.name: update.upsert(table, sql, False, **values) for table, sql in new.items()}
            for feed, count in counts.items():
                tallies.note_counts(transaction, feed, {"loaded": count})
            state(transaction).update(central=self._client.url, mirrored=asdict(self._reached))
        self.counts.update(counts, kept=kept)
        self._published, self._restart = self._reached, False
