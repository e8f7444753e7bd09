"""Runs loads and rebuilds on a Dask cluster that shares the file system. Only this process writes the manifest."""

import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ..core.errors import GridboardError
from ..feeds.feed import MessageFeed
from ..store import Store
from ..store.transaction import GRACE_SECONDS, Job, T, Workers
from .inputs import printable
from .load import STEP_RECORDS, Load, Options, table_feeds
from .staging import LoadReport, StagedBatch

try:
    import cloudpickle  # type: ignore[import-untyped]
    import distributed
except ImportError as error:
    raise GridboardError("--scheduler needs Dask: pip install 'gridboard[dask]'") from error

_TASK_BYTES = 256 << 20  # of small files, which are read together
_WAIT_SECONDS = 30


class Cluster(Workers):
    def __init__(self, client: distributed.Client, scratch: Path, progress: Callable[[str, int], None]) -> None:
        super().__init__(progress)
        self.client, self.scratch = client, scratch
        self._rounds = 0

    def map(self, function: Callable[..., T], shared: Any, jobs: Sequence[Job]) -> Iterator[T]:
        if not jobs:
            return
        # What all jobs need can be megabytes, so it goes by the file system and not through the scheduler.
        common = self.scratch / uuid.uuid4().hex
        common.write_bytes(cloudpickle.dumps((function, shared)))
        calls = [pickle.dumps(partial(_run, common, job)) for job in jobs]
        self._rounds += 1  # a commit goes ahead of the files that still wait to be read
        futures = self.client.map(_starter(), calls, key=f"gridboard-{common.name}", priority=self._rounds)
        try:
            for future in futures:
                yield pickle.loads(future.result())
        except distributed.KilledWorker as error:
            raise GridboardError("One task ended several workers in turn. Give each worker 2 GB or more.") from error
        finally:
            self.client.cancel(futures)
        common.unlink()


@contextmanager
def connected(address: str, store: Store, progress: Callable[[str, int], None]) -> Iterator[Cluster]:
    store.snapshot()
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GridboardError(f"--scheduler: no Dask scheduler answers at {address} ({error}).") from error
    with client, store.scratch() as scratch:
        try:
            client.wait_for_workers(1, _WAIT_SECONDS)
        except TimeoutError as error:
            raise GridboardError(f"--scheduler: {address} has had no workers for {_WAIT_SECONDS} s.") from error
        if blind := [worker for worker, sees in client.run(scratch.exists).items() if not sees]:
            raise GridboardError(f"The worker {blind[0]} does not see {store.root}. Mount it there at the same path.")
        try:
            yield Cluster(client, scratch, progress)
        except (distributed.client.FutureCancelledError, distributed.comm.CommClosedError) as error:
            raise GridboardError(f"The scheduler {address} was lost. Run the command again.") from error
    store.sweep(GRACE_SECONDS)


def load_files(cluster: Cluster, store: Store, paths: Sequence[Path], options: Options) -> LoadReport:
    """Loads files on a cluster.

    Workers stage the files; their batches are committed in the files' order, as in a local load.
    """
    if not all(path.is_file() for path in paths):
        raise GridboardError("--scheduler: workers can read only files, not standard input or a pipe.")
    table_feeds(options.feeds, options.kind)
    threads = sum(cluster.client.nthreads().values())
    groups = _groups(paths, min(_TASK_BYTES, sum(path.stat().st_size for path in paths) // (4 * max(threads, 1))))
    # An archive is as many inputs as it has members, so each task gets an equal range of the 32-bit numbers.
    numbers = 2**31 // max(len(groups), 1)
    jobs = [
        (task * numbers, [(path.resolve(), printable(path)) for path in paths[first:end]])
        for task, (first, end, _) in enumerate(groups)
    ]
    report, waiting = LoadReport(), StagedBatch(cluster.scratch)
    for (_, end, size), batch in zip(groups, cluster.map(_stage, _portable(cluster, options), jobs), strict=True):
        cluster.progress("Reading files", size)
        waiting.add(batch)
        if end < len(paths) and waiting.rows.total() > STEP_RECORDS * threads:
            report.add(waiting.commit(store, cluster, options.entry))
            waiting = StagedBatch(cluster.scratch)
    report.add(waiting.commit(store, cluster, options.entry))
    report.check_hits()
    return report


def _groups(paths: Sequence[Path], enough: int) -> list[tuple[int, int, int]]:
    """Groups neighbouring files into tasks: the first one's place, the place after the last, and their size."""
    groups, first, size = [], 0, 0
    for end, path in enumerate(paths, 1):
        size += path.stat().st_size
        if size >= enough or end == len(paths):
            groups.append((first, end, size))
            first, size = end, 0
    return groups


def _portable(cluster: Cluster, options: Options) -> tuple[Path, Options]:
    """Fixes the feeds' values, so that workers use this machine's settings."""
    feeds = [
        replace(feed, values=partial(dict, feed.values())) if isinstance(feed, MessageFeed) else feed
        for feed in options.feeds
    ]
    return cluster.scratch, replace(options, feeds=feeds, progress=Options.progress)


def _stage(shared: tuple[Path, Options], first: int, files: list[tuple[Path, str]]) -> StagedBatch:
    scratch, options = shared
    whole = StagedBatch(scratch)
    with Load(scratch, options, whole.add, first) as load:
        for path, name in files:
            if not path.exists():
                raise GridboardError(f"A worker does not see {path}. Mount the input there at the same path.")
            load.file(path, name)
    return whole


def _starter() -> Callable[[bytes], bytes]:
    """Makes a function that is pickled by value, since nothing of Gridboard can be imported until it has run."""
    here = str(Path(__file__).parents[2])

    def start(call: bytes) -> bytes:
        import importlib.util
        import sys

        installed = importlib.util.find_spec("gridboard")
        root = next(iter(installed.submodule_search_locations or ()), here) if installed else here
        if root not in sys.path:
            sys.path.insert(0, root)
        return pickle.loads(call)()

    return start


def _run(common: Path, job: Job) -> bytes:
    function, shared = pickle.loads(_read(common))
    return bytes(cloudpickle.dumps(function(shared, *job)))


@lru_cache(maxsize=2)
def _read(common: Path) -> bytes:
    return common.read_bytes()
