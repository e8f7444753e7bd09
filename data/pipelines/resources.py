"""The queries about pipeline runs."""

from data.asking.query import Query
from data.pipelines.choices import RunChoices
from data.pipelines.counts import RunCounts
from data.pipelines.joining import RunHolders, RunKeys, RunPieces
from data.pipelines.runs import Runs
from data.pipelines.selection import RunExtent
from data.pipelines.standing import Pipelines

QUERIES: tuple[type[Query], ...] = (Runs, RunCounts, Pipelines, RunChoices, RunExtent, RunHolders, RunKeys, RunPieces)
