"""Draws the tables of links and of attempts."""

from typing import Any

from dash import html

from callbacks import downloads
from callbacks.drawing import Drawing, Drawn
from callbacks.screen import Screen
from callbacks.transfers import opening
from components import listings, matrix, tables
from components.controls import api_url, chip
from components.page import View, notice
from data.core import units
from data.core.clock import Window, iso
from data.query.result import Result
from data.query.source import Source
from data.store import db
from data.transfers.read.attempts import Attempts, first_found
from data.transfers.read.errors import Errors
from data.transfers.read.transfers import Transfers
from pages import attempts, links

_MAX_LINKS, _PAGE_ROWS = 500, 200


def draw_links(source: Source, view: View) -> Drawn:
    page, by = opening(source, view), matrix.dimensions(view)
    if page.is_empty:
        return page.drawn
    query = page.selection.convert_to(Transfers, by=by)
    rows = source.query(query).rows.sort_by([("failed", "descending"), ("throughput", "descending")])
    count = f"{rows.num_rows:,} link{'s' * (rows.num_rows != 1)}, most failures first"
    if rows.num_rows > _MAX_LINKS:
        count = f"The {_MAX_LINKS:,} links with most failures; the CSV has all {rows.num_rows:,}"
    return page.drawn | {
        "links-table.rowData": listings.link_rows(db.records(rows.slice(0, _MAX_LINKS)), *by, view),
        "links-count.children": count,
        "links-csv.href": api_url(query),
    }


def draw_attempts(source: Source, view: View) -> Drawn:
    page = opening(source, view)
    if page.is_empty:
        return page.drawn
    query = page.query(view, Attempts, limit=_PAGE_ROWS)
    result = first_found(source, query)
    if not page.totals.records()[0]["active"]:
        sums = html.A("See the rows by link", href=view.link("/links"))
        reason = "These figures were aggregated elsewhere, so the store has no record of single attempts."
        return page.drawn | {"notice": notice("No single attempts", reason, sums)}
    if query.pattern:
        named = [
            row["pattern"]
            for row in source.query(query.convert_to(Errors, search="", offset=0, samples=False)).records()
        ]
        page.drawn["caption"].append(chip("Error", ", ".join(named or query.pattern), view.link(pattern=None)))
    return page.drawn | {
        "attempts-table.rowData": listings.attempt_rows(result),
        "attempts-pager.children": tables.pager(view, query, result) + _earlier(view, page.totals.window, result),
        "attempts-csv.href": downloads.attempts_url(query),
    }


def _earlier(view: View, window: Window, result: Result) -> list[Any]:
    if result.next or result.window == window:
        return []
    rest = view.link(**{"from": iso(window.start), "to": iso(result.window.start)})
    reached = f"Searched back to {units.day_and_time(result.window.start)} UTC"
    return [html.B(reached), html.A("Search earlier", href=rest, className="button")]


_LINKS = Drawing("links", "/links", ["links-table.rowData", "links-count.children", "links-csv.href"], draw_links)
_ATTEMPTS = Drawing(
    "attempts",
    "/attempts",
    ["attempts-table.rowData", "attempts-pager.children", "attempts-csv.href"],
    draw_attempts,
)
LINKS = Screen(links.PAGE, (_LINKS,))
ATTEMPTS = Screen(attempts.PAGE, (_ATTEMPTS,), downloads.register)
