"""The catalogue's tables. Each is a large base sorted by name and a small file of recent changes, which wins.

Every row carries `change`, a number that no other row has and that only grows, and a row that is removed
stays as a marker. So "what changed since N" is a filter, whatever was removed and inserted again meanwhile.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core import clock
from ..store import Snapshot, Store, Transaction, db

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
COPY = dict.fromkeys(("status", "pfn", "filesystem", "backup_tcl"), _TEXT)
# A look-up unpacks one row group, so these are an eighth of DuckDB's usual size.
_WRITING = "ROW_GROUP_SIZE 16384"
_MAX_RECENT_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Keyed:
    name: str
    key: tuple[str, ...]
    values: dict[str, str]  # the other columns, and their types

    @property
    def types(self) -> dict[str, str]:
        return {**dict.fromkeys(self.key, _TEXT), **self.values, "removed": "BOOLEAN", "change": _COUNT}

    @property
    def keys(self) -> str:
        return ", ".join(self.key)

    def files(self, snapshot: Snapshot) -> dict[str, Any]:
        """The values that `rows` needs bound."""
        return {
            f"{self.name}_{part}": [snapshot.path(file) for file in snapshot.partition(self.name, part)]
            for part in ("base", "recent")
        }

    def no_rows(self) -> str:
        return f"SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in self.types.items())} WHERE false"

    def rows(self, snapshot: Snapshot) -> str:
        """SQL for the newest row of each key, removed or not."""
        if not snapshot.partition(self.name, "base"):
            return self.no_rows()
        base, recent = (f"FROM {db.parquet(f'{self.name}_{part}')}" for part in ("base", "recent"))
        return self._overlaid(base, recent) if snapshot.partition(self.name, "recent") else base

    def upsert(self, transaction: Transaction, sql: str, /, blank_keeps: bool = False, **values: Any) -> int:
        """Writes and counts the rows that differ. `sql` gives each key once, with its values and `removed`."""
        with Store(transaction.root).scratch() as scratch:
            path = scratch / "changed.parquet"
            count = db.write(self._differing(transaction, sql, blank_keeps), path, **values | self.files(transaction))
            if count:
                self._add(transaction, path, count)
        return count

    def _differing(self, snapshot: Snapshot, sql: str, blank_keeps: bool) -> str:
        new = {name: f"new.{name}::{kind}" for name, kind in self.values.items()}
        if blank_keeps:
            new = {name: f"coalesce({value}, old.{name})" for name, value in new.items()}
        columns = (f"CASE WHEN NOT new.removed THEN {value} END AS {name}" for name, value in new.items())
        differs = " OR ".join(f"{value} IS DISTINCT FROM old.{name}" for name, value in new.items())
        return f"""
            WITH new AS ({sql}), old AS (FROM ({self.rows(snapshot)}) WHERE NOT removed)
            SELECT {self.keys}, {", ".join(columns)}, new.removed
            FROM new LEFT JOIN old USING ({self.keys})
            WHERE CASE WHEN old.change IS NULL THEN NOT new.removed ELSE new.removed OR {differs} END
            ORDER BY {self.keys}"""

    def _add(self, transaction: Transaction, changed: Path, count: int) -> None:
        # Numbers start from the clock, so a store that is restored from a backup does not use any twice.
        before = max(last_change(transaction), int(clock.now().timestamp() * 1e6))
        state(transaction)["change"] = before + count
        rows = """
            SELECT * EXCLUDE (file_row_number), ($before + 1 + file_row_number)::BIGINT AS change
            FROM read_parquet($changed, hive_partitioning = false, file_row_number = true)"""
        base, recent = (transaction.partition(self.name, part) for part in ("base", "recent"))
        is_small = base and count + sum(file.rows for file in recent) <= min(_MAX_RECENT_ROWS, base[0].rows)
        if recent if is_small else base:
            older = f"FROM {db.parquet(f'{self.name}_recent')}" if is_small else self.rows(transaction)
            rows = f"FROM ({self._overlaid(older, rows)}) ORDER BY {self.keys}"
        target, part = changed.with_name("table.parquet"), "recent" if is_small else "base"
        db.write(rows, target, _WRITING, before=before, changed=changed, **self.files(transaction))
        transaction.put(self.name, "recent", ())
        transaction.put(self.name, part, [transaction.adopt(self.name, part, target)])

    def _overlaid(self, older: str, newer: str) -> str:
        return f"""
            SELECT older.* FROM ({older}) AS older ANTI JOIN ({newer}) AS newer USING ({self.keys})
            UNION ALL FROM ({newer})"""


# `own` is false for what a mirror brought.
COLLECTIONS = Keyed("collections", ("collection",), {**METADATA, "own": "BOOLEAN"})
REPLICAS = Keyed("replicas", ("collection", "site"), {**COPY, "own": "BOOLEAN"})
# The location index: what other sites last said that they have. It keeps no physical names.
LOCATIONS = Keyed("locations", ("collection", "site"), {"status": _TEXT, "filesystem": _TEXT})
# Derived from those three, so that most questions need no join. `sites` have it on disk: sorted, with commas.
HOLDINGS = Keyed("holdings", ("collection",), {**METADATA, "sites": _TEXT})


def state(transaction: Transaction) -> dict[str, Any]:
    """What the catalogue keeps in the manifest: its last change, and how far it has followed other stores."""
    return transaction.metadata.setdefault("catalogue", {})


def published_state(snapshot: Snapshot) -> Mapping[str, Any]:
    """`state`, for reading."""
    return snapshot.metadata.get("catalogue", {})


def last_change(snapshot: Snapshot) -> int:
    return published_state(snapshot).get("change", 0)
