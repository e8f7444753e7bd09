"""The simulated attempts that end in each ten minutes, as numbers."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

import numpy as np

from . import demand
from .failures import FAILURES
from .grid import DAY, HOUR, SLOT, Grid, choose, milliseconds, moment
from .network import links
from .outages import faults, touched

_FLOW_FIELDS = ["link", "activity", "src_host", "dst_host"]
_ATTEMPT = np.dtype(
    [(name, "i8") for name in [*_FLOW_FIELDS, "job", "file", "size", "start", "end", "retry", "failure"]]
)
RETRY_MAX = 2
_BACKGROUND = np.cumsum([failure.weight for failure in FAILURES])
_RETRIABLE = np.array([failure.cause not in ("", "user") for failure in FAILURES])
_TIMES_OUT = np.array([failure.code == 110 for failure in FAILURES])
# Whether the copy began, and whether it ran to its end, by outcome.
BEGAN = np.array([failure.phase in ("", "TRANSFER", "TRANSFER_FINALIZATION") for failure in FAILURES])
COPIED = np.array([failure.phase in ("", "TRANSFER_FINALIZATION") for failure in FAILURES])


def batches(grid: Grid, start: datetime, end: datetime, rows: int = 12_000) -> Iterator[np.ndarray]:
    """The attempts that ended in `[start, end)`, in that order, `rows` at a time."""
    first, last = milliseconds(start), milliseconds(end)
    waiting = no_attempts()
    for slot in range(first // SLOT, (last - 1) // SLOT + 1):
        ended = _ended_in(grid, slot)
        low, high = np.searchsorted(ended["end"], [first, last])
        waiting = np.concatenate([waiting, ended[low:high]])
        while len(waiting) >= rows:
            yield waiting[:rows]
            waiting = waiting[rows:]
    if len(waiting):
        yield waiting


def no_attempts() -> np.ndarray:
    return np.empty(0, _ATTEMPT)


@lru_cache(maxsize=2)
def _ended_in(grid: Grid, slot: int) -> np.ndarray:
    ended = np.concatenate([_tries(grid, slot, retry) for retry in range(RETRY_MAX + 1)])
    return ended[np.argsort(ended["end"], kind="stable")]


@lru_cache(maxsize=16)
def _tries(grid: Grid, slot: int, retry: int) -> np.ndarray:
    """A slot's first attempts, or its retries of what failed in the slot before."""
    random = grid.random("tries", slot, retry)
    if retry:
        before = _tries(grid, slot - 1, retry - 1)
        tries = before[_RETRIABLE[before["failure"]] & (random.random(len(before)) < demand.RETRIED)]
        earliest = tries["end"] + 10_000
        tries["end"] = slot * SLOT + (tries["end"] + random.integers(60_000, 300_000, len(tries))) % SLOT
    else:
        tries = _new_files(grid, random, slot)
        earliest = tries["end"] - 6 * HOUR
    tries["retry"] = retry
    tries["failure"] = _outcomes(grid, random, slot, tries)
    tries["start"] = np.maximum(tries["end"] - _durations(grid, random, tries), earliest)
    return tries


def _new_files(grid: Grid, random: np.random.Generator, slot: int) -> np.ndarray:
    time, per_job = slot * SLOT, demand.files_per_job(grid)
    count = random.poisson(demand.files_per_hour(grid, time) * SLOT / HOUR / per_job)
    if grid.bursts:
        flows = demand.flows(grid, time // HOUR)
        jobs = flows[choose(random, np.cumsum(flows["share"]), count)]
    else:
        jobs = demand.draw_flows(grid, random, time // DAY, count)
    job = np.repeat(np.arange(count), random.geometric(1 / per_job, count))
    files = np.zeros(len(job), _ATTEMPT)
    for name in _FLOW_FIELDS:
        files[name] = jobs[name][job]
    files["job"] = random.integers(2**63, size=count)[job]
    files["file"] = slot * 1_000_000 + np.arange(len(job))
    # A job's files are alike in size. Both factors have a mean of 1.
    spread = random.lognormal(-0.5, 1, count)[job] * random.lognormal(-0.08, 0.4, len(job))
    files["size"] = (demand.MEAN_SIZES[files["activity"]] * spread).clip(1_000, 100e9)
    files["end"] = time + random.integers(SLOT, size=len(job))
    return files


def _outcomes(grid: Grid, random: np.random.Generator, slot: int, tries: np.ndarray) -> np.ndarray:
    count = len(tries)
    failed = random.random(count) < links(grid)["failure"][tries["link"]]
    failure = np.where(failed, choose(random, _BACKGROUND, count), 0)
    for fault in faults(grid, moment(slot * SLOT), moment((slot + 1) * SLOT)):
        during = (tries["end"] >= milliseconds(fault.start)) & (tries["end"] < milliseconds(fault.end))
        failure[during & touched(grid, fault)[tries["link"]] & (random.random(count) < fault.rate)] = fault.failure
    return failure


def _durations(grid: Grid, random: np.random.Generator, tries: np.ndarray) -> np.ndarray:
    count, failure = len(tries), tries["failure"]
    copy = tries["size"] / (links(grid)["speed"][tries["link"]] * random.lognormal(0, 0.7, count))
    done = np.where(COPIED[failure], 1, BEGAN[failure] * random.random(count) ** 3)
    seconds = 1 + random.exponential(2, count) + copy * done + 300 * _TIMES_OUT[failure]
    return (seconds * 1000).astype(np.int64)
