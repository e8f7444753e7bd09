"""Renders the page of error patterns."""

from collections import defaultdict
from datetime import datetime

from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import page_context
from components import failures, tables
from components.controls import api_url, chip
from components.page import View
from data.query.session import Session
from data.transfers.read import timeline
from data.transfers.read.errors import Errors, ErrorTrends
from pages.errors import layout

_PAGE_ROWS = 50


def render(session: Session, view: View) -> Rendered:
    page = page_context(session, view)
    if page.is_empty:
        return page.rendered
    query = page.query(view, Errors, limit=_PAGE_ROWS)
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


_PANEL = Panel("errors", ["errors-table.children", "errors-pager.children", "errors-csv.href"], render)
PAGE = Page("/errors", "Errors", layout, (_PANEL,))
