"""Components as HTML text, for the page and the file alike.

A report has thousands of cells. The browser parses them far sooner than Dash would mount a component for each.
"""

import re
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from dash.development.base_component import Component

_ASSETS = Path(__file__).parent.parent / "assets"
_STYLESHEETS = ("theme.css", "page.css", "report.css")
_NAMES = {"className": "class"}


def markup(node: Any, base: str | None = "") -> str:
    """Renders text, lists and `dash.html` components. Links are joined to `base` or, if that is None, dropped."""
    if isinstance(node, list | tuple):
        return "".join(markup(child, base) for child in node)
    if not isinstance(node, Component):
        return "" if node is None else escape(str(node), quote=False)
    described = node.to_plotly_json()
    tag, properties = described["type"].lower(), described["props"]
    content = markup(properties.pop("children", None), base)
    if properties.get("href") and base != "":
        properties["href"] = base and urljoin(base, properties["href"])
    attributes = "".join(
        f' {_NAMES.get(name, name)}="{escape(_style(value) if name == "style" else str(value))}"'
        for name, value in properties.items()
        if value is not None
    )
    return f"<{tag}{attributes}>{content}</{tag}>"


def _style(style: dict[str, Any]) -> str:
    return ";".join(re.sub("([A-Z])", r"-\1", name).lower() + f":{value}" for name, value in style.items())


def document(title: str, body: Any, base: str | None) -> str:
    """Returns a document that needs no server, script or other file."""
    styles = "\n".join((_ASSETS / name).read_text("utf-8") for name in _STYLESHEETS)
    # Short lines, since mail servers break those of over 998 characters wherever they happen to be.
    content = re.sub(r"(</(?:td|th|div|p|li)|</a(?=><a))>", "\\1\n>", markup(body, base))
    return (
        '<!DOCTYPE html>\n<html lang="en" data-path="/reports" class="report-file"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>\n{styles}</style></head>\n"
        f"<body><main>{content}</main></body></html>\n"
    )
