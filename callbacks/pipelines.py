"""Renders the pipelines page, and sums it up for other pages."""

from dataclasses import dataclass, replace

from dash import html

from callbacks.applicable import applicable
from callbacks.page import Page, Panel, Rendered, heading
from components import tables
from components.controls import api_url
from components.figures import Figure
from components.page import WINDOW, View
from components.pipelines import figures, panels
from components.pipelines.tables import height, pipeline_rows, run_rows
from data.core import units
from data.core.clock import DAY, HOUR, MONTH, TEN_MINUTES, WEEK, Bin, Window, iso
from data.feeds import cdap, pipeline_logs, pipeline_tables
from data.pipelines.runs import DEFAULT_LENGTH, RunCounts, RunExtent, RunFilter, Runs
from data.pipelines.summary import TROUBLES, Pipelines
from data.query.query import recent
from data.query.result import Result
from data.query.session import Session
from data.store import db
from data.transfers.read.timeline import TimeAxis
from pages.pipelines import layout

_RUN_ROWS, _PIPELINE_ROWS, _TROUBLE_ROWS = 100, 50, 4
_MAX_BINS = 100


@dataclass(frozen=True)
class Summary:
    figure: Figure  # the pie by status; a slice opens its runs on the pipelines page
    failing: int  # pipelines whose latest finished run failed, whatever the window
    worst: list[str]  # the names of the first of those
    ignored: list[str]  # the URL's filters that do not apply to runs, such as "VO atlas"


def summary(session: Session, view: View, window: Window) -> Summary | None:
    """Sums up the runs for another page. Returns None if the store has none."""
    if _covered(session) is None:
        return None
    usable = applicable(session, view, RunFilter, pipelines=True)
    run_filter = usable.view.query(RunFilter).within(window)
    counts = session.query(run_filter.convert_to(RunCounts, by=("status",)))
    failing = session.query(run_filter.convert_to(Pipelines, state="failing", limit=_TROUBLE_ROWS))
    # The pipelines page has a longer default window, so a slice names the one that it counted.
    if not any(map(view.get, WINDOW)):
        view = replace(view, pairs=(*view.pairs, ("from", iso(window.start)), ("to", iso(window.end))))
    pie = figures.status_pie(_runs_by(counts, "status"), view)
    return Summary(pie, failing.metadata["failing"], failing.rows["pipeline"].to_pylist(), usable.ignored)


def render(session: Session, view: View) -> Rendered:
    usable = applicable(session, view, RunFilter, pipelines=True)
    run_filter = usable.view.query(RunFilter)
    window, covered = run_filter.window(session), _covered(session)
    is_default = run_filter.given_window() is None and window == recent(DEFAULT_LENGTH)
    rendered = heading(
        view, run_filter.convert_to(RunFilter, last="30d") if is_default else run_filter, window, usable.ignored
    )
    if covered is None:
        return rendered | {"notice": panels.no_runs_yet()}
    run_filter, bin = run_filter.within(window), _bin(window)
    query = run_filter.convert_to(RunCounts, by=("status", "cluster", "instance"), bin=bin.name)
    counts = session.query(query)
    if not counts.rows.num_rows:
        return rendered | {"notice": panels.no_matching_runs(view, run_filter.filters(), window, covered)}
    rendered["caption"] += [html.Span(note, className="aside") for note in counts.metadata.get("notes", ())]
    if covered.start - window.start > window.length / 10:
        rendered["caption"].append(
            html.Span(f"The store's runs begin on {units.date(covered.start)}", className="aside")
        )
    statuses, axis = _runs_by(counts, "status"), TimeAxis(window, bin, gaps=[])
    return {
        **rendered,
        **_counts(counts, axis, view),
        **_pipelines(session, view, run_filter, statuses),
        **_runs(session, view, run_filter, sum(statuses.values())),
        **_trend(session, view, run_filter, axis),
        "run-counts-csv.href": api_url(query),
        "run.children": _one_run(session, view, window, covered),
    }


def _covered(session: Session) -> Window | None:
    [span] = session.query(RunExtent()).records()
    return span["start"] and Window(**span)


def _bin(window: Window) -> Bin:
    return next((bin for bin in (TEN_MINUTES, HOUR, DAY, WEEK) if window.length / bin.width <= _MAX_BINS), MONTH)


def _runs_by(counts: Result, name: str) -> dict[str, int]:
    sums = counts.rows.group_by(name, use_threads=False).aggregate([("runs", "sum")])
    return dict(zip(sums[name].to_pylist(), sums["runs_sum"].to_pylist(), strict=True))


def _counts(counts: Result, axis: TimeAxis, view: View) -> Rendered:
    by_time = counts.rows.group_by(["time", "status"], use_threads=False).aggregate([("runs", "sum")])
    return {
        "runs-by-status.figure": figures.status_pie(_runs_by(counts, "status"), view),
        **{f"runs-by-{by}.figure": figures.label_pie(by, _runs_by(counts, by), view) for by in ("cluster", "instance")},
        "runs-over-time.figure": figures.over_time(
            db.records(by_time.rename_columns({"runs_sum": "runs"})), axis, view
        ),
    }


def _pipelines(session: Session, view: View, run_filter: RunFilter, statuses: dict[str, int]) -> Rendered:
    own = {"state": view.get("state"), "order": view.get("order"), "offset": view.get("skip")}
    query = run_filter.convert_to(
        Pipelines, limit=_PIPELINE_ROWS, **{n: own[n] for n in own if own[n] not in (None, "all")}
    )
    # One reading serves the table and the three lists.
    everything = session.read(query, query.window(session))
    page = query.finish(everything)
    lists = {
        name: run_filter.convert_to(Pipelines, state=name, limit=_TROUBLE_ROWS).finish(everything).records()
        for name in TROUBLES
    }
    [totals] = session.query(run_filter.convert_to(RunCounts)).records()
    return {
        "run-tiles.children": panels.tiles(statuses, totals["success_rate"], page.metadata, view),
        **{
            f"pipelines-{n}.children": panels.trouble_list(n, rows, page.metadata[n], view) for n, rows in lists.items()
        },
        "pipelines-table.rowData": pipeline_rows(page.records(), view),
        "pipelines-table.style": {"height": height(page.rows.num_rows)},
        "pipelines-pager.children": tables.pager(view, query, page, "skip"),
        "pipelines-csv.href": api_url(query.convert_to(Pipelines, limit=10_000, offset=0)),
    }


def _runs(session: Session, view: View, run_filter: RunFilter, total: int) -> Rendered:
    own = {name: view.get(name) for name in ("sort", "offset") if view.get(name)}
    query = run_filter.convert_to(Runs, limit=_RUN_ROWS, **own)
    result = session.query(query)
    pager = tables.pager(view, query, result)
    if total > result.rows.num_rows:
        pager[0].children += f" of {total:,}"
    return {
        "runs-table.rowData": run_rows(result.records(), view),
        "runs-table.style": {"height": height(result.rows.num_rows)},
        "runs-pager.children": pager,
        "runs-csv.href": api_url(query.convert_to(Runs, limit=10_000, offset=0)),
    }


def _trend(session: Session, view: View, run_filter: RunFilter, axis: TimeAxis) -> Rendered:
    """Renders the durations of chosen pipelines only, since a mean over unrelated ones says nothing."""
    if not run_filter.pipeline:
        return {"run-trend.hidden": True}
    rows = session.query(run_filter.convert_to(RunCounts, bin=axis.bin.name, status=())).records()
    return {"run-trend.hidden": False, "run-durations.figure": figures.durations(rows, axis, view)}


def _one_run(session: Session, view: View, window: Window, covered: Window) -> list[object] | None:
    if not view.get("details"):
        return None
    query = Runs.parse([("key", view.get("details") or "")])
    # The window has less to search, but a pipeline's latest run may lie outside it.
    found = session.query(query.within(window)).records() or session.query(query.within(covered)).records()
    return panels.run_details(found[0] if found else None, view)


_PANEL = Panel(
    "pipelines",
    [
        *(f"runs-{name}.figure" for name in ("by-status", "by-cluster", "by-instance", "over-time")),
        *(f"pipelines-{name}.children" for name in TROUBLES),
        *(
            f"{name}-{part}"
            for name in ("runs", "pipelines")
            for part in ("table.rowData", "table.style", "pager.children", "csv.href")
        ),
        *("run-tiles.children", "run-trend.hidden", "run-durations.figure", "run-counts-csv.href", "run.children"),
    ],
    render,
)
PAGE = Page(
    "/pipelines",
    "Pipelines",
    layout,
    (_PANEL,),
    feeds=tuple(feed.name for feed in (pipeline_logs.FEED, cdap.FEED, *pipeline_tables.FEEDS)),
)
