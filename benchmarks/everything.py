"""Every page, API resource and command that reads, uncached and worst first.

python -m benchmarks.everything STORE [small|grid|tenfold]

With a size, it only adds the simulated subjects that the store lacks, which can take ten minutes.
The server stops a query after 3 s, which keeps a run short.
"""

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import aiohttp
import httpx

from benchmarks import grid
from benchmarks.harness import report, serving
from benchmarks.viewers.browser import Log, Tab
from callbacks import PAGES
from data import simulation
from data.core import clock
from data.core.clock import DAY, HOUR, TEN_MINUTES, Window, iso
from data.ingest.load import Options, load_files, open_load
from data.query.query import listed
from data.registry import FEEDS, RESOURCES
from data.simulation import pipelines, replicas, storage
from data.simulation.files import WRITERS
from data.simulation.network import site_names
from data.store import Store
from data.transfers.read.extent import extent
from tests.support.programs import GRIDBOARD


@dataclass(frozen=True)
class Size:
    per_day: int  # FTS attempts, and as many XRootD closes
    days: int  # of FTS messages, after a year of daily rows
    haste: float  # of pipelines, for 30 days
    collections: int


SIZES = {
    "small": Size(10_000, 7, 0.1, 10_000),
    "grid": Size(3_000_000, 7, 1, 1_000_000),
    "tenfold": Size(30_000_000, 1, 5.7, 1_000_000),
}
WINDOWS = ("last=4h", "last=7d", "last=365d")
SITE, LINK = "site=CERN-PROD", "src=CERN-PROD&dst=FZK-LCG2"
# What a page or a resource needs in order to have work to do.
NEEDS = {"/site": SITE, "/link": LINK, "transfers": "by=src,dst", "selection": f"stream={replicas.STREAMS[0]}"}
EXTRAS = (
    "transfers?by=vo&bin=1w&src=GLOW&dst=SPRACE&last=365d",
    "transfers?by=protocol,ip_version&bin=1d&vo=!cms&last=30d",
    "speeds?by=src,dst&last=7d",
    "attempts?limit=100&search=checksum&last=30d",
    "attempts?limit=100&search=nowhere-to-be-found&last=30d",
)
COMMANDS = (
    "--help",
    "query transfers by=src,dst last=7d --store STORE",
    "report --out - --store STORE",
    "loads --store STORE",
    "doctor --store STORE",
    "probe --store STORE",
    "aside --store STORE",
    f"replicas select --stream {replicas.STREAMS[0]} --store STORE",
)
Call = Callable[[datetime], str]  # given the window's end; returns what went wrong, if anything


def fill(store: Store, size: Size) -> None:
    network = simulation.Grid(size.per_day)
    end = (extent(store.snapshot()) or grid.MESSAGES).end
    week, hours = Window(DAY.floor(end - size.days * DAY.width), end), Window(end - 2 * HOUR.width, end)
    known = store.snapshot().metadata.get("feeds", {})
    with store.scratch() as scratch:
        if "fts" not in known:
            for kind in ("topology", "daily"):
                with (scratch / kind).open("wb") as file:
                    list(WRITERS[kind](network, Window(week.start - 365 * DAY.width, week.start), file))
                load_files(store, [scratch / kind], Options(FEEDS))
        with open_load(store, Options(FEEDS)) as load:
            if "fts" not in known:
                load.messages("simulation", simulation.messages(network, week.start, end))
            if "xrootd" not in known:
                load.messages("simulation", storage.xrootd(network, storage.StorageLoad(size.per_day, 10, 1600), hours))
                load.messages("simulation", storage.eos(network, storage.StorageLoad(size.per_day // 3, 1000), hours))
            if "runs" not in store.snapshot().tables:
                pipelines.write_registry(scratch / "registry")
                load.file(scratch / "registry")
                load.messages("simulation", pipelines.entries(Window(end - 30 * DAY.width, end), size.haste))
            if "replicas" not in known:
                for path in replicas.write(scratch, size.collections, site_names(network)[:100]):
                    load.file(path)


def resources(http: httpx.Client) -> Iterator[tuple[str, Call]]:
    def call(address: str, end: datetime) -> str:
        reply = http.get(f"/api/v1/{address}&to={iso(end)}")
        return "" if reply.is_success else f"HTTP {reply.status_code} {reply.text[:90]}"

    addresses = list(EXTRAS)
    for name, kind in listed(RESOURCES).items():
        searches = [*WINDOWS, f"last=30d&{SITE}"] if "src" in kind.parameters() else WINDOWS[::2]
        addresses += [f"{name}?{_joined(NEEDS.get(name), search)}" for search in searches]
    return ((f"API {address}", partial(call, address)) for address in addresses)


def pages(runner: asyncio.Runner, tab: Tab, log: Log) -> Iterator[tuple[str, Call]]:
    def call(path: str, search: str, end: datetime) -> str:
        log.errors.clear()
        runner.run(tab.go(path, f"{search}&to={iso(end)}"))
        return "; ".join(log.errors)

    for path in (shown.path for shown in PAGES):
        for search in (_joined(NEEDS.get(path), window) for window in WINDOWS):
            yield f"Page {path}?{search}", partial(call, path, search)


def commands(store: Path) -> Iterator[tuple[str, Call]]:
    def call(command: str, end: datetime) -> str:
        arguments = [str(store) if word == "STORE" else word for word in command.split()]
        code = subprocess.run([*GRIDBOARD, *arguments], capture_output=True).returncode
        return f"exit {code}" if code else ""

    return ((f"gridboard {command.removesuffix(' --store STORE')}", partial(call, command)) for command in COMMANDS)


def _joined(*parts: str | None) -> str:
    return "&".join(filter(None, parts))


def timed(call: Call, end: datetime) -> tuple[float, str]:
    """Returns the median of three, or of as many as begin in half a second.

    Each window is new, so none can be shared.
    """
    seconds: list[float] = []
    while len(seconds) < 3 and sum(seconds) < 0.5:
        began = time.perf_counter()
        fault = call(end - len(seconds) * TEN_MINUTES.width)
        seconds.append(time.perf_counter() - began)
    return statistics.median_low(seconds) * 1000, fault


def main(store: Store) -> None:
    end, log, results = min(extent(store.snapshot()).end, clock.now()), Log(), []
    with (
        serving(store.root, GRIDBOARD_WORKERS="1", GRIDBOARD_QUERY_SECONDS="3") as url,
        httpx.Client(base_url=url, timeout=60, trust_env=False) as http,
        asyncio.Runner() as runner,
    ):

        async def opened() -> Tab:
            session = aiohttp.ClientSession(url, headers={"Content-Type": "application/json"})
            tab = Tab(await sessions.enter_async_context(session), log)
            await tab.open("/", "last=1h")  # which also warms the server up
            return tab

        sessions = AsyncExitStack()
        # A page's limit is that of a change of filter, which must also be painted.
        for cases, limit in ((resources(http), 150), (pages(runner, runner.run(opened()), log), 400)):
            results += [(*timed(call, end), name, limit) for name, call in cases]
        runner.run(sessions.aclose())
    results += [(*timed(call, end), name, 300 if "--help" in name else 2000) for name, call in commands(store.root)]
    for milliseconds, fault, name, limit in sorted(results, key=lambda row: -row[0] / row[3]):
        report(name, milliseconds, "ms", limit, note=fault)


if __name__ == "__main__":
    chosen = Store(Path(sys.argv[1]))
    fill(chosen, SIZES[sys.argv[2]]) if sys.argv[2:] else main(chosen)
