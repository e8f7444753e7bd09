"""How a fact table declares its rollups, and where those are stored."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, reduce

from ..core.clock import ALL_TIME, DAY, MONTH, TEN_MINUTES, WEEK, Bin, Window
from ..store import Snapshot
from .fields import Dimension, Field, Measure

DEFINITIONS = "rollups"  # the key of the manifest's metadata that has each table's `definition`


@dataclass(frozen=True)
class Rollup:
    """Sums by `time` and these keys, at several resolutions."""

    name: str
    keys: tuple[str, ...]
    resolutions: tuple[Bin, ...] = ()
    # More resolutions, which only make long windows faster. They end a `lag` before the newest fact, so live
    # commits never rewrite them.
    closed: tuple[Bin, ...] = ()
    is_small: bool = False  # it has so few rows that a file holds a month

    @cached_property
    def all_resolutions(self) -> list[Bin]:
        """Lists the resolutions of all rollups, the finest first."""
        return sorted(self.resolutions + self.closed)

    def partitioning(self, resolution: Bin) -> Bin:
        """Returns the time that one file holds. Mostly it is a day, so that a commit rewrites little."""
        return MONTH if self.is_small and resolution is not TEN_MINUTES else max(resolution, DAY)


@dataclass(frozen=True, eq=False)
class FactTable:
    """The rollups of one kind of fact. The first is the root: it has every key, and the others are summed from it."""

    name: str
    dimensions: tuple[Dimension, ...]
    measures: tuple[Measure, ...]
    rollups: tuple[Rollup, ...]  # the widest first
    lag: timedelta | None = None  # with None, closed resolutions are kept up to date like the others

    @property
    def root(self) -> Rollup:
        return self.rollups[0]

    @property
    def finest(self) -> Bin:
        return self.root.all_resolutions[0]

    @property
    def fields(self) -> tuple[Field, ...]:
        return (*self.dimensions, *self.measures)

    @property
    def base(self) -> str:
        """Names the stored table from which every other can be computed again."""
        return self.table(self.root, self.finest)

    @property
    def head(self) -> str:
        """Names the stored table that has the sums of the latest small commits."""
        return f"{self.name}/head"

    @cached_property
    def definition(self) -> str:
        """Returns a text that changes whenever the stored rollups would."""
        measures = (f"{measure.name}={measure.definition}" for measure in self.measures)
        rollups = (
            f"{rollup.name}({','.join(rollup.keys)})@{','.join(bin.name for bin in rollup.resolutions)}"
            f"+{','.join(bin.name for bin in rollup.closed)}"
            for rollup in self.rollups
        )
        return " ".join([*rollups, *measures])

    def table(self, rollup: Rollup, resolution: Bin) -> str:
        """Returns the name of a stored table."""
        return f"{self.name}/{rollup.name}/{resolution.name}"

    def stored(self) -> Iterator[tuple[Rollup, Bin]]:
        return ((rollup, resolution) for rollup in self.rollups for resolution in rollup.all_resolutions)

    def having(self, keys: Iterable[str]) -> list[Rollup]:
        """Returns the rollups that have these keys, the narrowest first."""
        keys = set(keys)
        return [rollup for rollup in reversed(self.rollups) if keys <= set(rollup.keys)]

    def parent(self, rollup: Rollup, resolution: Bin) -> tuple[Rollup, Bin] | None:
        """Returns what a rollup is summed from: the narrowest wider one, or else its own next finer resolution."""
        for wider in self.having(rollup.keys):
            is_wider = self.rollups.index(wider) < self.rollups.index(rollup)
            if is_wider and resolution in wider.resolutions + (wider.closed if resolution in rollup.closed else ()):
                return wider, resolution
        # A week can lie in two months.
        finer = [bin for bin in rollup.all_resolutions if bin < resolution and bin is not WEEK]
        return (rollup, finer[-1]) if finer else None

    def closed_until(self, snapshot: Snapshot, rollup: Rollup, resolution: Bin) -> datetime | None:
        """Returns the time before which a closed resolution is complete, or None if the resolution is not closed."""
        if self.lag is None or resolution not in rollup.closed:
            return None
        held = snapshot.span(self.table(rollup, resolution))
        return held.end if held else ALL_TIME.start

    def span(self, snapshot: Snapshot) -> Window | None:
        """Returns the time for which there are sums."""
        tables = [self.head, self.base]
        if self.lag is None:  # such facts may enter at a coarse resolution only
            tables += [self.table(self.root, resolution) for resolution in self.root.all_resolutions]
        spans = [span for table in tables if (span := snapshot.span(table))]
        return reduce(Window.join, spans) if spans else None

    def is_current(self, snapshot: Snapshot) -> bool:
        """Tells whether the stored rollups were made by this definition."""
        return snapshot.metadata.get(DEFINITIONS, {}).get(self.name, self.definition) == self.definition


def partition_name(partitioning: Bin, start: datetime) -> str:
    return f"{start:%Y-%m}" if partitioning is MONTH else f"{start:%Y-%m-%d}"
