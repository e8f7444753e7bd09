"""The fields and rollups of transfers. A new dimension or measure is added here and filled in by a feed."""

from dataclasses import replace
from datetime import timedelta

from ..core.clock import DAY, HOUR, MONTH, TEN_MINUTES, WEEK, Bin
from ..rollup.fields import Attribute, Dimension, Extreme, Field, Gauge, Measure, Ratio, Sum
from ..rollup.spec import FactTable, Rollup

RAW = "transfers/raw"
SUPERSEDED_VERSIONS = "transfers/outranked"
IMPORTED = "transfers/imported"
REPLACED = "transfers/replaced"
PERIODS = "transfers/periods"

DIMENSIONS = (
    Dimension("src_endpoint", "Source endpoint", public=True),
    Dimension("dst_endpoint", "Destination endpoint", public=True),
    Dimension("vo", "VO", is_code=True, public=True),
    Dimension("instance", "Instance", public=True),
    Dimension("technology", "Technology", is_code=True, public=True, description="The kind of feed, such as fts."),
    Dimension("activity", "Activity", public=True),
    Dimension("protocol", "Protocol", is_code=True, public=True, description="Such as davs or root."),
    Dimension("ip_version", "IP version", is_code=True, public=True, description="4 or 6."),
    Dimension("auth", "Authentication", is_code=True, public=True, description="token or certificate."),
    Dimension("src_rse", "Source RSE", public=True, description="Rucio's storage element."),
    Dimension("dst_rse", "Destination RSE", public=True, description="Rucio's storage element."),
    Dimension("src_media", "Source media", is_code=True, public=True, description="disk or tape."),
    Dimension("dst_media", "Destination media", is_code=True, public=True, description="disk or tape."),
    # The technologies, separated by blanks, whose records of the same copy count in place of this one.
    Dimension("superseded_by", default=""),
)
# The technologies that `superseded_by` can name.
SUPERSEDING = ("fts", "rucio", "eos", "dcache", "xrootd")
ATTRIBUTES = (
    Attribute("src_url", "Source URL"),
    Attribute("dst_url", "Destination URL"),
    Attribute("job_id", "Job", public=True),
    Attribute("file_id", "File id", public=True),
    Attribute("error", "Error"),
    Attribute("request_id", "Request", description="Rucio's id for it."),
    Attribute("name", "File name", description="Rucio's scope:name."),
    Attribute("dataset", "Dataset"),
    Attribute("size", "Size", type="BIGINT", public=True, description="The file's bytes, whatever the outcome."),
    Attribute("copy_ms", "Copy time", type="BIGINT", public=True, description="Milliseconds of the copy itself."),
    Attribute("failure_phase", "Failed during", public=True),
    Attribute("hop", "Hop", public=True, description="intermediate or last, for a copy made in several hops."),
    Attribute("error_scope"),
    Attribute("borrowed", default=""),  # the fields, separated by blanks, whose values came from another witness
    # Where hosts are too many for the rollups, the endpoint is a domain and only these keep the machine.
    Attribute("src_host"),
    Attribute("dst_host"),
    Attribute("migrated", type="BOOLEAN", default=False),  # An earlier version read it, and may have misread it.
    Attribute("simulated", type="BOOLEAN", default=False),
)

# A success's bytes a second. Feeds that do not time the copy itself give the span of the whole attempt.
_COPY_MS = 'coalesce(nullif(copy_ms, 0), epoch_ms("end") - epoch_ms(start))'
RATE = f"CASE WHEN succeeded > 0 AND bytes > 0 AND {_COPY_MS} > 0 THEN bytes / {_COPY_MS} * 1000 END"
LOG_STEPS = 8  # to a doubling, in `log_rate` and `log_size`

MEASURES = (
    Sum("succeeded", "Succeeded", type="INTEGER"),
    Sum("failed", "Failed", type="INTEGER"),
    Sum("aborted", "Aborted", type="INTEGER"),
    Sum("unrated", "Unrated", type="INTEGER", description="File closes from a feed that cannot report a failure."),
    Sum("bytes", "Volume", spread=True, description="Of succeeded and unrated records, spread over their spans."),
    Gauge(
        "active",
        "Active",
        formula="1",
        ended="ended",
        description="Records in progress at some moment. It cannot be summed over bins.",
    ),
    Sum("ended", formula="1"),
    # These give the mean speed and size of files, by which a slow link is told from one with small files.
    Sum("timed", formula=f"({RATE}) IS NOT NULL"),
    Sum("log_rate", formula=f"coalesce(round({LOG_STEPS} * log2(greatest({RATE}, 1))), 0)"),
    Sum("log_size", formula=f"if(({RATE}) IS NULL, 0, round({LOG_STEPS} * log2(greatest(bytes, 1))))"),
)
RATIOS = (
    Ratio("efficiency", ("succeeded",), ("succeeded", "failed"), "succeeded / (succeeded + failed), from 0 to 1."),
)

# What a feed gives a record, besides its `id`, `start` and `end`.
RECORD: tuple[Field, ...] = (*DIMENSIONS, *(measure for measure in MEASURES if not measure.formula), *ATTRIBUTES)

RESOLUTIONS = (TEN_MINUTES, HOUR, DAY, MONTH)  # at which an aggregated row can be kept
LABELS = ("technology", "instance", "vo", "activity")
ENDS = ("src_endpoint", "dst_endpoint")
COUNTS = ("succeeded", "failed", "aborted", "unrated")
SUMS = tuple(measure.name for measure in MEASURES if not measure.formula)
SHOWN_MEASURES = tuple(measure.name for measure in MEASURES if measure.title)
SPAN = ('coalesce(start, "end")', '"end"')  # of a raw record
LONGEST_SPAN = timedelta(hours=48)  # of a record, and so how long after its end a bin can still gain bytes

_ALL = tuple(dimension.name for dimension in DIMENSIONS)
_FEED = ("technology", "instance", "vo", "superseded_by")
_METHOD = ("protocol", "ip_version", "auth", "src_media", "dst_media")
_LONG = (DAY, WEEK, MONTH)

# A query reads the narrowest rollup that has its dimensions. Every query needs `superseded_by`.
FULL = Rollup("full", _ALL, (TEN_MINUTES, HOUR, DAY), closed=(MONTH,))
_BY_ACTIVITY = Rollup("by_activity", (*ENDS, *_FEED, "activity"), (HOUR, DAY), closed=(WEEK, MONTH))
_BY_VO = Rollup("by_vo", (*ENDS, *_FEED), closed=_LONG)
# Within 10 minutes a link rarely has two sets of labels, so at that resolution it would save nothing.
_BY_LINK = Rollup("by_link", (*ENDS, "superseded_by"), (HOUR, DAY), closed=(WEEK, MONTH))
_BY_METHOD = Rollup("by_method", (*_FEED, *_METHOD), (HOUR, DAY), closed=(MONTH,), is_small=True)
_BY_LABEL = Rollup("by_label", (*_FEED, "activity"), (TEN_MINUTES, HOUR, DAY), closed=(MONTH,), is_small=True)

RECORD_SUMS = FactTable(
    "transfers/raw_rollups",
    DIMENSIONS,
    MEASURES,
    (FULL, _BY_ACTIVITY, _BY_VO, _BY_LINK, _BY_METHOD, _BY_LABEL),
    lag=LONGEST_SPAN,
)
# The endpoints of aggregated rows are the names of sites. Few have more than `_BY_ACTIVITY` would keep.
AGGREGATED_SUMS = FactTable(
    "transfers/imported_rollups",
    DIMENSIONS,
    tuple(measure for measure in MEASURES if not measure.formula),
    (replace(FULL, closed=(WEEK, MONTH)), _BY_VO, _BY_LINK, _BY_METHOD, _BY_LABEL),
)
ERROR_COUNTS = FactTable(
    "transfers/error_rollups",
    (*DIMENSIONS, Dimension("pattern")),
    (
        Sum("count"),
        Extreme("first", function="min"),
        Extreme("last", function="max"),
        # The latest message, and of equally late ones the last in the alphabet.
        Measure("sample", combine="max((last, sample))[2]"),
    ),
    (
        Rollup("full", (*_ALL, "pattern"), (TEN_MINUTES, HOUR, DAY), closed=(MONTH,)),
        Rollup("by_src", ("src_endpoint", *_FEED, "pattern"), closed=_LONG),
        Rollup("by_dst", ("dst_endpoint", *_FEED, "pattern"), closed=_LONG),
    ),
    lag=LONGEST_SPAN,
)
# A histogram of `RATE`. Unlike percentiles, its counts add up over bins and over the members of a federation.
# The middle of a bucket is within 4.5 % of every rate in it.
RATE_BUCKET = f"round({LOG_STEPS} * log2({RATE}))::INTEGER::VARCHAR"
RATE_COUNTS = FactTable(
    "transfers/rate_rollups",
    (*DIMENSIONS, Dimension("bucket")),
    (Sum("count"),),
    (
        Rollup("full", (*ENDS, *_FEED, "activity", "bucket"), (HOUR, DAY), closed=(MONTH,)),
        Rollup("by_link", (*ENDS, "superseded_by", "bucket"), closed=_LONG),
        Rollup("by_label", (*_FEED, "activity", "bucket"), (HOUR, DAY), closed=(MONTH,), is_small=True),
    ),
    lag=LONGEST_SPAN,
)
FACT_TABLES = (RECORD_SUMS, AGGREGATED_SUMS, ERROR_COUNTS, RATE_COUNTS)
SUMS_OF = {RAW: RECORD_SUMS, IMPORTED: AGGREGATED_SUMS}


def longest(bin: Bin) -> timedelta:
    """Returns the longest aggregated row that fits a bin: a little over, for the day when summer time ends."""
    return bin.width * 1.05


def resolution_sql() -> str:
    """Returns SQL for the resolution at which an aggregated row is kept: the first that is as long as the row."""
    cases = (
        f"""WHEN "end" - start <= to_seconds({longest(bin).total_seconds()}) THEN '{bin.name}'"""
        for bin in RESOLUTIONS[:-1]
    )
    return f"CASE {' '.join(cases)} ELSE '{MONTH.name}' END"


def prorated_sql(start: str, end: str, measure: str = "bytes") -> str:
    """Returns SQL for the part of a record's measure that falls between two times. It needs `start` and `end`."""
    return f"({_prorate_until(end, measure)} - {_prorate_until(start, measure)})"


def _prorate_until(time: str, measure: str) -> str:
    elapsed, length = f"(epoch_ms({time}) - epoch_ms(start))", '(epoch_ms("end") - epoch_ms(start))'
    fraction = fraction_sql(measure, elapsed, length)
    return f"""CASE WHEN {time} <= start THEN 0 WHEN {time} >= "end" THEN {measure} ELSE {fraction} END"""


def fraction_sql(measure: str, elapsed: str, length: str) -> str:
    """Returns SQL for floor(measure * elapsed / length), with both times in milliseconds."""
    # 128-bit division is slow, and up to 35 days 64 bits are enough.
    return f"""CASE
        WHEN {length} < 3_000_000_000
            THEN {measure} // {length} * {elapsed} + {measure} % {length} * {elapsed} // {length}
        ELSE ({measure}::HUGEINT * {elapsed} // {length})::BIGINT
    END"""
