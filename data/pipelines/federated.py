"""Answers a federation's queries when several members each hold a piece of the same run.

The members leave those runs out. Their pieces are merged as one store would merge them, into a temporary store that
answers as one more member.
"""

import tempfile
import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

import cachetools
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from ..core.clock import DAY, Window
from ..query.query import Query
from ..query.result import Result, add_notes
from ..query.source import LocalSource
from ..store import Snapshot, Store, db
from ..store.reader import Reader
from . import merging, partitions
from .runs import KeyList, RunFilter, format_key, is_among
from .schema import FRAGMENTS, LABELS, LATEST, OPEN, RUN_COLUMNS, RUNS, UNPLACED, scan

MAX_RUNS = 20_000  # their keys, at 17 characters each, must fit a `KeyList`
TOO_MANY = (
    f"Runs may count twice: members share over {MAX_RUNS:,} of them, which is too many to match. "
    "Ask for a shorter window, or have each pipeline's logs go to one member."
)
_ALIKE = " AND ".join(
    f"(a.{name} = b.{name} OR a.{name} IN {UNPLACED} OR b.{name} IN {UNPLACED})" for name in ("project", "instance")
)
# The pipelines that two stores may both know, and the time for which both have runs.
_SHARED = f"""
    SELECT list(DISTINCT pipeline ORDER BY pipeline), min(greatest(a.start, b.start)), max(least(a."end", b."end"))
    FROM holders AS a JOIN holders AS b USING (pipeline) WHERE a.store < b.store AND {_ALIKE}"""
# The other piece of an unfinished run may be of any age.
_MAYBE_SPLIT = f"""
    SELECT {format_key("id")} FROM keys GROUP BY id HAVING count(*) > 1 OR bool_or(unfinished)
    ORDER BY id LIMIT {MAX_RUNS + 1}"""
_JOINED = f"""
    SELECT {RUN_COLUMNS} FROM ({merging.merge_sql("pieces")}) JOIN (
        SELECT id, arg_min(instance, (own_instance IS NULL, instance IN {UNPLACED}, instance)) AS instance
        FROM pieces GROUP BY id HAVING count(*) > 1
    ) USING (id) ORDER BY id"""

Fetch = Callable[[Query, Window], Result]


class _Unmerged(Query):
    """A step of a federation's query, which needs each store's rows as they are."""

    is_internal = True
    PUBLIC = (*LABELS, "store", "keys", "run_id", "own_instance", "given_instance", "cluster", "cluster_group")

    def merge(self, partials: Result) -> Result:
        return partials


class RunHolder(BaseModel):
    store: str = Field(description="The id of a store.")
    project: str
    instance: str
    pipeline: str
    start: datetime | None = Field(description="With `end`, the time that all of that store's runs cover.")
    end: datetime | None


class RunHolders(_Unmerged):
    """For a federation: the pipelines of which each store has runs. The window is ignored."""

    resource = "run_holders"
    Row = RunHolder

    def read(self, reader: Reader, window: Window) -> Result:
        snapshot, span = reader.snapshot, reader.snapshot.span(RUNS)
        tables = {"latest": scan(LATEST, snapshot.paths(LATEST)), "unfinished": scan(RUNS, _unfinished(snapshot))}
        sql = """
            SELECT $store AS store, *, $start::TIMESTAMP AS start, $end::TIMESTAMP AS "end" FROM (
                SELECT project, instance, pipeline FROM $latest
                UNION SELECT project, instance, pipeline FROM $unfinished
            )"""
        times = {"start": span and span.start, "end": span and span.end}
        return Result(window, reader.table(sql, store=snapshot.id, **tables, **times))


class RunKey(BaseModel):
    id: int = Field(description="The run's `key`, as a number.")
    unfinished: bool


class RunKeys(_Unmerged):
    """For a federation: each store's runs of these pipelines that are unfinished, or overlap the window."""

    resource = "run_keys"
    Row = RunKey

    pipeline: tuple[str, ...] = ()

    def read(self, reader: Reader, window: Window) -> Result:
        paths = sorted({*reader.snapshot.paths(RUNS, window), *_unfinished(reader.snapshot)})
        sql = """
            SELECT id, until IS NULL AS unfinished FROM $runs
            WHERE pipeline IN (SELECT unnest($pipelines::VARCHAR[]))
              AND (until IS NULL OR (start < $end AND until >= $start))"""
        values = {"pipelines": self.pipeline, "start": window.start, "end": window.end}
        return Result(window, reader.table(sql, runs=scan(RUNS, paths), **values))


class RunPiece(BaseModel):
    """A stored run, with all its columns."""

    model_config = ConfigDict(extra="allow")
    PUBLIC: ClassVar = ("region", "status")

    id: int
    why: dict[str, Any] | None = Field(description="The cause, and how much it counts.")


class RunPieces(_Unmerged):
    """For a federation: all that each store knows of these runs. The window is ignored."""

    resource = "run_pieces"
    Row = RunPiece

    keys: KeyList = ""

    def read(self, reader: Reader, window: Window) -> Result:
        paths = reader.snapshot.paths(RUNS) + reader.snapshot.paths(FRAGMENTS) if self.keys else []
        sql = f"SELECT {RUN_COLUMNS} FROM $runs WHERE $wanted"
        return Result(window, reader.table(sql, runs=scan(RUNS, paths), wanted=is_among("id", self.keys)))


def _unfinished(snapshot: Snapshot) -> list[str]:
    return snapshot.partition_paths(RUNS, OPEN) + snapshot.paths(FRAGMENTS)


def read(query: RunFilter, window: Window, fetch: Fetch) -> Result:
    """Reads a query from all members, with each run counted once."""
    keys = _find_split_runs(window, fetch)
    if len(keys) > MAX_RUNS:
        return add_notes(fetch(query, window), [TOO_MANY])
    runs = keys and db.table(_JOINED, pieces=fetch(RunPieces(keys=",".join(keys)), window).rows)
    if not runs:
        return fetch(query, window)
    joined = _store_of(runs)
    rest = fetch(query.model_copy(update={"without_runs": joined.keys}), window)
    rows = pa.concat_tables([rest.rows, joined.source.read(query, window).rows], promote_options="permissive")
    return query.merge(replace(rest, rows=rows))


def _find_split_runs(window: Window, fetch: Fetch) -> list[str]:
    """Returns the keys of runs that may be in pieces. Usually the first query shows that no pipeline is shared."""
    [(pipelines, start, end)] = db.rows(_SHARED, holders=fetch(RunHolders(), window).rows)
    if not pipelines:
        return []
    # The pieces of a finished run need not agree on its times.
    near = window.clip(Window(start, end)) if start else window
    start = DAY.floor(near.start) - DAY.width
    keys = fetch(RunKeys(pipeline=tuple(pipelines)), Window(start, max(start, DAY.ceil(near.end) + DAY.width)))
    return [key for (key,) in db.rows(_MAYBE_SPLIT, keys=keys.rows)]


class _MergedRuns:
    """A temporary store of merged runs, which is deleted with this object."""

    def __init__(self, runs: pa.Table) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="gridboard-runs-")
        store, nothing = Store(Path(self._folder.name)), runs.slice(0, 0)
        with store.transaction() as transaction:
            partitions.replace_runs(transaction, nothing, runs)
        self.source = LocalSource(store)
        self.keys = ",".join(f"{id:016x}" for id in runs["id"].to_pylist())


@cachetools.cached(
    cachetools.LRUCache(8),
    key=lambda runs: db.rows("SELECT sum(hash(runs)) FROM runs", runs=runs)[0],
    condition=threading.Condition(),
)
def _store_of(runs: pa.Table) -> _MergedRuns:
    return _MergedRuns(runs)
