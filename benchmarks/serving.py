"""How quickly the command starts, and what one heavy request does to a wall that shares its web process.

python -m benchmarks.serving STORE

STORE should be of grid size, with a year of history.
"""

import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx

from benchmarks.harness import Timing, report, report_timing, run_gridboard, serving, time_calls
from benchmarks.panels import panel_renderer
from data.core.clock import iso
from data.store import Store
from data.transfers.read.extent import extent

HEAVY = {
    "three days of links by 10 minutes, as XML": "transfers?last=3d&by=src,dst,vo&bin=10m&format=xml",
    "a year of links by day, refused": "transfers?last=365d&by=src,dst,vo,activity&bin=1d",
}


def during(heavy: str, light: Callable[[], object]) -> tuple[Timing, str]:
    outcome = []

    def send() -> None:
        began = time.perf_counter()
        with httpx.stream("GET", heavy, timeout=120, trust_env=False) as reply:
            size = sum(map(len, reply.iter_raw()))
        outcome.append(f"HTTP {reply.status_code}, {size / 1e6:,.0f} MB in {time.perf_counter() - began:.1f} s")

    (thread := threading.Thread(target=send)).start()
    samples: list[float] = []
    while thread.is_alive():
        samples += time_calls(light, repeats=1, warm_up=0).samples
    return Timing(samples), outcome[0]


def main(store: Path) -> None:
    end = f"to={iso(extent(Store(store).snapshot()).end)}"
    report_timing("gridboard --help", time_calls(lambda: run_gridboard("--help"), 10), median=300)
    with serving(store, GRIDBOARD_WORKERS="1") as url, panel_renderer(url, "overview") as render:
        overview = partial(render, "/", f"last=24h&{end}")
        report_timing("The Overview, uncached", time_calls(overview, 10))
        for what, address in HEAVY.items():
            timing, outcome = during(f"{url}/api/v1/{address}&{end}", overview)
            print(f"During {what} ({outcome}):")
            report("  the Overview, at worst", max(timing.samples), "ms", note=f"median {timing.median:,.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
