"""The `downtime_sums` resource: the attempts that ended while either of their sites was declared down."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Annotated

import pyarrow as pa
from pydantic import AfterValidator, BaseModel, Field

from ..core.clock import DAY, HOUR, TEN_MINUTES, Bin, Window, merged
from ..core.parsing import parse_time
from ..core.sql import Sql
from ..query.result import Result
from ..query.session import Session
from ..rollup.fields import scan
from ..rollup.planner import split_window
from ..store import db
from ..store.reader import Reader
from ..topology.downtimes import Downtimes
from ..transfers.error_classes import USER, with_causes
from ..transfers.read.filter import TransferFilter
from ..transfers.schema import AGGREGATED_SUMS, ERROR_COUNTS, IMPORTED, RAW, RECORD_SUMS

_TIERS = (TEN_MINUTES, HOUR, DAY)
_SCHEMA = pa.schema({"pattern": pa.string(), "succeeded": pa.int64(), "failed": pa.int64()})
_Outages = dict[str, list[Window]]  # by a site's name in lower case


def _parsed(outage: str) -> tuple[str, Window]:
    parts = outage.split("/", 2)
    if len(parts) != 3:
        raise ValueError("must be written FROM/TO/SITE")
    return parts[2].lower(), TEN_MINUTES.widen(Window(parse_time(parts[0]), parse_time(parts[1])))


def _checked(outage: str) -> str:
    _parsed(outage)
    return outage


class Excused(BaseModel):
    downtimes: int = Field(description="How many overlap the window, at any site.")
    succeeded: int
    failed: int
    user_failed: int = Field(description="Those of the failed that were their user's own errors.")


class DowntimeSums(TransferFilter):
    """Attempts that ended during a declared downtime of either end, in one row.

    A downtime is widened to 10-minute boundaries. An aggregated row counts only if its whole hour or day is in one.
    """

    resource = "downtime_sums"
    Row = Excused

    outage: Annotated[
        tuple[Annotated[str, AfterValidator(_checked)], ...],
        Field(max_length=100_000, description="FROM/TO/SITE, to use in place of the declared downtimes."),
    ] = ()

    def execute(self, session: Session) -> Result:
        # One member of a federation may hold the downtimes and another the transfers, so they are sent along.
        window = self.window(session)
        declared = () if self.outage else session.query(Downtimes().within(window)).records()
        outages = tuple(f"{Window(row['start'], row['end']).clip(window).iso()}/{row['site']}" for row in declared)
        return TransferFilter.execute(
            self.within(window).model_copy(update={"outage": self.outage or outages}), session
        )

    def read(self, reader: Reader, window: Window) -> Result:
        """A row with no pattern has the attempts. The others divide the failures of raw records."""
        outages = self._outages(window)
        selects = [select for tier in _TIERS for select in self._selects(reader, tier, outages)]
        if not selects:
            return Result(window, _SCHEMA.empty_table())
        return Result(window, reader.table(_added("($rows)"), rows=Sql.join("UNION ALL", selects)))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(_added("partials"), partials=partials.rows))

    def finish(self, result: Result) -> Result:
        sql = f"""
            SELECT $downtimes::BIGINT AS downtimes, coalesce(sum(succeeded), 0)::BIGINT AS succeeded,
                   coalesce(sum(failed) FILTER (pattern IS NULL), 0)::BIGINT AS failed,
                   coalesce(sum(failed) FILTER (side = '{USER}'), 0)::BIGINT AS user_failed
            FROM ({with_causes("FROM sums")})"""
        return replace(result, rows=db.table(sql, sums=result.rows, downtimes=len(self.outage)))

    def _outages(self, window: Window) -> _Outages:
        outages: _Outages = {}
        for site, outage in sorted(map(_parsed, self.outage)):
            if outage.start < outage.end and outage.overlaps(window):
                outages.setdefault(site, []).append(outage.clip(window))
        return {site: merged(runs) for site, runs in outages.items()}

    def _selects(self, reader: Reader, tier: Bin, outages: _Outages) -> Iterator[Sql]:
        """A link's time is taken from the coarsest tier in which either end is down for a whole bin, and so once."""
        runs = sorted(
            run for own in outages.values() for outage in own for of, run in split_window(outage, _TIERS) if of is tier
        )
        times = [cut.start for run in merged(runs) for cut in tier.cut(run)]
        marks = list(_marks(tier, outages, times))
        down = {name: [mark[place] for mark in marks] for place, name in enumerate(("sites", "bins", "taken"))}
        tables = (
            (RECORD_SUMS, RAW, "NULL::VARCHAR AS pattern, succeeded, failed"),
            (AGGREGATED_SUMS, IMPORTED, "NULL::VARCHAR AS pattern, succeeded, failed"),
            (ERROR_COUNTS, RAW, "pattern, 0 AS succeeded, count AS failed"),
        )
        for table, source, columns in tables if runs else ():
            stored = (table.table(table.root, tier), table.head)
            if paths := [path for name in stored for path in reader.snapshot.paths(name, *merged(runs))]:
                rows = Sql(
                    f"FROM (SELECT *, {tier.floor_sql('time')} AS bin_start FROM ($rows)) WHERE bin_start IN $times",
                    rows=scan(table.fields, paths),
                    times=times,
                )
                yield Sql(
                    f"""WITH down AS (SELECT unnest($sites) AS site, unnest($bins) AS bin, unnest($taken) AS taken)
                    SELECT {columns} FROM ($rows)
                    LEFT JOIN down AS src_down ON src_down.site = src_key AND src_down.bin = bin_start
                    LEFT JOIN down AS dst_down ON dst_down.site = dst_key AND dst_down.bin = bin_start
                    WHERE greatest(src_down.taken, dst_down.taken) IS false""",
                    rows=self.select(reader.snapshot, rows, "time", source, with_sites=True),
                    **down,
                )


def _marks(tier: Bin, outages: _Outages, times: list[datetime]) -> Iterator[tuple[str, datetime, bool]]:
    """Each site and each of the bins in which it is down throughout, and whether a coarser tier has taken that."""
    for site, own in outages.items():
        for outage in own:
            coarser = [run for of, run in split_window(outage, _TIERS) if of > tier]
            for time in times[bisect_left(times, outage.start) : bisect_left(times, tier.floor(outage.end))]:
                yield site, time, any(run.start <= time < run.end for run in coarser)


def _added(rows: str) -> str:
    return f"""
        SELECT pattern, sum(succeeded)::BIGINT AS succeeded, sum(failed)::BIGINT AS failed
        FROM {rows} GROUP BY pattern ORDER BY pattern"""
