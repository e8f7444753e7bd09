"""What the pages of a link and of a site share: errors, failed attempts, the verdict and the ticket."""

from typing import Any

import pyarrow.compute as pc
from dash import html

from callbacks.downloads import attempts_url
from callbacks.page import Rendered
from callbacks.transfers import PageContext
from components import failures, incidents, ticket
from components.controls import api_url
from components.page import View
from components.tables import Row
from data.core.clock import INSTANT, TEN_MINUTES, Window
from data.incidents.incident import Incident
from data.incidents.verdicts import Verdict
from data.query.session import Session
from data.store import db
from data.transfers.read.attempts import Attempts
from data.transfers.read.errors import Errors
from data.transfers.read.filter import TransferFilter

_ERRORS, _ATTEMPTS, _OTHERS = 6, 8, 4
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


def latest(session: Session, selection: TransferFilter, outcome: str, count: int = 1) -> list[dict[str, Any]]:
    return session.query(selection.convert_to(Attempts, outcome=(outcome,), limit=count)).records()


def render(
    session: Session, view: View, name: str, subject: str, page: PageContext, verdict: Verdict, found: list[Incident]
) -> Rendered:
    selection, totals = page.selection, page.totals
    errors = session.query(selection.convert_to(Errors, limit=_ERRORS, samples=False)).records()
    failed = latest(session, selection, "failed", _ATTEMPTS)
    incident = verdict.incident
    text = ticket.text(
        subject,
        verdict,
        totals.window,
        selection.caption(),
        totals.records()[0],
        errors,
        _example(session, selection, errors, failed),
        view.permalink(totals.window),
    )
    banner = incidents.verdict(
        verdict.sentence, incident, incident and incident.evidence, _others(found, incident, view)
    )
    return {
        f"{name}-verdict.children": banner,
        f"{name}-ticket.children": text,
        f"{name}-errors.children": failures.brief_errors(errors, view),
        f"{name}-errors-csv.href": api_url(selection.convert_to(Errors, limit=10_000)),
        f"{name}-attempts.children": failures.failed_attempts(failed),
        f"{name}-all.href": view.link("/attempts", outcome="failed"),
        f"{name}-csv.href": attempts_url(selection.convert_to(Attempts, outcome=("failed",))),
    }


def _example(session: Session, selection: TransferFilter, errors: list[Row], failed: list[Row]) -> Row | None:
    """The latest failure with the commonest error, since the very latest may be an unrelated one."""
    if not (errors and (last := errors[0]["last"])):
        return None
    if not any(row["end"] == last for row in failed):
        moment = TEN_MINUTES.widen(Window(last, last + INSTANT))
        rows = session.query(selection.convert_to(Attempts, outcome=("failed",)).within(moment)).rows
        failed = db.records(rows.filter(pc.field("end") == last.replace(tzinfo=None)))
    return next((row for row in failed if row["end"] == last), None)


def _others(found: list[Incident], shown: Incident | None, view: View) -> list[Any]:
    others = [incident for incident in found if incident is not shown][:_OTHERS]
    links = [html.A(f"{one.title} ({incidents.when(one)})", href=incidents.address(one, view)) for one in others]
    return [part for place, link in enumerate(links) for part in ("; " if place else "Also involved: ", link)]
