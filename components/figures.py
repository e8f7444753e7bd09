"""What all figures share. They are plain dicts, since Plotly's classes take longer to check than to draw.

Text and grid colours come from the stylesheet, so figures follow the theme.
"""

from collections.abc import Sequence
from html import escape
from typing import Any

from dash import dcc

from data.core import units

Figure = dict[str, Any]

CONFIG: Any = {
    "showSendToCloud": False,  # on by default, and it would upload the chart
    "displaylogo": False,
    "showTips": False,
    "modeBarButtons": [["resetScale2d", "toImage"]],
}
_PREFIXES = {"tier": "Tier-", "ip_version": "IPv"}
FONT = 'Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif'


def graph(name: str, height: str = "240px", mode_bar: bool = True, still: bool = False) -> dcc.Graph:
    config = CONFIG | {"staticPlot": still} | ({} if mode_bar and not still else {"displayModeBar": False})
    return dcc.Graph(
        id=name,
        figure=figure([], xaxis={"visible": False}, yaxis={"visible": False}),
        config=config,
        responsive=True,
        style={"height": height},
    )


def figure(traces: list[dict[str, Any]], **layout: Any) -> Figure:
    base = {
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": FONT, "size": 11},
        "hoverlabel": {"align": "left", "namelength": -1, "font": {"family": FONT, "size": 12}},
        "modebar": {"bgcolor": "rgba(0,0,0,0)", "color": "#8b94a1", "activecolor": "#2f7ec7"},
    }
    return {"data": traces, "layout": base | layout}


def heatmap_trace(z: list[list[Any]], shades: Sequence[str], tips: Any, gap: float) -> dict[str, Any]:
    """Returns a heatmap whose `z` numbers the shades, so that a cell has exactly one of them and nothing in between."""
    return {
        "type": "heatmap",
        "z": z,
        "zmin": 0,
        "zmax": len(shades) - 1,
        "colorscale": [[place / (len(shades) - 1), shade] for place, shade in enumerate(shades)],
        "showscale": False,
        "xgap": gap,
        "ygap": gap,
        "hovertext": tips,
        "hoverinfo": "text",
        "hoverongaps": False,
    }


def cell_texts(texts: Any) -> dict[str, Any]:
    """Returns the keys of a heatmap that write a text in each cell."""
    return {"text": texts, "texttemplate": "%{text}", "textfont": {"size": 10.5}}


def heatmap_axis(names: list[str]) -> dict[str, Any]:
    """Places cells at numbers, not categories, so that a site called "All" or "2" cannot be mistaken."""
    quiet = {"ticks": "", "showgrid": False, "zeroline": False, "fixedrange": True}
    return {"tickvals": list(range(len(names))), "ticktext": names, "range": [-0.5, len(names) - 0.5], **quiet}


def text(value: str, longest: int = 40) -> str:
    """Shortens and escapes a name from the data, since Plotly reads labels as markup and as templates."""
    # Sites of one region differ only at the end of their names.
    head = longest // 3
    short = value if len(value) <= longest else f"{value[:head]}…{value[head + 1 - longest :]}"
    return escape(short, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def describe_value(dimension: str, value: str) -> str:
    """Returns a dimension's value in words, where a bare number would not say what it is."""
    prefix = _PREFIXES.get(dimension.removeprefix("src_").removeprefix("dst_"), "")
    return prefix + value if value.isdigit() else value


def describe_rates(row: dict[str, Any], bits: bool) -> str:
    p10, median, p90 = (units.rate(row[name], bits) for name in ("p10", "median", "p90"))
    return f"median {median}, p10 {p10}, p90 {p90} ({units.counted(row['count'], 'file')})"
