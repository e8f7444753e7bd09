"""Renders the Overview."""

from dash import html

from callbacks import incidents, pipelines
from callbacks.page import Page, Panel, Rendered, property_of
from callbacks.transfers import PageContext, page_context, selected
from components import matrix, tiles, timelines
from components.controls import api_url, not_applied, option_id, options
from components.page import View
from data.core.clock import Window
from data.query.query import Query
from data.query.session import Session
from data.transfers.read import timeline, top_n
from data.transfers.read.filter import TransferFilter
from data.transfers.read.transfers import Transfers
from pages.overview import layout


def render(session: Session, view: View) -> Rendered:
    def later(selection: TransferFilter, window: Window) -> list[Query]:
        lines = timeline.likely(selection, window, (view.choice("stack", timelines.STACKS),), view.get("step"))
        return [selection.convert_to(Transfers, by=matrix.dimensions(view)), *lines]

    page = page_context(session, view, later)
    return (
        page.rendered
        if page.is_empty
        else page.rendered | _matrix(session, view, page) | _timelines(session, view, page)
    )


def _matrix(session: Session, view: View, page: PageContext) -> Rendered:
    by, metric = matrix.dimensions(view), view.choice("metric", matrix.METRICS)
    query = page.selection.convert_to(Transfers, by=by)
    folded = top_n.matrix(session.query(query), *by, size=int(view.choice("size", matrix.SIZES)))
    note, [totals] = [], page.totals.records()
    if metric == "efficiency" and totals["efficiency"] is None:
        why = "these feeds cannot report a failure" if totals["unrated"] else "nothing succeeded or failed"
        metric, note = "bytes", [html.B(f"Showing volume, since {why}.")]
    return {
        "matrix.figure": matrix.heatmap(folded, metric, view),
        "matrix.style": matrix.size(folded),
        "matrix-legend.children": note + matrix.legend(matrix.bands(folded, metric, view.bits), view.theme),
        "matrix-table.href": view.link("/links"),
        "matrix-csv.href": api_url(query),
    }


def _timelines(session: Session, view: View, page: PageContext) -> Rendered:
    axis = timeline.time_axis(session, page.selection, page.totals, view.get("step"))
    offered = ["auto", *(bin.name for bin in timeline.offered_bins(page.totals))]
    stack = view.choice("stack", timelines.STACKS)
    query = page.selection.convert_to(Transfers, by=(stack,), bin=axis.bin.name)
    result = session.query(query)
    rows, [totals] = top_n.overall(result), page.totals.records()
    links = dict.fromkeys(("efficiency", "throughput", "bytes"), view.link("/links"))
    links |= {name: view.link("/attempts", outcome=name) for name in ("succeeded", "failed")}
    changes = timeline.changes(session, page.selection, page.totals)
    return {
        property_of(option_id("step", "auto"), "options"): options(
            {name: timelines.BIN_CHOICES[name] for name in offered}
        ),
        "tiles.children": tiles.transfer_tiles(totals, changes, rows, axis, links, view.bits),
        "throughput.figure": timelines.throughput(top_n.series(result, stack), axis, view, view.link("/links")),
        "outcomes.figure": timelines.outcomes(rows, axis, view, view.link("/links")),
        "active.figure": timelines.active(rows, axis, view, view.link("/links")),
        "timeline-csv.href": api_url(query),
    }


def render_pipelines(session: Session, view: View) -> Rendered:
    runs = pipelines.summary(session, view, selected(session, view).window(session))
    if runs is None:
        return {"overview-pipelines.hidden": True}
    return {
        "overview-pipelines.hidden": False,
        "overview-pie.figure": runs.figure,
        "overview-pie-note.children": [f"{runs.failing:,} pipelines failing now", *not_applied(runs.ignored)],
    }


_PIPELINES = Panel(
    None, ["overview-pie-note.children", "overview-pipelines.hidden", "overview-pie.figure"], render_pipelines
)
_PAGE = Panel(
    "overview",
    [
        *("tiles.children", "matrix.figure", "matrix.style", "matrix-legend.children", "matrix-table.href"),
        *("matrix-csv.href", "throughput.figure", "outcomes.figure", "active.figure", "timeline-csv.href"),
    ],
    render,
)
PAGE = Page("/", "Overview", layout, (_PAGE, incidents.OVERVIEW_PANEL, _PIPELINES))
