"""The input formats of pipeline runs."""

from ..feed import Feed
from . import logs, records, tables

FEEDS: tuple[Feed, ...] = (logs.FEED, records.FEED, tables.REGISTRY, tables.RUNS)
