"""Renders the page of one link."""

from datetime import timedelta
from typing import Any

from callbacks import diagnosis
from callbacks.page import Page, Panel, Rendered
from callbacks.transfers import PageContext, page_context, read_filter
from components import listings, timelines
from components.page import View, notice
from components.tiles import tile
from data.core import clock, units
from data.core.clock import DAY, Window
from data.incidents import verdicts
from data.query.session import Session
from data.transfers.read import timeline, top_n
from data.transfers.read.filter import TransferFilter
from data.transfers.read.speeds import Speeds
from data.transfers.read.transfers import Transfers
from pages.places import link_layout

_WEEK, _SAMPLED_HOURS = timedelta(days=7), 8


def _find_ends(session: Session, transfer_filter: TransferFilter) -> tuple[str, str] | None:
    """Returns the two sites as the data spells them, if the filter is of one link."""
    links = session.query(transfer_filter.convert_to(Transfers, by=("src", "dst"))).rows
    return (links["src"][0].as_py(), links["dst"][0].as_py()) if links.num_rows == 1 else None


def render(session: Session, view: View) -> Rendered:
    page = page_context(session, view)
    transfer_filter = page.transfer_filter
    if not all(transfer_filter.filters().keys() & {end, f"{end}_endpoint"} for end in ("src", "dst")):
        return page.rendered | {"notice": _prompt_for_ends(), "link-title.children": "Link"}
    if page.is_empty:
        notices = [_explain_emptiness(session, view, transfer_filter), page.rendered["notice"]]
        return page.rendered | {"notice": notices, "link-title.children": "Link"}
    if not (ends := _find_ends(session, transfer_filter)):
        return page.rendered | {"notice": _prompt_for_ends(), "link-title.children": "Link"}
    assessment = verdicts.assess(session, transfer_filter)
    verdict, title = verdicts.judge_link(assessment, *ends), " → ".join(ends)
    axis = timeline.time_axis(session, transfer_filter, page.totals, view.get("step"))
    by_vo = session.query(transfer_filter.convert_to(Transfers, by=("vo",), bin=axis.bin.name))
    figures = {
        "link-outcomes.figure": timelines.outcomes(top_n.overall(by_vo), axis, view, view.link("/attempts")),
        "link-throughput.figure": timelines.throughput(top_n.series(by_vo, "vo"), axis, view, view.link("/attempts")),
    }
    if verdict.incident:
        for figure in figures.values():
            timelines.mark_onset(figure, verdict.incident.since, axis)
    return {
        **page.rendered,
        **figures,
        **diagnosis.render_failures(session, view, "link", transfer_filter),
        "link-verdict.children": diagnosis.render_verdict(session, view, transfer_filter, assessment, verdict),
        "link-ticket.children": diagnosis.write_ticket(session, view, title, transfer_filter, assessment, verdict),
        "link-title.children": title,
        "link-comparison.children": _compare(session, view, page, *ends),
    }


def _explain_emptiness(session: Session, view: View, transfer_filter: TransferFilter) -> Any:
    """Renders the incident that may have stopped the link's traffic, such as a silence at one end."""
    assessment = verdicts.assess(session, transfer_filter)
    if not assessment.incidents:
        return None
    verdict = verdicts.Verdict(f"{assessment.incidents[0].title}.", assessment.incidents[0])
    return diagnosis.render_verdict(session, view, transfer_filter, assessment, verdict)


def _prompt_for_ends() -> Any:
    return notice("Choose one source and one destination", "Use the filters above, or click a cell of the matrix.")


def _compare(session: Session, view: View, page: PageContext, src: str, dst: str) -> Any:
    """Tabulates the link beside its source's other destinations and its destination's other sources."""
    [own] = page.totals.records()
    rows = [own | {"what": "This link", "address": view.link("/attempts")}]
    for site, other, peer, words in (
        (src, "dst", dst, "to other destinations"),
        (dst, "src", src, "from other sources"),
    ):
        free = page.transfer_filter.convert_to(Transfers, by=(other,), **{other: (), f"{other}_endpoint": ()})
        rest = top_n.without(session.query(free), other, peer)
        address = view.link("/links", **{other: f"!{peer}", f"{other}_endpoint": None})
        rows.append(rest | {"what": f"{site} {words}", "address": address})
    return listings.measures_table(rows, "what", "Traffic", {"what": lambda row: row["address"]}, view.bits)


def render_tiles(session: Session, view: View) -> Rendered:
    """Renders the speed and the last outcomes. They read a week of records, so the rest does not wait for them."""
    transfer_filter = read_filter(session, view)
    if not _find_ends(session, transfer_filter):
        return {}
    window = transfer_filter.window(session)
    week = Window(DAY.floor(window.start) - _WEEK, DAY.floor(window.start))
    speeds = transfer_filter.convert_to(Speeds, hours=_SAMPLED_HOURS)
    [now], [before] = (session.query(speeds.within(part)).records() for part in (window, week))
    earlier = units.rate(before["median"], view.bits) if before["median"] else "none"
    note = f"median of {units.counted(now['count'], 'file')}; {earlier} the week before"
    address = view.link("/attempts", outcome="succeeded")
    tiles = [tile("speed", "Speed of one file", units.rate(now["median"], view.bits), note, address)]
    [totals] = session.query(transfer_filter.convert_to(Transfers)).records()
    for outcome, title in (("succeeded", "Last success"), ("failed", "Last failure")):
        rows = diagnosis.read_latest(session, transfer_filter.within(week.join(window)), outcome)
        value = f"{units.duration(clock.now() - rows[0]['end'])} ago" if rows else "None"
        note = f"{units.moment(rows[0]['end'])} UTC" if rows else f"since {units.date(week.start)}"
        if totals[outcome] and not (rows and rows[0]["end"] >= window.start):
            value, note = units.NOTHING, "no single attempts are on record"  # aggregated elsewhere, or pruned
        tiles.append(tile(f"last-{outcome}", title, value, note, view.link("/attempts", outcome=outcome)))
    return {"link-tiles.children": tiles}


_OUTPUTS = ["link-title.children", "link-comparison.children", "link-outcomes.figure", "link-throughput.figure"]
_PANELS = (
    Panel("link", [*_OUTPUTS, *diagnosis.outputs("link")], render),
    Panel(None, ["link-tiles.children"], render_tiles),
)
PAGE = Page("/link", "Link", link_layout, _PANELS, in_navigation=False)
