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
from data.core.settings.views import ViewSettings
from data.query.query import UNITS, Query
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
_MORE = ("technology", "activity", "access", "src", "dst")


def option_id(parameter: str, default: str) -> dict[str, str]:
    return {"option": parameter, "default": default}


def select(parameter: str, label: str, choices: Mapping[str, str], show_label: bool = False) -> html.Label:
    """One of a few choices. The first is the default, and is left out of the URL."""
    default = next(iter(choices))
    control = dbc.Select(id=option_id(parameter, default), options=options(choices), value=default, size="sm")
    return html.Label(
        [html.Span(label, className="" if show_label else "visually-hidden"), control], className="select"
    )


def search(parameter: str, placeholder: str) -> html.Label:
    """Text, which goes into the URL on Enter or on leaving the box."""
    box = dbc.Input(id=option_id(parameter, ""), type="search", placeholder=placeholder, debounce=True, value="")
    return html.Label([icon("search"), html.Span(placeholder, className="visually-hidden"), box], className="search")


def options(choices: Mapping[str, str]) -> list[Any]:
    return [{"value": value, "label": label} for value, label in choices.items()]


def dropdown(parameter: str, label: str) -> html.Div:
    """Any number of the values that the data has for a filter."""
    control = dcc.Dropdown(id={"filter": parameter}, multi=True, placeholder="All", maxHeight=380, value=[])
    return html.Div(
        [html.Span(label), control],
        className="filter",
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
    extra = [popover([icon("sliders"), "More"], [dropdown(*item) for item in more.items()], "more")] if more else []
    return html.Div(
        [*(dropdown(*item) for item in main.items()), *extra, window_picker()],
        className="filters",
        role="search",
    )


def transfer_filter_bar() -> html.Div:
    return filter_bar({name: FILTERS[name] for name in _MAIN}, {name: FILTERS[name] for name in _MORE})


def caption(view: View, query: Query, window: Window) -> list[Any]:
    """The window that is really covered, and each filter as a chip that removes it."""
    filters = query.filters()
    chips = [
        chip(query.FILTERS[name], ", ".join(values), view.link(**{name: None})) for name, values in filters.items()
    ]
    if len(chips) > 1:
        chips.append(html.A("Clear all", href=view.link(**dict.fromkeys(filters))))
    return [html.Span(units.period(window)), *chips, *_way_to_verdict(view, query)]


def _way_to_verdict(view: View, query: Query) -> list[html.A]:
    """The matrix names only the busiest and the failing sites. Any other is reached through the filters."""
    if not isinstance(query, TransferFilter) or view.path in ("/site", "/link"):
        return []
    if len(query.src) == len(query.dst) == 1:
        return [html.A("Open this link’s page", href=view.focus("/link", src=query.src, dst=query.dst))]
    return [html.A("Open this site’s page", href=view.focus("/site", site=query.site))] * (len(query.site) == 1)


def chip(title: str, value: str, without: str) -> html.A:
    return html.A(
        [html.Span(title), html.B(value), icon("x")], href=without, className="chip", title=f"Remove the filter {value}"
    )


def not_applied(ignored: Sequence[str]) -> list[Any]:
    return [html.Span(f"Does not apply here: {', '.join(ignored)}", className="aside")] if ignored else []


def csv_link(name: str, label: str = "CSV") -> html.A:
    """A callback gives it its address."""
    return download(label, id=name)


def download(label: str, kind: str = "quiet", **attributes: Any) -> html.A:
    return html.A([icon("download"), label], className=f"button {kind}", download="", **attributes)


def api_url(query: Query, format: str = "csv") -> str:
    return f"./api/v1/{query.resource}?{query.query_string()}&format={format}"


def view_links(views: Mapping[str, ViewSettings]) -> list[html.A]:
    """`assets/url.js` turns `?view=NAME` into that view's parameters, so that the URL still holds everything."""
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
    """Those that follow the viewer from page to page."""
    return " ".join((*WINDOW, *FILTERS, "refresh", "units", "view", "names", "columns", "rows", "stack"))


def filter_choices(choices: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """The options of each filter, from the `choices` resource. Instances stand under their kind."""
    offered: dict[str, list[dict[str, Any]]] = {
        "access": options({name: name for name in ("local", "remote", "unknown")})
    }
    for (dimension, kind), group in groupby(choices, lambda choice: (choice["dimension"], choice["kind"])):
        title = [{"value": f" {kind}", "label": _KINDS.get(kind, kind), "disabled": True}] if kind else []
        listed = offered.setdefault(dimension, [])
        taken = {option["value"] for option in listed}
        listed += title + options(
            {choice["value"]: choice["value"] for choice in group if choice["value"] not in taken}
        )
    sites = offered.get("site", [])
    return {name: listed for name, listed in offered.items() if name not in ("tier", "country", "endpoint")} | {
        "src": sites,
        "dst": sites,
    }
