"""An EOS instance may write each close to its log and also send it to GLED. The log says more, so it wins.

The two records share no identifier, and neither their times nor their bytes need agree, so whole hours are judged.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core.clock import DAY, HOUR, Window
from ..query.query import Query
from ..query.result import Result
from ..query.session import Session
from ..store import db
from ..store.reader import Reader
from .schema import BY_LABEL, FULL, RAW, rollup

_SCHEMA = pa.schema(
    {"instance": pa.string(), "time": pa.timestamp("us"), "server": pa.string()}
    | dict.fromkeys(("eos_bytes", "xrootd_bytes"), pa.int64())
)
_CHOSEN = "technology IN ('eos', 'xrootd') AND instance IN $instances AND time >= $start AND time < $end"
_VOLUMES = f"""
    WITH volumes AS (
        SELECT instance, time, NULL::VARCHAR AS server, technology, bytes FROM {db.parquet("hours")} WHERE {_CHOSEN}
        UNION ALL
        SELECT instance, time, if(activity = 'read', src_endpoint, dst_endpoint), technology, bytes
        FROM {db.parquet("days")} WHERE {_CHOSEN}
    )
    SELECT instance, time, server, if(technology = 'eos', bytes, 0) AS eos_bytes, bytes - eos_bytes AS xrootd_bytes
    FROM volumes"""
# A disk server that is in both feeds on a day is logged. Logs that have under half of the logged servers' share of
# an hour's volume cover only a part of that hour.
_VERDICTS = f"""
    WITH days AS (
        SELECT instance, time AS day, sum(xrootd_bytes) FILTER (eos_bytes > 0) / sum(xrootd_bytes) AS logged_share,
               coalesce(list(server ORDER BY server) FILTER (eos_bytes = 0), []) AS unlogged
        FROM volumes WHERE server IS NOT NULL AND xrootd_bytes > 0 GROUP BY ALL
    )
    SELECT instance, time, eos_bytes >= logged_share * xrootd_bytes / 2 AS is_echo, unlogged
    FROM (SELECT *, {DAY.floor_sql("time")} AS day FROM volumes) LEFT JOIN days USING (instance, day)
    WHERE server IS NULL AND xrootd_bytes > 0 ORDER BY instance, time"""


class Volume(BaseModel):
    instance: str
    time: datetime = Field(description="The start of an hour or, with a server, of a day.")
    server: str | None
    eos_bytes: int
    xrootd_bytes: int


class EosVolumes(Query):
    """What EOS's log and XRootD's closes each report of an instance: by hour, and for each server by day."""

    resource = "eos_volumes"
    Row = Volume

    instance: tuple[str, ...] = ()

    def read(self, reader: Reader, window: Window) -> Result:
        whole = DAY.widen(window)
        hours, days = (reader.snapshot.paths(rollup(RAW, *table), whole) for table in ((BY_LABEL, HOUR), (FULL, DAY)))
        if not (hours and days and self.instance):
            return Result(window, _SCHEMA.empty_table())
        values = {"hours": hours, "days": days, "instances": self.instance, "start": whole.start, "end": whole.end}
        return Result(window, reader.table(_added(_VOLUMES), **values))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(_added("FROM partials"), partials=partials.rows))


def _added(volumes: str) -> str:
    return f"""
        SELECT instance, time, server, sum(eos_bytes)::BIGINT AS eos_bytes, sum(xrootd_bytes)::BIGINT AS xrootd_bytes
        FROM ({volumes}) GROUP BY ALL ORDER BY ALL"""


def hours(session: Session, instances: list[str], window: Window) -> Iterator[tuple[str, Window, list[str]]]:
    """The runs of hours in which an instance's XRootD closes repeat its EOS log, and the servers that the log lacks."""
    volumes = session.read(EosVolumes(instance=tuple(instances)), window).rows
    for (instance, is_echo, unlogged), run in groupby(db.rows(_VERDICTS, volumes=volumes), key=itemgetter(0, 2, 3)):
        times = [time for _, time, *_ in run]
        if is_echo and (hours := Window(times[0], HOUR.after(times[-1]))).overlaps(window):
            yield instance, hours, unlogged
