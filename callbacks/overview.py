"""Draws the Overview."""

from dash import html, set_props

from callbacks import pipelines
from callbacks.drawing import Drawing, Drawn
from callbacks.screen import Screen
from callbacks.transfers import Opening, opening, selected
from components import incidents as cards
from components import matrix, tiles, timelines
from components.controls import api_url, not_applied, option_id, options
from components.page import View
from data.core.clock import Window
from data.incidents.query import Incidents, incidents
from data.query.query import Query
from data.query.source import Source
from data.transfers.read import timeline, top_n
from data.transfers.read.filter import TransferFilter
from data.transfers.read.transfers import Transfers
from pages.overview import PAGE


def draw(source: Source, view: View) -> Drawn:
    def later(selection: TransferFilter, window: Window) -> list[Query]:
        lines = timeline.likely(selection, window, (view.choice("stack", timelines.STACKS),), view.get("step"))
        return [selection.convert_to(Transfers, by=matrix.dimensions(view)), *lines]

    page = opening(source, view, later)
    return page.drawn if page.is_empty else page.drawn | _matrix(source, view, page) | _timelines(source, view, page)


def _matrix(source: Source, view: View, page: Opening) -> Drawn:
    by, metric = matrix.dimensions(view), view.choice("metric", matrix.METRICS)
    query = page.selection.convert_to(Transfers, by=by)
    folded = top_n.matrix(source.query(query), *by, size=int(view.choice("size", matrix.SIZES)))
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


def _timelines(source: Source, view: View, page: Opening) -> Drawn:
    axis = timeline.time_axis(source, page.selection, page.totals, view.get("step"))
    offered = ["auto", *(bin.name for bin in timeline.offered_bins(page.totals))]
    set_props(
        option_id("step", "auto"),
        {"options": options({name: timelines.BIN_CHOICES[name] for name in offered})},
    )
    stack = view.choice("stack", timelines.STACKS)
    query = page.selection.convert_to(Transfers, by=(stack,), bin=axis.bin.name)
    result = source.query(query)
    rows, [totals] = top_n.overall(result), page.totals.records()
    links = dict.fromkeys(("efficiency", "throughput", "bytes"), view.link("/links"))
    links |= {name: view.link("/attempts", outcome=name) for name in ("succeeded", "failed")}
    changes = timeline.changes(source, page.selection, page.totals)
    return {
        "tiles.children": tiles.transfer_tiles(totals, changes, rows, axis, links, view.bits),
        "throughput.figure": timelines.throughput(top_n.series(result, stack), axis, view, view.link("/links")),
        "outcomes.figure": timelines.outcomes(rows, axis, view, view.link("/links")),
        "active.figure": timelines.active(rows, axis, view, view.link("/links")),
        "timeline-csv.href": api_url(query),
    }


def draw_incidents(source: Source, view: View) -> Drawn:
    selection = selected(source, view)
    result, [totals] = (
        source.query(selection.convert_to(Incidents)),
        source.query(selection.convert_to(Transfers)).records(),
    )
    found = incidents(result)
    is_partial = len(result.metadata["examined"]) > 1
    return {
        "incidents.children": cards.cards(found, view, has_attempts=totals["efficiency"] is not None),
        "handover.value": "./handover.txt?" + selection.convert_to(Incidents, start=None, end=None).query_string(),
        "incidents-tally.children": cards.tally(found) + " · the worst hours and the latest" * is_partial,
    }


def draw_pipelines(source: Source, view: View) -> Drawn:
    runs = pipelines.summary(source, view, selected(source, view).window(source))
    if runs is None:
        return {"overview-pipelines.hidden": True}
    return {
        "overview-pipelines.hidden": False,
        "overview-pie.figure": runs.figure,
        "overview-pie-note.children": [f"{runs.failing:,} pipelines failing now", *not_applied(runs.ignored)],
    }


_INCIDENTS = Drawing(None, "/", ["incidents.children", "incidents-tally.children", "handover.value"], draw_incidents)
_PIPELINES = Drawing(
    None, "/", ["overview-pie-note.children", "overview-pipelines.hidden", "overview-pie.figure"], draw_pipelines
)
_PAGE = Drawing(
    "overview",
    "/",
    [
        *("tiles.children", "matrix.figure", "matrix.style", "matrix-legend.children", "matrix-table.href"),
        *("matrix-csv.href", "throughput.figure", "outcomes.figure", "active.figure", "timeline-csv.href"),
    ],
    draw,
)
SCREEN = Screen(PAGE, (_PAGE, _INCIDENTS, _PIPELINES))
