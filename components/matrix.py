"""The transfer matrix: sources as columns, destinations as rows, totals on both edges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dash import html

from components import colours
from components.figures import (
    Figure,
    cell_texts,
    describe_rates,
    describe_value,
    figure,
    heatmap_axis,
    heatmap_trace,
    text,
)
from components.page import View
from data.core import units
from data.transfers.read.filter import DIMENSIONS
from data.transfers.read.top_n import Axis, Matrix

METRICS = {
    "efficiency": "Efficiency",
    "throughput": "Throughput",
    "bytes": "Volume",
    "succeeded": "Successes",
    "failed": "Failures",
}
RATES = {"median": "File rate, median", "p10": "File rate, p10", "p90": "File rate, p90"}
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
_MIN_PERCENT_WIDTH, _MIN_AMOUNT_WIDTH = 29, 37  # pixels of a cell that holds "98.5", and "1.23G"


@dataclass(frozen=True)
class Band:
    """The values from `minimum` up to the next band. One list of these colours both cells and legend."""

    minimum: float
    label: str
    colour: str
    strength: float


EFFICIENCY = (
    Band(0.95, "95 % or more", colours.SLATE, 0.2),
    Band(0.8, "80–95 %", colours.SLATE, 0.45),
    Band(0.6, "60–80 %", colours.AMBER, 1),
    Band(0, "below 60 %", colours.RED, 1),
)


def _find_dimension(level: str, end: str) -> str:
    """Returns the dimension that a value of `columns` (for `src`) or `rows` (for `dst`) stands for."""
    if level == "site":
        return end
    return f"{end}_{level}" if f"{end}_{level}" in DIMENSIONS else level


def _is_end(dimension: str) -> bool:
    return dimension.partition("_")[0] in ("src", "dst")


# What an axis can be grouped by: the site, then the other dimensions of its end, then those that have no end.
_LEVELS = (
    "site",
    *(name.removeprefix("src_") for name in DIMENSIONS if name.startswith("src_")),
    *(name for name in DIMENSIONS if not _is_end(name)),
)
COLUMNS, ROWS = ({level: DIMENSIONS[_find_dimension(level, end)] for level in _LEVELS} for end in ("src", "dst"))


def dimensions(view: View) -> tuple[str, str]:
    """Returns the dimensions by which the URL groups the columns and the rows."""
    return _find_dimension(view.choice("columns", COLUMNS), "src"), _find_dimension(view.choice("rows", ROWS), "dst")


def clicks(matrix: Matrix, view: View) -> dict[str, Any]:
    """Returns what a click on each column and row changes in the URL; a cell does both (`assets/figures.js`).

    A site opens its page, and a cell between two sites or endpoints the page of that link. Any other name becomes a
    filter, and its axis then shows sites. "Other" shows more names.
    """
    sizes = list(SIZES)
    larger = sizes[min(sizes.index(view.choice("size", SIZES)) + 1, len(sizes) - 1)]

    def list_changes(axis: Axis, parameter: str) -> list[dict[str, str]]:
        deeper = {} if view.choice(parameter, _LEVELS) in ("site", "endpoint") else {parameter: "site"}
        other = [{"size": larger}] if axis.others else []
        return [*({axis.dimension: name} | deeper for name in axis.names), *other, {}]

    return {
        "x": list_changes(matrix.columns, "columns"),
        "y": list_changes(matrix.rows, "rows"),
        "elsewhere": view.focus("/"),
    }


def bands(matrix: Matrix, metric: str, bits: bool) -> tuple[Band, ...]:
    """Returns the colour scale. Amounts go by powers of ten; files' rates differ less, and go by 1, 3 and 10."""
    if metric == "efficiency":
        return EFFICIENCY
    factor = _unit_factor(metric, bits)
    inner = [
        cell[metric] or 0
        for cell in matrix.cells
        if cell["x"] < len(matrix.columns.names) and cell["y"] < len(matrix.rows.names)
    ]
    largest = max(max(inner, default=0) * factor, 1)
    multiples = (3, 1) if metric in RATES else (1,)
    rounded = (multiple * 10**power for power in range(int(math.log10(largest)), -1, -1) for multiple in multiples)
    limits = [limit / factor for limit in rounded if limit <= largest]
    colour, show = colours.RED if metric == "failed" else colours.BLUE, _formatter(metric, bits)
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
    titles = [DIMENSIONS[axis.dimension] for axis in (matrix.columns, matrix.rows)]
    is_link = _is_end(matrix.columns.dimension) and _is_end(matrix.rows.dimension)
    corner = "Source →<br>Destination ↓" if is_link else "{} →<br>{} ↓".format(*titles)
    shades: dict[str, int] = {}
    z, numbers, tips = ([[blank] * len(across) for _ in down] for blank in (None, "", ""))
    for cell in matrix.cells:
        x, y = cell["x"], cell["y"]
        if cell[metric] is not None:
            z[y][x] = shades.setdefault(_colour(cell, metric, scale, theme), len(shades))
            heading = f"{across[x]} → {down[y]}" if is_link else f"{across[x]} · {down[y]}"
            numbers[y][x], tips[y][x] = show(cell[metric]), _tip(cell, heading, bits)
    palette = [*shades, *["rgba(0,0,0,0)"] * 2][: max(len(shades), 2)]
    is_small = len(across) <= _MAX_LABELLED
    trace = heatmap_trace(z, palette, tips, 2 if is_small else 0.5) | (cell_texts(numbers) if is_small else {})
    slanted = len(across) > 6
    return figure(
        [trace],
        xaxis=_axis(across) | {"side": "top", "tickangle": (-40 if is_small else -90) if slanted else 0},
        yaxis=_axis(down) | {"range": [len(down) - 0.5, -0.5]},
        margin={
            "l": max(8 + _width(down), 12 + _width(corner.split("<br>")) * 0.88),
            "t": _top(across),
            "r": 24,
            "b": 2,
        },
        shapes=[_rule("x", matrix.columns.total), _rule("y", matrix.rows.total)],
        annotations=[_CORNER | {"text": corner}],
        dragmode=False,
        meta=clicks(matrix, view),
    )


def size(matrix: Matrix, metric: str) -> dict[str, str]:
    """Returns a style under which cells stay legible: a narrow screen scrolls, and two cells do not fill a wide one."""
    columns, rows = matrix.columns.total + 1, matrix.rows.total + 1
    cell = _MIN_PERCENT_WIDTH if metric == "efficiency" else _MIN_AMOUNT_WIDTH
    return {
        "height": f"{_top(labels(matrix.columns)) + rows * (40 if rows <= 6 else 21 if rows <= 45 else 13)}px",
        "minWidth": f"{160 + columns * (cell if columns <= _MAX_LABELLED else 12)}px",
        "maxWidth": f"{220 + columns * 150}px",
        "margin": "auto",
    }


def labels(axis: Axis, longest: int = _LONGEST_NAME) -> list[str]:
    other = [f"Other ({axis.others})"] if axis.others else []
    return [*(text(describe_value(axis.dimension, name), longest) for name in axis.names), *other, "<b>All</b>"]


def _unit_factor(metric: str, bits: bool) -> int:
    return 8 if bits and (metric == "throughput" or metric in RATES) else 1


def _formatter(metric: str, bits: bool, in_cell: bool = False) -> Callable[[float], str]:
    """Returns the function that writes a value. A cell has room only for a number and a prefix."""
    if metric == "efficiency":
        return lambda ratio: "100" if in_cell and ratio == 1 else units.percent(ratio, sign="")
    if in_cell and metric in RATES:  # a percentile is known to 5 %, so a third digit would say nothing
        return lambda value: units.short_count(float(f"{value * _unit_factor(metric, bits):.2g}"))
    if in_cell:
        return lambda value: units.short_count(value * _unit_factor(metric, bits))
    return lambda value: units.show(metric, value, bits)


def band_of(value: float, scale: tuple[Band, ...]) -> Band:
    return next(band for band in scale if value >= band.minimum)


def confidence(cell: dict[str, Any]) -> float:
    return next(strength for minimum, strength in _CONFIDENCE if cell["succeeded"] + cell["failed"] >= minimum)


def _colour(cell: dict[str, Any], metric: str, scale: tuple[Band, ...], theme: str) -> str:
    band = band_of(cell[metric], scale)
    return colours.faded(band.colour, band.strength * (confidence(cell) if scale is EFFICIENCY else 1), theme)


def _tip(cell: dict[str, Any], heading: str, bits: bool) -> str:
    rates = f"<br>One file: {describe_rates(cell, bits)}" if cell.get("median") else ""
    return (
        f"<b>{heading}</b><br>Efficiency {units.percent(cell['efficiency'])}<br>"
        f"{cell['succeeded']:,} succeeded, {cell['failed']:,} failed<br>"
        f"{units.volume(cell['bytes'])} at {units.rate(cell['throughput'], bits)}{rates}"
    )


def _axis(names: list[str]) -> dict[str, Any]:
    return heatmap_axis(names) | {"ticklabelstandoff": 3}


def _width(names: list[str]) -> float:
    """Estimates the widest label in pixels, since letting Plotly measure them makes it draw everything twice."""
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
