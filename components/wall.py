"""What the wall says in words."""

from collections.abc import Sequence
from typing import Any

from dash import html

from components import incidents, matrix
from components.figures import Figure
from components.page import icon
from data.core import units
from data.incidents.incident import Incident
from data.incidents.verdicts import Finding

_MAX_CARDS, _MAX_COLUMNS_WITH_DECIMALS = 4, 12


def headline(found: Sequence[Incident], pipelines_failing: int, finding: Finding) -> html.Span:
    """Counts the incidents and pipelines that need attention.

    "All clear" needs a clear finding and no ongoing incident, even a reported one.
    """
    states = [incident.state for incident in found]
    parts = []
    if loud := states.count("ongoing"):
        parts.append(units.counted(loud, "incident"))
    if pipelines_failing:
        parts.append(f"{units.counted(pipelines_failing, 'pipeline')} failing")
    if parts:
        text = ", ".join([finding.headline, *parts] if finding.level == "stale" else parts)
        return html.Span([icon("exclamation-triangle-fill"), text], className=f"trouble {finding.level}")
    if finding.level != "clear":
        return html.Span([icon("question-circle-fill"), finding.headline], className=finding.level)
    if known := states.count("known"):
        return html.Span([icon("dash-circle-fill"), f"Nothing new, {known} known"], className="known")
    return html.Span([icon("check-circle-fill"), finding.headline], className="all-clear")


def failing_pipelines(names: Sequence[str], count: int) -> list[Any] | None:
    rest = f" and {count - len(names):,} more" if count > len(names) else ""
    return [html.B("Pipelines failing: "), ", ".join(names) + rest] if names else None


def matrix_title(metric: str, wanted: str, bits: bool) -> list[Any]:
    unit = {"efficiency": " (%)", "throughput": " (b/s)" if bits else " (B/s)", "bytes": " (B)"}.get(metric, "")
    why = html.Small("No successes or failures are reported") if metric != wanted else None
    return [matrix.METRICS[metric] + unit, why]


def fit_numbers(heatmap: Figure, metric: str, columns: int) -> Figure:
    """Makes the matrix's numbers fit their cells. Failing sites add columns, and a wall cannot scroll."""
    for trace in (trace for trace in heatmap["data"] if "texttemplate" in trace):
        trace["textfont"] = {"size": "auto"}
        if metric == "efficiency" and columns > _MAX_COLUMNS_WITH_DECIMALS:
            trace["text"] = [[(text or "").partition(".")[0] for text in row] for row in trace["text"]]
    return heatmap


def incident_list(found: Sequence[Incident], finding: Finding, totals: dict[str, Any], bits: bool) -> list[Any]:
    """Shows the totals, a card for the finding and for the worst incidents, and the names of other ongoing ones."""
    figures = [
        html.Div([html.B(units.show(name, totals[name], bits)), name])
        for name in ("efficiency", "throughput", "failed")
    ]
    room = _MAX_CARDS if finding.level == "clear" else _MAX_CARDS - 1
    cards = [_card(incident) for incident in found[:room]]
    if finding.level != "clear":
        text = [finding.detail, html.Code(finding.error) if finding.error else None]
        place = sum(incident.state == "ongoing" for incident in found[:room])
        cards.insert(place, html.Li(html.Div(text, className="finding"), className=f"incident {finding.level}"))
    rest = [incident.name for incident in found[room:] if not incident.until]
    more = html.Div(f"{len(rest)} more: {', '.join(rest)}", className="more") if rest else None
    return [html.Div(figures, className="totals"), html.Ul(cards, className="incidents"), more]


def _card(incident: Incident) -> html.Li:
    state, badges = incident.state, incidents.badges(incident)
    badge = badges[-1] if state != "ongoing" or incident.downtime_ended else None
    when = f"until {incidents.short_time(incident.until)}" if incident.until else incidents.when(incident)
    details = f"{units.capitalise(incident.trouble)} · {when.removesuffix(' UTC')}"
    # Long names are set smaller, since two sites of a region differ only at their ends.
    title = html.Div(incidents.headline(incident)[:2], className="title", style={"--letters": len(incident.name)})
    return html.Li([title, html.Div([badge, details], className="details")], className=f"incident {state}")
