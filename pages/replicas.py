"""The replica catalogue: what there is, where it lives, and a job set for it."""

import dash_bootstrap_components as dbc
from dash import html

from components.controls import csv_link, dropdown, option_id, popover, search, select
from components.figures import graph
from components.page import aria, frame, icon, panel
from components.replicas import COLLECTION_COLUMNS
from components.tables import table
from data.replicas.filter import CollectionFilter
from data.replicas.job_files import EXECUTABLE, LANGUAGES

_MAIN, _MORE = ("stream", "site", "period"), ("release", "tag", "quality", "condalias", "kind")
_SITES = {"false": "All that hold the data", "true": "Avoid incidents and downtimes"}


def _box(parameter: str, label: str, placeholder: str) -> html.Label:
    box = dbc.Input(id=option_id(parameter, ""), placeholder=placeholder, debounce=True, value="", size="sm")
    return html.Label([html.Span(label), box], className="select")


def _filter_bar() -> html.Div:
    more = [*(dropdown(name, CollectionFilter.FILTERS[name]) for name in _MORE), _box("run", "Run", "10000-12000")]
    main = [dropdown(name, CollectionFilter.FILTERS[name]) for name in _MAIN]
    parts = [search("q", "Search collections"), *main, popover([icon("sliders"), "More"], more, "more")]
    return html.Div(parts, className="filters replica-filters", role="search")


def _job_set() -> html.Section:
    form = [
        _box("events", "Events", "all"),
        _box("events_per_file", "Events a job", "no limit"),
        select("language", "For", {name: language.title for name, language in LANGUAGES.items()}, True),
        _box("executable", "Executable", EXECUTABLE),
        select("avoid_trouble", "Sites", _SITES, True),
    ]
    return panel(
        "Job set",
        html.Div(form, className="job-form"),
        html.Footer(id="replicas-jobs", **aria(live="polite")),
        kind="full",
    )


def layout() -> html.Div:
    legend = [html.Div(id="replicas-legend", className="swatches"), html.Span(id="replicas-cut", className="aside")]
    matrix = panel(
        ["Completeness ", html.Span("% of each stream's collections on disk", className="aside")],
        html.Div(graph("replicas-matrix", mode_bar=False), className="matrix-frame", tabIndex=0),
        html.Footer([*legend, csv_link("replicas-matrix-csv")]),
        kind="matrix full",
    )
    actions = [html.Div(id="replicas-pager", className="pager"), csv_link("replicas-csv")]
    return frame(
        "replicas",
        "Replicas",
        _filter_bar(),
        html.Div(id="replicas-tiles", className="tiles"),
        panel("Collections", table("replicas-table", COLLECTION_COLUMNS, "340px"), actions=actions, kind="full"),
        html.Section(id="replicas-detail", className="panel full"),
        matrix,
        _job_set(),
    )
