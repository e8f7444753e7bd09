"""The catalogue at one moment, as tables that SQL can name."""

from datetime import datetime
from typing import Any

from ..core import clock
from ..store import Snapshot, db
from .tables import COLLECTIONS, HOLDINGS, LOCATIONS, REPLICAS, published_state

_TABLES = (COLLECTIONS, REPLICAS, LOCATIONS, HOLDINGS)


def indexed_sites(snapshot: Snapshot) -> dict[str, dict[str, Any]]:
    """The sites of the location index, each with its `url`, and when it was `heard` and `expires`."""
    return published_state(snapshot).get("sites", {})


def is_expired(site: dict[str, Any]) -> bool:
    return datetime.fromisoformat(site["expires"]) <= clock.now()


class Catalogue:
    """Gives a query `collections`, `replicas`, `locations` and `holdings` without their removed rows, and:

    - `copies`: the replicas, except that a site in the location index speaks for itself;
    - `held`: the holdings, without the sites that have gone silent, which are `$silent`.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        sites = indexed_sites(snapshot)
        self.values: dict[str, Any] = {
            "indexed": sorted(sites),
            "silent": sorted(name for name, site in sites.items() if is_expired(site)),
        }
        for table in _TABLES:
            self.values |= table.files(snapshot)

    def rows(self, query: str, /, **values: Any) -> list[tuple[Any, ...]]:
        return db.rows(self.sql(query), **values | self.values)

    def spellings(self) -> dict[str, str]:
        """How the catalogue writes each site, by its name in lower case."""
        sites = [site for (site,) in self.rows("SELECT DISTINCT site FROM replicas")]
        return {site.lower(): site for site in (*sites, *self.values["indexed"])}

    def sql(self, query: str) -> str:
        """Bind `values` to run it."""
        tables = {t.name: f"FROM ({t.rows(self._snapshot)}) WHERE NOT removed" for t in _TABLES}
        tables["copies"] = "SELECT * EXCLUDE (own) FROM replicas"
        if self.values["indexed"]:
            tables["copies"] += " WHERE site NOT IN $indexed UNION ALL BY NAME FROM locations"
        tables["held"] = "FROM holdings"
        if self.values["silent"]:
            heard = "list_filter(string_split(sites, ','), lambda site: site NOT IN $silent::VARCHAR[])"
            tables["held"] = f"SELECT * REPLACE (array_to_string({heard}, ',') AS sites) FROM holdings"
        # Inlined wherever they are used, so that a filter on the name reaches the files' statistics.
        named = ", ".join(f"{name} AS NOT MATERIALIZED ({rows})" for name, rows in tables.items())
        return f"WITH {named} FROM ({query})"
