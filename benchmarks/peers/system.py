"""What is asked of each system, Gridboard included."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from data.core.clock import DAY, HOUR, MONTH, Bin, Window
from data.rollup.planner import split_window

Sums = dict[tuple[str, ...], tuple[float, ...]]  # succeeded, failed and bytes, by link or by VO
_RESOLUTIONS = {"hourly": [HOUR], "daily": [DAY], "links": [HOUR, DAY, MONTH]}
_START_SECONDS = 300


@dataclass(frozen=True)
class Loaded:
    seconds: float
    disk: int  # bytes
    sums: Sums  # by VO


def split_by_resolution(rollup: str, window: Window) -> list[tuple[Bin, Window]]:
    """Returns the spans whose rows of a rollup add up to the window, each at the coarsest resolution that fits."""
    return sorted(split_window(window, _RESOLUTIONS[rollup]), key=lambda piece: piece[1])


def differences(ours: Sums, theirs: Sums) -> list[str]:
    """Lists the differences between two results. A row of zeros is the same as no row."""
    return [
        f"{' → '.join(key)}: {one} in Gridboard, but {other}"
        for key in sorted(ours.keys() | theirs.keys())
        for one, other in [(ours.get(key, (0, 0, 0)), theirs.get(key, (0, 0, 0)))]
        if not all(map(_equal, one, other))
    ]


def _equal(ours: float, theirs: float) -> bool:
    """Compares two sums. OpenSearch adds in floating point, which is exact only up to 2^53."""
    return ours == theirs or (isinstance(theirs, float) and ours > 2**53 and abs(ours - theirs) < ours * 1e-12)


def client(url: str) -> httpx.Client:
    """Opens one kept-alive connection, without compression, which on loopback only costs time."""
    return httpx.Client(base_url=url, timeout=1800, trust_env=False, headers={"Accept-Encoding": "identity"})


def checked(reply: httpx.Response) -> httpx.Response:
    if reply.is_error:
        raise SystemExit(f"{reply.request.method} {reply.url.path}: {reply.status_code} {reply.text[:1000]}")
    return reply


@contextmanager
def server(command: Sequence[object], log: Path, port: int, ready: str, **options: Any) -> Iterator[httpx.Client]:
    """Runs a program until the block ends. It has started when the path `ready` answers."""
    with (
        log.open("w") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options) as process,
        client(f"http://127.0.0.1:{port}") as http,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(http, ready):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{command[0]} did not start. The end of {log}:\n{log.read_text()[-2000:]}")
                time.sleep(0.3)
            yield http
        finally:
            process.terminate()


def _answers(http: httpx.Client, path: str) -> bool:
    with suppress(httpx.TransportError):
        return http.get(path).is_success
    return False
