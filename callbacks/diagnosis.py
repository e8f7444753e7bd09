"""What the pages of a link, a site and an incident share: the verdict, the ticket, errors and failed attempts."""

from dataclasses import replace
from typing import Any

from dash import html

from callbacks.listings import attempts_url
from callbacks.page import Rendered
from components import failures, incidents, ticket
from components.controls import api_url
from components.page import View
from components.tables import Row
from data.core import clock
from data.core.clock import INSTANT, TEN_MINUTES, Window
from data.incidents.incident import Incident
from data.incidents.notes import read_notes
from data.incidents.query import Incidents
from data.incidents.query import incidents as to_incidents
from data.incidents.verdicts import Assessment, Verdict
from data.query.session import Session
from data.transfers.read.attempts import Attempts
from data.transfers.read.errors import Errors
from data.transfers.read.filter import TransferFilter
from data.transfers.read.transfers import Transfers

_MAX_ERRORS, _MAX_ATTEMPTS = 6, 8
_OUTPUTS = (
    "verdict.children",
    "ticket.children",
    "errors.children",
    "errors-csv.href",
    "attempts.children",
    "all.href",
    "csv.href",
)


def outputs(name: str) -> list[str]:
    return [f"{name}-{output}" for output in _OUTPUTS]


def read_latest(session: Session, transfer_filter: TransferFilter, outcome: str, count: int = 1) -> list[Row]:
    return session.query(transfer_filter.convert_to(Attempts, outcome=(outcome,), limit=count)).records()


def render_verdict(
    session: Session, view: View, transfer_filter: TransferFilter, assessment: Assessment, verdict: Verdict
) -> html.Section:
    """Renders the banner of a site or a link."""
    present, shares = _render_present(session, view, transfer_filter), incidents.shares(assessment, view)
    if not (incident := verdict.incident):
        return incidents.finding_banner(verdict.sentence, assessment.finding, present, beside=shares)
    title = html.A(verdict.sentence, href=incidents.address(incident, view))
    notes = read_notes(session, [incident])[incident.id]
    return incidents.incident_banner(
        title, incident, notes, incidents.caveat(assessment.finding), present, beside=shares
    )


def _render_present(session: Session, view: View, transfer_filter: TransferFilter) -> html.P | None:
    """Renders a remark on what is going on now, with a link to it, if the window is in the past."""
    now = clock.now()
    if transfer_filter.window(session).end >= now:
        return None
    found = to_incidents(session.query(transfer_filter.convert_to(Incidents).within(Window(now - INSTANT, now))))
    ongoing = "; ".join(one.title for one in found if incidents.is_current(one))
    text = f"This window is in the past. Now: {ongoing}. " if ongoing else "This window is in the past. "
    return html.P([text, html.A("See the last 4 hours", href=view.link(last="4h"))], className="aside")


def write_ticket(
    session: Session,
    view: View,
    subject: str,
    transfer_filter: TransferFilter,
    assessment: Assessment,
    verdict: Verdict,
) -> str:
    """Writes the ticket of a site or a link: that of the verdict's incident, if there is one."""
    if verdict.incident:
        return write_incident_ticket(session, view, verdict.incident)
    evidence = read_evidence(session, transfer_filter.within(_without_filling_bin(transfer_filter.window(session))))
    introduction = f"{verdict.sentence} {assessment.finding.advice}"
    return ticket.write_for_traffic(subject, introduction, evidence, view.permalink(evidence.window))


def write_incident_ticket(session: Session, view: View, incident: Incident) -> str:
    """Writes a ticket whose link names its filters and window, and so shows the same counts however things go on."""
    own = select_traffic(view, incident.filters(), _without_filling_bin(incident.span))
    evidence = read_evidence(session, own, incident.cause)
    if incident.kind in ("slow", "silence"):  # Any failures of their traffic are another fault's.
        evidence = replace(evidence, errors=[], example=None)
    link = View("/incident", (("id", incident.id), ("counts", "ticket"), *own.pairs()), base=view.base)
    notes = read_notes(session, [incident])[incident.id]
    return ticket.write_for_incident(incident, notes, evidence, link.permalink(evidence.window))


def select_traffic(view: View, filters: dict[str, Any], window: Window) -> TransferFilter:
    """Selects traffic by an incident's filters. Of the page's own parameters only its names for sites apply."""
    return TransferFilter(names=view.query(TransferFilter).names, **filters).within(window)


def _without_filling_bin(window: Window) -> Window:
    """Cuts off the present ten minutes, whose counts will grow, unless they are all that there is."""
    end = min(window.end, TEN_MINUTES.floor(clock.now()))
    return Window(window.start, end) if end > window.start else window


def read_evidence(session: Session, transfer_filter: TransferFilter, cause: str | None = None) -> ticket.Evidence:
    """Reads the counts and errors that match a filter, with an example of the commonest error of this cause."""
    totals = session.query(transfer_filter.convert_to(Transfers))
    errors = session.query(transfer_filter.convert_to(Errors, samples=False)).records()
    error = min(errors, key=lambda row: row["cause"] != cause, default=None)
    examples = []
    if error and error["last"]:  # Aggregated rows have no single attempts.
        moment = TEN_MINUTES.widen(Window(error["last"], error["last"] + INSTANT))
        query = transfer_filter.convert_to(Attempts, pattern=(error["id"],), limit=1).within(moment)
        examples = session.query(query).records()
    return ticket.Evidence(
        transfer_filter.caption(), totals.window, totals.records()[0], errors, next(iter(examples), None)
    )


def render_failures(session: Session, view: View, name: str, transfer_filter: TransferFilter) -> Rendered:
    """Renders the errors and the latest failed attempts. `view` must have the filter's filters and window."""
    errors = session.query(transfer_filter.convert_to(Errors, samples=False)).records()[:_MAX_ERRORS]
    return {
        f"{name}-errors.children": failures.brief_errors(errors, view),
        f"{name}-errors-csv.href": api_url(transfer_filter.convert_to(Errors)),
        f"{name}-attempts.children": failures.failed_attempts(
            read_latest(session, transfer_filter, "failed", _MAX_ATTEMPTS)
        ),
        f"{name}-all.href": view.link("/attempts", outcome="failed"),
        f"{name}-csv.href": attempts_url(transfer_filter.convert_to(Attempts, outcome=("failed",))),
    }
