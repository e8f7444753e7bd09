"""Gridboard as it is installed: `gridboard serve` without its cache of results, and `gridboard ingest`."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
import orjson

from benchmarks.harness import run_gridboard, serving
from benchmarks.peers.system import Loaded, Sums, checked, client
from benchmarks.peers.workload import MEASURES
from data.core.clock import Window, iso


class Gridboard:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def matrix(self, _rollup: str, window: Window) -> bytes:
        question = {"by": "src,dst", "from": iso(window.start), "to": iso(window.end)}
        return checked(self._http.get("/api/v1/transfers", params=question)).content

    def sums(self, reply: bytes) -> Sums:
        return _sums(reply, "src", "dst")


@contextmanager
def running(store: Path) -> Iterator[Gridboard]:
    with serving(store) as url, client(url) as http:
        yield Gridboard(http)


def load(files: Sequence[Path], folder: Path) -> tuple[Loaded, float]:
    """Loads the messages, and also returns the peak memory in MB.

    The time includes starting Python, and the disk every file of the store.
    """
    with tempfile.TemporaryDirectory(dir=folder) as store:
        run = run_gridboard("ingest", *files, "--store", store)
        disk = sum(path.stat().st_size for path in Path(store).rglob("*") if path.is_file())
        with serving(Path(store)) as url, client(url) as http:
            reply = checked(http.get("/api/v1/transfers?by=vo&from=2020-01-01&to=2029-12-31"))
    return Loaded(run.seconds, disk, _sums(reply.content, "vo")), run.peak_mb


def _sums(reply: bytes, *keys: str) -> Sums:
    rows = orjson.loads(reply)["rows"]
    return {tuple(row[key] for key in keys): tuple(int(row[name]) for name in MEASURES) for row in rows}
