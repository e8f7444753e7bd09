"""The header, banners and stores that surround every page."""

from collections.abc import Mapping, Sequence
from typing import Any

from dash import dcc, html

from components.controls import popover, select, shared_parameters, view_links
from components.page import aria, data, href, icon
from data.core.settings.sections import ViewSettings

_REFRESH = {"10": "Every 10 s", "2": "Every 2 s", "60": "Every minute", "300": "Every 5 min", "0": "Paused"}


def navigation_link(path: str, title: str, feeds: Sequence[str]) -> html.A:
    """Returns a page's link. With `feeds`, `assets/poll.js` shows it only once one of them has data."""
    return html.A(title, href=href(path), hidden=bool(feeds), **data(feeds=" ".join(feeds)))


def _icon_button(name: str, label: str, **attributes: Any) -> html.Button:
    return html.Button(icon(name), className="button quiet", title=label, **aria(label=label), **attributes)


def layout(links: Sequence[html.A], views: Mapping[str, ViewSettings]) -> html.Div:
    header = html.Header(
        [
            html.A([html.Img(src="./assets/logo.svg", alt=""), "Gridboard"], href="./", className="brand"),
            popover(
                html.Span("All experiments", id="view-title"), [html.Div(view_links(views), id="views")], "view-picker"
            ),
            html.Nav(links, **data(keep=shared_parameters())),
            html.Span("Simulated data", id="simulated", hidden=True),
            html.Span(id="age"),
            _icon_button("arrow-repeat", "Refresh now", id="refresh-now"),
            select("refresh", "Refresh", _REFRESH),
            _icon_button("circle-half", "Light or dark", id="theme"),
            html.Form(
                _icon_button("box-arrow-right", "Sign out"),
                id="sign-out",
                action="./sign-out",
                method="post",
                hidden=True,
            ),
        ],
        id="header",
    )
    stores = [dcc.Store(id=name) for name in ("view", "path", "names", "tick", "choices", "choices-version")]
    alarms = [
        html.Div(id=name, className="alarm", role="alert") for name in ("connection", "failure", "members", "stale")
    ]
    return html.Div([header, *alarms, html.Main(id="page"), *stores])
