"""Real `gridboard` servers for tests."""

import socket
import subprocess
import time
from contextlib import contextmanager

import httpx

from tests.support.programs import GRIDBOARD, free_port


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*arguments, command=GRIDBOARD, **options):
    """Gives the process, with its first line of output as `greeting`, and an HTTP client for it."""
    port = free_port()
    arguments = [*command, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.greeting = process.stdout.readline()  # it listens by the time that it says so
            assert f":{port}/" in process.greeting
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
                yield process, http
        finally:
            process.terminate()
