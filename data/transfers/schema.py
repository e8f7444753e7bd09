"""The fields and rollups of transfers. A new dimension or measure is added here and filled in by a feed."""

from dataclasses import dataclass
from datetime import timedelta

from ..core.clock import DAY, HOUR, MONTH, TEN_MINUTES, WEEK, Bin
from ..rollup.fields import Attribute, Dimension, Field, Gauge, Ratio, Sum

RAW = "transfers/raw"
OUTRANKED = "transfers/outranked"
IMPORTED = "transfers/imported"
REPLACED = "transfers/replaced"
PERIODS = "transfers/periods"
RECENT = "recent"  # the partition of a rollup that holds the sums of the latest small batches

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
    # Where hosts are too many for the rollups, the endpoint is a domain and only these keep the machine.
    Attribute("src_host"),
    Attribute("dst_host"),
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
RATIOS = (Ratio("efficiency", ("succeeded",), ("succeeded", "failed"), "The share that succeeded, from 0 to 1."),)

# What a feed gives a record, besides its `id`, `start` and `end`.
RECORD: tuple[Field, ...] = (*DIMENSIONS, *(measure for measure in MEASURES if not measure.formula), *ATTRIBUTES)

RESOLUTIONS = (TEN_MINUTES, HOUR, DAY, MONTH)  # each is summed from the one before; weeks stand apart
LABELS = ("technology", "instance", "vo", "activity")
ENDS = ("src_endpoint", "dst_endpoint")
LINK = ("aggregated", *ENDS)
COUNTS = ("succeeded", "failed", "aborted", "unrated")
SUMS = tuple(measure.name for measure in MEASURES if not measure.formula)
SPAN = ('coalesce(start, "end")', '"end"')  # of a raw record
IS_COPY = "technology = 'eos' AND activity = 'tpc'"  # a third-party copy, which FTS may report too
COPY_ACTIVITY = f"if({IS_COPY}, activity, '')"  # all of the activity that the rule for those copies needs


@dataclass(frozen=True)
class Shape:
    """The columns that a rollup keeps. A query reads the narrowest one that has what it needs."""

    name: str
    keys: tuple[str, ...]
    tiers: tuple[Bin, ...] = RESOLUTIONS
    settled: tuple[Bin, ...] = ()  # more tiers, which lack the newest days

    def partition(self, tier: Bin) -> Bin:
        """Days, so that a batch rewrites little; months where even those are tiny."""
        return MONTH if self == BY_LABEL and tier is not TEN_MINUTES else max(tier, DAY)


BY_LABEL = Shape("by_label", LABELS)
# Within 10 minutes a link rarely has two sets of labels, so there it would save nothing.
BY_LINK = Shape("by_link", LINK, (HOUR, DAY, MONTH), (WEEK,))
# It has an `activity` too, which is `COPY_ACTIVITY`.
BY_VO = Shape("by_vo", (*LINK, "technology", "instance", "vo"), (), (DAY, WEEK, MONTH))
FULL = Shape("full", (*LINK, *LABELS), RESOLUTIONS, (WEEK,))
SHAPES = (BY_LABEL, BY_LINK, BY_VO, FULL)


def rollup(source: str, shape: Shape, tier: Bin) -> str:
    return f"{source}_rollups/{shape.name}/{tier.name}"


def partition_name(partition: Bin, start: object) -> str:
    return f"{start:%Y-%m}" if partition is MONTH else f"{start:%Y-%m-%d}"


def longest(bin: Bin) -> timedelta:
    """The longest aggregated row that fits a bin: a little over, for the day when summer time ends."""
    return bin.width * 1.05


def grain_sql() -> str:
    """The tier at which an aggregated row enters the rollups: the first that is as long as the row."""
    cases = (
        f"""WHEN "end" - start <= to_seconds({longest(tier).total_seconds()}) THEN '{tier.name}'"""
        for tier in RESOLUTIONS[:-1]
    )
    return f"CASE {' '.join(cases)} ELSE '{MONTH.name}' END"


def share_sql(start: str, end: str) -> str:
    """The bytes of a record (`start`, `end`, `bytes`) that fall between two times."""
    return f"({_bytes_until(end)} - {_bytes_until(start)})"


def _bytes_until(time: str) -> str:
    elapsed, length = f"(epoch_ms({time}) - epoch_ms(start))", '(epoch_ms("end") - epoch_ms(start))'
    return f"""CASE WHEN {time} <= start THEN 0 WHEN {time} >= "end" THEN bytes ELSE {part_sql(elapsed, length)} END"""


def part_sql(elapsed: str, length: str) -> str:
    """floor(bytes * elapsed / length). 128-bit division is slow, and up to 35 days two 64-bit terms give the same."""
    return f"""CASE
        WHEN {length} < 3_000_000_000 THEN bytes // {length} * {elapsed} + bytes % {length} * {elapsed} // {length}
        ELSE (bytes::HUGEINT * {elapsed} // {length})::BIGINT
    END"""
