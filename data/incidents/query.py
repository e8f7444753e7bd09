"""The `incidents` resource. It is worked out from other answers, so a federation gives it too."""

import hashlib
from datetime import timedelta
from typing import Any

import pyarrow as pa
from pydantic import Field

from ..core import clock
from ..core.clock import DAY, INSTANT, Window
from ..query.query import ListQuery
from ..query.result import Result
from ..query.session import Session
from ..topology.downtimes import Downtimes
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers
from ..transfers.schema import LABELS
from . import faults
from .detector import MIN_FAILURES
from .incident import Incident
from .notes import attach_notes
from .survey import survey

LONGEST_WINDOW = timedelta(days=400)

_TYPES = {
    **dict.fromkeys(("since", "until", "last_seen", "downtime_ended"), pa.timestamp("us")),
    **dict.fromkeys(("ongoing", "in_downtime", "known"), pa.bool_()),
    **dict.fromkeys(("failed", "failed_here", "succeeded", "expected", "peers_tried", "files"), pa.int64()),
    **dict.fromkeys(("usual", "complement", "slowdown"), pa.float64()),
    **dict.fromkeys(("peers", "endpoints", "former_ids", "site_keys"), pa.list_(pa.string())),
    "history": pa.list_(pa.struct({"time": pa.timestamp("us"), "event": pa.string(), "cause": pa.string()})),
    "earlier": pa.list_(
        pa.struct({"id": pa.string(), "since": pa.timestamp("us"), "until": pa.timestamp("us"), "cause": pa.string()})
    ),
    "errors": pa.list_(pa.struct({"pattern": pa.string(), "count": pa.int64()})),
}
_SCHEMA = pa.schema({name: _TYPES.get(name, pa.string()) for name in Incident.model_fields})


class Incidents(TransferFilter, ListQuery):
    """The fewest causes that explain the window's failures and silences, worst first.

    The whole grid is examined, and filters on places then keep the incidents that touch those places.
    Of a long, busy window only the last hours and the worst ones are examined: `examined` lists them.
    """

    resource = "incidents"
    Row = Incident

    id: str = Field("", max_length=64, description="One incident, whatever the window and the filters.")

    def execute(self, session: Session) -> Result:
        window = self.window(session)
        window = Window(max(window.start, min(window.end, DAY.floor(clock.now())) - LONGEST_WINDOW), window.end)
        grid = TransferFilter(**{name: getattr(self, name) for name in (*LABELS, "names")}).within(window)
        downtimes = Downtimes(names=self.names).within(Window(window.start - 14 * DAY.width, window.end))
        parts, found, silences = session.cached(grid, lambda: survey(session, grid, window))
        everything = [one.model_copy(update={"failed_here": n}) for one, n in self._touching(session, found, window)]
        everything += [one.model_copy() for one in silences if self._concerns(one)]
        declared = session.query(downtimes).records()
        for incident in everything:
            incident.in_downtime = _in_downtime(incident, declared)
            incident.title = f"{incident.name} {incident.trouble}"
            incident.id = hashlib.sha256(f"{incident.subject} {incident.since}".encode()).hexdigest()[:10]
        everything = [incident for incident in everything if self.id in ("", incident.id)]
        attach_notes(session, everything)
        examined = [run.iso() for run in clock.merged([part.window for part in parts])]
        return self.finish(Result(window, as_rows(everything), {"examined": examined}))

    def _places(self) -> dict[str, tuple[str, ...]]:
        return {name: values for name, values in self.filters().items() if name not in LABELS}

    def _touching(self, session: Session, found: list[faults.Found], window: Window) -> list[tuple[Incident, int]]:
        """Each with its failures at the selected places."""
        if not (found and self._places()):
            return [(one.incident, one.incident.failed) for one in found]
        rows = session.query(self.convert_to(Transfers, by=("src", "dst")).within(window)).rows
        links = set(zip(rows["src"].to_pylist(), rows["dst"].to_pylist(), strict=True))
        shares = [sum(failed for link, failed in one.links.items() if link in links) for one in found]
        # A few failures could be background; but on one quiet link they are all that there is.
        least = min(MIN_FAILURES, max(sum(rows["failed"].to_pylist()) // 2, 1))
        return [(one.incident, share) for one, share in zip(found, shares, strict=True) if share >= least]

    def _concerns(self, incident: Incident) -> bool:
        sites = [*self.site, *self.src, *self.dst]
        return not (incident.site and self._places()) or any(map(incident.involves, sites))


def incidents(result: Result) -> list[Incident]:
    return [Incident(**row) for row in result.records()]


def as_rows(found: list[Incident]) -> pa.Table:
    return pa.Table.from_pylist([incident.model_dump() for incident in sorted(found, key=Incident.rank)], _SCHEMA)


def _in_downtime(incident: Incident, declared: list[dict[str, Any]]) -> bool:
    """A downtime excuses one that goes on if it covers its latest sign; one that is over, if it covers half."""
    own = clock.merged(sorted(Window(row["start"], row["end"]) for row in declared if incident.involves(row["site"])))
    if incident.until is None:
        latest = incident.last_seen - INSTANT
        return any(downtime.start <= latest < downtime.end for downtime in own)
    span = Window(incident.since, incident.until)
    covered = [downtime.clip(span).length for downtime in own if downtime.overlaps(span)]
    return sum(covered, timedelta()) >= span.length / 2
