"""How much a simulated grid is asked to move, when and where.

A flow is a link and an activity in use for an hour. Its jobs, of several files each, make the bursts.
"""

from functools import lru_cache

import numpy as np

from .grid import DAY, HOUR, Grid, choose
from .network import HOSTS_PER_SITE, VOS, links

# Each activity's share of the files, and their mean size in GB.
_ACTIVITIES = {
    "Production Input": (0.32, 1.5),
    "Production Output": (0.22, 1.0),
    "Data Consolidation": (0.15, 2.4),
    "Analysis Input": (0.12, 1.2),
    "Data Rebalancing": (0.07, 2.2),
    "User Subscriptions": (0.06, 0.6),
    "Staging": (0.04, 3.0),
    "Functional Test": (0.02, 0.01),
}
ACTIVITIES = list(_ACTIVITIES)
MEAN_SIZES = np.array([size * 1e9 for _, size in _ACTIVITIES.values()])
RETRIED = 0.4  # the share of failures that are tried again
_CUMULATIVE_SHARES = np.cumsum([share for share, _ in _ACTIVITIES.values()])
_FLOW = np.dtype([("link", "i4"), ("activity", "i1"), ("src_host", "i4"), ("dst_host", "i4"), ("share", "f8")])


def files_per_hour(grid: Grid, time: int) -> float:
    """First attempts: most in Europe's afternoon, fewer at weekends, drifting over weeks and months."""
    day = time / DAY
    daily = 1 + 0.25 * np.cos(2 * np.pi * (day - 14 / 24))
    weekly = 1 + 0.12 * np.cos(2 * np.pi * (day - 6.5) / 7)  # day 6 of the epoch was a Wednesday
    drift = 1 + 0.07 * np.sin(day / 3.1 + grid.seed) + 0.1 * np.sin(day / 23 + grid.seed)
    return grid.per_day / 24 * daily * weekly * drift / (1 + RETRIED * grid.background)


def _flows_per_hour(grid: Grid) -> int:
    # A busier grid has both more flows and longer jobs.
    return max(1, round(9_500 * (grid.per_day / 3e6) ** 0.5))


def files_per_job(grid: Grid) -> float:
    return max(1.0, grid.per_day / 24 / (2.5 * _flows_per_hour(grid))) if grid.bursts else 1.0


@lru_cache(maxsize=8)
def _cumulative_weights(grid: Grid, day: int) -> np.ndarray:
    """Sites and VOs wax and wane, each at its own pace, so that no two months look alike."""
    random, table = grid.random("drift"), links(grid)
    site, vo = (
        np.exp(0.25 * np.sin(day / random.uniform(2, 20, count) + random.uniform(0, 7, count)))
        for count in (grid.sites, len(VOS))
    )
    return np.cumsum(table["weight"] * site[table["src"]] * site[table["dst"]] * vo[table["vo"]])


def draw_flows(grid: Grid, random: np.random.Generator, day: int, count: int) -> np.ndarray:
    drawn = np.empty(count, _FLOW)
    drawn["link"] = choose(random, _cumulative_weights(grid, day), count)
    drawn["activity"] = choose(random, _CUMULATIVE_SHARES, count)
    table = links(grid)
    for end in ("src", "dst"):
        # A VO mostly keeps to one of a site's hosts.
        host = (table["vo"][drawn["link"]] + (random.random(count) < 0.02)) % HOSTS_PER_SITE
        drawn[f"{end}_host"] = table[end][drawn["link"]] * HOSTS_PER_SITE + host
    weight = random.lognormal(0, 0.9, count)
    drawn["share"] = weight / weight.sum()
    return drawn


@lru_cache(maxsize=8)
def flows(grid: Grid, hour: int) -> np.ndarray:
    return draw_flows(grid, grid.random("flows", hour), hour * HOUR // DAY, _flows_per_hour(grid))
