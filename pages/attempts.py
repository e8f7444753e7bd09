"""Single attempts: the rows behind every figure."""

from dash import html

from components.controls import csv_link, search, select, transfer_filter_bar
from components.listings import ATTEMPT_TABLES, attempt_columns
from components.page import frame, panel
from components.tables import REST_OF_SCREEN, table

_OUTCOMES = {"any": "All outcomes", "failed": "Failed", "succeeded": "Succeeded", "aborted": "Aborted"}


def layout() -> html.Div:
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
