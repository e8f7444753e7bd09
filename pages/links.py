"""The matrix as a table, for sorting, for the keyboard, and for the links that it adds into "Other"."""

from dash import html

from components.controls import csv_link, select, transfer_filter_bar
from components.listings import link_columns
from components.matrix import COLUMNS, ROWS
from components.page import frame, panel
from components.tables import REST_OF_SCREEN, table


def layout() -> html.Div:
    actions = [
        select("columns", "Columns", COLUMNS),
        html.Span("×", className="aside"),
        select("rows", "Rows", ROWS),
        csv_link("links-csv"),
    ]
    listing = table("links-table", link_columns("src", "dst"), REST_OF_SCREEN)
    return frame(
        "links",
        "Links",
        transfer_filter_bar(),
        panel(html.Span(id="links-count"), listing, actions=actions, kind="full"),
    )
