"""What incidents have to do with the traffic under a filter: each one's share of its failures, or of its silence."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.clock import DAY, Window
from ..query.session import Session
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers
from .cells import ENDS
from .incident import Incident

EITHER_END = {"endpoint": ("src_endpoint", "dst_endpoint"), "rse": ("src_rse", "dst_rse"), "site": ENDS}
_BEFORE_SILENCE = 7 * DAY.width  # Traffic that comes more seldom is not missed.


def share_failures(
    session: Session, query: TransferFilter, incidents: Sequence[Incident], window: Window
) -> dict[str, int]:
    """Counts the query's failures that each incident explains, by its id. One whose traffic has none gets no entry.

    A failure in the traffic of several goes to the one with the highest failure rate, which would have been enough
    to cause it. No filter selects failing files, so they first take their estimate in `failed_here` from all that their
    site sends, and at the end whatever is left of that.
    """
    ranked = sorted(
        incidents, key=lambda one: (one.kind == "files", -one.failed / max(one.failed + one.succeeded, 1), one.id)
    )
    spans = [incident.span.clip(window) for incident in ranked]
    periods = {}  # the incidents of each time in which none begins or ends
    for start, end in pairwise(sorted({time for span in spans for time in (span.start, span.end)})):
        if active := [one for one, span in zip(ranked, spans, strict=True) if span.start <= start < span.end]:
            periods[Window(start, end)] = active
    results = session.query_many(
        query.convert_to(Transfers, names="", by=_list_labels(active)).within(period)
        for period, active in periods.items()
    )
    shares: dict[str, float] = defaultdict(float)
    for (period, active), result in zip(periods.items(), results, strict=True):
        rows = result.rows.filter(pc.field("failed") > 0)
        unexplained = rows["failed"].to_numpy().astype(float)
        files = [one for one in active if one.kind == "files"]
        turns = [(one, one.failed_here * (period.length / one.span.clip(window).length)) for one in files]
        for incident, limit in [*turns, *((one, np.inf) for one in active)]:
            if (is_own := _match(rows, incident)).any():
                left = unexplained[is_own].sum()
                taken = min(limit, left)
                shares[incident.id] += taken
                unexplained[is_own] *= 1 - taken / left if left else 0
    return {id: round(share) for id, share in shares.items()}


def find_unrelated_silences(session: Session, query: TransferFilter, silences: Sequence[Incident]) -> set[str]:
    """Returns the ids of the silences whose subject had none of the query's traffic before it fell silent."""
    results = session.query_many(
        query.convert_to(Transfers, names="", by=_list_labels([one])).within(
            Window(DAY.floor(one.since - max(_BEFORE_SILENCE, one.span.length)), one.since)
        )
        for one in silences
    )
    return {one.id for one, result in zip(silences, results, strict=True) if not _match(result.rows, one).any()}


def _list_labels(incidents: Sequence[Incident]) -> tuple[str, ...]:
    """Lists the dimensions that tell the incidents' traffic from the rest."""
    names = {name for incident in incidents for name in incident.filters()}
    return tuple(sorted({label for name in names for label in EITHER_END.get(name, (name,))}))


def _match(rows: pa.Table, incident: Incident) -> np.ndarray:
    """Marks the rows that are of an incident's traffic."""
    is_own = np.ones(rows.num_rows, bool)
    for name, (value,) in incident.filters().items():
        labels = (pc.utf8_lower(rows[label].cast(pa.string())) for label in EITHER_END.get(name, (name,)))
        is_own &= np.any([pc.equal(label, value.lower()).to_numpy() for label in labels], axis=0)
    return is_own
