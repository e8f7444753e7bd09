"""Error patterns, ranked."""

from dash import html

from components.controls import csv_link, search, select, transfer_filter_bar
from components.page import frame, panel
from data.transfers.error_classes import SIDES


def layout() -> html.Div:
    actions = [
        html.Div(id="errors-pager", className="pager"),
        search("search", "Search patterns"),
        select("side", "Side", {"any": "All sides"} | {side: side.capitalize() for side in SIDES}),
        csv_link("errors-csv"),
    ]
    listing = panel("Patterns, most frequent first", html.Div(id="errors-table"), actions=actions)
    return frame("errors", "Errors", transfer_filter_bar(), listing)
