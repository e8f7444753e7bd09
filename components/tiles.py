"""Headline figures, each with its trend and a link to the rows behind it."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from dash import html

from components import colours, timelines
from data.core import units
from data.transfers.read.timeline import TimeAxis

_TITLES = {
    "efficiency": "Efficiency",
    "throughput": "Throughput",
    "bytes": "Volume",
    "succeeded": "Succeeded",
    "failed": "Failed",
}
_RATED, _UNRATED = ("efficiency", "succeeded", "failed"), "these feeds report no failures"


def tile(name: str, title: str, value: str, note: Any, href: str | None, trend: Any = None) -> html.A:
    parts = [html.H2(title), html.Div(value, className="value"), html.Div(note, className="note"), trend]
    return html.A(parts, href=href, className=f"tile tile-{name}")


def transfer_tiles(
    totals: dict[str, Any],
    changes: dict[str, float],
    rows: Sequence[dict[str, Any]],
    axis: TimeAxis,
    links: dict[str, str],
    bits: bool,
) -> list[html.A]:
    return [
        tile(
            name,
            title,
            units.show(name, totals[name], bits),
            _UNRATED
            if totals["efficiency"] is None and totals["unrated"] and name in _RATED
            else _change(name, changes.get(name)),
            links[name],
            sparkline(_trend(name, rows, axis), colours.RED if name == "failed" else colours.SLATE),
        )
        for name, title in _TITLES.items()
    ]


def _trend(name: str, rows: Sequence[dict[str, Any]], axis: TimeAxis) -> list[float | None]:
    if name == "efficiency":
        return timelines.efficiencies(rows, axis)
    return axis.per_second({row["time"]: row["bytes" if name == "throughput" else name] for row in rows})


def _change(name: str, change: float | None) -> Any:
    if change is None:
        return "nothing earlier to compare"
    is_worse = (name == "efficiency" and change <= -0.02) or (name == "failed" and change >= 0.5)
    arrow = "▲" if change >= 0.0005 else "▼" if change <= -0.0005 else "="
    amount = f"{arrow} {abs(change) * 100:,.1f} {'points' if name == 'efficiency' else '%'}"
    return [html.Span(amount, className="worse" if is_worse else "change"), " on the period before"]


def sparkline(values: Sequence[float | None], colour: str) -> html.Img:
    """Draws a trend as an SVG image, since each Plotly figure would add a twentieth of a second to every redraw."""
    top = max((value for value in values if value is not None), default=0) or 1
    path, pen = "", "M"
    for place, value in enumerate(values):
        if value is not None:
            path += f"{pen}{(place + 0.5) / len(values) * 100:.1f} {28 - value / top * 26:.1f}h0"
        pen = "M" if value is None else "L"
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 30" preserveAspectRatio="none">'
        f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.5" stroke-linecap="round" '
        'stroke-linejoin="round" vector-effect="non-scaling-stroke"/></svg>'
    )
    return html.Img(src=f"data:image/svg+xml,{quote(svg)}", alt="", className="sparkline")
