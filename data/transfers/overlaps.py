"""Records that another feed reports too, and the times at which they are left out.

FTS reports EOS's third-party copies, and EOS's log has the closes that it also sends to GLED (see `echoes`). The
feeds may be in different stores of a federation, so this is a question of its own, asked first.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import product
from typing import Any, Self
from urllib.parse import quote, unquote

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core.clock import DAY, HOUR, Window, merged
from ..query.query import Query
from ..query.result import Result, noting
from ..query.session import Session
from ..store import db
from ..store.reader import Reader
from ..topology.sites import UNKNOWN
from . import echoes
from .schema import BY_LABEL, ENDS, IS_COPY, PERIODS, RAW, rollup

NOTE = "Third-party copies in EOS logs are left out on days when FTS reports the same VO, so that none counts twice."
ECHO_NOTE = "XRootD's closes at an EOS instance are left out while its own log reports them, so that none counts twice."
LABELS = ("technology", "instance", "activity", "vo")  # those that `condition` reads

_ALWAYS = Window(datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC))
_SCHEMA = pa.schema(
    [("feed", pa.string()), ("name", pa.string()), ("start", pa.timestamp("ms")), ("end", pa.timestamp("ms"))]
)
_RAW_DAYS = f"""
    WITH days AS (SELECT *, time AS start, time + INTERVAL 1 DAY AS "end" FROM {db.parquet("path")})
    SELECT if(technology = 'fts', 'fts', 'tpc') AS feed, vo AS name, start, "end"
    FROM days WHERE technology = 'fts' OR {IS_COPY}
    UNION SELECT technology, instance, start, "end" FROM days WHERE technology IN ('eos', 'xrootd')"""
_PERIOD_DAYS = f"""
    SELECT DISTINCT if(technology = 'fts', 'fts', 'tpc') AS feed, vo AS name, {DAY.floor_sql("start")} AS start,
           {DAY.floor_sql('"end" - INTERVAL 1 MILLISECOND')} + INTERVAL 1 DAY AS "end"
    FROM {db.parquet("path")} WHERE NOT left_out AND (technology = 'fts' OR has_copies)"""
_Days = dict[tuple[str, str], list[Window]]  # by feed and name
_TABLES = (rollup(RAW, BY_LABEL, DAY), PERIODS)
_ECHO = "xrootd/"  # a VO's name has no slash


@dataclass(frozen=True)
class Run:
    """Whole days on which one VO's copies are left out, or hours in which one instance's XRootD closes are."""

    days: Window
    vo: str = ""
    instance: str = ""
    spared: tuple[str, ...] = ()  # the instance's servers whose closes stay, since its log lacks them

    def __str__(self) -> str:
        echo = _ECHO + "/".join(quote(name, safe="") for name in (self.instance, *self.spared))
        return f"{self.days.iso()}/{echo if self.instance else self.vo}"

    def labels(self) -> dict[str, str]:
        """Those of the records that it leaves out."""
        if self.instance:
            return {"technology": "xrootd", "instance": self.instance}
        return {"technology": "eos", "activity": "tpc", "vo": self.vo}

    @classmethod
    def parse(cls, text: str) -> Self:
        start, end, name = text.split("/", 2)
        times = Window(*(datetime.fromisoformat(time).replace(tzinfo=UTC) for time in (start, end)))
        if not _ALWAYS.start <= times.start <= times.end <= _ALWAYS.end:
            raise ValueError("must run forwards, between the years 1970 and 2200")
        if name.startswith(_ECHO):
            instance, *spared = map(unquote, name.removeprefix(_ECHO).split("/"))
            return cls(HOUR.widen(times), instance=instance, spared=tuple(spared))
        return cls(DAY.widen(times), vo=name)


def condition(runs: Sequence[Run], time: str, values: dict[str, Any]) -> str:
    """SQL that is true of the rows that count. Adds what it binds to `values`."""
    cases = []
    for number, run in enumerate(runs):
        name = f"copies_{number}"
        values |= {f"{name}_{label}": value for label, value in run.labels().items()}
        values |= {f"{name}_start": run.days.start, f"{name}_end": run.days.end}
        labels = " AND ".join(f"{label} = ${name}_{label}" for label in run.labels())
        if run.spared:
            values[f"{name}_spared"] = run.spared
            labels += "".join(f" AND {end} NOT IN ${name}_spared" for end in ENDS)
        cases.append(f"{labels} AND {time} >= ${name}_start AND {time} < ${name}_end")
    return f"NOT ({' OR '.join(cases)})"


def left_out(session: Session, window: Window, filters: Mapping[str, Sequence[str]]) -> list[Run]:
    """The runs in which the window has records that would count twice under these filters."""
    technologies = set(filters.get("technology") or ("fts", "eos", "xrootd"))
    # A filter on activity either asks for `tpc` or shuts it out.
    has_copies = {"fts", "eos"} <= technologies and "activity" not in filters
    has_echoes = {"xrootd", "eos"} <= technologies
    if not (has_copies or has_echoes):
        return []
    days = _gathered(session.read(CopyDays(), _ALWAYS).records())
    runs = _copies(days, window, filters.get("vo", ())) if has_copies else []
    return runs + _echoes(session, days, window) if has_echoes else runs


def noted(result: Result, runs: Sequence[Run]) -> Result:
    return noting(result, (ECHO_NOTE if run.instance else NOTE for run in runs))


def _echoes(session: Session, days: _Days, window: Window) -> list[Run]:
    both = [
        (instance, logged.clip(sent).clip(window))
        for (feed, instance), runs in days.items()
        if feed == "eos"
        for logged, sent in product(runs, days.get(("xrootd", instance), ()))
    ]
    instances = sorted({instance for instance, run in both if run.start < run.end})
    found = echoes.hours(session, instances, window) if instances else ()
    return [Run(hours, instance=name, spared=tuple(servers)) for name, hours, servers in found]


def _copies(days: _Days, window: Window, vos: Sequence[str]) -> list[Run]:
    runs = []
    for (feed, vo), copied in days.items():
        if feed == "tpc" and (not vos or vo in vos):
            rivals = [run for key in days if key[0] == "fts" and _matches(key[1], vo) for run in days[key]]
            runs += [Run(run, vo) for run in _shared(copied, merged(sorted(rivals)), window)]
    return runs


def _matches(vo: str, other: str) -> bool:
    return vo == other or UNKNOWN in (vo, other)


def _shared(copied: list[Window], reported: list[Window], window: Window) -> list[Window]:
    """The days with both. Runs stretch over days with no copies, so that they seldom cut a month's rollup."""
    copied = [run.clip(DAY.widen(window)) for run in copied if run.overlaps(window)]
    silent = _between(reported)
    alone = [run.clip(gap) for run in copied for gap in silent if run.overlaps(gap)]
    return [run for run in _between(alone) if any(map(run.overlaps, copied))]


def _between(runs: list[Window]) -> list[Window]:
    starts, ends = [_ALWAYS.start, *(run.end for run in runs)], [*(run.start for run in runs), _ALWAYS.end]
    return [Window(start, end) for start, end in zip(starts, ends, strict=True) if start < end]


class FeedDays(BaseModel):
    feed: str = Field(description="`fts`, `tpc` (third-party copies in EOS logs), `eos` or `xrootd`.")
    name: str = Field(description="For the first two a VO, and for the others an instance.")
    start: datetime
    end: datetime


class CopyDays(Query):
    """The runs of UTC days with records of each feed that another may report too. The window is ignored."""

    resource = "copy_days"
    Row = FeedDays

    def read(self, reader: Reader, window: Window) -> Result:
        return Result(window, _stored(*(tuple(reader.snapshot.paths(table)) for table in _TABLES)))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=_table(_gathered(partials.records())))


@lru_cache(maxsize=8)
def _stored(days: tuple[str, ...], periods: tuple[str, ...]) -> pa.Table:
    """Every question about transfers asks this first, so each file is read only once."""
    files = [*((path, _RAW_DAYS) for path in days), *((path, _PERIOD_DAYS) for path in periods)]
    return _table(_gathered(row for file in files for row in _in_file(*file)))


@lru_cache(maxsize=512)
def _in_file(path: str, sql: str) -> list[dict[str, Any]]:
    return db.records(_table(_gathered(db.records(db.table(sql, path=path)))))


def _gathered(rows: Iterable[dict[str, Any]]) -> _Days:
    days: _Days = defaultdict(list)
    for row in rows:
        days[row["feed"], row["name"]].append(Window(row["start"], row["end"]))
    return {key: merged(sorted(days[key])) for key in sorted(days)}


def _table(days: _Days) -> pa.Table:
    rows = [
        {"feed": feed, "name": name, "start": run.start, "end": run.end}
        for (feed, name), runs in days.items()
        for run in runs
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)
