"""A site's XRootD and EOS detail: its busiest servers, client domains and files."""

from contextlib import suppress
from datetime import timedelta

from dash import html
from dash.development.base_component import Component

from components import tables
from components.controls import api_url
from components.page import View, icon, panel
from components.tables import Column, Row
from data.core import clock, units
from data.core.clock import DAY, HOUR, TEN_MINUTES, Window
from data.query.redaction import PrivateError
from data.query.session import Session
from data.topology.sites import UNKNOWN
from data.transfers.read.busiest import TECHNOLOGIES, Busiest, BusiestClients, BusiestFiles, BusiestServers
from data.transfers.read.filter import TransferFilter
from data.transfers.read.transfers import Transfers
from data.transfers.schema import COUNTS

ROWS = 8
# These tables read raw records, so over a long window they show only the newest of them.
MAX_RECORDS = 200_000
LONGEST = timedelta(days=7)

_LOAD = (
    Column("closes", "Closes", is_number=True),
    Column("bytes_read", "Read", is_number=True),
    Column("bytes_written", "Written", is_number=True),
)
_TABLES: tuple[tuple[type[Busiest], str, str, tuple[Column, ...]], ...] = (
    (BusiestServers, "Busiest servers", "half", (Column("server", "Server", 150, 1), Column("technology", "Kind"))),
    (BusiestClients, "Busiest clients", "half", (Column("client", "Domain", 130, 1), Column("client_site", "Site"))),
    (BusiestFiles, "Busiest files", "", (Column("file", "File", 260, 1),)),
)
_CELLS = {
    "technology": lambda row: {"xrootd": "XRootD", "eos": "EOS"}[row["technology"]],
    "bytes_read": lambda row: units.volume(row["bytes_read"] or None),
    "bytes_written": lambda row: units.volume(row["bytes_written"] or None),
}


def panels(session: Session, view: View, transfer_filter: TransferFilter) -> list[Component]:
    """Renders the tables for the filter's site. There are none if it has no such server with traffic."""
    technologies = tuple(name for name in transfer_filter.technology or TECHNOLOGIES if name in TECHNOLOGIES)
    if not technologies:
        return []
    whole = transfer_filter.window(session)
    window = _newest(session, transfer_filter.convert_to(Transfers, technology=technologies, by=()), whole)
    if window is None:
        return []
    queries = [transfer_filter.convert_to(kind, limit=ROWS, offset=0).within(window) for kind, *_ in _TABLES]
    note = "XRootD and EOS" + ("" if window == whole else f", only {units.period(window)}")
    links = _links(view, transfer_filter, technologies, window)
    rendered: list[Component] = []
    for query, (_, title, size, columns) in zip(queries, _TABLES, strict=True):
        with suppress(PrivateError):
            if records := session.query(query).records():
                table = tables.plain(records, (*columns, *_LOAD), links, cells=_CELLS)
                heading = [f"{title} ", html.Span(note, className="aside")]
                rendered.append(panel(heading, table, actions=[_download(query)], kind=size))
    return rendered


def _newest(session: Session, transfers: Transfers, window: Window) -> Window | None:
    """Returns the last part of the window in which the site had traffic, short enough to be read at once."""
    bin = TEN_MINUTES if window.length <= DAY.width else HOUR if window.length <= LONGEST else DAY
    own = session.query(transfers.convert_to(Transfers, bin=bin.name).within(window)).records()
    if not own:
        return None
    if bin is DAY:
        last = DAY.after(own[-1]["time"])
        return _newest(session, transfers, Window(last - LONGEST, last).clip(window))
    # A file of raw records holds every site's, so it is the whole grid's count that costs.
    everyone = Transfers(technology=TECHNOLOGIES, bin=bin.name).within(window)
    records, last = 0, own[-1]["time"]
    for row in reversed([row for row in session.query(everyone).records() if row["time"] <= last]):
        records += sum(row[count] for count in COUNTS)
        if records > MAX_RECORDS and row["time"] < last:
            return Window(bin.after(row["time"]), bin.after(last)).clip(window)
    return window


def _links(
    view: View, transfer_filter: TransferFilter, technologies: tuple[str, ...], window: Window
) -> dict[str, tables.Link]:
    times = {"from": clock.iso(window.start), "to": clock.iso(window.end)}

    def attempts(**changes: str) -> str:
        return view.link("/attempts", **times, site=transfer_filter.site, technology=technologies, **changes)

    def site(row: Row) -> str | None:
        return None if row["client_site"] == UNKNOWN else view.link("/site", site=row["client_site"])

    return {
        "server": lambda row: attempts(search=f"//{row['server']}/"),
        "file": lambda row: attempts(search=row["file"][-1000:]),
        "client_site": site,
    }


def _download(query: Busiest) -> html.A:
    address = api_url(query.convert_to(type(query), limit=1000))
    return html.A([icon("download"), "CSV"], href=address, download=f"{query.resource}.csv", className="button quiet")
