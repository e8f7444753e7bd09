"""An EOS instance may write each close to its log and also send it to GLED. The log says more, so it wins.

The two records share no identifier, and neither their times nor their bytes need agree, so whole hours are judged.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby

import pyarrow as pa
from pydantic import BaseModel, Field

from data.asking.answer import Answer
from data.asking.query import Query
from data.asking.source import Source
from data.clock import DAY, HOUR, Window
from data.store import db
from data.store.reader import Reader
from data.transfers.layout import BY_LABEL, FULL, RAW, rollup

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
# One disk server in both feeds shows that they describe the same storage. A log that has under half of an hour's
# volume covers only a part of that hour.
_VERDICTS = f"""
    WITH twins AS (
        SELECT instance, time AS day FROM volumes WHERE server IS NOT NULL AND least(eos_bytes, xrootd_bytes) > 0
    )
    SELECT instance, time,
           eos_bytes >= xrootd_bytes / 2 AND (instance, {DAY.floor_sql("time")}) IN (FROM twins) AS is_echo
    FROM volumes WHERE server IS NULL AND xrootd_bytes > 0 ORDER BY instance, time"""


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

    def read(self, reader: Reader, window: Window) -> Answer:
        whole = DAY.widen(window)
        hours, days = (reader.snapshot.paths(rollup(RAW, *table), whole) for table in ((BY_LABEL, HOUR), (FULL, DAY)))
        if not (hours and days and self.instance):
            return Answer(window, _SCHEMA.empty_table())
        values = {"hours": hours, "days": days, "instances": self.instance, "start": whole.start, "end": whole.end}
        return Answer(window, reader.table(_added(_VOLUMES), **values))

    def merge(self, shares: Answer) -> Answer:
        return replace(shares, rows=db.table(_added("FROM shares"), shares=shares.rows))


def _added(volumes: str) -> str:
    return f"""
        SELECT instance, time, server, sum(eos_bytes)::BIGINT AS eos_bytes, sum(xrootd_bytes)::BIGINT AS xrootd_bytes
        FROM ({volumes}) GROUP BY ALL ORDER BY ALL"""


def hours(source: Source, instances: list[str], window: Window) -> Iterator[tuple[str, Window]]:
    """The runs of hours in which an instance's XRootD closes repeat its EOS log."""
    volumes = source.gather(EosVolumes(instance=tuple(instances)), window).rows
    verdicts = defaultdict(list)
    for instance, time, is_echo in db.rows(_VERDICTS, volumes=volumes):
        verdicts[instance].append((time, is_echo))
    for instance, own in verdicts.items():
        for is_echo, run in groupby(own, key=lambda verdict: verdict[1]):
            times = [time for time, _ in run]
            if is_echo and (hours := Window(times[0], HOUR.after(times[-1]))).overlaps(window):
                yield instance, hours
