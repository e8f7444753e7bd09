"""The settings of a simulated grid, the faults that can be planted in it, and its repeatable randomness."""

import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from ..core.clock import EPOCH

# Inside the simulation, times are milliseconds since the epoch, as in FTS's messages.
SLOT = 600_000  # attempts are drawn ten minutes at a time
HOUR = 6 * SLOT
DAY = 24 * HOUR


@dataclass(frozen=True)
class PlantedFault:
    """A fault, and the verdict that it deserves. The fields from `kind` to `named_host` are those of an incident.

    It acts on a share `rate` of the attempts at its place that meet its conditions and end in `[start, end)`.
    A `silence` removes them, a `slow` fault delays them, and any other fails them.
    """

    scenario: str
    start: datetime
    end: datetime
    kind: str  # site, link, instance, everywhere, files, slow or silence
    site: str | None = None
    role: str | None = None  # source, destination or both
    src: str | None = None
    dst: str | None = None
    instance: str | None = None
    only: tuple[tuple[str, str], ...] = ()  # its conditions, as transfer filters
    named_host: str | None = None  # a pool that only the error text names
    rate: float = 1.0
    errors: tuple[str, ...] = ()  # names in FAILURES; several follow one another, for equal times
    ramp: timedelta = timedelta(0)  # how long the rate takes to rise from nothing
    patchy: bool = False  # it spares one link in five, and fails the others at rates around `rate`
    slowdown: float = 1.0
    lost_files: int = 0  # it fails nothing else, but these files are tried again every few minutes


@dataclass(frozen=True)
class Grid:
    per_day: int = 3_000_000  # attempts, on average
    sites: int = 170
    seed: int = 0
    bursts: bool = True  # without them every file picks its own link: the worst case for rollups
    hub: float = 1.0  # how many times its usual size the first site is
    faults_per_day: float = 10.0
    background: float = 0.04  # the share of attempts that fail with no fault behind them
    chronic: float = 0.02  # the share of links that have always failed several times more than the rest
    leaves: float = 0.1  # the share of small sites that have one peer only
    intermittent: float = 0.1  # the share of small sites that are idle half of the time, for hours on end
    standing_faults: int = 0  # how many more are going on at any moment, so that a demo has some to show
    planted: tuple[PlantedFault, ...] = ()  # faults besides the random ones

    def __post_init__(self) -> None:
        if self.sites < 2:
            raise ValueError("a simulated grid needs at least 2 sites")
        for name in ("background", "chronic", "leaves", "intermittent"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} is a share between 0 and 1")
        for name in ("per_day", "seed", "hub", "faults_per_day", "standing_faults"):
            if not getattr(self, name) >= 0:  # This also catches NaN.
                raise ValueError(f"{name} must be 0 or more")

    def random(self, purpose: str, *keys: int) -> np.random.Generator:
        """Returns a generator for one purpose and period, so that no draw depends on earlier ones."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *(k % 2**32 for k in keys)])


DEMO = Grid(per_day=80_000, sites=60, faults_per_day=0.7, background=0.02, standing_faults=4)


def to_milliseconds(time: datetime) -> int:
    """Converts a time, rounding up, which keeps both ends of a half-open range exact."""
    return -((EPOCH - time) // timedelta(milliseconds=1))


def to_datetime(milliseconds: float) -> datetime:
    return EPOCH + timedelta(milliseconds=int(milliseconds))


def choose(random: np.random.Generator, cumulative: np.ndarray, count: int) -> np.ndarray:
    """Draws indices in proportion to weights, which are given as their running sum."""
    return np.searchsorted(cumulative, random.random(count) * cumulative[-1])


def hash_uniform(keys: np.ndarray, salt: int) -> np.ndarray:
    """Gives each key a number in `[0, 1)` that looks random, and is the same for the same key and salt."""
    bits = keys.astype(np.uint64) + np.uint64(salt)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):  # from SplitMix64
        bits *= np.uint64(factor)
        bits ^= bits >> np.uint64(31)
    return (bits >> np.uint64(11)) / 2**53
