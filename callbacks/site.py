"""Renders the page of one site."""

from typing import Any

from callbacks import diagnosis, storage_detail
from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import PageContext, page_context, read_filter
from components import listings, tables, timelines
from components.controls import api_url
from components.figures import Figure
from components.page import View, notice
from components.tables import Column
from data.core import units
from data.core.clock import DAY, Window
from data.incidents import verdicts
from data.incidents.incident import Incident
from data.query.result import Result
from data.query.session import Session
from data.topology.downtimes import Downtimes
from data.transfers.read import timeline, top_n
from data.transfers.read.filter import TransferFilter
from data.transfers.read.transfers import Transfers
from pages.places import site_layout

_MAX_ROWS = 8
_WAYS = {"in": ("dst", "src", "destination"), "out": ("src", "dst", "source")}  # its own end, the peer's, its role
_DOWNTIME_COLUMNS = (
    Column("start", "From (UTC)"),
    Column("end", "To (UTC)"),
    Column("host", "Host"),
    Column("service", "Service"),
    Column("description", "Description", 200, grow=1),
)


def render(session: Session, view: View) -> Rendered:
    page = page_context(session, view)
    if not _names_one_site(page.transfer_filter):
        choose = notice("Choose one site", "Use the filter above, or click a name on the matrix.")
        return page.rendered | {"notice": choose, "site-title.children": "Site"}
    transfer_filter = page.transfer_filter
    site, assessment = _find_spelling(session, transfer_filter), verdicts.assess(session, transfer_filter)
    verdict = verdicts.judge_site(assessment, site)
    banner = diagnosis.render_verdict(session, view, transfer_filter, assessment, verdict)
    if page.is_empty:  # It may be empty because the site is silent.
        parts = [banner if verdict.incident else None, page.rendered["notice"]]
        return page.rendered | {"notice": parts, "site-title.children": site}
    rendered = page.rendered | diagnosis.render_failures(session, view, "site", transfer_filter)
    endpoints: list[dict[str, Any]] = []
    for way, (own, peer, _) in _WAYS.items():
        one_way, end = _select_direction(session, transfer_filter, own, site), f"{own}_endpoint"
        sums = session.query(one_way.convert_to(Transfers, by=(end, peer)))
        narrowed = view.replaced({own: getattr(one_way, own), "site": one_way.site})
        rendered |= _render_peers(narrowed, way, sums)
        rendered[f"site-{way}.figure"] = _render_direction(
            session, narrowed, page, way, one_way, verdict.incident, site
        )
        rendered[f"site-{way}-csv.href"] = api_url(one_way.convert_to(Transfers, by=(peer,)))
        endpoints += [
            row | {"name": f"{row[end]}, {way}bound", "address": narrowed.link("/links", **{end: row[end]})}
            for row in top_n.regrouped(sums, end)
        ]
    vos = session.query(page.transfer_filter.convert_to(Transfers, by=("vo",))).records()
    window = page.totals.window
    around = Window(window.start - 7 * DAY.width, window.end + 30 * DAY.width)
    downtimes = session.query(page.transfer_filter.convert_to(Downtimes, caches=True).within(around)).records()
    links = {"name": lambda row: row["address"]}
    return rendered | {
        "site-title.children": site,
        "site-verdict.children": banner,
        "site-ticket.children": diagnosis.write_ticket(session, view, site, transfer_filter, assessment, verdict),
        "site-files.href": view.focus("/bad-files", src=site),
        "site-endpoints-csv.href": api_url(
            page.transfer_filter.convert_to(Transfers, by=("src_endpoint", "dst_endpoint"))
        ),
        "site-vos-csv.href": api_url(page.transfer_filter.convert_to(Transfers, by=("vo",))),
        "site-endpoints.children": listings.measures_table(
            _find_worst(endpoints), "name", "Endpoint", links, view.bits
        ),
        "site-vos.children": listings.measures_table(
            _find_worst(vos), "vo", "VO", {"vo": lambda row: view.link(vo=row["vo"])}, view.bits
        ),
        "site-downtimes.children": tables.plain(
            downtimes,
            _DOWNTIME_COLUMNS,
            cells={"host": lambda row: row["host"] or "Whole site"},
            nothing="None from a week before this window to a month after it",
        ),
    }


def _names_one_site(transfer_filter: TransferFilter) -> bool:
    return (
        len(transfer_filter.site) == 1
        and not transfer_filter.site[0].startswith("!")
        and "*" not in transfer_filter.site[0]
    )


def _find_spelling(session: Session, transfer_filter: TransferFilter) -> str:
    """Returns the site's name as the data spells it. A filter takes any letter case, and any of a site's names."""
    [site] = transfer_filter.site
    for end in ("src", "dst"):
        rows = session.query(transfer_filter.convert_to(Transfers, by=(end,), site=(), **{end: (site,)})).rows
        if rows.num_rows == 1:
            return str(rows[end][0].as_py())
    return site


def _select_direction(session: Session, transfer_filter: TransferFilter, own: str, site: str) -> TransferFilter:
    """Narrows the filter to the site as `own` end, keeping any filter that the page has on that end."""
    admitted = session.query(transfer_filter.convert_to(Transfers, by=(own,))).rows[own].to_pylist()
    if getattr(transfer_filter, own) and site not in admitted:  # The two filters exclude each other.
        return transfer_filter.convert_to(TransferFilter, site=(), **{own: (site, f"!{site}")})
    return transfer_filter.convert_to(TransferFilter, site=(), **{own: (site,)})


def _render_direction(
    session: Session,
    view: View,
    page: PageContext,
    way: str,
    one_way: TransferFilter,
    incident: Incident | None,
    site: str,
) -> Figure:
    axis = timeline.time_axis(session, one_way, page.totals, view.get("step"))
    rows = session.query(one_way.convert_to(Transfers, bin=axis.bin.name)).records()
    figure = timelines.outcomes(rows, axis, view, view.link("/links"))
    if incident and incident.role in (_WAYS[way][2], "both") and incident.involves(site):
        timelines.mark_onset(figure, incident.since, axis)
    return figure


def _render_peers(view: View, way: str, sums: Result) -> Rendered:
    peer = _WAYS[way][1]
    [totals], peers = top_n.regrouped(sums), _find_worst(top_n.regrouped(sums, peer))
    links: dict[str, tables.Link] = {
        peer: lambda row: view.link("/link", **{peer: row[peer]}),
        "failed": lambda row: view.link("/attempts", **{peer: row[peer]}, outcome="failed"),
    }
    summary = (
        f"{units.percent(totals['efficiency'])} efficiency · {totals['failed']:,} failed · "
        f"{units.rate(totals['throughput'], view.bits)}"
    )
    return {
        f"site-{way}-totals.children": summary,
        f"site-{way}-peers.children": listings.measures_table(peers, peer, "Site", links, view.bits),
        f"site-{way}-all.href": view.link("/links"),
    }


def _find_worst(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: (-row["failed"], -row["bytes"]))[:_MAX_ROWS]


def render_storage(session: Session, view: View) -> Rendered:
    transfer_filter = read_filter(session, view)
    return {
        "site-storage.children": storage_detail.panels(session, view, transfer_filter)
        if _names_one_site(transfer_filter)
        else []
    }


_OUTPUTS = [
    "site-files.href",
    *(f"site-{part}.children" for part in ("title", "endpoints", "vos", "downtimes")),
    *(f"site-{part}-csv.href" for part in (*_WAYS, "endpoints", "vos")),
    *(f"site-{way}{part}" for way in _WAYS for part in (".figure", "-totals.children", "-peers.children", "-all.href")),
]
_PANELS = (
    Panel("site", [*_OUTPUTS, *diagnosis.outputs("site")], render),
    Panel(None, ["site-storage.children"], render_storage),
)
PAGE = Page("/site", "Site", site_layout, _PANELS, in_navigation=False)
