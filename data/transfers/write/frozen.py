"""Days whose raw records were pruned. Their finest rollups can no longer be recomputed, so they never change."""

import uuid
from datetime import datetime
from pathlib import Path
from typing import Any

from ...core import clock
from ...core.clock import DAY, Window, merged
from ...store import Snapshot, Transaction, db
from ..schema import RAW

_REASON = "its time touches a day whose raw records were pruned, and whose figures are therefore frozen"


def runs(snapshot: Snapshot) -> list[Window]:
    return [Window(*map(datetime.fromisoformat, run)) for run in snapshot.metadata.get("frozen", [])]


def freeze(transaction: Transaction, spans: list[Window]) -> None:
    days = merged(sorted([*runs(transaction), *map(DAY.widen, spans)]))
    transaction.metadata["frozen"] = [[clock.iso(run.start), clock.iso(run.end)] for run in days]


def touch_sql(snapshot: Snapshot, values: dict[str, Any]) -> str:
    """Whether a raw record's span touches a frozen day. Adds what it binds to `values`."""
    cases = ["false"]
    for number, run in enumerate(runs(snapshot)):
        values |= {f"frozen_{number}": run.start, f"thawed_{number}": run.end}
        cases.append(f'"end" >= $frozen_{number} AND coalesce(start, "end") < $thawed_{number}')
    return f"({' OR '.join(cases)})"


def sift(snapshot: Snapshot, day: str, staged: Path) -> tuple[list[Path], list[Path]]:
    """Staged records as the files that may be loaded, and those of new records that must be set aside."""
    if not runs(snapshot):
        return [staged], []
    values: dict[str, Any] = {"path": staged, "old": snapshot.partition_paths(RAW, day)}
    rows, touches = db.parquet("path"), touch_sql(snapshot, values)
    if not db.rows(f"SELECT 1 FROM {rows} WHERE {touches} LIMIT 1", **values):
        return [staged], []
    good, refused = (staged.with_name(uuid.uuid4().hex) for _ in range(2))
    unknown = f'ANTI JOIN {db.parquet("old")} AS old USING (id, "end")' if values["old"] else ""
    db.write(
        f"""SELECT source, '{_REASON}' AS reason,
                   to_json(struct_pack(*COLUMNS(* EXCLUDE (source, loads))))::VARCHAR AS text
            FROM (FROM {rows} WHERE {touches}) AS new {unknown}""",
        refused,
        **values,
    )
    return [good] if db.write(f"FROM {rows} WHERE NOT {touches}", good, **values) else [], [refused]
