"""The tables that hold transfers, and the SQL that both writing and reading them need."""

from dataclasses import dataclass
from datetime import timedelta

from ..core.clock import DAY, HOUR, MONTH, TEN_MINUTES, WEEK, Bin

RAW = "transfers/raw"
OUTRANKED = "transfers/outranked"
IMPORTED = "transfers/imported"
REPLACED = "transfers/replaced"
PERIODS = "transfers/periods"
RECENT = "recent"  # the partition of a rollup that holds the sums of the latest small batches

RESOLUTIONS = (TEN_MINUTES, HOUR, DAY, MONTH)  # each is summed from the one before; weeks stand apart
LABELS = ("technology", "instance", "vo", "activity")
ENDS = ("src_endpoint", "dst_endpoint")
LINK = ("aggregated", *ENDS)
COUNTS = ("succeeded", "failed", "aborted", "unrated")
SUMS = (*COUNTS, "bytes")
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
