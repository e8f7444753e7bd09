"""A simulated day as aggregated rows, for long histories.

The flows and faults are those of the day's attempts, but the counts are drawn a flow at a time, so the two
agree in the large and not to the last file.
"""

from datetime import date

import numpy as np
import pyarrow as pa

from . import demand
from .failures import CANCELLED, FAILURES
from .grid import DAY, EPOCH, HOUR, Grid, milliseconds, moment
from .network import links
from .outages import faults, touched
from .records import TIMESTAMP, link_labels
from .text import pick

# Aggregated rows have no column for cancelled attempts.
_CANCELLED_SHARE = sum(f.weight for f in FAILURES if f.code == CANCELLED) / sum(f.weight for f in FAILURES)


def daily_rows(grid: Grid, day: date) -> pa.Table:
    start = (day - EPOCH.date()).days * DAY
    random = grid.random("daily", start // DAY)
    hours = [_hour(grid, random, time) for time in range(start, start + DAY, HOUR)]
    route, succeeded, failed = (np.concatenate(column) for column in zip(*hours, strict=True))
    succeeded, failed = (np.bincount(route, counts).astype(np.int64) for counts in (succeeded, failed))
    used = np.flatnonzero(succeeded + failed)
    link, activity = np.divmod(used, len(demand.ACTIVITIES))
    labels = link_labels(grid, link)
    return pa.table(
        {
            "start": pa.array(np.full(len(used), start), TIMESTAMP),
            "end": pa.array(np.full(len(used), start + DAY), TIMESTAMP),
            "src": labels["src"],
            "dst": labels["dst"],
            "bytes": random.gamma(succeeded[used], demand.MEAN_SIZES[activity]).astype(np.int64),
            "succeeded": succeeded[used],
            "failed": failed[used],
            "vo": labels["vo"],
            "instance": labels["instance"],
            "technology": pa.repeat("fts", len(used)),
            "activity": pick(demand.ACTIVITIES, activity),
        }
    )


def _hour(grid: Grid, random: np.random.Generator, time: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each flow's link and activity as one number, its successes and its failures."""
    flows, per_job = demand.flows(grid, time // HOUR), demand.files_per_job(grid)
    success = 1 - links(grid)["failure"][flows["link"]] * (1 - _CANCELLED_SHARE)
    for fault in faults(grid, moment(time), moment(time + HOUR)):
        overlap = min(milliseconds(fault.end), time + HOUR) - max(milliseconds(fault.start), time)
        success[touched(grid, fault)[flows["link"]]] *= 1 - fault.rate * overlap / HOUR
    jobs = random.poisson(flows["share"] * demand.files_per_hour(grid, time + HOUR // 2) / per_job)
    retried = demand.RETRIED * (1 - success)
    tries = jobs + random.poisson(jobs * (per_job * (1 + retried + retried**2) - 1))
    succeeded = random.binomial(tries, success)
    return flows["link"] * len(demand.ACTIVITIES) + flows["activity"], succeeded, tries - succeeded
