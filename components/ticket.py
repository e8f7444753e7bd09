"""Plain text for a GGUS ticket, and the button that copies it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dash import html

from components.page import icon
from components.tables import Row
from data.core import units
from data.core.clock import Window
from data.incidents.handover import describe_advice, describe_notes, describe_span
from data.incidents.incident import Incident
from data.incidents.notes import Note

_MAX_PEERS, _MAX_ERRORS = 12, 3
_EXAMPLE = {"src_url": "Source", "dst_url": "Destination", "error": "Error", "job_id": "Job", "log_link": "FTS log"}


@dataclass(frozen=True)
class Evidence:
    """The figures that a ticket quotes, all of one filter and window."""

    filters: str
    window: Window
    totals: Row
    errors: list[Row]
    example: Row | None

    def describe_counts(self) -> str:
        failed, attempts = self.totals["failed"], self.totals["failed"] + self.totals["succeeded"]
        if not attempts:
            return "none"
        return f"{failed:,} failed of {attempts:,} (efficiency {units.percent(self.totals['efficiency'])})"


def write_for_incident(incident: Incident, notes: Sequence[Note], evidence: Evidence, link: str) -> str:
    peers = ", ".join(incident.peers[:_MAX_PEERS])
    if len(incident.peers) > _MAX_PEERS:
        peers += f" and {len(incident.peers) - _MAX_PEERS} more"
    # An ongoing fault's own evidence counts the bin that is still filling, and would contradict the ticket's counts.
    is_steady = incident.until or incident.kind in ("slow", "silence")
    details = {
        "Since": describe_span(incident).removeprefix("from "),
        "Role": incident.role,
        "Evidence": incident.evidence if is_steady else None,
        "Usual efficiency": None if incident.usual is None else units.percent(incident.usual),
        "Efficiency of the traffic beside it": None
        if incident.complement is None
        else units.percent(incident.complement),
        "Cause": incident.cause,
        "Host named in the errors": incident.named_host,
        "Not ruled out": incident.alternative,
        "Peers affected": peers,
        "Declared downtime": "yes" if incident.in_downtime or incident.downtime_ended else "none that covers it",
    }
    lines = [f"{title}: {value}" for title, value in details.items() if value]
    return _write(incident.title, describe_advice(incident), evidence, [*lines, *describe_notes(notes)], link)


def write_for_traffic(subject: str, verdict: str, evidence: Evidence, link: str) -> str:
    return _write(f"Transfers of {subject}", verdict, evidence, [], link)


def _write(subject: str, introduction: str, evidence: Evidence, details: list[str], link: str) -> str:
    counts = [
        f"Selection: {evidence.filters or 'all traffic'}",
        f"Window: {units.period(evidence.window)}",
        f"Attempts: {evidence.describe_counts()}",
    ]
    paragraphs = [[f"Subject: {subject}"], [introduction.strip()], counts + details]
    if errors := evidence.errors[:_MAX_ERRORS]:
        paragraphs.append(["Top errors:", *(f"  {error['count']:,} x {error['pattern']}" for error in errors)])
    if example := evidence.example:
        example_lines = [f"  {title}: {example[field]}" for field, title in _EXAMPLE.items() if example[field]]
        paragraphs.append([f"Example, ended {units.show('end', example['end'])} UTC:", *example_lines])
    return "\n\n".join(filter(None, map("\n".join, [*paragraphs, [f"Dashboard: {link}"]])))


def copy_button(name: str, label: str = "Copy ticket") -> html.Span:
    """Makes a button that copies the text of the element `name`, by `assets/copy.js`."""
    button = html.Button([icon("clipboard"), label], className="button copy")
    return html.Span([button, html.Pre(id=name, hidden=True)])
