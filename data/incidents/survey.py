"""The whole grid's faults and silences in a window, which every site's and link's page needs."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from ..core import clock
from ..core.clock import DAY, Window
from ..query.session import Session
from ..topology import sites
from ..transfers.read.filter import TransferFilter
from ..transfers.schema import FULL, PERIODS, RECORD_SUMS
from . import faults, silence, tracing
from .activity import activity
from .faults import Found
from .incident import Incident
from .link_sums import LinkSums
from .stretches import Stretch, stretches

_MAX_TRACED = 10
# Whatever changes the sums of a time replaces a file of one of these.
_TABLES = (RECORD_SUMS.table(FULL, DAY), RECORD_SUMS.head, PERIODS, sites.TABLE)


def survey(session: Session, grid: TransferFilter, window: Window) -> tuple[list[Stretch], list[Found], list[Incident]]:
    parts = stretches(session, grid, window)
    if not parts:
        return [], [], []
    found = sorted(_faults(session, grid, parts), key=lambda one: one.incident.rank())
    for one in [one for one in found if one.may_be_older][:_MAX_TRACED]:
        one.incident.since = tracing.onset(session, grid, one)
    return parts, _without_repeats(found), silence.find(activity(session, grid, window, parts[-1].bin), window)


def _faults(session: Session, grid: TransferFilter, parts: list[Stretch]) -> Iterator[Found]:
    queries = {part: grid.convert_to(LinkSums, bin=part.bin.name).within(part.window) for part in parts}

    def found(own: Sequence[Stretch]) -> list[Found]:
        sums = pa.concat_tables(result.rows for result in session.query_many(queries[part] for part in own))
        return list(faults.find(sums, [cut for part in own for cut in part.bin.cut(part.window)]))

    runs = clock.merged([part.window for part in parts])
    for run in runs:
        own = tuple(part for part in parts if part.window.overlaps(run))
        is_past = run != runs[-1]
        kept = session.cached_from(_TABLES, run, (grid.timeless(), own), partial(found, own)) if is_past else found(own)
        for one in map(Found.copy, kept):
            if one.incident.ongoing and is_past:
                one.incident.until = tracing.ending(session, grid, one, Window(run.end, runs[-1].end))
                one.incident.ongoing = one.incident.until is None
            yield one


def _without_repeats(found: list[Found]) -> list[Found]:
    """A long fault is found in each stretch that it crosses."""
    kept: list[Found] = []
    for one in found:
        same = next((other for other in kept if _is_same(one.incident, other.incident)), None)
        if same:
            whole, part = same.incident, one.incident
            whole.failed, whole.succeeded = whole.failed + part.failed, whole.succeeded + part.succeeded
            whole.since = min(whole.since, part.since)
            whole.until = whole.until and part.until and max(whole.until, part.until)
            whole.last_seen = max(whole.last_seen, part.last_seen)
            same.links.update(one.links)
        else:
            kept.append(one)
    return kept


def _is_same(one: Incident, other: Incident) -> bool:
    spans = [Window(incident.since, incident.until or clock.now()) for incident in (one, other)]
    return (one.subject, one.role) == (other.subject, other.role) and spans[0].overlaps(spans[1])
