"""Renders the replicas page, and serves its job set as a zip."""

from typing import Any

from dash import Dash, html
from flask import Response, request

from callbacks.applicable import applicable
from callbacks.page import Page, Panel, Rendered
from components import replicas, tables
from components.controls import api_url, caption, download, not_applied
from components.page import View, notice, without_filters
from data.core import units
from data.core.errors import GridboardError, QueryError
from data.feeds import agc, replica_tables, rucio_dump
from data.incidents.avoidance import find_sites_to_avoid
from data.query.session import Session, SessionFactory
from data.replicas.job_sets import JobSet
from data.replicas.queries import Collections, Completeness, IndexedSites, Replicas
from pages.replicas import layout

_PAGE_ROWS = 200
_ZIP = "/replicas.zip"


def render(session: Session, view: View) -> Rendered:
    usable = applicable(session, view, JobSet)
    # The catalogue has no time, so the window that follows the viewer from page to page is only kept in links.
    query = usable.view.query(Collections, limit=_PAGE_ROWS, start=None, end=None, last=None)
    sums = query.convert_to(Completeness)
    # A site's share is of the whole stream, not of what the site holds.
    whole = sums.convert_to(Completeness, site=(), filesystem=(), copies=())
    listed, *_ = session.query_many([query, sums, whole])
    _period, *chips = caption(view, query, listed.window)
    rendered: Rendered = {"caption": [*chips, *not_applied(usable.ignored), *_silent_sites(session)]}
    streams = [row for row in session.query(sums).records() if row["site"] is None]
    if not streams:
        return rendered | {"notice": _nothing(session, view, query)}
    shares = session.query(whole).records()
    down, across, cut = replicas.axes(shares, query.site)
    return rendered | {
        "replicas-tiles.children": replicas.tiles(streams, view),
        "replicas-table.rowData": replicas.collection_rows(listed.records(), view),
        "replicas-pager.children": tables.pager(view, query, listed),
        "replicas-csv.href": api_url(query.convert_to(Collections, limit=10_000, offset=0)),
        "replicas-detail.children": _detail(session, view),
        "replicas-matrix.figure": replicas.heatmap(shares, down, across, view.theme),
        "replicas-matrix.style": replicas.size(down, across),
        "replicas-legend.children": replicas.legend(view.theme),
        "replicas-cut.children": cut,
        "replicas-matrix-csv.href": api_url(whole),
        "replicas-jobs.children": _job_set(session, usable.view, sum(row["collections"] for row in streams)),
    }


def _nothing(session: Session, view: View, query: Collections) -> html.Div:
    if not session.query(Collections(limit=1)).rows.num_rows:
        return replicas.no_catalogue()
    return notice("No collection matches", *without_filters(view, query.filters()))


def _silent_sites(session: Session) -> list[Any]:
    silent = [row for row in session.query(IndexedSites()).records() if row["expired"]]
    names = ", ".join(f"{row['site']} (since {units.moment(row['heard'])} UTC)" for row in silent)
    return [html.Span(f"Silent, so not counted: {names}", className="worse")] if silent else []


def _detail(session: Session, view: View) -> list[Any] | None:
    name = view.get("open")
    found = session.query(Collections(collection=(name,))).records() if name else []
    return (
        replicas.detail(found[0], session.query(Replicas(collection=(name,))).records(), view)
        if name and found
        else None
    )


def _job_set(session: Session, view: View, matching: int) -> list[Any]:
    try:
        job_set = view.query(JobSet, start=None, end=None, last=None)
        outline = job_set.describe(session, matching)
    except QueryError as error:
        return [html.Span(str(error), className="worse")]
    address = f".{_ZIP}?{job_set.query_string()}"
    return [download("Download zip", "primary", href=address), outline]


def _serve_job_sets(app: Dash, new_session: SessionFactory) -> None:
    @app.server.get(_ZIP)
    def job_set() -> Response:
        try:
            wanted, session = JobSet.parse(request.args.items(multi=True)), new_session()
            archive = wanted.build_zip(session, find_sites_to_avoid(session) if wanted.avoid_trouble else {})
        except GridboardError as error:
            return Response(f"{error}\n", 400 if isinstance(error, QueryError) else 503, mimetype="text/plain")
        return Response(
            archive, mimetype="application/zip", headers={"Content-Disposition": "attachment; filename=jobs.zip"}
        )


_OUTPUTS = """tiles.children table.rowData pager.children csv.href detail.children matrix.figure matrix.style
    legend.children cut.children matrix-csv.href jobs.children"""
_PANEL = Panel("replicas", [f"replicas-{name}" for name in _OUTPUTS.split()], render)
PAGE = Page(
    "/replicas",
    "Replicas",
    layout,
    (_PANEL,),
    feeds=tuple(feed.name for feed in (*replica_tables.FEEDS, rucio_dump.FEED, agc.FEED)),
    register=_serve_job_sets,
)
