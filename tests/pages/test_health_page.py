import re
import shutil

from playwright.sync_api import expect

from app import create_app
from data.client import open_source
from data.core.settings import Settings
from tests.support.admin import ago, report_jobs, scrape
from tests.support.messages import message
from tests.support.programs import free_port


def test_the_health_page(load, store, page, url):
    page.goto(f"{url}/health")
    expect(page.locator("#health-panels")).to_contain_text("Nothing has been loaded")
    load([message(ago(hours=3)), message(state="?", activity="<hr>")])
    report_jobs(store)
    page.reload()
    expect(page.locator(".health-trouble")).to_contain_text(["3 h", "1 job failing"])
    expect(page.locator(".health-state.trouble").first).to_have_text("Stale")
    for text in ("<b>Refused</b>", "a.example", "transfers/raw"):
        expect(page.locator("#health-panels")).to_contain_text(text)
    page.locator("tr", has_text="t_final_transfer_state").get_by_role("link").click()
    expect(page.locator(".health-record pre")).to_contain_text("<hr>")


def test_the_health_page_opens_on_a_damaged_store(load, store, page, url):
    load([message()])
    shutil.rmtree(store.root / "tables/transfers/raw_rollups")
    page.goto(f"{url}/health")
    expect(page.locator("#health-panels")).to_contain_text(re.compile("fts.*Run gridboard doctor", re.S))


def test_a_public_server_shows_health_without_records_or_addresses(load, store, source, serve, page):
    load([message(), message(state="?")])
    report_jobs(store)
    server = create_app(source, Settings(public=True)).server
    page.goto(f"{serve(server)}/health")
    expect(page.locator("#health-panels h2")).to_have_text(["Feeds", re.compile("Unknown hosts"), "Store"])
    names = {name for name, *_ in scrape(server.test_client())}
    assert "gridboard_feed_stale" in names and "gridboard_collector_up" not in names


def test_a_federation_shows_its_members_and_fails_the_probe_without_one(load, url, serve, page):
    load([message(ago(minutes=3))])
    members = {"here": url, "gone": f"http://127.0.0.1:{free_port()}"}
    server = create_app(open_source(Settings(upstream=members, upstream_seconds=60))).server
    page.goto(f"{serve(server)}/health")
    expect(page.locator(".health-state")).to_have_text(["Answering", "No answer", "Fresh"])
    metrics = scrape(server.test_client())
    assert [metrics["gridboard_member_up", name] for name in members] == [1, 0]
    assert metrics["gridboard_member_age_seconds", "here"] >= 180
    assert server.test_client().get("/healthz").text == "CRITICAL: No answer from gone\n"
