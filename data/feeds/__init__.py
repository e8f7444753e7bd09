"""One module for each input format. Listing its feed here is all that `ingest` needs."""

from . import (
    agc,
    aggregated,
    alice,
    cdap,
    cric,
    downtimes,
    eos,
    fts,
    pipeline_logs,
    pipeline_tables,
    replica_tables,
    rucio_dump,
    topology_table,
    vo_feed,
    xrootd,
)
from .feed import Feed

TOPOLOGY_FEEDS: tuple[Feed, ...] = (topology_table.FEED, cric.FEED, vo_feed.FEED)
FEEDS: tuple[Feed, ...] = (
    fts.FEED,
    aggregated.FEED,
    *TOPOLOGY_FEEDS,
    *downtimes.FEEDS,
    xrootd.FEED,
    eos.FEED,
    alice.FEED,
    pipeline_logs.FEED,
    cdap.FEED,
    *pipeline_tables.FEEDS,
    *replica_tables.FEEDS,
    rucio_dump.FEED,
    agc.FEED,
)
