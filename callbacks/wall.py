"""Renders the wall, which its URL alone configures."""

import re
from collections.abc import Mapping

from dash import html

from callbacks import pipelines
from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import page_context
from components import matrix, timelines, wall
from components.page import WINDOW, View
from data.core import clock
from data.core.errors import QueryError
from data.core.settings.sections import ViewSettings
from data.incidents.verdicts import Finding, assess
from data.query.session import Session
from data.transfers.health import Freshness, freshness
from data.transfers.read import timeline, top_n
from data.transfers.read.choices import Choices
from data.transfers.read.transfers import Transfers
from pages.wall import layout

_NAMES, _SERIES = 9, 5  # as many as can be read from four metres


def render(session: Session, view: View) -> Rendered:
    views = session.settings.views
    if not any(map(view.get, WINDOW)):  # Unlike other pages, it never opens on old data.
        view = view.replaced({"last": ["4h"]})
    view = _take_turn(views, session, view)
    page, feeds = page_context(session, view), freshness(session)
    assessment, runs = assess(session, page.transfer_filter), pipelines.summary(session, view, page.totals.window)
    finding = _doubt(assessment.finding, feeds, is_live=page.totals.window.end >= clock.now())
    title = views[name].title if (name := view.get("view") or "") in views else None
    labels = [html.B(label) for label in (title, feeds.simulated and "Simulated data") if label]
    rendered = page.rendered | {
        "caption": [*labels, *page.rendered["caption"]],
        "wall-headline.children": wall.headline(assessment.incidents, runs.failing if runs else 0, finding),
        "wall-failing.children": wall.failing_pipelines(runs.worst, runs.failing) if runs else None,
        "wall-pipelines.hidden": runs is None,
        **({"wall-pie.figure": runs.figure} if runs else {}),
    }
    if page.is_empty:
        return rendered
    by = matrix.dimensions(view)
    folded = top_n.matrix(session.query(page.transfer_filter.convert_to(Transfers, by=by)), *by, size=_NAMES)
    axis, stack = timeline.time_axis(session, page.transfer_filter, page.totals), view.choice("stack", timelines.STACKS)
    stacked = session.query(page.transfer_filter.convert_to(Transfers, by=(stack,), bin=axis.bin.name))
    [totals] = page.totals.records()
    wanted = view.choice("metric", matrix.METRICS)
    metric = wanted if totals["efficiency"] is not None or wanted == "bytes" else "throughput"
    heatmap = matrix.heatmap(folded, metric, view, longest_name=20)
    return rendered | {
        "wall-metric.children": wall.matrix_title(metric, wanted, view.bits),
        "wall-incidents.children": wall.incident_list(assessment.incidents, finding, totals, view.bits),
        "wall-matrix.figure": wall.fit_numbers(heatmap, metric, folded.columns.total + 1),
        "wall-throughput.figure": timelines.throughput(top_n.series(stacked, stack, _SERIES), axis, view, view.link()),
    }


def _doubt(finding: Finding, feeds: Freshness, is_live: bool) -> Finding:
    """Adds the wall's own checks to a finding: that the window is the present, and that every feed is arriving."""
    if feeds.stale and finding.level != "stale":
        return Finding("stale", "Stale", f"{feeds.label()}.")
    if finding.level != "clear":
        return finding
    if not is_live:
        return Finding("doubt", "Not live", "The window is in the past.")
    if feeds.silent:
        return Finding("doubt", f"{', '.join(feeds.silent)} silent", "Other feeds go on.")
    return finding


def _take_turn(views: Mapping[str, ViewSettings], session: Session, view: View) -> View:
    """Applies the view or VO whose turn it is. `assets/wall.js` counts the turns in the URL.

    `rotate` lists views or VOs, with `all` for no change. `rotate=vo` and `rotate=views` stand for every one.
    """
    turns = [name.strip().lower() for value in view.all("rotate") for name in value.split(",") if name.strip()]
    if not re.fullmatch(r"0*[1-9][0-9]{0,5}", view.get("every") or "1"):
        raise QueryError("every: must be a number of seconds")
    if turns == ["vo"]:
        turns = ["all", *(row["value"] for row in session.query(Choices()).records() if row["dimension"] == "vo")]
        views = {}
    elif turns == ["views"]:
        turns = list(views)
    turn = re.fullmatch(r"[0-9]{1,9}", view.get("turn") or "")
    name = turns[int(turn[0]) % len(turns) if turn else 0] if turns else "all"
    if name == "all":
        return view
    return view.replaced({"view": [name], **views[name].parameters()} if name in views else {"vo": [name]})


_FIGURES = [f"wall-{name}.figure" for name in ("matrix", "throughput", "pie")]
_TEXTS = [f"wall-{name}.children" for name in ("headline", "failing", "incidents", "metric")]
PAGE = Page("/wall", "Wall", layout, [Panel("wall", [*_TEXTS, "wall-pipelines.hidden", *_FIGURES], render)])
