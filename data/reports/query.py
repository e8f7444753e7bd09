"""The `report` resource. It is worked out from answers of `transfers`, so the two always agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import pyarrow as pa
from pydantic import Field

from ..core import clock
from ..core.clock import BINS, INSTANT, MONTH, Bin, Window
from ..core.errors import QueryError
from ..query.result import Result
from ..query.source import Source
from ..transfers.read.extent import Extent
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers
from . import lines
from .coverage import FEED, Coverage, coverage
from .lines import ENDS, PLACES, Line, Row
from .periods import EARLIEST, Period

SPLITS = {
    "vo": ("vo", None),
    "technology": ("technology", None),
    "instance": ("instance", None),
    **{f"{section}-{direction}": (section, direction) for section in PLACES for direction in ENDS},
}
_MAX_LINES = 200_000
# Volumes are compared while one period's coverage is at least this share of the other's.
_ALIKE = 0.9
# A feed with less than this share of the volume cannot spoil the comparison.
_MINOR = 0.05

_Key = tuple[str, str | None, str | None]  # section, direction, name


@dataclass(frozen=True)
class _Sums:
    """All that is known of one period."""

    measures: dict[_Key, Row]
    heard: Coverage
    metadata: dict[str, object]


class Report(TransferFilter):
    """A period against the one before, by VO, technology, instance, tier, country, site and step.

    With no window it is the last whole month. An unfinished period is set against as much of the one before.
    """

    resource = "report"
    Row = Line

    step: Literal["hour", "day", "week", "month", "quarter", "year"] | None = Field(
        None, description="One that is finer than the data, or makes over 400 steps, gives way to the default."
    )
    split: Literal[tuple(SPLITS)] = Field("vo", description="What is given step by step, beside the total.")  # type: ignore[valid-type]

    def default_window(self, source: Source) -> Window:
        """Last month, unless the data ends before it or begins after it."""
        [extent] = source.query(Extent()).records()
        month = Period.around(clock.now(), MONTH).shifted(-1).window
        if extent["end"] is None or month.overlaps(Window(extent["start"], extent["end"])):
            return month
        return Period.around(extent["end"] - INSTANT, MONTH).window

    def execute(self, source: Source) -> Result:
        period = Period(self.window(source))
        source.expect(*self._questions(period.window).values(), Extent())
        current = self._sums(source, period.window)
        finest = BINS[str(current.metadata["finest_bin"])]
        reached = _reached(source, finest)
        before, step = period.comparable(reached), period.step(finest, self.step)
        previous = self._sums(source, before).measures if EARLIEST <= before.start < before.end else {}
        whole: lines.Row = {"start": period.window.start, "end": period.window.end}
        # Throughput is averaged up to the present, so it reads low while today's aggregated row is still to come.
        if period.window.seconds_until(reached) < 0.99 * period.window.seconds_until(clock.now()):
            whole["throughput_change"] = None
        rows = [line | whole for line in _compared(current.measures, previous)]
        rows += self._steps(source, period.window, step, current.heard)
        metadata = current.metadata | {
            "period": period.name,
            "previous_from": clock.iso(before.start),
            "previous_to": clock.iso(before.end),
            "step": step.noun,
            "coverage_by": current.heard.bin.noun,
        }
        return Result(period.window, pa.Table.from_pylist(rows, lines.SCHEMA), metadata)

    def _questions(self, window: Window) -> dict[str | None, Transfers]:
        groups: dict[str | None, tuple[str, ...]] = {None: FEED}
        groups |= {direction: tuple(lines.dimension(place, direction) for place in PLACES) for direction in ENDS}
        return {direction: self.convert_to(Transfers, by=by).within(window) for direction, by in groups.items()}

    def _sums(self, source: Source, window: Window) -> _Sums:
        questions = self._questions(window)
        source.expect(*questions.values())
        results = {direction: source.query(question) for direction, question in questions.items()}
        labels = results[None]
        heard = coverage(source, self, window, BINS[labels.metadata["finest_bin"]])
        total = lines.by_name(labels.rows, None, window).get(None, {})
        measures: dict[_Key, lines.Row] = {("total", None, None): total | {"coverage": heard.total()}}
        for section, direction in SPLITS.values():
            sums, column = results[direction].rows, lines.dimension(section, direction)
            named = lines.by_name(sums, column, window)
            if direction is None:
                shares = heard.by_name(section)
                named = {name: row | {"coverage": shares.get(str(name), 0)} for name, row in named.items()}
            elif section == "site":
                tiers = sums[lines.dimension("tier", direction)].to_pylist()
                for name, tier in zip(sums[column].to_pylist(), tiers, strict=True):
                    named[name]["tier"] = tier
            measures |= {(section, direction, name): row for name, row in named.items()}
        return _Sums(measures, heard, labels.metadata)

    def _steps(self, source: Source, window: Window, step: Bin, heard: Coverage) -> Iterator[lines.Row]:
        section, direction = SPLITS[self.split]
        column, bin = lines.dimension(section, direction), BINS.get(step.name, MONTH)
        sums = source.query(self.convert_to(Transfers, by=(column,), bin=bin.name).within(window)).rows
        if sums.num_rows > _MAX_LINES:
            raise QueryError(f"split: more than {_MAX_LINES:,} lines. Use a wider step or a shorter period.")
        totals, shares = {row["start"]: row for row in lines.by_step(sums, None, window, step)}, heard.by_step(step)
        for cut in step.cut(window):
            keys = {"section": "total", "step": step.noun, "start": cut.start, "end": cut.end}
            yield keys | totals.get(cut.start, {}) | {"coverage": shares.get(step.floor(cut.start))}
        for row in sorted(lines.by_step(sums, column, window, step), key=lambda row: (row["name"], row["start"])):
            yield row | {"section": section, "direction": direction}


def _reached(source: Source, finest: Bin) -> datetime:
    """How far the present period has got. A day's aggregated row comes only once that day is over."""
    now = clock.now()
    newest = source.query(Extent()).records()[0]["end"] or now
    return finest.ceil(now) if newest > finest.floor(now) else finest.floor(now)


def _compared(current: dict[_Key, Row], previous: dict[_Key, Row]) -> Iterator[Row]:
    """A name that has only one of the periods still has its line."""
    sections = ["total", *dict.fromkeys(section for section, _ in SPLITS.values())]
    keys = sorted({*current, *previous}, key=lambda key: (sections.index(key[0]), key[2] or "", key[1] or ""))
    feeds = [key for key in keys if key[0] == "technology" and any(_is_major(key, of) for of in (current, previous))]
    all_alike = all(_are_alike(key, current, previous) for key in [("total", None, None), *feeds])
    for key in keys:
        section, direction, name = key
        now, before = current.get(key, {}), previous.get(key, {})
        # A place has no coverage of its own, and a VO's can hide that one of its feeds was silent.
        is_alike = _are_alike(key, current, previous) and (all_alike or section in ("technology", "instance"))
        labels = {"section": section, "direction": direction, "name": name, "tier": before.get("tier")}
        yield labels | lines.compared(now, before, is_alike)


def _is_major(key: _Key, measures: dict[_Key, Row]) -> bool:
    return key in measures and float(measures[key]["bytes"]) >= _MINOR * float(measures["total", None, None]["bytes"])


def _are_alike(key: _Key, *periods: dict[_Key, Row]) -> bool:
    less, more = sorted(measures.get(key, {}).get("coverage") or 0 for measures in periods)
    return bool(less >= _ALIKE * more)
