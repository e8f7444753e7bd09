"""Days whose records were pruned. Their finest rollups can no longer be computed again, so they never change.

A record that outlives such a day is *fixed* if its span touches the day, or if it is the twin of one that does. It
can be neither withdrawn nor matched anew.
"""

import uuid
from datetime import datetime
from pathlib import Path

from ...core import clock
from ...core.clock import ALL_TIME, DAY, Window, merged
from ...core.sql import Sql
from ...rollup.fields import scan
from ...rollup.spec import partition_name
from ...store import Snapshot, Transaction, db
from ..schema import RAW, RECORD, SPAN

# All that is left of each pruned record, so that it is known if it comes again. On a busy day it takes 2 bytes.
FINGERPRINTS = "transfers/fingerprints"
FINGERPRINT = "(id >> 32)::BIGINT"
FIXED_TWINS = "transfers/fixed_twins"  # their `id` and `end`
_FINGERPRINTED_FROM = "fingerprinted_from"  # the key of the manifest's metadata that has the first such day
_REASON = "its time touches a day whose raw records were pruned, and whose figures are therefore frozen"


def list_spans(snapshot: Snapshot) -> list[Window]:
    """Returns the frozen days, with consecutive ones joined."""
    return [Window(*map(datetime.fromisoformat, span)) for span in snapshot.metadata.get("frozen", [])]


def freeze(transaction: Transaction, spans: list[Window]) -> None:
    """Freezes the days that the spans touch."""
    first = max((span.end for span in list_spans(transaction)), default=ALL_TIME.start)
    transaction.metadata.setdefault(_FINGERPRINTED_FROM, partition_name(DAY, first))
    days = merged(sorted([*list_spans(transaction), *map(DAY.widen, spans)]))
    transaction.metadata["frozen"] = [[clock.iso(span.start), clock.iso(span.end)] for span in days]


def touches_sql(windows: list[Window]) -> Sql:
    """Returns the condition that a record's span touches one of the windows."""
    cases = (Sql(f"{SPAN[1]} >= $start AND {SPAN[0]} < $end", start=span.start, end=span.end) for span in windows)
    return Sql.join("OR", ["false", *cases])


def is_fixed_sql(snapshot: Snapshot) -> Sql:
    """Returns the condition that a record is fixed."""
    touches = touches_sql(list_spans(snapshot))
    if twins := snapshot.paths(FIXED_TWINS):
        return Sql(f"$touches OR id IN (SELECT id FROM {db.parquet('twins')})", touches=touches, twins=twins)
    return touches


def admit(snapshot: Snapshot, day: str, staged: Path) -> tuple[list[Path], list[Path]]:
    """Splits staged records into files that may be loaded, and files of those to reject.

    A record that touches a frozen day is in neither if the store has it, or had it before pruning.
    """
    if not list_spans(snapshot):
        return [staged], []
    records, is_fixed = db.scan([staged]), is_fixed_sql(snapshot)
    fixed = Sql("FROM ($records) WHERE $is_fixed", records=records, is_fixed=is_fixed)
    if not db.rows("SELECT 1 FROM ($fixed) LIMIT 1", fixed=fixed):
        return [staged], []
    if stored := snapshot.partition_paths(RAW, day):
        fixed = Sql('FROM ($new) ANTI JOIN ($old) USING (id, "end")', new=fixed, old=scan(RECORD, stored))
    if pruned := snapshot.partition_paths(FINGERPRINTS, day):
        sql = f"FROM ($new) ANTI JOIN {db.parquet('pruned')} AS old ON old.fingerprint = {FINGERPRINT}"
        fixed = Sql(sql, new=fixed, pruned=pruned)
    elif not stored and day < snapshot.metadata.get(_FINGERPRINTED_FROM, "9999"):
        fixed = Sql("FROM ($new) LIMIT 0", new=fixed)  # Format 1 kept no fingerprints, so these may well be known.
    admitted, refused = (staged.with_name(uuid.uuid4().hex) for _ in range(2))
    text = "to_json(struct_pack(*COLUMNS(* EXCLUDE (source, loads))))::VARCHAR"
    new = db.write(f"SELECT source, $reason AS reason, {text} AS text FROM ($new)", refused, new=fixed, reason=_REASON)
    free = db.write("FROM ($records) WHERE NOT ($is_fixed)", admitted, records=records, is_fixed=is_fixed)
    return [admitted] if free else [], [refused] if new else []
