"""One module for each input format. Listing its feed here is all that `ingest` needs."""

from . import aggregated, downtimes, fts, pipelines, replicas, sites, storage
from .feed import Feed

FEEDS: tuple[Feed, ...] = (
    fts.FEED,
    aggregated.FEED,
    *sites.FEEDS,
    *downtimes.FEEDS,
    *storage.FEEDS,
    *pipelines.FEEDS,
    *replicas.FEEDS,
)
