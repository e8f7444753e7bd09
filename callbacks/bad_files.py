"""Renders the page of replicas that keep failing."""

from dash import html

from callbacks.incidents import default_to_days
from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import page_context
from components import tables
from components.controls import api_url
from components.page import View, notice
from components.tables import Column
from data.core import units
from data.query.session import Session
from data.transfers.read.bad_files import BadFiles
from pages.incidents import bad_files_layout

_PAGE_ROWS = 100
_COLUMNS = (
    Column("site", "Site"),
    Column("file", "Replica and last error", 320, grow=1),
    Column("cause", "Cause"),
    Column("failures", "Failures", is_number=True),
    Column("last", "First and last (UTC)"),
    Column("served_by", "Served instead by"),
)
_CELLS = {
    "file": lambda row: [
        html.Div(row["file"], className="url"),
        html.Div((row["error"] or "").replace(row["file"], "…"), className="aside sample"),
    ],
    "cause": lambda row: [html.Div(row["cause"]), html.Div("lost" if row["lost"] else "may return", className="aside")],
    "last": lambda row: [
        html.Div(units.day_and_time(row["first"]), className="aside"),
        units.day_and_time(row["last"]),
    ],
    "served_by": lambda row: row["served_by"] or html.Span("none seen", className="aside"),
}


def render(session: Session, view: View) -> Rendered:
    if session.redacts:
        return {"notice": notice("Not shown here", "A public server does not show the names of files.")}
    view = default_to_days(session, view, 1)  # It reads every record since the first failure.
    page = page_context(session, view)
    if page.is_empty:
        return page.rendered
    query = page.query(view, BadFiles, limit=_PAGE_ROWS)
    result, whole = session.query(query), query.convert_to(BadFiles, limit=1000, offset=0)
    links: dict[str, tables.Link] = {
        "site": lambda row: view.focus("/site", site=row["site"]),
        "failures": lambda row: view.link("/attempts", search=row["file"], outcome="failed"),
    }
    nothing = f"No replica has failed {units.counted(query.min_failures, 'time')} through a fault of its own."
    return page.rendered | {
        "files-table.children": tables.plain(result.records(), _COLUMNS, links, cells=_CELLS, nothing=nothing),
        "files-pager.children": tables.pager(view, query, result),
        "files-csv.href": api_url(whole),
        "files-list.href": f"./bad-files.txt?{whole.query_string()}",
    }


_OUTPUTS = ["files-table.children", "files-pager.children", "files-csv.href", "files-list.href"]
PAGE = Page("/bad-files", "Bad files", bad_files_layout, [Panel("bad-files", _OUTPUTS, render)], in_navigation=False)
