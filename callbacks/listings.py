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
from data import units
from data.asking.answer import Answer
from data.asking.source import Source
from data.clock import Window, iso
from data.store import db
from data.transfers.attempts import Attempts, first_found
from data.transfers.errors import Errors
from data.transfers.query import Transfers
from pages import attempts, links

_MOST_LINKS, _PAGE_ROWS = 500, 200


def draw_links(source: Source, view: View) -> Drawn:
    page, by = opening(source, view), matrix.dimensions(view)
    if page.is_empty:
        return page.drawn
    query = page.selection.turned_into(Transfers, by=by)
    rows = source.ask(query).rows.sort_by([("failed", "descending"), ("throughput", "descending")])
    count = f"{rows.num_rows:,} link{'s' * (rows.num_rows != 1)}, most failures first"
    if rows.num_rows > _MOST_LINKS:
        count = f"The {_MOST_LINKS:,} links with most failures; the CSV has all {rows.num_rows:,}"
    return page.drawn | {
        "links-table.rowData": listings.link_rows(db.records(rows.slice(0, _MOST_LINKS)), *by, view),
        "links-count.children": count,
        "links-csv.href": api_url(query),
    }


def draw_attempts(source: Source, view: View) -> Drawn:
    page = opening(source, view)
    if page.is_empty:
        return page.drawn
    query = page.query(view, Attempts, limit=_PAGE_ROWS)
    answer = first_found(source, query)
    if not page.totals.records()[0]["active"]:
        sums = html.A("See the rows by link", href=view.link("/links"))
        reason = "These figures were aggregated elsewhere, so the store has no record of single attempts."
        return page.drawn | {"notice": notice("No single attempts", reason, sums)}
    if query.pattern:
        named = [
            row["pattern"]
            for row in source.ask(query.turned_into(Errors, search="", offset=0, samples=False)).records()
        ]
        page.drawn["caption"].append(chip("Error", ", ".join(named or query.pattern), view.link(pattern=None)))
    return page.drawn | {
        "attempts-table.rowData": listings.attempt_rows(answer),
        "attempts-pager.children": tables.pager(view, query, answer) + _earlier(view, page.totals.window, answer),
        "attempts-csv.href": downloads.attempts_url(query),
    }


def _earlier(view: View, window: Window, answer: Answer) -> list[Any]:
    if answer.next or answer.window == window:
        return []
    rest = view.link(**{"from": iso(window.start), "to": iso(answer.window.start)})
    reached = f"Searched back to {units.day_and_time(answer.window.start)} UTC"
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
