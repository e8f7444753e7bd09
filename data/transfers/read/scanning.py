"""A plan's sums by DuckDB: from many rows of rollups, and from the aggregated rows that a window or bin cuts."""

from functools import reduce
from typing import Any

from ...core.clock import Bin, Window, merged
from ...core.errors import QueryError
from ...store import Snapshot, db
from ...store.columns import Columns, sum_by
from .. import coverage
from ..endpoints import JOIN_ONE, PLACES, SITE_NUMBERS, near, places, site_names
from ..schema import COUNTS, ENDS, IMPORTED, RESOLUTIONS, SUMS, part_sql
from .plan import Part, Plan

MAX_ROWS = 2_000_000
TOO_MANY = f"by: more than {MAX_ROWS:,} rows. Ask for less at a time."
_MAX_SHARES = 100_000_000  # rows times bins, which is some seconds of work
_GROUPS = {**PLACES, **SITE_NUMBERS, "time": "bin_start"}


def rollups(snapshot: Snapshot, plan: Plan, part: Part) -> Columns:
    scan = _Scan(snapshot, plan)
    return _summed(scan, scan.selected(part.source, [scan.rollups(part)]), part.rows)


def shares(snapshot: Snapshot, plan: Plan) -> Columns:
    scan = _Scan(snapshot, plan)
    selects = [rows for grain in RESOLUTIONS[1:] if (rows := scan.shares(grain))]
    return _summed(scan, scan.selected(IMPORTED, selects), 0) if selects else sum_by([], plan.groups, plan.measures)


def _summed(scan: "_Scan", selects: str, rows: int) -> Columns:
    snapshot, plan = scan.snapshot, scan.plan
    groups = ", ".join(f'"{name}"' for name in plan.groups)
    is_by_link = all({end, f"{end}_endpoint"} & set(plan.by) for end in ("src", "dst"))
    # Only a timeline for each link can be this large, and an estimate refuses it ten times sooner.
    if plan.bin and is_by_link and rows > MAX_ROWS:
        estimate = db.table(f"SELECT approx_count_distinct(hash({groups})) FROM ({selects})", **scan.values)
        if estimate[0][0].as_py() > 1.5 * MAX_ROWS:
            raise QueryError(TOO_MANY)
    measures = ", ".join(
        f"coalesce(sum({name}), 0){'::BIGINT' * (name != 'bytes')} AS {name}" for name in plan.measures
    )
    table = db.table(f"SELECT {measures}, {groups} FROM ({selects}) GROUP BY ALL LIMIT {MAX_ROWS + 1}", **scan.values)
    if table.num_rows > MAX_ROWS:
        raise QueryError(TOO_MANY)
    sums = Columns.of(table)
    sums.update({end: site_names(snapshot, sums[end], plan.selection.names) for end in SITE_NUMBERS.keys() & plan.by})
    return sum_by([sums], plan.groups, plan.measures)  # which sorts them


class _Scan:
    """SQL for rows with their `time`, `bin_start`, keys and measures, and the values that it binds."""

    def __init__(self, snapshot: Snapshot, plan: Plan) -> None:
        self.snapshot, self.plan = snapshot, plan
        self.values: dict[str, Any] = {}

    def selected(self, source: str, selects: list[str]) -> str:
        plan, rows, join = self.plan, " UNION ALL ".join(selects), ""
        if ENDS[0] in plan.keys:
            lookup = places(self.snapshot, source, names=plan.selection.names)
            rows = f"FROM ({rows}) WHERE {near(lookup, plan.selection.filters(), self.values)}"
            join = JOIN_ONE.format(places=self._bind(lookup)[1:])
        columns = [f'{_GROUPS.get(name, name)} AS "{name}"' for name in plan.groups]
        where = plan.selection.where(self.values, "time")
        return f"SELECT {', '.join([*columns, *plan.measures])} FROM ({rows}) {join} WHERE {where}"

    def rollups(self, part: Part) -> str:
        bin = self.plan.bin
        within = " OR ".join(f"time >= {self._bind(run.start)} AND time < {self._bind(run.end)}" for run in part.runs)
        return f"""
            SELECT time, {bin.floor_sql("time") if bin and bin is not part.tier else "time"} AS bin_start,
                   {", ".join([*self.plan.keys, *SUMS])}, {self._active(part)} AS active
            FROM {db.parquet(self._bind(part.paths)[1:])} WHERE {within}"""

    def _active(self, part: Part) -> str:
        if not self.plan.counts_open(part):
            return "0::BIGINT"
        if (closing := part.closing) is None:
            return "active"
        return f"CASE WHEN time IN {self._bind(closing)} THEN active ELSE ended END" if closing else "ended"

    def shares(self, grain: Bin) -> str | None:
        """Aggregated rows are in no rollup finer than their grain, so finer runs take their share directly."""
        plan, runs = self.plan, [run for tier, run in self.plan.runs if tier < grain]
        rows = coverage.counted_rows(self.snapshot, grain, runs, self.values)
        if not rows:
            return None
        files = list(self.snapshot.files(coverage.table(grain), *runs))
        if plan.bin and sum(file.rows for file in files) * (grain.width / plan.bin.width) > _MAX_SHARES:
            raise QueryError(f"bin: the window has too many rows of a {grain.noun} to cut so finely. Use a wider bin.")
        reach = reduce(Window.join, (file.span for file in files if file.span))
        cuts = [cut for run in merged(runs) for part in plan.broken(run) for cut in plan.bins(part)]
        cuts = [cut for cut in cuts if cut.overlaps(reach)]
        counts = [f"{count} * is_last AS {count}" for count in COUNTS]
        return f"""
            SELECT time, bin_start, {", ".join([*plan.keys, *counts])},
                   {part_sql("until", "length")} - {part_sql("since", "length")} AS bytes, 0::BIGINT AS active
            FROM ({self._with_cuts(rows, cuts)})"""

    def _with_cuts(self, rows: str, cuts: list[Window]) -> str:
        """Each row with each cut that it overlaps, and the cut's edges in milliseconds from the row's start."""
        starts, ends = [cut.start for cut in cuts], [cut.end for cut in cuts]
        if len(cuts) == 1:  # a window's edge, which needs no join
            return self._overlaps(
                f"SELECT *, {self._bind(starts[0])} AS cut_start, {self._bind(ends[0])} AS cut_end FROM ({rows})"
            )
        # Thousands of rows have the same period, so periods are cut first.
        periods = f"""
            FROM (SELECT DISTINCT start, "end" FROM {db.parquet("periods")}),
                 (SELECT unnest({self._bind(starts)}) AS cut_start, unnest({self._bind(ends)}) AS cut_end)"""
        return f"""FROM ({rows}) JOIN ({self._overlaps(periods)}) USING (start, "end")"""

    def _overlaps(self, pairs: str) -> str:
        bin = self.plan.bin
        return f"""
            SELECT *, cut_start AS time, {bin.floor_sql("cut_start") if bin else "cut_start"} AS bin_start,
                   epoch_ms("end") - epoch_ms(start) AS length, ("end" <= cut_end)::INTEGER AS is_last,
                   greatest(epoch_ms(cut_start) - epoch_ms(start), 0) AS since,
                   least(epoch_ms(cut_end) - epoch_ms(start), length) AS until
            FROM ({pairs}) WHERE start < cut_end AND "end" > cut_start"""

    def _bind(self, value: object) -> str:
        name = f"value_{len(self.values)}"
        self.values[name] = value
        return f"${name}"
