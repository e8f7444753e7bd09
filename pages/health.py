"""Health: whether data is arriving, and what needs an operator."""

from dash import html

from components.page import frame


def layout() -> html.Div:
    links = [
        html.A(title, href=address, className="button quiet", target="_blank")
        for title, address in (("JSON", "./api/v1/health"), ("Metrics", "./metrics"), ("Probe", "./healthz"))
    ]
    tiles = html.Div(id="health-tiles", className="tiles")
    return frame("health", "Health", None, tiles, html.Div(id="health-panels", className="body"), actions=links)
