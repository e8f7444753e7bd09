"""Reading what the detector needs from a store or a federation, and keeping it in memory for the next commit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ..core.clock import BINS, TEN_MINUTES, Bin, BinName, Window
from ..core.sql import Sql, quote
from ..query.result import Result
from ..rollup.fields import scan
from ..store import db
from ..store.columns import Columns, DictionaryColumn, groups
from ..store.reader import Reader, ResultCache
from ..transfers import coverage
from ..transfers.error_classes import SOURCE, USER, causes_of
from ..transfers.error_patterns import NO_MESSAGE
from ..transfers.read import error_sums, sums
from ..transfers.read.filter import TransferFilter
from ..transfers.schema import COUNTS, IMPORTED, RAW, RECORD
from .cells import DIMENSIONS, ENDS, Cells, Scale, Suspect, Vocabulary
from .detector import SliceSums

# Whose trouble a failure may be.
OF_GRID, OF_USER, OF_FILE = range(3)
MIN_TRIES = 5  # failures of one file in an hour; FTS's own retries seldom make more than four
FEW_FILES = 50  # retried in an hour, for each that the site serves
MAX_LINKS_OF_JOB = 3  # an id that covers more links in an hour is not that of one job
# Without job ids, attempts with the same link, VO, activity and bin are taken to be correlated this much.
CORRELATION = 0.4
# An aggregated row of n attempts counts as n pieces while it is small, and as 5 sqrt(n) once it is large.
ROW_PIECES = 25
# A step is judged with about this many records of recent steps and as many of the past, and one read takes as many.
MAX_RECORDS = 1_000_000
RECORDS_A_ROW = 5  # what an aggregated row costs to examine: a grid's records make a cell for every five or so
_READ_STEPS = 24 * 14  # the most that one read covers, however little traffic they have

_LABELS = (*DIMENSIONS, "technology")
_ROW_LABELS = tuple(name for name in _LABELS if not name.endswith("_endpoint"))  # those are a row's sites again
_FLOW = ("src", "dst", "vo", "activity")  # a job keeps to one
_SPEED = ("timed", "log_rate", "log_size")
_OF_RECORDS = ("good", "bad", "good_records", "bad_records", "retried", "files", "named")
FILE_CAUSES = ("missing file", "file unavailable", "checksum")
_PULSES = (("src", "vo"), ("dst", "vo"), ("instance", "technology"))
# A host or address outside any URL. It is shown in public, so it must not be a file's name, which can name a person.
_DOMAIN = r"(?:[a-z0-9-]+\.){2,}(?:[a-z]{2}|com|org|net|edu|gov|int|mil|info|cloud|example|local)"
_HOST = rf"(?:^|[\s(\[@'\"=])({_DOMAIN}|\d{{1,3}}(?:\.\d{{1,3}}){{3}})(?:$|[\s:,;)\]'\"]|\.\s|\.$)"
_FILE_NAME = r"^(user|group)\.|\.(gz|xz|py|sh|db|so|md)$"


class TrafficRow(BaseModel):
    time: datetime


class Traffic(TransferFilter):
    """The detector's input at one resolution. Rows are not merged, since the detector sums them."""

    resource = "incident_traffic"
    Row = TrafficRow
    is_internal = True
    counts_rows: ClassVar[bool] = True
    PUBLIC = (*_LABELS, "pattern", "host")

    # `volume` has the number of records by bin, `pulse` attempts by a few labels, and `cells` everything.
    part: Literal["volume", "pulse", "cells"] = "cells"
    resolution: BinName = "10m"  # of the aggregated rows to read. Records go with those of 10 minutes.
    bin: BinName = "10m"

    def read(self, reader: Reader, window: Window) -> Result:
        reader, bin = Reader(reader.snapshot, ResultCache(0)), BINS[self.bin]  # `History` keeps what is worth keeping
        tables = [self._read_records(reader, window, bin)] if BINS[self.resolution] is TEN_MINUTES else [[]]
        tables.append(self._read_rows(reader, window, bin))
        empty = pa.table({"time": pa.array([], pa.timestamp("us"))})
        coded = [Columns.of(table).table(coded=True) for table in tables[1] if table.num_rows]
        return Result(window, pa.concat_tables([empty, *tables[0], *coded], promote_options="permissive"))

    def merge(self, partials: Result) -> Result:
        return partials

    def _read_records(self, reader: Reader, window: Window, bin: Bin) -> list[pa.Table]:
        if self.part != "cells":
            frames = []
            for by in _PULSES if self.part == "pulse" else [()]:
                rows = sums.read(reader, self, window, by, bin, [RAW], COUNTS)
                attempts = np.sum([rows[name].astype(np.int64) for name in COUNTS], axis=0)
                frames.append(Columns({name: rows[name] for name in ("time", *by)}, attempts=attempts))
            return [rows.rows(np.flatnonzero(rows["attempts"])).table(coded=True) for rows in frames]
        good = sums.read(reader, self, window, _LABELS, bin, [RAW], ("succeeded", *_SPEED))
        bad = Columns(error_sums.counts(reader, self, window, bin, _LABELS, [RAW]))
        bad["failed"] = bad.pop("count")
        tables = [good.rows(np.flatnonzero(good["succeeded"])).table(coded=True), bad.table(coded=True)]
        paths = reader.snapshot.paths(RAW, window) if bin is TEN_MINUTES and (good.size or bad.size) else []
        return [*tables, Columns.of(self._weigh_records(reader, window, paths)).table(coded=True)] if paths else tables

    def _weigh_records(self, reader: Reader, window: Window, paths: list[str]) -> pa.Table:
        """Reads what only records can tell: how many jobs and files there were, and which hosts the errors name."""
        ended = Sql(
            f"""SELECT *, {TEN_MINUTES.floor_sql('"end"')} AS time, date_trunc('hour', "end") AS hour
                FROM ($records) WHERE "end" >= $start AND "end" < $end""",
            records=scan(RECORD, paths),
            start=window.start,
            end=window.end,
        )
        flow = ", ".join(("time", *_FLOW))
        sql = f"""
            WITH records AS NOT MATERIALIZED ($records),
            job_parts AS (
                SELECT hour, {flow}, job_id, sum(succeeded)::DOUBLE AS succeeded, sum(failed)::DOUBLE AS failed
                FROM records WHERE job_id IS NOT NULL AND succeeded + failed > 0 GROUP BY ALL
            ),
            jobs AS (
                SELECT hour, job_id,
                       if(count(DISTINCT hash(src, dst)) > {MAX_LINKS_OF_JOB}, 1, sum(succeeded + failed)) AS size
                FROM job_parts GROUP BY ALL
            ),
            failures AS (
                SELECT hour, {flow}, src_endpoint, dst_endpoint,
                       regexp_extract(error, {quote(_HOST)}, 1) AS host,
                       regexp_replace(src_url, '^[^/]*//[^/]*', '') AS file
                FROM records WHERE failed > 0
            ),
            tried AS (
                SELECT *, if(file IS NULL, 1, count(*) OVER (PARTITION BY hour, src, file)) AS tries FROM failures
            ),
            retried AS (
                SELECT hour, src, count(DISTINCT file) AS files FROM tried WHERE tries >= {MIN_TRIES} GROUP BY ALL
            )
            SELECT {flow}, sum(succeeded / size) AS good, sum(failed / size) AS bad,
                   sum(succeeded) AS good_records, sum(failed) AS bad_records
            FROM job_parts JOIN jobs USING (hour, job_id) GROUP BY ALL
            UNION ALL BY NAME
            SELECT {flow}, count(*)::DOUBLE AS named,
                   CASE WHEN host NOT IN ('', src_endpoint, dst_endpoint)
                         AND NOT regexp_matches(host, {quote(_FILE_NAME)}) THEN host END AS host,
                   sum(1 / tries) AS distinct_files, count_if(tries >= {MIN_TRIES})::DOUBLE AS retried,
                   max(files)::DOUBLE AS files
            FROM tried LEFT JOIN retried USING (hour, src) GROUP BY ALL"""
        return db.table(sql, records=self.select(reader.snapshot, ended, with_sites=True))

    def _read_rows(self, reader: Reader, window: Window, bin: Bin) -> list[pa.Table]:
        """Reads aggregated rows. One counts in the bin that holds its last instant."""
        time, resolution = bin.floor_sql('("end" - INTERVAL 1 MILLISECOND)'), BINS[self.resolution]
        if self.part == "volume":
            sql = f"""SELECT {time} AS time, count(*) * {RECORDS_A_ROW} AS attempts FROM {db.parquet("paths")}
                      WHERE "end" > $start AND "end" <= $end GROUP BY ALL"""
            paths = reader.snapshot.paths(coverage.table(resolution), window)
            return [db.table(sql, paths=paths, start=window.start, end=window.end)] if paths else []
        if not (rows := coverage.counted_rows(reader.snapshot, resolution, window)):
            return []
        rows = Sql(
            f'SELECT {time} AS time, * FROM ($rows) WHERE "end" > $start AND "end" <= $end',
            rows=self.select(reader.snapshot, rows, "start", IMPORTED, with_sites=True),
            start=window.start,
            end=window.end,
        )
        if self.part == "pulse":
            sets = ", ".join(f"(time, {', '.join(by)})" for by in _PULSES)
            sql = f"""SELECT time, src, dst, vo, instance, technology, sum({" + ".join(COUNTS)})::DOUBLE AS attempts
                      FROM ($rows) GROUP BY GROUPING SETS ({sets})"""
            return [db.table(sql, rows=rows)]
        keys = ", ".join(("time", *_ROW_LABELS))
        sql = f"""
            WITH sums AS (
                SELECT {keys}, sum(succeeded)::DOUBLE AS good, sum(failed)::DOUBLE AS bad,
                       1 / sqrt(1 + (good + bad) / {ROW_PIECES}) AS weight
                FROM ($rows) GROUP BY {keys}
            )
            SELECT {keys}, weight, good AS succeeded FROM sums WHERE good > 0
            UNION ALL BY NAME SELECT {keys}, weight, bad AS failed, $pattern AS pattern FROM sums WHERE bad > 0"""
        return [db.table(sql, rows=rows, pattern=NO_MESSAGE)]


Read = Callable[[Traffic, Window], Result]


@dataclass
class Interval:
    """The traffic of one step, or of one period of the past."""

    start: int
    end: int
    cells: Cells
    notes: Cells  # what the records add about its failures: `host` and `named`
    is_pooled: bool = False  # its rows all have the time of its start
    links: Cells | None = None  # the speeds of its links, once they have been needed
    views: dict[str, Cells] = field(default_factory=dict)  # for each kind of trouble
    wholes: dict[str, SliceSums] = field(default_factory=dict)  # the same, with their sums
    parts: dict[str, tuple[Any, SliceSums]] = field(default_factory=dict)  # the same, less the traffic that is listed


class History:
    """The traffic of one resolution around the step that is being judged. It is for one thread at a time."""

    def __init__(self, scale: Scale) -> None:
        self.scale, self.vocabulary = scale, Vocabulary()
        self.series: dict[Suspect, int] = {}  # the rows of `count_attempts`
        self._read: Read
        self._find_series = cache(self._list_series)
        self._volumes: dict[int, float] = {}  # the records of each step that has any
        self._intervals: dict[tuple[int, int], Interval] = {}
        self._pulses: dict[int, np.ndarray] = {}

    def open(self, read: Read, changed: tuple[int, int], start: int, end: int) -> list[int]:
        """Forgets what has changed, and returns the steps from `start` that have traffic."""
        self._read, step = read, self.scale.step
        low, high = changed
        self._intervals = {span: own for span, own in self._intervals.items() if span[1] <= low or span[0] >= high}
        self._pulses = {first: own for first, own in self._pulses.items() if first + step <= low or first >= high}
        bin = BINS["1h"] if self.scale.bin is TEN_MINUTES else self.scale.bin
        rows = self._fetch("volume", max(start - self.scale.memory, 0), end, bin)
        steps, place = np.unique(self._number_bins(rows) // step * step, return_inverse=True)
        volumes = zip(steps.tolist(), np.bincount(place, _numbers(rows, "attempts")).tolist(), strict=True)
        self._volumes = {first: attempts for first, attempts in volumes if attempts}
        return [first for first in self._volumes if first >= start]

    def list_intervals(self, step: int) -> tuple[list[Interval], list[Interval]]:
        """Returns the past and the recent steps, of which this one is the last. A busy grid has fewer of each."""
        scale = self.scale
        steps = range(step - scale.step, step - scale.step * (scale.recent_steps + 1), -scale.step)
        recent = [(step, step + scale.step), *self._take(steps, scale.step, scale.recent_steps // 4)]
        edge = recent[-1][0] // scale.period * scale.period
        periods = range(edge - scale.period, edge - scale.period * (scale.periods + 1), -scale.period)
        past = [
            span for span in self._take(periods, scale.period, scale.periods // 7) if span[0] >= step - scale.memory
        ]
        self._intervals = {
            span: own for span, own in self._intervals.items() if span[0] > step or span in past + recent
        }
        self._pulses = {
            first: own for first, own in self._pulses.items() if first >= step - scale.memory - scale.period
        }
        return [self._load(*span) for span in reversed(past)], [self._load(*span) for span in reversed(recent)]

    def count_attempts(self, step: int) -> tuple[int, np.ndarray]:
        """Returns a first bin, and from then the attempts of each series in each bin, up to the step's last traffic."""
        width = self.scale.step
        steps = [first for first in range(step - self.scale.memory, step + 1, width) if first in self._volumes]
        for first in steps:
            if first not in self._pulses:
                self._load_pulses(self._plan_read(first, self._pulses.__contains__))
        counts = np.zeros((len(self.series), step + width - steps[0]), np.float32)
        for first in steps:
            pulses = self._pulses[first]
            counts[: len(pulses), first - steps[0] :][:, :width] = pulses
        unused = int(np.flip(self._pulses[step].any(0)).argmax())
        # The bins before all traffic are no gap in it: the data only began partway through a step.
        early = min(int(counts.any(0).argmax()), step - steps[0])
        return steps[0] + early, counts[:, early : counts.shape[1] - unused]

    def _take(self, starts: Iterable[int], width: int, least: int) -> list[tuple[int, int]]:
        """Returns the spans with traffic, until `least` are taken and the budget is spent."""
        budget = float(MAX_RECORDS)
        spans: list[tuple[int, int]] = []
        for start in starts:
            attempts = sum(self._volumes.get(first, 0) for first in range(start, start + width, self.scale.step))
            budget -= attempts
            if budget < 0 and len(spans) >= least:
                break
            if attempts:
                spans.append((start, start + width))
        return spans

    def _plan_read(self, start: int, is_loaded: Callable[[int], bool]) -> list[int]:
        """Chooses the steps to read with this one, since a read costs much the same for one as for hundreds."""
        steps: list[int] = []
        budget = float(MAX_RECORDS)
        for first in range(start, start + self.scale.step * _READ_STEPS, self.scale.step):
            if is_loaded(first) or budget < 0:
                break
            if first in self._volumes:
                steps.append(first)
                budget -= self._volumes[first]
        return steps

    def _fetch(self, part: str, start: int, end: int, bin: Bin | None = None) -> pa.Table:
        query = Traffic.parse(
            [("part", part), ("resolution", self.scale.bin.name), ("bin", (bin or self.scale.bin).name)]
        )
        return self._read(query, self.scale.to_window(start, end)).rows

    def _number_bins(self, rows: pa.Table) -> np.ndarray:
        return np.asarray(rows["time"].to_numpy().astype(f"M8[{self.scale.unit}]").astype(np.int64))

    def _encode(self, rows: pa.Table, name: str) -> np.ndarray:
        if name not in rows.column_names:
            return np.zeros(rows.num_rows, np.int32)
        return self.vocabulary.encode(name, DictionaryColumn.of(rows[name]))

    def _load(self, start: int, end: int) -> Interval:
        width = self.scale.step
        if (start, end) not in self._intervals and end - start > width:
            cells, notes = self._to_cells(self._fetch("cells", start, end, BINS["1d"]), is_pooled=True)
            self._intervals[start, end] = Interval(start, end, cells, notes, is_pooled=True)
        elif (start, end) not in self._intervals:
            steps = self._plan_read(start, lambda first: (first, first + width) in self._intervals)
            cells, notes = self._to_cells(self._fetch("cells", start, steps[-1] + width))
            for first in steps:
                span = first, first + width
                self._intervals[span] = Interval(*span, cells.during(*span), notes.during(*span))
        return self._intervals[start, end]

    def _to_cells(self, rows: pa.Table, is_pooled: bool = False) -> tuple[Cells, Cells]:
        """Codes the labels, and gives each row its pieces of evidence and the owner of its failures."""
        columns = {name: self._encode(rows, name) for name in (*_LABELS, "pattern", "host")}
        numbers = ("succeeded", "failed", "weight", "distinct_files", *_SPEED, *_OF_RECORDS)
        columns |= {name: _numbers(rows, name) for name in numbers} | {"time": self._number_bins(rows)}
        every = Cells(self.vocabulary, rows.num_rows, columns.__getitem__)
        used = np.unique(columns["pattern"])
        causes = causes_of([self.vocabulary.values("pattern")[code] for code in used[used > 0]])
        for name in ("cause", "side"):
            codes = np.zeros(len(self.vocabulary.values("pattern")), np.int32)
            codes[used[used > 0]] = [self.vocabulary.code(name, value) for value in causes[name].to_pylist()]
            columns[name] = codes[columns["pattern"]]
        every = every.replace(**_weigh(every, self.scale.step, is_pooled))
        return every.where(columns["succeeded"] + columns["failed"] > 0), every.where(columns["host"] > 0)

    def _load_pulses(self, steps: Sequence[int]) -> None:
        rows, width = self._fetch("pulse", steps[0], steps[-1] + self.scale.step), self.scale.step
        if not rows.num_rows:  # Finer data accounts for all of these rows.
            self._pulses |= dict.fromkeys(steps, np.zeros((0, width), np.float32))
            return
        names = ("src", "dst", "vo", "instance", "technology")
        labels = {name: DictionaryColumn.of(rows[name]) for name in names}
        kind, examples = groups([(column.codes, len(column.values)) for column in labels.values()])
        times = self._number_bins(rows) - steps[0]
        bins = steps[-1] + width - steps[0]
        by_kind = np.bincount(kind * bins + times, _numbers(rows, "attempts"), len(examples) * bins).reshape(-1, bins)
        members = [
            (self.series.setdefault(suspect, len(self.series)), number)
            for number, row in enumerate(examples)
            for suspect in self._find_series(**{name: own.values[own.codes[row]] for name, own in labels.items()})
        ]
        counts = np.zeros((len(self.series), bins), np.float32)
        for series, number in members:
            counts[series] += by_kind[number]
        self._pulses |= {first: counts[:, first - steps[0] :][:, :width] for first in steps}

    def _list_series(self, **labels: str | None) -> list[Suspect]:
        """Lists the series that a row of `pulse` counts towards."""
        spell = self.vocabulary
        known = {name: spell.values(name)[code] for name, value in labels.items() if (code := spell.code(name, value))}
        if labels["technology"]:
            return [Suspect(), *(Suspect.of([term]) for term in known.items())]
        vo = [("vo", known["vo"])] if "vo" in known else []
        sites = [Suspect.of([(end, known[end])]) for end in ENDS if end in known]
        sites += [site.add(*term) for site in sites for term in vo]
        whole = [Suspect.of(vo)] if vo and labels["src"] else []
        return [*whole, *sites, *(site.in_both_roles() for site in sites)]


def _numbers(rows: pa.Table, name: str) -> np.ndarray:
    if name not in rows.column_names:
        return np.zeros(rows.num_rows)
    return np.nan_to_num(rows[name].to_numpy().astype(float), copy=False)


def _weigh(cells: Cells, step: int, is_pooled: bool) -> dict[str, np.ndarray]:
    """Shares each flow's pieces of evidence among its rows, and says whose trouble each row's failures may be."""
    times = cells["time"] - cells["time"].min(initial=2**62)
    keys = [times, *(cells[name] for name in _FLOW)]
    flow, examples = groups([(codes, int(codes.max(initial=0)) + 1) for codes in keys])
    is_row = cells["weight"] > 0

    def add_up(column: np.ndarray) -> np.ndarray:
        return np.bincount(flow, column, len(examples))[flow]

    others = (add_up((cells["succeeded"] + cells["failed"]) * ~is_row) - 1).clip(min=0)
    guess = (1 + CORRELATION * others) ** (-0.5 if is_pooled else -1)  # A flow's day has many jobs, and its bin few.
    weights = {}
    for name in ("good", "bad"):
        records = add_up(cells[f"{name}_records"])
        weights[name] = np.where(records > 0, add_up(cells[name]) / records.clip(min=1), guess)
    failures = add_up(cells["named"])
    by_file = np.where(failures > 0, add_up(cells["distinct_files"]) / failures.clip(min=1), 1)
    weights["bad"] = np.minimum(weights["bad"], by_file)

    files = np.zeros(len(examples))
    np.maximum.at(files, flow, cells["files"])
    # If a site serves hardly any file, its trouble is not that of the few which happen to be retried.
    hours = times - (cells["time"] % step)
    site, sites = groups(
        [(hours + step, int(times.max(initial=0)) + step + 1), (keys[1], int(keys[1].max(initial=0)) + 1)]
    )
    is_serving = files[flow] <= FEW_FILES * (1 + np.bincount(site, cells["succeeded"], len(sites))[site])
    code = cells.vocabulary.code
    is_retried = 2 * add_up(cells["retried"]) > failures
    is_files = (cells["side"] == code("side", SOURCE)) & np.isin(
        cells["cause"], [code("cause", c) for c in FILE_CAUSES]
    )
    owner = np.select([cells["side"] == code("side", USER), is_files & is_retried & is_serving], [OF_USER, OF_FILE])
    return {
        "good": cells["succeeded"] * np.where(is_row, cells["weight"], weights["good"]),
        "bad": cells["failed"] * np.where(is_row, cells["weight"], weights["bad"]),
        "owner": owner,
        "files": files[flow],
    }
