"""Pages and their panels. A panel is one callback, which renders its outputs from the URL."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

import orjson
from dash import Dash, Input, Output, html, no_update, set_props
from dash.development.base_component import Component
from dash.exceptions import PreventUpdate

from components.controls import caption, not_applied, window_label
from components.page import View, href, notice
from data.core.clock import Window
from data.core.errors import GridboardError, QueryError
from data.query.query import Query
from data.query.session import Session, SessionFactory
from data.store.reader import ResultCache

# Values by "component.property", and the frame's "caption" and "notice". A notice is shown in place of the body.
Rendered = dict[str, Any]


@dataclass(frozen=True)
class Panel:
    """A part of a page that is rendered in one reply.

    It is rendered once for each URL, theme and `Session.version`, and all viewers get that result. So `render` must
    depend on nothing else, and must not call `set_props`. It may return properties that are not among `outputs`, such
    as those of the header.
    """

    frame: str | None  # as given to `components.page.frame`; None for a slow part that the rest need not wait for
    outputs: Sequence[str]
    render: Callable[[Session, View], Rendered]
    cached: bool = True  # False if it shows something that can change within a version


@dataclass(frozen=True)
class Page:
    path: str
    title: str
    layout: Callable[[], Any]
    panels: Sequence[Panel] = ()
    in_navigation: bool = True
    feeds: tuple[str, ...] = ()  # if any, it is in the navigation only once one of them has data
    register: Callable[[Dash, SessionFactory], None] | None = None  # adds downloads and other callbacks


class Encoded(dict[str, bytes]):
    """Rendered properties, each as JSON, which Dash's own encoder takes several times longer to write."""

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.values()))


def register_panel(app: Dash, new_session: SessionFactory, cache: ResultCache, path: str, panel: Panel) -> None:
    parts = ("caption.children", "notice.children", "body.hidden") if panel.frame else ()
    outputs = [*(f"{panel.frame}-{part}" for part in parts), *panel.outputs]

    @app.callback([Output(*name.partition(".")[::2]) for name in outputs], Input("view", "data"), Input("tick", "data"))
    def update(state: dict[str, str] | None, tick: Any) -> list[Any]:
        if not isinstance(state, dict) or state.get("path") != path:
            raise PreventUpdate
        theme = "dark" if state.get("theme") == "dark" else "light"
        view = View(path, tuple(parse_qsl(str(state.get("search", "")))), theme, str(state.get("base", "")))
        values = _render(panel, new_session(), view, cache)
        for name in values.keys() - outputs:
            component, _, prop = name.rpartition(".")
            set_props(component, {prop: orjson.loads(values[name])})
        if panel.frame:  # the tick tells `assets/poll.js` that its request was answered
            set_props("failure", {"children": None, "data-tick": tick})
        return [orjson.Fragment(values[name]) if name in values else no_update for name in outputs]


def _render(panel: Panel, session: Session, view: View, cache: ResultCache) -> Encoded:
    """Renders a panel, or takes it from the cache. An error is shown as a notice, and is never cached."""

    def render() -> Encoded:
        version = {"failure.data-version": session.version} if panel.frame else {}
        return _encode(panel, panel.render(session, view) | version, session.missing)

    try:
        if panel.cached and session.version:
            return cache.get((panel.render, *panel.outputs, view, session.version), render)
        return render()
    except QueryError as error:
        way_out = html.A("Start again", href=href(view.path))
        rendered = {"notice": notice("This address cannot be shown", str(error), way_out, kind="trouble")}
    except GridboardError as error:
        rendered = {"notice": notice("The data cannot be read", str(error), kind="trouble")}
    return _encode(panel, rendered, session.missing)


def _encode(panel: Panel, rendered: Rendered, missing_members: Sequence[str]) -> Encoded:
    words, trouble = rendered.pop("caption", None), rendered.pop("notice", None)
    if panel.frame:
        missing = ", ".join(missing_members)
        rendered |= {
            f"{panel.frame}-caption.children": words,
            f"{panel.frame}-notice.children": trouble,
            f"{panel.frame}-body.hidden": trouble is not None,
            "members.children": f"No answer from {missing}. These figures are incomplete: Health says why."
            if missing
            else None,
        }
    elif trouble is not None:  # its first output shows the notice, so that old figures do not stay
        rendered = {panel.outputs[0]: trouble}
    return Encoded(
        {name: orjson.dumps(value, _to_json, orjson.OPT_SERIALIZE_NUMPY) for name, value in rendered.items()}
    )


def _to_json(value: Any) -> Any:
    return value.to_plotly_json() if isinstance(value, Component) else float(value)


def property_of(component: Mapping[str, str], prop: str) -> str:
    """Returns the key in `Rendered` for a component whose id is a dict, as Dash writes such ids."""
    return f"{orjson.dumps(component, option=orjson.OPT_SORT_KEYS).decode()}.{prop}"


def heading(view: View, query: Query, window: Window, ignored: Sequence[str] = ()) -> Rendered:
    """Renders the caption and the window picker's label. `ignored` names filters that do not apply."""
    return {
        "caption": [*caption(view, query, window), *not_applied(ignored)],
        "window-label.children": window_label(query, window),
        "window-label.data-window": window.iso(),
    }
