"""The one callback that a page has: it draws the whole page from the URL, in one reply."""

from collections.abc import Callable, Sequence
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
from data.query.result import Result
from data.query.source import Source

Drawn = dict[str, Any]  # values by "component.property", and the frame's "caption" and "notice"


class _Watched(Source):
    """Notes the members of a federation that any of a page's answers lacks."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._missing: set[str] = set()

    def query(self, query: Query) -> Result:
        return self._noted(self._source.query(query))

    def read(self, query: Query, window: Window) -> Result:
        return self._noted(self._source.read(query, window))

    def expect(self, *queries: Query) -> None:
        self._source.expect(*queries)

    def warning(self) -> str | None:
        names = ", ".join(sorted(self._missing))
        return f"No answer from {names}. These figures are incomplete." if names else None

    def _noted(self, result: Result) -> Result:
        self._missing.update(result.missing)
        return result


@dataclass(frozen=True)
class Drawing:
    """A `notice` among what `draw` returns is shown in place of the page's body.

    With no name it draws a slow part of a page, which the rest then need not wait for.
    """

    name: str | None  # as given to `components.page.frame`
    path: str
    outputs: Sequence[str]
    draw: Callable[[Source, View], Drawn]

    def register(self, app: Dash, source: Source) -> None:
        frame = [f"{self.name}-{part}" for part in ("caption.children", "notice.children", "body.hidden") if self.name]
        outputs = [_output(output) for output in (*frame, *self.outputs)]

        @app.callback(outputs, Input("view", "data"), Input("tick", "data"))
        def redraw(state: dict[str, str] | None, tick: Any) -> list[Any]:
            if not state or state["path"] != self.path:
                raise PreventUpdate
            theme = "dark" if state["theme"] == "dark" else "light"
            view = View(self.path, tuple(parse_qsl(state["search"])), theme, state.get("base", ""))
            watched = _Watched(source.visit((self.path, state["search"], self.name)))
            drawn = self._draw(watched, view)
            if not self.name:
                # Its first output shows any notice, so that old figures do not stay.
                drawn = {self.outputs[0]: drawn["notice"]} if "notice" in drawn else drawn
                return self._values(drawn)
            set_props("members", {"children": watched.warning()})
            # The tick tells `assets/poll.js` that its request was answered.
            set_props("failure", {"children": None, "data-tick": tick})
            shown = [drawn.get("caption"), drawn.get("notice"), "notice" in drawn]
            return [*map(_encoded, shown), *self._values(drawn)]

    def _values(self, drawn: Drawn) -> list[Any]:
        return [_encoded(drawn[output]) if output in drawn else no_update for output in self.outputs]

    def _draw(self, source: Source, view: View) -> Drawn:
        try:
            return self.draw(source, view)
        except QueryError as error:
            way_out = html.A("Start again", href=href(self.path))
            return {"notice": notice("This address cannot be shown", str(error), way_out, kind="trouble")}
        except GridboardError as error:
            return {"notice": notice("The data cannot be read", str(error), kind="trouble")}


def _encoded(value: Any) -> orjson.Fragment:
    """Dash's encoder, on meeting one component, goes through the whole reply again in Python."""
    return orjson.Fragment(orjson.dumps(value, _plain, orjson.OPT_SERIALIZE_NUMPY))


def _plain(value: Any) -> Any:
    return value.to_plotly_json() if isinstance(value, Component) else float(value)


def _output(name: str) -> Output:
    component, _, attribute = name.partition(".")
    return Output(component, attribute)


def heading(view: View, query: Query, window: Window, ignored: Sequence[str] = ()) -> Drawn:
    """The caption, and with it the label of the window picker. `ignored` names filters that do not apply."""
    set_props("window-label", {"children": window_label(query, window), "data-window": window.iso()})
    return {"caption": [*caption(view, query, window), *not_applied(ignored)]}
