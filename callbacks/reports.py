"""Renders the report: on its page, and as a file for a download or for `gridboard report`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

from dash import ClientsideFunction, Dash, Input, Output, html
from dash.exceptions import PreventUpdate
from flask import Response, request

from callbacks.applicable import applicable
from callbacks.page import Page, Panel, Rendered, heading, property_of
from components import empty, report, report_failures
from components.controls import option_id, options
from components.page import View, notice
from components.report_html import document, markup
from components.report_tables import METRICS, OWN, ReportLinks
from data.core.errors import GridboardError, QueryError
from data.core.settings.sections import ReportsSettings, ViewSettings
from data.pipelines.runs import RunFilter
from data.query.session import Session, SessionFactory
from data.reports import exports, words
from data.reports.failures import Failures, explain_failures
from data.reports.figures import ReportFigures, read_figures, read_pipeline_lines
from data.reports.query import Line, Report
from data.transfers.health import freshness
from data.transfers.read import timeline
from data.transfers.read.extent import Extent
from data.transfers.read.filter import TransferFilter
from pages.reports import layout

PATH = "/reports"
PARAMETERS = {*Report.parameters(), *RunFilter.FILTERS, *OWN, "units", "view", "section"}
_MEDIA_TYPES = {
    "html": "text/html",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@dataclass(frozen=True)
class ReportFile:
    name: str  # for the file
    content: bytes
    figures: ReportFigures
    missing: tuple[str, ...]


@dataclass(frozen=True)
class _ReportData:
    """What a report shows, apart from the failures, which take longer to read."""

    figures: ReportFigures
    ignored: list[str]
    pipelines: list[Line]
    ignored_by_pipelines: list[str]
    links: ReportLinks


def _read(session: Session, view: View, settings: ReportsSettings) -> _ReportData:
    view = replace(view, pairs=tuple(pair for pair in view.pairs if pair != ("step", "auto")))
    transfers, runs = applicable(session, view, Report), applicable(session, view, RunFilter, pipelines=True)
    found = read_figures(session, transfers.view.query(Report), settings)
    window = found.period.window
    pipelines = read_pipeline_lines(session, runs.view.query(RunFilter), window, found.before)
    return _ReportData(found, transfers.ignored, pipelines, runs.ignored, ReportLinks.of(view, window))


def _parts(session: Session, view: View, data: _ReportData, warnings: list[str]) -> tuple[list[Any], list[Any]]:
    """Returns the panels that stand before those on failures, and the ones after."""
    found, links = data.figures, data.links
    pipelines = report.pipeline_panels(data.pipelines, data.ignored_by_pipelines, links)
    if not found.is_empty:
        metric = view.choice("show", METRICS)
        metric = "bytes" if metric == "efficiency" and found.total["efficiency"] is None else metric
        return report.summary_panels(found, links, warnings), report.details(found, pipelines, metric, links)
    has_transfers = session.query(Extent()).records()[0]["end"] is not None
    if not (has_transfers or pipelines):
        return [empty.no_data(freshness(session))], []
    newest = timeline.newest_day(session, found.query.convert_to(TransferFilter)) if has_transfers else None
    return report.nothing(found, newest, links, warnings), pipelines


def _render(session: Session, view: View) -> Rendered:
    data = _read(session, view, session.settings.reports)
    found, pinned = data.figures, data.links.view
    top, details = _parts(session, view, data, words.warnings(found))
    offered = ["auto", *(step.noun for step in found.steps)]
    own = {name: view.get(name) for name in OWN}
    return heading(view, found.query, found.period.window, data.ignored) | {
        "report-rendered.data": {
            "top": markup(top),
            "details": markup(details),
            "search": None if found.is_empty else urlencode(pinned.pairs),
        },
        property_of(option_id("step", "auto"), "options"): options(
            {name: report.STEP_CHOICES[name] for name in offered}
        ),
        "reports-title.children": words.title(found),
        "report-periods.children": report.period_picker(found.period, view),
        **{f"report-{format}.href": pinned.link(f"{PATH}.{format}", **own) for format in report.EXPORTS},
    }


def _explain(session: Session, search: str, settings: ReportsSettings) -> list[Any]:
    view = View(PATH, tuple(parse_qsl(search)))
    try:
        found = explain_failures(
            session, applicable(session, view, TransferFilter).view.query(TransferFilter), settings
        )
    except GridboardError as error:
        return [notice("The failures cannot be explained", str(error), kind="trouble")]
    return [report.flags(words.incomplete(found.missing)), *report_failures.sections(found, ReportLinks(view))]


def export(session: Session, pairs: Iterable[tuple[str, str]], format: str, base: str | None = None) -> ReportFile:
    """Writes the report for a page's parameters. Links in HTML lead to the server at `base`, if there is one."""
    settings = session.settings
    view = _in_view(View(PATH, tuple(pairs)), settings.views)
    section = view.get("section")
    if section and section not in exports.SHEETS:
        raise QueryError(f"section: must be one of {', '.join(exports.SHEETS)}")
    data = _read(session, view, settings.reports)
    found, explained = data.figures, None
    if not found.is_empty and (format == "html" or section in (None, *exports.OF_FAILURES)):
        explained = explain_failures(session, found.query.convert_to(TransferFilter), settings.reports)
    missing = tuple(
        sorted({*session.query(Extent()).missing, *found.missing, *(explained.missing if explained else ())})
    )
    warnings = words.warnings(replace(found, missing=missing))
    if format == "html":
        content = _document(session, view, data, explained, warnings, base)
    else:
        sections = exports.sections(found, explained, data.pipelines)
        sections = {name: sections.get(name, []) for name in ([section] if section else exports.SHEETS)}
        if format == "csv" and missing:  # it has nowhere to say so
            raise GridboardError(f"No answer from {', '.join(missing)}, so the file would be incomplete.")
        rows = [row for lines in sections.values() for row in lines]
        content = exports.as_csv(rows, found) if format == "csv" else exports.as_xlsx(sections, found, warnings)
    name = "-".join(filter(None, ["gridboard-report", found.period.code, section]))
    return ReportFile(f"{name}.{format}", content, found, missing)


def _in_view(view: View, views: Mapping[str, ViewSettings]) -> View:
    """Adds an experiment view's parameters, unless they are given. For a page, `assets/url.js` does that."""
    name = (view.get("view") or "").lower()
    if not name or view.get("names"):
        return view
    if name not in views:
        raise QueryError(f"view: no such view. There are {', '.join(views)}.")
    return view.replaced({key: values for key, values in views[name].parameters().items() if not view.get(key)})


def _document(
    session: Session, view: View, data: _ReportData, explained: Failures | None, warnings: list[str], base: str | None
) -> bytes:
    top, details = _parts(session, view, data, warnings)
    why = report_failures.sections(explained, data.links) if explained else []
    body = html.Div(html.Div([*top, *why, *details], className="report"), className="body")
    title = words.title(data.figures)
    return document(title, [report.file_heading(data.figures, data.ignored), body], base).encode()


def _register(app: Dash, new_session: SessionFactory) -> None:
    app.clientside_callback(
        ClientsideFunction("report", "show"), Input("report-rendered", "data"), Input("report-explained", "data")
    )

    # The browser asks for this once the rest is on screen, so that the two do not share the server's cores.
    @app.callback(Output("report-explained", "data"), Input("report-request", "data"), prevent_initial_call=True)
    def explain(request: dict[str, Any] | None) -> dict[str, str]:
        if not request:
            raise PreventUpdate
        search, session = request["search"], new_session()
        return {
            "search": search,
            "html": markup(_explain(session, search, session.settings.reports)),
        }

    @app.server.get(f"{PATH}.<any({', '.join(_MEDIA_TYPES)}):format>")
    def download_report(format: str) -> Response:
        made = export(new_session(), request.args.items(multi=True), format)
        disposition = {"Content-Disposition": f"attachment; filename={made.name}"}
        return Response(made.content, mimetype=_MEDIA_TYPES[format], headers=disposition)


_OUTPUTS = ["report-rendered.data", "reports-title.children", "report-periods.children"]
_OUTPUTS += [f"report-{format}.href" for format in report.EXPORTS]
PAGE = Page(PATH, "Reports", layout, [Panel("reports", _OUTPUTS, _render)], register=_register)
