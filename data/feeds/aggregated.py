"""The table of transfers that were aggregated elsewhere."""

from ..transfers.schema import COUNTS, DIMENSIONS, ENDS
from ..transfers.write import aggregated, records
from . import labels
from .feed import LOAD, TableFeed
from .privacy import scrub_label
from .table_spec import ColumnSpec, TableSpec

# Sums are 64-bit integers, which end at 9.2e18. More than this in one row is a wrong unit or a mark for "no value".
MAX_BYTES, MAX_COUNT = 10**18, 10**12
_LABELS = [dimension for dimension in DIMENSIONS if dimension.title and dimension.name not in ENDS]
_SPEC = TableSpec(
    "aggregated transfers",
    (
        ColumnSpec("start", "time", required=True),
        ColumnSpec("end", "time", required=True),
        ColumnSpec("src", required=True, blank_ok=True),
        ColumnSpec("dst", required=True, blank_ok=True),
        ColumnSpec("bytes", "count", required=True),
        *(ColumnSpec(name, "count") for name in COUNTS),
        *(ColumnSpec(dimension.name) for dimension in _LABELS),
    ),
    together=("succeeded", "failed"),
)
# The labels that have spellings of their own, which must agree with those of messages.
_SPELLINGS = {
    "instance": (labels.instance("instance"), labels.instance("$instance")),
    "vo": (labels.vo("vo"), labels.vo("$vo")),
    "protocol": (labels.protocol("protocol"),),
    "auth": (labels.auth("auth"),),
    "ip_version": (r"regexp_extract(ip_version, '(?i)^(?:ip ?)?v?([46])(?:\.0)?$', 1)",),
    "src_media": (labels.media("src_media"),),
    "dst_media": (labels.media("dst_media"),),
}


def _label(name: str, is_code: bool) -> str:
    plain = f"lower({scrub_label(name)})" if is_code else scrub_label(name)
    return f"{labels.label(*_SPELLINGS.get(name, (plain,)))} AS {name}"


def _find_folder_sql(name: str) -> str:
    """Returns SQL for a column's value as the file's folder names it.

    Spark, Hive and pandas write a partition's column only into the name of its folder, such as `vo=cms`.
    """
    return f"regexp_extract($name, '(?i)^(?:.*/)?{name}=([^/]+)/', 1)"


def _fill_from_folder_sql(name: str) -> str:
    value = f"nullif(nullif(try(url_decode({_find_folder_sql(name)})), ''), '__HIVE_DEFAULT_PARTITION__')"
    return f"coalesce({name}, {value}) AS {name}"


_NAMES = [dimension.name for dimension in _LABELS]
_LABEL_COLUMNS = ", ".join(
    f"if('{name}' IN $columns OR {_find_folder_sql(name)} != '', '{name}', NULL)" for name in _NAMES
)
_SQL = f"""
    SELECT n,
        CASE
            WHEN epoch_ms("end") <= epoch_ms(start)
                THEN 'end is not after start: a row covers the time from start up to end, so a day ends on the next'
            WHEN NOT {records.plausible_time("epoch_ms(start)")} THEN 'start is not between the year 2000 and tomorrow'
            WHEN "end" > start + INTERVAL 30 YEAR THEN 'end is over 30 years after start'
            WHEN bytes > {MAX_BYTES} THEN 'bytes is over the limit of 1 EB for one row: check its unit'
            WHEN greatest({", ".join(COUNTS)}) > {MAX_COUNT} THEN 'a count is over the limit of {MAX_COUNT:,}'
            ELSE '{LOAD}'
        END AS verdict,
        epoch_ms(epoch_ms(start)) AS start,
        epoch_ms(epoch_ms("end")) AS "end",
        {labels.site("src")} AS src,
        {labels.site("dst")} AS dst,
        {", ".join(_label(dimension.name, dimension.is_code) for dimension in _LABELS)},
        {", ".join(f"coalesce({count}, 0) AS {count}" for count in COUNTS)},
        bytes,
        other_cells,
        concat_ws(',', {_LABEL_COLUMNS}) AS label_columns
    FROM (SELECT * REPLACE ({", ".join(map(_fill_from_folder_sql, _NAMES))}) FROM rows)"""

FEED = TableFeed("aggregated", aggregated.TARGET, _SPEC, _SQL)
