"""The tiles and panels of the health page."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from dash import html

from components import tables
from components.controls import api_url, download
from components.page import View, icon, panel
from components.tables import Column, Row
from components.tiles import tile
from data.admin.resources import QUEUE, Collectors, StoreSize, UnknownHosts
from data.core import clock, units
from data.ingest.rejects import Rejects
from data.query.query import Query
from data.query.result import Result
from data.transfers.health import Freshness, Health, members_of

_HEALTHY, _TROUBLE = ("Fresh", "Working", "Answering"), ("Stale", "Failing", "Silent", "No answer")
_TEXT_SHOWN = 1500


def _number(field: str, title: str) -> Column:
    return Column(field, title, is_number=True)


_FEEDS = (
    Column("feed", "Feed"),
    Column("state", "State"),
    Column("last_event", "Newest event (UTC)"),
    *(_number("age", "Age"), _number("lag", "Lag")),
    Column("last_load", "Last load (UTC)"),
    *(_number("loaded", "Loaded"), _number("repeated", "Already known")),
    *(_number("skipped", "Skipped"), _number("set_aside", "Set aside")),
)
_MEMBERS = (
    *(Column("name", "Member"), Column("state", "State")),
    *(_number("age", "Newest data"), _number("seconds", "Answered in")),
    Column("problem", "Problem", 200, grow=1),
)
_JOBS = (
    *(Column("job", "Job", 220, grow=1), Column("state", "State"), _number("lasted", "For")),
    *(Column("detail", "Detail", 220, grow=1), _number("count", "Taken in"), Column("collector", "Collector")),
)
_REASONS = (
    *(_number("count", "Records"), Column("reason", "Reason", 260, grow=2)),
    *(Column("last", "Last (UTC)"), Column("file", "Last from", 160, grow=1)),
)
_HOSTS = (Column("host", "Host", 160, grow=1), _number("records", "Records"), _number("bytes", "Volume"))
_PARTS = (
    Column("part", "Part", 140, grow=1),
    *(_number("files", "Files"), _number("rows", "Rows"), _number("bytes", "Size")),
)


def tiles(state: Freshness, jobs: Result | None, reasons: Result | None, size: Result | None) -> list[html.A]:
    age = units.duration(clock.now() - state.newest) if state.newest else units.NOTHING
    silence = state.silent and f"{', '.join(state.silent)} silent"
    note = "stale" if state.stale else silence or ("fresh" if state.newest else "no live data yet")
    shown = [_tile("Newest data", age, note, state.stale or bool(state.silent))]
    if jobs:
        shown.append(_collectors_tile(jobs.records()))
    if reasons:
        rows = reasons.records()
        count = units.count(sum(row["count"] for row in rows)) + ("+" if reasons.next else "")
        last = max((row["last"] for row in rows), default=None)
        note = f"the last {units.duration(clock.now() - last)} ago" if last else "every record was readable"
        shown.append(_tile("Set aside", count, note))
    if size and (parts := size.records()):
        queued = sum(part["bytes"] for part in parts if part["part"] == QUEUE)
        free = f"{units.volume(min(part['free'] for part in parts))} of disk free"
        shown.append(_tile("Store", units.volume(sum(part["bytes"] for part in parts) - queued), free))
        if jobs and jobs.rows.num_rows:
            shown.append(_tile("Queue", units.volume(queued), "received, and waiting to be loaded"))
    return shown


def _collectors_tile(jobs: list[Row]) -> html.A:
    running = {job["collector"] for job in jobs if job["state"] not in ("stopped", "silent")}
    ended = {job["collector"] for job in jobs} - running
    failing = sum(job["state"] == "failing" for job in jobs)
    notes = [f"{units.counted(failing, 'job')} failing"] if failing else []
    if ended:
        notes.append(f"{len(ended)} stopped")
    usual = "all jobs working" if running else "none has run on this store"
    return _tile("Collectors", f"{len(running)} running", ", ".join(notes) or usual, bool(notes))


def _tile(title: str, value: str, note: str, is_trouble: bool = False) -> html.A:
    return tile("health health-trouble" if is_trouble else "health", title, value, note, None)


def unless_failed(title: str, result: Result | str | None, render: Callable[[Result], Any]) -> Any:
    """Renders a result's panel, or the message of the error that took its place."""
    if isinstance(result, str):
        return panel(title, html.P([result, " Run ", html.Code("gridboard doctor"), "."], className="worse"))
    return result and render(result)


def members(health: Result) -> html.Section | None:
    rows = [member | {"state": "Answering" if member["answered"] else "No answer"} for member in members_of(health)]
    cells = {
        "state": _state,
        "age": _duration("age"),
        "seconds": lambda row: units.NOTHING if row["seconds"] is None else f"{row['seconds'] * 1000:,.0f} ms",
    }
    return panel("Federation members", tables.plain(rows, _MEMBERS, cells=cells)) if rows else None


def feeds(health: Result) -> html.Section:
    rows = [
        feed
        | {"state": "" if not (feed["stale_after"] and feed["last_event"]) else "Stale" if feed["stale"] else "Fresh"}
        for feed in sorted(health.records(), key=lambda feed: -(feed["stale_after"] is not None))
    ]
    if not rows:
        how: list[Any] = [
            "Nothing has been loaded. Run ",
            html.Code("gridboard ingest"),
            " or ",
            html.Code("gridboard collect"),
        ]
        return panel("Feeds", html.Div([*how, "."], className="nothing"))
    table = tables.plain(rows, _FEEDS, cells={"state": _state, "age": _duration("age"), "lag": _duration("lag")})
    note = "Lag is how long after its event the newest record was loaded. Counts are since the store was made."
    if left_out := sum(health.rows["left_out"].to_pylist()):
        note += f" {left_out:,} aggregated rows add nothing, since records or finer rows account for them."
    return panel("Feeds", table, _footer(note), actions=[_csv(Health())])


def collectors(result: Result) -> html.Section | None:
    rows = [job | {"state": job["state"].title(), "lasted": _since(job["since"])} for job in result.records()]
    rows.sort(key=lambda job: job["state"] not in _TROUBLE)
    table = tables.plain(rows, _JOBS, cells={"state": _state, "lasted": _duration("lasted")})
    return panel("Collectors", table, actions=[_csv(Collectors())]) if rows else None


def reasons(result: Result, view: View) -> html.Section | None:
    if not result.rows.num_rows:
        return None
    table = tables.plain(result.records(), _REASONS, {"count": lambda row: view.link(reason=row["reason"][:200])})
    note = [
        "Click a count to see records. ",
        html.Code("gridboard aside --retry"),
        " loads those that can now be read.",
    ]
    title = "Set aside, the commonest reasons" if result.next else "Set aside"
    return panel(title, table, _footer(note), actions=[_csv(Rejects(limit=10_000))])


def records(result: Result, query: Rejects, view: View) -> html.Section:
    def shown(record: Row) -> html.Div:
        place = record["file"] + (f", line {record['line']:,}" if record["line"] else "")
        text = record["text"] if len(record["text"]) <= _TEXT_SHOWN else record["text"][:_TEXT_SHOWN] + "…"
        about = f"{units.show('time', record['time'])} UTC · {place} · {record['reason']}"
        return html.Div([html.Div(about, className="aside"), text and html.Pre(text)], className="health-record")

    close = html.A("Close", href=view.link(reason=None), className="button quiet")
    content = list(map(shown, result.records())) or [html.Div("None are left", className="nothing")]
    return panel("The latest records", *content, actions=[_csv(query.convert_to(Rejects, limit=10_000)), close])


def unknown_hosts(result: Result) -> html.Section:
    title = ["Unknown hosts ", html.Span(units.period(result.window), className="aside")]
    if not result.rows.num_rows:
        return panel(title, html.Div("Every host belongs to a known site", className="nothing"), kind="half")
    links = {"host": lambda row: f"./links?{urlencode({'site': row['host']})}"}
    note = ["The busiest are shown. " if result.next else "", html.Code("gridboard topology"), " gives them a site."]
    table = tables.plain(result.records(), _HOSTS, links)
    return panel(title, table, _footer(note), actions=[_csv(UnknownHosts(limit=10_000))], kind="half")


def store(result: Result) -> html.Section:
    return panel(
        "Store",
        tables.plain(result.records(), _PARTS, nothing="The store is empty"),
        actions=[_csv(StoreSize())],
        kind="half",
    )


def _state(row: Row) -> Any:
    state = row["state"]
    kind, sign = (
        ("well", "check") if state in _HEALTHY else ("trouble", "exclamation") if state in _TROUBLE else ("", "dash")
    )
    return html.Span([icon(f"{sign}-circle-fill"), state], className=f"health-state {kind}") if state else units.NOTHING


def _since(time: datetime) -> float:
    return (clock.now() - time).total_seconds()


def _duration(field: str) -> Callable[[Row], str]:
    return lambda row: units.NOTHING if row[field] is None else units.duration(timedelta(seconds=row[field]))


def _footer(note: Any) -> html.Footer:
    return html.Footer(html.Span(note, className="aside"))


def _csv(query: Query) -> html.A:
    return download("CSV", href=api_url(query))
