"""The panels of a report, in order. Those on failures arrive later, and go between `summary_panels` and `details`."""

from typing import Any

from dash import html

from components import report_charts, report_tables
from components.page import View, aria, icon, notice, panel, without_filters
from components.report_tables import METRICS, ReportLinks, change, window_parameters
from components.tiles import tile
from data.core import clock, units
from data.core.clock import EPOCH, INSTANT, Window
from data.reports import words
from data.reports.figures import ReportFigures
from data.reports.periods import STEPS, UNITS, Period
from data.reports.query import Line

STEP_CHOICES = {"auto": "Auto", **{name: name.title() for name in STEPS}}
EXPORTS = {"csv": "CSV", "xlsx": "Excel", "html": "HTML"}
SPLITS = {
    "vo": "VO",
    "technology": "Technology",
    "instance": "Instance",
    **{
        f"{place}-{direction}": f"{place.title()}, {direction}"
        for place in ("tier", "country", "site")
        for direction in ("inbound", "outbound")
    },
}


def summary_panels(figures: ReportFigures, links: ReportLinks, warnings: list[str]) -> list[Any]:
    sentences = [html.P(sentence) for sentence in words.summary(figures, links.view.bits)]
    summary = [
        flags(warnings),
        *sentences,
        html.P(f"{words.COUNTS_ATTEMPTS} × marks a missed target.", className="aside"),
    ]
    step = figures.step.noun
    makers = {"Success rate": report_charts.rate_chart} if figures.total["efficiency"] is not None else {}
    makers["Volume"] = report_charts.volume_chart
    kind = "half" if len(makers) == 2 else ""
    charts = [panel(f"{title} by {step} (UTC)", make(figures, links), kind=kind) for title, make in makers.items()]
    return [
        html.Section(summary, className="panel summary"),
        html.Div(_tiles(figures, links), className="tiles"),
        *charts,
        _table(figures, "vo", links),
        _table(figures, "tier", links),
        *_movers(figures, links),
    ]


def details(figures: ReportFigures, pipelines: list[Any], metric: str, links: ReportLinks) -> list[Any]:
    split = SPLITS[figures.query.split]
    split = split if split == "VO" else split.lower()
    unit = " (%)" if metric == "efficiency" else ""
    trend = panel(
        f"{METRICS[metric]} by {figures.step.noun} and {split}{unit}",
        *report_tables.trend(figures, metric, links),
        actions=[links.download("time", step=figures.step.noun, split=figures.query.split)],
    )
    feeds = ["technology", "instance"] if len(figures.section("technology")) > 1 else ["instance"]
    labels, places = ([_table(figures, name, links) for name in names] for names in (feeds, ("country", "site")))
    method = panel("How to read this", html.Ul([html.Li(note) for note in words.method(figures)]), kind="method")
    return [trend, *labels, *pipelines, *places, method]


def pipeline_panels(lines: list[Line], ignored: list[str], links: ReportLinks) -> list[Any]:
    note = "Runs that ended in the period. Those that were killed or rejected are left out of the rate."
    if ignored:
        note += f" Does not apply here: {', '.join(ignored)}."
    content = [report_tables.pipelines(lines, links), html.P(note, className="aside")]
    return [panel("Pipeline runs by instance", *content, actions=[links.download("pipeline")])] if lines else []


def nothing(figures: ReportFigures, newest: Window | None, links: ReportLinks, warnings: list[str]) -> list[Any]:
    """Returns the notice for a period with no data. `newest` is the last day with transfers that match the filters."""
    ways: list[Any] = ["That is missing data, not a success rate or volume of zero."]
    if newest:
        period = Period.around(newest.start, figures.period.unit or UNITS["month"])
        there = html.A(f"See {period.name}", href=links.view.link(**window_parameters(period.window)))
        ways.append([f"The newest data is from {units.date(newest.start)}. ", there])
    ways += without_filters(links.view, figures.query.filters())
    return [flags(warnings), notice(words.no_transfers(figures), *ways)]


def flags(warnings: list[str]) -> Any:
    return html.Div([html.B(warning) for warning in warnings], className="flags") if warnings else None


def _tiles(figures: ReportFigures, links: ReportLinks) -> list[Any]:
    total, bits, rows = figures.total, links.view.bits, links.view.link("/links")

    def note(name: str, unit: str, text: str) -> Any:
        if total[f"previous_{name}"] is None:
            return "nothing earlier to compare"
        amount = total.get(f"{name}_change")
        return (
            f"{text} before" if amount is None else [change(amount, unit), f"{'' if unit else ' points'} from {text}"]
        )

    notes = {
        "efficiency": note("efficiency", "", units.percent(total["previous_efficiency"])),
        "bytes": note("bytes", " %", units.volume(total["previous_bytes"])),
        "throughput": note("throughput", " %", units.rate(total["previous_throughput"], bits)),
    }
    values = {name: units.show(name, total[name], bits) for name in notes} | {"efficiency": report_tables.rate(total)}
    failed = note("failed", "", units.count(total["previous_failed"]))
    covered = f"of {figures.coverage_by}s; {units.percent(total['previous_coverage'] or 0)} before"
    return [
        *(tile(name, METRICS[name], values[name], text, rows) for name, text in notes.items()),
        tile("failed", "Failed attempts", units.count(total["failed"]), failed, links.view.link("/errors")),
        tile("coverage", "Time with data", units.percent(total["coverage"]), covered, "./health"),
    ]


def _table(figures: ReportFigures, section: str, links: ReportLinks) -> Any:
    title = "VO" if section == "vo" else section.title()
    make = report_tables.by_place if section in ("tier", "country", "site") else report_tables.by_label
    heading = f"By {title if title == 'VO' else section}"
    return panel(
        heading, *make(figures, section, title, links), actions=[links.download(section)], kind=f"by-{section}"
    )


def _movers(figures: ReportFigures, links: ReportLinks) -> list[Any]:
    if figures.total["efficiency_change"] is None:
        return []
    panels = []
    for sign, title, verb in ((-1, "Largest falls", "fell"), (1, "Largest rises", "rose")):
        lines = figures.movers(sign)
        none = f"No site with {figures.least_attempts:,} attempts in both periods {verb} by more than chance would."
        content = report_tables.movers(lines, links) if lines else html.Div(none, className="nothing")
        panels.append(panel(title, content, actions=[links.download("mover")], kind="half"))
    return panels


def file_heading(figures: ReportFigures, ignored: list[str]) -> html.Div:
    parts = [units.period(figures.period.window), figures.query.caption()]
    if ignored:
        parts.append(f"Does not apply to transfers: {', '.join(ignored)}")
    parts += [f"made by Gridboard on {units.moment(clock.now())} UTC"]
    caption = html.Div(" · ".join(filter(None, parts)), className="caption")
    return html.Div([html.H1(words.title(figures)), caption], className="heading")


def period_picker(period: Period, view: View) -> list[Any]:
    """Returns links to the neighbouring periods, and to the day, week, month, quarter and year of this one's end."""
    now = clock.now()

    def link(content: Any, to: Period, **more: Any) -> html.A:
        is_possible = EPOCH <= to.window.start <= now
        address = view.link(step=None, **window_parameters(to.window)) if is_possible else None
        return html.A(content, href=address, role="link", title=to.name, className="button", **more)

    last = min(period.window.end - INSTANT, now)
    return [
        link(icon("chevron-left"), period.shifted(-1), **aria(label="The period before")),
        *(
            link(name.title(), Period.around(last, unit), **aria(current=str(unit is period.unit).lower()))
            for name, unit in UNITS.items()
        ),
        link(icon("chevron-right"), period.shifted(1), **aria(label="The period after")),
    ]
