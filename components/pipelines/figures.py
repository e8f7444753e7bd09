"""Pies of runs, and runs and their durations over time."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from components import colours, timelines
from components.figures import Figure, figure, text
from components.page import View
from data.core import clock, units
from data.core.clock import Window
from data.pipelines.schema import SINGLE_RUN
from data.topology.sites import UNKNOWN
from data.transfers.read.timeline import TimeAxis

Rows = Sequence[dict[str, Any]]
STATUS_COLOURS = {
    "FAILED": colours.RED,
    "KILLED": colours.AMBER,
    "REJECTED": colours.PURPLE,
    "RUNNING": colours.BLUE,
    "STARTED": colours.SKY,
    "PENDING": colours.GREY,
    "SUSPENDED": colours.GREEN,
    "SUCCEEDED": colours.SLATE,
}
_MAX_SLICES = 8
_MAX_LINKED = 60  # names in one address


def status_pie(counts: Mapping[str, int], view: View) -> Figure:
    return _pie(
        [
            (status, counts[status], colour, view.link("/pipelines", status=status))
            for status, colour in STATUS_COLOURS.items()
            if status in counts
        ]
    )


def label_pie(name: str, counts: Mapping[str, int], view: View) -> Figure:
    """Returns a pie of the largest labels, with the rest as one slice."""
    ranked = sorted(counts, key=lambda label: (-counts[label], label))
    shown = ranked if len(ranked) <= _MAX_SLICES else ranked[: _MAX_SLICES - 1]
    rest, quiet = ranked[len(shown) :], {SINGLE_RUN: colours.SLATE, UNKNOWN: colours.GREY}
    palette = colours.of_series(label for label in shown if label not in quiet)
    slices = [(label, counts[label], quiet.get(label) or palette[label], view.link(**{name: label})) for label in shown]
    if rest:
        link = view.link(**{name: rest[:_MAX_LINKED]})
        slices.append((f"{len(rest):,} others", sum(counts[label] for label in rest), "#5f6b7c", link))
    return _pie(slices)


def _pie(slices: list[tuple[str, int, str, str]]) -> Figure:
    """Returns a pie. A slice is a name, a count, a colour, and an address that `assets/pipelines.js` follows."""
    total = sum(count for _, count, _, _ in slices)
    trace = {
        "type": "pie",
        # The legend gives the numbers, and is the easier thing to click when a slice is thin. Plotly would add
        # up slices whose shortened names are the same, so each ends in its own number of invisible spaces.
        "labels": [
            f"{text(name, 21)}  <b>{count:,}</b>" + "\u200b" * place for place, (name, count, _, _) in enumerate(slices)
        ],
        "values": [count for _, count, _, _ in slices],
        "hovertext": [
            f"{text(name, 80)}<br>{count:,} of {total:,} runs, {units.percent(count / total)}"
            for name, count, _, _ in slices
        ],
        "hoverinfo": "text",
        "marker": {"colors": [colour for _, _, colour, _ in slices]},
        "hole": 0.58,
        "sort": False,
        "direction": "clockwise",
        "textinfo": "none",
        "domain": {"x": [0, 0.35]},
    }
    nothing = {"text": "No runs", "showarrow": False, "xref": "paper", "yref": "paper"}
    return figure(
        [trace],
        showlegend=True,
        legend={"x": 0.36, "y": 0.5, "yanchor": "middle", "font": {"size": 12}, "itemdoubleclick": False},
        margin={"l": 4, "r": 4, "t": 6, "b": 6, "autoexpand": False},
        annotations=[] if slices else [nothing],
        meta={"slices": [link for _, _, _, link in slices]},
    )


def over_time(rows: Rows, axis: TimeAxis, view: View) -> Figure:
    """Returns stacked bars of rows with `time`, `status` and `runs`."""
    now = clock.now()
    rows = [row | {"partial": _is_partial(row, axis, now)} for row in rows]
    by_status = {status: [row for row in rows if row["status"] == status] for status in STATUS_COLOURS}
    traces = [timelines.bars(own, axis, name, STATUS_COLOURS[name], "runs") for name, own in by_status.items() if own]
    return timelines.over_time(traces, axis, view, f"Runs per {axis.bin.noun}", view.link())


def _is_partial(row: dict[str, Any], axis: TimeAxis, now: datetime) -> bool:
    whole = Window(row["time"], axis.bin.after(row["time"]))
    return whole.clip(axis.window) != whole or whole.end > now


def durations(rows: Rows, axis: TimeAxis, view: View) -> Figure:
    """Returns the mean and the longest duration, from rows of `run_counts` by time."""
    rows = [row for row in rows if row["longest"]]
    cuts = [Window(row["time"], axis.bin.after(row["time"])).clip(axis.window) for row in rows]
    lines = (("Mean", "mean_duration", colours.BLUE, "solid"), ("Longest", "longest", colours.AMBER, "dot"))
    traces = [
        {
            "type": "scatter",
            "name": name,
            "x": [(cut.start + cut.length / 2).replace(tzinfo=None).isoformat() for cut in cuts],
            "y": [row[field] / 60 for row in rows],
            "customdata": [format_seconds(row[field]) for row in rows],
            "hovertemplate": "%{customdata}",
            "mode": "lines+markers",
            "line": {"color": colour, "width": 1.5, "dash": dash},
            "marker": {"size": 4},
        }
        for name, field, colour, dash in reversed(lines)
    ]
    return timelines.over_time(traces, axis, view, "Minutes", view.link())


def format_seconds(seconds: float | None) -> str:
    """Formats a duration more finely than `units.duration`, since runs of one pipeline differ by seconds."""
    if seconds is None:
        return units.NOTHING
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minute:02} min" if hours else f"{minute} min {second:02} s" if minute else f"{second} s"
