"""The transfer matrix: sources as columns, destinations as rows, totals on both edges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dash import html

from components import colours
from components.figures import Figure, figure, text
from components.page import View
from data.core import units
from data.transfers.read.top_n import Axis, Matrix

METRICS = {
    "efficiency": "Efficiency",
    "throughput": "Throughput",
    "bytes": "Volume",
    "succeeded": "Successes",
    "failed": "Failures",
}
LEVELS = {"site": "Site", "tier": "Tier", "country": "Country", "endpoint": "Endpoint"}
SIZES = {"16": "Top 16", "26": "Top 26", "60": "Top 60", "250": "Top 250"}
# How strongly an efficiency is drawn, by the least number of attempts behind it.
_CONFIDENCE = ((30, 1.0), (5, 0.6), (0, 0.28))
_CORNER = {
    "xref": "paper",
    "yref": "paper",
    "x": 0,
    "y": 1,
    "xanchor": "right",
    "yanchor": "bottom",
    "xshift": -4,
    "align": "right",
    "showarrow": False,
}
_LONGEST_NAME = 22
_MAX_LABELLED = 28  # columns; beyond that a number does not fit its cell


@dataclass(frozen=True)
class Band:
    """The values from `least` up to the next band. One list of these colours both cells and legend."""

    least: float
    label: str
    colour: str
    strength: float


EFFICIENCY = (
    Band(0.95, "95 % or more", colours.SLATE, 0.2),
    Band(0.8, "80–95 %", colours.SLATE, 0.45),
    Band(0.6, "60–80 %", colours.AMBER, 1),
    Band(0, "below 60 %", colours.RED, 1),
)


def dimensions(view: View) -> tuple[str, str]:
    """What the URL groups the sources and the destinations by."""
    columns, rows = (view.choice(axis, LEVELS) for axis in ("columns", "rows"))
    return f"src_{columns}".removesuffix("_site"), f"dst_{rows}".removesuffix("_site")


def clicks(matrix: Matrix, view: View) -> dict[str, Any]:
    """What a click on each column and row changes in the URL; a cell does both (`assets/figures.js`).

    A site opens its page, and a cell between two sites or endpoints the page of that link.
    """
    sizes = list(SIZES)
    larger = sizes[min(sizes.index(view.choice("size", SIZES)) + 1, len(sizes) - 1)]

    def narrowing(axis: Axis, parameter: str) -> list[dict[str, str]]:
        is_group = view.choice(parameter, LEVELS) in ("tier", "country")
        names = [{axis.dimension: name} | ({parameter: "site"} if is_group else {}) for name in axis.names]
        return [*names, *[{"size": larger}] * bool(axis.others), {}]

    return {
        "x": narrowing(matrix.columns, "columns"),
        "y": narrowing(matrix.rows, "rows"),
        "elsewhere": view.focus("/"),
    }


def bands(matrix: Matrix, metric: str, bits: bool) -> tuple[Band, ...]:
    """Amounts differ by orders of magnitude between links, so their bands are powers of ten."""
    if metric == "efficiency":
        return EFFICIENCY
    factor = 8 if bits and metric == "throughput" else 1
    inner = [
        cell[metric] or 0
        for cell in matrix.cells
        if cell["x"] < len(matrix.columns.names) and cell["y"] < len(matrix.rows.names)
    ]
    top = int(math.log10(max(max(inner, default=0) * factor, 1)))
    colour, show = colours.RED if metric == "failed" else colours.BLUE, _formatter(metric, bits)
    limits = [10**power / factor for power in range(top, max(top - 4, -1), -1)]
    steps = (
        Band(limit, f"{show(limit)} or more", colour, strength)
        for limit, strength in zip(limits, (1, 0.7, 0.42, 0.22), strict=False)
    )
    return (*steps, Band(0, "less", colours.SLATE, 0.1))


def legend(scale: tuple[Band, ...], theme: str) -> list[Any]:
    items = [(colours.faded(band.colour, band.strength, theme), band.label) for band in scale]
    if scale is EFFICIENCY:
        items.append((colours.faded(colours.RED, _CONFIDENCE[-1][1], theme), "fainter: few attempts"))
    return [html.Span([html.I(style={"background": colour}), label]) for colour, label in items]


def heatmap(matrix: Matrix, metric: str, view: View, longest_name: int = _LONGEST_NAME) -> Figure:
    bits, theme = view.bits, view.theme
    scale, show = bands(matrix, metric, bits), _formatter(metric, bits, in_cell=True)
    across, down = labels(matrix.columns, longest_name), labels(matrix.rows, longest_name)
    shades: dict[str, int] = {}
    z, numbers, tips = ([[blank] * len(across) for _ in down] for blank in (None, "", ""))
    for cell in matrix.cells:
        x, y = cell["x"], cell["y"]
        if cell[metric] is not None:
            z[y][x] = shades.setdefault(_colour(cell, metric, scale, theme), len(shades))
            numbers[y][x], tips[y][x] = show(cell[metric]), _tip(cell, across[x], down[y], bits)
    # z numbers the shades, so that a cell has exactly its band's colour and nothing in between.
    palette = [*shades, *["rgba(0,0,0,0)"] * 2][: max(len(shades), 2)]
    is_small = len(across) <= _MAX_LABELLED
    trace = {
        "type": "heatmap",
        "z": z,
        "zmin": 0,
        "zmax": len(palette) - 1,
        "colorscale": [[place / (len(palette) - 1), colour] for place, colour in enumerate(palette)],
        "showscale": False,
        "xgap": 2 if is_small else 0.5,
        "ygap": 2 if is_small else 0.5,
        "hovertext": tips,
        "hoverinfo": "text",
        "hoverongaps": False,
        **({"text": numbers, "texttemplate": "%{text}", "textfont": {"size": 10.5}} if is_small else {}),
    }
    slanted = len(across) > 6
    return figure(
        [trace],
        xaxis=_axis(across) | {"side": "top", "tickangle": (-40 if is_small else -90) * slanted},
        yaxis=_axis(down) | {"range": [len(down) - 0.5, -0.5]},
        margin={"l": max(8 + _width(down), 92), "t": _top(across), "r": 24, "b": 2},
        shapes=[_rule("x", matrix.columns.total), _rule("y", matrix.rows.total)],
        annotations=[_CORNER | {"text": "Source →<br>Destination ↓"}],
        dragmode=False,
        meta=clicks(matrix, view),
    )


def size(matrix: Matrix) -> dict[str, str]:
    """A style under which cells stay legible: a narrow screen scrolls, and two cells do not fill a wide one."""
    columns, rows = matrix.columns.total + 1, matrix.rows.total + 1
    return {
        "height": f"{_top(labels(matrix.columns)) + rows * (40 if rows <= 6 else 21 if rows <= 45 else 13)}px",
        "minWidth": f"{160 + columns * (37 if columns <= _MAX_LABELLED else 12)}px",
        "maxWidth": f"{220 + columns * 150}px",
        "margin": "auto",
    }


def labels(axis: Axis, longest: int = _LONGEST_NAME) -> list[str]:
    tiers = axis.dimension.endswith("_tier")
    names = [f"Tier-{name}" if tiers and name.isdigit() else text(name, longest) for name in axis.names]
    return [*names, *[f"Other ({axis.others})"] * bool(axis.others), "<b>All</b>"]


def _formatter(metric: str, bits: bool, in_cell: bool = False) -> Callable[[float], str]:
    """A cell has room for a number and a prefix; the legend gives the unit."""
    if metric == "efficiency":
        return lambda ratio: units.percent(ratio, sign="")
    if in_cell:
        return lambda value: units.short_count(value * (8 if bits and metric == "throughput" else 1))
    return lambda value: units.show(metric, value, bits)


def band_of(value: float, scale: tuple[Band, ...]) -> Band:
    return next(band for band in scale if value >= band.least)


def confidence(cell: dict[str, Any]) -> float:
    return next(strength for least, strength in _CONFIDENCE if cell["succeeded"] + cell["failed"] >= least)


def _colour(cell: dict[str, Any], metric: str, scale: tuple[Band, ...], theme: str) -> str:
    band = band_of(cell[metric], scale)
    return colours.faded(band.colour, band.strength * (confidence(cell) if scale is EFFICIENCY else 1), theme)


def _tip(cell: dict[str, Any], source: str, destination: str, bits: bool) -> str:
    return (
        f"<b>{source} → {destination}</b><br>Efficiency {units.percent(cell['efficiency'])}<br>"
        f"{cell['succeeded']:,} succeeded, {cell['failed']:,} failed<br>"
        f"{units.volume(cell['bytes'])} at {units.rate(cell['throughput'], bits)}"
    )


def _axis(names: list[str]) -> dict[str, Any]:
    # Cells sit at numbers, not categories, so that a site called "All" or "2" cannot be mistaken.
    return {
        "tickvals": list(range(len(names))),
        "ticktext": names,
        "range": [-0.5, len(names) - 0.5],
        "ticklabelstandoff": 3,
        "ticks": "",
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
    }


def _width(names: list[str]) -> float:
    """Estimated here: letting Plotly measure its labels makes it draw everything twice."""
    return 6.9 * max(map(len, names))


def _top(across: list[str]) -> int:
    slant = 0 if len(across) <= 6 else 0.64 if len(across) <= _MAX_LABELLED else 1
    return max(round(14 + _width(across) * slant), 36)


def _rule(axis: str, total: int) -> dict[str, Any]:
    other = "y" if axis == "x" else "x"
    ends = {
        f"{axis}0": total - 0.5,
        f"{axis}1": total - 0.5,
        f"{other}0": 0,
        f"{other}1": 1,
        f"{other}ref": "paper",
    }
    return {"type": "line", "line": {"color": colours.GREY, "width": 1}, **ends}
