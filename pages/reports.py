"""Reports. `assets/report.js` puts the HTML that the stores receive into the three parts."""

from dash import dcc, html

from components.controls import csv_link, select, transfer_filter_bar
from components.page import aria, frame, icon
from components.report import EXPORTS, SPLITS, STEP_CHOICES
from components.report_tables import METRICS


def layout() -> html.Div:
    trend = [
        select("show", "Show", METRICS, show_label=True),
        select("split", "for each", SPLITS, show_label=True),
    ]
    return frame(
        "reports",
        "Reports",
        transfer_filter_bar(),
        *(html.Div(id=f"report-{part}", className="report") for part in ("top", "failures")),
        html.Div(trend, className="actions report-choices"),
        html.Div(id="report-details", className="report"),
        *(dcc.Store(id=f"report-{name}") for name in ("rendered", "request", "explained")),
        actions=[
            html.Div(id="report-periods", role="group", **aria(label="Period")),
            select("step", "By", STEP_CHOICES, show_label=True),
            html.Button([icon("printer"), "Print"], id="report-print", className="button quiet"),
            *(csv_link(f"report-{format}", label) for format, label in EXPORTS.items()),
        ],
    )
