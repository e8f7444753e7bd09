"""A selection's sums in a window. DuckDB sums long scans, and short ones are summed from columns in memory."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ...core.clock import Bin, Window
from ...store import Snapshot
from ...store.columns import Columns, sum_by
from ...store.reader import Reader
from ..endpoints import places
from ..schema import ENDS, IMPORTED, PERIODS, RAW
from . import scanning
from .filter import TransferFilter
from .picking import Picker
from .plan import MEASURES, Part, Plan

# Up to a week's links by the hour, or a year's by the month. DuckDB is quicker at opening many files.
MAX_ROWS_IN_MEMORY, MAX_FILES_IN_MEMORY = 1_200_000, 12


def read(
    reader: Reader,
    selection: TransferFilter,
    window: Window,
    by: Sequence[str],
    bin: Bin | None,
    sources: Sequence[str] = (RAW, IMPORTED),
    measures: tuple[str, ...] = MEASURES,
) -> Columns:
    """The sums, by `time` if there is a bin and then by the dimensions. They may be narrowed and shared.

    Each part is cached, and so is the sum of all but the latest batches: little is read again as time moves on.
    """
    snapshot = reader.snapshot
    plan = Plan.of(snapshot, selection, window, by, bin, measures)
    parts = [part for source in sources for part in plan.parts(snapshot, source)]
    earlier = tuple(part for part in parts if not part.is_recent)
    periods = tuple(snapshot.paths(PERIODS, plan.window) if IMPORTED in sources else ())
    known = places(snapshot, names=selection.names) if ENDS[0] in plan.keys else None

    def cached(part: Part) -> Columns:
        return reader.results.get((plan.timeless, part, known), lambda: _of_part(snapshot, plan, part))

    def summed() -> Columns:
        frames = list(map(cached, earlier))
        if periods:
            frames.append(scanning.shares(snapshot, plan))
        return sum_by(frames, plan.groups, measures).narrowed()

    is_simple = len(earlier) == 1 and not periods
    sums = cached(earlier[0]) if is_simple else reader.results.get((plan, earlier, periods, known), summed)
    latest = [frame for part in parts if part.is_recent for frame in _picked(snapshot, plan, part)]
    return sum_by([sums, *latest], plan.groups, measures) if latest else sums


def regrouped(sums: pa.Table, groups: Sequence[str]) -> pa.Table:
    """Rows that have the measures, added up by fewer dimensions or across stores."""
    return sum_by([Columns.of(sums.select([*groups, *MEASURES]))], groups, MEASURES).table()


def _of_part(snapshot: Snapshot, plan: Plan, part: Part) -> Columns:
    if part.rows > MAX_ROWS_IN_MEMORY or len(part.paths) > MAX_FILES_IN_MEMORY:
        return scanning.rollups(snapshot, plan, part).narrowed()
    return sum_by(_picked(snapshot, plan, part), plan.groups, plan.measures).narrowed()


def _picked(snapshot: Snapshot, plan: Plan, part: Part) -> Iterator[Columns]:
    is_open, closing = plan.counts_open(part), part.closing
    names = [*(name for name in plan.measures if is_open or name != "active"), *["ended"] * (closing is not None)]
    picker = Picker(snapshot, plan.selection, part.source)
    for frame in picker.frames(part.paths, part.runs, ["time", *plan.by, *names]):
        if not is_open:
            frame["active"] = np.zeros(frame.size, np.int8)
        elif closing is not None:
            frame["active"] = np.where(frame["time"].each(set(closing).__contains__), frame["active"], frame["ended"])
        if plan.bin:
            frame["time"] = frame["time"].map(plan.bin.floor)
        yield frame
