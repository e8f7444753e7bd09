"""The Overview: tiles, the matrix, and the timelines."""

from dash import html

from components.controls import csv_link, select, transfer_filter_bar
from components.figures import graph
from components.matrix import COLUMNS, METRICS, RATES, ROWS, SIZES
from components.page import frame, icon, panel
from components.timelines import BIN_CHOICES, MEASURES, STACKS, UNIT_CHOICES
from pages import incidents


def layout() -> html.Div:
    matrix = panel(
        "Transfer matrix",
        html.Div(graph("matrix", mode_bar=False), className="matrix-frame", tabIndex=0),
        html.Footer(
            [
                html.Div(id="matrix-legend", className="swatches"),
                html.A([icon("table"), "Table"], id="matrix-table", className="button quiet"),
                csv_link("matrix-csv"),
            ]
        ),
        actions=[
            select("metric", "Cells show", METRICS | RATES),
            select("columns", "Columns", COLUMNS),
            html.Span("×", className="aside"),
            select("rows", "Rows", ROWS),
            select("size", "Names on each axis", SIZES),
        ],
        kind="matrix two-thirds",
    )
    runs = panel(
        ["Pipeline runs", html.Span(id="overview-pie-note", className="aside")],
        graph("overview-pie", mode_bar=False),
        id="overview-pipelines",
        hidden=True,
    )
    return frame(
        "overview",
        "Overview",
        transfer_filter_bar(),
        html.Div(id="tiles", className="tiles"),
        matrix,
        incidents.overview_panel(),
        panel(
            html.Span("Throughput", id="timeline-title"),
            graph("throughput"),
            actions=[
                select("measure", "Timeline shows", MEASURES),
                select("stack", "By", STACKS, show_label=True),
                csv_link("timeline-csv"),
            ],
            kind="full",
        ),
        html.Div(
            [panel("Successes and failures", graph("outcomes")), panel("Active transfers", graph("active")), runs],
            className="across",
        ),
        actions=[select("step", "Bin", BIN_CHOICES), select("units", "Unit of throughput", UNIT_CHOICES)],
    )
