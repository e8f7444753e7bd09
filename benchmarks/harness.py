"""What benchmarks share: a real server, timers for requests, commands and paints, and a row of results."""

import math
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from playwright.sync_api import Page, sync_playwright

from tests.support.programs import GRIDBOARD, free_port, program


@dataclass(frozen=True)
class Timing:
    """In milliseconds."""

    samples: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def p95(self) -> float:
        return sorted(self.samples)[math.ceil(0.95 * len(self.samples)) - 1]


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    output: str


def report(
    what: str, value: float, unit: str, at_most: float | None = None, at_least: float | None = None, note: str = ""
) -> bool:
    """Prints one result beside its target, and returns whether the target is met."""
    met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    target = f"at most {at_most:,g}" if at_most else f"at least {at_least:,g}" if at_least else ""
    verdict = target and ("met" if met else "MISSED")
    print(f"{what:<58}{value:>12,.{int(value < 1000)}f} {unit:<7}{target:<18}{verdict:<8}{note}".rstrip(), flush=True)
    return met


def report_timing(what: str, timing: Timing, median: float | None = None, p95: float | None = None) -> bool:
    """Reports a timing against a target for its median or for its 95th percentile."""
    if p95:
        return report(f"{what}, p95", timing.p95, "ms", p95, note=f"median {timing.median:,.1f}")
    return report(what, timing.median, "ms", median, note=f"p95 {timing.p95:,.1f}")


def time_calls(call: Callable[[], object], repeats: int = 20, warm_up: int = 2) -> Timing:
    samples = []
    for _ in range(warm_up + repeats):
        began = time.perf_counter()
        call()
        samples.append((time.perf_counter() - began) * 1000)
    return Timing(samples[warm_up:])


def time_get(url: str, repeats: int = 20) -> Timing:
    """Times the whole reply, uncompressed, over one kept-alive connection."""
    with httpx.Client(timeout=60, trust_env=False, headers={"Accept-Encoding": "identity"}) as client:
        return time_calls(lambda: client.get(url).raise_for_status(), repeats)


def run_gridboard(*arguments: object, **options: Any) -> Run:
    """Runs a command, which must succeed. The time includes starting Python."""
    began = time.perf_counter()
    with subprocess.Popen([*GRIDBOARD, *map(str, arguments)], stdout=subprocess.PIPE, text=True, **options) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"gridboard {' '.join(map(str, arguments))} failed:\n{output}")
    return Run(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6, output)


@contextmanager
def serving(store: Path | None, *arguments: str, **environment: str) -> Iterator[str]:
    """Runs `gridboard serve` and gives its address. Results are not cached unless GRIDBOARD_CACHE_MB is given."""
    port = free_port()
    command = [*GRIDBOARD, "serve", "--port", str(port), *(["--store", str(store)] if store else []), *arguments]
    environment = {**os.environ, "GRIDBOARD_CACHE_MB": "0", **environment}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()  # it listens by the time that it says so
            url = f"http://127.0.0.1:{port}"
            httpx.get(url, timeout=60, trust_env=False)
            yield url
        finally:
            server.terminate()


@contextmanager
def browser_page(url: str) -> Iterator[Page]:
    """Opens Chromium on a page that has rendered its data."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(url)
        page.wait_for_selector(".body:not([hidden])")
        page.wait_for_timeout(1500)
        yield page


_PAINT = """([changes, selector]) => new Promise((resolve, reject) => {
  const began = performance.now();
  let painted, quiet = setTimeout(() => reject(new Error("nothing was redrawn")), 20000);
  const watcher = new MutationObserver(() => {
    requestAnimationFrame(() => setTimeout(() => (painted = performance.now())));
    clearTimeout(quiet);
    quiet = setTimeout(() => (watcher.disconnect(), resolve(painted - began)), 700);
  });
  watcher.observe(document.querySelector(selector), { subtree: true, childList: true, characterData: true });
  gridboard.go(changes);
})"""


def time_paint(page: Page, changes: Sequence[Mapping[str, Any]], selector: str = ".body") -> Timing:
    """Times each change of the URL's parameters, up to the frame after the last change that it makes to the page."""
    return Timing([page.evaluate(_PAINT, [change, selector]) for change in changes])
