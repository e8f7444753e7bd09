import re
from datetime import timedelta
from pathlib import Path

from data.collector import inserter
from data.collector.spool import Spool
from data.core import clock
from data.core.settings.collect import LoadRules
from data.registry import FEEDS
from data.transfers.write.pruning import prune
from tests.support.messages import at, json_lines, message

DAY = "from=2026-06-15&to=2026-06-15"


def test_a_retry_loads_what_can_now_be_read_by_the_rules_of_its_source(store, run, query_rows, ingest, monkeypatch):
    Path("gridboard.toml").write_text('[[collect.dirqs]]\nname = "spool"\npath = "."\nvo = "cms"\n')
    early = {"vo": "", "user_dn": "/DC=ch/CN=Some One"}
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: at("2021-01-01"))  # a clock that was set back
        ingest(json_lines([message(**early)]) + b"{broken\n")
        ingest("start,end,src,dst,bytes\n2020-01-01,2020-01-02,A,B,many\n", "table.csv")
        ingest(b"\x00\x01", "binary")
        spool = Spool(store.root)
        spool.create()
        spool.put(LoadRules(name="spool", vo="cms"), [json_lines([message(**early)])])
        inserter.insert(store, spool, FEEDS)
    assert re.match(r" +2  tr_timestamp_complete is not a time", run("aside")[1])
    assert run("aside", "--retry", "--vo", "lhcb")[1] == "2 could be read now, and 3 still cannot.\n"
    assert {row["vo"]: row["succeeded"] for row in query_rows("transfers", f"{DAY}&by=vo")} == {"cms": 1, "lhcb": 1}
    assert run("aside", "--retry")[1] == "0 could be read now, and 3 still cannot.\n"
    assert run("aside", "--discard", "--reason", "valid json")[1] == "Discarded 1.\n"
    assert run("aside", "--discard")[1] == "Discarded 2.\n"
    assert run("aside")[1] == "Nothing is set aside.\n"


def test_a_retry_keeps_what_a_pruned_day_refuses(store, load, run, query_rows, monkeypatch):
    load([message()])
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: at("2021-01-01"))
        load([message()])
    prune(store, timedelta(days=2))
    for _ in range(2):
        assert run("aside", "--retry")[1] == "0 could be read now, and 1 still cannot.\n"
        [record] = query_rows("set_aside", "from=2000-01-01")
        assert "prune" in record["reason"]
