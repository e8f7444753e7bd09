"""The one way of changing the catalogue, which keeps the holdings in step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..store import Transaction
from .catalogue import Catalogue
from .tables import COLLECTIONS, HOLDINGS, LOCATIONS, METADATA, ON_DISK, REPLICAS, Keyed, last_change


class Update:
    def __init__(self, transaction: Transaction) -> None:
        self.transaction = transaction
        self._before = last_change(transaction)
        self._resettled: list[str] = []

    def upsert(self, table: Keyed, sql: str, /, blank_keeps: bool = False, **values: Any) -> int:
        """As `Keyed.upsert`. The query may read the catalogue's tables."""
        catalogue = Catalogue(self.transaction)
        return table.upsert(self.transaction, catalogue.sql(sql), blank_keeps, **values | catalogue.values)

    def rows(self, sql: str, /, **values: Any) -> list[tuple[Any, ...]]:
        return Catalogue(self.transaction).rows(sql, **values)

    def spellings(self) -> dict[str, str]:
        return Catalogue(self.transaction).spellings()

    def resettle(self, site: str) -> None:
        """For a site that joins or leaves the location index: its rows stay, but no longer mean the same."""
        self._resettled.append(site)

    def finish(self) -> None:
        if last_change(self.transaction) == self._before and not self._resettled:
            return
        touched = [
            f"SELECT collection FROM ({table.rows(self.transaction)}) WHERE change > $since"
            for table in (COLLECTIONS, REPLICAS, LOCATIONS)
        ] + ["SELECT collection FROM replicas WHERE site IN $resettled"] * bool(self._resettled)
        holdings = f"""
            WITH touched AS ({" UNION ".join(touched)}), holders AS (
                SELECT collection, array_to_string(list_sort(list(site) FILTER ({ON_DISK})), ',') AS sites
                FROM copies SEMI JOIN touched USING (collection) GROUP BY collection
            )
            SELECT collection, {", ".join(METADATA)}, coalesce(sites, '') AS sites,
                   collections.collection IS NULL AND holders.collection IS NULL AS removed
            FROM touched LEFT JOIN collections USING (collection) LEFT JOIN holders USING (collection)"""
        self.upsert(HOLDINGS, holdings, since=self._before, resettled=self._resettled)


@contextmanager
def updating(transaction: Transaction) -> Iterator[Update]:
    update = Update(transaction)
    yield update
    update.finish()
