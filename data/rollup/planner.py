"""Choosing the rollups that give a window exactly: the coarsest and narrowest that can."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from ..core.clock import BINS, DAY, INSTANT, MONTH, WEEK, Bin, Window, merged
from ..store import Snapshot
from .spec import FactTable, Rollup


@dataclass(frozen=True)
class Segment:
    """Files of one rollup that change together, and the spans of their bins that are wanted. It is a cache key."""

    resolution: Bin
    spans: tuple[Window, ...]
    paths: tuple[str, ...]
    rows: int  # in the whole files
    is_head: bool = False  # it changes with every commit


@dataclass(frozen=True)
class Plan:
    window: Window  # widened where there is no data beyond its edge
    segments: tuple[Segment, ...]
    spans: tuple[tuple[Bin, Window], ...]  # the window in spans of whole bins, each with the resolution that has it
    uncovered: tuple[Window, ...]  # what is finer than any rollup that has the keys


def make_plan(
    snapshot: Snapshot,
    table: FactTable,
    keys: Iterable[str],
    window: Window,
    bin: Bin | None = None,
    breaks: Iterable[datetime] = (),
) -> Plan:
    """Plans the reading of rows that have the keys. No row lies in two bins, or on both sides of a break."""
    rollups = [rollup for rollup in table.having(keys) if rollup == table.root or table.is_current(snapshot)]
    if not rollups:
        return Plan(window, (), (), (window,))
    resolutions = _usable_resolutions(rollups[0], table, bin)
    if resolutions and (data := table.span(snapshot)):
        window = _widen_beyond(data, window, resolutions[-1])
    edges = sorted({window.start, window.end, *(time for time in breaks if window.start < time < window.end)})
    held: dict[tuple[Rollup, Bin], list[Window]] = defaultdict(list)
    rest = [Window(start, end) for start, end in pairwise(edges)]
    for resolution in reversed(resolutions):
        for rollup in (rollup for rollup in rollups if resolution in rollup.all_resolutions):
            spans, rest = _take_whole_bins(rest, resolution, table.closed_until(snapshot, rollup, resolution))
            held[rollup, resolution] += spans
    spans_held = sorted((span, resolution) for (_, resolution), spans in held.items() for span in spans)
    segments = [
        segment
        for (rollup, resolution), spans in held.items()
        for segment in _find_segments(snapshot, table, table.table(rollup, resolution), resolution, spans)
    ]
    segments += _find_segments(snapshot, table, table.head, table.finest, merged([span for span, _ in spans_held]))
    return Plan(window, tuple(segments), tuple((resolution, span) for span, resolution in spans_held), tuple(rest))


def split_window(window: Window, resolutions: Sequence[Bin]) -> Iterator[tuple[Bin, Window]]:
    """Yields a window as spans of whole bins: the coarsest that fit, and finer ones at its edges."""
    rest = [window]
    for resolution in sorted(resolutions, reverse=True):
        spans, rest = _take_whole_bins(rest, resolution)
        yield from ((resolution, span) for span in spans)


def _usable_resolutions(narrowest: Rollup, table: FactTable, bin: Bin | None) -> list[Bin]:
    """Returns the resolutions that a plan may read.

    A wider rollup is only used where the narrowest is too coarse, since its month has more rows than their days.
    """
    own = narrowest.all_resolutions
    stored = [each for each in BINS.values() if each in own or table.finest <= each < own[0]]
    # A week can lie in two months.
    return [each for each in stored if each <= (bin or MONTH) and not (each is WEEK and bin is MONTH)]


def _widen_beyond(data: Window, window: Window, resolution: Bin) -> Window:
    """Moves an edge outwards if there is no data beyond it, which changes no sum and allows coarser bins."""
    wide = resolution.widen(window)
    return Window(
        wide.start if window.start <= data.start else window.start, wide.end if window.end >= data.end else window.end
    )


def _take_whole_bins(
    windows: list[Window], resolution: Bin, until: datetime | None = None
) -> tuple[list[Window], list[Window]]:
    """Returns the spans of whole bins in the windows, and what is left of those."""
    spans, rest = [], []
    for window in windows:
        span = Window(resolution.ceil(window.start), resolution.floor(min(window.end, until or window.end)))
        if span.start < span.end:
            spans.append(span)
            rest += [edge for edge in (Window(window.start, span.start), Window(span.end, window.end)) if edge.length]
        else:
            rest.append(window)
    return spans, rest


def _find_segments(
    snapshot: Snapshot, table: FactTable, stored: str, resolution: Bin, spans: Sequence[Window]
) -> Iterator[Segment]:
    """Keeps the files of the newest day apart, since they change every few minutes and the others stay cached."""
    data = table.span(snapshot)
    if not (data and spans):
        return
    today, by_age = DAY.floor(data.end - INSTANT), defaultdict(list)
    for file in snapshot.files(stored, *spans):
        assert file.span  # as for every file of a rollup
        by_age[file.span.end > today].append((file.span, file))
    for own in by_age.values():
        covered, files = zip(*own, strict=True)
        reach = Window(min(span.start for span in covered), max(span.end for span in covered))
        wanted = tuple(span.clip(reach) for span in spans if span.overlaps(reach))
        paths = tuple(map(snapshot.path, files))
        yield Segment(resolution, wanted, paths, sum(file.rows for file in files), stored == table.head)
