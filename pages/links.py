"""The matrix as a table, for sorting, for the keyboard, and for the links that it folds away."""

from dash import html

from components.controls import csv_link, select, transfer_filter_bar
from components.listings import LINK_COLUMNS
from components.matrix import LEVELS
from components.page import frame, panel
from components.tables import REST_OF_SCREEN, table


def layout() -> html.Div:
    actions = [
        select("columns", "From", LEVELS, True),
        select("rows", "To", LEVELS, True),
        csv_link("links-csv"),
    ]
    listing = table("links-table", LINK_COLUMNS, REST_OF_SCREEN)
    return frame(
        "links",
        "Links",
        transfer_filter_bar(),
        panel(html.Span(id="links-count"), listing, actions=actions, kind="full"),
    )
