"""Collectors for tests, and a relay that cuts their connections."""

import json
import socket
import threading
from contextlib import contextmanager, suppress

from data.collector import collector
from data.core.settings import Settings
from data.registry import FEEDS, source_jobs
from tests.support.messages import message

DAY = "from=2026-06-15&to=2026-06-15"


@contextmanager
def run_collector(store, **collect):
    """Runs a collector on threads of this process. It must stop cleanly."""
    settings, stop, ended = Settings(collect={"load_seconds": 0.1, "min_free_gb": 0, **collect}), threading.Event(), []
    thread = threading.Thread(target=lambda: ended.append(collector.collect(settings, store, FEEDS, source_jobs, stop)))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert ended == [True]


@contextmanager
def listening(serve):
    """Calls `serve` on a thread for each connection to a free port, which it gives."""

    def one(connection):
        with connection, suppress(OSError):
            serve(connection)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=one, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


class Relay:
    """Passes bytes to a port. Each connection in turn meets a fate after so many bytes of replies.

    It is "cut" with no TLS goodbye, as by a crash, or goes "silent", as behind a firewall that forgot it.
    """

    def __init__(self, port, fates):
        self.port, self.fates, self.seen = port, list(fates), bytearray()

    def __call__(self, client):
        fate, left = self.fates[0] if self.fates else (None, float("inf"))
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            requests = threading.Thread(target=self._forward, args=(client, server), daemon=True)
            requests.start()
            while left > 0 and (data := server.recv(min(left, 65536))):
                self.seen += data
                client.sendall(data)
                left -= len(data)
            if left <= 0:
                self.fates.pop(0)
            if fate == "silent" and left <= 0:
                requests.join()
            client.shutdown(socket.SHUT_RDWR)

    def _forward(self, client, server):
        with suppress(OSError):
            while data := client.recv(65536):
                self.seen += data
                server.sendall(data)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)


def body(**fields):
    return json.dumps(message(**fields), ensure_ascii=False).encode()
