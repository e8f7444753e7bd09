"""The tables that hold pipeline runs, and the encoding of a run's state."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from ..core.sql import Sql
from ..store import db
from ..topology.sites import UNKNOWN

RUNS = "runs"  # one row a run: a partition for each day on which runs ended, and OPEN
OPEN = "open"
FRAGMENTS = "run_fragments"  # like RUNS, for those of which only a cause or an ordinary log line has arrived
DAYS = "run_days"  # the sums of each day's partition of RUNS
LATEST = "pipelines"  # one row a pipeline, with its latest finished runs
REGISTRY = "pipeline_registry"
DISCOVERED = "pipelines_discovered"  # a partition for each instance that is polled

LABELS = ("project", "instance", "namespace", "pipeline")
KEY = ", ".join(LABELS)
AMBIGUOUS = "ambiguous"
UNPLACED = f"('{UNKNOWN}', '{AMBIGUOUS}')"  # SQL for the instances that name none
SINGLE_RUN = "(single-run)"
UUID = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

_LABELS = dict.fromkeys(LABELS, "VARCHAR")
_RUN = {
    "id": "UBIGINT",
    **_LABELS,
    "run_id": "VARCHAR",
    "status": "VARCHAR",
    "start": "TIMESTAMP",
    "end": "TIMESTAMP",
    "until": "TIMESTAMP",  # the end, or the start of a finished run whose end nobody gave; null while it is open
    "duration": "DOUBLE",
    "cluster_group": "VARCHAR",
    # The rest is what the reports said, kept so that a later one can be merged in. See `merging`.
    **dict.fromkeys(("own_instance", "given_instance", "cluster", "region"), "VARCHAR"),
    "streaming": "BOOLEAN",
    **dict.fromkeys(("minted", "requested", "began", "running", "first_seen", "last_seen"), "TIMESTAMP"),
    "state": "BIGINT",
    "why": "STRUCT(weight BIGINT, text VARCHAR)",
}
COLUMNS = {
    RUNS: _RUN,
    LATEST: {
        **_LABELS,
        "streaming": "BOOLEAN",
        "recent": "STRUCT(until TIMESTAMP, id UBIGINT, status VARCHAR, start TIMESTAMP, duration DOUBLE)[]",
        "cause": "VARCHAR",
        "usual": "DOUBLE",
    },
    REGISTRY: {**_LABELS, "since": "TIMESTAMP", "dated": "BOOLEAN"},
    DISCOVERED: _LABELS,
}
RUN_COLUMNS = ", ".join(f'"{name}"' for name in _RUN)
CAUSE = "CASE WHEN status IN ('FAILED', 'REJECTED') THEN why.text END"


def scan(table: str, paths: Sequence[Any]) -> Sql:
    """Returns a table's files as a relation to select from. With no files, it still has the table's columns."""
    if paths:
        return Sql(db.parquet("paths"), paths=paths)
    columns = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in COLUMNS[table].items())
    return Sql(f"(SELECT {columns} WHERE false)")


Status = Literal["PENDING", "STARTED", "RUNNING", "SUSPENDED", "SUCCEEDED", "REJECTED", "KILLED", "FAILED"]
STATUSES: tuple[Status, ...] = get_args(Status)
EXECUTING, FINAL = STATUSES[:4], STATUSES[4:]

# The weight of a final status: it has no end time, is inferred from an error line, is stated by a lifecycle line or a
# table, or is CDAP's own record. Open ones weigh 1 to 3: a run can be suspended and go on, but not start again.
UNDATED, INFERRED, STATED, RECORDED = 4, 5, 6, 7

_SYNONYMS = {
    "PENDING": ("queued", "scheduled", "provisioning", "waiting", "upforreschedule", "deferred"),
    "STARTED": ("starting",),
    "RUNNING": ("stopping", "resuming", "executing", "inprogress", "upforretry", "restarting"),
    "SUSPENDED": ("paused",),
    "SUCCEEDED": ("completed", "complete", "success", "successful", "ok"),
    "REJECTED": (),
    "KILLED": ("stopped", "cancelled", "canceled", "aborted"),
    "FAILED": ("failure", "error", "crashed", "upstreamfailed"),
}
_STATUS_LIST = f"{list(STATUSES)}"


def parse_status(text: str) -> str:
    """Returns SQL for the status that a scheduler's word stands for, or NULL."""
    cases = " ".join(
        f"WHEN '{word}' THEN '{status}'" for status, words in _SYNONYMS.items() for word in (status.lower(), *words)
    )
    return f"CASE translate(lower({text}), ' _-', '') {cases} END"


def is_final(status: str) -> str:
    return f"{status} IN {FINAL}"


def encode_state(status: str, time: str, weight: str | int) -> str:
    """Returns SQL that packs a status into one number, such that the greatest reported is the true one.

    From the top, its bits hold the report's weight, its time and the status. So the order in which reports arrive
    plays no part, and a final status beats any open one.
    """
    place = f"list_position({_STATUS_LIST}, {status})"
    level = f"CASE WHEN {is_final(status)} THEN {weight} ELSE least({place}, 3) END"
    return f"(({level})::BIGINT << 52) + (epoch_ms({time}) << 3) + {place} - 1"


STATE_STATUS = f"{_STATUS_LIST}[(state & 7) + 1]"
STATE_WEIGHT = "(state >> 52)"
STATE_END = f"CASE WHEN {STATE_WEIGHT} > {UNDATED} THEN epoch_ms((state & ((1::BIGINT << 52) - 1)) >> 3) END"
