"""Incidents in plain text, for the handover between shifts and for notifications."""

from collections.abc import Sequence

from ..core import units
from ..query.session import Session
from ..transfers.read.filter import TransferFilter
from .incident import Incident
from .notes import Note, read_notes
from .query import Incidents, incidents
from .verdicts import assess


def describe_span(incident: Incident) -> str:
    """Says when an incident began and ended, and how it stands to a declared downtime."""
    text = f"from {units.moment(incident.since)}"
    text += f" until {units.moment(incident.until)} UTC" if incident.until else " UTC"
    if incident.downtime_ended:
        return f"{text}, overrunning a downtime that ended at {units.moment(incident.downtime_ended)} UTC"
    return f"{text}, in a declared downtime" if incident.in_downtime else text


def describe_advice(incident: Incident) -> str:
    """Says who should act and what to check first."""
    return f"This is for {incident.who_acts}. {incident.check_first}" if incident.who_acts else incident.check_first


def describe_notes(notes: Sequence[Note]) -> list[str]:
    """Gives a line for each ticket and each note, oldest first."""
    lines = []
    for note in notes:
        author = f" ({note.author})" if note.author else ""
        if note.ticket:
            lines.append(f"Ticket: {note.ticket}")
        if note.note:
            lines.append(f"Note{author}: {' '.join(note.note.split())}")
        if note.reopens:
            lines.append(f"Marked as needing attention again{author}")
    return lines


def describe(incident: Incident, notes: Sequence[Note]) -> list[str]:
    """Gives the lines that follow an incident's title. No text from outside can start a line."""
    facts = {
        "Evidence": incident.evidence,
        "Top error": incident.errors[0].pattern if incident.errors else "",
        "Next step": "" if incident.until else describe_advice(incident),
    }
    return [f"{title}: {' '.join(text.split())}" for title, text in facts.items() if text] + describe_notes(notes)


def link_to(incident: Incident, dashboard: str) -> str:
    """Returns the permanent address of an incident's page, given that of the Overview or another page."""
    base = dashboard.partition("?")[0].rstrip("/")
    return f"{base}/incident?id={incident.id}"


def write_handover(session: Session, query: Incidents, dashboard: str = "") -> str:
    """Lists what opened, remains and closed in the query's window. With `dashboard`, each incident has its link."""
    result = session.query(query.convert_to(Incidents, limit=10_000))
    found, shift = incidents(result), result.window
    notes = read_notes(session, found)
    groups = {
        "Opened and still going on": [one for one in found if one.ongoing and one.since >= shift.start],
        "Remaining from before": [one for one in found if one.ongoing and one.since < shift.start],
        "Closed": [one for one in found if not one.ongoing],
    }
    lines = [" · ".join(filter(None, [f"Handover for {units.period(shift)}", query.caption()]))]
    finding = assess(session, query.convert_to(TransferFilter).within(shift)).finding
    if finding.level in ("stale", "failing"):
        lines.append(f"{finding.headline}: {finding.detail}")
    if result.missing:
        lines.append(f"Incomplete: no answer from {', '.join(result.missing)}")
    for title, group in groups.items():
        lines += ["", f"{title}: {len(group) or 'none'}"]
        for incident in group:
            lines.append(f"- {incident.title}, {describe_span(incident)}")
            lines += [f"  {line}" for line in describe(incident, notes[incident.id])]
            if dashboard:
                lines.append(f"  {link_to(incident, dashboard)}")
    return "\n".join(lines) + "\n"
