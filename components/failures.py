"""Tables of error patterns and of failed attempts."""

from collections.abc import Mapping, Sequence
from typing import Any

from dash import html

from components import colours, tables
from components.page import View
from components.tables import Column, Row
from components.tiles import sparkline
from data.core import units

_COUNT = Column("count", "Failures", is_number=True)
_PATTERN = Column("pattern", "Pattern and latest message", 230, grow=1)
_SIDE = Column("side", "Side and class")


def brief_errors(errors: Sequence[Row], view: View) -> html.Div:
    columns = (_COUNT, Column("pattern", "Pattern", 240, grow=1), _SIDE, Column("last", "Last seen (UTC)"))
    cells = {"pattern": lambda row: html.Code(row["pattern"]), "side": _side, "last": lambda row: _seen(row["last"])}
    return tables.plain(errors, columns, _links(view), cells=cells, nothing="No transfer failed")


def full_errors(errors: Sequence[Row], trends: Mapping[str, Sequence[float | None]], view: View) -> html.Div:
    columns = (
        _COUNT,
        Column("trend", "Trend"),
        _PATTERN,
        _SIDE,
        Column("sources", "Sites affected"),
        Column("last", "First and last seen (UTC)"),
    )
    cells = {
        "trend": lambda row: sparkline(trends.get(row["id"], ()), colours.RED),
        "pattern": lambda row: [html.Code(row["pattern"]), html.Div(_sample(row), className="aside sample")],
        "side": _side,
        "sources": lambda row: [
            _sites(row, "From", "src", "sources", view),
            _sites(row, "To", "dst", "destinations", view),
        ],
        "last": lambda row: [html.Div(_seen(row["first"]), className="aside"), _seen(row["last"])],
    }
    nothing = (
        "No failure matches" if any(map(view.get, ("search", "side", "pattern", "offset"))) else "No transfer failed"
    )
    return tables.plain(errors, columns, _links(view), cells=cells, nothing=nothing)


def _links(view: View) -> dict[str, tables.Link]:
    return {"count": lambda row: view.link("/attempts", pattern=row["id"], outcome="failed", search=None, side=None)}


def _sample(row: Row) -> str | None:
    return None if row["sample"] == row["pattern"] else row["sample"]


def _side(row: Row) -> list[Any]:
    side = "Side unknown" if row["side"] == "unclassified" else row["side"].capitalize()
    return [html.Div(side), html.Div(row["cause"], className="aside")]


def _seen(time: Any) -> str:
    return units.day_and_time(time) if time else units.NOTHING


def _sites(row: Row, word: str, end: str, count: str, view: View) -> html.Div:
    """Names the site that has most of a pattern's failures at one end, or else counts the sites."""
    site, share = row[f"top_{end}"], row[f"top_{end}_count"] / row["count"]
    if share <= 0.5:
        return html.Div(f"{word} {row[count]} sites", className="aside")
    others = f" ({share:.0%}) and {row[count] - 1} more".replace("%", " %") if row[count] > 1 else ""
    return html.Div(
        [f"{word} ", html.A(site, href=view.focus("/site", site=site)), html.Span(others, className="aside")]
    )


def failed_attempts(attempts: Sequence[Row]) -> html.Div:
    columns = (
        Column("end", "Ended (UTC)"),
        Column("error", "Error", 260, grow=1),
        Column("src_url", "Source and destination", 260, grow=2),
        Column("log_link", "Log"),
    )
    cells = {
        "error": lambda row: html.Code(row["error"]),
        "src_url": lambda row: [html.Div(row[end], className="url") for end in ("src_url", "dst_url")],
        "log_link": lambda row: (
            row["log_link"] and html.A("FTS log", href=row["log_link"], target="_blank", rel="noreferrer")
        ),
    }
    return tables.plain(attempts, columns, cells=cells, nothing="No single failed attempt is on record")
