"""Whether the counts that viewers saw were right, though the store changed under them.

A page must show what the API gives afterwards for the same window and filters, less the attempts in the last few
files dropped. The simulation says what those held, so only a handful of figures can be right.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import parse_qsl

import httpx
import orjson

from benchmarks.viewers.browser import Shown, components
from benchmarks.viewers.feeding import Drop
from data import simulation
from data.core.clock import Window, iso

OLDEST_SECONDS = 30  # a page that lacks a file dropped this long before it was asked for is wrong
_STATES = {"succeeded": "Ok", "failed": "Error"}
Figures = tuple[dict[str, str], dict[str, int]]  # filters, and the counts shown for them


@dataclass
class Mismatches:
    checked: int = 0
    wrong: list[str] = field(default_factory=list)
    behind: list[float] = field(default_factory=list)  # milliseconds for which a file that it lacks had been waiting


def check(url: str, pages: list[Shown], drops: list[Drop], grid: simulation.Grid) -> Mismatches:
    files = [
        (drop, simulation.attempts(grid, drop.window.start, drop.window.end).to_pylist()) for drop in reversed(drops)
    ]
    verdict = Mismatches()
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        for page in pages:
            for window, (filters, shown) in _figures(page):
                question = filters | {"from": iso(window.start), "to": iso(window.end)}
                [final] = http.get("/api/v1/transfers", params=question).raise_for_status().json()["rows"]
                states = _states({name: final[name] for name in shown}, files, window, filters, page)
                behind = next((behind for behind, counts in states if counts == shown), None)
                verdict.checked += 1
                if behind is None:
                    verdict.wrong.append(f"{page.path}?{page.search} showed {shown}; the API now has {final}")
                else:
                    verdict.behind.append(behind * 1000)
    return verdict


def _states(
    counts: dict[str, int], files: list[tuple[Drop, list[Any]]], window: Window, filters: dict[str, str], page: Shown
) -> Iterator[tuple[float, dict[str, int]]]:
    """Gives the counts at each moment that the page may have seen, newest first, with their age in seconds."""
    behind = 0.0
    for drop, attempts in files:
        if drop.at <= page.answered:
            yield behind, counts
        behind = max(page.requested - drop.at, 0)
        if behind > OLDEST_SECONDS:
            return
        states = [
            attempt["state"]
            for attempt in attempts
            if window.start <= attempt["end"] < window.end and all(attempt[key] == filters[key] for key in filters)
        ]
        counts = {name: count - states.count(_STATES[name]) for name, count in counts.items()}
    yield behind, counts


def _figures(page: Shown) -> Iterator[tuple[Window, Figures]]:
    given = dict(parse_qsl(page.search))
    if "rotate" in given:
        return  # its address does not say whose turn it is
    for reply in map(orjson.loads, page.replies):
        if label := reply.get("sideUpdate", {}).get("window-label"):
            window = Window(*map(datetime.fromisoformat, label["data-window"].split("/")))
            yield from ((window, figures) for figures in _counts(reply["response"], given))


def _counts(rendered: dict[str, Any], given: dict[str, str]) -> Iterator[Figures]:
    vo = {"vo": given["vo"]} if "vo" in given else {}
    if "tiles" in rendered:
        tiles = {each.get("className"): each for each in components(rendered["tiles"])}
        yield vo, {name: _number(_text(tiles[f"tile tile-{name}"]), name) for name in _STATES}
    if "wall-incidents" in rendered:
        yield vo, {"failed": _number(_text(rendered["wall-incidents"]), after="failed")}
    for way, end in (("in", "dst"), ("out", "src")):
        if totals := rendered.get(f"site-{way}-totals"):
            yield {end: given["site"]}, {"failed": _number(_text(totals), after="failed")}


def _text(tree: Any) -> str:
    if isinstance(tree, dict):
        return _text(tree.get("props", tree).get("children"))
    return " ".join(map(_text, tree)) if isinstance(tree, list) else str(tree or "")


def _number(text: str, before: str = "", after: str = "") -> int:
    found = re.search(rf"{before}\s*(\d[\d,]*)\s*{after}", text, re.IGNORECASE)
    if not found:
        raise SystemExit(f"The page has changed: no count of '{before or after}' in {text[:200]!r}")
    return int(found[1].replace(",", ""))
