"""Sharing out the failures of some traffic among incidents, so that no failure is explained twice."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.clock import Window
from ..query.session import Session
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers
from .cells import ENDS
from .incident import Incident

EITHER_END = {"endpoint": ("src_endpoint", "dst_endpoint"), "rse": ("src_rse", "dst_rse"), "site": ENDS}


def share_failures(
    session: Session, query: TransferFilter, incidents: Sequence[Incident], window: Window
) -> Counter[str]:
    """Counts the query's failures that each incident explains, by its id. One whose traffic has none gets no entry.

    A failure in the traffic of several goes to the one with the highest failure rate, which would have been enough
    to cause it. Failing files come last, since their filters select all that their site sends.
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
    shares: Counter[str] = Counter()
    for active, result in zip(periods.values(), results, strict=True):
        rows = result.rows.filter(pc.field("failed") > 0)
        unexplained = rows["failed"].to_numpy().copy()
        for incident in active:
            is_own = _match(rows, incident)
            if is_own.any():
                shares[incident.id] += int(unexplained[is_own].sum())
                unexplained[is_own] = 0
    return shares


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
