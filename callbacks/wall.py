"""Renders the wall, which its URL alone configures."""

from collections.abc import Mapping

from dash import html

from callbacks import pipelines
from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import page_context
from components import matrix, timelines, wall
from components.page import WINDOW, View
from data.core import clock
from data.core.errors import QueryError
from data.core.settings.views import ViewSettings
from data.incidents.query import Incidents, incidents
from data.query.session import Session
from data.transfers.health import freshness
from data.transfers.read import timeline, top_n
from data.transfers.read.choices import Choices
from data.transfers.read.transfers import Transfers
from pages.wall import layout

_NAMES, _SERIES, _TURN_SECONDS = 9, 5, 30


def render(session: Session, view: View) -> Rendered:
    views = session.settings.views
    # Unlike other pages it never opens on old data.
    view = view if any(map(view.get, WINDOW)) else view.replaced({"last": ["4h"]})
    view = _turned(views, session, view)
    page, state = page_context(session, view), freshness(session)
    result = session.query(page.selection.convert_to(Incidents))
    found, runs = incidents(result), pipelines.summary(session, view, page.totals.window)
    doubts = {
        "Stale": state.stale,
        "No transfers": page.is_empty,
        "Failures unknown": page.totals.records()[0]["efficiency"] is None,
        "Incomplete": result.missing,
        "Not live": page.totals.window.end < clock.now(),
        f"{', '.join(state.silent)} silent": state.silent,
    }
    title = views[name].title if (name := view.get("view") or "") in views else None
    labels = [html.B(label) for label in (title, state.simulated and "Simulated data") if label]
    rendered = page.rendered | {
        "caption": [*labels, *page.rendered["caption"]],
        "wall-headline.children": wall.headline(
            found, runs.failing if runs else 0, next(filter(doubts.get, doubts), None)
        ),
        "wall-failing.children": wall.failing_pipelines(runs.worst, runs.failing) if runs else None,
        "wall-pipelines.hidden": runs is None,
        **({"wall-pie.figure": runs.figure} if runs else {}),
    }
    if page.is_empty:
        return rendered
    by = matrix.dimensions(view)
    folded = top_n.matrix(session.query(page.selection.convert_to(Transfers, by=by)), *by, size=_NAMES)
    axis, stack = timeline.time_axis(session, page.selection, page.totals), view.choice("stack", timelines.STACKS)
    stacked = session.query(page.selection.convert_to(Transfers, by=(stack,), bin=axis.bin.name))
    [totals] = page.totals.records()
    wanted = view.choice("metric", matrix.METRICS)
    metric = wanted if totals["efficiency"] is not None or wanted == "bytes" else "throughput"
    return rendered | {
        "wall-metric.children": wall.matrix_title(metric, wanted, view.bits),
        "wall-incidents.children": wall.incident_list(found, totals, view.bits),
        "wall-matrix.figure": matrix.heatmap(folded, metric, view, longest_name=14),
        "wall-throughput.figure": timelines.throughput(top_n.series(stacked, stack, _SERIES), axis, view, view.link()),
    }


def _turned(views: Mapping[str, ViewSettings], session: Session, view: View) -> View:
    """`rotate` lists views or VOs, with `all` for no change; `rotate=vo` and `rotate=views` stand for each one."""
    turns = [name.strip().lower() for value in view.all("rotate") for name in value.split(",") if name.strip()]
    every = view.get("every") or str(_TURN_SECONDS)
    if not (every.isascii() and every.isdigit() and len(every) < 7 and int(every)):
        raise QueryError("every: must be a number of seconds")
    if turns == ["vo"]:
        turns = ["all", *(row["value"] for row in session.query(Choices()).records() if row["dimension"] == "vo")]
        views = {}
    turns = list(views) if turns == ["views"] else turns
    name = turns[int(clock.now().timestamp()) // int(every) % len(turns)] if turns else "all"
    if name == "all":
        return view
    return view.replaced({"view": [name], **views[name].parameters()} if name in views else {"vo": [name]})


_FIGURES = [f"wall-{name}.figure" for name in ("matrix", "throughput", "pie")]
_TEXTS = [f"wall-{name}.children" for name in ("headline", "failing", "incidents", "metric")]
PAGE = Page("/wall", "Wall", layout, [Panel("wall", [*_TEXTS, "wall-pipelines.hidden", *_FIGURES], render)])
