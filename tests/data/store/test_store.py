"""The store through crashes, a full disk, other writers and many small batches."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from data.core.errors import StoreError
from data.store import Store, db, transaction
from data.transfers.schema import RAW
from tests.support.ingest import open_load
from tests.support.messages import at, json_lines, message
from tests.support.programs import GRIDBOARD, ROOT, gridboard, program

JUNE = "from=2026-06-01&to=2026-06-30"
# The real command, which kills itself just before its nth call of a function.
DYING = """
import importlib, itertools, os, signal, sys
module, name, nth = sys.argv.pop(1).split()
module, calls = importlib.import_module(module), itertools.count(1)
real = getattr(module, name)
def call(*arguments, **options):
    if next(calls) == int(nth):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*arguments, **options)
setattr(module, name, call)
from cli.main import run
run()
"""


def listed(store):
    snapshot = store.snapshot()
    return {path for table in snapshot.tables for path in snapshot.paths(table)}


def on_disk(store):
    retired = {f"{store.root}/{name}" for name in store.snapshot().retired}
    return {str(path) for path in store.root.rglob("*.parquet")} - retired


def counts(query_rows):
    """Counts from raw records, and from the finest and coarsest rollups."""
    by_bin = [sum(row["succeeded"] for row in query_rows("transfers", f"{JUNE}&bin={bin}")) for bin in ("10m", "1mo")]
    return {len(query_rows("attempts", JUNE)), *by_bin}


def test_kill_9_leaves_the_last_state_and_a_second_run_completes_it(store, load, query_rows, tmp_path):
    load([message()])
    (tmp_path / "more").write_bytes(json_lines([message(), message()]))
    arguments = ["ingest", str(tmp_path / "more"), "--store", str(store.root)]
    # While staging, among the rollups, with the new manifest written, and with it in place.
    for moment, count in {
        "pyarrow.parquet write_table 1": 1,
        "pyarrow.parquet write_table 2": 1,
        "os replace 1": 1,
        "shutil rmtree 3": 3,
    }.items():
        died = subprocess.run([sys.executable, "-c", DYING, moment, *arguments], cwd=ROOT, capture_output=True)
        assert (died.returncode, counts(query_rows)) == (-9, {count}), (moment, died.stderr)
    assert "\n0 loaded, 2 already known" in gridboard(*arguments).stdout
    assert on_disk(store) == listed(store)
    assert not [path for path in (store.root / "scratch").iterdir() if path.is_dir()]


# A small file system that only this script sees, filled to leave less and then more room.
FULL_DISK = """
disk=$1 old=$2 new=$3; shift 3
mount -t tmpfs -o size=4m tmpfs "$disk"
"$@" ingest "$old" --store "$disk/store" >/dev/null
for room in 8 100; do
    head -c 4M /dev/zero >"$disk/filler" 2>/dev/null
    truncate -s "-${room}K" "$disk/filler"
    "$@" ingest "$new" --store "$disk/store" 2>&1
    echo "exit $?"
done
cp -r "$disk/store" "$disk/../store"
rm "$disk/filler"
"$@" ingest "$new" --store "$disk/store"
"""


def private_mounts():
    private = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no private mounts")
    return private


def test_a_full_disk_is_named_and_loses_nothing(store, query_rows, tmp_path):
    private = private_mounts()
    paths = [tmp_path / name for name in ("disk", "old", "new")]
    paths[0].mkdir()
    paths[1].write_bytes(json_lines([message()]))
    paths[2].write_bytes(json_lines([message(f"2026-06-{day} 12:00") for day in range(10, 16)]))
    done = subprocess.run([*private, "sh", "-c", FULL_DISK, "sh", *paths, *GRIDBOARD], capture_output=True, text=True)
    assert [done.stdout.count(text) for text in ("No space left", "exit 2", "Traceback")] == [2, 2, 0], done
    assert done.stdout.splitlines()[-1].startswith("6 loaded")
    assert counts(query_rows) == {1}
    assert on_disk(store) == listed(store)


def test_writers_take_turns_and_readers_see_whole_batches(store, query_rows):
    batches = [[message(), message("2026-06-16 12:00")] for _ in range(3)]

    def write():
        for batch in batches:
            with open_load(Store(store.root)) as load:
                load.messages("test", [json_lines(batch)])

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write) for _ in range(2)]
        while not all(writer.done() for writer in writers):
            assert query_rows("transfers", "from=2026-06-15T12:00&to=2026-06-16")[0]["succeeded"] % 2 == 0
            time.sleep(0.02)
    assert [writer.exception() for writer in writers] == [None, None]
    assert counts(query_rows) == {6}


def test_small_batches_end_in_the_files_of_a_bulk_load(store, load, tmp_path):
    messages = [message(at("2026-05-31 12:00") + timedelta(minutes=n), error="no" * (n == 0)) for n in range(9)]
    messages += [message("2026-06-01 12:00"), message("2026-06-03 12:00", error="no")]
    for one in messages:
        load([one])
        assert len(store.snapshot().partition(RAW, "2026-05-31")) <= 6
    with open_load(Store(tmp_path / "bulk")) as bulk:
        bulk.messages("test", [json_lines(messages)])

    def layout(snapshot):
        return {table: sorted((file.span, file.rows) for file in snapshot.files(table)) for table in snapshot.tables}

    assert layout(store.snapshot()) == layout(Store(tmp_path / "bulk").snapshot())


def test_a_replaced_file_outlives_its_manifest_by_the_grace_period(store, monkeypatch):
    monkeypatch.setattr(transaction, "GRACE_SECONDS", 0)
    paths = []
    for _ in range(3):
        with store.transaction() as writing:
            writing.replace("numbers", "all", "SELECT 1")
        paths += listed(store)
    assert list(map(os.path.exists, paths)) == [False, True, True]


def test_a_failed_transaction_leaves_no_trace(store):
    with pytest.raises(KeyError), store.transaction() as writing:
        writing.replace("numbers", "all", "SELECT 1")
        raise KeyError
    assert on_disk(store) == listed(store) == set()


@pytest.mark.parametrize(
    ("manifest", "problem"), [(None, "has lost its manifest"), (b"{", "damaged"), (b'{"format":99}', "Upgrade")]
)
def test_a_store_with_no_usable_manifest_is_left_alone(store, load, manifest, problem):
    with store.transaction() as writing:
        writing.replace("numbers", "all", "SELECT 1")
    path = store.root / transaction.MANIFEST
    path.write_bytes(manifest) if manifest else path.unlink()
    with pytest.raises(StoreError, match=problem):
        load([message()])
    assert len(list(store.root.rglob("*.parquet"))) == 1


def test_renewing_the_database_disturbs_no_load_query_or_stream(store, load, query_rows, monkeypatch):
    load([message()])
    monkeypatch.setattr(db, "RENEW_SECONDS", 0.05)
    pieces = db.stream("FROM range(300_000)")
    rows = len(next(pieces))
    with ThreadPoolExecutor(3) as pool:
        writer = pool.submit(lambda: [load([message()]) for _ in range(2)])
        seen = set()
        while not writer.done():
            seen |= set(pool.map(lambda _: query_rows("transfers", f"{JUNE}&by=src")[0]["succeeded"], range(2)))
        writer.result()
    assert seen <= {1, 2, 3}
    assert counts(query_rows) == {3}
    assert rows + sum(map(len, pieces)) == 300_000
