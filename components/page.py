"""The state that a page is rendered from, and the parts that every page is built of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import urlencode

from dash import html

from data.core.clock import Window, iso
from data.query.query import Query
from data.transfers.read.filter import FILTERS

Q = TypeVar("Q", bound=Query)
_PAGING = frozenset(("offset", "skip"))
# A link to another site or link drops the filters that name a place: those of one end, and those of either.
_PLACE_FILTERS = [name for name in FILTERS if name.startswith(("src", "dst")) or f"src_{name}" in FILTERS]
_PLACES = _PAGING | {*_PLACE_FILTERS, "site", "access", "pattern", "search", "outcome", "side"}
WINDOW = ("from", "to", "last")


@dataclass(frozen=True)
class View:
    """The URL, which holds the whole state of a page, and the viewer's theme."""

    path: str
    pairs: tuple[tuple[str, str], ...] = ()
    theme: str = "light"
    base: str = ""  # the address of the Overview as the browser sees it, for links that leave the page

    def get(self, name: str) -> str | None:
        return dict(self.pairs).get(name)

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name]

    @property
    def bits(self) -> bool:
        return self.get("units") == "bits"

    def choice(self, name: str, choices: Iterable[str]) -> str:
        """Returns a parameter's value if it is one of the choices, else the first of them."""
        choices, value = list(choices), self.get(name)
        return value if value in choices else choices[0]

    def query(self, kind: type[Q], **changes: Any) -> Q:
        """Parses the URL as a query of this kind, ignoring the parameters that it does not have."""
        return kind.parse(pair for pair in self.pairs if pair[0] in kind.parameters()).convert_to(kind, **changes)

    def link(self, path: str | None = None, /, **changes: str | Iterable[str] | None) -> str:
        """Links to this state with some parameters replaced, or removed with None. A new window replaces the old."""
        return self._address(path or self.path, _PAGING, changes)

    def focus(self, path: str, /, **places: str | Iterable[str] | None) -> str:
        """Links to another page about these places, in place of any that are chosen now."""
        return self._address(path, _PLACES, places)

    def _address(self, path: str, dropped: frozenset[str], changes: Mapping[str, str | Iterable[str] | None]) -> str:
        window = WINDOW if changes.keys() & WINDOW else ()
        pairs = [pair for pair in self.pairs if not (pair[0] in dropped or pair[0] in changes or pair[0] in window)]
        for name, value in changes.items():
            pairs += [(name, item) for item in ([value] if isinstance(value, str) else value or ())]
        return href(path) + ("?" + "&".join(map(_encode, pairs)) if pairs else "")

    def replaced(self, changes: Mapping[str, Iterable[str]]) -> "View":
        kept = [pair for pair in self.pairs if pair[0] not in changes]
        return replace(self, pairs=(*kept, *((name, value) for name, values in changes.items() for value in values)))

    def permalink(self, window: Window) -> str:
        return self.base + self.link(**{"from": iso(window.start), "to": iso(window.end)}).removeprefix("./")


@lru_cache(4096)
def _encode(pair: tuple[str, str]) -> str:
    """Encodes one parameter. It is cached, since a table's links repeat the same few thousands of times."""
    return urlencode([pair], safe=":,")


def href(path: str) -> str:
    """Returns a page's address. It is relative, so that the pages work under any URL prefix."""
    return f".{path}"


def frame(name: str, title: str, bar: Any, *body: Any, actions: Iterable[Any] = ()) -> html.Div:
    """Lays out a page. The panel with this frame fills `NAME-caption`, and shows `NAME-notice` in place of the body."""
    heading = [html.H1(title, id=f"{name}-title"), html.Div(id=f"{name}-caption", className="caption")]
    return html.Div(
        [
            bar,
            html.Div([*heading, html.Div(list(actions), className="actions")], className="heading"),
            html.Div(id=f"{name}-notice", role="status"),
            html.Div(list(body), id=f"{name}-body", className="body", hidden=True),
        ]
    )


def panel(title: Any, *content: Any, actions: Iterable[Any] = (), kind: str = "", **attributes: Any) -> html.Section:
    header = html.Header([html.H2(title), html.Div(list(actions), className="actions")])
    return html.Section([header, *content], className=f"panel {kind}", **attributes)


def notice(title: str, *content: Any, kind: str = "") -> html.Div:
    return html.Div([html.H2(title), *(html.P(part) for part in content)], className=f"notice {kind}")


def without_filters(view: View, filters: Iterable[str]) -> list[html.A]:
    """Returns a link that removes the filters, if there are any, for a page that they leave empty."""
    return [html.A("Remove the filters", href=view.link(**dict.fromkeys(filters)))] if filters else []


def icon(name: str) -> html.I:
    return html.I(className=f"bi bi-{name}", **aria(hidden="true"))


def aria(**attributes: str) -> dict[str, Any]:
    return {f"aria-{name}": value for name, value in attributes.items()}


def data(**attributes: str) -> dict[str, Any]:
    return {f"data-{name}": value for name, value in attributes.items()}
