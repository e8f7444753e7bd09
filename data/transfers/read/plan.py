"""Which rollups give a window exactly: the coarsest and narrowest that can."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from ...core.clock import DAY, INSTANT, MONTH, WEEK, Bin, Window
from ...store import Snapshot
from .. import overlaps
from ..schema import ENDS, LABELS, RAW, RECENT, RESOLUTIONS, SHAPES, SUMS, Shape, rollup
from ..write import settled
from .extent import extent
from .filter import TransferFilter

MEASURES = (*SUMS, "active")


def pieces(window: Window, tiers: Sequence[Bin]) -> Iterator[tuple[Bin, Window]]:
    """The window in order as runs of whole bins: the coarsest in the middle, finer ones at its edges."""
    if window.start < window.end:
        *finer, tier = tiers
        middle = Window(tier.ceil(window.start), tier.floor(window.end))
        if middle.start >= middle.end:
            yield from pieces(window, finer)
        else:
            yield from pieces(Window(window.start, middle.start), finer)
            yield tier, middle
            yield from pieces(Window(middle.end, window.end), finer)


@dataclass(frozen=True)
class Part:
    """Files of one rollup that change together, and the runs of their bins that are wanted."""

    source: str  # RAW or IMPORTED
    tier: Bin
    runs: tuple[Window, ...]
    paths: tuple[str, ...]
    rows: int  # in the whole files
    is_recent: bool  # it changes with every batch
    is_newest: bool  # it reaches into the newest day, and changes every few minutes
    closing: tuple[datetime, ...] | None = None  # see `Plan.closing`


def parts(snapshot: Snapshot, table: str, source: str, tier: Bin, runs: Sequence[Window]) -> Iterator[Part]:
    recent, newest = snapshot.partition(table, RECENT), extent(snapshot)
    today = newest and DAY.floor(newest.end - INSTANT)
    by_age = defaultdict(list)
    for file in snapshot.files(table, *runs):
        assert file.span and today  # as for every file of a rollup
        by_age[file in recent, file.span.end > today].append((file.span, file))
    for age, own in by_age.items():
        spans, files = zip(*own, strict=True)
        reach = tier.widen(Window(min(span.start for span in spans), max(span.end for span in spans)))
        wanted = tuple(run.clip(reach) for run in runs if run.overlaps(reach))
        yield Part(source, tier, wanted, tuple(map(snapshot.path, files)), sum(f.rows for f in files), *age)


@dataclass(frozen=True)
class Plan:
    selection: TransferFilter  # without its window, which is the next
    window: Window
    by: tuple[str, ...]
    bin: Bin | None
    measures: tuple[str, ...]
    keys: tuple[str, ...]  # the rollups' columns that it needs
    runs: tuple[tuple[Bin, Window], ...] = ()

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        selection: TransferFilter,
        window: Window,
        by: Sequence[str],
        bin: Bin | None,
        measures: tuple[str, ...],
    ) -> "Plan":
        named = {*by, *selection.filters(), *(overlaps.LABELS if selection.without_tpc else ())}
        has_ends = named - set(LABELS) or any(run.spared for run in selection.copies_left_out())
        keys = (*(ENDS if has_ends else ()), *(label for label in LABELS if label in named))
        plan = cls(selection.timeless(), window, tuple(by), bin, measures, keys)
        with_weeks = WEEK in plan._shapes()[0].settled and bin is not MONTH  # a week can lie in two months
        tiers = sorted(tier for tier in RESOLUTIONS + (WEEK,) * with_weeks if tier <= (bin or MONTH))
        plan = replace(plan, window=_rounded(snapshot, window, tiers[-1]))
        return replace(plan, runs=tuple(run for part in plan.broken(plan.window) for run in pieces(part, tiers)))

    @property
    def groups(self) -> list[str]:
        return ["time"] * bool(self.bin) + list(self.by)

    def parts(self, snapshot: Snapshot, source: str) -> Iterator[Part]:
        tables, shapes = defaultdict(list), self._shapes()
        for table, tier, run in (held for piece in self.runs for held in _held(snapshot, source, shapes, *piece)):
            tables[table, tier].append(run)
        for (table, tier), runs in tables.items():
            for part in parts(snapshot, table, source, tier, runs):
                yield replace(part, closing=self.closing(part)) if self.counts_open(part) else part

    def counts_open(self, part: Part) -> bool:
        """Aggregated rows add nothing to `active`."""
        return "active" in self.measures and part.source == RAW

    @property
    def timeless(self) -> Hashable:
        """All that decides a part's sums besides the part itself."""
        return self.selection, self.by, self.bin, self.measures

    def closing(self, part: Part) -> tuple[datetime, ...] | None:
        """The times of the rows that close a bin of the answer, which alone count records still open. None: all."""
        if part.tier is self.bin:
            return None
        reached = [cut for run in part.runs for cut in self.bins(self.bin.widen(run) if self.bin else self.window)]
        ends = {min(cut.end, self.window.end) for cut in reached}
        inside = (end for end in sorted(ends) if any(run.start < end <= run.end for run in part.runs))
        return tuple(part.tier.floor(end - INSTANT) for end in inside)

    def bins(self, window: Window) -> list[Window]:
        return list(self.bin.cut(window)) if self.bin else [window]

    def broken(self, window: Window) -> list[Window]:
        """No row is to cover time both within and outside a run in which repeated records are left out."""
        breaks = {time for run in self.selection.copies_left_out() for time in (run.days.start, run.days.end)}
        inside = sorted(time for time in breaks if window.start < time < window.end)
        return [Window(start, end) for start, end in pairwise([window.start, *inside, window.end])]

    def _shapes(self) -> list[Shape]:
        """The narrowest is first. Every shape with a VO can tell copies apart."""
        unnamed = {"activity"} - {*self.by, *self.selection.filters()}
        return [shape for shape in SHAPES if set(self.keys) - unnamed <= set(shape.keys)]


def _rounded(snapshot: Snapshot, window: Window, coarsest: Bin) -> Window:
    """Where there is no data beyond an edge, moving it outwards changes nothing and allows coarser bins."""
    data, wide = extent(snapshot) or window, coarsest.widen(window)
    return Window(
        wide.start if window.start <= data.start else window.start, wide.end if window.end >= data.end else window.end
    )


def _held(
    snapshot: Snapshot, source: str, shapes: list[Shape], tier: Bin, run: Window
) -> Iterator[tuple[str, Bin, Window]]:
    """The run in parts, each with the narrowest rollup that holds it."""
    for shape in shapes:
        table = rollup(source, shape, tier)
        if tier in shape.tiers:
            yield table, tier, run
            return
        if tier in shape.settled:
            held, run = settled.split(snapshot, table, run)
            if held.length:
                yield table, tier, held
            if not run.length:
                return
    yield from _held(snapshot, source, shapes, DAY, run)  # weeks that have not settled
