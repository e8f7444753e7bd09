"""Simulated viewers refreshing while the collector writes: `python -m benchmarks.viewers FOLDER`.

The folder keeps the store for the next run. Viewers, server and collector share the machine.
"""

import argparse
import asyncio
import signal
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import httpx
import psutil

from benchmarks import grid
from benchmarks.harness import Timing, report, report_timing, serving
from benchmarks.peers.workload import Workload
from benchmarks.viewers import audience, checking, feeding
from benchmarks.viewers.browser import REFRESH_SECONDS, Log
from data.core import clock
from data.core.clock import HOUR, Window
from data.core.settings import Settings

_P95_MS, _WORKER_MB = 300, 500
_STEPS = 10  # in which memory is shown


@dataclass
class ProcessUsage:
    processes: dict[str, psutil.Process]
    megabytes: dict[str, list[float]] = field(default_factory=dict)  # each second
    cores: dict[str, float] = field(default_factory=dict)

    async def follow(self, seconds: float) -> None:
        await asyncio.sleep(audience.ARRIVAL_SECONDS)
        until = time.time() + seconds
        for process in self.processes.values():
            process.cpu_percent()
        while time.time() < until:
            for name, process in self.processes.items():
                self.megabytes.setdefault(name, []).append(process.memory_info().rss / 1e6)
            await asyncio.sleep(1)
        self.cores = {name: process.cpu_percent() / 100 for name, process in self.processes.items()}


def failing_links(url: str) -> dict[audience.Link, int]:
    reply = httpx.get(f"{url}/api/v1/transfers?by=src,dst&last=4h", timeout=60, trust_env=False)
    return {(row["src"], row["dst"]): row["failed"] + 1 for row in reply.raise_for_status().json()["rows"]}


def web_workers() -> dict[str, psutil.Process]:
    [server] = (child for child in psutil.Process().children() if "serve" in child.cmdline())
    return {f"Web worker {number}": worker for number, worker in enumerate(server.children(), 1)}


async def run(url: str, viewers: list[str], seconds: float, usage: ProcessUsage) -> Log:
    log, _ = await asyncio.gather(audience.watch(url, viewers, failing_links(url), seconds), usage.follow(seconds))
    return log


def report_times(log: Log, viewers: int, seconds: float) -> None:
    for kind, title, target in (
        ("refresh", "Refresh, until the page's last reply", _P95_MS),
        ("click", "Click, until the page's last reply", None),
        ("request", "One request", _P95_MS),
    ):
        parts = {name: samples for (of, name), samples in sorted(log.milliseconds.items()) if of == kind}
        if parts:
            _report_time(title, [sample for samples in parts.values() for sample in samples], target)
        for name, samples in parts.items():
            _report_time(f"  {name}", samples)
    # A tab that waits asks for nothing more, so a slow server is asked less.
    done = sum(len(samples) for (kind, _), samples in log.milliseconds.items() if kind == "refresh")
    report("Refreshes made", 100 * done / (viewers * seconds / REFRESH_SECONDS), "%", note="of one a viewer in 10 s")


def _report_time(what: str, samples: list[float], target: float | None = None) -> None:
    timing = Timing(samples)
    report(f"{what}, p95", timing.p95, "ms", target, note=f"median {timing.median:,.1f} of {len(samples):,}")


def report_usage(usage: ProcessUsage) -> None:
    for name, sizes in usage.megabytes.items():
        target = _WORKER_MB if name.startswith("Web") else None
        note = f"median {statistics.median(sizes):.0f}; {usage.cores[name]:.2f} of a core"
        report(f"{name}, peak memory", max(sizes), "MB", target, note=note)
        step = max(len(sizes) // _STEPS, 1)
        print(
            "  medians over time:",
            *(f"{statistics.median(sizes[at : at + step]):.0f}" for at in range(0, len(sizes), step)),
        )


def report_faults(log: Log, verdict: checking.Mismatches) -> None:
    print(f"Errors: {log.errors.total():,}", *(f"{n:,} of {what}" for what, n in log.errors.most_common()), sep="\n  ")
    print(f"Wrong answers: {len(verdict.wrong):,} of {verdict.checked:,} checked", *verdict.wrong[:5], sep="\n  ")
    if verdict.behind:
        report_timing("A page's lag behind the drop folder", Timing(verdict.behind))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.viewers", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="keeps the store between runs")
    add("--viewers", type=int, default=200, help="(%(default)s)")
    add("--only", action="append", choices=audience.MIX, help="viewers of this kind; repeatable")
    add("--minutes", type=float, default=20, help="(%(default)s)")
    add("--per-day", type=int, default=grid.PER_DAY, help="attempts a day (%(default)s)")
    add("--days", type=int, default=365, help="of history, at least 8 (%(default)s)")
    add("--store", type=Path, help="a recent store of the same simulated grid to start from; only read")
    add("--prepare", action="store_true", help="bring the store up to date, and time nothing")
    options = parser.parse_args()
    if options.days < 8 or options.per_day < 1000 or options.viewers < 1 or options.minutes < 0.25:
        parser.error("give at least 8 --days, 1000 --per-day, 1 --viewers and 0.25 --minutes")
    return options


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that the server and collector are stopped too
    options = parse()
    folder, seconds = options.folder.resolve() / f"viewers-{options.per_day}x{options.days}", options.minutes * 60
    work = Workload(folder, options.per_day, options.days, HOUR.floor(clock.now()))
    store, loaded_until = feeding.live_store(work, options.store)
    if options.prepare:
        return
    coming = Window(loaded_until, clock.now() + timedelta(seconds=seconds, minutes=2))
    cache = str(Settings.model_fields["cache_mb"].default)
    with tempfile.TemporaryDirectory(dir=folder) as scratch, serving(store, GRIDBOARD_CACHE_MB=cache) as url:
        with feeding.collecting(store, work.grid, coming, Path(scratch)) as (collector, drops):
            usage = ProcessUsage(web_workers() | {"Collector": collector, "Viewers": psutil.Process()})
            log = asyncio.run(run(url, audience.roles(options.viewers, options.only), seconds, usage))
        verdict = checking.check(url, log.shown, drops, work.grid)
    print(f"\n{options.viewers} simulated viewers for {options.minutes:g} minutes, {work.per_day:,} attempts a day")
    report_times(log, options.viewers, seconds)
    report_usage(usage)
    report_faults(log, verdict)
    if log.errors or verdict.wrong or not verdict.checked:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
