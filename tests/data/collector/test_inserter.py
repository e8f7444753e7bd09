import json
import os

import pytest

from data.collector import credentials, inserter
from data.collector.spool import Spool
from data.core.errors import StoreError
from data.core.settings.collect import Broker, LoadRules
from data.registry import FEEDS
from tests.support import closes
from tests.support.collector import DAY, body
from tests.support.messages import message


def test_a_batch_is_synced_before_and_after_it_gets_its_name(spool, monkeypatch):
    names = []
    monkeypatch.setattr(os, "fsync", lambda _: names.append([path.suffix for path in spool.folder.iterdir()]))
    spool.put(LoadRules(), [body()])
    assert names == [[".draft"], [".arrow"]] and spool.folder.stat().st_mode & 0o077 == 0


def test_a_nearly_full_disk_takes_no_more(store, spool):
    with pytest.raises(StoreError, match=r"left at their source.*expire there after 24 hours"):
        Spool(store.root, min_free_gb=1e9).put(LoadRules(), [body()])
    assert not spool.waiting()


@pytest.mark.parametrize(
    ("rules", "sizes"),
    [
        ({}, 15),
        ({"only": {"vo": ["CMS", "lhcb"]}}, 2),
        ({"only": {"vo": ["cms"]}, "vo": "cms"}, 10),
        ({"only": {"host": ["*.desy.de"]}}, 6),
        ({"only": {"host": ["*.desy.de"], "vo": ["atlas"]}}, 4),
        ({"only": {"src_host": ["se.desy.d."]}}, 0),
        ({"never": {"activity": ["*l test"], "dst_host": ["se.desy.de"]}}, 10),
        ({"only": {"pipeline": ["other"]}}, 15),
    ],
)
def test_a_source_filters_and_labels_its_records(store, spool, query_rows, rules, sizes):
    bodies = [
        body(size=1, activity="Functional Test"),
        body(size=2, vo="cms", src="se.desy.de"),
        body(size=4, dst="se.desy.de"),
        body(size=8, vo=""),
    ]
    spool.put(LoadRules(**rules), bodies)
    assert inserter.insert(store, spool, FEEDS) == (4, False)
    assert query_rows("transfers", DAY)[0]["bytes"] == sizes
    assert query_rows("health")[0]["skipped"] == 4 - sizes.bit_count()


def test_each_batch_keeps_the_labels_of_its_source(store, spool, query_rows):
    for vo in ("cms", "lhcb", "cms"):
        spool.put(LoadRules(vo=vo), [body(vo="")])
    inserter.insert(store, spool, FEEDS)
    assert {row["vo"]: row["succeeded"] for row in query_rows("transfers", f"{DAY}&by=vo")} == {"cms": 2, "lhcb": 1}


def test_one_queue_may_carry_every_kind_of_message(store, spool, query_rows):
    reports = [closes.report().encode() for _ in range(3)]
    bodies = [
        body(),
        json.dumps(closes.wlcg()).encode(),
        reports[0],
        b"\n".join(reports[1:]),
        json.dumps(closes.rates({"There_OUT": 1.0, "There_OUT_freq": 0.5})).encode(),
    ]
    spool.put(LoadRules(instance="ours"), bodies)
    inserter.insert(store, spool, FEEDS)
    assert {feed["feed"]: feed["loaded"] > 0 for feed in query_rows("health")} == dict.fromkeys(
        ["alice", "eos", "fts", "xrootd"], True
    )
    assert next(feed["loaded"] for feed in query_rows("health") if feed["feed"] == "eos") == 3
    assert query_rows("transfers", f"{DAY}&technology=xrootd&by=instance")[0]["instance"] == "ours"


@pytest.mark.parametrize("saved", [b"a b", b"a b \n", b"a b\r\n", b"\xef\xbb\xbfa b\r\n\r\n"])
def test_a_password_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "password").write_bytes(saved)
    broker = Broker(url="stomp://host:1", queue="/queue/q", user="me", password_file=tmp_path / "password")
    assert credentials.password(broker) == "a b"


def test_a_damaged_batch_is_kept_scrubbed_and_holds_up_no_other(store, spool, counted, ingest):
    for _ in range(2):
        spool.put(LoadRules(), [body(user_dn="/DC=ch/CN=Some One") for _ in range(3)])
    os.truncate(spool.waiting()[0].path, spool.waiting()[0].size - 20)
    inserter.insert(store, spool, FEEDS)
    [damaged] = spool.waiting("damaged")
    assert (counted(), spool.waiting()) == (3, [])
    assert b"Some One" not in damaged.path.read_bytes()
    assert ingest(damaged.path.read_bytes()).total("loaded") == 3


def test_a_message_that_breaks_the_loader_is_rejected(store, spool, query_rows, counted, fragile):
    spool.put(LoadRules(), [body(), body(activity="fatal"), body()])
    inserter.insert(store, spool, FEEDS)
    assert counted() == 2 and "broke the loader" in query_rows("set_aside")[0]["reason"] and not spool.waiting()


def test_a_damaged_store_keeps_the_queue(store, spool, load, query_rows):
    load([message()])
    os.truncate(store.snapshot().paths("transfers/raw")[0], 100)
    spool.put(LoadRules(), [body(), body()])
    with pytest.raises(StoreError, match="parquet"):
        inserter.insert(store, spool, FEEDS)
    assert len(spool.waiting()) == 1 and query_rows("set_aside") == []
