"""Figures over time. A bar covers its bin; one that is cut or still filling is paler."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from components import colours
from components.figures import Figure, describe_rates, describe_value, figure, text
from components.matrix import RATES
from components.page import View
from data.core import clock, units
from data.core.clock import BINS, INSTANT, Bin, Window, iso
from data.transfers.read.filter import DIMENSIONS
from data.transfers.read.timeline import TimeAxis

Rows = Sequence[dict[str, Any]]
STACKS = DIMENSIONS
MEASURES = {"throughput": "Throughput", **RATES}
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
_MIN_ATTEMPTS = 30  # from which an unfinished bin shows an efficiency, as in the matrix's full colour


class _Slot(NamedTuple):
    """A bin's place on the axis."""

    start: str
    middle: str
    width: float
    end: datetime


@lru_cache(maxsize=32)
def _slots(window: Window, bin: Bin) -> dict[datetime, _Slot]:
    """Returns each bin's place, by the bin's start. It is cached, since every trace of every figure needs it."""
    return {
        bin.floor(cut.start): _Slot(
            iso(cut.start), _plotly_time(cut.start + cut.length / 2), cut.length / INSTANT * 0.88, cut.end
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
            _series_name(name, view),
            palette[name],
            "throughput",
            lambda value: units.rate(value, bits),
            (8 if bits else 1) / factor,
        )
        for name, rows in series.items()
    ]
    return over_time(traces, axis, view, f"{prefix}{'b' if bits else 'B'}/s", link)


def rates(series: Mapping[str | None, Rows], percentile: str, axis: TimeAxis, view: View, link: str) -> Figure:
    """Draws one percentile of files' rates as a line for each series. Unlike throughput, rates do not stack."""
    slots, palette, unit = _slots(axis.window, axis.bin), colours.of_series(series), 8 if view.bits else 1
    factor, prefix = units.scale(unit * max((row[percentile] for rows in series.values() for row in rows), default=0))
    traces = []
    for name, rows in series.items():
        by_time = {row["time"]: row for row in rows}
        points = [by_time.get(time) for time in slots]
        values = [row and row[percentile] * unit / factor for row in points]
        tips = [row and describe_rates(row, view.bits) for row in points]
        traces.append(_line(_series_name(name, view), palette[name], axis, values, tips))
    return over_time(traces, axis, view, f"{prefix}{'b' if view.bits else 'B'}/s of one file", link)


def _series_name(name: str | None, view: View) -> str:
    return "Other" if name is None else describe_value(view.choice("stack", STACKS), name)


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
    """Returns each bin's efficiency. A bin that has just begun has none: one failure would look like an outage."""
    attempts = [row["succeeded"] + row["failed"] for row in rows]
    minimum = min(_MIN_ATTEMPTS, max(attempts, default=0) / 10)
    reliable = (row for row, count in zip(rows, attempts, strict=True) if count >= minimum or not row["partial"])
    ratios = {row["time"]: row["efficiency"] for row in reliable}
    return list(map(ratios.get, _slots(axis.window, axis.bin)))


def _efficiency_line(rows: Rows, axis: TimeAxis) -> dict[str, Any]:
    ratios = efficiencies(rows, axis)
    values = [None if ratio is None else ratio * 100 for ratio in ratios]
    return _line("Efficiency", colours.BLUE, axis, values, list(map(units.percent, ratios)))


def _line(name: str, colour: str, axis: TimeAxis, values: Sequence[Any], tips: Sequence[Any]) -> dict[str, Any]:
    """Returns a trace with a value, or None, for each bin of the axis."""
    return {
        "type": "scatter",
        "uid": _uid(name),
        "name": text(name),
        "x": [slot.middle for slot in _slots(axis.window, axis.bin).values()],
        "y": values,
        "customdata": tips,
        "hovertemplate": "%{customdata}",
        # Without markers, a bin between two empty ones would not show at all.
        "mode": "lines+markers" if None in values[:-1] or len(values) < 3 else "lines",
        "line": {"color": colour, "width": 1.5},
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
    """Lays out traces on a time axis. A click on a bin opens `link` for that bin's time."""
    return figure(
        traces,
        barmode="stack",
        hovermode="x unified",
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        margin={"l": 52, "r": 12, "t": 28, "b": 38},
        xaxis={
            "type": "date",
            "range": [_plotly_time(axis.window.start), _plotly_time(axis.window.end)],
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
        line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "x0": _plotly_time(since), "x1": _plotly_time(since)}
        drawn["layout"]["shapes"].append(line | {"line": {"color": colours.RED, "width": 1.5, "dash": "dot"}})
        label = {"text": f"Onset {since:%H:%M}", "showarrow": False, "yref": "paper", "y": 1, "yanchor": "bottom"}
        drawn["layout"]["annotations"].append(label | {"x": _plotly_time(since), "borderpad": 0})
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
        "x0": _plotly_time(gap.start),
        "x1": _plotly_time(gap.end),
        "fillcolor": "rgba(140,148,160,0.13)",
        "line": {"width": 0},
        "label": {"text": "no data" if is_wide else "", "font": {"color": colours.GREY}},
    }


def _uid(name: str) -> str:
    """Returns a trace's id. It is hexadecimal, since Plotly puts it in a CSS selector."""
    return "t" + name.encode().hex()


def _plotly_time(time: datetime) -> str:
    """Writes a time in UTC with no zone, since Plotly's date axes know none."""
    return iso(time).removesuffix("Z")
