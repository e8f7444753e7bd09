"""The `downtime_sums` resource: the attempts that ended while either of their ends was declared down."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import product
from typing import Annotated, Any, get_args
from urllib.parse import parse_qsl, urlencode

import pyarrow as pa
from pydantic import AfterValidator, BaseModel, Field

from ..core.clock import DAY, HOUR, TEN_MINUTES, Bin, Window, merged
from ..core.parsing import parse_time
from ..core.sql import Sql
from ..query.result import Result
from ..query.session import Session
from ..rollup.fields import scan
from ..rollup.filters import fold_case
from ..rollup.planner import split_window
from ..store import Snapshot, db
from ..store.reader import Reader
from ..topology.downtimes import Downtimes, Failing, Service, find_excused_times
from ..topology.sites import UNKNOWN, topology
from ..transfers.endpoints import site_columns
from ..transfers.error_classes import USER, with_causes
from ..transfers.read.filter import TransferFilter
from ..transfers.schema import AGGREGATED_SUMS, ERROR_COUNTS, IMPORTED, RAW, RECORD_SUMS

# Each resolution that is read, and the next coarser one.
_COARSER = {TEN_MINUTES: HOUR, HOUR: DAY, DAY: None}
_MEDIA = ("disk", "tape", UNKNOWN)
_TABLES = (
    (RECORD_SUMS, RAW, "NULL::VARCHAR AS pattern, succeeded, failed"),
    (AGGREGATED_SUMS, IMPORTED, "NULL::VARCHAR AS pattern, succeeded, failed"),
    (ERROR_COUNTS, RAW, "pattern, 0 AS succeeded, count AS failed"),
)
_SCHEMA = pa.schema({"pattern": pa.string(), "succeeded": pa.int64(), "failed": pa.int64()})
_TIME = pa.timestamp("us")
_DOWN_SCHEMA = pa.schema({"endpoint": pa.string(), "media": pa.string(), "since": _TIME, "until": _TIME})
_SUMMED = """
    SELECT pattern, sum(succeeded)::BIGINT AS succeeded, sum(failed)::BIGINT AS failed
    FROM ($rows) GROUP BY pattern ORDER BY pattern"""

_Downtime = dict[str, Any]  # like a row of `Downtimes`


def _parse_outage(outage: str) -> _Downtime:
    parts = outage.split("/", 2)
    if len(parts) != 3:
        raise ValueError("must be written FROM/TO/SITE")
    site, _, details = parts[2].partition("?")
    scope = {"host": None, "service": "disk"} | dict(parse_qsl(details.lower()))
    if len(scope) > 2 or scope["service"] not in get_args(Service):
        raise ValueError(f"may end in ?host=NAME&service=KIND, where KIND is one of {', '.join(get_args(Service))}")
    window = TEN_MINUTES.widen(Window(parse_time(parts[0]), parse_time(parts[1])))
    return {"site": site, "start": window.start, "end": window.end, **scope}


def _format_outage(row: _Downtime, window: Window) -> str:
    scope = urlencode({"host": row["host"] or "", "service": row["service"]})
    return f"{Window(row['start'], row['end']).clip(window).iso()}/{row['site']}?{scope}"


def _check_outage(outage: str) -> str:
    _parse_outage(outage)
    return outage


class DowntimeSum(BaseModel):
    downtimes: int = Field(description="How many overlap the window, at any site. One may be of several hosts.")
    succeeded: int
    failed: int
    user_failed: int = Field(description="Those of the failed that were their user's own errors.")


class DowntimeSums(TransferFilter):
    """Attempts that ended during a declared downtime of either end's host and service, in one row.

    A downtime is widened to 10-minute boundaries. An aggregated row counts only if its whole hour or day is in one.
    """

    resource = "downtime_sums"
    Row = DowntimeSum
    is_internal = True
    counts_rows = True
    PUBLIC = ("outage", "pattern")

    outage: Annotated[
        tuple[Annotated[str, AfterValidator(_check_outage)], ...],
        Field(
            max_length=100_000,
            description="FROM/TO/SITE, perhaps with ?host=NAME&service=tape, in place of the declared downtimes.",
        ),
    ] = ()

    def execute(self, session: Session) -> Result:
        # One member of a federation may hold the downtimes and another the transfers, so they are sent along.
        window = self.window(session)
        declared = () if self.outage else session.query(Downtimes(caches=True).within(window)).records()
        outages = self.outage or tuple(_format_outage(row, window) for row in declared)
        return TransferFilter.execute(self.within(window).model_copy(update={"outage": outages}), session)

    def read(self, reader: Reader, window: Window) -> Result:
        """Returns the attempts in a row with no pattern, and the failures of raw records again by pattern."""
        down = {
            base_table: list(self._find_down(reader.snapshot, base_table, window)) for base_table in (RAW, IMPORTED)
        }
        selects = [select for bin in _COARSER for select in self._select(reader.snapshot, bin, down)]
        rows = db.table(_SUMMED, rows=Sql.join("UNION ALL", selects)) if selects else _SCHEMA.empty_table()
        return Result(window, rows)

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(_SUMMED, rows=Sql("FROM partials", partials=partials.rows)))

    def finish(self, result: Result) -> Result:
        sql = f"""
            SELECT $downtimes::BIGINT AS downtimes, coalesce(sum(succeeded), 0)::BIGINT AS succeeded,
                   coalesce(sum(failed) FILTER (pattern IS NULL), 0)::BIGINT AS failed,
                   coalesce(sum(failed) FILTER (side = '{USER}'), 0)::BIGINT AS user_failed
            FROM ({with_causes("FROM sums")})"""
        downtimes = len({outage.partition("?")[0] for outage in self.outage})
        return replace(result, rows=db.table(sql, sums=result.rows, downtimes=downtimes))

    def _find_down(self, snapshot: Snapshot, base_table: str, window: Window) -> Iterator[tuple[str, str, Window]]:
        """Yields each endpoint and medium with the times at which it is excused, by the rule for incidents."""
        sites, declared, endpoints = topology(snapshot), defaultdict(list), defaultdict(list)
        for row in map(_parse_outage, self.outage):
            if row["start"] < row["end"] and window.overlaps(Window(row["start"], row["end"])):
                declared[fold_case(sites.of_name(row["site"]).name)].append(row)
        for place in site_columns(snapshot, base_table).lookup(snapshot).table.to_pylist() if declared else ():
            endpoints[place["key"]].append(place["endpoint"])
        for site, rows in declared.items():
            spans = merged(sorted(Window(row["start"], row["end"]).clip(window) for row in rows))
            active = {span: [row for row in rows if span.overlaps(Window(row["start"], row["end"]))] for span in spans}
            for span, endpoint, media in product(spans, endpoints[site], _MEDIA):
                # The endpoint of an aggregated row is a site's name, which says nothing of the host.
                hosts, known = ([endpoint], endpoints[site]) if base_table == RAW else ([], [])
                for time in merged(find_excused_times(active[span], Failing([site], hosts, media, known), span)):
                    yield endpoint, media, time

    def _select(self, snapshot: Snapshot, bin: Bin, down: dict[str, list[tuple[str, str, Window]]]) -> Iterator[Sql]:
        """Selects a link's bins in which an end is down throughout, unless a coarser such bin holds them."""
        is_taken = " OR ".join(_is_down(end, coarser) for end in ("src", "dst") if (coarser := _COARSER[bin]))
        for table, base_table, columns in _TABLES:
            times = {time for _, _, time in down[base_table]}
            spans = merged(sorted(span for time in times for of, span in split_window(time, [*_COARSER]) if of is bin))
            stored = (table.table(table.root, bin), table.head) if spans else ()
            if not (paths := [path for name in stored for path in snapshot.paths(name, *spans)]):
                continue
            starts: list[datetime] = [cut.start for span in spans for cut in bin.cut(span)]
            wanted = f"FROM ($rows) WHERE {bin.floor_sql('time')} IN (SELECT unnest($starts))"
            rows = self.select(snapshot, Sql(wanted, rows=scan(table.fields, paths), starts=starts), "time", base_table)
            name = "down_hosts" if base_table == RAW else "down_sites"  # One statement has both tables.
            listed = [
                dict(zip(_DOWN_SCHEMA.names, (*key, t.start, t.end), strict=True)) for *key, t in down[base_table]
            ]
            joins = (
                f"""LEFT JOIN {name} AS {end}_down ON {end}_down.endpoint = {end}_endpoint
                    AND {end}_down.media = {end}_media AND {_is_down(end, bin)}"""
                for end in ("src", "dst")
            )
            sql = f"""
                SELECT {columns} FROM ($rows) {" ".join(joins)}
                WHERE coalesce(src_down.since, dst_down.since) IS NOT NULL AND ({is_taken or "false"}) IS NOT true"""
            yield Sql(sql, rows=rows, **{name: pa.Table.from_pylist(listed, _DOWN_SCHEMA)})


def _is_down(end: str, bin: Bin) -> str:
    """Returns the condition that an end's joined downtime covers the whole bin in which a row lies."""
    start = bin.floor_sql("time")
    return f"({end}_down.since <= {start} AND {start} + {bin.interval_sql} <= {end}_down.until)"
