"""Draws the page of error patterns."""

from collections import defaultdict
from datetime import datetime

from callbacks.drawing import Drawing, Drawn
from callbacks.screen import Screen
from callbacks.transfers import opening
from components import failures, tables
from components.controls import api_url, chip
from components.page import View
from data.query.source import Source
from data.transfers.read import timeline
from data.transfers.read.errors import Errors, ErrorTrends
from pages.errors import PAGE

_PAGE_ROWS = 50


def draw(source: Source, view: View) -> Drawn:
    page = opening(source, view)
    if page.is_empty:
        return page.drawn
    query = page.query(view, Errors, limit=_PAGE_ROWS)
    result, axis = source.query(query), timeline.time_axis(source, page.selection, page.totals)
    errors = result.records()
    counts: dict[str, dict[datetime, int]] = defaultdict(dict)
    shown = page.selection.convert_to(ErrorTrends, bin=axis.bin.name, pattern=tuple(error["id"] for error in errors))
    for row in source.query(shown).records() if errors else ():
        counts[row["id"]][row["time"]] = row["count"]
    if query.pattern:
        page.drawn["caption"].append(chip("Pattern", ", ".join(query.pattern), view.link(pattern=None)))
    trends = {pattern: axis.per_second(by_time) for pattern, by_time in counts.items()}
    return page.drawn | {
        "errors-table.children": failures.full_errors(errors, trends, view),
        "errors-pager.children": tables.pager(view, query, result),
        "errors-csv.href": api_url(query.convert_to(Errors, limit=10_000, offset=0)),
    }


_DRAWING = Drawing("errors", "/errors", ["errors-table.children", "errors-pager.children", "errors-csv.href"], draw)
SCREEN = Screen(PAGE, (_DRAWING,))
