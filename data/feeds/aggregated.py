"""The table of transfers that were aggregated elsewhere."""

from ..transfers.schema import COUNTS, LABELS
from ..transfers.write import aggregated, records
from . import labels
from .feed import LOAD, TableFeed
from .table_spec import Column, TableSpec

_SPEC = TableSpec(
    "aggregated transfers",
    (
        Column("start", "time", required=True),
        Column("end", "time", required=True),
        Column("src", required=True, blank_ok=True),
        Column("dst", required=True, blank_ok=True),
        Column("bytes", "count", required=True),
        *(Column(name, "count") for name in COUNTS),
        *(Column(name) for name in LABELS),
    ),
)

_SQL = f"""
    SELECT n,
        CASE
            WHEN epoch_ms("end") <= epoch_ms(start)
                THEN 'end is not after start: a row covers the time from start up to end, so a day ends on the next'
            WHEN NOT {records.plausible_time("epoch_ms(start)")} THEN 'start is not between the year 2000 and tomorrow'
            WHEN "end" > start + INTERVAL 30 YEAR THEN 'end is over 30 years after start'
            ELSE '{LOAD}'
        END AS verdict,
        epoch_ms(epoch_ms(start)) AS start,
        epoch_ms(epoch_ms("end")) AS "end",
        {labels.label("src")} AS src,
        {labels.label("dst")} AS dst,
        {labels.label("lower(technology)")} AS technology,
        {labels.label(labels.instance("instance"), labels.instance("$instance"))} AS instance,
        {labels.label(labels.vo("vo"), labels.vo("$vo"))} AS vo,
        {labels.activity("activity")} AS activity,
        {", ".join(f"coalesce({count}, 0) AS {count}" for count in COUNTS)},
        bytes
    FROM rows"""

FEED = TableFeed("aggregated", aggregated.TARGET, _SPEC, _SQL)
