"""The lists of feeds, resources and jobs. Listing one here is all that makes it available."""

from .admin.collectors import Collectors
from .admin.size import StoreSize
from .admin.unknown import UnknownHosts
from .incidents.link_sums import LinkSums
from .incidents.query import Incidents
from .incidents.resolution import Resolution
from .ingest.rejects import Reasons, SetAside
from .pipelines.federated import RunHolders, RunKeys, RunPieces
from .pipelines.runs import RunCounts, RunExtent, Runs
from .pipelines.summary import Pipelines, RunChoices
from .query.query import Query
from .replicas.mirror import Changes
from .replicas.queries import Collections, Completeness, IndexedSites, ReplicaChoices, Replicas, Selection
from .reports.downtime_sums import DowntimeSums
from .reports.files import FileOutcomes
from .reports.query import Report
from .topology.downtimes import Downtimes
from .topology.query import Sites
from .transfers.echoes import EosVolumes
from .transfers.health import Health
from .transfers.overlaps import CopyDays
from .transfers.read.attempts import Attempts
from .transfers.read.busiest import BusiestClients, BusiestFiles, BusiestServers
from .transfers.read.choices import Choices
from .transfers.read.errors import Errors, ErrorTrends
from .transfers.read.extent import Extent
from .transfers.read.speeds import Speeds
from .transfers.read.transfers import Transfers
from .transfers.spans import FeedSpans

# Each is served at `/api/v1/NAME` and by `gridboard query NAME`.
_QUERIES: tuple[type[Query], ...] = (
    Transfers,
    Attempts,
    Errors,
    ErrorTrends,
    Speeds,
    Choices,
    Extent,
    CopyDays,
    EosVolumes,
    FeedSpans,
    Incidents,
    LinkSums,
    Downtimes,
    Resolution,
    Report,
    DowntimeSums,
    FileOutcomes,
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
    Selection,
    Completeness,
    Changes,
    IndexedSites,
    ReplicaChoices,
    Health,
    SetAside,
    Reasons,
    Collectors,
    StoreSize,
    UnknownHosts,
)
RESOURCES = {kind.resource: kind for kind in _QUERIES}
