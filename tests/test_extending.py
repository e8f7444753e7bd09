"""The manual's examples of a new dimension, measure, feed and page."""

import json
import re
import shutil
import subprocess
import sys
from datetime import timedelta

from playwright.sync_api import expect

import callbacks
from app import create_app
from data.registry import FEEDS
from tests.support.messages import json_lines, message
from tests.support.programs import ROOT

BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "developing.md").read_text(), re.DOTALL)


def example(name, holding=""):
    module = {}
    exec(next(block for block in BLOCKS if f"\n{name} = " in block and holding in block), module)
    return module[name]


def copy_source(folder):
    for name in ("cli", "data"):
        shutil.copytree(ROOT / name, folder / name)
    return folder


def insert(path, after, text):
    before, found, rest = path.read_text().partition(after)
    assert found
    path.write_text(before + found + text + rest)


def run(source, store, *arguments):
    command = [sys.executable, "-c", "from cli.main import run; run()", *map(str, arguments), "--store", store.root]
    done = subprocess.run(command, cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_dimension_and_a_measure_touch_only_the_schema_and_a_feed(store, load, tmp_path):
    """The store was written before they existed. A new day has its old and new files merged into one."""
    load([message("2026-06-01 12:00"), message()])
    source = copy_source(tmp_path / "source")
    schema, feed = source / "data/transfers/schema.py", source / "data/feeds/fts.py"
    dimension, measure = BLOCKS[0].splitlines()
    insert(schema, "\nDIMENSIONS = (", dimension)
    insert(schema, "\nMEASURES = (", measure)
    insert(feed, "record.columns(", BLOCKS[1])
    insert(feed, "\n_FIELDS = {", '"checksum_algorithm": "VARCHAR", "retry": "BIGINT",')
    new = [message(end, checksum_algorithm="adler32", retry=2) for end in ("2026-06-15 12:10", "2026-06-16 12:10")]
    (tmp_path / "new").write_bytes(json_lines(new))
    run(source, store, "ingest", tmp_path / "new")
    assert len(store.snapshot().partition("transfers/raw", "2026-06-15")) == 1

    def query(resource, *parameters):
        return json.loads(run(source, store, "query", resource, "from=2026-06-01", "to=2026-06-30", *parameters))[
            "rows"
        ]

    rows = query("transfers", "by=checksum_type")
    assert [(row["checksum_type"], row["succeeded"], row["retries"]) for row in rows] == [
        ("adler32", 2, 4),
        ("unknown", 2, 0),
    ]
    assert [row["checksum_type"] for row in query("attempts", "checksum_type=!unknown")] == ["adler32"] * 2


def test_a_feed_touches_only_its_module_and_the_registry(store, query_rows, tmp_path):
    source = copy_source(tmp_path / "source")
    (source / "data/feeds/mover.py").write_text(next(block for block in BLOCKS if "MessageFeed" in block))
    insert(source / "data/registry.py", "    from .feeds import (", "mover,")
    insert(source / "data/registry.py", "fts.FEED,", "mover.FEED,")
    task = {"task": "1", "origin": "https://a.cern.ch/x", "target": "b.example", "ended": 1781525100000, "size": 5}
    (tmp_path / "new").write_bytes(json_lines([task, task]))
    assert "1 loaded, 1 already known" in run(source, store, "ingest", tmp_path / "new")
    [row] = query_rows("transfers", "technology=mover&by=src,dst,vo")
    assert (row["src"], row["dst"], row["vo"], row["bytes"]) == ("CERN-PROD", "b.example", "unknown", 5)


def test_a_feed_of_tables(ingest, query_rows):
    report = ingest(
        "Facility;Begins;Hours\nA;15 June 2026 10:00;4\nB;15 June 2026 10:00;0\n", feeds=(*FEEDS, example("FEED"))
    )
    assert (report.total("loaded"), report.total("set_aside")) == (1, 1)
    [row] = query_rows("downtimes", "from=2026-06-15&to=2026-06-15")
    assert (row["site"], row["end"] - row["start"]) == ("A", timedelta(hours=4))


def test_a_page(load, source, serve, page, monkeypatch):
    monkeypatch.setattr(callbacks, "PAGES", (*callbacks.PAGES, example("PAGE")))
    load([message(activity="Staging")])
    page.goto(serve(create_app(source).server))
    page.get_by_role("link", name="Activities").click()
    expect(page.locator("#activities")).to_contain_text("Staging100.0 %")
