import shutil
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from flask import Flask, request

from api import routes
from data.core import clock
from data.core.errors import GridboardError
from data.federation.client import ApiClient, RemoteError
from data.query.source import LocalSource
from data.replicas import mirror
from data.replicas.mirror import Mirror
from data.replicas.queries import Collections, Replicas
from data.store import Store
from tests.support.catalogues import COLLECTIONS, REPLICAS, fill, replicas


@pytest.fixture
def remote(serve, tmp_path):
    """Serves a new store. Its `before` runs ahead of each request, and what that returns is the reply."""

    def remote(name, *tables):
        served = SimpleNamespace(store=Store(tmp_path / name), before=lambda: None, tokens=[])
        fill(served.store, *tables)
        server = Flask(name)
        server.before_request(lambda: served.tokens.append(request.headers.get("Authorization")) or served.before())
        routes.register(server, LocalSource(served.store).session)
        served.url = serve(server)
        return served

    return remote


@pytest.fixture
def central(remote):
    return remote("central", COLLECTIONS, REPLICAS)


def content(store):
    return [LocalSource(store).query(kind()).records() for kind in (Collections, Replicas)]


def sync(store, url, progress=lambda received: None):
    with closing(ApiClient(url)) as client:
        copy = Mirror(store, client)
        copy.run(progress, page_rows=4)
    return copy.counts["received"]


def test_a_mirror_gets_only_what_changed(store, central):
    assert "Received 17 changes: 7 collections and 10 replicas" in replicas(store, "mirror", central.url).stdout
    assert content(store) == content(central.store)
    version = store.snapshot().version
    assert "Received 0 changes" in replicas(store, "mirror").stdout
    assert store.snapshot().version == version

    replicas(central.store, "remove", "--collection=/tau/1", "--collection=/mu/1", "--everywhere")
    fill(central.store, "collection,stream,events\n/tau/1,Tau,5\n", "collection,site,status\n/tau/1,RAL,selected\n")
    assert sync(store, central.url) == 5
    assert content(store) == content(central.store)
    [again] = LocalSource(store).query(Replicas(collection=("/tau/1",))).records()
    assert (again["status"], again["pfn"]) == ("selected", None)


def test_an_interrupted_sync_resumes_while_the_catalogue_changes(store, central):
    central.before = lambda: ("down", 503) if len(central.tokens) > 2 else None
    with pytest.raises(RemoteError, match="503"):
        sync(store, central.url)
    assert [len(rows) for rows in content(store)] == [7, 1]

    def change_a_row_that_was_just_sent():
        if len(central.tokens) == 5:
            fill(central.store, "collection,site,status\n/tau/1,RAL,deleted\n")

    central.before = change_a_row_that_was_just_sent
    assert sync(store, central.url) == 17 - 8 + 1
    assert content(store) == content(central.store)


def test_a_sync_that_is_killed_keeps_its_finished_steps(store, central, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "STEP_ROWS", 8)
    # A copy of the folder in mid-sync is what a power cut would leave.
    sync(store, central.url, lambda received: received == 12 and shutil.copytree(store.root, tmp_path / "cut"))
    assert sync(cut := Store(tmp_path / "cut"), central.url) == 17 - 8
    assert content(cut) == content(central.store)


def test_a_mirror_keeps_its_own_replicas_and_refuses_another_catalogue(store, central, remote):
    sync(store, central.url)
    replicas(store, "status", "imported", "--site=QMW", "--collection=/tau/2")
    replicas(central.store, "status", "deleted", "--site=QMW", "--all")
    assert "Kept 1 replicas" in replicas(store, "mirror").stdout
    assert [row["collection"] for row in content(store)[0] if "QMW" in row["sites"]] == ["/tau/2"]

    other = remote("other", "collection,stream,events\n/new,New,1\n")
    with pytest.raises(GridboardError, match="--restart"):
        replicas(store, "mirror", other.url)
    replicas(store, "mirror", other.url, "--restart")
    assert [(row["collection"], row["sites"]) for row in content(store)[0]] == [("/new", []), ("/tau/2", ["QMW"])]
    with pytest.raises(GridboardError, match="this very store"):
        replicas(other.store, "mirror", other.url)


@pytest.mark.parametrize(
    "reply",
    [
        {"rows": []},
        {"rows": [], "catalogues": [], "latest": 0, "next": None, "missing": ["central"]},
        {"rows": [], "catalogues": ["x"], "latest": 5, "next": "?after=0"},
        {"rows": [{"change": 1, "removed": False}], "catalogues": ["x"], "latest": 5, "next": None},
        {"rows": [{"change": "one"}], "catalogues": ["x"], "latest": 5, "next": None},
    ],
)
def test_a_garbled_reply_changes_nothing(store, central, reply):
    central.before = lambda: reply
    with pytest.raises(RemoteError):
        sync(store, central.url)
    assert not store.exists()


def test_a_token_goes_only_to_its_own_address(store, central, remote, monkeypatch):
    other = remote("other", COLLECTIONS)
    monkeypatch.setenv("GRIDBOARD_REPLICAS__CENTRAL", central.url + "/")
    monkeypatch.setenv("GRIDBOARD_REPLICAS__CENTRAL_TOKEN", "secret")
    monkeypatch.setenv("GRIDBOARD_REPLICAS__SITES", f'{{"RAL": {{"url": "{central.url}", "token": "ral"}}}}')
    for arguments in (["mirror"], ["mirror", other.url, "--restart"], ["refresh"], ["refresh", f"RAL={other.url}"]):
        replicas(store, *arguments)
    assert (central.tokens, set(other.tokens)) == (["Bearer secret", "Bearer ral"], {None})


@pytest.fixture
def site(store, remote):
    """Serves RAL's own catalogue, which differs from the store's, and is in the store's location index."""
    fill(store, COLLECTIONS, REPLICAS)
    own = "collection,site,status,pfn\n/tau/1,ral,imported,/own/1\n/mu/1,ral,imported,/own/mu\n/tau/3,QMW,imported,/x\n"
    ral = remote("ral", own)
    assert replicas(store, "refresh", f"ral={ral.url}").stdout == "RAL\t2 changes\n"
    return ral


def at_ral(query_rows):
    return [row["collection"] for row in query_rows("collections", "site=RAL")]


def test_a_site_in_the_index_speaks_for_itself_until_it_is_forgotten(store, site, query_rows):
    assert at_ral(query_rows) == ["/mu/1", "/tau/1"]
    assert [row["pfn"] for row in query_rows("replicas", "site=RAL")] == [None, None]
    assert replicas(store, "locate", "/tau/1").stdout == "/tau/1\tRAL\t/own/1\n/tau/1\tRHUL\t/rhul/tau/1\n"
    replicas(site.store, "remove", "--site=RAL", "--collection=/mu/1")
    assert replicas(store, "refresh").stdout == "RAL\t1 changes\n"
    assert at_ral(query_rows) == ["/tau/1"]

    shutil.rmtree(site.store.root)
    fill(site.store, "collection,site,status\n/tau/mc-b,RAL,imported\n")
    replicas(store, "refresh")
    assert at_ral(query_rows) == ["/tau/mc-b"]
    replicas(store, "refresh", "--forget=ral")
    assert at_ral(query_rows) == ["/tau/1", "/tau/2", "/tau/3"]


def test_a_hit_is_confirmed_at_the_site(store, site, tmp_path):
    def indexed(*options):
        (tmp_path / "x.tcl").write_text("input add /tau/1 /mu/1")
        replicas(store, "index", tmp_path / "x.tcl", "--out", tmp_path / "jobs", *options)
        return (tmp_path / "jobs/index.txt").read_text()

    replicas(site.store, "status", "deleted", "--site=RAL", "--collection=/tau/1")
    assert indexed("--no-confirm") == "RAL, RHUL 0001\nQMW, RAL 0002\n"
    assert indexed() == "RHUL 0001\nQMW, RAL 0002\n"
    assert replicas(store, "locate", "/tau/1").stdout == "/tau/1\tRHUL\t/rhul/tau/1\n"
    site.before = lambda: ("down", 503)
    assert indexed() == "RHUL 0001\nQMW 0002\n"
    located = replicas(store, "locate", "/mu/1", "/tau/2", exit_code=1)
    assert (located.stdout, located.stderr.splitlines()[1]) == ("/mu/1\tQMW\t\n", "No copy on disk: /tau/2")


def test_a_silent_site_expires_and_returns_when_it_answers(store, site, query_rows, monkeypatch):
    site.before, now = lambda: ("down", 503), clock.now()
    monkeypatch.setattr(clock, "now", lambda: now + timedelta(hours=23))
    assert "503" in replicas(store, "refresh", exit_code=1).stdout
    assert at_ral(query_rows) == ["/mu/1", "/tau/1"]
    monkeypatch.setattr(clock, "now", lambda: now + timedelta(hours=25))
    assert at_ral(query_rows) == query_rows("replicas", "site=RAL") == []
    assert query_rows("collections", "collection=/tau/1")[0]["sites"] == ["RHUL"]
    assert [(row["site"], row["expired"]) for row in query_rows("replica_sites")] == [("RAL", True)]
    site.before = lambda: None
    assert replicas(store, "refresh").stdout == "RAL\t0 changes\n"
    assert at_ral(query_rows) == ["/mu/1", "/tau/1"]
