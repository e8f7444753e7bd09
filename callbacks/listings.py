"""Renders the tables of links and of attempts."""

from typing import Any

from dash import html

from callbacks import downloads
from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import page_context
from components import listings, matrix, tables
from components.controls import api_url, chip
from components.page import View, notice
from data.core import units
from data.core.clock import Window, iso
from data.query.result import Result
from data.query.session import Session
from data.store import db
from data.transfers.read.attempts import Attempts, first_found
from data.transfers.read.errors import Errors
from data.transfers.read.transfers import Transfers
from pages import attempts, links

_MAX_LINKS, _PAGE_ROWS = 500, 200


def render_links(session: Session, view: View) -> Rendered:
    page, by = page_context(session, view), matrix.dimensions(view)
    if page.is_empty:
        return page.rendered
    query = page.transfer_filter.convert_to(Transfers, by=by)
    rows = session.query(query).rows.sort_by([("failed", "descending"), ("throughput", "descending")])
    count = f"{units.counted(rows.num_rows, 'link')}, most failures first"
    if rows.num_rows > _MAX_LINKS:
        count = f"The {_MAX_LINKS:,} links with most failures; the CSV has all {rows.num_rows:,}"
    return page.rendered | {
        "links-table.rowData": listings.link_rows(db.records(rows.slice(0, _MAX_LINKS)), *by, view),
        "links-table.columnDefs": [column.definition() for column in listings.link_columns(*by)],
        "links-count.children": count,
        "links-csv.href": api_url(query),
    }


def render_attempts(session: Session, view: View) -> Rendered:
    page = page_context(session, view)
    if page.is_empty:
        return page.rendered
    query = page.query(view, Attempts, limit=_PAGE_ROWS)
    result = first_found(session, query)
    if not page.totals.records()[0]["active"]:
        sums = html.A("See the rows by link", href=view.link("/links"))
        reason = "These figures were aggregated elsewhere, so the store has no record of single attempts."
        return page.rendered | {"notice": notice("No single attempts", reason, sums)}
    if query.pattern:
        named = [
            row["pattern"]
            for row in session.query(query.convert_to(Errors, search="", offset=0, samples=False)).records()
        ]
        page.rendered["caption"].append(chip("Error", ", ".join(named or query.pattern), view.link(pattern=None)))
    columns = listings.attempt_columns(view.choice("table", listings.ATTEMPT_TABLES))
    return page.rendered | {
        "attempts-table.columnDefs": [column.definition() for column in columns],
        "attempts-table.rowData": listings.attempt_rows(result, columns, view.bits),
        "attempts-pager.children": tables.pager(view, query, result) + _offer_earlier(view, page.totals.window, result),
        "attempts-csv.href": downloads.attempts_url(query),
    }


def _offer_earlier(view: View, window: Window, result: Result) -> list[Any]:
    if result.next or result.window == window:
        return []
    rest = view.link(**{"from": iso(window.start), "to": iso(result.window.start)})
    reached = f"Searched back to {units.day_and_time(result.window.start)} UTC"
    return [html.B(reached), html.A("Search earlier", href=rest, className="button")]


_LINKS = Panel(
    "links", ["links-table.rowData", "links-table.columnDefs", "links-count.children", "links-csv.href"], render_links
)
_ATTEMPTS = Panel(
    "attempts",
    ["attempts-table.rowData", "attempts-table.columnDefs", "attempts-pager.children", "attempts-csv.href"],
    render_attempts,
)
LINKS = Page("/links", "Links", links.layout, (_LINKS,))
ATTEMPTS = Page("/attempts", "Attempts", attempts.layout, (_ATTEMPTS,), register=downloads.register)
