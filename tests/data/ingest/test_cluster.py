"""Loading on a real Dask cluster, from the installed package."""

import subprocess
import time

from data.query.source import LocalSource
from data.registry import RESOURCES
from data.store import Store
from tests.data.store.test_store import listed, on_disk
from tests.support.cluster import dask_cluster
from tests.support.ingest import load_files
from tests.support.installed import (
    installed,  # noqa: F401
    run,
)
from tests.support.messages import json_lines, message

WINDOW = [("from", "2026-06-01"), ("to", "2026-06-30")]


def figures(store):
    questions = [("transfers", [("by", "src,vo"), ("bin", bin)]) for bin in ("10m", "1d", "1mo")]
    source = LocalSource(store)
    return [
        source.query(RESOURCES[name].parse(WINDOW + parameters)).records()
        for name, parameters in (*questions, ("errors", []), ("attempts", []))
    ]


def test_a_cluster_that_loses_a_worker_gives_the_local_result(installed, store, tmp_path):  # noqa: F811
    folder, repeated = tmp_path / "input", message()
    folder.mkdir()
    for n in range(6):
        own = [message(f"2026-06-{15 + n % 2} 0{n}:30", "2026-06-14 23:00", error="no" * (n == 3)) for _ in range(20)]
        (folder / f"{n}.jsonl").write_bytes(json_lines([*own, repeated]) + b"{cut\n" * (n == 0))
    for n in (6, 7):  # the later one must replace the earlier
        (folder / f"{n}.csv").write_text(f"start,end,src,dst,bytes\n2026-06-10,2026-06-11,A,B,{n}\n")
    local = Store(tmp_path / "local")
    load_files(local, sorted(folder.iterdir()))

    with dask_cluster(installed.python, tmp_path) as dask:
        options = ["--store", "store", "--scheduler", dask.address]
        with subprocess.Popen(
            [installed.gridboard, "ingest", "input", *options], cwd=tmp_path, stdout=subprocess.PIPE, text=True
        ) as ingest:
            while ingest.poll() is None and not any(store.root.glob("scratch/*/*.parquet")):
                time.sleep(0.02)
            assert ingest.poll() is None
            dask.workers[0].kill()
            said = ingest.communicate(timeout=300)[0]
        assert ingest.returncode == 1
        assert "input/0.jsonl, line 22" in said
        assert said.endswith("123 loaded, 5 already known, 0 skipped, 1 set aside\n")
        assert figures(store) == figures(local)
        before = listed(store)
        run(installed.gridboard, "rebuild", *options, cwd=tmp_path)
    assert listed(store) != before
    assert figures(store) == figures(local)
    assert on_disk(store) == listed(store)
