"""Renders the health page."""

from contextlib import suppress

from callbacks.page import Page, Panel, Rendered
from components import health as panels
from components.page import View
from data.admin.resources import Collectors, StoreSize, UnknownHosts
from data.core.errors import GridboardError
from data.ingest.rejects import RejectReasons, Rejects
from data.query.query import Query
from data.query.redaction import PrivateError
from data.query.result import Result
from data.query.session import Session
from data.transfers.health import Health, judge_freshness
from pages.health import layout

_ROWS = 12


def render(session: Session, view: View) -> Rendered:
    reason = view.get("reason") or ""
    queries = Collectors(), RejectReasons(limit=_ROWS), StoreSize(), UnknownHosts(limit=_ROWS)
    health = session.query(Health())
    jobs, reasons, size, hosts = (_try_query(session, query) for query in queries)
    chosen = Rejects.parse([("reason", reason[:1000]), ("limit", "5")])
    shown = [
        panels.members(health),
        panels.feeds(health),
        panels.unless_failed("Collectors", jobs, panels.collectors),
        panels.unless_failed("Set aside", reasons, lambda result: panels.reasons(result, view)),
        reason
        and panels.unless_failed("Records", _try_query(session, chosen), lambda a: panels.records(a, chosen, view)),
        panels.unless_failed("Unknown hosts", hosts, panels.unknown_hosts),
        panels.unless_failed("Store", size, panels.store),
    ]
    results = [result if isinstance(result, Result) else None for result in (jobs, reasons, size)]
    return {
        "health-tiles.children": panels.tiles(judge_freshness(health), *results),
        "health-panels.children": [panel for panel in shown if panel],
    }


def _try_query(session: Session, query: Query) -> Result | str | None:
    """Returns the result, None if it is private, or the error's text: this page must open on a damaged store."""
    try:
        with suppress(PrivateError):
            return session.query(query)
    except GridboardError as error:
        return str(error)
    return None


PAGE = Page(
    "/health",
    "Health",
    layout,
    (Panel("health", ["health-tiles.children", "health-panels.children"], render, cached=False),),
)
