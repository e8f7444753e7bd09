"""The kinds of fault in a simulated grid, and where and when they strike: the truth by which a detector is scored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np

from . import demand
from .grid import DAY, HOUR, Grid, PlantedFault, hash_uniform, to_datetime, to_milliseconds
from .network import site_domains, site_names, site_traits

SOURCE, DESTINATION, BOTH = "source", "destination", "both"
POOLS = 40  # at each site
BROKEN_POOL = 17
# The errors that fit a site's role, or a link.
_ERRORS = {
    SOURCE: ("read_error", "read_denied", "read_certificate", "timeout"),
    DESTINATION: ("full", "checksum", "write_denied", "write_certificate", "unavailable"),
    BOTH: ("refused", "unavailable"),
    None: ("timeout", "reset"),
}


@dataclass(frozen=True)
class Scenario:
    """A kind of fault. Ranges are drawn from evenly, and a rate above 1 counts as 1."""

    weight: float  # among a grid's random faults
    kind: str = "site"
    roles: tuple[str, ...] = (DESTINATION,)  # none for a fault that is not a site's
    only: tuple[str, ...] = ()  # each condition's dimension, with `=value` unless any will do
    errors: tuple[str, ...] = ()  # one is drawn; with none, one that fits the role
    rate: tuple[float, float] = (0.6, 1.2)
    hours: tuple[float, float] = (1.5, 8)
    # It is planted only where it is expected to spoil this many jobs, since fewer could be bad luck.
    min_jobs: int = 25


_ANY_ROLE, _ALWAYS = (SOURCE, DESTINATION, BOTH), (1, 1)
SCENARIOS = {
    "outage": Scenario(16, roles=_ANY_ROLE),
    "partial": Scenario(10, roles=_ANY_ROLE, rate=(0.25, 0.5), min_jobs=40),
    "blip": Scenario(4, roles=_ANY_ROLE, rate=_ALWAYS, hours=(0.2, 0.5)),
    "link": Scenario(14, "link", ()),
    "instance": Scenario(1, "instance", (), errors=("fts",), hours=(0.5, 1.5)),
    "ipv6": Scenario(5, roles=(SOURCE, DESTINATION), only=("ip_version=6",), errors=("timeout", "refused")),
    "token": Scenario(4, only=("auth=token",), errors=("write_denied",)),
    "protocol": Scenario(2, only=("protocol=root",), errors=("xrootd",)),
    "door": Scenario(4, roles=(BOTH,), only=("endpoint",), errors=("refused",), rate=_ALWAYS),
    "vo_quota": Scenario(5, only=("vo",), errors=("full",)),
    "activity_quota": Scenario(3, only=("activity",), errors=("full",)),
    "rse": Scenario(3, only=("dst_rse",), errors=("full", "write_denied")),
    "tape": Scenario(2, only=("dst_media=tape",), errors=("unavailable", "full")),
    "two_conditions": Scenario(2, only=("vo", "auth=token"), errors=("write_denied",), min_jobs=40),
    "pool": Scenario(3, roles=(SOURCE,), errors=("pool",), rate=(0.12, 0.3), min_jobs=60),
    "credential": Scenario(1, "everywhere", (), ("vo",), ("expired",), _ALWAYS, hours=(0.5, 2)),
    "lost_files": Scenario(4, "files", (SOURCE,), errors=("missing",), rate=_ALWAYS, hours=(3, 12)),
    "slow_link": Scenario(2, "slow", (), rate=_ALWAYS, hours=(3, 10), min_jobs=40),
    "slow_site": Scenario(2, "slow", (SOURCE, DESTINATION), rate=_ALWAYS, hours=(3, 10), min_jobs=60),
    "silent_site": Scenario(2, "silence", (DESTINATION, BOTH), rate=_ALWAYS, hours=(3, 10), min_jobs=80),
    "silent_vo_at_site": Scenario(1, "silence", (BOTH,), ("vo",), rate=_ALWAYS, hours=(3, 10), min_jobs=80),
    "silent_vo": Scenario(0.3, "silence", (), ("vo",), rate=_ALWAYS, hours=(1.5, 4), min_jobs=80),
    "decline": Scenario(0.7, errors=("timeout",), rate=(0.22, 0.3), hours=(50, 60), min_jobs=500),
    "hub": Scenario(2, roles=(SOURCE,), rate=(0.6, 0.6), min_jobs=100),
    "leaf": Scenario(2, errors=("full", "write_denied")),
    "twice": Scenario(2, only=("vo",), errors=("full",)),
    "new_cause": Scenario(2, errors=("full",), hours=(3, 8), min_jobs=50),
}
# The scenarios that follow one another in each lane of standing faults.
_LANES = [("vo_quota", "outage"), ("door", "ipv6", "token"), ("link",), ("lost_files", "slow_site")]
_LONGEST_DAYS = 3
_APART = timedelta(hours=3)  # between faults of the same traffic, which would otherwise pass for one
_SAMPLE_FLOWS, _MAX_TRIES = 20_000, 300


def faults(grid: Grid, start: datetime, end: datetime) -> list[PlantedFault]:
    """Lists the faults that overlap `[start, end)`, whole, earliest first."""
    days = range(to_milliseconds(start) // DAY - _LONGEST_DAYS, to_milliseconds(end) // DAY + 1)
    found = [*grid.planted, *(fault for day in days for fault in _beginning_on(grid, day))]
    return sorted((f for f in found if f.start < end and start < f.end), key=lambda fault: fault.start)


def plant(grid: Grid, scenarios: Iterable[str], start: datetime, end: datetime) -> Grid:
    """Returns the grid with a fault of each scenario, wholly in `[start, end)` and in place of its random ones.

    Faults overlap in time, but not in traffic. A scenario for which the grid or the time is too small is left out.
    """
    grid, random = replace(grid, faults_per_day=0, standing_faults=0, planted=()), grid.random("planted")
    planted: list[PlantedFault] = []
    for name in scenarios:
        for _ in range(_MAX_TRIES):
            length = timedelta(hours=random.uniform(*SCENARIOS[name].hours))
            begin = to_datetime(to_milliseconds(start + (end - start - length) * random.random()))
            drawn = _draw(grid, random, name, begin, begin + length)
            if drawn and start <= begin and drawn[-1].end <= end and not _clash(grid, drawn, planted):
                planted += drawn
                break
    return replace(grid, planted=tuple(planted))


def touched(grid: Grid, fault: PlantedFault, rows: np.ndarray) -> np.ndarray:
    """Says which flows or attempts are at the fault's place and meet its conditions."""
    names = ("src", "dst", "instance")
    mask = np.ones(len(rows), bool)
    for name, value in [*((name, getattr(fault, name)) for name in names), *fault.only]:
        if value and name not in ("endpoint", "rse"):
            mask &= _equals(grid, rows, name, value)
    # An endpoint or RSE is at the end where the site is.
    at_ends = np.zeros(len(rows), bool)
    for end in {SOURCE: ["src"], DESTINATION: ["dst"]}.get(fault.role or "", ["src", "dst"]):
        at_end = _equals(grid, rows, end, fault.site) if fault.site else np.ones(len(rows), bool)
        for name, value in fault.only:
            if name in ("endpoint", "rse"):
                at_end &= _equals(grid, rows, f"{end}_{name}", value)
        at_ends |= at_end
    return mask & at_ends


def strength(grid: Grid, fault: PlantedFault, rows: np.ndarray, times: np.ndarray | int) -> np.ndarray:
    """Gives the chance that the fault acts on each flow or attempt, at those times."""
    start, end = to_milliseconds(fault.start), to_milliseconds(fault.end)
    chance = fault.rate * (touched(grid, fault, rows) & (times >= start) & (times < end))
    if fault.ramp:
        chance *= np.clip((times - start) / (fault.ramp.total_seconds() * 1000), 0, 1)
    if fault.patchy:
        luck = hash_uniform(rows["src"].astype(int) * grid.sites + rows["dst"], start)
        chance *= np.where(luck < 0.2, 0, 0.5 + luck * 5 / 6)  # from two thirds to four thirds of the rate
    return chance


@lru_cache(maxsize=8)
def typical_flows(grid: Grid) -> np.ndarray:
    """Returns a sample of the grid's flows, each standing for an equal share of its traffic."""
    return demand.draw_flows(grid, grid.random("typical"), None, _SAMPLE_FLOWS)


def _equals(grid: Grid, rows: np.ndarray, name: str, value: str) -> np.ndarray:
    values, indices = demand.label(grid, rows, name)
    return indices == (values.index(value) if value in values else -1)


@lru_cache(maxsize=64)
def _beginning_on(grid: Grid, day: int) -> list[PlantedFault]:
    random = grid.random("faults", day)
    found: list[PlantedFault] = []

    def add(name: str, start: float, hours: float, min_rank: int) -> None:
        for _ in range(_MAX_TRIES // 5):  # A grid that is too small for its faults should still be quick.
            drawn = _draw(grid, random, name, to_datetime(start), to_datetime(start + hours * HOUR), min_rank)
            if drawn and not _clash(grid, drawn, found):
                found.extend(drawn)
                return

    for lane in range(grid.standing_faults):
        # Each lane's faults follow one another with hardly a gap, out of step with the other lanes'.
        # They spare the biggest sites, whose failures would drown the rest.
        for turn in range(2):
            start = day * DAY + (12 * turn + 4 * lane % 11 + random.random()) * HOUR
            add(str(random.choice(_LANES[lane % len(_LANES)])), start, 12, min_rank=4)
    weights = np.array([scenario.weight for scenario in SCENARIOS.values()])
    for name in random.choice(list(SCENARIOS), random.poisson(grid.faults_per_day), p=weights / weights.sum()):
        add(str(name), (day + random.random()) * DAY, random.uniform(*SCENARIOS[name].hours), min_rank=0)
    return found


def _clash(grid: Grid, new: Sequence[PlantedFault], old: Sequence[PlantedFault]) -> bool:
    """Says whether two faults at about the same time share a site, or one would hide much of the other."""
    flows = typical_flows(grid)
    for one in new:
        for other in old:
            if one.start < other.end + _APART and other.start < one.end + _APART:
                first, second = touched(grid, one, flows), touched(grid, other, flows)
                if (first & second).sum() > 0.3 * min(first.sum(), second.sum()):
                    return True
                if {one.site, one.src, one.dst} & {other.site, other.src, other.dst} - {None}:
                    return True
    return False


def _draw(
    grid: Grid, random: np.random.Generator, name: str, start: datetime, end: datetime, min_rank: int = 0
) -> list[PlantedFault]:
    """Tries one place for a scenario. Returns its faults, or none if they would not be evident there."""
    scenario, flows = SCENARIOS[name], typical_flows(grid)
    unplaced = PlantedFault(name, start, end, scenario.kind, rate=min(random.uniform(*scenario.rate), 1))
    fault = _place(grid, random, unplaced, min_rank)
    if not fault or not _is_evident(grid, fault, scenario.min_jobs):
        return []
    here, only = flows.compress(touched(grid, fault, flows)), []
    for dimension, _, value in (condition.partition("=") for condition in scenario.only):
        if dimension == "endpoint":
            value = _pick(grid, random, here.compress(_equals(grid, here, "dst", fault.site or "")), "dst_endpoint")
        only.append((dimension, value or _pick(grid, random, here, dimension)))
    error = str(random.choice(scenario.errors or _ERRORS[fault.role]))
    drawn = _elaborate(grid, random, replace(fault, only=tuple(only), errors=(error,)))
    return drawn if all(_is_evident(grid, fault, scenario.min_jobs) for fault in drawn) else []


def _place(grid: Grid, random: np.random.Generator, fault: PlantedFault, min_rank: int) -> PlantedFault | None:
    """Draws a place for the fault. Returns None if it does not suit, as a site that is often idle does not."""
    scenario, flows, traits = SCENARIOS[fault.scenario], typical_flows(grid), site_traits(grid)
    if scenario.roles:
        # Squaring favours the busy sites without sparing the quiet ones.
        rank = (min_rank + int(random.random() ** 2 * (grid.sites - min_rank))) % grid.sites
        site = traits[rank]
        if site["is_intermittent"] or (site["only_peer"] >= 0) != (fault.scenario == "leaf"):
            return None
        if fault.scenario == "door" and not site["has_doors"]:
            return None
        return replace(fault, site=site_names(grid)[rank], role=str(random.choice(scenario.roles)))
    if scenario.kind == "instance":
        return replace(fault, instance=_pick(grid, random, flows, "instance"))
    if scenario.only:
        return fault
    flow = flows[random.integers(len(flows))]
    if traits["is_intermittent"][[flow["src"], flow["dst"]]].any():
        return None
    return replace(fault, src=site_names(grid)[flow["src"]], dst=site_names(grid)[flow["dst"]])


def _pick(grid: Grid, random: np.random.Generator, rows: np.ndarray, name: str) -> str:
    values, indices = demand.label(grid, rows, name)
    return values[random.choice(np.unique(indices))]


def _elaborate(grid: Grid, random: np.random.Generator, fault: PlantedFault) -> list[PlantedFault]:
    """Adds what is peculiar to the fault's scenario."""
    match fault.scenario:
        case "lost_files":
            return [replace(fault, role=None, lost_files=int(random.integers(8, 40)))]
        case "slow_link" | "slow_site":
            return [replace(fault, errors=(), slowdown=random.uniform(5, 15))]
        case "silent_site" | "silent_vo_at_site" | "silent_vo":
            return [replace(fault, errors=())]
        case "door":  # The site's other hosts serve one protocol or its tape, which would be as good a verdict.
            return [fault] if fault.only[0][1].startswith("door") else []
        case "pool":
            domain = site_domains(grid)[site_names(grid).index(fault.site or "")]
            return [replace(fault, named_host=f"pool{BROKEN_POOL}.{domain}")]
        case "decline":
            return [replace(fault, ramp=timedelta(days=2))]
        case "hub":
            return [replace(fault, patchy=True)]
        case "new_cause":
            return [replace(fault, errors=(*fault.errors, "write_certificate"))]
        case "twice":  # The second is of another VO and role, and may overlap the first.
            flows, delay = typical_flows(grid), (fault.end - fault.start) * random.uniform(0.3, 1.5)
            other = replace(fault, start=fault.start + delay, end=fault.end + delay, role=SOURCE)
            other = replace(other, only=(("vo", _pick(grid, random, flows, "vo")),), errors=("read_denied",))
            return [fault, other] if other.only != fault.only else []
    return [fault]


def _is_evident(grid: Grid, fault: PlantedFault, min_jobs: int) -> bool:
    """Says whether the fault spoils enough jobs, and leaves enough beside them, for its verdict to be the only fit."""
    flows, jobs = typical_flows(grid), demand.jobs_per_hour(grid) * ((fault.end - fault.start) / timedelta(hours=1))
    if jobs < min_jobs:
        return False
    jobs_per_flow = jobs / len(flows)
    hit = touched(grid, fault, flows).sum()
    if hit * jobs_per_flow * fault.rate < min_jobs or demand.UNKNOWN in dict(fault.only).values():
        return False
    wider = [replace(fault, only=tuple(set(fault.only) - {condition})) for condition in fault.only]
    if fault.src:
        wider += [replace(fault, src=None), replace(fault, dst=None)]
    for other in wider:
        spared = touched(grid, other, flows).sum() - hit
        if spared < hit / 3 or spared * jobs_per_flow < 12:
            return False
    return True
