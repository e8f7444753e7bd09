"""Every kind of query. Listing one serves it at `/api/v1/NAME` and through `gridboard query NAME`."""

from data.asking.query import Query
from data.incidents import resources as incidents
from data.operating import resources as operating
from data.pipelines import resources as pipelines
from data.replicas import resources as replicas
from data.reports import resources as reports
from data.storage import resources as storage
from data.transfers import echoes, spans
from data.transfers import resources as transfers

RESOURCES: dict[str, type[Query]] = {
    kind.resource: kind
    for subject in (transfers, incidents, reports, storage, pipelines, replicas, operating)
    for kind in subject.QUERIES
} | {kind.resource: kind for kind in (echoes.EosVolumes, spans.FeedSpans)}
