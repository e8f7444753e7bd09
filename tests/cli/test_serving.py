"""The commands that serve and ask, run as users run them."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.messages import message
from tests.support.programs import GRIDBOARD, ROOT, gridboard
from tests.support.servers import eventually, is_listening, running

DAY = ["from=2026-06-15", "to=2026-06-15"]


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRIDBOARD_WORKERS", "1")
    monkeypatch.setenv("GRIDBOARD_DEMO_STORE", str(tmp_path / "demo"))


def files(store):
    return {path: path.stat().st_mtime_ns for path in store.root.rglob("*")}


def have_ended(processes):
    _, alive = psutil.wait_procs(processes, timeout=0)
    return all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_serve_listens_on_loopback_writes_nothing_and_stops_cleanly(store, load):
    load([message()])
    before = files(store)
    with running("serve", "--store", store.root, stderr=subprocess.PIPE) as (server, http):
        assert http.get("/api/v1/transfers").json()["rows"][0]["succeeded"] == 1
        assert http.get("/").headers["Server"] == "gunicorn"
        process = psutil.Process(server.pid)
        assert {connection.laddr.ip for connection in process.net_connections()} == {"127.0.0.1"}
        workers = process.children()
        server.send_signal(signal.SIGINT)
        assert (server.wait(30), server.stderr.read()) == (0, "")
        assert have_ended(workers) and not is_listening(http.base_url.port)
    assert files(store) == before


def test_a_federation_needs_no_store_and_the_command_line_can_query_one(url, load, tmp_path):
    load([message()])
    with running("serve", "--upstream", f"fts={url}") as (server, http):
        assert "a federation of fts" in server.greeting
        assert http.get("/api/v1/transfers").json()["rows"][0]["succeeded"] == 1
        done = gridboard("query", "transfers", f"--upstream=all={http.base_url}", f"--upstream=gone={url}/nothing")
    assert json.loads(done.stdout)["rows"][0]["succeeded"] == 1
    assert "No answer from gone" in done.stderr


def test_with_nothing_configured_the_demo_runs_and_even_a_kill_ends_its_feeder():
    with running() as (server, http):
        assert "simulated" in server.greeting
        eventually(lambda: http.get("/api/v1/transfers").json()["rows"][0]["succeeded"], seconds=100)
        assert http.get("/poll").json()["simulated"]
        children = psutil.Process(server.pid).children()
        assert any("cli.feeder" in child.cmdline() for child in children)
        server.kill()
    eventually(lambda: have_ended(children))


def test_with_a_store_in_the_settings_file_the_bare_command_serves_it(store, tmp_path):
    (tmp_path / "gridboard.toml").write_text('store = "store"')
    with running() as (server, _):
        assert str(store.root) in server.greeting
    assert not (tmp_path / "demo").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("serve", "No store is named"),
        ("serve --store s --host 0.0.0.0", "GRIDBOARD_TOKEN"),
        ("demo --host ::", "--public"),
        ("serve --store s --port {taken}", "Choose another --port"),
        ("serve --upstream http://127.0.0.1:{taken}/?a=b", "write NAME=URL"),
        ("serve --upstream fts=host", "not an address"),
        ("serve --upstream a=http://127.0.0.1:{taken} --upstream b=http://127.0.0.1:{taken}/", "counted twice"),
        ("serve --store s --upstream fts=http://127.0.0.1:{taken}", "not both"),
        ("query transfers --store s", "There is no store"),
        ("query transfer --store s", "no such resource"),
        ("query transfers by --store s", "key=value"),
        ("query transfers bin=3h --store s", "bin: "),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(arguments, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = gridboard(*arguments.format(taken=taken.getsockname()[1]).split())
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr


def test_query_prints_what_the_api_sends(store, load, client):
    load([message(), message(error="Timeout")])
    for extra in ([], ["format=csv"]):
        parameters = [*DAY, "limit=1", *extra]
        done = gridboard("query", "attempts", *parameters, "--store", store.root)
        assert done.stdout == client.get(f"/api/v1/attempts?{'&'.join(parameters)}").text
        assert "offset=1" in done.stderr


def test_query_prints_a_table_on_a_terminal(store, load):
    load([message(size=10_556_847, vo="atlas\x1b[2j")])
    screen, terminal = pty.openpty()
    subprocess.run(
        [*GRIDBOARD, "query", "transfers", *DAY, "by=vo", "--store", store.root], stdout=terminal, check=True
    )
    text = os.read(screen, 10_000).decode()
    os.close(screen), os.close(terminal)
    assert "15 Jun 2026 UTC" in text and "10.6 MB" in text and "100.0 %" in text and "\x1b" not in text


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", ROOT / "app.py", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and "serve" in done.stdout
    assert not imported & {"dash", "duckdb", "flask", "httpx", "numpy", "pandas", "pyarrow", "pydantic"}
