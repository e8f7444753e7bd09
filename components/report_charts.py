"""A report's charts. They are plain elements, so that they print sharply and need no script in a file."""

import math
from collections.abc import Callable
from typing import Any

from dash import html

from components.report_tables import ReportLinks
from data.core import clock, units
from data.core.clock import Window
from data.reports import words
from data.reports.figures import ReportFigures
from data.reports.periods import label
from data.reports.query import Line

_MAX_LABELS = 7


def rate_chart(figures: ReportFigures, links: ReportLinks) -> html.Div:
    total = figures.total
    marks = {"target": total["target"], "previous": total["previous_efficiency"]}
    rates = [
        rate for rate in (*marks.values(), *(s["efficiency"] for s in figures.stepped("total"))) if rate is not None
    ]
    # Dots, unlike bars, may leave out zero.
    span = min(max((1 - min(rates)) * 105, 0.5), 100)
    step = _round_step(span)
    ticks = [100 - step * count for count in range(math.ceil(span / step) + 1)]

    def height(rate: float) -> dict[str, str]:
        return _height((rate * 100 - ticks[-1]) / (100 - ticks[-1]))

    def dot(line: Line) -> Any:
        if line["efficiency"] is None:
            return None
        return html.I(className="dot" if line["meets_target"] else "dot missed", style=height(line["efficiency"]))

    rules = [_rule(f"{tick:g} %", height(tick / 100)) for tick in ticks]
    rules += [
        html.Div(className=f"rule {name}", style=height(rate)) for name, rate in marks.items() if rate is not None
    ]
    key = {"target": f"Target {words.target(total['target'])}", "missed": "Below target"}
    if marks["previous"] is not None:
        key["previous"] = f"{units.capitalise(figures.before_name)}: {units.percent(marks['previous'])}"
    return _chart(figures, links, rules, dot, key)


def volume_chart(figures: ReportFigures, links: ReportLinks) -> html.Div:
    maximum = float(max(line["bytes"] or 0 for line in figures.stepped("total"))) or 1
    step = max(_round_step(maximum), 1)
    top = step * math.ceil(maximum / step)

    def bar(line: Line) -> Any:
        return html.I(className="bar", style=_height(float(line["bytes"] or 0) / top))

    ticks = [step * count for count in range(round(top / step) + 1)]
    return _chart(figures, links, [_rule(units.volume(tick), _height(tick / top)) for tick in ticks], bar, {})


def _chart(
    figures: ReportFigures, links: ReportLinks, rules: list[Any], mark: Callable[[Line], Any], key: dict[str, str]
) -> Any:
    lines = figures.stepped("total")
    every, states = math.ceil(len(lines) / _MAX_LABELS), [_state(line, figures) for line in lines]
    columns = [
        html.A(
            [mark(line), html.Span(label(line["start"], figures.step)) if place % every == 0 else None],
            href=links.report(line),
            title=_describe(line),
            className=state,
        )
        for place, (line, state) in enumerate(zip(lines, states, strict=True))
    ]
    names = {"partial": f"Part of the {figures.step.noun} only", "gap": "No data"}
    key = key | {state: text for state, text in names.items() if state in states}
    legend = [html.Span([html.I(className=name), text]) for name, text in key.items()]
    plot = html.Div([*rules, html.Div(columns, className="columns")], className="plot")
    return html.Div([plot, html.Div(legend, className="key")], className="report-chart")


def _state(line: Line, figures: ReportFigures) -> str:
    if line["coverage"] is None:
        return "future"
    if not line["coverage"] and line["bytes"] is None:
        return "gap"
    step = Window(line["start"], line["end"])
    is_whole = figures.step.widen(step) == step and step.end <= clock.now() and line["coverage"] > 0.95
    return "" if is_whole else "partial"


def _describe(line: Line) -> str:
    when = units.period(Window(line["start"], line["end"]))
    if line["bytes"] is None:
        return f"{when}: {'no matching transfers' if line['coverage'] else 'no data'}"
    outcomes = f"{units.percent(line['efficiency'])} succeeded, {line['failed']:,} failed"
    return f"{when}: {outcomes}, {units.volume(line['bytes'])}"


def _round_step(span: float) -> float:
    """Returns 1, 2, 2.5 or 5 times a power of ten, of which at most five make up the span."""
    power = 10.0 ** math.floor(math.log10(span / 5))
    return next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power * 5 >= span)


def _rule(text: str, height: dict[str, str]) -> html.Div:
    return html.Div(html.Span(text), className="rule", style=height)


def _height(share: float) -> dict[str, str]:
    return {"--at": f"{share * 100:.2f}%"}
