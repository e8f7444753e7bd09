"""How much a simulated grid is asked to move, when, where and by what means.

A flow is a link in use for an hour, with one activity, protocol and so on. Its jobs, of several files each, make
the bursts. A flow's labels are small numbers, and `label` gives their text.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from . import network
from .grid import DAY, HOUR, Grid, choose
from .network import AREAS, HOSTS, INSTANCES, RUCIO_VOS, VOS, links, site_traits

UNKNOWN = "unknown"


class Activity(NamedTuple):
    name: str
    share: float  # of the files
    mean_gb: float
    failure: float = 0.9  # how many times the link's usual share of its attempts fail
    src_tape: float = 0  # the share that is read from tape, at sites that have it
    dst_tape: float = 0
    scratch: float = 0  # the share that is written to the scratch area


ACTIVITIES = [
    Activity("Production Input", 0.32, 1.5),
    Activity("Production Output", 0.22, 1.0, dst_tape=0.2),
    Activity("Data Consolidation", 0.15, 2.4, dst_tape=0.5),
    Activity("Analysis Input", 0.12, 1.2, failure=1.2, scratch=0.7),
    Activity("Data Rebalancing", 0.07, 2.2),
    Activity("User Subscriptions", 0.06, 0.6, failure=1.8, scratch=0.7),
    Activity("Staging", 0.04, 3.0, failure=1.2, src_tape=1),
    Activity("Functional Test", 0.02, 0.01),
]
MEAN_SIZES = np.array([activity.mean_gb * 1e9 for activity in ACTIVITIES])
RETRIED = 0.4  # the share of failures that are tried again
DATA, SCRATCH, TAPE = range(len(AREAS))
FIRST_HOP, LAST_HOP = 1, 2  # of a copy to the Tier-0's tape, which goes by way of its disks

FLOW = np.dtype(
    [(name, "i2") for name in ("src", "dst", "src_host", "dst_host")]
    + [(name, "i1") for name in ("vo", "instance", "activity", "protocol", "ip_version", "auth")]
    + [(name, "i1") for name in ("src_area", "dst_area", "hop")]
    + [(name, "f4") for name in ("speed", "failure_rate", "share")]
)
_LABELS = {
    "vo": VOS,
    "instance": INSTANCES,
    "activity": [activity.name for activity in ACTIVITIES],
    "protocol": ["davs", "root"],
    "ip_version": ["4", "6", UNKNOWN],
    "auth": ["certificate", "token"],
}
_ROOT_SHARES = np.array([0.05, 0.05, 0.3, 0.7])  # by VO
_TOKEN_SHARES = np.array([0.3, 0.45, 0.1, 0])  # by VO, between sites that take them
_SPELL = 3 * HOUR  # for which an intermittent site is busy or idle


def label(grid: Grid, rows: np.ndarray, name: str) -> tuple[Sequence[str], np.ndarray]:
    """Returns the values of a transfer dimension, and each flow's or attempt's index among them."""
    end, _, part = name.partition("_")
    if name in _LABELS:
        return _LABELS[name], rows[name]
    if not part:
        return network.site_names(grid), rows[end]
    if part == "endpoint":
        return network.host_names(grid), rows[f"{end}_host"]
    area, is_named = rows[f"{end}_area"], rows["vo"] < RUCIO_VOS
    if part == "media":
        return [UNKNOWN, "disk", "tape"], is_named * (1 + (area == TAPE))
    rse = (rows[end].astype(int) * RUCIO_VOS + rows["vo"]) * len(AREAS) + area
    return [UNKNOWN, *network.rse_names(grid)], is_named * (1 + rse)


def busyness(grid: Grid, time: int) -> float:
    """Returns the traffic as a multiple of its mean. It peaks on Europe's afternoons and midweek, and drifts."""
    day = time / DAY
    daily = 1 + 0.25 * np.cos(2 * np.pi * (day - 14 / 24))
    weekly = 1 + 0.12 * np.cos(2 * np.pi * (day - 6.5) / 7)  # day 6 of the epoch was a Wednesday
    drift = 1 + 0.07 * np.sin(day / 3.1 + grid.seed) + 0.1 * np.sin(day / 23 + grid.seed)
    return daily * weekly * drift


def files_per_job(grid: Grid) -> float:
    return max(3.0, grid.per_day / 24 / (2.5 * _flows_per_hour(grid))) if grid.bursts else 1.0


def jobs_per_hour(grid: Grid) -> float:
    return grid.per_day / 24 / (1 + RETRIED * grid.background) / files_per_job(grid)


@lru_cache(maxsize=8)
def flows(grid: Grid, hour: int) -> np.ndarray:
    return draw_flows(grid, grid.random("flows", hour), hour * HOUR, _flows_per_hour(grid))


def draw_flows(grid: Grid, random: np.random.Generator, time: int | None, count: int) -> np.ndarray:
    """Draws flows as they are at a time, or with no time as they are on average."""
    weights = np.cumsum(links(grid)["weight"]) if time is None else _cumulative_weights(grid, time // _SPELL)
    link, traits = links(grid).take(choose(random, weights, count)), site_traits(grid)
    drawn = np.zeros(count, FLOW)
    for name in ("src", "dst", "vo", "instance"):
        drawn[name] = link[name]
    src, dst, vo = traits.take(link["src"]), traits.take(link["dst"]), link["vo"]
    drawn["activity"] = choose(random, np.cumsum([activity.share for activity in ACTIVITIES]), count)

    def of_activity(field: str) -> np.ndarray:
        return np.array([getattr(activity, field) for activity in ACTIVITIES])[drawn["activity"]]

    def happens(chance: np.ndarray) -> np.ndarray:
        return random.random(count) < chance

    drawn["protocol"] = happens(_ROOT_SHARES[vo])
    drawn["ip_version"] = happens(src["ipv6"] * dst["ipv6"])
    drawn["auth"] = happens(_TOKEN_SHARES[vo] * src["takes_tokens"] * dst["takes_tokens"])
    drawn["src_area"] = TAPE * happens(of_activity("src_tape") * src["has_tape"])
    to_tape = happens(of_activity("dst_tape") * dst["has_tape"])
    drawn["hop"] = FIRST_HOP * (to_tape & (link["dst"] == 0))
    drawn["dst_area"] = np.where(to_tape & (link["dst"] > 0), TAPE, SCRATCH * happens(of_activity("scratch")))
    # Other users of the network make a link faster in one hour than in the next.
    drawn["speed"] = link["speed"] * random.lognormal(0, 0.3, count)
    drawn["failure_rate"] = link["failure"] * of_activity("failure")
    weight = random.lognormal(0, 0.9, count)
    drawn["share"] = weight / weight.sum()
    assign_hosts(grid, random, drawn)
    return drawn


def assign_hosts(grid: Grid, random: np.random.Generator, rows: np.ndarray) -> None:
    """Sets both hosts of each flow or file. Only the choice among a site's doors is random."""
    traits = site_traits(grid)
    for end in ("src", "dst"):
        site = rows[end]
        door = network.FIRST_DOOR + random.integers(network.DOORS, size=len(rows))
        host = np.where(traits["has_doors"][site], door, rows["vo"] % traits["aliases"][site])
        host[(rows["protocol"] == 1) & traits["has_root_host"][site]] = HOSTS.index("xrootd")
        host[rows[f"{end}_area"] == TAPE] = HOSTS.index("tape")
        rows[f"{end}_host"] = site * len(HOSTS) + host


def _flows_per_hour(grid: Grid) -> int:
    # A busier grid has both more flows and longer jobs.
    return max(1, round(9_500 * (grid.per_day / 3e6) ** 0.5))


@lru_cache(maxsize=8)
def _cumulative_weights(grid: Grid, spell: int) -> np.ndarray:
    """Returns the running sum of the links' weights. Each site and VO drifts at its own pace."""
    random, table, day = grid.random("drift"), links(grid), spell * _SPELL / DAY
    site, vo = (
        np.exp(0.25 * np.sin(day / random.uniform(2, 20, count) + random.uniform(0, 7, count)))
        for count in (grid.sites, len(VOS))
    )
    site *= 1 + 0.2 * np.cos(2 * np.pi * (day + random.random(grid.sites)))  # its own working day
    site *= np.where(
        site_traits(grid)["is_intermittent"], 2 * grid.random("spells", spell).integers(2, size=grid.sites), 1
    )
    return np.cumsum(table["weight"] * site[table["src"]] * site[table["dst"]] * vo[table["vo"]])
