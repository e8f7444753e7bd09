"""The input formats of the topology."""

from ..feed import Feed
from . import cric, table, vo_feed

FEEDS: tuple[Feed, ...] = (table.FEED, cric.FEED, vo_feed.FEED)
