"""How every page about transfers begins: its selection, its totals, and why it may be empty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dash import html

from callbacks.applicable import applicable
from callbacks.drawing import Drawn, heading
from components import empty
from components.page import Q, View
from data.core.clock import Window
from data.query.query import Query, recent
from data.query.result import Result
from data.query.source import Source
from data.transfers.health import freshness
from data.transfers.read import timeline
from data.transfers.read.extent import Extent
from data.transfers.read.filter import LIVE_WINDOW, TransferFilter
from data.transfers.read.transfers import Transfers
from data.transfers.schema import COUNTS


@dataclass(frozen=True)
class Opening:
    selection: TransferFilter  # with its window fixed, so that all of a page's queries agree
    totals: Result
    drawn: Drawn

    @property
    def is_empty(self) -> bool:
        return "notice" in self.drawn

    def query(self, view: View, kind: type[Q], **changes: Any) -> Q:
        """The selection as another query, with that query's own parameters from the URL."""
        own = {name: value for name, value in view.query(kind) if name not in TransferFilter.model_fields}
        return self.selection.convert_to(kind, **(own | changes))


def selected(source: Source, view: View) -> TransferFilter:
    """For a part of a page that is drawn by itself."""
    selection = applicable(source, view, TransferFilter).view.query(TransferFilter)
    return selection.within(selection.window(source))


def opening(
    source: Source, view: View, later: Callable[[TransferFilter, Window], list[Query]] | None = None
) -> Opening:
    """`later` lists what the page will ask next, so that a federation can start on it now."""
    source.expect(Extent())
    filters = applicable(source, view, TransferFilter)
    selection = filters.view.query(TransferFilter)
    if later:
        window = selection.window(source)
        source.expect(*later(selection.within(window), window))
    totals = source.query(selection.convert_to(Transfers))
    if selection.given_window() is None and totals.window == recent(LIVE_WINDOW):
        selection = selection.convert_to(TransferFilter, last="4h")
    drawn = heading(view, selection, totals.window, filters.ignored)
    drawn["caption"] += [html.Span(note, className="aside") for note in totals.metadata.get("notes", ())]
    [sums] = totals.records()
    if source.query(Extent()).records()[0]["end"] is None:
        drawn["notice"] = empty.no_data(freshness(source))
    elif not any(sums[name] for name in (*COUNTS, "bytes", "active")):
        drawn["notice"] = empty.no_transfers(view, selection, totals.window, timeline.newest_day(source, selection))
    return Opening(selection.within(totals.window), totals, drawn)
