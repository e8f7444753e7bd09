"""Making an answer small enough to draw. What is not shown is added into "Other", never dropped."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import clock
from ...query.result import Result
from ...store import db
from ...store.columns import Columns, DictionaryColumn, sum_by
from ..schema import SHOWN_MEASURES
from .transfers import with_rates

# A site is failing, and so always has its own row, below this efficiency with this many failures.
FAILING_BELOW, FAILING_AT_LEAST = 0.8, 3
_FAILING_LINKS, _LINK_FAILURES = 3, 10


@dataclass(frozen=True)
class Axis:
    dimension: str
    names: list[str]
    others: int  # how many are folded

    @property
    def total(self) -> int:
        """The place of the total. Before it come the names and, if any are folded, "Other"."""
        return len(self.names) + bool(self.others)


@dataclass(frozen=True)
class Matrix:
    columns: Axis
    rows: Axis
    cells: list[dict[str, Any]]  # the measures, with `x` and `y`: places on the axes


def matrix(result: Result, columns: str, rows: str, size: int) -> Matrix:
    """Each axis shows `size` names: every failing one, even beyond that, and then the busiest."""
    links = _frame(result, x=columns, y=rows)
    edges = {axis: sum_by([links], [axis], SHOWN_MEASURES) for axis in "xy"}
    failing = {axis: set(sums[axis][_is_failing(sums)].to_list()) for axis, sums in edges.items()}
    worst = _worst_links(links, failing)
    across, down = (
        _axis(dimension, edges[axis], axis, failing[axis] | set(worst[axis].to_list()), size)
        for dimension, axis in ((columns, "x"), (rows, "y"))
    )
    cells = sum_by([Columns(links, x=_placed(links["x"], across), y=_placed(links["y"], down))], "xy", SHOWN_MEASURES)
    totals = {"x": cells["x"].map(lambda _: across.total), "y": cells["y"].map(lambda _: down.total)}
    edged = [cells, Columns(cells, x=totals["x"]), Columns(cells, y=totals["y"]), Columns(cells, **totals)]
    cells = sum_by(edged, "xy", SHOWN_MEASURES)
    cells.update({axis: cells[axis].each(int, int) for axis in "xy"})
    return Matrix(across, down, _rated(cells, result.window.seconds_until(clock.now())).to_pylist())


def _frame(result: Result, **columns: str) -> Columns:
    """The measures, and other columns under new names."""
    return Columns.of(
        result.rows.select([*columns.values(), *SHOWN_MEASURES]).rename_columns([*columns, *SHOWN_MEASURES])
    )


def _is_failing(sums: Columns) -> np.ndarray:
    return np.asarray(
        (sums["failed"] >= FAILING_AT_LEAST)
        & (sums["succeeded"] < FAILING_BELOW * (sums["succeeded"] + sums["failed"]))
    )


def _worst_links(links: Columns, failing: dict[str, set[str]]) -> Columns:
    """Of those that a failing row or column does not already show."""
    is_shown = links["x"].each(failing["x"].__contains__) | links["y"].each(failing["y"].__contains__)
    bad = links.rows(np.flatnonzero(~is_shown & (links["failed"] > np.maximum(links["succeeded"], _LINK_FAILURES - 1))))
    return bad.rows(np.argsort(-bad["failed"], kind="stable")[:_FAILING_LINKS])


def _axis(dimension: str, sums: Columns, axis: str, must_show: set[str], size: int) -> Axis:
    names = sums[axis].to_list()
    order = np.lexsort((-sums["succeeded"] - sums["failed"], -sums["bytes"], [name not in must_show for name in names]))
    # Failing names push out busy ones, but never the busiest half. "Other" for a single name saves nothing.
    count = max(size, len(must_show) + size // 2)
    shown = [names[place] for place in (order if len(order) <= count + 1 else order[:count])]
    return Axis(dimension, sorted(shown, key=str.lower), len(names) - len(shown))


def _placed(names: DictionaryColumn, axis: Axis) -> DictionaryColumn:
    places = {name: place for place, name in enumerate(axis.names)}
    return names.map(lambda name: places.get(name, len(places)))


def series(timeline: Result, dimension: str, most: int = 7) -> dict[str | None, list[dict[str, Any]]]:
    """A timeline's rows for each of the largest values of a dimension, and under None for all the rest."""
    rows = _frame(timeline, name=dimension, time="time")
    totals = sum_by([rows], ["name"], ["bytes"])
    largest = totals["name"][np.argsort(-totals["bytes"], kind="stable")[:most]].to_list()
    rows["name"] = rows["name"].map(lambda name: name if name in largest else None)
    named: dict[str | None, list[dict[str, Any]]] = {name: [] for name in largest}
    for row in _by_time(timeline, rows, ["name", "time"]):
        named.setdefault(row["name"], []).append(row)
    return named


def overall(timeline: Result) -> list[dict[str, Any]]:
    """A timeline's rows with its dimensions added up."""
    return _by_time(timeline, _frame(timeline, time="time"), ["time"])


def regrouped(result: Result, *by: str) -> list[dict[str, Any]]:
    """The rows of an answer with no bin, added up by fewer of its dimensions."""
    sums = sum_by([_frame(result, **{name: name for name in by})], by, SHOWN_MEASURES)
    return _rated(sums, result.window.seconds_until(clock.now())).to_pylist()


def without(result: Result, dimension: str, value: str) -> dict[str, Any]:
    """The total of an answer's rows, but for those with this value."""
    return regrouped(Result(result.window, result.rows.filter(pc.field(dimension) != value)))[0]


def _by_time(timeline: Result, rows: Columns, keys: Sequence[str]) -> list[dict[str, Any]]:
    sums = sum_by([rows], keys, SHOWN_MEASURES)
    bins = timeline.rows.take(
        pc.index_in(Columns(time=sums["time"]).table()["time"], timeline.rows["time"].combine_chunks())
    )
    rated = _rated(sums, bins["seconds"])
    return db.records(rated.append_column("seconds", bins["seconds"]).append_column("partial", bins["partial"]))


def _rated(sums: Columns, seconds: float | pa.ChunkedArray) -> pa.Table:
    """Bytes become floats, which is exact enough to draw and much quicker to read."""
    return with_rates(Columns(sums, bytes=sums["bytes"].astype(float)).table(), seconds)
