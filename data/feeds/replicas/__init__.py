"""The inputs of the replica catalogue."""

from ..feed import Feed
from . import agc, rucio, tables

FEEDS: tuple[Feed, ...] = (tables.COLLECTIONS_FEED, tables.REPLICAS_FEED, rucio.FEED, agc.FEED)
