"""Reduces a result to the few names that a figure can show. The rest is added into "Other", never dropped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import clock
from ...query.result import Result
from ...rollup.filters import fold_case
from ...store import db
from ...store.columns import Columns, DictionaryColumn, sum_by
from ..schema import SHOWN_MEASURES
from .speeds import percentiles
from .transfers import with_rates

# A site is failing, and so always has its own row, below this efficiency with this many failures.
FAILING_BELOW, FAILING_AT_LEAST = 0.8, 3
# So do both ends of this many links that mostly fail, each with at least this many failures.
_FAILING_LINKS, _LINK_FAILURES = 3, 10
_NO_RATES = {"count": 0, "p10": None, "median": None, "p90": None}


@dataclass(frozen=True)
class Axis:
    dimension: str
    names: list[str]
    others: int  # how many names are added into "Other"

    @property
    def total(self) -> int:
        """Returns the place of the total. Before it come the names and, if there are others, "Other"."""
        return len(self.names) + bool(self.others)


@dataclass(frozen=True)
class Matrix:
    columns: Axis
    rows: Axis
    cells: list[dict[str, Any]]  # the measures, with `x` and `y`: indexes on the axes


def matrix(result: Result, columns: str, rows: str, size: int) -> Matrix:
    """Groups a result into cells. Each axis shows `size` names: all that fail, however many, then the busiest."""
    links = _select(result, x=columns, y=rows)
    edges = {axis: sum_by([links], [axis], SHOWN_MEASURES) for axis in "xy"}
    failing = {axis: set(sums[axis][_is_failing(sums)].to_list()) for axis, sums in edges.items()}
    worst = _worst_links(links, failing)
    across, down = (
        _choose_axis(dimension, edges[axis], axis, failing[axis] | set(worst[axis].to_list()), size)
        for dimension, axis in ((columns, "x"), (rows, "y"))
    )
    cells = _sum_cells(links, across, down, ["x", "y"], SHOWN_MEASURES)
    cells.update({axis: cells[axis].each(int, int) for axis in "xy"})
    return Matrix(across, down, _add_ratios(cells, result.window.seconds_until(clock.now())).to_pylist())


def add_rates(matrix: Matrix, histogram: Result) -> Matrix:
    """Adds the percentiles of files' rates to each cell, given what `Speeds` reads for the same two dimensions.

    Percentiles cannot be added up, so those of "Other" and the totals come from the summed histograms.
    """
    rows = Columns.of(histogram.rows)
    rows = Columns(rows, x=rows[matrix.columns.dimension], y=rows[matrix.rows.dimension])
    cells = _sum_cells(rows, matrix.columns, matrix.rows, ["x", "y", "bucket"], ["count"])
    # The keys of a table are text, and `percentiles` needs the rows in the order of that text.
    cells = sum_by([Columns(cells, x=cells["x"].map(str), y=cells["y"].map(str))], ["x", "y", "bucket"], ["count"])
    rates = {(int(row.pop("x")), int(row.pop("y"))): row for row in percentiles(cells, ["x", "y"]).to_pylist()}
    return replace(matrix, cells=[cell | rates.get((cell["x"], cell["y"]), _NO_RATES) for cell in matrix.cells])


def _sum_cells(rows: Columns, across: Axis, down: Axis, keys: Sequence[str], measures: Sequence[str]) -> Columns:
    """Turns the names in `x` and `y` into places, and sums by `keys`, also for the totals on both edges."""
    cells = sum_by(
        [Columns(rows, x=_find_indexes(rows["x"], across), y=_find_indexes(rows["y"], down))], keys, measures
    )
    totals = {"x": cells["x"].map(lambda _: across.total), "y": cells["y"].map(lambda _: down.total)}
    edged = [cells, Columns(cells, x=totals["x"]), Columns(cells, y=totals["y"]), Columns(cells, **totals)]
    return sum_by(edged, keys, measures)


def _select(result: Result, **columns: str) -> Columns:
    """Selects the measures, and other columns under new names."""
    return Columns.of(
        result.rows.select([*columns.values(), *SHOWN_MEASURES]).rename_columns([*columns, *SHOWN_MEASURES])
    )


def _is_failing(sums: Columns) -> np.ndarray:
    return np.asarray(
        (sums["failed"] >= FAILING_AT_LEAST)
        & (sums["succeeded"] < FAILING_BELOW * (sums["succeeded"] + sums["failed"]))
    )


def _worst_links(links: Columns, failing: dict[str, set[str]]) -> Columns:
    """Returns the links with most failures among those that no failing row or column shows."""
    is_shown = links["x"].each(failing["x"].__contains__) | links["y"].each(failing["y"].__contains__)
    bad = links.rows(np.flatnonzero(~is_shown & (links["failed"] > np.maximum(links["succeeded"], _LINK_FAILURES - 1))))
    return bad.rows(np.argsort(-bad["failed"], kind="stable")[:_FAILING_LINKS])


def _choose_axis(dimension: str, sums: Columns, axis: str, must_show: set[str], size: int) -> Axis:
    names = sums[axis].to_list()
    order = np.lexsort((-sums["succeeded"] - sums["failed"], -sums["bytes"], [name not in must_show for name in names]))
    # Failing names push out busy ones, but never the busiest half. "Other" for a single name saves nothing.
    count = max(size, len(must_show) + size // 2)
    shown = [names[place] for place in (order if len(order) <= count + 1 else order[:count])]
    return Axis(dimension, sorted(shown, key=str.lower), len(names) - len(shown))


def _find_indexes(names: DictionaryColumn, axis: Axis) -> DictionaryColumn:
    # Two queries may pick different spellings of one name.
    places = {fold_case(name): place for place, name in enumerate(axis.names)}
    return names.map(lambda name: places.get(fold_case(name), len(axis.names)))


def series(timeline: Result, dimension: str, limit: int = 7) -> dict[str | None, list[dict[str, Any]]]:
    """Returns a timeline's rows for each of the largest values of a dimension, and under None for all the rest."""
    rows = _select(timeline, name=dimension, time="time")
    totals = sum_by([rows], ["name"], ["bytes"])
    largest = totals["name"][np.argsort(-totals["bytes"], kind="stable")[:limit]].to_list()
    rows["name"] = rows["name"].map(lambda name: name if name in largest else None)
    named: dict[str | None, list[dict[str, Any]]] = {name: [] for name in largest}
    for row in _by_time(timeline, rows, ["name", "time"]):
        named.setdefault(row["name"], []).append(row)
    return named


def rate_series(histogram: Result, dimension: str, limit: int = 7) -> dict[str | None, list[dict[str, Any]]]:
    """Returns `series` with the percentiles of files' rates, given what `Speeds` reads by this dimension and a bin."""
    rows = Columns.of(histogram.rows)
    totals = sum_by([rows], [dimension], ["count"])
    largest = totals[dimension][np.argsort(-totals["count"], kind="stable")[:limit]].to_list()
    rows["name"] = rows[dimension].map(lambda name: name if name in largest else None)
    named: dict[str | None, list[dict[str, Any]]] = {name: [] for name in largest}
    for row in db.records(percentiles(sum_by([rows], ["name", "time", "bucket"], ["count"]), ["name", "time"])):
        named.setdefault(row["name"], []).append(row)
    return named


def overall(timeline: Result) -> list[dict[str, Any]]:
    """Returns a timeline's rows with its dimensions added up."""
    return _by_time(timeline, _select(timeline, time="time"), ["time"])


def regrouped(result: Result, *by: str) -> list[dict[str, Any]]:
    """Adds up the rows of a result that has no bin by fewer of its dimensions."""
    sums = sum_by([_select(result, **{name: name for name in by})], by, SHOWN_MEASURES)
    return _add_ratios(sums, result.window.seconds_until(clock.now())).to_pylist()


def without(result: Result, dimension: str, value: str) -> dict[str, Any]:
    """Returns the total of a result's rows, leaving out those with this value."""
    return regrouped(Result(result.window, result.rows.filter(pc.field(dimension) != value)))[0]


def _by_time(timeline: Result, rows: Columns, keys: Sequence[str]) -> list[dict[str, Any]]:
    sums = sum_by([rows], keys, SHOWN_MEASURES)
    bins = timeline.rows.take(
        pc.index_in(Columns(time=sums["time"]).table()["time"], timeline.rows["time"].combine_chunks())
    )
    rated = _add_ratios(sums, bins["seconds"])
    return db.records(rated.append_column("seconds", bins["seconds"]).append_column("partial", bins["partial"]))


def _add_ratios(sums: Columns, seconds: float | pa.ChunkedArray) -> pa.Table:
    """Adds efficiency and throughput. Bytes become floats, which are exact enough to draw and quicker to read."""
    return with_rates(Columns(sums, bytes=sums["bytes"].astype(float)).table(), seconds)
