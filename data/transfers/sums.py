"""A selection's sums in a window. DuckDB sums long scans, and short ones are summed from columns in memory."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from data.clock import Bin, Window
from data.store import Snapshot
from data.store.frames import Frame, added
from data.store.reader import Reader
from data.transfers import scanning
from data.transfers.layout import ENDS, IMPORTED, PERIODS, RAW
from data.transfers.picking import Picker
from data.transfers.places import places
from data.transfers.plan import MEASURES, Part, Plan
from data.transfers.selection import Selection

# Up to a week's links by the hour, or a year's by the month. DuckDB is quicker at opening many files.
MOST_ROWS_IN_MEMORY, MOST_FILES_IN_MEMORY = 1_200_000, 12


def read(
    reader: Reader,
    selection: Selection,
    window: Window,
    by: Sequence[str],
    bin: Bin | None,
    sources: Sequence[str] = (RAW, IMPORTED),
    measures: tuple[str, ...] = MEASURES,
) -> Frame:
    """The sums, by `time` if there is a bin and then by the dimensions. They may be narrowed and shared.

    Each part is cached, and so is the sum of all but the latest batches: little is read again as time moves on.
    """
    snapshot = reader.snapshot
    plan = Plan.of(snapshot, selection, window, by, bin, measures)
    parts = [part for source in sources for part in plan.parts(snapshot, source)]
    earlier = tuple(part for part in parts if not part.is_recent)
    periods = tuple(snapshot.paths(PERIODS, plan.window) if IMPORTED in sources else ())
    known = places(snapshot, names=selection.names) if ENDS[0] in plan.keys else None

    def cached(part: Part) -> Frame:
        return reader.results.get((plan.timeless, part, known), lambda: _of_part(snapshot, plan, part))

    def summed() -> Frame:
        frames = list(map(cached, earlier))
        if periods:
            frames.append(scanning.shares(snapshot, plan))
        return added(frames, plan.groups, measures).narrowed()

    is_simple = len(earlier) == 1 and not periods
    sums = cached(earlier[0]) if is_simple else reader.results.get((plan, earlier, periods, known), summed)
    latest = [frame for part in parts if part.is_recent for frame in _picked(snapshot, plan, part)]
    return added([sums, *latest], plan.groups, measures) if latest else sums


def regrouped(sums: pa.Table, groups: Sequence[str]) -> pa.Table:
    """Rows that have the measures, added up by fewer dimensions or across stores."""
    return added([Frame.of(sums.select([*groups, *MEASURES]))], groups, MEASURES).table()


def _of_part(snapshot: Snapshot, plan: Plan, part: Part) -> Frame:
    if part.rows > MOST_ROWS_IN_MEMORY or len(part.paths) > MOST_FILES_IN_MEMORY:
        return scanning.rollups(snapshot, plan, part).narrowed()
    return added(_picked(snapshot, plan, part), plan.groups, plan.measures).narrowed()


def _picked(snapshot: Snapshot, plan: Plan, part: Part) -> Iterator[Frame]:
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
