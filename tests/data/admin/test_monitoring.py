from pathlib import Path

import pytest

from data.collector.spool import Spool
from data.core.settings.collect import LoadRules
from tests.support.admin import ago, report_jobs, scrape
from tests.support.messages import message


@pytest.mark.parametrize(
    ("minutes_old", "query", "code", "text"),
    [
        (None, "", 503, "CRITICAL: No data yet"),
        (3, "", 200, "OK: Newest data 3 min old"),
        (20, "", 503, "CRITICAL: Stale: newest data 20 min old"),
        (20, "minutes=30", 200, "OK: fts 20 min old"),
        (3, "feed=fts&minutes=2", 503, "CRITICAL: fts 3 min old"),
        (3, "feed=fts&feed=eos", 503, "CRITICAL: No data from eos"),
        (3, "minutes=nan", 400, "minutes: must be"),
        (3, "feeds=fts", 400, "feeds: no such parameter"),
    ],
)
def test_the_probe(load, client, minutes_old, query, code, text):
    if minutes_old:
        load([message(ago(minutes=minutes_old))])
    reply = client.get(f"/healthz?{query}")
    assert reply.status_code == code and reply.text.startswith(text)


def test_the_probe_as_a_command(load, run):
    load([message(ago(hours=3))])
    assert run("probe") == (2, "CRITICAL: Stale: newest data 3 h old\n")
    assert run("probe", "--minutes", 200) == (0, "OK: fts 3 h old\n")


def test_metrics(load, client, store):
    assert scrape(client)["gridboard_stale",] == 1
    load([message(ago(minutes=2)), message(ago(minutes=3)), message(state="?")])
    report_jobs(store)
    spool = Spool(store.root)
    spool.create()
    spool.put(LoadRules(), [b"{}"])
    metrics = scrape(client)
    assert metrics["gridboard_stale",] == metrics["gridboard_feed_stale", "fts"] == 0
    assert 120 <= metrics["gridboard_feed_lag_seconds", "fts"] <= metrics["gridboard_feed_age_seconds", "fts"]
    assert [metrics["gridboard_records_total", fate, "fts"] for fate in ("loaded", "set_aside")] == [2, 1]
    assert [metrics["gridboard_collector_up", task] for task in ('fts "main"', "eos")] == [1, 0]
    assert metrics["gridboard_queue_bytes",] == spool.waiting()[0].size
    raw = store.snapshot().paths("transfers/raw")
    assert metrics["gridboard_store_bytes", "transfers/raw"] == sum(Path(path).stat().st_size for path in raw)
    (store.root / "manifest.json").write_text("{")
    assert scrape(client) == {("gridboard_store_readable",): 0} and client.get("/healthz").status_code == 503
