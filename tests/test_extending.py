"""The manual's examples of a new feed and a new page."""

import re
from datetime import timedelta

from playwright.sync_api import expect

import callbacks
from app import create_app
from data.registry import FEEDS
from tests.support.messages import message
from tests.support.programs import ROOT


def example(name, holding=""):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "developing.md").read_text(), re.DOTALL)
    module = {}
    exec(next(block for block in blocks if f"\n{name} = " in block and holding in block), module)
    return module[name]


def test_a_feed(ingest, query_rows):
    report = ingest(
        "Facility;Begins;Hours\nA;15 June 2026 10:00;4\nB;15 June 2026 10:00;0\n", feeds=(*FEEDS, example("FEED"))
    )
    assert (report.total("loaded"), report.total("set_aside")) == (1, 1)
    [row] = query_rows("downtimes", "from=2026-06-15&to=2026-06-15")
    assert (row["site"], row["end"] - row["start"]) == ("A", timedelta(hours=4))


def test_a_feed_of_transfers(load, query_rows):
    task = {"task": "1", "origin": "https://a.cern.ch/x", "target": "b.example", "ended": 1781525100000, "size": 5}
    report = load([task, task, task | {"size": -1}, message()], feeds=(*FEEDS, example("FEED", "MessageFeed")))
    assert [report.total(tally) for tally in ("loaded", "repeated", "set_aside")] == [2, 1, 1]
    [row] = query_rows("transfers", "technology=mover&by=src,dst,vo")
    assert (row["src"], row["dst"], row["vo"], row["bytes"]) == ("CERN-PROD", "b.example", "unknown", 5)


def test_a_page(load, source, serve, page, monkeypatch):
    monkeypatch.setattr(callbacks, "PAGES", (*callbacks.PAGES, example("PAGE")))
    load([message(activity="Staging")])
    page.goto(serve(create_app(source).server))
    page.get_by_role("link", name="Activities").click()
    expect(page.locator("#activities")).to_contain_text("Staging100.0 %")
