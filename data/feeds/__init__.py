"""One module for each input format. Listing its feed here is all that `ingest` needs."""

from . import aggregated, alice, cric, downtimes, eos, fts, pipelines, replicas, topology_table, vo_feed, xrootd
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
    *pipelines.FEEDS,
    *replicas.FEEDS,
)
