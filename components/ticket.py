"""Plain text for a GGUS ticket."""

from typing import Any

from dash import html

from components.page import icon
from data.core import units
from data.core.clock import Window
from data.incidents.verdicts import Verdict

_PEERS, _ERRORS = 12, 3
_EXAMPLE = {"src_url": "Source", "dst_url": "Destination", "error": "Error", "job_id": "Job", "log_link": "FTS log"}


def text(
    subject: str,
    verdict: Verdict,
    window: Window,
    filters: str,
    totals: dict[str, Any],
    errors: list[dict[str, Any]],
    example: dict[str, Any] | None,
    link: str,
) -> str:
    incident = verdict.incident
    lines = [
        f"Subject: {incident.title if incident else f'Transfers of {subject}'}",
        "",
        verdict.sentence,
        "",
        f"Selection: {filters}",
        f"Window: {units.period(window)}",
        f"Attempts: {totals['failed']:,} failed of {totals['failed'] + totals['succeeded']:,} "
        f"(efficiency {units.percent(totals['efficiency'])})",
    ]
    if incident:
        over = f", over since {units.moment(incident.until)} UTC" if incident.until else ", still going on"
        lines += [f"Since: {units.moment(incident.since)} UTC{over}", f"Evidence: {incident.evidence}"]
        lines += [f"Role: {incident.role}"] * bool(incident.role)
        more = f" and {len(incident.peers) - _PEERS} more" * (len(incident.peers) > _PEERS)
        lines += [f"Peers affected: {', '.join(incident.peers[:_PEERS])}{more}"] * bool(incident.peers)
        lines += [f"Already reported: {incident.ticket}"] * bool(incident.ticket)
        lines.append(f"Declared downtime: {'yes' if incident.in_downtime else 'none known'}")
    if errors:
        lines += ["", "Top errors:", *(f"  {error['count']:,} x {error['pattern']}" for error in errors[:_ERRORS])]
    if example:
        lines += ["", f"Example, ended {units.show('end', example['end'])} UTC:"]
        lines += [f"  {title}: {example[field]}" for field, title in _EXAMPLE.items() if example[field]]
    return "\n".join([*lines, "", f"Dashboard: {link}"])


def copy_button(name: str, label: str = "Copy ticket") -> html.Span:
    """`assets/copy.js` copies the text, which a callback puts into the element of this name."""
    button = html.Button([icon("clipboard"), label], className="button copy")
    return html.Span([button, html.Pre(id=name, hidden=True)])
