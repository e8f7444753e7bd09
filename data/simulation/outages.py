"""The faults of a simulated grid: the ground truth by which an incident detector is judged."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np

from .failures import fitting
from .grid import DAY, HOUR, Grid, milliseconds, moment
from .network import INSTANCES, links, site_names


@dataclass(frozen=True)
class Fault:
    """Of the attempts that it touches and that end in `[start, end)`, it fails a share `rate`."""

    kind: str  # site, link or instance
    start: datetime
    end: datetime
    rate: float
    failure: int  # an index into FAILURES
    site: str | None = None
    role: str | None = None  # source, destination or both
    src: str | None = None
    dst: str | None = None
    instance: str | None = None


def faults(grid: Grid, start: datetime, end: datetime) -> list[Fault]:
    """The faults that overlap `[start, end)`, whole, earliest first."""
    # No fault lasts a day, so the search need go back only one.
    days = range(milliseconds(start) // DAY - 1, milliseconds(end) // DAY + 1)
    found = [fault for day in days for fault in _beginning_on(grid, day)]
    return sorted((f for f in found if f.start < end and start < f.end), key=lambda fault: fault.start)


@lru_cache(maxsize=256)
def touched(grid: Grid, fault: Fault) -> np.ndarray:
    """Which of the grid's links the fault touches."""
    table, names = links(grid), np.array(site_names(grid))
    if fault.instance:
        return table["instance"] == INSTANCES.index(fault.instance)
    source = (names == (fault.site or fault.src))[table["src"]]
    destination = (names == (fault.site or fault.dst))[table["dst"]]
    if fault.kind == "link":
        return source & destination
    return (source & (fault.role != "destination")) | (destination & (fault.role != "source"))


@lru_cache(maxsize=64)
def _beginning_on(grid: Grid, day: int) -> list[Fault]:
    random = grid.random("faults", day)
    found = []
    for _ in range(random.poisson(grid.faults_per_day)):
        start = (day + random.random()) * DAY
        hours = np.clip(random.lognormal(np.log(2.5), 0.8), 0.5, 20)
        target = _any_target(grid, random)
        if "instance" in target:  # it stops a whole VO, so someone soon sees to it
            hours = min(hours, 1.5)
        found.append(_fault(random, target, start, start + hours * HOUR, least_rate=0.5))
    for lane in range(grid.standing_faults):
        # Each lane's faults follow one another with hardly a gap, out of step with the other lanes'.
        for turn in range(2):
            start = day * DAY + (12 * turn + 4 * lane % 11 + random.random()) * HOUR
            target = _visible_target(grid, random, lane)
            found.append(_fault(random, target, start, start + 12 * HOUR, least_rate=0.65))
    return found


def _fault(random: np.random.Generator, target: dict[str, Any], start: float, end: float, least_rate: float) -> Fault:
    failure = int(random.choice(fitting(target.get("role", target["kind"]))))
    rate = min(random.uniform(least_rate, 1.1), 1.0)  # some are outright dead
    return Fault(start=moment(start), end=moment(end), rate=rate, failure=failure, **target)


def _any_target(grid: Grid, random: np.random.Generator) -> dict[str, Any]:
    kind = random.choice(["site", "link", "instance"], p=[0.68, 0.3, 0.02])
    if kind == "site":
        # Squaring favours the busy sites without sparing the quiet ones.
        return _site(grid, int(random.random() ** 2 * grid.sites), random, ["source", "destination", "both"])
    if kind == "link":
        return _link(grid, random, among=300)
    return {"kind": "instance", "instance": INSTANCES[random.choice(np.unique(links(grid)["instance"]))]}


def _visible_target(grid: Grid, random: np.random.Generator, lane: int) -> dict[str, Any]:
    """In turn a busy site, a middling site and a busy link; never the Tier-0, which would drown the rest."""
    if lane % 3 == 2:
        return _link(grid, random, among=12)
    rank = random.integers(18, 30) if lane % 3 else random.integers(7, 16)
    roles = ["source", "destination", "both"] if lane % 3 else ["source", "destination"]
    return _site(grid, int(rank) % grid.sites, random, roles)


def _site(grid: Grid, rank: int, random: np.random.Generator, roles: list[str]) -> dict[str, Any]:
    return {"kind": "site", "site": site_names(grid)[rank], "role": str(random.choice(roles))}


def _link(grid: Grid, random: np.random.Generator, among: int) -> dict[str, Any]:
    """One of the busiest links: a fault on an idle one would leave no trace."""
    table, names = links(grid), site_names(grid)
    link = table[random.choice(np.argsort(-table["weight"])[:among])]
    return {"kind": "link", "src": names[link["src"]], "dst": names[link["dst"]]}
