"""From a real ActiveMQ to the API, with a simulated day at grid size already stored.

    python -m benchmarks.collector [FOLDER]

A folder keeps the stored day for the next run. Producer, broker, collector and server share the machine.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil

from benchmarks.harness import Timing, report, report_timing, serving
from data import simulation
from data.ingest.load import Options, open_load
from data.registry import FEEDS
from data.store import Store
from tests.support.activemq import ActiveMQ, until
from tests.support.programs import GRIDBOARD

QUEUE = "/queue/benchmark"
GRID = simulation.Grid(per_day=3_600_000)  # the simulated June is quiet, and this gives it 3 M a day
DAY = datetime(2026, 6, 15, tzinfo=UTC)
LAST_MINUTES = DAY + timedelta(hours=23, minutes=50)  # when a day's files are largest
NORMAL_RATE = 3_000_000 / 86_400
NORMAL_SECONDS = 40
FLOOD = timedelta(hours=4)  # of the grid's messages, sent as fast as the broker takes them


def prepare(folder):
    if not (folder / "ready").exists():
        with open_load(Store(folder / "day"), Options(FEEDS)) as load:
            load.messages("simulation", simulation.messages(GRID, DAY, LAST_MINUTES))
        (folder / "ready").touch()


def bodies(start, end):
    return [line + b"\x04" for chunk in simulation.messages(GRID, start, end) for line in chunk.splitlines()]


def transaction(messages):
    """Returns ready-made frames, so that the producer takes little of the machine."""
    head = f"SEND\ndestination:{QUEUE}\npersistent:true\ntransaction:t\n\n".encode()
    sends = b"".join(head + body + b"\0" for body in messages)
    return b"BEGIN\ntransaction:t\n\n\0" + sends + b"COMMIT\ntransaction:t\n\n\0"


@contextmanager
def producing(broker):
    with socket.create_connection(("127.0.0.1", broker.port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(b"CONNECT\naccept-version:1.1\nhost:benchmark\n\n\0")
        connection.recv(1000)
        yield connection.sendall


@contextmanager
def collecting(store, broker):
    command = [*GRIDBOARD, "collect", "--store", store, "--broker", broker.url, "--queue", QUEUE]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as collector:
        try:
            assert any("connected" in line for line in collector.stderr)
            yield psutil.Process(collector.pid)
        finally:
            collector.terminate()


def normal_rate(send, counted, collector):
    """Measures each message's time from being sent until the API first counts it."""
    messages = bodies(LAST_MINUTES, DAY + timedelta(days=1))[: round(NORMAL_RATE * NORMAL_SECONDS)]
    before, sent, delays, began = counted(), [], [], time.perf_counter()

    def produce():
        for number, body in enumerate(messages):
            time.sleep(max(began + number / NORMAL_RATE - time.perf_counter(), 0))
            sent.append(time.perf_counter())
            send(transaction([body]))

    collector.cpu_percent()
    threading.Thread(target=produce, daemon=True).start()
    while len(delays) < len(messages):
        seen = counted() - before
        delays += [(time.perf_counter() - moment) * 1000 for moment in sent[len(delays) : seen]]
        time.sleep(0.1)
    report_timing(f"Broker to API at {NORMAL_RATE:.0f} messages a second", Timing(delays), p95=5000)
    report("  the slowest message", max(delays), "ms", at_most=5000)
    report("  the collector's share of one core", collector.cpu_percent(), "%")


def flood(send, counted, collector):
    messages = bodies(DAY + timedelta(days=1), DAY + timedelta(days=1) + FLOOD)
    frames = [transaction(messages[first : first + 1000]) for first in range(0, len(messages), 1000)]
    wanted, began, memory = counted() + len(messages), time.perf_counter(), 0
    threading.Thread(target=lambda: list(map(send, frames)), daemon=True).start()
    while counted() < wanted:
        memory = max(memory, collector.memory_info().rss)
        time.sleep(0.5)
    seconds = time.perf_counter() - began
    note = f"{len(messages):,} of {sum(map(len, messages)) / len(messages):,.0f} bytes in {seconds:.0f} s"
    report("Sustained, from the first send to the last count", len(messages) / seconds, "/s", at_least=7000, note=note)
    report("  the collector's memory", memory / 1e6, "MB")
    return wanted


def main(folder):
    prepare(folder)
    with tempfile.TemporaryDirectory(dir=folder) as work:
        store = Path(shutil.copytree(folder / "day", Path(work) / "store", copy_function=os.link))
        with (
            ActiveMQ(Path(work)) as broker,
            serving(store) as url,
            httpx.Client(timeout=60, trust_env=False) as client,
            producing(broker) as send,
        ):

            def counted():
                [row] = client.get(f"{url}/api/v1/transfers?from=2026-06-15&to=2026-06-16").json()["rows"]
                return row["succeeded"] + row["failed"] + row["aborted"]

            with collecting(store, broker) as collector:
                report("Already stored", counted(), "records")
                normal_rate(send, counted, collector)
                wanted = flood(send, counted, collector)
            until(lambda: not broker.left_in(QUEUE), 10)
            assert counted() == wanted, "a message was counted twice"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve())
