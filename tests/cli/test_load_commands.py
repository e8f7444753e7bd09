"""The commands that write to a store, through their real entry point."""

import sys
from pathlib import Path

import pytest

from cli.main import run
from data.transfers.schema import RAW
from tests.support.messages import json_lines, message
from tests.support.programs import gridboard

JUNE = "from=2026-06-01&to=2026-06-30"


@pytest.fixture
def command(store, tmp_path, monkeypatch, capsys):
    """Runs a command in this process, for its exit status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRIDBOARD_STORE", str(store.root))

    def command(line):
        monkeypatch.setattr(sys, "argv", ["gridboard", *line.split()])
        with pytest.raises(SystemExit) as ended:
            run()
        return ended.value.code, "".join(capsys.readouterr())

    return command


def files(store):
    return {path: path.stat().st_mtime_ns for path in store.root.rglob("*")}


def test_standard_input(store, query_rows):
    done = gridboard("ingest", "-", "--vo", "CMS", "--store", store.root, input=json_lines([message(vo="")]).decode())
    assert (done.returncode, done.stdout) == (0, "Read as: fts\n1 loaded, 0 already known, 0 skipped, 0 set aside\n")
    assert query_rows("transfers", "by=vo")[0]["vo"] == "cms"


def test_a_dry_run_says_what_the_load_then_does(command, store):
    known, start = message(), {"transfer_id": "x", "endpnt": "fts.example"}
    Path("first").write_bytes(json_lines([known, start]))
    Path("second").write_bytes(json_lines([known, message(), start]) + b"{cut\n")
    assert command("ingest first --dry-run")[0] == 0
    assert not store.root.exists()
    assert command("ingest first")[0] == 0
    before = files(store)
    status, said = command("ingest second --dry-run")
    assert files(store) == before
    assert "second, line 4: not valid JSON" in said
    assert "1 loaded, 1 already known, 1 skipped, 1 set aside" in said
    assert command("ingest second") == (status, said.removesuffix("This was a dry run: nothing was written.\n"))
    assert status == 1


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("topology messages", 1, "gridboard ingest"),
        ("ingest missing", 2, "no such file"),
        ("ingest notes", 1, "Set aside: notes"),
        ("ingest notes --store notes", 2, "store"),
        ("ingest notes --dry-run --scheduler tcp://127.0.0.1:1", 2, "leave out --scheduler"),
        ("rebuild", 2, "There is no store"),
        ("loads", 2, "There is no store"),
        ("prune --older-than soon", 2, "--older-than"),
        ("simulate notes", 2, "File exists"),
        ("simulate new --end soon", 2, "--end"),
    ],
)
def test_failures_are_named(command, line, status, words):
    Path("messages").write_bytes(json_lines([message()]))
    Path("notes").write_text("Not data of any kind.\n")
    found, said = command(line)
    assert (found, words in said) == (status, True), said


def test_rebuild_remakes_lost_rollups(command, store, load, query_rows):
    load([message(start="2026-06-14 12:00"), message(error="no")])
    before, snapshot = query_rows("transfers", f"{JUNE}&by=src&bin=1h"), store.snapshot()
    for path in (path for table in snapshot.tables if table != RAW for path in snapshot.paths(table)):
        Path(path).unlink()
    # In another process, since this one has the files in its cache.
    asked = gridboard("query", "transfers", "--store", store.root, *JUNE.split("&"))
    assert (asked.returncode, "gridboard rebuild" in asked.stderr) == (2, True)
    assert command("rebuild")[0] == 0
    assert query_rows("transfers", f"{JUNE}&by=src&bin=1h") == before


def test_simulated_input_loads_and_is_called_simulated(command, store, query_rows):
    for line in (
        "simulate sites --kind topology --sites 5",
        "simulate rows --kind daily --sites 5 --days 2 --end 2026-06-15 --per-day 500",
        "simulate messages --sites 5 --days 0.5 --end 2026-06-16 --per-day 500",
        "topology sites",
        "ingest rows",
    ):
        assert command(line)[0] == 0, line
    assert store.snapshot().metadata["simulated"]
    count = len(Path("messages").read_text().splitlines())
    assert command("ingest messages") == (
        0,
        f"Read as: fts\n{count:,} loaded, 0 already known, 0 skipped, 0 set aside\n",
    )
    assert len(query_rows("transfers", f"{JUNE}&by=src")) == 5


def test_listing_withdrawing_and_pruning(command, store, query_rows):
    Path("right").write_bytes(json_lines([message()]))
    Path("wrong").write_bytes(json_lines([message(), message()]))
    Path("sites").write_text("site,hosts\nAlpha,a.example\n")
    for line in ("ingest right", "ingest wrong sites --vo cms", "ingest wrong sites --vo cms"):
        command(line)
    _, wrong, right = command("loads")[1].splitlines()
    assert (wrong.split()[3:], right.split()[3:]) == (
        ["3", "3", "wrong", "and", "1", "more", "--vo", "cms"],
        ["1", "0", "right"],
    )
    status, said = command(f"withdraw {wrong.split()[0]}")
    assert (status, "stay" in said, "3 removed" in said) == (0, False, True)
    assert "(withdrawn)" in command("loads")[1]
    assert "Would prune 1 raw records" in command("prune --older-than 4w --dry-run")[1]
    assert len(query_rows("attempts", JUNE)) == 1
    assert "Pruned 1 raw records" in command("prune --older-than 30d")[1]
    assert not list((store.root / "tables" / RAW).rglob("*.parquet"))
    assert [(row["src"], row["succeeded"]) for row in query_rows("transfers", f"{JUNE}&by=src")] == [("a.example", 1)]
