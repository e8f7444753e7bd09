"""Routing, and the choices that filters offer."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson
from dash import ALL, ClientsideFunction, Dash, Input, Output, State, html
from dash.exceptions import PreventUpdate

from callbacks.applicable import all_choices
from callbacks.page import Encoded, Page
from components.controls import filter_choices
from components.page import notice
from data.core.errors import GridboardError
from data.query.session import Session, SessionFactory
from data.store.reader import ResultCache


def register(app: Dash, new_session: SessionFactory, cache: ResultCache, pages: Sequence[Page]) -> None:
    _tie_controls_to_url(app)
    by_path = {page.path: page for page in pages}

    # Dash's own router rebuilds the page whenever the query string changes, which would blink and lose
    # every zoom. This one listens to the path alone.
    @app.callback(Output("page", "children"), Input("path", "data"))
    def route(path: str | None) -> Any:
        if path is None:
            raise PreventUpdate
        if path not in by_path:
            return notice("There is no such page", html.A("Go to the Overview", href="./"))
        # The key makes React build the new page afresh, and not reuse the old one's components.
        return html.Div(by_path[path].layout(), key=path)

    @app.callback(
        Output("choices", "data"),
        Output("choices-version", "data"),
        Input("tick", "data"),
        Input("names", "data"),
        State("choices-version", "data"),
    )
    def update_choices(_tick: Any, names: str | None, known: str | None) -> tuple[Any, str]:
        session, vo = new_session(), str(names or "")
        try:
            read = partial(_read_choices, session, vo)
            choices = cache.get(("choices", vo, session.version), read) if session.version else read()
        except GridboardError:
            raise PreventUpdate from None  # the page itself says what is wrong
        version = choices["digest"].decode()
        if version == known:
            raise PreventUpdate  # so that an open dropdown is left alone
        return orjson.Fragment(choices["options"]), version


def _read_choices(session: Session, names: str) -> Encoded:
    options = orjson.dumps(filter_choices(all_choices(session, names)))
    return Encoded(options=options, digest=hashlib.sha256(options).hexdigest().encode())


def _tie_controls_to_url(app: Dash) -> None:
    filters, options = {"filter": ALL}, {"option": ALL, "default": ALL}
    app.clientside_callback(ClientsideFunction("url", "start"), Input("header", "id"))
    app.clientside_callback(
        ClientsideFunction("url", "openMore"),
        Output("more-sheet", "children"),
        Input("more-button", "n_clicks"),
        State("more-controls", "data"),
        prevent_initial_call=True,
    )
    app.clientside_callback(
        ClientsideFunction("url", "exchange"),
        Output(filters, "value"),
        Output(filters, "options"),
        Output(options, "value"),
        Input("view", "data"),
        Input("choices", "data"),
        Input(filters, "value"),
        Input(options, "value"),
        Input(filters, "search_value"),
        State(filters, "options"),
    )
