"""The tiles, the lists of pipelines in trouble, one run's details, and the page's notices."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from dash import html

from components.page import View, aria, icon, notice, without_filters
from components.pipelines.figures import format_seconds
from components.pipelines.tables import duration_text, pipeline_link, run_link, status_text
from components.tables import Row
from components.tiles import tile
from data.core import clock, units
from data.core.clock import Window
from data.pipelines.schema import EXECUTING

TROUBLE_TITLES = {"failing": "Failing now", "stuck": "Stuck", "slow": "Unusually slow"}
_MEANINGS = {"failing": "that failed last time", "stuck": "with a silent run", "slow": "taking twice as long"}


def tiles(
    statuses: Mapping[str, int], success_rate: float | None, troubles: Mapping[str, int], view: View
) -> list[html.A]:
    succeeded, failed, killed, rejected = (statuses.get(s, 0) for s in ("SUCCEEDED", "FAILED", "KILLED", "REJECTED"))
    runs = (
        ("succeeded", succeeded, f"{units.percent(success_rate)} success rate", ["SUCCEEDED"]),
        ("failed", failed, f"and {killed:,} killed, {rejected:,} rejected", ["FAILED"]),
        ("executing", sum(statuses.get(status, 0) for status in EXECUTING), "runs not yet finished", EXECUTING),
    )
    return [
        tile(name, name.title(), units.count(count), note, view.link(status=wanted, state=None))
        for name, count, note, wanted in runs
    ] + [
        tile(
            f"{name} to-pipelines {'loud' if troubles[name] else ''}",
            title,
            units.count(troubles[name]),
            f"pipelines {_MEANINGS[name]}",
            view.link(state=name),
        )
        for name, title in TROUBLE_TITLES.items()
    ]


def trouble_list(name: str, pipelines: list[Row], total: int, view: View) -> list[Any]:
    """Lists pipelines in one kind of trouble, each linked to the run that shows it."""
    entries = [
        html.A(
            [html.B(row["pipeline"]), f"{row['instance']} / {row['namespace']}", html.P(why)], href=run_link(view, key)
        )
        for row in pipelines
        for key, why in [_evidence(name, row)]
    ]
    if total > len(pipelines):
        entries.append(html.A(f"Show all {total:,}", href=view.link(state=name), className="to-pipelines"))
    return entries or [html.Div("None", className="nothing")]


def _evidence(name: str, pipeline: Row) -> tuple[str, str]:
    if name == "stuck":
        return pipeline["stuck_key"], f"Silent since {units.moment(pipeline['silent_since'])} UTC"
    if name == "slow":
        return pipeline[
            "slow_key"
        ], f"{format_seconds(pipeline['slow_seconds'])}, usually {format_seconds(pipeline['usual'])}"
    run = pipeline["recent"][0]
    ago = units.duration(clock.now() - datetime.fromisoformat(run["until"]))
    return run["key"], f"{ago} ago: {pipeline['cause'] or 'no cause was logged'}"


def run_details(run: Row | None, view: View) -> list[Any]:
    close = html.A(icon("x-lg"), href=run_link(view, None), className="button quiet close", **aria(label="Close"))
    if run is None:
        return [html.Header([html.H2("No such run"), close]), html.P("The store has no run with this key.")]
    times = {"Requested": "requested", "Started": "start", "Running": "running", "Ended": "end"}
    details = {
        "Status": status_text(run),
        **{title: f"{units.show(name, run[name])} UTC" for title, name in times.items() if run[name]},
        "Duration": duration_text(run),
        "Kind": "Streaming" if run["streaming"] else "Batch",
        **{name.title(): run[name] for name in ("project", "instance", "namespace", "cluster", "region") if run[name]},
        "Run id": run["run_id"],
    }
    return [
        html.Header([html.H2(run["pipeline"]), close]),
        *_verdict(run),
        html.Dl([part for title, value in details.items() for part in (html.Dt(title), html.Dd(value))]),
        html.A("All runs of this pipeline", href=pipeline_link(view, run), className="button"),
    ]


def _verdict(run: Row) -> list[html.P]:
    if run["stuck"]:
        said = f"Silent since {units.moment(run['last_seen'])} UTC. Nothing says how it ended, or that it did."
        return [html.P(said, className="cause")]
    if run["status"] in ("FAILED", "REJECTED"):
        return [html.P(run["cause"] or "No cause was logged.", className="cause")]
    return []


def no_runs_yet() -> html.Div:
    return notice(
        "This store has no pipeline runs yet",
        [
            "Load Cloud Data Fusion logs, or a table with the columns pipeline, run_id, status, start and end, with ",
            html.Code("gridboard ingest PATH"),
            ".",
        ],
        [
            "To follow Cloud Logging or CDAP, name them under ",
            html.Code("[pipelines]"),
            " in gridboard.toml and run ",
            html.Code("gridboard collect"),
            ".",
        ],
    )


def no_matching_runs(view: View, filters: Mapping[str, Any], window: Window, covered: Window) -> html.Div:
    first, last = (f"{time:%Y-%m-%d}" for time in (covered.start, covered.end))
    there = html.A(
        f"{units.date(covered.start)} to {units.date(covered.end)}", href=view.link(**{"from": first, "to": last})
    )
    return notice(
        f"No {'matching ' if filters else ''}runs for {units.period(window)}",
        ["The store has runs from ", there, "."],
        *without_filters(view, filters),
    )
