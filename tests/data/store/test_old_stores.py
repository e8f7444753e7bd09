"""What a released Gridboard stored must open, whole, in every later one. Never remake the files in stores/."""

import shutil

import pytest

from data.admin import upgrade
from data.client import open_store
from tests.support.messages import message
from tests.support.programs import ROOT

ALWAYS = "from=2026-01-01&to=2027-12-31"
FORMAT_1 = [
    (
        "transfers",
        "by=technology",
        "technology succeeded failed unrated bytes",
        [("fts", 140, 41, 0, 139_000_002_000), ("unknown", 9, 1, 0, 500), ("xrootd", 0, 0, 1, 1000)],
    ),
    ("transfers", "vo=cms&technology=fts&bin=1mo&by=src_country", "src_country bytes", [("Italy", 1000)] * 2),
    ("errors", "", "count side", [(30, "in transit"), (11, "unclassified"), (1, "unclassified")]),
    ("attempts", "vo=cms&technology=fts", "src dst bytes", [("ONE", "TWO", 2000)]),
    ("downtimes", "", "site description", [("ONE", "Upgrade")]),
    ("runs", "", "instance pipeline status duration", [("prod", "sync", "FAILED", 300)]),
    ("replicas", "", "collection site status", [("/store/tau", "ONE", "imported")]),
    ("set_aside", "", "line text", [(182, '{"cut')]),
]


@pytest.fixture(autouse=True)
def format_1(store):
    shutil.unpack_archive(ROOT / "tests" / "stores" / "format-1.zip", store.root)
    open_store(store.root)


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_everything_is_there(store, query_rows, is_rebuilt):
    if is_rebuilt:
        with store.transaction() as transaction:
            upgrade.rebuild(transaction)
    for resource, query, fields, expected in FORMAT_1:
        assert [
            tuple(row[name] for name in fields.split()) for row in query_rows(resource, f"{ALWAYS}&{query}")
        ] == expected


def test_its_notes_are_there(client):
    [row] = client.get("/api/v1/incidents?from=2026-06-15T08:00&to=2026-06-15T08:30").json["rows"]
    assert (row["site"], row["ticket"]) == ("ONE", "https://tickets.example/1")


def test_it_takes_more_and_knows_what_it_has(load, query_rows):
    again = message("2026-05-01 00:10", "2026-04-30 23:50", 2000, vo="cms", job_id="job-181", file_id=181)
    report = load([again, message("2026-06-15 08:15", job_id="new")])
    assert (report.total("loaded"), report.total("repeated")) == (1, 1)
    assert query_rows("transfers", f"{ALWAYS}&technology=fts")[0]["succeeded"] == 141
