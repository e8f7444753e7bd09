"""2,500 simulated pipelines with 2 M runs in 30 days: `python -m benchmarks.pipelines STORE`.

A store that does not exist yet is filled first, which takes a few minutes.
"""

import sys
import tempfile
import time
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import httpx

from benchmarks.harness import Timing, browser_page, report, report_timing, serving, time_get, time_paint
from data.core import clock
from data.core.clock import Window
from data.ingest.load import Options, open_load
from data.registry import FEEDS
from data.simulation import pipelines
from data.store import Store

HASTE = 5.7
MONTH = timedelta(days=30)
QUERY_MS, PAINT_MS = 150, 400
PIPELINE = "load_orders_oracle"
QUERIES = [
    "runs?limit=100",
    "runs",
    "runs?limit=100&offset=10000",
    "runs?limit=100&status=FAILED",
    "runs?limit=100&status=REJECTED",
    "runs?limit=100&sort=longest",
    "runs?limit=100&sort=oldest",
    "runs?stuck=true",
    f"runs?pipeline={PIPELINE}",
    "runs?limit=100&instance=prod-asia&namespace=risk",
    "run_counts",
    "run_counts?by=status,instance,cluster&bin=1d",
    "run_counts?by=status,instance,cluster&bin=1h&last=3d",
    "run_counts?bin=1h",
    "run_counts?by=instance,namespace,pipeline",
    "pipelines?limit=100",
    "pipelines?state=failing",
    "run_choices",
]
FILTERS = [
    {"instance": "prod-europe"},
    {"status": "FAILED"},
    {"instance": None, "status": None},
    {"namespace": "risk"},
    {"namespace": None, "pipeline": PIPELINE},
    {"pipeline": None},
    {"last": "7d"},
    {"last": None},
]


def fill(store: Store, window: Window) -> int:
    with open_load(store, Options(FEEDS)) as load, tempfile.TemporaryDirectory() as folder:
        if not store.exists():
            pipelines.write_registry(registry := Path(folder, "registry.parquet"))
            load.file(registry)
        load.messages("simulation", pipelines.entries(window, HASTE))
    return load.report.total("loaded")


def catch_up(store: Store) -> Timing:
    """Brings the store up to now, and times its last few minutes as a poller would load them."""
    newest, now, samples = store.snapshot().span("runs").end, clock.now(), []
    minutes = [now - timedelta(minutes=back) for back in range(5, -1, -1)]
    fill(store, Window(min(newest, minutes[0]), minutes[0]))
    for start, end in pairwise(minutes):
        began = time.perf_counter()
        fill(store, Window(start, end))
        samples.append((time.perf_counter() - began) * 1000)
    return Timing(samples)


def main(store: Store) -> bool:
    if not store.exists():
        began, end = time.perf_counter(), clock.now() - timedelta(minutes=5)
        lines = fill(store, Window(end - MONTH, end))
        report("simulate and load log lines", lines / (time.perf_counter() - began), "/s")
    report_timing("simulate and load one more minute", catch_up(store))
    with serving(store.root) as url, httpx.Client(base_url=f"{url}/api/v1/", trust_env=False) as api:
        met = [report("runs in the window", api.get("run_counts").json()["rows"][0]["runs"], "", at_least=2e6)]
        [run] = api.get("runs?last=1d&sort=oldest&limit=1&status=FAILED").json()["rows"]
        timed = {query: query for query in QUERIES} | {f"runs?{n}=...": f"runs?{n}={run[n]}" for n in ("key", "run_id")}
        met += [report_timing(name, time_get(f"{url}/api/v1/{query}", 10), QUERY_MS) for name, query in timed.items()]
        with browser_page(f"{url}/pipelines?refresh=0") as page:
            met.append(report_timing("filter to paint", time_paint(page, FILTERS * 2), PAINT_MS))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(Store(Path(sys.argv[1]))))
