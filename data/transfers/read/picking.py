"""A selection's rows from columns in memory: what `TransferFilter.where` and the join of places are to SQL."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from ...core.clock import Window
from ...store import File, Snapshot
from ...store.columns import Columns, DictionaryColumn, Rows, concat
from ...store.reader import Reader
from ...store.row_groups import RowGroup, blocks
from ...topology.sites import UNKNOWN
from ..endpoints import AT_ENDS, directory, folded, places
from ..overlaps import Run
from ..schema import ENDS, RAW
from .filter import TransferFilter

_FEW_RECORDS = 20_000
_ACCESS = ("local", "remote", UNKNOWN)


class Picker:
    """For the files of raw records and their rollups, or of aggregated rows' rollups. `time` names their column.

    Without `keep`, large blocks are not kept in memory, where they would push out what everyone reads.
    """

    def __init__(
        self, snapshot: Snapshot, selection: TransferFilter, source: str, time: str = "time", keep: bool = True
    ) -> None:
        self._snapshot, self._selection, self._source, self._time, self._keep = snapshot, selection, source, time, keep
        self._conditions, self._left_out = selection.conditions(), selection.copies_left_out()

    def frames(self, paths: Iterable[str], windows: Sequence[Window], names: Sequence[str]) -> Iterator[Columns]:
        """The selected rows within the windows, a block at a time. A name is a column's or a dimension's."""
        return (self.columns(block, names, rows) for block, rows in self.picked(paths, windows))

    def picked(self, paths: Iterable[str], windows: Sequence[Window]) -> Iterator[tuple[RowGroup, Rows]]:
        """Each block that has selected rows, the newest first."""
        every = [block for path in paths for block in blocks(path, self._time, windows)]
        for block in sorted(every, key=lambda block: block.span.end, reverse=True):
            if (rows := self._rows(block, windows)) is not None:
                yield block, rows

    def _rows(self, block: RowGroup, windows: Sequence[Window]) -> Rows | None:
        names = [name for columns, _ in self._conditions for name in columns]
        names += [name for run in self._left_out for name in (self._time, *run.labels(), *ENDS * bool(run.spared))]
        is_cut = not any(window.clip(block.span) == block.span for window in windows)
        frame = self.columns(block, [self._time] * is_cut + names, slice(None))
        kept = _during(frame[self._time], windows) if is_cut else np.ones(block.size, bool)
        for columns, wanted in self._conditions:
            kept &= reduce(np.logical_or, (frame[name].each(_matcher(wanted)) for name in columns))
        for run in self._left_out:
            kept &= ~self._repeated(frame, run)
        rows = np.flatnonzero(kept)
        if not len(rows):
            return None
        return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows  # a slice copies nothing

    def _repeated(self, frame: Columns, run: Run) -> np.ndarray:
        labels = [frame[name].each(value.__eq__) for name, value in run.labels().items()]
        labels += [~frame[end].each(set(run.spared).__contains__) for end in ENDS if run.spared]
        return reduce(np.logical_and, labels, _during(frame[self._time], [run.days]))

    def columns(self, block: RowGroup, names: Sequence[str], rows: Rows) -> Columns:
        keep = self._keep or block.size < _FEW_RECORDS
        stored = block.read(list({column: None for name in names for column in _stored(name)}), keep).rows(rows)
        return Columns({name: self._derived(stored, name) for name in names})

    def _derived(self, stored: Columns, name: str) -> Any:
        if name in AT_ENDS:
            end, detail = AT_ENDS[name]
            return stored[end].map(self._places[detail].get)
        if name != "access":
            return stored[name]
        sites = concat([self._derived(stored, f"{end}_key") for end in ("src", "dst")])
        src, dst = np.split(sites.codes, 2)
        is_unknown = np.logical_or(*np.split(sites.each(lambda site: site == UNKNOWN), 2))
        return DictionaryColumn(np.where(is_unknown, 2, src != dst), _ACCESS)

    @cached_property
    def _places(self) -> dict[str, dict[str, str]]:
        return directory(places(self._snapshot, self._source, names=self._selection.names))


def from_raw_file(
    reader: Reader,
    selection: TransferFilter,
    file: File,
    window: Window,
    names: Sequence[str],
    summary: Callable[[Iterator[Columns]], np.ndarray],
) -> np.ndarray:
    """A summary of the selected records that ended in the window, cached by the `names` of its columns."""
    snapshot, window = reader.snapshot, window.clip(file.span or window)  # so that a moving window keeps the key
    key = selection.timeless(), file.path, window, *names, places(snapshot, names=selection.names)
    frames = Picker(snapshot, selection, RAW, "end", keep=False).frames([snapshot.path(file)], [window], names)
    return reader.results.get(key, lambda: summary(frames))


def _stored(name: str) -> tuple[str, ...]:
    return ENDS if name == "access" else AT_ENDS.get(name, (name,))[:1]


@lru_cache(maxsize=16)
def _matcher(wanted: frozenset[str]) -> Callable[[str | None], bool]:
    """It remembers, since block after block has the same names."""
    return cache(lambda value: value is not None and folded(value) in wanted)


def _during(times: DictionaryColumn | np.ndarray, windows: Sequence[Window]) -> np.ndarray:
    if isinstance(times, DictionaryColumn):
        return times.each(lambda time: any(window.start <= time < window.end for window in windows))
    edges = ([np.datetime64(time.replace(tzinfo=None)) for time in (window.start, window.end)] for window in windows)
    return reduce(np.logical_or, ((times >= start) & (times < end) for start, end in edges))
