"""The replica catalogue with 1 M simulated collections and 3 M replicas at 100 sites.

python -m benchmarks.replicas FOLDER [load] [time_queries] [page] [change] [mirror]

`load` makes FOLDER/store, which the other parts use. With no part named, all of them run.
"""

import itertools
import os
import random
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import httpx

from benchmarks.harness import (
    browser_page,
    report,
    report_timing,
    run_gridboard,
    serving,
    time_calls,
    time_get,
    time_paint,
)
from data.simulation import replicas
from data.store import db

COLLECTIONS = 1_000_000
SITES = [f"SITE-{number:03}" for number in range(100)]
STREAMS = [f"{stream}{number}" for stream in replicas.STREAMS for number in range(7)]  # 10,204 collections each
STREAM = "Jpsitoll3"


def command(what, *arguments, repeats=5):
    runs = [run_gridboard(*arguments, stderr=subprocess.DEVNULL) for _ in range(repeats)]
    seconds = statistics.median(run.seconds for run in runs)
    report(what, seconds * 1000, "ms")


def load(folder):
    shutil.rmtree(folder / "store", ignore_errors=True)
    tables = replicas.write(folder, COLLECTIONS, SITES, STREAMS)
    command("Load both tables", "ingest", *tables, "--store", folder / "store", repeats=1)


def scattered(folder, count):
    """Names from all over the catalogue, so that no part of a file can be skipped. Each is on some disk."""
    sql = f"""SELECT collection FROM {db.parquet("path")} WHERE status = 'backed up' ORDER BY hash(pfn) LIMIT $count"""
    return [name for (name,) in db.rows(sql, path=folder / "replicas.parquet", count=count)]


def time_queries(folder):
    store, names = ("--store", folder / "store"), scattered(folder, 10_000)
    with serving(folder / "store") as url, httpx.Client(base_url=f"{url}/api/v1/", trust_env=False) as client:
        each = itertools.cycle(names)

        def look_up():
            assert len(client.get("replicas", params={"collection": next(each)}).json()["rows"]) == 3

        report_timing("API: look up one collection", time_calls(look_up, 100), median=50)
        for what, query, target in [
            ("select a stream", f"selection?stream={STREAM}", 300),
            ("select by stream, site and runs", f"selection?stream={STREAM}&site=SITE-002&run=11000-16000", 300),
            ("select by stream and file system", f"selection?stream={STREAM}&filesystem=/data2", 300),
            ("select 1 M events", f"selection?stream={STREAM}&events=1M", 300),
            ("search all names", "collections?q=00012345", None),
            ("completeness of all streams", "completeness", None),
        ]:
            report_timing(f"API: {what}", time_get(f"{url}/api/v1/{query}", 10), median=target)
        report_timing("Zip of a stream's job set", time_get(f"{url}/replicas.zip?stream={STREAM}", 3))
    command("Command: select a stream", "replicas", "select", "--stream", STREAM, *store)
    (folder / "many.tcl").write_text("".join(f"lappend inputList {name}\n" for name in names))
    index("Command: index 10,000 scattered collections", folder, folder / "store")
    index("The same, at most 100,000 events a file", folder, folder / "store", "--events-per-file", "100k")
    index("The same, nearly each at its own set of sites", folder, dispersed(folder, names))
    shutil.rmtree(folder / "dispersed")


def index(what, folder, store, *options):
    seconds, out = [], folder / "jobs"
    for _ in range(5):
        shutil.rmtree(out, ignore_errors=True)
        run = run_gridboard("replicas", "index", folder / "many.tcl", "--out", out, "--store", store, *options)
        seconds.append(run.seconds)
    report(what, statistics.median(seconds) * 1000, "ms", 1500, note=f"{len(list(out.glob('*.tcl'))):,} files")


def copied(folder, name):
    """Copies a store by hard links, which is safe since its files never change."""
    shutil.rmtree(folder / name, ignore_errors=True)
    return shutil.copytree(folder / "store", folder / name, copy_function=os.link)


def dispersed(folder, names):
    """Makes the worst case for an index: a store in which each of these has three more copies, at random sites."""
    chance, table = random.Random(0), folder / "dispersed.csv"
    rows = (f"{name},{site},imported\n" for name in names for site in chance.sample(SITES, 3))
    table.write_text("collection,site,status\n" + "".join(rows))
    run_gridboard("ingest", table, "--store", copied(folder, "dispersed"))
    return folder / "dispersed"


def page(folder):
    with serving(folder / "store", GRIDBOARD_CACHE_MB="100") as url, browser_page(f"{url}/replicas") as tab:
        report_timing("Page: choose a stream", time_paint(tab, [{"stream": name} for name in STREAMS[:8]]))


def change(folder):
    copy = copied(folder, "changed")
    arguments = ("replicas", "status", "selected", "--site", "SITE-NEW", "--stream", STREAM, "--store", copy)
    command("Command: select a stream for import", *arguments, repeats=1)
    shutil.rmtree(copy)


def mirror(folder):
    copy = folder / "mirror"
    shutil.rmtree(copy, ignore_errors=True)
    with serving(folder / "store") as url:
        command("Mirror all 4 M rows", "replicas", "mirror", url, "--store", copy, repeats=1)
        command("Mirror with nothing new", "replicas", "mirror", url, "--store", copy, repeats=3)
    shutil.rmtree(copy)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (load, time_queries, page, change, mirror)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
