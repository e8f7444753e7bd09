"""Renders the ledger of incidents, one incident's page, and the Overview's panel of incidents."""

from datetime import timedelta
from typing import get_args
from urllib.parse import urlencode

from dash import html

from callbacks import diagnosis
from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import page_context, read_filter
from components import incidents as parts
from components import timelines
from components.controls import api_url
from components.figures import Figure
from components.page import WINDOW, View, notice
from data.core import clock, units
from data.core.clock import HOUR, TEN_MINUTES, Window
from data.incidents.incident import Incident, Kind
from data.incidents.notes import read_earlier_notes, read_notes
from data.incidents.query import Incidents, incidents
from data.incidents.verdicts import assess
from data.query.session import Session
from data.transfers.read import timeline
from data.transfers.read.extent import Extent
from data.transfers.read.filter import TransferFilter
from data.transfers.read.speeds import Speeds
from data.transfers.read.transfers import Transfers
from pages.incidents import STATES, incident_layout, ledger_layout

_MAX_ROWS = 300


def render_overview_panel(session: Session, view: View) -> Rendered:
    transfer_filter = read_filter(session, view)
    assessment = assess(session, transfer_filter)
    handover = [*transfer_filter.convert_to(Incidents, start=None, end=None).pairs(), ("dashboard", view.base)]
    return {
        "incidents.children": parts.cards(assessment, read_notes(session, assessment.incidents), view),
        "incidents-tally.children": parts.tally(assessment.incidents),
        "handover.value": f"./handover.txt?{urlencode(handover)}",
    }


def default_to_days(session: Session, view: View, days: int) -> View:
    """Gives a view without a window the last days, if the store has data from them."""
    newest = session.query(Extent()).records()[0]["end"]
    if any(map(view.get, WINDOW)) or not newest or newest < clock.now() - timedelta(days=days):
        return view
    return view.replaced({"last": [f"{days}d"]})


def render_ledger(session: Session, view: View) -> Rendered:
    view = default_to_days(session, view, 7)
    page = page_context(session, view)
    state, kind = view.choice("state", STATES), view.choice("kind", ("any", *get_args(Kind)))
    states = {"any": (), "open": ("ongoing", "known")}.get(state, (state,))
    query = page.transfer_filter.convert_to(Incidents, state=states, kind=() if kind == "any" else (kind,))
    shown = incidents(session.query(query.convert_to(Incidents, limit=10_000)))
    has_any = bool(shown or session.query(page.transfer_filter.convert_to(Incidents, limit=1)).rows.num_rows)
    rendered = page.rendered | {
        "ledger-csv.href": api_url(query),
        "ledger-files.href": view.link("/bad-files", state=None, kind=None),
    }
    if has_any:  # A silence is an incident with no transfers.
        rendered.pop("notice", None)
    if not shown:
        finding = assess(session, page.transfer_filter).finding
        text = "No incident is of this kind and state." if has_any else f"No incidents. {finding.detail}"
        empty = html.Div(text, className="nothing")
        return rendered | {"ledger-tally.children": "", "ledger-timeline.children": empty, "ledger-list.children": None}
    cut = f"; the worst {_MAX_ROWS} are shown" if len(shown) > _MAX_ROWS else ""
    return rendered | {
        "ledger-tally.children": parts.tally(shown) + cut,
        "ledger-timeline.children": parts.ledger_timeline(shown[:_MAX_ROWS], page.totals.window, view),
        "ledger-list.children": parts.ledger_table(shown[:_MAX_ROWS], view),
    }


def render_incident(session: Session, view: View) -> Rendered:
    """Renders one incident's page.

    The page's filters and window do not apply, unless `counts=ticket` says that a ticket quoted them.
    """
    given, id = view.query(TransferFilter), view.get("id")
    found = incidents(session.query(Incidents.parse([("id", id), ("names", given.names)]))) if id else []
    if not found:
        why = "The address may be mistyped, or data that was loaded or withdrawn since has disproved it."
        way_out = html.A("See all incidents", href=view.link("/incidents", id=None, counts=None))
        return {"notice": notice("There is no such incident", why, way_out)}
    [incident] = found
    notes = read_notes(session, [incident])[incident.id]
    own = diagnosis.select_traffic(view, incident.filters(), incident.span)
    more = [_render_links(incident, view, own)]
    if view.get("counts") == "ticket":
        own = given.within(given.window(session))
        more.insert(0, _render_ticket_counts(session, incident, own))
    ticket = diagnosis.write_incident_ticket(session, view, incident)
    return {
        **diagnosis.render_failures(session, _view_of(view, own), "incident", own),
        **_render_charts(session, view, incident),
        "caption": [
            html.Span(incident.id),
            html.A("All incidents", href=view.link("/incidents", id=None, counts=None)),
        ],
        "incident-verdict.children": parts.incident_banner(parts.headline(incident), incident, (), *more),
        "incident-history.children": parts.history(incident, notes),
        "incident-earlier.children": parts.earlier_occurrences(incident, read_earlier_notes(session, incident), view),
        "incident-ticket.children": ticket,
        "incident-text.children": ticket,
    }


def _view_of(view: View, transfer_filter: TransferFilter) -> View:
    """Returns a view whose links lead to the rows of this filter."""
    kept = [pair for pair in view.pairs if pair[0] in ("units", "refresh")]
    return View(view.path, (*transfer_filter.pairs(), *kept), view.theme, view.base)


def _render_ticket_counts(session: Session, incident: Incident, counted: TransferFilter) -> html.P:
    evidence = diagnosis.read_evidence(session, counted)
    now = f"It ended at {units.moment(incident.until)} UTC. " if incident.until else "It has not been seen to end. "
    whole = View("/incident").link(id=incident.id, names=counted.names or None)
    return html.P(
        [
            html.B(f"The ticket counts {units.period(evidence.window)}: {evidence.describe_counts()}. "),
            f"The errors and attempts below are of that time. {now}",
            html.A("See the whole incident", href=whole),
        ],
        className="caveat",
    )


def _render_links(incident: Incident, view: View, own: TransferFilter) -> html.P:
    present = _view_of(view, own.convert_to(TransferFilter, start=None, end=None, last="4h"))
    links = {"This traffic now": present.link("/")}
    if incident.site:
        links[f"{incident.site} now"] = present.focus("/site", site=incident.site)
    if incident.src:
        links["This link now"] = present.link("/link")
    if incident.kind == "files":
        links["The failing files"] = _view_of(view, own).link("/bad-files")
    return html.P([html.A(text, href=address) for text, address in links.items()], className="links")


def _render_charts(session: Session, view: View, incident: Incident) -> Rendered:
    """Draws the incident's traffic and the traffic beside it, with some healthy time before and after."""
    span = incident.span
    margin = max(span.length / 2, HOUR.width)
    window = TEN_MINUTES.widen(Window(span.start - margin, max(min(span.end + margin, clock.now()), span.end)))
    rendered: Rendered = {}
    for name, filters in (("own", incident.filters()), ("rest", incident.complement_filters())):
        transfer_filter = diagnosis.select_traffic(view, filters, window)
        rendered[f"incident-{name}.figure"] = _render_chart(
            session, _view_of(view, transfer_filter), transfer_filter, incident
        )
        rendered[f"incident-{name}-filters.children"] = (
            transfer_filter.caption().replace(" !", " other than ") or "All traffic"
        )
    return rendered


def _render_chart(session: Session, view: View, transfer_filter: TransferFilter, incident: Incident) -> Figure:
    axis = timeline.time_axis(session, transfer_filter, session.query(transfer_filter.convert_to(Transfers)))
    if incident.kind == "slow":
        rows = session.query(transfer_filter.convert_to(Speeds, bin=axis.bin.name)).records()
        figure = parts.speed_chart(rows, axis, view)
    else:
        rows = session.query(transfer_filter.convert_to(Transfers, bin=axis.bin.name)).records()
        figure = timelines.outcomes(rows, axis, view, view.link("/attempts"))
    return timelines.mark_onset(figure, incident.since, axis)


OVERVIEW_PANEL = Panel(
    None, ["incidents.children", "incidents-tally.children", "handover.value"], render_overview_panel
)
_LEDGER_OUTPUTS = [
    *(f"ledger-{name}.children" for name in ("tally", "timeline", "list")),
    *(f"ledger-{name}.href" for name in ("csv", "files")),
]
_INCIDENT_OUTPUTS = [
    *diagnosis.outputs("incident"),
    *(f"incident-{name}.children" for name in ("history", "earlier", "text", "own-filters", "rest-filters")),
    *(f"incident-{name}.figure" for name in ("own", "rest")),
]
LEDGER = Page("/incidents", "Incidents", ledger_layout, [Panel("incidents", _LEDGER_OUTPUTS, render_ledger)])
INCIDENT = Page(
    "/incident",
    "Incident",
    incident_layout,
    [Panel("incident", _INCIDENT_OUTPUTS, render_incident)],
    in_navigation=False,
)
