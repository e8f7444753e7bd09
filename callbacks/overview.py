"""Renders the Overview."""

from dash import html

from callbacks import incidents, pipelines
from callbacks.page import Page, Panel, Rendered, property_of
from callbacks.transfers import PageContext, page_context, read_filter
from components import matrix, tiles, timelines
from components.controls import api_url, not_applied, option_id, options
from components.page import View
from data.query.result import Result
from data.query.session import Session
from data.transfers.read import timeline, top_n
from data.transfers.read.speeds import Speeds
from data.transfers.read.transfers import Transfers
from pages.overview import layout


def render(session: Session, view: View) -> Rendered:
    page = page_context(session, view)
    if page.is_empty:
        return page.rendered
    transfer_filter, window, bin = (
        page.transfer_filter,
        page.totals.window,
        timeline.choose_bin(page.totals, view.get("step")),
    )
    cells = transfer_filter.convert_to(Transfers, by=matrix.dimensions(view))
    series = transfer_filter.convert_to(Transfers, by=(view.choice("stack", timelines.STACKS),), bin=bin.name)
    session.prefetch(
        [
            cells,
            series,
            timeline.feeds_query(transfer_filter, window, bin),
            timeline.previous_query(transfer_filter, window),
        ]
    )
    return page.rendered | _render_matrix(session, view, page, cells) | _render_timelines(session, view, page, series)


def _render_matrix(session: Session, view: View, page: PageContext, query: Transfers) -> Rendered:
    metric = view.choice("metric", matrix.METRICS | matrix.RATES)
    cells = top_n.matrix(session.query(query), *matrix.dimensions(view), size=int(view.choice("size", matrix.SIZES)))
    notes, [totals] = [], page.totals.records()
    if metric in matrix.RATES:
        histogram = session.read(query.convert_to(Speeds), page.totals.window)
        cells, notes = top_n.add_rates(cells, histogram), _describe_rates(histogram)
    elif metric == "efficiency" and totals["efficiency"] is None:
        why = "these feeds cannot report a failure" if totals["unrated"] else "nothing succeeded or failed"
        metric, notes = "bytes", [f"Showing volume, since {why}."]
    return {
        "matrix.figure": matrix.heatmap(cells, metric, view),
        "matrix.style": matrix.size(cells, metric),
        "matrix-legend.children": [
            *map(html.B, notes),
            *matrix.legend(matrix.bands(cells, metric, view.bits), view.theme),
        ],
        "matrix-table.href": view.link("/links"),
        "matrix-csv.href": api_url(query.convert_to(Speeds) if metric in matrix.RATES else query),
    }


def _describe_rates(histogram: Result) -> list[str]:
    """Says why rates are missing, if they are."""
    notes = list(histogram.metadata.get("notes", ()))
    return (
        notes if notes or histogram.rows.num_rows else ["No success has a size and a duration, so there are no rates."]
    )


def _render_timelines(session: Session, view: View, page: PageContext, query: Transfers) -> Rendered:
    axis = timeline.time_axis(session, page.transfer_filter, page.totals, view.get("step"))
    offered = ["auto", *(bin.name for bin in timeline.offered_bins(page.totals))]
    result = session.query(query)
    rows, [totals], [stack] = top_n.overall(result), page.totals.records(), query.by
    links = dict.fromkeys(("efficiency", "throughput", "bytes"), view.link("/links"))
    links |= {name: view.link("/attempts", outcome=name) for name in ("succeeded", "failed")}
    changes = timeline.changes(session, page.transfer_filter, page.totals)
    measure, notes = view.choice("measure", timelines.MEASURES), []
    if measure in matrix.RATES:
        histogram = session.read(query.convert_to(Speeds), page.totals.window)
        figure = timelines.rates(top_n.rate_series(histogram, stack), measure, axis, view, links["succeeded"])
        notes = _describe_rates(histogram)
    else:
        figure = timelines.throughput(top_n.series(result, stack), axis, view, view.link("/links"))
    return {
        property_of(option_id("step", "auto"), "options"): options(
            {name: timelines.BIN_CHOICES[name] for name in offered}
        ),
        "tiles.children": tiles.transfer_tiles(totals, changes, rows, axis, links, view.bits),
        "timeline-title.children": [timelines.MEASURES[measure], html.Span(" ".join(notes), className="aside")],
        "throughput.figure": figure,
        "outcomes.figure": timelines.outcomes(rows, axis, view, view.link("/links")),
        "active.figure": timelines.active(rows, axis, view, view.link("/links")),
        "timeline-csv.href": api_url(query.convert_to(Speeds) if measure in matrix.RATES else query),
    }


def render_pipelines(session: Session, view: View) -> Rendered:
    runs = pipelines.summary(session, view, read_filter(session, view).window(session))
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
        "timeline-title.children",
    ],
    render,
)
PAGE = Page("/", "Overview", layout, (_PAGE, incidents.OVERVIEW_PANEL, _PIPELINES))
