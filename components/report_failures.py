"""The part of a report that says why attempts failed."""

from typing import Any

from dash import html

from components import incidents
from components.page import panel
from components.report_tables import ReportLinks
from components.tables import Column, plain
from data.core import units
from data.core.clock import Window
from data.incidents.incident import Incident
from data.reports import words
from data.reports.failures import Failures
from data.reports.query import Line
from data.transfers.error_classes import UNCLASSIFIED
from data.transfers.error_patterns import NO_MESSAGE

_MAX_CAUSES, _MAX_INCIDENTS = 8, 6


def sections(failures: Failures, links: ReportLinks) -> list[Any]:
    if failures.rates[0]["efficiency"] is None and not failures.incidents:
        return []
    return [
        panel("Without downtimes and users' errors", *_rates(failures), actions=[links.download("rate")], kind="half"),
        panel("Error causes", _causes(failures, links), actions=[links.download("cause")], kind="half"),
        panel("Largest incidents", *_incidents(failures, links), actions=[links.download("incident")]),
    ]


def _rates(failures: Failures) -> list[Any]:
    columns = [Column("name", "Counting", grow=1), Column("efficiency", "Success", is_number=True)]
    columns += [Column(name, name.title(), is_number=True) for name in ("succeeded", "failed")]
    notes = [html.P(" ".join(words.limits(failures)), className="aside")]
    if files := failures.files:
        share = f"{units.percent(files.arrived / files.files)} of files got through in the end. "
        return [plain(failures.rates, columns), *notes, html.P([html.B(share), words.traced(files)])]
    return [plain(failures.rates, columns), *notes, html.P(words.traced(None), className="aside")]


def _causes(failures: Failures, links: ReportLinks) -> Any:
    shown, rest = failures.causes[:_MAX_CAUSES], failures.causes[_MAX_CAUSES:]
    if not shown:
        return html.Div("No attempt failed.", className="nothing")
    if rest:
        shown.append({"name": "Other", "side": None, **{key: sum(r[key] for r in rest) for key in ("failed", "share")}})

    def errors(cause: Line) -> str:
        is_class = cause["side"] and cause["name"] not in (NO_MESSAGE, UNCLASSIFIED)
        return links.view.link("/errors", side=cause["side"], search=cause["name"] if is_class else None)

    columns = [Column("name", "Cause", grow=1), Column("side", "Side")]
    columns += [Column("failed", "Failed", is_number=True), Column("share", "Share", is_number=True)]
    return plain(shown, columns, {"name": errors}, cells={"share": lambda cause: units.percent(cause["share"])})


def _incidents(failures: Failures, links: ReportLinks) -> list[Any]:
    rest = len(failures.incidents) - _MAX_INCIDENTS
    note = f"The exports have {rest:,} more." if rest > 0 else ""
    records = [
        {"title": one.title, "since": one.since, "failed": one.failed_here or None, "cause": one.cause, "of": one}
        for one in failures.incidents[:_MAX_INCIDENTS]
    ]
    columns = [
        Column("title", "Incident", 160, 4),
        Column("since", "When (UTC)", 120, 2),
        Column("cause", "Cause", 90, 1),
    ]
    columns.append(Column("failed", "Failed in the period", is_number=True))
    cells = {
        "title": lambda row: f"{row['title']} (in a declared downtime)" if row["of"].in_downtime else row["title"],
        "since": lambda row: _when(row["of"]),
    }
    table = plain(records, columns, {"title": lambda record: incidents.address(record["of"], links.view)}, cells=cells)
    nothing = html.Div("No incident was found.", className="nothing")
    return [table if records else nothing, html.P(note, className="aside") if note else None]


def _when(incident: Incident) -> str:
    if incident.until is None:
        return f"From {units.moment(incident.since)}, not seen to end"
    return units.period(Window(incident.since, incident.until)).removesuffix(" UTC")
