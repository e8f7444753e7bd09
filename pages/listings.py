"""The pages that are one table: links (the matrix, with nothing added into "Other"), single attempts, and errors."""

from dash import html

from components.controls import csv_link, search, select, transfer_filter_bar
from components.listings import ATTEMPT_TABLES, attempt_columns, link_columns
from components.matrix import COLUMNS, ROWS
from components.page import frame, panel
from components.tables import REST_OF_SCREEN, table
from data.transfers.error_classes import SIDES


def links_layout() -> html.Div:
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


_OUTCOMES = {"any": "All outcomes", "failed": "Failed", "succeeded": "Succeeded", "aborted": "Aborted"}


def attempts_layout() -> html.Div:
    actions = [
        html.Div(id="attempts-pager", className="pager"),
        search("search", "File name, job id or error text"),
        select("outcome", "Outcome", _OUTCOMES),
        select("table", "Columns", ATTEMPT_TABLES),
        csv_link("attempts-csv"),
    ]
    listing = table("attempts-table", attempt_columns("summary"), REST_OF_SCREEN)
    return frame(
        "attempts",
        "Attempts",
        transfer_filter_bar(),
        panel("Newest first", listing, actions=actions, kind="full"),
    )


def errors_layout() -> html.Div:
    actions = [
        html.Div(id="errors-pager", className="pager"),
        search("search", "Search patterns"),
        select("side", "Side", {"any": "All sides"} | {side: side.capitalize() for side in SIDES}),
        csv_link("errors-csv"),
    ]
    listing = panel("Patterns, most frequent first", html.Div(id="errors-table"), actions=actions)
    return frame("errors", "Errors", transfer_filter_bar(), listing)
