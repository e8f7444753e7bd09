"""A report's tables, and where their names and numbers lead."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dash import html

from components.page import WINDOW, View
from components.tables import Column, plain
from data.core import clock, units
from data.core.clock import INSTANT, Window
from data.reports import words
from data.reports.figures import ReportFigures
from data.reports.periods import label
from data.reports.query import ENDS, SPLITS, Line, attempts, dimension

METRICS = {"efficiency": "Success rate", "bytes": "Volume", "throughput": "Throughput", "failed": "Failures"}
OWN = ("step", "split", "show")  # the page's parameters that mean nothing to other pages
_MAX_NAMES, _MAX_TRENDS = 400, 30
_NOTABLE_FALL = 0.02
_LEFT, _RIGHT = partial(Column, width=90, grow=1), partial(Column, is_number=True)
_BOTH_WAYS = {"efficiency": "Success", "efficiency_change": "± points", "bytes": "Volume", "throughput": "Throughput"}


def window_parameters(window: Window) -> dict[str, str]:
    if clock.DAY.widen(window) == window:
        return {"from": f"{window.start:%Y-%m-%d}", "to": f"{window.end - INSTANT:%Y-%m-%d}"}
    return {"from": clock.iso(window.start), "to": clock.iso(window.end)}


@dataclass(frozen=True)
class ReportLinks:
    view: View  # with the report's window written out, since other pages would open on their own

    @classmethod
    def of(cls, view: View, window: Window) -> "ReportLinks":
        kept = [pair for pair in view.pairs if pair[0] not in (*WINDOW, *OWN)]
        return cls(replace(view, pairs=(*kept, *window_parameters(window).items())))

    def to(self, path: str, line: Line) -> str:
        """Returns the address of a page about the transfers that make up a line."""
        changes = window_parameters(Window(line["start"], line["end"])) if line["step"] else {}
        if line["name"]:
            changes[dimension(line["section"], line["direction"])] = line["name"]
        return self.view.link(path, **changes)

    def report(self, line: Line) -> str:
        return self.to("/reports", line)

    def rows(self, line: Line) -> str:
        return self.to("/links", line)

    def download(self, section: str, **own: str) -> html.A:
        address = self.view.link("/reports.csv", section=section, **own)
        return html.A("CSV", href=address, download="", className="button quiet")


def rate(line: Line, sign: str = " %") -> Any:
    """Shows a success rate. A missed target is marked by a sign as well as by its colour."""
    text = words.rate(line, sign)
    return html.Span(text, className="missed") if line.get("meets_target") is False else text


def change(amount: float | None, unit: str = "") -> Any:
    """Shows a change with its sign. With no unit it is a difference in points."""
    if amount is None:
        return units.NOTHING
    text = f"{'+' if amount >= 0.0005 else '−' if amount <= -0.0005 else ''}{abs(amount) * 100:,.1f}{unit}"
    return html.Span(text, className="worse") if not unit and amount <= -_NOTABLE_FALL else text


def _cells(bits: bool) -> dict[str, Callable[[Line], Any]]:
    return {
        "efficiency": rate,
        "previous_efficiency": lambda line: units.percent(line["previous_efficiency"]),
        "efficiency_change": lambda line: change(line["efficiency_change"]),
        "bytes": lambda line: units.volume(line["bytes"]),
        "bytes_change": lambda line: change(line["bytes_change"], " %"),
        "throughput": lambda line: units.rate(line["throughput"], bits),
        "target": lambda line: words.target(line["target"]),
        "coverage": lambda line: units.percent(line["coverage"]),
    }


def _busiest(lines: list[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: (-(line["bytes"] or 0), -attempts(line)))


def _cut(table: Any, shown: int, count: int) -> list[Any]:
    note = f"These are the busiest {shown:,} of {count:,}. The exports have them all."
    return [table, html.P(note, className="aside") if count > shown else None]


def by_label(figures: ReportFigures, section: str, title: str, links: ReportLinks) -> list[Any]:
    columns = [
        *(_LEFT("name", title), _RIGHT("efficiency", "Success"), _RIGHT("target", "Target")),
        *(_RIGHT("previous_efficiency", "Before"), _RIGHT("efficiency_change", "± points")),
        *(_RIGHT("attempts", "Attempts"), _RIGHT("failed", "Failed"), _RIGHT("bytes", "Volume")),
        *(_RIGHT("bytes_change", "± volume"), _RIGHT("throughput", "Throughput"), _RIGHT("coverage", "Coverage")),
    ]
    lines = _busiest(figures.section(section))
    records = [line | {"attempts": None if line["bytes"] is None else attempts(line)} for line in lines[:_MAX_NAMES]]
    addresses = dict.fromkeys(("efficiency", "attempts", "bytes", "throughput"), links.rows)
    addresses |= {"name": links.report, "failed": partial(links.to, "/errors")}
    return _cut(plain(records, columns, addresses, cells=_cells(links.view.bits)), len(records), len(lines))


def by_place(figures: ReportFigures, section: str, title: str, links: ReportLinks) -> list[Any]:
    """Returns a table of tiers, countries or sites, with inbound beside outbound."""
    records: dict[str, Line] = {}
    for line in _busiest(figures.section(section)):
        record = records.setdefault(line["name"], {name: line[name] for name in ("name", "tier", "target")})
        record |= {line["direction"]: line, f"{line['direction']} link": links.rows(line)}
        record |= {f"{line['direction']} {field}": line[field] for field in _BOTH_WAYS}
    shown = list(records.values())[:_MAX_NAMES]
    if section != "country":
        shown.sort(key=lambda record: record["tier"] or record["name"])
    tier = [Column("tier", "Tier")] if section == "site" else []
    columns = [_LEFT("name", title), *tier, _RIGHT("target", "Target")]
    usual = _cells(links.view.bits)
    cells = {"target": usual["target"], "name": _tier_name if section == "tier" else lambda record: record["name"]}
    cells["tier"] = lambda record: record["tier"].replace("unknown", units.NOTHING)
    addresses: dict[str, Any] = {}
    for direction in ENDS:
        for field, heading in _BOTH_WAYS.items():
            key = f"{direction} {field}"
            columns.append(_RIGHT(key, f"{direction.title()} {heading.lower()}" if field == "efficiency" else heading))
            cells[key] = partial(_in_direction, direction, usual[field])
            if field in ("efficiency", "bytes"):
                addresses[key] = partial(lambda link, record: record.get(link), f"{direction} link")
    if section == "site":
        addresses["name"] = lambda record: links.view.link("/site", site=record["name"])
    table = html.Div(plain(shown, columns, addresses, cells=cells), className="both-ways")
    return _cut(table, len(shown), len(records))


def _in_direction(direction: str, cell: Callable[[Line], Any], record: Line) -> Any:
    return cell(record[direction]) if direction in record else units.NOTHING


def _tier_name(record: Line) -> str:
    return f"Tier {record['name']}" if record["name"].isdigit() else str(record["name"])


def movers(lines: Sequence[Line], links: ReportLinks) -> Any:
    columns = [_LEFT("name", "Site"), Column("direction", "Direction"), _RIGHT("previous_efficiency", "Before")]
    columns += [_RIGHT("efficiency", "Now"), _RIGHT("efficiency_change", "± points")]
    addresses = {"name": lambda line: links.view.link("/site", site=line["name"]), "efficiency": links.rows}
    return plain(lines, columns, addresses, cells=_cells(False))


def trend(figures: ReportFigures, metric: str, links: ReportLinks) -> list[Any]:
    """Returns tables with a name in each row and a step in each column, as many as it takes to fit a page."""
    section, direction = SPLITS[figures.query.split]
    names = [line["name"] for line in _busiest(figures.section(section)) if line["direction"] == direction]
    totals = [line for line in figures.stepped("total") if line["start"] < clock.now()]
    lines = {(line["name"], line["start"]): line for line in (*totals, *figures.stepped(section))}
    names = [name for name in names if any((name, total["start"]) in lines for total in totals)]

    def cell(time: Any, record: Line) -> Any:
        line = lines.get((record["name"], time))
        if not line or line[metric] is None:
            return units.NOTHING
        text = rate(line, "") if metric == "efficiency" else units.show(metric, line[metric], links.view.bits)
        return html.A(text, href=links.rows(line))

    def table(times: list[Any]) -> Any:
        records = [
            {"name": name} | {str(time): lines.get((name, time), {}).get(metric) for time in times}
            for name in ([None, *names[:_MAX_TRENDS]] if len(names) > 1 else names)
        ]
        columns = [_LEFT("name", ""), *(_RIGHT(str(time), label(time, figures.step)) for time in times)]
        cells: dict[str, Any] = {str(time): partial(cell, time) for time in times}
        named = _tier_name if section == "tier" else lambda record: record["name"]
        cells["name"] = lambda record: named(record) if record["name"] else html.B("All")
        return plain(records, columns, cells=cells)

    times = [line["start"] for line in totals]
    count = -(-len(times) // (16 if metric == "efficiency" else 12))
    size = -(-len(times) // max(count, 1))
    tables = [table(times[first : first + size]) for first in range(0, len(times), size or 1)]
    return _cut(html.Div(tables, className="trend"), min(len(names), _MAX_TRENDS), len(names))


def pipelines(lines: Sequence[Line], links: ReportLinks) -> Any:
    columns = [_LEFT("name", "Instance"), _RIGHT("efficiency", "Success"), _RIGHT("previous_efficiency", "Before")]
    columns += [_RIGHT("efficiency_change", "± points"), _RIGHT("succeeded", "Succeeded"), _RIGHT("failed", "Failed")]
    columns += [_RIGHT("aborted", "Killed or rejected")]

    def runs(line: Line, **more: str) -> str:
        return links.view.link("/pipelines", instance=line["name"], **more)

    addresses: dict[str, Any] = {name: partial(runs, status=name.upper()) for name in ("succeeded", "failed")}
    return plain(lines, columns, addresses | {"name": runs}, cells=_cells(False))
