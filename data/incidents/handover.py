"""What one shift tells the next."""

from ..core import units
from ..core.clock import Window
from .incident import Incident


def describe(incident: Incident) -> str:
    until = f" until {units.moment(incident.until)}" if incident.until else ""
    author = f" ({incident.noted_by})" if incident.noted_by else ""
    lines = [
        f"{incident.title}, from {units.moment(incident.since)}{until} UTC"
        + ", in a declared downtime" * incident.in_downtime,
        incident.evidence,
        *(f"Top error: {error.pattern}" for error in incident.errors[:1]),
        *([f"Ticket: {incident.ticket}"] if incident.ticket else []),
        *([f"Note{author}: {' '.join(incident.note.split())}"] if incident.note else []),
    ]
    return "\n  ".join(lines)


def handover(found: list[Incident], shift: Window, filters: str, missing: tuple[str, ...]) -> str:
    groups = {
        "Opened and still going on": [one for one in found if one.ongoing and one.since >= shift.start],
        "Remaining from before": [one for one in found if one.ongoing and one.since < shift.start],
        "Closed": [one for one in found if not one.ongoing],
    }
    lines = [" · ".join(filter(None, [f"Handover for {units.period(shift)}", filters]))]
    lines += [f"Incomplete: no answer from {', '.join(missing)}"] * bool(missing)
    for title, group in groups.items():
        lines += ["", f"{title}: {len(group) or 'none'}", *(f"- {describe(one)}" for one in group)]
    return "\n".join(lines) + "\n"
