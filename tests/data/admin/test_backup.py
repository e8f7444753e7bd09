import os
import shutil
import signal
import stat
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from cli.main import app
from data.admin.backup import back_up
from data.admin.damage import find_damaged
from data.collector import inserter
from data.collector.spool import Spool
from data.core.errors import GridboardError
from data.core.settings.collect import LoadRules
from data.incidents.notes import NewNote, NoteStore
from data.query.source import LocalSource
from data.registry import FEEDS, RESOURCES
from data.store import Store
from tests.support.admin import flip_bit
from tests.support.messages import json_lines, message
from tests.support.programs import ROOT

KILLED_BACKUP = """
import itertools, os, signal, sys
from pathlib import Path
from data.admin.backup import back_up
from data.store import Store
files = itertools.count(1)
def progress(doing, share):
    if next(files) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)
back_up(Store(Path(sys.argv[1])), Path(sys.argv[2]), progress=progress)
"""


def kill_backup(store, folder, after_files):
    command = [sys.executable, "-c", KILLED_BACKUP, store.root, folder, str(after_files)]
    assert subprocess.run(command, cwd=ROOT).returncode == -signal.SIGKILL


def count_whole(folder):
    """Counts the successes in a store, all of whose files must be sound."""
    assert find_damaged(Store(folder), deep=True) == []
    query = RESOURCES["transfers"].parse([("from", "2026-01-01"), ("to", "2026-12-31")])
    return LocalSource(Store(folder)).query(query).records()[0]["succeeded"]


def read_all(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]
    }


def test_a_backup_moves_on_when_a_writer_deletes_what_it_was_to_copy(load, run, store, tmp_path):
    load([message(), message("2026-05-01 10:00")])
    late = [message()]

    def write_meanwhile(doing, share):
        if late:
            load([late.pop()])
            run("rebuild")
            store.sweep(grace_seconds=0)

    back_up(store, tmp_path / "copy", progress=write_meanwhile)
    assert count_whole(tmp_path / "copy") == 3
    load([message()])
    copied = back_up(store, tmp_path / "copy")
    assert 0 < copied.new_files < copied.all_files == len(list((tmp_path / "copy").rglob("*.parquet")))
    assert count_whole(tmp_path / "copy") == 4


def test_a_killed_first_backup_is_not_a_store_and_can_be_finished(load, store, tmp_path):
    load([message()])
    kill_backup(store, tmp_path / "copy", after_files=2)
    for command in (["query", "transfers"], ["rebuild"], ["backup", str(tmp_path / "restored")]):
        with pytest.raises(GridboardError, match="unfinished backup"):
            CliRunner().invoke(app, [*command, "--store", str(tmp_path / "copy")], catch_exceptions=False)
    copied = back_up(store, tmp_path / "copy")
    assert copied.new_files == copied.all_files - 2
    assert count_whole(tmp_path / "copy") == 1


def test_a_killed_later_backup_leaves_the_earlier_one(load, store, tmp_path):
    load([message()])
    back_up(store, tmp_path / "copy")
    load([message()])
    kill_backup(store, tmp_path / "copy", after_files=len(store.snapshot().listed()))
    assert count_whole(tmp_path / "copy") == 1


@pytest.mark.parametrize("is_backed_up", [False, True])
def test_a_flipped_bit_in_the_store_is_named_and_never_copied(load, store, tmp_path, is_backed_up):
    load([message()])
    if is_backed_up:
        back_up(store, tmp_path / "copy")
    [path] = store.snapshot().paths("transfers/raw")
    flip_bit(path)
    with pytest.raises(GridboardError, match=f"{path} does not match its checksum") as refusal:
        back_up(store, tmp_path / "copy")
    assert ("Copy the sound one" in str(refusal.value)) == Store(tmp_path / "copy").exists() == is_backed_up
    assert not is_backed_up or count_whole(tmp_path / "copy") == 1


def test_a_flipped_bit_in_the_backup_is_mended(load, store, tmp_path):
    load([message()])
    back_up(store, tmp_path / "copy")
    flip_bit(Store(tmp_path / "copy").snapshot().paths("transfers/raw")[0])
    assert back_up(store, tmp_path / "copy").new_files == 1
    assert count_whole(tmp_path / "copy") == 1


def test_a_read_only_backup_restores_records_queue_notes_and_ended_logins(load, run, store, tmp_path, monkeypatch):
    load([message()])
    assert "No notes" in run("backup", "copy")[1]
    spool = Spool(store.root)
    spool.create()
    spool.put(LoadRules(), [json_lines([message()])])
    apart = tmp_path / "kept apart"
    monkeypatch.setenv("GRIDBOARD_NOTES", str(apart / "shift.sqlite"))
    NoteStore(apart / "shift.sqlite").add(NewNote(id="abc", note="Told the site"))
    (apart / "signed-out").mkdir()
    (apart / "signed-out/login").touch()
    run("backup", "copy")
    for folder in (store.root, apart):
        shutil.rmtree(folder)
    before = read_all(tmp_path / "copy")
    for path in before:
        path.chmod(0o555 if path.is_dir() else 0o444)
    CliRunner().invoke(app, ["backup", str(store.root), "--store", "copy"], catch_exceptions=False)
    assert read_all(tmp_path / "copy") == before  # Root may write whatever the mode.
    assert [note.note for note in NoteStore(store.root / "notes.sqlite").read(["abc"])] == ["Told the site"]
    assert (store.root / "signed-out/login").exists()
    assert all(path.stat().st_mode & stat.S_IWUSR for path in store.root.rglob("*"))
    assert spool.folder.stat().st_mode & 0o077 == 0
    inserter.insert(store, spool, FEEDS)
    assert count_whole(store.root) == 2


def test_a_backup_drops_queued_messages_once_they_are_loaded(load, store, tmp_path):
    load([message()])
    spool = Spool(store.root)
    spool.create()
    spool.put(LoadRules(), [json_lines([message()])])
    back_up(store, tmp_path / "copy")
    inserter.insert(store, spool, FEEDS)
    back_up(store, tmp_path / "copy")
    assert Spool(tmp_path / "copy").waiting() == [] and count_whole(tmp_path / "copy") == 2


def test_a_backup_destroys_nothing(load, store, tmp_path):
    load([message()])
    back_up(store, tmp_path / "old")
    load([message()])
    with Store(tmp_path / "other").transaction():
        (tmp_path / "home").mkdir()
        (tmp_path / "home/thesis").touch()
    os.truncate(store.snapshot().paths("transfers/raw")[-1], 90)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.suffix in (".json", ".parquet")}
    for origin, target, reason in [
        (Store(tmp_path / "old"), store.root, "is newer"),
        (Store(tmp_path / "nothing"), tmp_path / "new", "no store"),
        (store, tmp_path / "home/thesis", "neither empty"),
        (store, tmp_path / "other", "another store"),
        (store, tmp_path / "home", "neither empty"),
        (store, store.root / "inside", "inside one another"),
        (store, tmp_path / "old", "truncated"),
    ]:
        with pytest.raises(GridboardError, match=reason):
            back_up(origin, target)
    assert {path: path.read_bytes() for path in before} == before


def test_a_backup_of_an_earlier_format_is_restored_untouched_and_can_be_renewed(run, store, tmp_path):
    shutil.unpack_archive(ROOT / "tests/stores/format-1-pruned.zip", tmp_path / "old")
    before = read_all(tmp_path / "old")
    CliRunner().invoke(app, ["backup", str(store.root), "--store", "old"], catch_exceptions=False)
    assert read_all(tmp_path / "old") == before
    assert run("doctor", "--deep")[0] == run("backup", "old")[0] == 0
    assert count_whole(tmp_path / "old") == count_whole(store.root) > 0
