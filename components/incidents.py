"""Incidents as cards, and a verdict for one site or link."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from dash import html

from components.page import View, data, icon
from data.core import clock, units
from data.core.clock import INSTANT
from data.core.viewer import current_viewer
from data.incidents.incident import Incident
from data.query.redaction import HIDDEN
from data.transfers.error_patterns import NO_MESSAGE

_ICONS = {"site": "hdd-rack", "link": "arrow-left-right", "instance": "diagram-3", "silence": "volume-mute"}
_HISTORY = timedelta(days=3)  # what was last seen longer ago than this cannot be called ongoing


def address(incident: Incident, view: View) -> str:
    if incident.site:
        return view.focus("/site", site=incident.site)
    if incident.kind == "link":
        return view.focus("/link", src=incident.src, dst=incident.dst)
    return view.focus("/errors", instance=incident.instance) if incident.kind == "instance" else view.focus("/health")


def when(incident: Incident) -> str:
    if incident.until:
        return f"{_time(incident.since)} to {_time(incident.until, incident.since)} UTC"
    return f"since {_time(incident.since)} UTC"


def _time(time: datetime, day_of: datetime | None = None) -> str:
    return f"{time:%H:%M}" if time.date() == (day_of or clock.now()).date() else units.day_and_time(time)


def state(incident: Incident) -> str:
    return "over" if not incident.ongoing else "ongoing" if incident.needs_attention else "known"


def badges(incident: Incident) -> list[html.Span]:
    is_history = clock.now() - incident.last_seen > _HISTORY
    names = [
        "Over" if not incident.ongoing else "Not seen to end" if is_history else "Ongoing",
        *["In downtime"] * incident.in_downtime,
        *["Reported"] * incident.known,
    ]
    return [html.Span(name, className="state") for name in names]


def headline(incident: Incident) -> list[Any]:
    return [icon(_ICONS[incident.kind]), html.B(incident.name), f" {incident.trouble}"]


def note_button(incident: Incident) -> html.Button | None:
    """`assets/shift.js` opens the form."""
    if not current_viewer().may_write:
        return None
    during = clock.iso(incident.until - INSTANT if incident.until else clock.now())
    values = data(
        subject=incident.subject,
        during=during,
        title=incident.title,
        ticket=incident.ticket or "",
        note=incident.note or "",
    )
    return html.Button("Edit note" if incident.known else "Add ticket", className="add-note", **values)


def _note(incident: Incident) -> html.P | None:
    if not incident.known or HIDDEN in (incident.ticket, incident.note):
        return None
    ticket = (
        html.A([icon("ticket"), " Ticket"], href=incident.ticket, target="_blank", rel="noreferrer")
        if incident.ticket
        else None
    )
    author = html.Span(incident.noted_by, className="aside")
    return html.P([ticket, incident.note, author], className="shift-note")


def _facts(incident: Incident) -> list[Any]:
    return [html.Div([*badges(incident), when(incident), note_button(incident)], className="facts"), _note(incident)]


def _top_error(incident: Incident) -> list[html.Code]:
    return [html.Code(top.pattern, title=top.pattern) for top in incident.errors[:1] if top.pattern != NO_MESSAGE]


def card(incident: Incident, view: View) -> html.Li:
    parts = [
        html.A(headline(incident), href=address(incident, view), className="title"),
        *_facts(incident),
        html.P(incident.evidence.replace(" %", "\N{NO-BREAK SPACE}%")),
        *_top_error(incident),
    ]
    return html.Li(parts, className=f"incident {state(incident)}")


def cards(incidents: Sequence[Incident], view: View, has_attempts: bool) -> Any:
    if incidents:
        return html.Ul([card(incident, view) for incident in incidents], className="incidents")
    if not has_attempts:
        return html.Div(
            "No successes or failures are recorded here, so there is nothing to judge.", className="nothing"
        )
    words = "No site, link or instance fails beyond the ordinary, and none has fallen silent."
    return html.Div([icon("check-circle"), html.H3("No incidents"), words], className="nothing clear")


def tally(incidents: Sequence[Incident]) -> str:
    ongoing = sum(incident.ongoing for incident in incidents)
    counts = ((ongoing, "ongoing"), (len(incidents) - ongoing, "over"))
    return ", ".join(f"{count} {word}" for count, word in counts if count)


def verdict(sentence: Any, incident: Incident | None, *evidence: Any) -> html.Section:
    facts = [*_facts(incident), *_top_error(incident)] if incident else []
    parts = [html.H2(sentence), *facts, *(html.P(part) for part in evidence if part)]
    return html.Section(parts, className=f"verdict incident {state(incident) if incident else 'clear'}")
