"""The collector's way in through a full disk, a truncated file and a clock that is set back."""

import os
import shutil
import subprocess
import sys
import time
from datetime import timedelta

import pytest

from data.collector import folders, inserter
from data.collector.spool import Spool
from data.core import clock
from data.core.errors import StoreError
from data.core.settings.collect import Folder, LoadRules
from data.registry import FEEDS
from data.transfers.schema import RAW, RECORD_SUMS
from tests.data.store.test_store import counts, listed, on_disk, private_mounts
from tests.support.messages import json_lines, message
from tests.support.programs import ROOT, gridboard

# Leaves ever more room, so that the disk fills at each stage of a commit in turn.
FILLING = """
import os, shutil, subprocess, sys
from pathlib import Path
from data.collector import inserter
from data.core.settings.collect import LoadRules
from data.collector.spool import Spool
from data.core.errors import StoreError
from data.store import Store
from data.registry import FEEDS
from tests.support.messages import json_lines, message

disk, copy = map(Path, sys.argv[1:])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
store = Store(disk / "store")
store.root.mkdir()
spool = Spool(store.root)
spool.create()
spool.put(LoadRules(), [json_lines([message()])])
inserter.insert(store, spool, FEEDS)
spool.put(LoadRules(), [json_lines([message(), message(error="No")])])
(disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))
try:
    spool.put(LoadRules(), [json_lines([message()])])
except StoreError as error:
    print(error)
while spool.waiting():
    try:
        inserter.insert(store, spool, FEEDS)
    except StoreError as error:
        print(error)
        os.truncate(disk / "filler", (disk / "filler").stat().st_size - 8192)
shutil.copytree(store.root, copy)
"""


def test_a_full_disk_holds_the_queue_until_there_is_room(store, query_rows, tmp_path):
    (tmp_path / "disk").mkdir()
    command = [*private_mounts(), sys.executable, "-c", FILLING, tmp_path / "disk", store.root]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    refused, *failures = done.stdout.splitlines() or [""]
    assert (done.returncode, done.stderr) == (0, "") and "Cannot write to the queue" in refused
    assert len(failures) > 3 and all("No space left" in failure for failure in failures)
    assert [(row["succeeded"], row["failed"]) for row in query_rows("transfers", "from=2026-06-01&to=2026-06-30")] == [
        (2, 1)
    ]
    assert on_disk(store) == listed(store)


def test_a_truncated_file_is_named_and_dropped_files_wait_for_its_cure(store, load, query_rows, tmp_path):
    load([message()])
    [path] = store.snapshot().paths(RAW)
    shutil.copy(path, tmp_path / "backup")
    os.truncate(path, 100)
    (tmp_path / "drop").mkdir()
    (tmp_path / "drop/new").write_bytes(json_lines([message()]))
    watcher = folders.Watcher(Folder(path=tmp_path / "drop", settle_seconds=0), store, FEEDS)
    with pytest.raises(StoreError, match=f"{path[-40:]} .* `gridboard doctor"):
        watcher.poll()
    done = gridboard("ingest", tmp_path / "drop/new", "--store", store.root)
    assert (done.returncode, path[-40:] in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    shutil.copy(tmp_path / "backup", path)
    assert (watcher.poll(), counts(query_rows)) == (1, {2})


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 100)])
def test_the_next_batch_heals_a_damaged_head(store, load, query_rows, harm):
    load([message()])
    load([message()])
    [file] = store.snapshot().files(RECORD_SUMS.head)
    harm(store.snapshot().path(file))
    load([message()])
    assert counts(query_rows) == {3}


def test_a_clock_set_back_by_hours_loses_no_message_and_keeps_no_replaced_file(store, load, query_rows, monkeypatch):
    load([message()])
    spool, now, seconds, back = Spool(store.root), clock.now, time.time, timedelta(hours=5)
    spool.create()

    def deliver():
        spool.put(LoadRules(), [json_lines([message(now() - timedelta(minutes=1))])])

    for _ in range(2):
        deliver()
        inserter.insert(store, spool, FEEDS)
    deliver()
    retired = set(store.snapshot().retired)
    monkeypatch.setattr(clock, "now", lambda: now() - back)
    monkeypatch.setattr(time, "time", lambda: seconds() - back.total_seconds())
    monkeypatch.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
    deliver()
    assert inserter.insert(store, spool, FEEDS) == (2, False)
    assert retired and not any((store.root / name).exists() for name in retired)
    monkeypatch.undo()
    assert query_rows("transfers", "last=1h")[0]["succeeded"] == 4
