"""Draws the replicas page, and serves its job set as a zip."""

from typing import Any

from dash import Dash, html
from flask import Response, request

from callbacks.applicable import applicable
from callbacks.drawing import Drawing, Drawn
from callbacks.screen import Screen
from components import replicas, tables
from components.controls import api_url, caption, download, not_applied
from components.page import View, notice, without_filters
from data.core import units
from data.core.errors import GridboardError, QueryError
from data.core.settings import Settings
from data.query.source import Source
from data.replicas.job_sets import JobSet
from data.replicas.queries import Collections, Completeness, IndexedSites, Replicas
from pages.replicas import PAGE

_PAGE_ROWS = 200
_ZIP = "/replicas.zip"


def draw(source: Source, view: View) -> Drawn:
    usable = applicable(source, view, JobSet)
    # The catalogue has no time, so the window that follows the viewer from page to page is only kept in links.
    query = usable.view.query(Collections, limit=_PAGE_ROWS, start=None, end=None, last=None)
    sums = query.convert_to(Completeness)
    # A site's share is of the whole stream, not of what the site holds.
    whole = sums.convert_to(Completeness, site=(), filesystem=(), copies=())
    source.expect(query, sums, whole)
    listed = source.query(query)
    _period, *chips = caption(view, query, listed.window)
    drawn: Drawn = {"caption": [*chips, *not_applied(usable.ignored), *_silent_sites(source)]}
    streams = [row for row in source.query(sums).records() if row["site"] is None]
    if not streams:
        return drawn | {"notice": _nothing(source, view, query)}
    shares = source.query(whole).records()
    down, across, cut = replicas.axes(shares, query.site)
    return drawn | {
        "replicas-tiles.children": replicas.tiles(streams, view),
        "replicas-table.rowData": replicas.collection_rows(listed.records(), view),
        "replicas-pager.children": tables.pager(view, query, listed),
        "replicas-csv.href": api_url(query.convert_to(Collections, limit=10_000, offset=0)),
        "replicas-detail.children": _detail(source, view),
        "replicas-matrix.figure": replicas.heatmap(shares, down, across, view.theme),
        "replicas-matrix.style": replicas.size(down, across),
        "replicas-legend.children": replicas.legend(view.theme),
        "replicas-cut.children": cut,
        "replicas-matrix-csv.href": api_url(whole),
        "replicas-jobs.children": _job_set(source, usable.view, sum(row["collections"] for row in streams)),
    }


def _nothing(source: Source, view: View, query: Collections) -> html.Div:
    if not source.query(Collections(limit=1)).rows.num_rows:
        return replicas.no_catalogue()
    return notice("No collection matches", *without_filters(view, query.filters()))


def _silent_sites(source: Source) -> list[Any]:
    silent = [row for row in source.query(IndexedSites()).records() if row["expired"]]
    names = ", ".join(f"{row['site']} (since {units.moment(row['heard'])} UTC)" for row in silent)
    return [html.Span(f"Silent, so not counted: {names}", className="worse")] if silent else []


def _detail(source: Source, view: View) -> list[Any] | None:
    name = view.get("open")
    found = source.query(Collections(collection=(name,))).records() if name else []
    return (
        replicas.detail(found[0], source.query(Replicas(collection=(name,))).records(), view)
        if name and found
        else None
    )


def _job_set(source: Source, view: View, matching: int) -> list[Any]:
    try:
        job_set = view.query(JobSet, start=None, end=None, last=None)
        outline = job_set.outline(source, matching)
    except QueryError as error:
        return [html.Span(str(error), className="worse")]
    address = f".{_ZIP}?{job_set.query_string()}"
    return [download("Download zip", "primary", href=address), outline]


def _serve_job_sets(app: Dash, source: Source, _settings: Settings) -> None:
    @app.server.get(_ZIP)
    def job_set() -> Response:
        try:
            archive = JobSet.parse(request.args.items(multi=True)).zipped(source)
        except GridboardError as error:
            return Response(f"{error}\n", 400 if isinstance(error, QueryError) else 503, mimetype="text/plain")
        return Response(
            archive, mimetype="application/zip", headers={"Content-Disposition": "attachment; filename=jobs.zip"}
        )


_OUTPUTS = """tiles.children table.rowData pager.children csv.href detail.children matrix.figure matrix.style
    legend.children cut.children matrix-csv.href jobs.children"""
_DRAWING = Drawing("replicas", "/replicas", [f"replicas-{name}" for name in _OUTPUTS.split()], draw)
SCREEN = Screen(PAGE, (_DRAWING,), _serve_job_sets)
