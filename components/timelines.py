"""Figures over time. A bar covers its bin; one that is cut or still filling is paler."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from components import colours
from components.figures import Figure, figure, text
from components.page import View
from data.core import clock, units
from data.core.clock import BINS, INSTANT, Bin, Window, iso
from data.transfers.read.filter import DIMENSIONS
from data.transfers.read.timeline import TimeAxis

Rows = Sequence[dict[str, Any]]
STACKS = {name: title for name, title in DIMENSIONS.items() if not name.endswith("_endpoint")}
BIN_CHOICES = {"auto": "Automatic bins", **{name: f"By {bin.noun}" for name, bin in BINS.items()}}
UNIT_CHOICES = {"bytes": "GB/s", "bits": "Gb/s"}
_TICKS = [
    {"dtickrange": [None, 86_399_999], "value": "%H:%M\n%-d %b"},
    {"dtickrange": [86_400_000, 27 * 86_400_000], "value": "%-d %b\n%Y"},
    {"dtickrange": [27 * 86_400_000, None], "value": "%b\n%Y"},
]
_UTC = {
    "text": "UTC",
    "showarrow": False,
    "xref": "paper",
    "yref": "paper",
    "x": 0,
    "y": 0,
    "xshift": -48,
    "yshift": -34,
}
# A transfer is reported when it ends, so those under way are missing from about this much of the past.
_UNDER_WAY = timedelta(minutes=20)
_TELLING_ATTEMPTS = 30


class _Slot(NamedTuple):
    """A bin's place on the axis."""

    start: str
    middle: str
    width: float
    end: datetime


@lru_cache(maxsize=32)
def _slots(window: Window, bin: Bin) -> dict[datetime, _Slot]:
    """By the bin's start. Every trace of every viewer of a window needs them."""
    return {
        bin.floor(cut.start): _Slot(
            iso(cut.start), _plotted(cut.start + cut.length / 2), cut.length / INSTANT * 0.88, cut.end
        )
        for cut in bin.cut(window)
    }


def throughput(series: Mapping[str | None, Rows], axis: TimeAxis, view: View, link: str) -> Figure:
    bits, palette = view.bits, colours.of_series(series)
    peaks: dict[datetime, float] = {}
    for row in (row for rows in series.values() for row in rows):
        peaks[row["time"]] = peaks.get(row["time"], 0) + (row["throughput"] or 0) * (8 if bits else 1)
    factor, prefix = units.scale(max(peaks.values(), default=0))
    traces = [
        bars(
            rows,
            axis,
            "Other" if name is None else name,
            palette[name],
            "throughput",
            lambda value: units.rate(value, bits),
            (8 if bits else 1) / factor,
        )
        for name, rows in series.items()
    ]
    return over_time(traces, axis, view, f"{prefix}{'b' if bits else 'B'}/s", link)


def outcomes(rows: Rows, axis: TimeAxis, view: View, link: str) -> Figure:
    # Failures lie on the axis, where their heights can be compared.
    shown = [name for name in ("failed", "aborted", "succeeded") if any(row[name] for row in rows)]
    shown = shown or ["unrated"]  # beside the others, closes that cannot fail would only bury the failures
    traces = [bars(rows, axis, name.title(), colours.OUTCOMES[name], name) for name in shown]
    efficiency = _efficiency_line(rows, axis) | {"yaxis": "y2"}
    if not any(value is not None for value in efficiency["y"]):
        return over_time(traces, axis, view, f"Attempts per {axis.bin.noun}", link)
    result = over_time([*traces, efficiency], axis, view, f"Attempts per {axis.bin.noun}", link)
    result["layout"]["yaxis2"] = PERCENT_AXIS | {"overlaying": "y", "side": "right", "showgrid": False}
    result["layout"]["margin"]["r"] = 44
    return result


PERCENT_AXIS = {
    "range": [0, 103],
    "tickvals": [0, 25, 50, 75, 100],
    "ticksuffix": " %",
    "zeroline": False,
    "fixedrange": True,
}


def efficiencies(rows: Rows, axis: TimeAxis) -> list[float | None]:
    """For each bin. One that has only just begun has none, since a single failure would look like an outage."""
    attempts = [row["succeeded"] + row["failed"] for row in rows]
    least = min(_TELLING_ATTEMPTS, max(attempts, default=0) / 10)
    telling = (row for row, count in zip(rows, attempts, strict=True) if count >= least or not row["partial"])
    ratios = {row["time"]: row["efficiency"] for row in telling}
    return list(map(ratios.get, _slots(axis.window, axis.bin)))


def _efficiency_line(rows: Rows, axis: TimeAxis) -> dict[str, Any]:
    values, slots = efficiencies(rows, axis), _slots(axis.window, axis.bin)
    return {
        "type": "scatter",
        "uid": _uid("Efficiency"),
        "name": "Efficiency",
        "x": [slot.middle for slot in slots.values()],
        "y": [None if value is None else value * 100 for value in values],
        "customdata": [units.percent(value) for value in values],
        "hovertemplate": "%{customdata}",
        # Without markers, a bin between two empty ones would not show at all.
        "mode": "lines+markers" if None in values[:-1] or len(values) < 3 else "lines",
        "line": {"color": colours.BLUE, "width": 1.5},
        "marker": {"size": 4},
    }


def active(rows: Rows, axis: TimeAxis, view: View, link: str) -> Figure:
    recent = clock.now() - _UNDER_WAY
    rows = [row | {"partial": row["partial"] or axis.bin.after(row["time"]) > recent} for row in rows]
    trace = bars(rows, axis, "Active", colours.SLATE, "active")
    result = over_time([trace], axis, view, f"Active per {axis.bin.noun}", link)
    if axis.window.end > recent:
        result["layout"]["annotations"].append(
            {
                "text": "Pale bars lack transfers still under way",
                "showarrow": False,
                "xref": "paper",
                "yref": "paper",
                "x": 1,
                "y": 1,
                "xanchor": "right",
                "yanchor": "bottom",
            }
        )
    result["layout"]["showlegend"] = False
    return result


def bars(
    rows: Rows,
    axis: TimeAxis,
    name: str,
    colour: str,
    field: str,
    show: Callable[[Any], str] = units.count,
    factor: float = 1,
) -> dict[str, Any]:
    by_time, recent = _slots(axis.window, axis.bin), clock.now() - _UNDER_WAY
    slots = [by_time[row["time"]] for row in rows]
    notes = [
        "" if not row["partial"] else " (still filling)" if slot.end > recent else " (part of the bin)"
        for row, slot in zip(rows, slots, strict=True)
    ]
    return {
        "type": "bar",
        "uid": _uid(name),
        "name": text(name),
        "x": [slot.middle for slot in slots],
        "width": [slot.width for slot in slots],
        "y": [(row[field] or 0) * factor for row in rows],
        "customdata": [show(row[field]) + note for row, note in zip(rows, notes, strict=True)],
        "hovertemplate": "%{customdata}",
        "marker": {
            "color": colour,
            "opacity": [0.5 if row["partial"] else 1 for row in rows],
            "line": {"width": 0},
        },
    }


def over_time(traces: list[dict[str, Any]], axis: TimeAxis, view: View, unit: str, link: str) -> Figure:
    """A click on a bin opens `link` for that bin's time."""
    return figure(
        traces,
        barmode="stack",
        hovermode="x unified",
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        margin={"l": 52, "r": 12, "t": 28, "b": 38},
        xaxis={
            "type": "date",
            "range": [_plotted(axis.window.start), _plotted(axis.window.end)],
            "showgrid": False,
            "hoverformat": "around %-d %b %H:%M UTC" if axis.bin < clock.DAY else "around %-d %b %Y",
            "tickformatstops": _TICKS,
            "ticklabelstandoff": 4,
        },
        yaxis={
            "title": {"text": unit, "font": {"size": 11}},
            "ticklabelstandoff": 4,
            "rangemode": "tozero",
            "zeroline": False,
            "fixedrange": True,
        },
        shapes=[_gap(gap, axis) for gap in axis.gaps],
        annotations=[_UTC],
        # Zoom and hidden series last until the URL changes, not until the next refresh.
        uirevision=view.link(),
        meta={
            "link": link,
            "bins": [slot.start for slot in _slots(axis.window, axis.bin).values()] + [iso(axis.window.end)],
        },
    )


def mark_onset(drawn: Figure, since: datetime, axis: TimeAxis) -> Figure:
    if since > axis.window.start:
        line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "x0": _plotted(since), "x1": _plotted(since)}
        drawn["layout"]["shapes"].append(line | {"line": {"color": colours.RED, "width": 1.5, "dash": "dot"}})
        label = {"text": f"Onset {since:%H:%M}", "showarrow": False, "yref": "paper", "y": 1, "yanchor": "bottom"}
        drawn["layout"]["annotations"].append(label | {"x": _plotted(since), "borderpad": 0})
        drawn["layout"]["legend"]["y"] = 1.08
    return drawn


def _gap(gap: Window, axis: TimeAxis) -> dict[str, Any]:
    is_wide = gap.length / axis.window.length > 0.12
    return {
        "type": "rect",
        "layer": "below",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "x0": _plotted(gap.start),
        "x1": _plotted(gap.end),
        "fillcolor": "rgba(140,148,160,0.13)",
        "line": {"width": 0},
        "label": {"text": "no data" if is_wide else "", "font": {"color": colours.GREY}},
    }


def _uid(name: str) -> str:
    """Plotly puts it in a CSS selector, so it can hold no name as it is."""
    return "t" + name.encode().hex()


def _plotted(time: datetime) -> str:
    """Plotly's date axes know no zones, so they get UTC without one."""
    return iso(time).removesuffix("Z")
