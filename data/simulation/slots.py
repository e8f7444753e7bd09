"""The simulated attempts that end in each slot of ten minutes, as numbers."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache

import numpy as np

from . import demand
from .failures import FAILURES, INDEX, TIMED_OUT
from .grid import HOUR, SLOT, Grid, PlantedFault, choose, hash_uniform, to_datetime, to_milliseconds
from .scenarios import BROKEN_POOL, POOLS, SOURCE, faults, strength, touched, typical_flows

# `file` is FTS's number for one file of one job. `name` and `dataset` stay the same when the file is sent again.
ATTEMPT = np.dtype(
    demand.FLOW.descr
    + [(name, "i8") for name in ("job", "file", "name", "dataset", "size", "start", "end")]
    + [(name, "i1") for name in ("retry", "failure", "pool")]
)
RETRY_MAX = 2
# By outcome: whether the copy began, and whether it ran to its end.
BEGAN = np.array([failure.phase in ("", "TRANSFER", "TRANSFER_FINALIZATION") for failure in FAILURES])
COPIED = np.array([failure.phase in ("", "TRANSFER_FINALIZATION") for failure in FAILURES])
_IS_RETRIED = np.array([failure.is_retried for failure in FAILURES])
_TIMES_OUT = np.array([failure.code == TIMED_OUT for failure in FAILURES])
_BACKGROUND = np.cumsum([failure.weight for failure in FAILURES])
_MAX_JOB_FILES = 200  # Rucio's usual limit
_FAILS_AGAIN = 0.3  # the chance that a retry meets the same error, whatever else goes on
_LOST_FILE_TRIES = 1.5  # in a slot
_FILES_PER_SLOT = 1_000_000  # the range of FTS's file numbers that each slot has
_IP_UNKNOWN = 2


def batches(grid: Grid, start: datetime, end: datetime, rows: int = 12_000) -> Iterator[np.ndarray]:
    """Yields the attempts that ended in `[start, end)`, in that order, `rows` at a time."""
    first, last = to_milliseconds(start), to_milliseconds(end)
    waiting, count = [], 0
    for slot in range(first // SLOT, (last - 1) // SLOT + 1):
        ended = _ended_in(grid, slot)
        low, high = np.searchsorted(ended["end"], [first, last])
        waiting.append(ended[low:high])
        count += len(waiting[-1])
        if count >= rows:
            *full, rest = np.split(_concatenate(waiting), range(rows, count + 1, rows))
            yield from full
            waiting, count = [rest], len(rest)
    if count:
        yield _concatenate(waiting)


def _concatenate(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Joins arrays of attempts as plain bytes, which NumPy copies many times faster than field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(ATTEMPT)


def _faults_in(grid: Grid, slot: int) -> list[PlantedFault]:
    return faults(grid, to_datetime(slot * SLOT), to_datetime((slot + 1) * SLOT))


@lru_cache(maxsize=2)
def _ended_in(grid: Grid, slot: int) -> np.ndarray:
    parts = [_tries(grid, slot, step) for step in range(RETRY_MAX + 1)]
    lost = [_lost_files(grid, fault, slot) for fault in _faults_in(grid, slot) if fault.lost_files]
    ended, count = _concatenate(lost + parts), sum(map(len, lost))
    ended["file"][:count] = (slot + 1) * _FILES_PER_SLOT - 1 - np.arange(count)
    ended["ip_version"][~BEGAN[ended["failure"]]] = _IP_UNKNOWN  # FTS learns it from the copy's connection
    return ended.take(np.argsort(ended["end"], kind="stable"))


@lru_cache(maxsize=16)
def _tries(grid: Grid, slot: int, step: int) -> np.ndarray:
    """Draws a slot's first attempts (step 0), or the retries and last hops that follow the previous slot's."""
    random, ongoing = grid.random("tries", slot, step), _faults_in(grid, slot)
    if step:
        tries = _follow_ups(grid, random, _tries(grid, slot - 1, step - 1))
        earliest = tries["end"] + 10_000
        tries["end"] = slot * SLOT + (tries["end"] + random.integers(60_000, 300_000, len(tries))) % SLOT
    else:
        tries = _new_files(grid, random, slot)
        earliest = tries["end"] - 6 * HOUR
    if not len(tries):
        return tries
    _fail_in_background(grid, random, slot, tries)
    is_sent, speed = np.ones(len(tries), bool), tries["speed"].copy()
    for fault in ongoing:
        if fault.lost_files:
            continue
        hit = _luck(random, tries)[0] < strength(grid, fault, tries, tries["end"])
        if fault.kind == "silence":
            is_sent &= ~hit
        elif fault.kind == "slow":
            speed[hit] /= fault.slowdown
        else:
            start, end = to_milliseconds(fault.start), to_milliseconds(fault.end)
            turn = (tries["end"][hit] - start) * len(fault.errors) // (end - start)
            tries["failure"][hit] = np.array([INDEX[name] for name in fault.errors])[turn]
            tries["pool"][hit] = BROKEN_POOL
    tries["start"] = np.maximum(tries["end"] - _durations(random, tries, speed), earliest)
    return tries.compress(is_sent)


def _new_files(grid: Grid, random: np.random.Generator, slot: int) -> np.ndarray:
    time = slot * SLOT
    count = random.poisson(demand.jobs_per_hour(grid) * demand.busyness(grid, time) * SLOT / HOUR)
    if grid.bursts:
        flows = demand.flows(grid, time // HOUR)
        drawn = flows.take(choose(random, np.cumsum(flows["share"], dtype=float), count))
    else:
        drawn = demand.draw_flows(grid, random, time, count)
    jobs = _as_attempts(drawn)
    jobs["job"] = random.integers(2**63, size=count)
    jobs["dataset"] = jobs["job"] % 9_999_991
    # Each lognormal factor here has a mean of 1. Most jobs are short, a few are very long, and their files are alike.
    jobs["size"] = demand.MEAN_SIZES[jobs["activity"]] * random.lognormal(-0.5, 1, count)
    lengths = 1 + random.poisson((demand.files_per_job(grid) - 1) * random.lognormal(-0.72, 1.2, count))
    files = jobs.repeat(lengths.clip(max=_MAX_JOB_FILES))
    files["file"] = files["name"] = slot * _FILES_PER_SLOT + np.arange(len(files))
    files["size"] = (files["size"] * random.lognormal(-0.08, 0.4, len(files))).clip(1_000, 100e9)
    files["end"] = time + random.integers(SLOT, size=len(files))
    demand.assign_hosts(grid, random, files)
    return files


def _as_attempts(flows: np.ndarray) -> np.ndarray:
    attempts = np.zeros(len(flows), ATTEMPT)
    attempts[list(demand.FLOW.names or ())] = flows
    return attempts


def _follow_ups(grid: Grid, random: np.random.Generator, before: np.ndarray) -> np.ndarray:
    """Returns the retries of some failures, and the last hop of each first hop that succeeded at once."""
    is_retried = _IS_RETRIED[before["failure"]] & (random.random(len(before)) < demand.RETRIED)
    moves_on = (before["hop"] == demand.FIRST_HOP) & (before["failure"] == 0)
    tries = before.compress(is_retried | moves_on)
    is_hop = tries["failure"] == 0
    tries["retry"] += 1
    if is_hop.any():
        hops = tries.compress(is_hop)
        hops["src"], hops["src_area"], hops["dst_area"] = hops["dst"], hops["dst_area"], demand.TAPE
        hops["hop"], hops["retry"], hops["failure_rate"] = demand.LAST_HOP, 0, grid.background / 4
        hops["file"] += _FILES_PER_SLOT // 2
        demand.assign_hosts(grid, random, hops)
        tries[is_hop] = hops
    return tries


def _luck(random: np.random.Generator, tries: np.ndarray, draws: int = 1) -> list[np.ndarray]:
    """Draws numbers in `[0, 1)` for each attempt. In every second job, all files get the same."""
    shared = np.where(tries["job"] % 2 == 0, tries["job"], tries["file"])
    return [hash_uniform(shared, int(salt)) for salt in random.integers(2**62, size=draws)]


def _fail_in_background(grid: Grid, random: np.random.Generator, slot: int, tries: np.ndarray) -> None:
    """Sets the outcomes that no fault is behind. More fail when the grid is busy."""
    fails, which, again = _luck(random, tries, 3)
    # Retries that fail again add to the failures, and the first attempts make room for them.
    load = demand.busyness(grid, slot * SLOT) ** 0.5 * (1 - demand.RETRIED * _FAILS_AGAIN * (1 - grid.background))
    fresh = np.searchsorted(_BACKGROUND, which * _BACKGROUND[-1], "right") * (fails < tries["failure_rate"] * load)
    tries["failure"] = np.where((tries["failure"] > 0) & (again < _FAILS_AGAIN), tries["failure"], fresh)
    tries["pool"] = 1 + tries["name"] % POOLS


def _durations(random: np.random.Generator, tries: np.ndarray, speed: np.ndarray) -> np.ndarray:
    """Draws milliseconds. The fixed part makes small files slow in bytes a second, as real ones are."""
    count, failure = len(tries), tries["failure"]
    copy = tries["size"] / (speed * random.lognormal(0, 0.6, count))
    done = np.where(COPIED[failure], 1, BEGAN[failure] * random.random(count) ** 3)
    seconds = 1 + random.exponential(2, count) + copy * done + 300 * _TIMES_OUT[failure]
    return (seconds * 1000).astype(np.int64)


@lru_cache(maxsize=16)
def _lost_replicas(grid: Grid, fault: PlantedFault) -> np.ndarray:
    """Chooses the files that a site has lost, each with the destination that keeps asking for it."""
    random, flows = grid.random("lost", to_milliseconds(fault.start)), typical_flows(grid)
    reads = PlantedFault(fault.scenario, fault.start, fault.end, fault.kind, fault.site, SOURCE)
    files = _as_attempts(random.choice(flows[touched(grid, reads, flows)], fault.lost_files))
    files["name"], files["dataset"] = random.integers(2**40, size=len(files)), random.integers(9_999_991)
    files["size"], files["failure"] = random.integers(10**8, 4 * 10**9, len(files)), INDEX[fault.errors[0]]
    return files


def _lost_files(grid: Grid, fault: PlantedFault, slot: int) -> np.ndarray:
    """Draws a slot's attempts at lost files. Rucio submits each as a new job."""
    start, end = to_milliseconds(fault.start), to_milliseconds(fault.end)
    random, files = grid.random("lost tries", slot, start), _lost_replicas(grid, fault)
    tries = files.repeat(random.poisson(_LOST_FILE_TRIES, len(files)))
    tries["job"] = random.integers(2**63, size=len(tries))
    tries["end"] = slot * SLOT + random.integers(SLOT, size=len(tries))
    tries["start"] = tries["end"] - _durations(random, tries, tries["speed"])
    return tries.compress((tries["end"] >= start) & (tries["end"] < end))
