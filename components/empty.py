"""Notices that say why a page is empty, and link to where there is data."""

from dash import html

from components.controls import window_label
from components.page import WINDOW, View, notice, without_filters
from data.core import units
from data.core.clock import Window
from data.transfers.health import Freshness
from data.transfers.read.filter import TransferFilter


def no_data(state: Freshness) -> html.Div:
    if state.simulated:
        return notice("Simulating the grid…", "The first transfers will appear here in a few seconds.")
    return notice(
        "This store has no transfers yet",
        [
            "Load FTS messages or a table of aggregated transfers with ",
            html.Code("gridboard ingest PATH"),
            ".",
        ],
        "This page will show them as soon as they are in.",
    )


def no_transfers(view: View, transfer_filter: TransferFilter, window: Window, newest: Window | None) -> html.Div:
    """Explains an empty window. `newest` is the last day on which there are transfers that match the filters."""
    when = window_label(transfer_filter, window)
    when = f"in the {when.lower()}" if when.startswith("Last") else f"for {when}"
    filters = transfer_filter.filters()
    ways = without_filters(view, filters)
    if newest is None:
        return notice(f"No transfers {when}", "No transfer in the store matches these filters.", *ways)
    day = f"{newest.start:%Y-%m-%d}"
    there = html.A(units.date(newest.start), href=view.link(**dict(zip(WINDOW, (day, day), strict=False))))
    sentence = ["The newest matching data is from " if filters else "The newest data is from ", there, "."]
    return notice(f"No transfers {when}", sentence, *ways)
