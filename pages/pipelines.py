"""Every pipeline run, across instances and namespaces."""

from dash import html

from components.controls import csv_link, filter_bar, select
from components.figures import graph
from components.page import aria, frame, panel
from components.pipelines.panels import TROUBLE_TITLES
from components.pipelines.tables import RUN_COLUMNS, height, pipeline_table
from components.tables import table
from data.pipelines.runs import RunFilter

_FILTERS = {name: title for name, title in RunFilter.FILTERS.items() if name != "cluster"}
_COUNTED = {"false": "Runs that overlap the window", "true": "Runs that ended in it"}
_SORTS = {"newest": "Newest first", "oldest": "Oldest first", "longest": "Longest first"}
_STATES = {"all": "All pipelines", **TROUBLE_TITLES, "idle": "No run in the window"}
_ORDERS = {
    "trouble": "Trouble first",
    "failed": "Most failures first",
    "runs": "Most runs first",
    "duration": "Longest first",
    "name": "By name",
}


def layout() -> html.Div:
    pies = [
        panel(f"By {name}", graph(f"runs-by-{name}", "165px", mode_bar=False), kind="third")
        for name in ("status", "cluster", "instance")
    ]
    troubles = [
        panel(title, html.Div(id=f"pipelines-{name}", className="troubles"), kind="third")
        for name, title in TROUBLE_TITLES.items()
    ]
    runs = panel(
        "Runs",
        table("runs-table", RUN_COLUMNS, height(0)),
        actions=[html.Div(id="runs-pager", className="pager"), select("sort", "Order", _SORTS), csv_link("runs-csv")],
    )
    pipelines = panel(
        "Pipelines",
        pipeline_table("pipelines-table"),
        actions=[
            html.Div(id="pipelines-pager", className="pager"),
            select("state", "Show", _STATES),
            select("order", "Order", _ORDERS),
            csv_link("pipelines-csv"),
        ],
        kind="pipeline-list",
    )
    return frame(
        "pipelines",
        "Pipelines",
        filter_bar(_FILTERS, {}),
        html.Div(id="run-tiles", className="tiles"),
        *pies,
        *troubles,
        html.Div(
            panel("Duration of the runs that succeeded", graph("run-durations", "200px")), id="run-trend", hidden=True
        ),
        runs,
        panel("Runs over time", graph("runs-over-time", "200px"), actions=[csv_link("run-counts-csv")]),
        pipelines,
        html.Aside(id="run", **aria(label="One run", live="polite")),
        actions=[select("ended", "Which runs count", _COUNTED)],
    )
