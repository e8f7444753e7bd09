"""Newer dumps, withdrawn loads, and what the catalogue keeps from the store and from the public."""

import json
import random
import shutil

import pytest

from app import create_app
from data.client import open_store
from data.core.settings import Settings
from data.feeds.format1_catalogues import take_tape_off_disk
from data.ingest import history
from data.query.source import LocalSource
from data.store import Store, journal
from tests.support.catalogues import COLLECTIONS, REPLICAS, fill, replicas
from tests.support.pipeline_entries import stored_text
from tests.support.programs import ROOT
from tests.support.withdrawing import Loads

TIME = "2026-01-02 03:04:05"


@pytest.fixture
def loads(store):
    return Loads(store)


def dump(names, rse="X_DATADISK", scope="mc", rest="\tA"):
    return "".join(f"{rse}\t{scope}\t{name}\t0a0b0c0d\t12\t{TIME}\tmc/aa/{name}\t{TIME}{rest}\n" for name in names)


def held(loads, site="X_DATADISK"):
    return "".join(row["collection"].removeprefix("mc:") for row in loads.rows("replicas", f"site={site}"))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([["abc"], ["bd"]], "bd"),
        ([["abc", "bd"]], "bd"),
        ([["ab", "cd"]], "abcd"),
        ([["ab", "cd"], ["a", "de"]], "ade"),
    ],
)
def test_a_newer_dump_replaces_its_rse_and_parts_of_one_add_up(loads, steps, expected):
    loads.add(dump("ab", "Y_DATADISK"))
    for step in steps:
        loads.add(*map(dump, step))
    assert (held(loads), held(loads, "Y_DATADISK")) == (expected, "ab")


def test_a_lost_file_is_reported_and_listed_as_having_no_copy(loads):
    loads.add("collection,site,status\n/by/hand,X_DATADISK,imported\n", dump("ab"))
    loads.add(dump("a", "x_datadisk"))
    assert loads.report.notes == ["Removed 1 replica that the dump no longer lists."]
    assert [row["collection"] for row in loads.rows("collections", "copies=0")] == ["mc:b"]
    assert held(loads) == "/by/handa"


def test_a_dump_that_is_cut_short_removes_nothing(loads):
    loads.add(dump("abc"))
    loads.add(dump("abc")[:-110])
    assert (held(loads), "were kept" in loads.report.notes[0]) == ("abc", True)


@pytest.mark.parametrize("rest", ["", "\tA", f"\tA\t{TIME}\t", f"\tA\t{TIME}\t1970-01-01 00:00:00", f"\tA\t\t{TIME}"])
def test_a_dump_has_8_to_11_columns(loads, rest):
    loads.add(dump("ab", rest=rest))
    assert [row["sites"] for row in loads.rows("collections")] == [["X_DATADISK"]] * 2


def test_a_copy_on_tape_serves_no_job(loads, monkeypatch):
    monkeypatch.setenv("GRIDBOARD_REPLICAS__MEDIA", '{"lab_dcache": "tape", "LAB_RAW": "disk"}')
    tape = ["A_DATATAPE", "T1_B_Tape_Test", "T1_C_MSS", "D-PROD_RAW", "D-PROD_DERIVED", "E-ARCHIVE", "LAB_DCACHE"]
    disk = ["A_DATADISK", "CTA_NORTH", "F_RAW_DISK", "LAB_RAW", "STAPELFELD", "T1_B_Disk"]
    loads.add("".join(dump("a", rse) for rse in tape + disk))
    assert loads.rows("collections")[0]["sites"] == disk


INPUTS = [
    *(dump(names) for names in ("abc", "ab", "bd")),
    dump("ad", "Y_DATADISK"),
    "collection,stream,events\nmc:a,Higgs,9\n/tau/1,Tau,5\n",
    "collection,site,status\n/tau/1,RAL,deleted\n/tau/9,RAL,imported\n",
    COLLECTIONS,
    REPLICAS,
]


@pytest.mark.parametrize("seed", range(4))
def test_withdrawing_a_load_leaves_what_the_others_give(loads, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(journal, "MAX_FILES", 4)
    chance = random.Random(seed)
    made = {loads.add(text): text for text in chance.sample(INPUTS, 7)}
    for load in chance.sample(list(made), 3):
        loads.withdraw(load)
        del made[load]
    others = Loads(Store(tmp_path / "others"))
    for text in made.values():
        others.add(text)
    for resource in ("collections", "replicas"):
        assert loads.rows(resource) == others.rows(resource)


def test_a_withdrawal_keeps_what_was_there_before_and_what_was_done_since(loads, store):
    fill(store, COLLECTIONS, REPLICAS)
    before = loads.rows("replicas", "site=RAL")
    wrong = loads.add("collection,site,status,pfn\n/tau/1,RAL,deleted,/x\n/tau/9,RAL,imported,\n/tau/3,RAL,imported,\n")
    replicas(store, "remove", "--collection=/tau/2", "--site=RAL")
    last = loads.rows("replica_changes")[-1]["change"]
    result = loads.withdraw(wrong)
    assert (result.removed, result.shared, result.restored) == (1, 1, 1)
    assert loads.rows("replicas", "site=RAL") == [row for row in before if row["collection"] != "/tau/2"]
    mirrored = loads.rows("replica_changes", f"after={last}")
    assert [(row["collection"], row["removed"]) for row in mirrored] == [("/tau/1", False), ("/tau/9", True)]


def test_format_1s_replicas_on_tape_stop_serving_jobs(loads, store):
    loads.add("collection,site,status\nmc:a,D-PROD_RAW,imported\nmc:a,X_DATADISK,imported\n")
    with store.transaction() as transaction:
        take_tape_off_disk(transaction)
    assert loads.rows("collections")[0]["sites"] == ["X_DATADISK"]


@pytest.mark.parametrize(("has_polled", "left"), [(False, 0), (True, 2)])
def test_a_format_1_load_is_withdrawn_from_the_tables_that_it_alone_wrote(loads, store, has_polled, left):
    shutil.unpack_archive(ROOT / "tests" / "stores" / "format-1.zip", store.root)
    if has_polled:
        manifest = json.loads((store.root / "manifest.json").read_text())
        manifest["facts"]["feeds"]["runs"]["loaded"] += 1
        (store.root / "manifest.json").write_text(json.dumps(manifest))
    [entry] = history.entries(open_store(store.root).snapshot())
    assert ("runs" in entry.lasting) == has_polled
    loads.withdraw(entry.id)
    assert len(loads.rows("runs", "from=2026-01-01") + loads.rows("replicas")) == left


def test_a_replicas_url_keeps_no_credential(loads, store):
    url = "davs://jo:s3cretpw@se.example:443/data/f1.root?authz=Zm9vYmFy&mail=jo@example.org"
    loads.add(f"collection,site,status,pfn\nf1,A,imported,{url}\n")
    loads.add(dump("b").replace("mc/aa/b", url))
    loads.add(json.dumps({"tt": {"nominal": {"files": [{"path": url, "nevts": 1}]}}}))
    assert {row["collection"]: row["pfn"] for row in loads.rows("replicas")} == dict.fromkeys(
        ("/data/f1.root", "f1", "mc:b"), "davs://se.example:443/data/f1.root"
    )
    assert not [secret for secret in ("s3cretpw", "Zm9vYmFy", "jo@") if secret in stored_text(store)]


def test_a_public_server_hides_names_that_are_paths(loads, store):
    loads.add(
        "collection,stream,events\n/home/owner/a,Tau,5\nTau_0001,Tau,7\n",
        "collection,site,status\n/home/owner/a,RAL,imported\nTau_0001,RAL,imported\n",
        dump("a", scope="owner"),
    )
    client = create_app(LocalSource(store), Settings(public=True)).server.test_client()
    for resource in ("collections", "replicas", "selection", "completeness", "replica_choices"):
        reply = client.get(f"/api/v1/{resource}?format=csv&hide_paths=false")
        assert (reply.status_code, "owner" in reply.text) == (200, False)
    shown = loads.rows("collections", "stream=Tau", public=True)
    assert [(row["collection"][:8], row["events"]) for row in shown] == [("(hidden)", 5), ("Tau_0001", 7)]
    assert loads.rows("collections", "q=owner", public=True) == []
    assert len(loads.rows("replicas", f"collection={shown[0]['collection']}", public=True)) == 1
    assert "public server" in client.get("/replicas.zip?stream=Tau").text
    assert client.get("/replicas.zip?q=Tau_").status_code == 200
