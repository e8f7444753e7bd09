"""Incidents as cards, as a verdict for one site or link, and as a timeline and a table of the ledger."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from dash import html

from components import colours, tables, timelines
from components.figures import Figure
from components.page import View, data, icon
from components.tables import Column
from data.core import clock, units
from data.core.clock import BINS, DAY, Window
from data.incidents.handover import describe_advice
from data.incidents.incident import Incident
from data.incidents.notes import Note
from data.incidents.verdicts import Assessment, Finding
from data.query.session import current_viewer
from data.transfers.error_patterns import NO_MESSAGE
from data.transfers.read.timeline import TimeAxis

Notes = Mapping[str, Sequence[Note]]  # by the incident's id

_ICONS = {
    "site": "hdd-rack",
    "link": "arrow-left-right",
    "instance": "diagram-3",
    "everywhere": "globe",
    "files": "file-earmark-x",
    "slow": "hourglass-split",
    "silence": "volume-mute",
}
_MAX_UNSEEN = timedelta(days=3)  # a long weekend
_MAX_CARDS, _MAX_SHARES, _MAX_LANES = 30, 5, 14
_MIN_TICKS, _MAX_TICKS = 3, 8
_COLUMNS = (
    Column("title", "Incident", 260, grow=1),
    Column("state", "State"),
    Column("cause", "Cause"),
    Column("since", "Began (UTC)"),
    Column("seconds", "Lasted", is_number=True),
    Column("failed", "Failed", is_number=True),
)


def address(incident: Incident, view: View) -> str:
    """Returns the address of an incident's page. The view's filters go along, for the way back."""
    return view.link("/incident", id=incident.id, counts=None, state=None, kind=None)


def is_current(incident: Incident) -> bool:
    """Tells whether an incident has not ended, and has shown lately enough to be called ongoing."""
    return not incident.until and clock.now() - incident.last_seen <= _MAX_UNSEEN


def when(incident: Incident) -> str:
    if incident.until:
        return f"{short_time(incident.since)} to {short_time(incident.until, incident.since)} UTC"
    return f"since {short_time(incident.since)} UTC"


def short_time(time: datetime, day_of: datetime | None = None) -> str:
    """Writes a time without the day and year that it shares with `day_of`, or with today."""
    day_of = day_of or clock.now()
    if time.date() == day_of.date():
        return f"{time:%H:%M}"
    return units.day_and_time(time) if time.year == day_of.year else units.moment(time)


def badges(incident: Incident) -> list[html.Span]:
    names = ["Over"]
    if not incident.until:
        names = ["Ongoing" if is_current(incident) else "Not seen to end"]
    if incident.downtime_ended:
        names.append("Overran its downtime")
    elif incident.in_downtime:
        names.append("In downtime")
    if incident.known:
        names.append("Reported")
    return [html.Span(name, className="state") for name in names]


def headline(incident: Incident) -> list[Any]:
    return [icon(_ICONS[incident.kind]), html.B(incident.name), f" {incident.trouble}"]


def note_line(note: Note) -> html.P:
    parts: list[Any] = [note.note or None]
    if note.ticket:
        parts.insert(0, html.A([icon("ticket"), " Ticket"], href=note.ticket, target="_blank", rel="noreferrer"))
    if note.reopens:
        parts = ["Marked as needing attention again"]
    return html.P([*parts, html.Span(note.author, className="aside")], className="shift-note")


def _details(incident: Incident) -> html.Div:
    parts: list[Any] = [*badges(incident), when(incident)]
    if current_viewer().may_write:  # `assets/shift.js` opens the form.
        values = data(incident=incident.id, title=incident.title, known="yes" if incident.known else "")
        parts.append(html.Button("Add note" if incident.known else "Add ticket", className="add-note", **values))
    return html.Div(parts, className="details")


def _error(pattern: str | None) -> html.Code | None:
    return html.Code(pattern, title=pattern) if pattern and pattern != NO_MESSAGE else None


def _top_error(incident: Incident) -> html.Code | None:
    return _error(incident.errors[0].pattern if incident.errors else None)


def _sentence(text: str | None, kind: str = "") -> html.P | None:
    return html.P(text.replace(" %", "\N{NO-BREAK SPACE}%"), className=kind) if text else None


def _card(incident: Incident, notes: Notes, view: View) -> html.Li:
    parts = [
        html.A(headline(incident), href=address(incident, view), className="title"),
        _details(incident),
        *map(note_line, notes[incident.id]),
        _sentence(incident.evidence),
        _top_error(incident),
    ]
    return html.Li(parts, className=f"incident {incident.state}")


def cards(assessment: Assessment, notes: Notes, view: View) -> Any:
    """Lists the incidents, after a card for whatever else keeps the traffic from being called healthy."""
    found, finding = assessment.incidents, assessment.finding
    if not found and finding.level == "clear":
        return html.Div([icon("check-circle"), html.H3("No incidents"), finding.detail], className="nothing clear")
    items = [_card(incident, notes, view) for incident in found[:_MAX_CARDS]]
    if finding.level != "clear":
        title = html.A(
            [icon("question-circle"), html.B(finding.headline)],
            href=view.link("/errors" if finding.unexplained else "/health"),
            className="title",
        )
        card = html.Li([title, _sentence(finding.detail), _error(finding.error)], className=f"incident {finding.level}")
        items.insert(sum(incident.state == "ongoing" for incident in found[:_MAX_CARDS]), card)
    if len(found) > _MAX_CARDS:
        items.append(html.Li(html.A(f"All {len(found):,} incidents", href=view.link("/incidents"))))
    return html.Ul(items, className="incidents")


def tally(incidents: Sequence[Incident]) -> str:
    over = sum(bool(incident.until) for incident in incidents)
    counts = {"ongoing": len(incidents) - over, "over": over}
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)


def incident_banner(
    title: Any, incident: Incident, notes: Sequence[Note], *more: Any, beside: Any = None
) -> html.Section:
    """Shows an incident with its evidence and advice, under a sentence of the page's own."""
    parts = [
        html.H2(title),
        _details(incident),
        *map(note_line, notes),
        _top_error(incident),
        _sentence(incident.evidence),
        _sentence(incident.named_host and f"Most of its errors name the host {incident.named_host}."),
        _sentence(incident.alternative and f"The evidence cannot rule out another reading: {incident.alternative}"),
        _sentence(f"The downtime ended at {short_time(ended)} UTC." if (ended := incident.downtime_ended) else None),
        _sentence(describe_advice(incident), "advice"),
    ]
    return html.Section([html.Div([*parts, *more]), beside], className=f"verdict incident {incident.state}")


def finding_banner(title: str, finding: Finding, *more: Any, beside: Any = None) -> html.Section:
    parts = [html.H2(title), _sentence(finding.detail), _error(finding.error), _sentence(finding.advice, "advice")]
    return html.Section([html.Div([*parts, *more]), beside], className=f"verdict incident {finding.level}")


def caveat(finding: Finding) -> html.P | None:
    """Renders a line under an incident's verdict that says what else is wrong."""
    if finding.level == "clear":
        return None
    error = f" Commonest error: {finding.error}" if finding.error else ""
    return html.P([html.B(f"{finding.headline}. "), finding.detail, error], className="caveat")


def shares(assessment: Assessment, view: View) -> html.Div | None:
    """Says what fraction of the page's failures each incident explains."""
    listed = (one for one in assessment.incidents if one.failed_here or one.kind in ("slow", "silence"))
    found, failed = sorted(listed, key=lambda one: -one.failed_here), assessment.failed
    if not (found and failed):
        return None
    rows: list[tuple[int, Any]] = [
        (one.failed_here, [html.A(one.title, href=address(one, view)), html.Span(when(one), className="aside")])
        for one in found[:_MAX_SHARES]
    ]
    if others := found[_MAX_SHARES:]:
        link = html.A(units.counted(len(others), "other incident"), href=view.link("/incidents"))
        rows.append((sum(one.failed_here for one in others), link))
    if rest := max(failed - sum(one.failed_here for one in found), 0):
        rows.append((rest, html.A("No incident", href=view.link("/errors"))))
    items = [html.Li([html.B(f"{count:,}" if count else units.NOTHING), html.Span(what)]) for count, what in rows]
    return html.Div(
        [html.H3(f"What explains the {units.counted(failed, 'failure')} here"), html.Ul(items)], className="shares"
    )


def ledger_table(found: Sequence[Incident], view: View) -> html.Div:
    rows = [{**dict(one), "of": one, "state": one.state, "seconds": one.span.length.total_seconds()} for one in found]
    cells = {
        "title": lambda row: headline(row["of"]),
        "state": lambda row: html.Span(badges(row["of"]), className=f"states {row['state']}"),
        "since": lambda row: units.moment(row["since"]),
        "seconds": lambda row: units.duration(row["of"].span.length),
    }
    return tables.plain(rows, _COLUMNS, {"title": lambda row: address(row["of"], view)}, cells=cells)


def ledger_timeline(found: Sequence[Incident], window: Window, view: View) -> html.Div:
    """Draws a row for each place and a bar for each incident. The bars are links, so the keyboard reaches them."""
    first = min(incident.since for incident in found)
    if window.start < first < window.end:  # Empty days at the left would squeeze the bars.
        window = Window(max(window.start, first - (window.end - first) / 10), window.end)

    def position(time: datetime) -> float:
        return round(min(max((time - window.start) / window.length, 0), 1) * 100, 2)

    def render_bar(incident: Incident, level: int) -> html.A:
        left, label = position(incident.since), f"{incident.title}, {when(incident)}"
        width = position(incident.until or clock.now()) - left
        return html.A(
            html.Span(label, className="visually-hidden"),
            href=address(incident, view),
            title=label,
            className=incident.state,
            style={"marginLeft": f"min({left}%, 100% - 5px)", "width": f"{width:.2f}%", "gridRow": level},
        )

    by_place = defaultdict(list)
    for incident in found:
        by_place[incident.name].append(incident)
    ticks = _choose_ticks(window)
    lanes = []
    for name in list(by_place)[:_MAX_LANES]:
        bars = [render_bar(incident, level) for incident, level in _stack(by_place[name])]
        lanes += [html.Div(name, className="place", title=name), html.Div(bars, className="lane")]
    labels = [html.Span(label, style={"left": f"{position(time)}%"}) for time, label in ticks]
    rest = len(by_place) - _MAX_LANES
    more = html.Div(f"{units.counted(rest, 'more place')} in the list", className="aside") if rest > 0 else None
    axis = [html.Div("UTC", className="place aside"), html.Div(labels, className="ticks")]
    return html.Div([html.Div([*lanes, *axis], className="ledger"), more])


def _stack(incidents: Sequence[Incident]) -> list[tuple[Incident, int]]:
    """Gives each incident the first level, from 1, on which it overlaps no other."""
    ends: dict[int, datetime] = {}
    stacked = []
    for incident in sorted(incidents, key=lambda one: one.since):
        level = next((level for level, end in ends.items() if end <= incident.since), len(ends) + 1)
        ends[level] = incident.until or clock.now()
        stacked.append((incident, level))
    return stacked


def _choose_ticks(window: Window) -> list[tuple[datetime, str]]:
    """Chooses a few evenly spaced starts of bins, with their labels."""
    bin = max((bin for bin in BINS.values() if window.length >= _MIN_TICKS * bin.width), default=clock.TEN_MINUTES)
    times = [cut.start for cut in bin.cut(window) if bin.floor(cut.start) == cut.start]
    return [
        (
            time,
            f"{time:%b %Y}"
            if bin is clock.MONTH
            else f"{time.day} {time:%b}"
            if bin >= DAY
            else units.day_and_time(time),
        )
        for time in times[:: len(times) // (_MAX_TICKS + 1) + 1]
    ]


def speed_chart(speeds: Sequence[tables.Row], axis: TimeAxis, view: View) -> Figure:
    """Draws the median speed of a single file in each bin."""
    rows, size = [row | {"partial": False} for row in speeds], 8 if view.bits else 1
    factor, prefix = units.scale(max((row["median"] or 0 for row in rows), default=0) * size)
    show = partial(units.rate, bits=view.bits)
    trace = timelines.bars(rows, axis, "Median speed of one file", colours.SLATE, "median", show, size / factor)
    return timelines.over_time([trace], axis, view, f"{prefix}{'b' if view.bits else 'B'}/s", view.link("/attempts"))


def history(incident: Incident, notes: Sequence[Note]) -> html.Ol:
    """Lists what happened and what people wrote, in order of time."""
    events: list[tuple[datetime, Any]] = [
        (change.time, f"{change.event.capitalize()}: {change.cause}" if change.cause else change.event.capitalize())
        for change in incident.history
    ]
    if incident.downtime_ended:
        events.append((incident.downtime_ended, "The declared downtime ended"))
    events += [(note.written, note_line(note)) for note in notes]
    return _dated([(html.Time(units.moment(time)), what) for time, what in sorted(events, key=lambda pair: pair[0])])


def earlier_occurrences(incident: Incident, notes: Notes, view: View) -> Any:
    """Lists the earlier incidents with the same subject, and what people wrote on them."""
    if not incident.earlier:
        return html.Div("This has not happened before.", className="nothing")
    rows = []
    for one in incident.earlier:
        lasted = f"Lasted {units.duration(one.until - one.since)}" if one.until else None
        link = html.A(units.moment(one.since), href=view.link(id=one.id, counts=None))
        rows.append((link, [": ".join(filter(None, [lasted, one.cause])), *map(note_line, notes[one.id])]))
    return _dated(rows)


def _dated(rows: Sequence[tuple[Any, Any]]) -> html.Ol:
    return html.Ol([html.Li([time, html.Div(what)]) for time, what in rows], className="history")
