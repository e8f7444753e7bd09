import re

from playwright.sync_api import expect

from app import create_app
from data.core.settings import Settings
from tests.support.browsing import tick, value
from tests.support.grids import WINDOW, A, B, traffic
from tests.support.messages import message

SITES = f"site,hosts,tier,cms_name\nONE,{A},1,T1_XX_One\nTWO,{B},2,\n"


def test_one_link_gives_an_experiment_its_own_dashboard(load, ingest, page, url):
    ingest(SITES)
    load([message(vo="cms"), message(), message()])
    page.goto(f"{url}/?view=cms")
    expect(value(page, "succeeded")).to_have_text("1")
    expect(page).to_have_title("Overview · CMS · Gridboard")
    expect(tick(page, "y", "TWO")).to_be_visible()
    tick(page, "x", "T1_XX_One").click()
    expect(page.locator("#site-title")).to_have_text("T1_XX_One")
    page.get_by_role("link", name="Attempts", exact=True).click()
    expect(page.locator("#attempts-table")).to_contain_text("T1_XX_One")
    page.locator("#view-picker summary").click()
    page.get_by_role("link", name="All experiments").click()
    expect(value(page, "succeeded")).to_have_text("3")


def test_views_are_settings(load, ingest, source, serve, page):
    ingest(SITES)
    load([message(vo="belle"), message()])
    settings = Settings(views={"b2": {"title": "Belle II", "vo": ["belle"], "columns": "tier"}})
    page.goto(f"{serve(create_app(source, settings).server)}/?view=b2")
    expect(tick(page, "x", "Tier-1")).to_be_visible()
    expect(page.locator("#view-title")).to_have_text("Belle II")
    expect(page).to_have_url(re.compile("vo=belle"))


def test_incidents_and_downtimes_take_the_experiments_names(load, ingest, query_rows):
    ingest(SITES)
    ingest("site,start,end\nONE,2026-06-15,2026-06-16\n")
    load(traffic(lambda src, **_: src == A))
    [row] = query_rows("incidents", f"{WINDOW}&names=cms&site=one")
    assert (row["site"], row["in_downtime"]) == ("T1_XX_One", True)
