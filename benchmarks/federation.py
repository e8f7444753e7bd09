"""A federation of four members, each behind a delay of 200 ms, against the slowest of them asked directly.

python -m benchmarks.federation FOLDER

The first run simulates the members' stores in FOLDER: a day at grid size, a quarter of it in each.
"""

import itertools
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from benchmarks.harness import report, run_gridboard, serving, time_calls, time_get
from benchmarks.panels import panel_renderer
from tests.support.programs import GRIDBOARD

MEMBERS, DELAY_SECONDS, TARGET = 4, 0.2, 1.3
DAY = "from=2026-06-15&to=2026-06-15"
ANSWERS = {
    "Totals": f"transfers?{DAY}",
    "Totals, no window given": "transfers",
    "Matrix": f"transfers?{DAY}&by=src,dst",
    "Timeline": f"transfers?{DAY}&by=vo&bin=10m",
    "1,000 attempts": f"attempts?{DAY}",
    "Errors": f"errors?{DAY}",
    "Incidents": f"incidents?{DAY}",
}


def prepare(store: Path, seed: int) -> None:
    simulate = [*GRIDBOARD, "simulate", "--end=2026-06-16", f"--per-day={3_000_000 // MEMBERS}", f"--seed={seed}"]
    run_gridboard(*simulate[2:], "--kind=topology", sites := store.with_suffix(".parquet"))
    run_gridboard("topology", "--store", store, sites)
    with subprocess.Popen([*simulate, "-"], stdout=subprocess.PIPE) as messages:
        run_gridboard("ingest", "--store", store, "-", stdin=messages.stdout)


@contextmanager
def delayed(url: str) -> Iterator[str]:
    """Starts a proxy that holds each request back, as a long way would."""

    class Proxy(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            time.sleep(DELAY_SECONDS)
            reply = member.request(self.command, self.path, content=body, headers={"Content-Type": "application/json"})
            self.send_response_only(reply.status_code)
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = forward  # noqa: N815

    ThreadingHTTPServer.request_queue_size = 100
    with httpx.Client(base_url=url, timeout=60) as member, ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def time_page(url: str) -> float:
    """Times the Overview's main panel. Each address differs by a parameter that means nothing, so none is cached."""
    numbers = itertools.count(10)
    with panel_renderer(url, "overview") as render:
        return time_calls(lambda: render("/", f"{DAY}&refresh={next(numbers)}"), 3, 1).median


def compare(what: str, together: float, alone: list[float]) -> bool:
    note = f"{together:,.0f} ms against {max(alone):,.0f}"
    return report(what, 100 * together / max(alone), "%", 100 * TARGET, note=note)


def main(folder: Path) -> bool:
    stores = [folder / f"member-{number}" for number in range(MEMBERS)]
    folder.mkdir(parents=True, exist_ok=True)
    for seed, store in enumerate(stores):
        if not store.exists():
            prepare(store, seed)
    with ExitStack() as stack:
        # Real members have cores of their own. Here they share ours, so they keep their results.
        served = [stack.enter_context(serving(s, GRIDBOARD_WORKERS="1", GRIDBOARD_CACHE_MB="100")) for s in stores]
        members = [stack.enter_context(delayed(url)) for url in served]
        upstreams = [f"--upstream=member{number}={url}" for number, url in enumerate(members)]
        federation = stack.enter_context(serving(None, *upstreams, GRIDBOARD_WORKERS="1"))
        met = []
        for what, address in ANSWERS.items():
            alone = [time_get(f"{url}/api/v1/{address}", 3).median for url in members]
            met.append(compare(what, time_get(f"{federation}/api/v1/{address}", 5).median, alone))
        met.append(compare("Overview", time_page(federation), [*map(time_page, members)]))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))
