"""The selected failures by pattern, from the error rollups and from aggregated rows, which have no message."""

from collections.abc import Sequence

import numpy as np

from ...core.clock import Bin, Window
from ...rollup.filters import Scanner
from ...rollup.planner import Segment
from ...rollup.reader import Grouping, RollupReader
from ...store.columns import Columns, DictionaryColumn, sum_by
from ...store.reader import Reader
from ..error_patterns import NO_MESSAGE
from ..schema import ERROR_COUNTS, IMPORTED, RAW
from . import sums
from .filter import TransferFilter


def counts(
    reader: Reader,
    transfer_filter: TransferFilter,
    window: Window,
    bin: Bin | None,
    by: Sequence[str],
    base_tables: Sequence[str] = (RAW, IMPORTED),
) -> Columns:
    """Returns the `count` by `time`, if there is a bin, the dimensions and `pattern`. It may be narrowed and shared."""
    grouping = Grouping((*by, "pattern"), bin, ("count",))
    return sums.add_up(_read(reader, transfer_filter, window, grouping, base_tables), grouping.keys, grouping.measures)


def by_site(reader: Reader, transfer_filter: TransferFilter, window: Window) -> list[Columns]:
    """Returns the `count` by `pattern` and `src`, and again by `pattern` and `dst`.

    The failures of raw records also have their `first` and `last` time, in the rows by `src`.
    """
    return [
        *_read(reader, transfer_filter, window, Grouping(("src", "pattern"), None, ("count", "first", "last"))),
        *_read(reader, transfer_filter, window, Grouping(("dst", "pattern"), None, ("count",))),
    ]


def samples(reader: Reader, transfer_filter: TransferFilter, window: Window) -> list[Columns]:
    """Returns rows of `pattern`, `last` and `sample`, among which are the latest of each pattern."""
    rollups = RollupReader(reader, ERROR_COUNTS, transfer_filter.row_filter(reader.snapshot))
    return [rollups.summarize(segment, "samples", _find_latest) for segment in rollups.plan(window, ()).segments]


def _read(
    reader: Reader,
    transfer_filter: TransferFilter,
    window: Window,
    grouping: Grouping,
    base_tables: Sequence[str] = (RAW, IMPORTED),
) -> list[Columns]:
    rollups = RollupReader(reader, ERROR_COUNTS, transfer_filter.row_filter(reader.snapshot))
    frames = [rollups.sum(rollups.plan(window, grouping.by, grouping.bin), grouping)] if RAW in base_tables else []
    if IMPORTED not in base_tables:
        return frames
    rows = sums.read(reader, transfer_filter, window, grouping.by[:-1], grouping.bin, [IMPORTED], ("failed",))
    if len(failing := np.flatnonzero(rows["failed"])):
        rows = rows.rows(failing)
        rows["count"], rows["pattern"] = rows.pop("failed"), DictionaryColumn.constant(NO_MESSAGE, len(failing))
        frames.append(rows)
    return frames


def _find_latest(scanner: Scanner, segment: Segment) -> Columns:
    """Finds each pattern's latest message.

    Messages take most of the reading, and going back from the newest row group few groups have a later one.
    """
    latest: dict[str, int] = {}
    found = []
    for group, rows in scanner.select(segment.paths, segment.spans):
        frame = scanner.read(group, ["pattern", "last"], rows)
        patterns, times = frame["pattern"], frame["last"].view(np.int64)
        greatest = np.array([latest.get(pattern, 0) for pattern in patterns.values])
        np.maximum.at(greatest, patterns.codes, times)
        latest.update(zip(patterns.values, greatest.tolist(), strict=True))
        if len(chosen := np.flatnonzero(times == greatest[patterns.codes])):
            found.append(Columns(frame.rows(chosen), sample=group.texts("sample", group.numbers(rows)[chosen])))
    return sum_by(found, ["pattern", "sample"], [], {"last": np.maximum})
