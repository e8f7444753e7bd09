"""What the wall says in words."""

from collections.abc import Sequence
from typing import Any

from dash import html

from components import incidents, matrix
from components.page import icon
from data.core import units
from data.incidents.incident import Incident

_SHOWN = 4


def headline(found: Sequence[Incident], pipelines_failing: int, doubt: str | None) -> html.Span:
    """`doubt` is why the lack of incidents proves nothing, and then stands in place of "All clear"."""
    loud = sum(incident.needs_attention for incident in found)
    known = sum(incident.ongoing for incident in found) - loud
    counts = [units.counted(loud, "incident")] * bool(loud)
    counts += [f"{units.counted(pipelines_failing, 'pipeline')} failing"] * bool(pipelines_failing)
    if counts:
        return html.Span([icon("exclamation-triangle-fill"), ", ".join(counts)], className="trouble")
    if doubt:
        return html.Span([icon("question-circle-fill"), doubt], className="doubt")
    return html.Span(
        [icon("check-circle-fill"), f"Nothing new, {known} known" if known else "All clear"], className="clear"
    )


def failing_pipelines(names: Sequence[str], count: int) -> list[Any] | None:
    rest = f" and {count - len(names):,} more" * (count > len(names))
    return [html.B("Pipelines failing: "), ", ".join(names) + rest] if names else None


def matrix_title(metric: str, wanted: str, bits: bool) -> list[Any]:
    unit = {"efficiency": " (%)", "throughput": " (b/s)" if bits else " (B/s)", "bytes": " (B)"}.get(metric, "")
    why = [html.Small("No successes or failures are reported")] * (metric != wanted)
    return [matrix.METRICS[metric] + unit, *why]


def incident_list(found: Sequence[Incident], totals: dict[str, Any], bits: bool) -> list[Any]:
    figures = [
        html.Div([html.B(units.show(name, totals[name], bits)), name])
        for name in ("efficiency", "throughput", "failed")
    ]
    rest = [incident.name for incident in found[_SHOWN:] if incident.ongoing]
    more = [html.Div(f"{len(rest)} more: {', '.join(rest)}", className="more")] if rest else []
    return [
        html.Div(figures, className="totals"),
        html.Ul([_line(one) for one in found[:_SHOWN]], className="incidents"),
        *more,
    ]


def _line(incident: Incident) -> html.Li:
    state = incidents.badges(incident)[-1:] * (not incident.needs_attention)
    when = f"until {incident.until:%H:%M}" if incident.until else incidents.when(incident).removesuffix(" UTC")
    facts = f"{incident.trouble[0].upper()}{incident.trouble[1:]} · {when}"
    parts = [
        html.Div(incidents.headline(incident)[:2], className="title"),
        html.Div([*state, facts], className="facts"),
    ]
    return html.Li(parts, className=f"incident {incidents.state(incident)}")
