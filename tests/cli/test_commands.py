"""What every command owes its user: help, and errors in a line."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from cli.main import app, run
from data.simulation.files import WRITERS
from tests.support.messages import json_lines, message
from tests.support.programs import GRIDBOARD, ROOT

LONG = "x" * 300


def commands(group, path=()):
    for name, command in group.commands.items():
        yield from commands(command, (*path, name)) if hasattr(command, "commands") else [((*path, name), command)]


COMMANDS = {" ".join(path): command for path, command in commands(typer.main.get_command(app))}


@pytest.fixture
def command(load, store, tmp_path, monkeypatch, capsys):
    """Runs a command in this process, for its exit status and output.

    The store has one record, and `file` is not data.
    """
    load([message()])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRIDBOARD_STORE", str(store.root))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    Path("file").write_text("Not data of any kind.\n")
    Path("loop").symlink_to("loop")
    Path("empty").mkdir()

    def command(line):
        monkeypatch.setattr(sys, "argv", ["gridboard", *line.split()])
        with pytest.raises(SystemExit) as ended:
            run()
        return ended.value.code, "".join(capsys.readouterr())

    return command


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_everything_and_its_summary_is_not_cut(name):
    assert not COMMANDS[name].get_short_help_str(62).endswith("...")
    assert [parameter.name for parameter in COMMANDS[name].params if not parameter.help] == []


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("-h", 0, "Commands:"),
        ("--version", 0, "gridboard"),
        ("ingst", 2, "Did you mean 'ingest'"),
        ("--port 1 loads", 2, "Put the options after the command"),
        ("ingest empty", 0, "no files to load"),
        (f"ingest {LONG}", 2, "no such file"),
        ("ingest file --store=", 2, "blank"),
        ("ingest file --store loop", 2, "loop"),
        ("ingest file --store ~no-such-user/store", 2, "home directory"),
        ("loads", 0, "has loaded nothing"),
        ("withdraw none", 2, "There is no load"),
        ("query", 0, "attempts"),
        ("query transfers --describe", 0, "src_tier"),
        ("query none", 2, "no such resource"),
        ("query transfers vo", 2, "key=value"),
        ("query transfers last=soon", 2, "last: must be"),
        ("query transfers --store none", 2, "There is no store"),
        ("query transfers --upstream a=b", 2, "not an address"),
        ("report --month 13", 2, "not a period"),
        ("report --out none/june.html", 2, "No such file"),
        ("report --out /dev/full", 2, "No space left"),
        ("simulate new --end 0001-01-01", 2, "--end"),
        ("simulate none/new", 2, "none/new: No such file"),
        ("serve --port 99999", 2, "port"),
        ("backup file", 2, "Choose another folder"),
        ("backup store/inside", 2, "inside one another"),
        ("notify", 2, "Nobody to notify"),
        ("collect", 2, "Nothing to collect"),
        ("replicas jobs none", 2, "No such file"),
        ("replicas check empty --site A", 2, "Is a directory"),
    ],
)
def test_cases(command, line, status, words):
    found, said = command(line)
    assert (found, words in said) == (status, True), said


@pytest.mark.parametrize(
    "line",
    [
        *("serve", "query health", "report", "ingest file", "topology file", "collect --folder empty", "doctor"),
        *("probe", "backup empty", "aside", "loads", "withdraw 1", "prune --older-than 9d", "rebuild"),
        *("replicas select", "replicas locate x", "replicas remove --everywhere --all"),
    ],
)
def test_a_file_is_no_store(command, line):
    status, said = command(f"{line} --store file")
    assert (bool(status), "Not a directory" in said) == (True, True), said


@pytest.mark.parametrize("name", ["serve", "demo"])
def test_a_port_in_use(command, name):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, said = command(f"{name} --port {taken.getsockname()[1]}")
    assert (status, "already in use" in said) == (2, True)


INTERRUPTED = """
import os, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from cli.start import stopped_by_ctrl_c
from data.store import db

def query(delay=0):
    time.sleep(delay)
    # Two parts, so that one of DuckDB's own threads has work too.
    db.table(" UNION ALL ".join(["SELECT sum(hash(n)) FROM range(1e13::BIGINT) numbers(n)"] * 2))

def pooled(delay):
    with ThreadPoolExecutor() as pool:
        pool.submit(query, delay).result()

def swallowed():
    with suppress(KeyboardInterrupt):
        time.sleep(60)
    query()

signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may have been told to ignore it
with stopped_by_ctrl_c():
    db.table("SELECT 1")
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
"""


@pytest.mark.parametrize("work", ["query()", "pooled(0)", "pooled(1)", "swallowed()"])
def test_ctrl_c_ends_endless_work(work):
    script = f"{INTERRUPTED}    {work}"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (130, b"")


def test_an_interrupted_simulation_leaves_no_file(command, monkeypatch):
    def interrupted(_grid, _window, file):
        file.write(b"part")
        raise KeyboardInterrupt

    monkeypatch.setitem(WRITERS, "messages", interrupted)
    assert (command("simulate new")[0], Path("new").exists()) == (130, False)
    assert (command("simulate file")[0], Path("file").exists()) == (2, True)


def test_a_reader_that_leaves_early(ingest, store):
    ingest(json_lines(message() for _ in range(1000)))
    line = [*GRIDBOARD, "query", "attempts", "--store", store.root]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
