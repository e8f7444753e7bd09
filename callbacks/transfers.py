"""What every page about transfers starts from: its filters, its totals, and a notice if it is empty."""

from dataclasses import dataclass
from typing import Any

from dash import html

from callbacks.applicable import applicable
from callbacks.page import Rendered, heading
from components import empty
from components.page import Q, View
from data.query.query import recent
from data.query.result import Result
from data.query.session import Session
from data.transfers.health import freshness
from data.transfers.read import timeline
from data.transfers.read.extent import Extent
from data.transfers.read.filter import LIVE_WINDOW, TransferFilter
from data.transfers.read.transfers import Transfers
from data.transfers.schema import COUNTS


@dataclass(frozen=True)
class PageContext:
    transfer_filter: TransferFilter  # with its window fixed, so that all of a page's queries agree
    totals: Result
    rendered: Rendered

    @property
    def is_empty(self) -> bool:
        return "notice" in self.rendered

    def query(self, view: View, kind: type[Q], **changes: Any) -> Q:
        """Returns the page's filter as another query, with that query's own parameters from the URL."""
        own = {name: value for name, value in view.query(kind) if name not in TransferFilter.model_fields}
        return self.transfer_filter.convert_to(kind, **(own | changes))


def read_filter(session: Session, view: View) -> TransferFilter:
    """Returns the URL's filters with a fixed window, for a panel that needs no heading or totals."""
    transfer_filter = applicable(session, view, TransferFilter).view.query(TransferFilter)
    return transfer_filter.within(transfer_filter.window(session))


def page_context(session: Session, view: View) -> PageContext:
    """Reads the totals for the URL, and renders the page's heading."""
    filters = applicable(session, view, TransferFilter)
    transfer_filter = filters.view.query(TransferFilter)
    totals, extent = session.query_many([transfer_filter.convert_to(Transfers), Extent()])
    if transfer_filter.given_window() is None and totals.window == recent(LIVE_WINDOW):
        transfer_filter = transfer_filter.convert_to(TransferFilter, last="4h")
    rendered = heading(view, transfer_filter, totals.window, filters.ignored)
    rendered["caption"] += [html.Span(note, className="aside") for note in totals.metadata.get("notes", ())]
    [sums] = totals.records()
    if extent.records()[0]["end"] is None:
        rendered["notice"] = empty.no_data(freshness(session))
    elif not any(sums[name] for name in (*COUNTS, "bytes", "active")):
        rendered["notice"] = empty.no_transfers(
            view, transfer_filter, totals.window, timeline.newest_day(session, transfer_filter)
        )
    return PageContext(transfer_filter.within(totals.window), totals, rendered)
