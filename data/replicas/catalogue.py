"""The replica catalogue's tables, and how they are read and updated.

Each table is a large base file sorted by name, and a small file of recent changes that overrides it. Every row has
`change`, a unique number that only grows, and a removed row stays as a tombstone. So "what changed since N" is a
filter, whatever was removed and inserted again meanwhile.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from ..core import clock
from ..core.sql import Sql
from ..query.redaction import HIDDEN
from ..store import Snapshot, Store, Transaction, db
from ..store.journal import RowJournal

SELECTED, IMPORTED, BACKED_UP, DELETED = STATUSES = ("selected", "imported", "backed up", "deleted")
ON_DISK = f"status IN ('{IMPORTED}', '{BACKED_UP}')"

_TEXT, _COUNT = "VARCHAR", "BIGINT"
METADATA = {
    "stream": _TEXT,
    "events": _COUNT,
    "bytes": _COUNT,
    "run": _COUNT,
    "period": _TEXT,
    "release": _TEXT,
    "tag": _TEXT,
    "condalias": _TEXT,
    "quality": _TEXT,
    "kind": _TEXT,
    "input_events": _COUNT,
    "input_release": _TEXT,
    "subfederation": _TEXT,
}
REPLICA_FIELDS = dict.fromkeys(("status", "pfn", "filesystem", "backup_tcl"), _TEXT)
# A look-up unpacks one row group, so these are an eighth of DuckDB's usual size.
_WRITE_OPTIONS = "ROW_GROUP_SIZE 16384"
_MAX_RECENT_ROWS = 100_000  # every query joins the recent file to the base, so it must stay small


@dataclass(frozen=True, eq=False)
class KeyedTable:
    """A table with one row for each key, stored as a base file and a file of recent changes."""

    name: str
    key: tuple[str, ...]
    values: dict[str, str]  # the other columns, and their types

    @property
    def types(self) -> dict[str, str]:
        return {**dict.fromkeys(self.key, _TEXT), **self.values, "removed": "BOOLEAN", "change": _COUNT}

    @property
    def keys(self) -> str:
        return ", ".join(self.key)

    @property
    def journal(self) -> RowJournal:
        """Returns the journal of what each update said of the table's rows.

        It begins with the first load that can be withdrawn.
        """
        return RowJournal(f"{self.name}_journal")

    def as_journal_rows(self, rows: Sql, is_whole: bool) -> Sql:
        """Gives rows the journal's columns. In a row that is not whole, a NULL keeps the earlier value."""
        columns = ", ".join(f"{name}::{kind} AS {name}" for name, kind in self.types.items() if name != "change")
        return Sql(f"SELECT {columns}, $is_whole AS is_whole, 0 AS source FROM ($rows)", rows=rows, is_whole=is_whole)

    def no_rows(self) -> str:
        return f"SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in self.types.items())} WHERE false"

    def tombstones(self, keys: Sql) -> Sql:
        """Selects the rows that remove these keys."""
        blanks = ", ".join(f"NULL AS {name}" for name in self.values)
        return Sql(f"SELECT {self.keys}, {blanks}, true AS removed FROM ($keys)", keys=keys)

    def rows(self, snapshot: Snapshot) -> Sql:
        """Selects the newest row of each key, tombstones included."""
        if not snapshot.partition(self.name, "base"):
            return Sql(self.no_rows())
        base, recent = self._part(snapshot, "base"), self._part(snapshot, "recent")
        return self._overlay(base, recent) if snapshot.partition(self.name, "recent") else base

    def upsert(self, transaction: Transaction, rows: Sql, blank_keeps: bool = False) -> int:
        """Writes the rows that differ from the stored ones, and returns how many did.

        `rows` has each key once, with its values and `removed`. With `blank_keeps`, a NULL keeps the stored value.
        """
        with Store(transaction.root).scratch() as scratch:
            path, differing = scratch / "changed.parquet", self._differing(transaction, rows, blank_keeps)
            transaction.verify_inputs(differing)
            if count := db.write(differing, path):
                self._add(transaction, path, count)
        return count

    def _part(self, snapshot: Snapshot, part: str) -> Sql:
        return db.scan(snapshot.partition_paths(self.name, part))

    def _differing(self, snapshot: Snapshot, rows: Sql, blank_keeps: bool) -> Sql:
        new = {name: f"new.{name}::{kind}" for name, kind in self.values.items()}
        if blank_keeps:
            new = {name: f"coalesce({value}, old.{name})" for name, value in new.items()}
        columns = (f"CASE WHEN NOT new.removed THEN {value} END AS {name}" for name, value in new.items())
        differs = " OR ".join(f"{value} IS DISTINCT FROM old.{name}" for name, value in new.items())
        sql = f"""
            WITH new AS ($rows), old AS (FROM ($stored) WHERE NOT removed)
            SELECT {self.keys}, {", ".join(columns)}, new.removed
            FROM new LEFT JOIN old USING ({self.keys})
            WHERE CASE WHEN old.change IS NULL THEN NOT new.removed ELSE new.removed OR {differs} END
            ORDER BY {self.keys}"""
        return Sql(sql, rows=rows, stored=self.rows(snapshot))

    def _add(self, transaction: Transaction, changed: Path, count: int) -> None:
        # Numbers start from the clock, so a store that is restored from a backup does not use any twice.
        before = max(last_change(transaction), int(clock.now().timestamp() * 1e6))
        edit_state(transaction)["change"] = before + count
        numbered = """
            SELECT * EXCLUDE (file_row_number), ($before + 1 + file_row_number)::BIGINT AS change
            FROM read_parquet($changed, hive_partitioning = false, file_row_number = true)"""
        rows = Sql(numbered, before=before, changed=changed)
        base, recent = (transaction.partition(self.name, part) for part in ("base", "recent"))
        is_small = base and count + sum(file.rows for file in recent) <= min(_MAX_RECENT_ROWS, base[0].rows)
        if recent if is_small else base:
            older = self._part(transaction, "recent") if is_small else self.rows(transaction)
            rows = Sql(f"FROM ($rows) ORDER BY {self.keys}", rows=self._overlay(older, rows))
        part = "recent" if is_small else "base"
        files = transaction.write(self.name, part, rows, None, _WRITE_OPTIONS)
        transaction.put(self.name, "recent", ())
        transaction.put(self.name, part, files)

    def _overlay(self, older: Sql, newer: Sql) -> Sql:
        sql = f"SELECT older.* FROM ($older) AS older ANTI JOIN ($newer) USING ({self.keys}) UNION ALL FROM ($newer)"
        return Sql(sql, older=older, newer=newer)


# `own` is false for what a mirror brought.
COLLECTIONS = KeyedTable("collections", ("collection",), {**METADATA, "own": "BOOLEAN"})
REPLICAS = KeyedTable("replicas", ("collection", "site"), {**REPLICA_FIELDS, "own": "BOOLEAN"})
# The location index: what other sites last said that they have. It keeps no physical names.
LOCATIONS = KeyedTable("locations", ("collection", "site"), {"status": _TEXT, "filesystem": _TEXT})
# Derived from those three, so that most queries need no join. `sites` have it on disk: sorted, with commas.
HOLDINGS = KeyedTable("holdings", ("collection",), {**METADATA, "sites": _TEXT})


def edit_state(transaction: Transaction) -> dict[str, Any]:
    """Returns the catalogue's part of the manifest, to be changed: its last change, and its cursors."""
    return transaction.metadata.setdefault("catalogue", {})


def read_state(snapshot: Snapshot) -> Mapping[str, Any]:
    """Returns the catalogue's part of the manifest."""
    return snapshot.metadata.get("catalogue", {})


def last_change(snapshot: Snapshot) -> int:
    return read_state(snapshot).get("change", 0)


_TABLES = (COLLECTIONS, REPLICAS, LOCATIONS, HOLDINGS)


def indexed_sites(snapshot: Snapshot) -> dict[str, dict[str, Any]]:
    """Returns the sites of the location index, each with its `url`, and when it was `heard` and `expires`."""
    return read_state(snapshot).get("sites", {})


def is_expired(site: dict[str, Any]) -> bool:
    return datetime.fromisoformat(site["expires"]) <= clock.now()


def _hide(column: str, is_private: str) -> str:
    """Returns SQL that replaces a private name by a digest, so that rows stay apart and a federation can match them."""
    return f"if({is_private}, '{HIDDEN} ' || left(md5({column}), 12), {column}) AS {column}"


# A path or a file's name can name its owner, and a Rucio scope is often an account.
_HIDDEN_NAME = _hide("collection", r"regexp_matches(collection, '(?i)[/\\:@]|^user\.|\.root$')")
_HIDDEN_STREAM = _hide("stream", r"starts_with(collection, stream || ':') OR regexp_matches(stream, '^user\.|^/|@')")


def with_tables(snapshot: Snapshot, query: str | Sql, /, hide_paths: bool = False, **values: Any) -> Sql:
    """Lets a query name `collections`, `replicas`, `locations` and `holdings`, without their removed rows, and:

    - `copies`: the replicas, except that a site in the location index speaks for itself;
    - `held`: the holdings, without the sites that have gone silent, which are `$silent`.
    """
    sites = indexed_sites(snapshot)
    silent = sorted(name for name, site in sites.items() if is_expired(site))
    tables = {table.name: f"FROM (${table.name}) WHERE NOT removed" for table in _TABLES}
    for table in _TABLES if hide_paths else ():
        hidden = f"{_HIDDEN_NAME}, {_HIDDEN_STREAM}" if "stream" in table.values else _HIDDEN_NAME
        tables[table.name] = f"SELECT * REPLACE ({hidden}) {tables[table.name]}"
    tables["copies"] = "SELECT * EXCLUDE (own) FROM replicas"
    if sites:
        tables["copies"] += " WHERE site NOT IN $indexed UNION ALL BY NAME FROM locations"
    tables["held"] = "FROM holdings"
    if silent:
        heard = "list_filter(string_split(sites, ','), lambda site: site NOT IN $silent::VARCHAR[])"
        tables["held"] = f"SELECT * REPLACE (array_to_string({heard}, ',') AS sites) FROM holdings"
    # Inlined wherever they are used, so that a filter on the name reaches the files' statistics.
    named = ", ".join(f"{name} AS NOT MATERIALIZED ({rows})" for name, rows in tables.items())
    parts = {table.name: table.rows(snapshot) for table in _TABLES}
    whole = Sql(f"WITH {named} FROM ($query)", query=Sql(query, **values), **parts)
    return Sql(whole, indexed=sorted(sites), silent=silent)


def read_rows(snapshot: Snapshot, query: str | Sql, /, **values: Any) -> list[tuple[Any, ...]]:
    return db.rows(with_tables(snapshot, query, **values))


def site_spellings(snapshot: Snapshot) -> dict[str, str]:
    """Returns the catalogue's spelling of each site, by its name in lower case."""
    sites = [site for (site,) in read_rows(snapshot, "SELECT DISTINCT site FROM replicas")]
    return {site.lower(): site for site in (*sites, *indexed_sites(snapshot))}


class CatalogueUpdate:
    """A writer's changes to the catalogue. Get one from `updating`, which keeps the holdings in step."""

    def __init__(self, transaction: Transaction, mark: str | None) -> None:
        self.transaction, self.mark = transaction, mark
        self._before = last_change(transaction)
        self._sites: list[str] = []

    def upsert(self, table: KeyedTable, rows: str | Sql, /, blank_keeps: bool = False, **values: Any) -> int:
        """Calls `KeyedTable.upsert` with a query that may read the catalogue's tables, and journals its rows."""
        given = with_tables(self.transaction, rows, **values)
        return table.upsert(self.transaction, self.record(table, given, not blank_keeps), blank_keeps)

    def record(self, table: KeyedTable, rows: Sql, is_whole: bool) -> Sql:
        """Adds rows to the table's journal, if it keeps one. Returns a query of the same rows."""
        if table not in (COLLECTIONS, REPLICAS) or not (self.mark or table.journal.exists(self.transaction)):
            return rows
        if not table.journal.exists(self.transaction):
            stored = Sql("FROM ($rows) WHERE NOT removed", rows=table.rows(self.transaction))
            table.journal.append(self.transaction, table.as_journal_rows(stored, True), None)
        return table.journal.append(self.transaction, table.as_journal_rows(rows, is_whole), self.mark) or rows

    def erase(self, table: KeyedTable, keys: str | Sql, /, **values: Any) -> int:
        """Removes the rows whose keys a query gives, and returns how many there were."""
        return self.upsert(table, table.tombstones(Sql(keys, **values)))

    def touch_site(self, site: str) -> None:
        """Has a site's holdings recomputed, as when it joins or leaves the location index."""
        self._sites.append(site)

    def finish(self) -> None:
        """Recomputes the holdings of every collection that the update touched."""
        if last_change(self.transaction) == self._before and not self._sites:
            return
        touched = [
            Sql("SELECT collection FROM ($rows) WHERE change > $since", rows=rows, since=self._before)
            for rows in (table.rows(self.transaction) for table in (COLLECTIONS, REPLICAS, LOCATIONS))
        ]
        if self._sites:
            touched.append(Sql("SELECT collection FROM replicas WHERE site IN $sites", sites=self._sites))
        holdings = f"""
            WITH touched AS ($touched), holders AS (
                SELECT collection, array_to_string(list_sort(list(site) FILTER ({ON_DISK})), ',') AS sites
                FROM copies SEMI JOIN touched USING (collection) GROUP BY collection
            )
            SELECT collection, {", ".join(METADATA)}, coalesce(sites, '') AS sites,
                   collections.collection IS NULL AND holders.collection IS NULL AS removed
            FROM touched LEFT JOIN collections USING (collection) LEFT JOIN holders USING (collection)"""
        self.upsert(HOLDINGS, holdings, touched=Sql.join("UNION", touched))


@contextmanager
def updating(transaction: Transaction, mark: str | None = None) -> Iterator[CatalogueUpdate]:
    """Gives an update, and recomputes the holdings when the block ends. `mark` is that of a load's rows."""
    update = CatalogueUpdate(transaction, mark)
    yield update
    update.finish()
