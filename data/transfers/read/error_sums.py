"""A selection's failures by pattern, from the coarsest error rollups that give its window exactly."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from ...core.clock import DAY, MONTH, WEEK, Bin, Window
from ...store import Snapshot
from ...store.columns import Columns, DictionaryColumn, sum_by
from ...store.reader import Reader
from ..endpoints import places
from ..error_patterns import NO_MESSAGE
from ..schema import IMPORTED, PERIODS, RAW, RESOLUTIONS
from ..write import error_rollups, settled
from . import sums
from .filter import TransferFilter
from .picking import Picker
from .plan import Part, parts, pieces

_ENDS = ("src", "dst")
SEEN = {"first": np.minimum, "last": np.maximum}
_MAX_ROWS_KEPT = 400_000  # a month of errors would push all else out of memory


def counts(reader: Reader, selection: TransferFilter, window: Window, bin: Bin, by: Sequence[str]) -> Columns:
    """The `count` by `time`, the dimensions and `pattern`."""
    keys, frames = ["time", *by, "pattern"], _aggregated(reader, selection, window, bin, by)
    for part in _parts(reader.snapshot, selection, window, bin, by_end=False):
        frames += _binned(_picker(reader, selection, part), part, bin, [*keys, "count"])
    return sum_by(frames, keys, ["count"])


def trends(reader: Reader, selection: TransferFilter, window: Window, bin: Bin) -> Columns:
    """The `count` by `time` and `pattern`."""
    summed = partial(sum_by, keys=["time", "pattern"], measures=["count"])

    def trend(picker: Picker, part: Part) -> Columns:
        blocks = _binned(picker, part, bin, ["time", "pattern", "count", "src_endpoint"])
        return summed(summed([_having(block, "src_endpoint")]) for block in blocks)

    return summed(_summaries(reader, selection, window, bin, trend) + _aggregated(reader, selection, window, bin, ()))


def by_site(reader: Reader, selection: TransferFilter, window: Window) -> Iterator[Columns]:
    """The `count` by `pattern` and `src`, and again by `pattern` and `dst`. Raw failures have a `first` and `last`."""
    raw = _by_end(_summaries(reader, selection, window, None, _of_sites))
    ends, sites = raw.pop("end"), raw.pop("site")
    for end in _ENDS:
        yield Columns(raw, **{end: sites}).rows(ends.each(end.__eq__))
    for links in _aggregated(reader, selection, window, None, _ENDS):
        yield from (sum_by([links], ["pattern", end], ["count"]) for end in _ENDS)


def _by_end(frames: Iterable[Columns]) -> Columns:
    return sum_by(frames, ["pattern", "end", "site"], ["count"], SEEN)


def _of_sites(picker: Picker, part: Part) -> Columns:
    blocks = picker.frames(part.paths, part.runs, ["pattern", *_ENDS, "count", *SEEN])
    return _by_end(_by_end(_ends(block)) for block in blocks)


def _ends(frame: Columns) -> Iterator[Columns]:
    for end in _ENDS:
        yield _having(Columns(frame, end=DictionaryColumn.constant(end, frame.size), site=frame[end]), "site")


def _having(frame: Columns, name: str) -> Columns:
    """A row of a `by_end` rollup has only one of its ends."""
    is_there = frame[name].each(lambda value: value is not None)
    return frame if is_there.all() else frame.rows(np.flatnonzero(is_there))


def samples(reader: Reader, selection: TransferFilter, window: Window) -> list[Columns]:
    """Rows of `pattern`, `last` and `sample`, among which are the latest of each pattern."""
    return _summaries(reader, selection, window, None, _latest)


def _latest(picker: Picker, part: Part) -> Columns:
    """Messages take most of the reading, and from the newest block back few blocks have a later one."""
    latest: dict[str, int] = {}
    found = []
    for block, rows in picker.picked(part.paths, part.runs):
        frame = picker.columns(block, ["pattern", "last"], rows)
        patterns, times = frame["pattern"], frame["last"].view(np.int64)
        greatest = np.array([latest.get(pattern, 0) for pattern in patterns.values])
        np.maximum.at(greatest, patterns.codes, times)
        latest.update(zip(patterns.values, greatest.tolist(), strict=True))
        if len(chosen := np.flatnonzero(times == greatest[patterns.codes])):
            found.append(Columns(frame.rows(chosen), sample=block.texts("sample", block.numbers(rows)[chosen])))
    return sum_by(found, ["pattern", "sample"], [], {"last": np.maximum})


def _summaries(
    reader: Reader,
    selection: TransferFilter,
    window: Window,
    bin: Bin | None,
    summary: Callable[[Picker, Part], Columns],
) -> list[Columns]:
    """Of each part. They are cached apart, so that a window that moves on reads only its edges again."""
    key = summary.__name__, selection.timeless(), bin, places(reader.snapshot, names=selection.names)
    by_end = set(selection.filters()) <= set(error_rollups.BY_END_LABELS)

    def of_part(part: Part) -> Columns:
        make = partial(summary, _picker(reader, selection, part), part)
        return make() if part.is_recent else reader.results.get((key, part), lambda: _Kept(make()))

    return list(map(of_part, _parts(reader.snapshot, selection, window, bin, by_end)))


class _Kept(Columns):
    """A summary in the cache. Unlike names, its messages are shared with no other result."""

    def __init__(self, frame: Columns) -> None:
        # A link has few of the patterns of the blocks that it was picked from.
        super().__init__(Columns(frame, pattern=frame["pattern"].used()).narrowed())

    @property
    def nbytes(self) -> int:
        messages = (text for name in ("pattern", "sample") if name in self for text in self[name].values)
        return super().nbytes + sum(map(len, filter(None, messages)))


def _picker(reader: Reader, selection: TransferFilter, part: Part) -> Picker:
    return Picker(reader.snapshot, selection, RAW, keep=part.rows <= _MAX_ROWS_KEPT)


def _binned(picker: Picker, part: Part, bin: Bin, names: list[str]) -> Iterator[Columns]:
    for frame in picker.frames(part.paths, part.runs, names):
        yield Columns(frame, time=frame["time"].map(bin.floor))


def _parts(
    snapshot: Snapshot, selection: TransferFilter, window: Window, bin: Bin | None, by_end: bool
) -> Iterator[Part]:
    for (table, tier), runs in _tables(snapshot, selection, window, bin, by_end).items():
        yield from parts(snapshot, table, RAW, tier, runs)


def _tables(
    snapshot: Snapshot, selection: TransferFilter, window: Window, bin: Bin | None, by_end: bool
) -> dict[tuple[str, Bin], list[Window]]:
    """The tables that hold the window, each with its runs."""
    coarsest = DAY if selection.without_tpc else MONTH  # the rule goes day by day
    tiers = [tier for tier in RESOLUTIONS if tier <= min(bin or MONTH, coarsest)]
    tables, rest = defaultdict(list), [window]
    # A week can lie in two months.
    for tier in (MONTH, WEEK, DAY) if by_end else ():
        if tier <= min(bin or MONTH, coarsest) and (tier, bin) != (WEEK, MONTH):
            table, left, rest = error_rollups.by_end_table(tier), rest, []
            for part in left:
                held, _ = settled.split(snapshot, table, part)
                run = Window(tier.ceil(held.start), tier.floor(held.end))
                if run.start < run.end:
                    tables[table, tier].append(run)
                    rest += [Window(part.start, run.start), Window(run.end, part.end)]
                else:
                    rest.append(part)
    for tier, run in (piece for part in rest for piece in pieces(part, tiers)):
        tables[error_rollups.table(tier), tier].append(run)
    return tables


def _aggregated(
    reader: Reader, selection: TransferFilter, window: Window, bin: Bin | None, by: Sequence[str]
) -> list[Columns]:
    if not reader.snapshot.paths(PERIODS, window):
        return []
    rows = sums.read(reader, selection, window, by, bin, [IMPORTED], ("failed",))
    rows = rows.rows(np.flatnonzero(rows["failed"]))
    if not rows.size:
        return []
    labels = {name: rows[name] for name in ["time"] * bool(bin) + list(by)}
    return [Columns(labels, pattern=DictionaryColumn.constant(NO_MESSAGE, rows.size), count=rows["failed"])]
