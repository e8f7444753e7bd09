"""Running jobs on this machine's cores. A subclass hands them to a cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
Job = tuple[Any, ...]


class Workers:
    def __init__(self, progress: Callable[[str, int], None] = lambda doing, read: None) -> None:
        self.progress = progress  # told what is being done, and how many more bytes of input were read

    def map(self, function: Callable[..., T], shared: Any, jobs: Sequence[Job]) -> Iterator[T]:
        """Yields `function(shared, *job)` for each job, in order. A job may run twice, so it only writes new files."""
        # Small partitions cannot keep DuckDB's threads busy, so several are computed at once.
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            yield from pool.map(lambda job: function(shared, *job), jobs)
