"""A real Dask scheduler and worker processes, on loopback."""

import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.support.programs import free_port


@dataclass
class Dask:
    address: str
    workers: list[subprocess.Popen]
    client: object


@contextmanager
def dask_cluster(python, folder, workers=2):
    import distributed

    with ExitStack() as stack:
        log = stack.enter_context((folder / "dask.log").open("w"))

        def start(part, *arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [python, "-m", f"distributed.cli.dask_{part}", *local, *arguments]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
            stack.callback(process.kill)
            return process

        port = free_port()
        address = f"tcp://127.0.0.1:{port}"
        start("scheduler", "--port", str(port))
        options = ["--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--local-directory", folder]
        started = [start("worker", address, *options) for _ in range(workers)]
        client = stack.enter_context(distributed.Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(workers, 120)
        yield Dask(address, started, client)
