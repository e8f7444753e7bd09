"""The `report` resource. It is computed from results of `transfers`, so the two always agree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from ..core import clock
from ..core.clock import BINS, DAY, EPOCH, HOUR, INSTANT, MONTH, Bin, Window
from ..core.errors import QueryError
from ..query.result import Result
from ..query.session import Session
from ..store import db
from ..transfers.read.extent import Extent
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers, with_rates
from ..transfers.schema import COUNTS, SUMS
from .periods import Period

Line = dict[str, Any]
ENDS = {"inbound": "dst", "outbound": "src"}
PLACES = {"tier": "{}_tier", "country": "{}_country", "site": "{}"}
MEASURES = (*SUMS, "efficiency", "throughput")
COMPARED = ("succeeded", "failed", "bytes", "efficiency", "throughput", "coverage")


class ReportLine(BaseModel):
    """Measures are null where there is no data."""

    PUBLIC: ClassVar = ("section", "name", "tier", "step")

    section: str = Field(description="total, vo, technology, instance, tier, country or site.")
    name: str | None
    direction: Literal["inbound", "outbound"] | None = Field(description="For a tier, a country or a site.")
    tier: str | None = Field(description="A site's tier.")
    step: str | None = Field(description="Null in a line for the whole period.")
    start: datetime
    end: datetime
    succeeded: int | None
    failed: int | None
    aborted: int | None
    unrated: int | None
    bytes: int | None
    efficiency: float | None = Field(description="The success rate of attempts, from 0 to 1.")
    throughput: float | None = Field(description="Bytes a second.")
    coverage: float | None = Field(description="The share of its hours, or days, that had data. Null for places.")
    previous_succeeded: int | None
    previous_failed: int | None
    previous_bytes: int | None
    previous_efficiency: float | None
    previous_throughput: float | None
    previous_coverage: float | None
    efficiency_change: float | None = Field(description="A difference: 0.01 is one point.")
    bytes_change: float | None = Field(description="A ratio less one. Null where the periods' coverage differs.")
    throughput_change: float | None = Field(description="Likewise.")


def _type(name: str) -> pa.DataType:
    measure = name.removeprefix("previous_")
    if measure in SUMS:
        return pa.decimal128(38, 0) if measure == "bytes" else pa.int64()
    if name in ("start", "end"):
        return pa.timestamp("us")
    return pa.string() if name in ("section", "name", "direction", "tier", "step") else pa.float64()


SCHEMA = pa.schema({name: _type(name) for name in ReportLine.model_fields})


def dimension(section: str, direction: str | None) -> str:
    """Returns the dimension of `transfers` that a section groups by."""
    return PLACES[section].format(ENDS[direction]) if direction else section


def _sum_by(sums: pa.Table, keys: Sequence[str]) -> pa.Table:
    added = sums.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in SUMS])
    return added.rename_columns([name.removesuffix("_sum") for name in added.column_names])


def by_name(sums: pa.Table, column: str | None, window: Window) -> dict[str | None, Line]:
    """Returns the measures of each value of a column or, with no column, of all rows."""
    if not sums.num_rows:
        return {}
    rows = with_rates(_sum_by(sums, [column] if column else []), window.seconds_until(clock.now()))
    return {row[column] if column else None: {name: row[name] for name in MEASURES} for row in rows.to_pylist()}


def by_step(sums: pa.Table, column: str | None, window: Window, step: Bin) -> Iterator[Line]:
    """Yields the measures of each step, clipped to the window. The bins of `sums` must fit into the steps."""
    now, cuts = clock.now(), list(step.cut(window))
    places = {step.floor(cut.start): place for place, cut in enumerate(cuts)}
    times = sums["time"].unique()
    numbers = pa.array([places[step.floor(db.aware(time))] for time in times.to_pylist()], pa.int64())
    numbered = sums.append_column("cut", numbers.take(pc.index_in(sums["time"], times)))
    added = _sum_by(numbered, ["cut", *filter(None, [column])])
    seconds = pa.array([cut.seconds_until(now) for cut in cuts], pa.float64()).take(added["cut"])
    for row in with_rates(added, seconds).to_pylist():
        cut = cuts[row["cut"]]
        keys = {"name": row[column] if column else None, "step": step.noun, "start": cut.start, "end": cut.end}
        yield keys | {name: row[name] for name in MEASURES}


def compare(current: Line, previous: Line, is_like_for_like: bool) -> Line:
    """Returns a line with the earlier measures, and the changes. Volumes are compared only like for like."""
    line = current | {f"previous_{name}": previous.get(name) for name in COMPARED}
    if None not in (current.get("efficiency"), previous.get("efficiency")):
        line["efficiency_change"] = current["efficiency"] - previous["efficiency"]
    for name in ("bytes", "throughput") if is_like_for_like else ():
        if current.get(name) is not None and previous.get(name):
            line[f"{name}_change"] = float(current[name]) / float(previous[name]) - 1
    return line


def attempts(line: Line, prefix: str = "") -> int:
    return int((line[f"{prefix}succeeded"] or 0) + (line[f"{prefix}failed"] or 0))


FEED = ("technology", "instance", "vo")
_LONGEST_BY_HOUR = timedelta(days=400)


@dataclass(frozen=True)
class FeedCoverage:
    """The hours, or days, in which each feed delivered data."""

    bin: Bin
    window: Window  # the part of the period from which data could have come by now
    bins: pa.Table  # `time` and the labels, of each bin with data

    def total(self) -> float | None:
        """Returns the share of the time in which there was data from any feed."""
        if self.window.start >= self.window.end:
            return None
        return self._time_covered("NULL").get(None, timedelta()) / self.window.length

    def by_step(self, step: Bin) -> dict[datetime, float]:
        covered = self._time_covered(step.floor_sql("time"))
        cuts = {step.floor(cut.start): cut for cut in step.cut(self.window)}
        return {start: covered.get(start, timedelta()) / cut.length for start, cut in cuts.items()}

    def by_name(self, label: str) -> dict[str, float]:
        return {name: covered / self.window.length for name, covered in self._time_covered(label).items()}

    def _time_covered(self, key_sql: str) -> dict[Any, timedelta]:
        # Whole microseconds: a sum of fractions would depend on the order of the rows.
        sql = f"""
            SELECT key, sum(date_diff('microsecond', since, until))
            FROM (
                SELECT DISTINCT {key_sql} AS key,
                       greatest(time, $start) AS since, least(time + {self.bin.interval_sql}, $end) AS until
                FROM bins)
            WHERE since < until GROUP BY ALL"""
        rows = db.rows(sql, bins=self.bins, start=self.window.start, end=self.window.end)
        return {key: timedelta(microseconds=length) for key, length in rows}


def _read_coverage(session: Session, transfer_filter: TransferFilter, window: Window, finest: Bin) -> FeedCoverage:
    """Finds the bins with data. It ignores filters on places, since a quiet link is not a silent feed."""
    bin = HOUR if finest <= HOUR and window.length <= _LONGEST_BY_HOUR else DAY
    feeds = Transfers(by=FEED, bin=bin.name, **{name: getattr(transfer_filter, name) for name in FEED})
    # A transfer that merely ran through an hour does not show that its feed was working then.
    # An aggregated row, which is never active, speaks for all of its period.
    sql = f"SELECT time, {', '.join(FEED)} FROM sums WHERE {' + '.join(COUNTS)} > 0 OR active = 0"
    covered = db.table(sql, sums=session.query(feeds.within(window)).rows)
    # The bin that is still filling counts only once it has data.
    now = clock.now()
    filling = bin.floor(now)
    has_begun = filling.replace(tzinfo=None) in covered["time"].unique().to_pylist()
    return FeedCoverage(bin, Window(window.start, min(window.end, now if has_begun else filling)), covered)


SPLITS = {
    "vo": ("vo", None),
    "technology": ("technology", None),
    "instance": ("instance", None),
    **{f"{section}-{direction}": (section, direction) for section in PLACES for direction in ENDS},
}
_MAX_LINES = 200_000  # some seconds of work in Python
# Volumes are compared while one period's coverage is at least this share of the other's.
_MIN_COVERAGE_RATIO = 0.9
# A feed with less than this share of the volume cannot spoil the comparison.
_MIN_VOLUME_SHARE = 0.05

_Key = tuple[str, str | None, str | None]  # section, direction, name


@dataclass(frozen=True)
class _PeriodSums:
    """One period's measures, coverage and metadata."""

    measures: dict[_Key, Line]
    coverage: FeedCoverage
    metadata: dict[str, object]


class Report(TransferFilter):
    """A period against the one before, by VO, technology, instance, tier, country, site and step.

    With no window it is the last whole month. An unfinished period is set against as much of the one before.
    """

    resource = "report"
    Row = ReportLine

    step: Literal["hour", "day", "week", "month", "quarter", "year"] | None = Field(
        None, description="One that is finer than the data, or makes over 400 steps, gives way to the default."
    )
    split: Literal[tuple(SPLITS)] = Field("vo", description="What is given step by step, beside the total.")  # type: ignore[valid-type]

    def default_window(self, session: Session) -> Window:
        """Returns last month, unless the data ends before it or begins after it."""
        [extent] = session.query(Extent()).records()
        month = Period.around(clock.now(), MONTH).shifted(-1).window
        if extent["end"] is None or month.overlaps(Window(extent["start"], extent["end"])):
            return month
        return Period.around(extent["end"] - INSTANT, MONTH).window

    def execute(self, session: Session) -> Result:
        period = Period(self.window(session))
        current = self._sums(session, period.window)
        finest = BINS[str(current.metadata["finest_bin"])]
        reached = _reached(session, finest)
        before, step = period.comparable(reached), period.step(finest, self.step)
        previous = self._sums(session, before).measures if EPOCH <= before.start < before.end else {}
        whole: Line = {"start": period.window.start, "end": period.window.end}
        # Throughput is averaged up to the present, so it reads low while today's aggregated row is still to come.
        if period.window.seconds_until(reached) < 0.99 * period.window.seconds_until(clock.now()):
            whole["throughput_change"] = None
        rows = [line | whole for line in _compare_periods(current.measures, previous)]
        rows += self._steps(session, period.window, step, current.coverage)
        metadata = current.metadata | {
            "period": period.name,
            "previous_from": clock.iso(before.start),
            "previous_to": clock.iso(before.end),
            "step": step.noun,
            "coverage_by": current.coverage.bin.noun,
        }
        return Result(period.window, pa.Table.from_pylist(rows, SCHEMA), metadata)

    def _queries(self, window: Window) -> dict[str | None, Transfers]:
        groups: dict[str | None, tuple[str, ...]] = {None: FEED}
        groups |= {direction: tuple(dimension(place, direction) for place in PLACES) for direction in ENDS}
        return {direction: self.convert_to(Transfers, by=by).within(window) for direction, by in groups.items()}

    def _sums(self, session: Session, window: Window) -> _PeriodSums:
        queries = self._queries(window)
        results = dict(zip(queries, session.query_many(queries.values()), strict=True))
        labels = results[None]
        coverage = _read_coverage(session, self, window, BINS[labels.metadata["finest_bin"]])
        total = by_name(labels.rows, None, window).get(None, {})
        measures: dict[_Key, Line] = {("total", None, None): total | {"coverage": coverage.total()}}
        for section, direction in SPLITS.values():
            sums, column = results[direction].rows, dimension(section, direction)
            named = by_name(sums, column, window)
            if direction is None:
                shares = coverage.by_name(section)
                named = {name: row | {"coverage": shares.get(str(name), 0)} for name, row in named.items()}
            elif section == "site":
                tiers = sums[dimension("tier", direction)].to_pylist()
                for name, tier in zip(sums[column].to_pylist(), tiers, strict=True):
                    named[name]["tier"] = tier
            measures |= {(section, direction, name): row for name, row in named.items()}
        return _PeriodSums(measures, coverage, labels.metadata)

    def _steps(self, session: Session, window: Window, step: Bin, coverage: FeedCoverage) -> Iterator[Line]:
        section, direction = SPLITS[self.split]
        column, bin = dimension(section, direction), BINS.get(step.name, MONTH)
        sums = session.query(self.convert_to(Transfers, by=(column,), bin=bin.name).within(window)).rows
        if sums.num_rows > _MAX_LINES:
            raise QueryError(f"split: more than {_MAX_LINES:,} lines. Use a wider step or a shorter period.")
        totals, shares = {row["start"]: row for row in by_step(sums, None, window, step)}, coverage.by_step(step)
        for cut in step.cut(window):
            keys = {"section": "total", "step": step.noun, "start": cut.start, "end": cut.end}
            yield keys | totals.get(cut.start, {}) | {"coverage": shares.get(step.floor(cut.start))}
        for row in sorted(by_step(sums, column, window, step), key=lambda row: (row["name"], row["start"])):
            yield row | {"section": section, "direction": direction}


def _reached(session: Session, finest: Bin) -> datetime:
    """Returns how far the data has got. A day's aggregated row comes only once that day is over."""
    now = clock.now()
    newest = session.query(Extent()).records()[0]["end"] or now
    return finest.ceil(now) if newest > finest.floor(now) else finest.floor(now)


def _compare_periods(current: dict[_Key, Line], previous: dict[_Key, Line]) -> Iterator[Line]:
    """Yields a line for each name that either period has."""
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
        yield labels | compare(now, before, is_alike)


def _is_major(key: _Key, measures: dict[_Key, Line]) -> bool:
    return key in measures and float(measures[key]["bytes"]) >= _MIN_VOLUME_SHARE * float(
        measures["total", None, None]["bytes"]
    )


def _are_alike(key: _Key, *periods: dict[_Key, Line]) -> bool:
    less, more = sorted(measures.get(key, {}).get("coverage") or 0 for measures in periods)
    return bool(less >= _MIN_COVERAGE_RATIO * more)
