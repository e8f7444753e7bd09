"""The lists of feeds, resources and jobs. Listing one here is all that makes it available.

Each list imports its members when it is first used, so that a command pays only for the list that it needs.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .collector.jobs import Job
    from .collector.spool import Spool
    from .core.settings import Settings
    from .feeds.feed import Feed
    from .query.query import Query
    from .store import Store

FEEDS: tuple["Feed", ...]  # what `gridboard ingest` and the collector read
TOPOLOGY_FEEDS: tuple["Feed", ...]  # what `gridboard topology` reads
RESOURCES: dict[str, type["Query"]]  # each is served at `/api/v1/NAME` and by `gridboard query NAME`


def _feeds() -> tuple["Feed", ...]:
    from .feeds import (
        agc,
        aggregated,
        alice,
        cdap,
        downtimes,
        eos,
        fts,
        pipeline_logs,
        pipeline_tables,
        replica_tables,
        rucio_dump,
        xrootd,
    )

    return (
        fts.FEED,
        aggregated.FEED,
        *_topology_feeds(),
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


def _topology_feeds() -> tuple["Feed", ...]:
    from .feeds import cric, topology_table, vo_feed

    return (topology_table.FEED, cric.FEED, vo_feed.FEED)


def _resources() -> dict[str, type["Query"]]:
    from .admin.resources import Collectors, StoreSize, UnknownHosts
    from .incidents.query import Incidents
    from .incidents.traffic import Traffic
    from .ingest.rejects import RejectReasons, Rejects
    from .pipelines.federated import RunHolders, RunKeys, RunPieces
    from .pipelines.runs import RunCounts, RunExtent, Runs
    from .pipelines.summary import Pipelines, RunChoices
    from .replicas.mirror import Changes
    from .replicas.queries import Collections, Completeness, IndexedSites, ReplicaChoices, Replicas, SelectedCollections
    from .reports.downtime_sums import DowntimeSums
    from .reports.failures import FailureCauses
    from .reports.files import FileOutcomes
    from .reports.query import Report
    from .topology.downtimes import Downtimes
    from .topology.query import Sites
    from .transfers.health import Health
    from .transfers.read.attempts import Attempts
    from .transfers.read.bad_files import BadFiles
    from .transfers.read.busiest import BusiestClients, BusiestFiles, BusiestServers
    from .transfers.read.choices import Choices
    from .transfers.read.errors import Errors, ErrorTrends
    from .transfers.read.extent import Extent
    from .transfers.read.federated import Holdings, Samples
    from .transfers.read.speeds import Speeds
    from .transfers.read.transfers import Transfers

    kinds: tuple[type[Query], ...] = (
        Transfers,
        Attempts,
        Errors,
        ErrorTrends,
        Speeds,
        Holdings,
        Samples,
        Choices,
        Extent,
        Incidents,
        Downtimes,
        Traffic,
        Report,
        DowntimeSums,
        FileOutcomes,
        FailureCauses,
        BadFiles,
        BusiestServers,
        BusiestClients,
        BusiestFiles,
        Sites,
        Runs,
        RunCounts,
        Pipelines,
        RunChoices,
        RunExtent,
        RunHolders,
        RunKeys,
        RunPieces,
        Replicas,
        Collections,
        SelectedCollections,
        Completeness,
        Changes,
        IndexedSites,
        ReplicaChoices,
        Health,
        Rejects,
        RejectReasons,
        Collectors,
        StoreSize,
        UnknownHosts,
    )
    return {kind.resource: kind for kind in kinds}


def source_jobs(settings: "Settings", store: "Store", spool: "Spool") -> list["Job"]:
    """Makes a job for each source of `gridboard collect` that the settings name."""
    from .collector import brokers, dirqs, downloads, folders
    from .collector.jobs import plain
    from .collector.pollers import polling

    collect, feeds = settings.collect, _feeds()
    return [
        *(brokers.job(broker, spool) for broker in collect.brokers),
        *(dirqs.job(dirq, spool) for dirq in collect.dirqs),
        *(folders.job(folder, store, feeds) for folder in collect.folders),
        *(downloads.job(download, store, feeds) for download in collect.downloads),
        *(plain(f"pipelines {n}", run) for n, run in enumerate(polling.jobs(settings.pipelines, store), 1)),
    ]


def __getattr__(name: str) -> object:
    makers = {"FEEDS": _feeds, "TOPOLOGY_FEEDS": _topology_feeds, "RESOURCES": _resources}
    if name not in makers:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return makers[name]()
