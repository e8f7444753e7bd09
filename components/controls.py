"""Controls that are tied to a URL parameter. `assets/url.js` keeps the two in step."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import urlencode

import dash_bootstrap_components as dbc
from dash import dcc, html

from components.page import WINDOW, View, aria, data, icon
from data.core import units
from data.core.clock import Window
from data.core.settings.sections import ViewSettings
from data.query.query import UNITS, Query
from data.transfers.endpoints import ACCESS
from data.transfers.read.filter import FILTERS, TransferFilter

PRESETS = ("1h", "4h", "12h", "24h", "7d", "30d", "90d", "365d")
_KINDS = {
    "fts": "FTS servers",
    "xrootd": "XRootD federations",
    "eos": "EOS instances",
    "alice": "ALICE",
    "pipelines": "Pipeline instances",
    "unknown": "Other",
}
_MAIN = ("vo", "site", "instance")
_ENDS = {"src": "Source", "dst": "Destination"}


def option_id(parameter: str, default: str) -> dict[str, str]:
    return {"option": parameter, "default": default}


def select(parameter: str, label: str, choices: Mapping[str, str], show_label: bool = False) -> html.Label:
    """Returns a control for one of a few choices. The first is the default, and is left out of the URL."""
    default = next(iter(choices))
    control = dbc.Select(id=option_id(parameter, default), options=options(choices), value=default, size="sm")
    return html.Label(
        [html.Span(label, className="" if show_label else "visually-hidden"), control], className="select"
    )


def search(parameter: str, placeholder: str) -> html.Label:
    """Returns a text box, whose text goes into the URL on Enter or on leaving the box."""
    box = dbc.Input(id=option_id(parameter, ""), type="search", placeholder=placeholder, debounce=True, value="")
    return html.Label([icon("search"), html.Span(placeholder, className="visually-hidden"), box], className="search")


def options(choices: Mapping[str, str]) -> list[Any]:
    return [{"value": value, "label": label} for value, label in choices.items()]


def dropdown(parameter: str, label: str, short_label: str = "", patterns: bool = False) -> html.Div:
    """Returns a control for any number of a filter's values. With `patterns`, it also takes `!value` and `*`."""
    control = dcc.Dropdown(
        id={"filter": parameter},
        multi=True,
        placeholder="All",
        maxHeight=380,
        value=[],
        labels={"search": "Search;  !name excludes,  * is any text" if patterns else "Search"},
    )
    return html.Div(
        [html.Span(short_label or label), control],
        className="filter patterns" if patterns else "filter",
        id=f"filter-{parameter}",
        role="group",
        **aria(label=label),
    )


def popover(summary: Any, content: list[Any], name: str) -> html.Details:
    return html.Details(
        [html.Summary(summary, className="button"), html.Div(content, className="sheet")],
        id=name,
        className="popup",
    )


def window_picker() -> html.Details:
    presets = [html.Button(_last(preset), className="button", **data(last=preset)) for preset in PRESETS]
    fields = [
        html.Label([f"{name.title()} (UTC)", dbc.Input(name=name, type="datetime-local", required=True, size="sm")])
        for name in ("from", "to")
    ]
    form = html.Form([*fields, html.Button("Show this window", className="button primary")], id="window-form")
    summary = [icon("calendar3"), html.Span("Window", id="window-label")]
    return popover(summary, [html.Div(presets, className="presets"), form], "window")


def window_label(query: Query, window: Window) -> str:
    if query.last and not query.end:
        return _last(query.last)
    return units.period(window)


def _last(text: str) -> str:
    count, unit = int(text[:-1]), UNITS[text[-1]]
    return f"Last {unit}" if count == 1 else f"Last {count} {unit}s"


def filter_bar(main: Mapping[str, str], more: Mapping[str, str]) -> html.Div:
    """Returns a bar of these filters, given by name and title. Those in `more` are behind a button."""
    return _bar([dropdown(*item) for item in main.items()], [dropdown(*item) for item in more.items()])


def transfer_filter_bar(main: Sequence[str] = _MAIN) -> html.Div:
    """Returns a bar of every transfer filter. All but `main` are behind a button, grouped by the end they apply to."""
    groups: dict[str, list[html.Div]] = {"Traffic": [], "Source": [], "Destination": [], "Either end": []}
    for name, title in FILTERS.items():
        if name not in main:
            end = _ENDS.get(name.partition("_")[0])
            is_either = name == "site" or f"src_{name}" in FILTERS
            short = (title.removeprefix(end).strip() or "site") if end else title
            control = dropdown(name, title, units.capitalise(short), patterns=True)
            groups[end or ("Either end" if is_either else "Traffic")].append(control)
    more: list[Any] = [html.Section([html.H3(title), *controls]) for title, controls in groups.items() if controls]
    more.append(html.Small(["In any list, type ", html.Kbd("!"), " to exclude, and ", html.Kbd("*"), " for any text."]))
    return _bar([dropdown(name, FILTERS[name], patterns=True) for name in main], more)


def _bar(main: list[Any], more: list[Any]) -> html.Div:
    return html.Div([*main, *([_more(more)] if more else []), window_picker()], className="filters", role="search")


def _more(controls: list[Any]) -> html.Details:
    """Returns the More button. Its controls wait in a store until it is clicked, since they are slow to build."""
    button = html.Summary([icon("sliders"), "More"], id="more-button", className="button")
    sheet, waiting = html.Div(id="more-sheet", className="sheet"), dcc.Store(id="more-controls", data=controls)
    return html.Details([button, sheet, waiting], id="more", className="popup")


def caption(view: View, query: Query, window: Window) -> list[Any]:
    """Returns the window that is really covered, and each filter as a chip that removes it."""
    filters = query.filters()
    chips = [
        chip(query.FILTERS[name], _describe_values(query, values), view.link(**{name: None}))
        for name, values in filters.items()
    ]
    if len(chips) > 1:
        chips.append(html.A("Clear all", href=view.link(**dict.fromkeys(filters))))
    return [html.Span(units.period(window)), *chips, *_link_to_place(view, query)]


def _describe_values(query: Query, values: Sequence[str]) -> str:
    if isinstance(query, TransferFilter):
        values = [f"not {value[1:]}" if value.startswith("!") else value for value in values]
    return ", ".join(values)


def _is_one_name(values: Sequence[str]) -> bool:
    return len(values) == 1 and not values[0].startswith("!") and "*" not in values[0]


def _link_to_place(view: View, query: Query) -> list[html.A]:
    """Links to the page of the one site or link that the filters name, which the matrix may have left out."""
    if not isinstance(query, TransferFilter) or view.path in ("/site", "/link"):
        return []
    if _is_one_name(query.src) and _is_one_name(query.dst):
        return [html.A("Open this link’s page", href=view.focus("/link", src=query.src, dst=query.dst))]
    if _is_one_name(query.site):
        return [html.A("Open this site’s page", href=view.focus("/site", site=query.site))]
    return []


def chip(title: str, value: str, without: str) -> html.A:
    return html.A(
        [html.Span(title), html.B(value), icon("x")], href=without, className="chip", title=f"Remove the filter {value}"
    )


def not_applied(ignored: Sequence[str]) -> list[Any]:
    return [html.Span(f"Does not apply here: {', '.join(ignored)}", className="aside")] if ignored else []


def csv_link(name: str, label: str = "CSV") -> html.A:
    """Returns a download button, whose address a panel fills in."""
    return download(label, id=name)


def download(label: str, kind: str = "quiet", **attributes: Any) -> html.A:
    return html.A([icon("download"), label], className=f"button {kind}", download="", **attributes)


def api_url(query: Query, format: str = "csv") -> str:
    return f"./api/v1/{query.resource}?{query.query_string()}&format={format}"


def view_links(views: Mapping[str, ViewSettings]) -> list[html.A]:
    """Returns a link to each view. `assets/url.js` adds the view's parameters, so that the URL holds everything."""
    links = [
        html.A(
            view.title,
            href=f"./?{urlencode({'view': name})}",
            **data(view=name, search=urlencode(view.parameters(), True)),
        )
        for name, view in views.items()
    ]
    return [html.A("All experiments", href="./"), *links]


def shared_parameters() -> str:
    """Returns the names of the parameters that follow the viewer from page to page."""
    return " ".join((*WINDOW, *FILTERS, "refresh", "units", "view", "names", "columns", "rows", "stack"))


def filter_choices(choices: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """Turns the rows of `choices` into each dimension's options. Instances are grouped under their kind."""
    offered: dict[str, list[dict[str, Any]]] = {"access": options({name: name for name in ACCESS})}
    for (dimension, kind), group in groupby(choices, lambda choice: (choice["dimension"], choice["kind"])):
        title = [{"value": f" {kind}", "label": _KINDS.get(kind, kind), "disabled": True}] if kind else []
        listed = offered.setdefault(dimension, [])
        taken = {option["value"] for option in listed}
        listed += title + options(
            {choice["value"]: choice["value"] for choice in group if choice["value"] not in taken}
        )
    return offered
