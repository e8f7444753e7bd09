"""Renders the pages of links, of attempts and of error patterns."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from dash import Dash, html
from flask import Response, request

from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import page_context
from components import failures, listings, matrix, tables
from components.controls import api_url, chip
from components.page import View, notice
from data.core import units
from data.core.clock import Window, iso
from data.core.errors import GridboardError
from data.query.formats import as_csv
from data.query.result import Result
from data.query.session import Session, SessionFactory
from data.store import db
from data.transfers.read import timeline
from data.transfers.read.attempts import Attempts, every_page, first_found
from data.transfers.read.errors import Errors, ErrorTrends
from data.transfers.read.transfers import Transfers
from pages.listings import attempts_layout, errors_layout, links_layout

_MAX_LINKS, _PAGE_ROWS, _ERROR_ROWS = 500, 200, 50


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
        "attempts-csv.href": attempts_url(query),
    }


def _offer_earlier(view: View, window: Window, result: Result) -> list[Any]:
    if result.next or result.window == window:
        return []
    rest = view.link(**{"from": iso(window.start), "to": iso(result.window.start)})
    reached = f"Searched back to {units.day_and_time(result.window.start)} UTC"
    return [html.B(reached), html.A("Search earlier", href=rest, className="button")]


def _register_download(app: Dash, new_session: SessionFactory) -> None:
    """Serves all matching attempts as one CSV file, however many pages of the API they fill."""

    @app.server.get("/attempts.csv")
    def all_attempts() -> Response:
        pages = map(_complete_csv, every_page(new_session(), Attempts.parse(request.args.items(multi=True))))
        first = next(pages)  # now, so that an error is a reply and not a broken file

        def lines() -> Iterator[bytes]:
            yield first
            yield from (page.partition(b"\n")[2] for page in pages)

        return Response(
            lines(), mimetype="text/csv", headers={"Content-Disposition": "attachment; filename=attempts.csv"}
        )


def _complete_csv(result: Result) -> bytes:
    if result.missing:
        raise GridboardError(f"No answer from {', '.join(result.missing)}, so the file would be incomplete.")
    return b"".join(as_csv(result))


def attempts_url(query: Attempts) -> str:
    return f"./attempts.csv?{query.convert_to(Attempts, limit=1000, offset=0).query_string()}"


def render_errors(session: Session, view: View) -> Rendered:
    page = page_context(session, view)
    if page.is_empty:
        return page.rendered
    query = page.query(view, Errors, limit=_ERROR_ROWS)
    result, axis = session.query(query), timeline.time_axis(session, page.transfer_filter, page.totals)
    errors = result.records()
    counts: dict[str, dict[datetime, int]] = defaultdict(dict)
    shown = page.transfer_filter.convert_to(
        ErrorTrends, bin=axis.bin.name, pattern=tuple(error["id"] for error in errors)
    )
    for row in session.query(shown).records() if errors else ():
        counts[row["id"]][row["time"]] = row["count"]
    if query.pattern:
        page.rendered["caption"].append(chip("Pattern", ", ".join(query.pattern), view.link(pattern=None)))
    trends = {pattern: axis.per_second(by_time) for pattern, by_time in counts.items()}
    return page.rendered | {
        "errors-table.children": failures.full_errors(errors, trends, view),
        "errors-pager.children": tables.pager(view, query, result),
        "errors-csv.href": api_url(query.convert_to(Errors, limit=10_000, offset=0)),
    }


_ERRORS = Panel("errors", ["errors-table.children", "errors-pager.children", "errors-csv.href"], render_errors)
ERRORS = Page("/errors", "Errors", errors_layout, (_ERRORS,))
_LINKS = Panel(
    "links", ["links-table.rowData", "links-table.columnDefs", "links-count.children", "links-csv.href"], render_links
)
_ATTEMPTS = Panel(
    "attempts",
    ["attempts-table.rowData", "attempts-table.columnDefs", "attempts-pager.children", "attempts-csv.href"],
    render_attempts,
)
LINKS = Page("/links", "Links", links_layout, (_LINKS,))
ATTEMPTS = Page("/attempts", "Attempts", attempts_layout, (_ATTEMPTS,), register=_register_download)
