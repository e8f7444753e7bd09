"""The `page` fixture fails a test on any script error, server error or request to another host."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from app import create_app
from callbacks import PAGES
from data.incidents.query import Incidents
from data.query.source import LocalSource
from data.registry import FEEDS
from data.simulation import demo as simulated_demo
from tests.support.messages import message

PLACES = {"/link": "?src=CERN-PROD&dst=FZK-LCG2", "/site": "?site=CERN-PROD"}


def open_pages(page, url, places):
    """Opens each page, and gives its path once all of it is rendered."""
    page.goto(url)
    expect(page.locator("#overview-caption")).not_to_be_empty()
    for shown in PAGES:
        path = shown.path
        page.evaluate("address => gridboard.go({}, address)", f".{path}{places.get(path, '')}")
        name = path.strip("/") or "overview"
        expect(page.locator(f"#{name}-body:not([hidden]), #{name}-notice .notice").first).to_be_visible()
        expect(page.locator("._dash-loading-callback")).to_have_count(0)
        expect(page.locator("#failure")).to_be_empty()
        expect(page.locator(".notice.trouble")).to_have_count(0)
        yield path, name


def test_on_the_demo(tmp_path, serve, page):
    demo = simulated_demo.claim(tmp_path / "demo")
    for _ in range(2):
        simulated_demo.step(demo, FEEDS, backfill=timedelta(hours=1))
    source = LocalSource(demo, 50)
    places = PLACES | {"/reports": "?last=24h", "/incident": f"?id={source.query(Incidents()).records()[0]['id']}"}
    for path, name in open_pages(page, serve(create_app(source).server), places):
        expect(page.locator(f"#{name}-body"), path).to_be_visible()
        expect(page.get_by_text("Simulated data", exact=True).locator("visible=true").first).to_be_visible()


def test_on_an_empty_store(page, url):
    explained = [
        path for path, name in open_pages(page, url, PLACES) if page.locator(f"#{name}-notice .notice").count()
    ]
    assert {"/", "/wall", "/pipelines", "/replicas"} <= set(explained)
    expect(page.locator("#wall-headline")).to_have_text("No transfers")
    assert page.locator("nav a[hidden]").all_text_contents() == ["Pipelines", "Replicas"]


@pytest.mark.parametrize("kind", ["one old record", "aggregated rows"])
def test_on_little_data(load, ingest, page, url, kind):
    if kind == "one old record":
        load([message(src="CERN-PROD", dst="FZK-LCG2")])
    else:
        ingest("start,end,src,dst,bytes,succeeded,failed\n2026-06-15,2026-06-16,CERN-PROD,FZK-LCG2,5,9,1\n")
    rendered = [path for path, name in open_pages(page, url, PLACES) if page.locator(f"#{name}-body").is_visible()]
    assert {"/", "/links", "/errors", "/link", "/site", "/reports", "/health"} <= set(rendered)
