"""The wall: no controls, and type for four metres. `assets/wall.js` scales it to the screen."""

from typing import Any

from dash import html

from components.figures import graph


def layout() -> html.Div:
    top: list[Any] = [
        html.Div([html.H1(id="wall-headline"), html.Div(id="wall-caption", className="caption")]),
        html.Div([html.Time(id="wall-clock"), html.Div(id="wall-age")], className="now"),
    ]
    body = [
        html.Section(id="wall-incidents"),
        html.Section([html.H2(id="wall-metric"), graph("wall-matrix", "100%", still=True)], className="matrix"),
        html.Section(
            [html.H2("Pipeline runs"), graph("wall-pie", "100%", still=True)], id="wall-pipelines", hidden=True
        ),
        html.Section(graph("wall-throughput", "100%", still=True), className="throughput"),
    ]
    top.append(html.Span(id="window-label", hidden=True))  # every page's panel sets it
    parts = [html.Header(top), html.Div(id="wall-notice", role="status"), html.Div(body, id="wall-body", hidden=True)]
    parts.append(html.Div(id="wall-failing"))
    return html.Div(parts, id="wall")
