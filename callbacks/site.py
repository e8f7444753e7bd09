"""Renders the page of one site."""

from typing import Any

from callbacks import diagnosis, storage_detail
from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import PageContext, page_context, selected
from components import incidents as cards
from components import measures, tables, timelines
from components.controls import api_url
from components.page import View, notice
from components.tables import Column
from data.core import units
from data.core.clock import DAY, Window
from data.incidents import verdicts
from data.incidents.incident import Incident
from data.incidents.query import Incidents, incidents
from data.query.result import Result
from data.query.session import Session
from data.topology.downtimes import Downtimes
from data.transfers.read import timeline, top_n
from data.transfers.read.filter import TransferFilter
from data.transfers.read.transfers import Transfers
from pages.places import site_layout

_PEERS = 8
_WAYS = {"in": ("dst", "src", "destination"), "out": ("src", "dst", "source")}  # its own end, the peer's, its role
_DOWNTIME_COLUMNS = (
    Column("start", "From (UTC)"),
    Column("end", "To (UTC)"),
    Column("description", "Description", 200, grow=1),
)


def render(session: Session, view: View) -> Rendered:
    page = page_context(session, view)
    if len(page.selection.site) != 1:
        choose = notice("Choose one site", "Use the filter above, or click a name on the matrix.")
        return page.rendered | {"notice": choose, "site-title.children": "Site"}
    site = _shown_name(session, page.selection)
    found = incidents(session.query(page.selection.convert_to(Incidents)))
    verdict = verdicts.of_site(found, site)
    if page.is_empty:
        silence = (
            [cards.verdict(verdict.sentence, verdict.incident, verdict.incident.evidence)] if verdict.incident else []
        )
        return page.rendered | {"notice": [*silence, page.rendered["notice"]], "site-title.children": site}
    rendered = page.rendered | diagnosis.render(session, view, "site", site, page, verdict, found)
    endpoints: list[dict[str, Any]] = []
    for way, (own, peer, _) in _WAYS.items():
        one_way, end = page.selection.convert_to(TransferFilter, site=(), **{own: (site,)}), f"{own}_endpoint"
        sums = session.query(one_way.convert_to(Transfers, by=(end, peer)))
        rendered |= _over_time(session, view, page, way, one_way, verdict.incident) | _peers(view, way, site, sums)
        rendered[f"site-{way}-csv.href"] = api_url(one_way.convert_to(Transfers, by=(peer,)))
        endpoints += [row | {"end": end, "name": f"{row[end]}, {way}bound"} for row in top_n.regrouped(sums, end)]
    vos = session.query(page.selection.convert_to(Transfers, by=("vo",))).records()
    window = page.totals.window
    around = Window(window.start - 7 * DAY.width, window.end + 30 * DAY.width)
    downtimes = session.query(page.selection.convert_to(Downtimes).within(around)).records()
    links = {"name": lambda row: view.link("/links", **{row["end"]: row[row["end"]]})}
    return rendered | {
        "site-title.children": site,
        "site-endpoints-csv.href": api_url(page.selection.convert_to(Transfers, by=("src_endpoint", "dst_endpoint"))),
        "site-vos-csv.href": api_url(page.selection.convert_to(Transfers, by=("vo",))),
        "site-endpoints.children": measures.table(_worst(endpoints), "name", "Endpoint", links, view.bits),
        "site-vos.children": measures.table(
            _worst(vos), "vo", "VO", {"vo": lambda row: view.link(vo=row["vo"])}, view.bits
        ),
        "site-downtimes.children": tables.plain(
            downtimes, _DOWNTIME_COLUMNS, nothing="None from a week before this window to a month after it"
        ),
    }


def _shown_name(session: Session, selection: TransferFilter) -> str:
    """As the data spells it: a filter takes any letter case, and in a view either of a site's names."""
    [site] = selection.site
    for end in ("src", "dst"):
        rows = session.query(selection.convert_to(Transfers, by=(end,), site=(), **{end: (site,)})).rows
        if rows.num_rows:
            return str(rows[end][0].as_py())
    return site


def _over_time(
    session: Session, view: View, page: PageContext, way: str, one_way: TransferFilter, incident: Incident | None
) -> Rendered:
    own, _, role = _WAYS[way]
    [site] = getattr(one_way, own)
    axis = timeline.time_axis(session, one_way, page.totals, view.get("step"))
    rows = session.query(one_way.convert_to(Transfers, bin=axis.bin.name)).records()
    figure = timelines.outcomes(rows, axis, view, view.focus("/links", **{own: site}))
    if incident and incident.role in (role, "both") and incident.involves(site):
        timelines.mark_onset(figure, incident.since, axis)
    return {f"site-{way}.figure": figure}


def _peers(view: View, way: str, site: str, sums: Result) -> Rendered:
    own, peer, _ = _WAYS[way]
    [totals], peers = top_n.regrouped(sums), _worst(top_n.regrouped(sums, peer))
    links = {
        peer: lambda row: view.focus("/link", **{own: site, peer: row[peer]}),
        "failed": lambda row: view.focus("/attempts", **{own: site, peer: row[peer]}, outcome="failed"),
    }
    summary = (
        f"{units.percent(totals['efficiency'])} efficiency · {totals['failed']:,} failed · "
        f"{units.rate(totals['throughput'], view.bits)}"
    )
    return {
        f"site-{way}-totals.children": summary,
        f"site-{way}-peers.children": measures.table(peers, peer, "Site", links, view.bits),
        f"site-{way}-all.href": view.focus("/links", **{own: site}),
    }


def _worst(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: (-row["failed"], -row["bytes"]))[:_PEERS]


def render_storage(session: Session, view: View) -> Rendered:
    selection = selected(session, view)
    return {
        "site-storage.children": storage_detail.panels(session, view, selection) if len(selection.site) == 1 else []
    }


_OUTPUTS = [
    *(f"site-{part}.children" for part in ("title", "endpoints", "vos", "downtimes")),
    *(f"site-{part}-csv.href" for part in (*_WAYS, "endpoints", "vos")),
    *(f"site-{way}{part}" for way in _WAYS for part in (".figure", "-totals.children", "-peers.children", "-all.href")),
]
_PANELS = (
    Panel("site", [*_OUTPUTS, *diagnosis.outputs("site")], render),
    Panel(None, ["site-storage.children"], render_storage),
)
PAGE = Page("/site", "Site", site_layout, _PANELS, in_navigation=False)
