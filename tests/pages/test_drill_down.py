import csv
import re

from playwright.sync_api import expect

from data.transfers.read import attempts
from tests.support.browsing import choose, click_cell, tick
from tests.support.grids import SITES, WINDOW, A, B, traffic
from tests.support.messages import message

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_from_a_red_cell_to_a_failed_file_and_a_ticket(load, page, url):
    load(traffic(lambda src, minute, **_: src == A and minute > 60))
    page.context.grant_permissions(["clipboard-read"])
    page.goto(f"{url}/?{WINDOW}")
    expect(page.locator("#incidents .incident")).to_contain_text([f"{A} fails as a source"])

    click_cell(page, A, B)
    expect(page.locator(".verdict h2")).to_contain_text(f"The source, {A}, is at fault, not {B}")
    attempt = page.locator("#link-attempts tbody tr").first
    expect(attempt).to_contain_text(f"davs://{A}:443/data/file-")
    expect(attempt).to_contain_text("Operation timed out after 300 seconds")
    assert ".example:8449/fts3/ftsmon/#/job/job-" in attempt.get_by_role("link", name="FTS log").get_attribute("href")
    expect(page.locator(".tile-last-succeeded")).to_contain_text("15 Jun 2026 08:57 UTC")

    page.get_by_role("button", name="Copy ticket").click()
    ticket = page.evaluate("navigator.clipboard.readText()")
    for part in ("Role: source", "Since: 15 Jun 2026 09:00 UTC", "Peers affected", "180 x Operation", "FTS log: https"):
        assert part in ticket
    page.goto(ticket.rpartition("Dashboard: ")[2])
    page.locator("#incident-errors tbody a").first.click()
    expect(page.locator("#attempts-pager")).to_contain_text("180")


def test_a_peer_of_a_dead_site_is_told_that_it_is_not_at_fault(load, page, url):
    load(traffic(lambda src, **_: src == A))
    page.goto(f"{url}/?{WINDOW}")
    tick(page, "y", B).click()
    expect(page.locator(".verdict h2")).to_contain_text(f"The fault is elsewhere: {A} fails as a source")
    expect(page.locator("#site-in-peers tbody tr").first).to_contain_text(A)
    page.locator("#site-in-peers").get_by_role("button", name="Succeeded").click()
    expect(page.locator("#site-in-peers tbody tr").first).to_have_css("order", "4")


def test_markup_in_an_error_or_a_name_stays_text(load, ingest, page, url):
    ingest(f"site,hosts\n<b>A</b>,{A}\n{MARKUP},{B}\n")
    load(traffic(lambda src, **_: src == A, error=MARKUP))
    for path, holder, text in [
        ("/?", "#matrix .xaxislayer-above", "<b>A</b>"),
        ("/?", "#incidents", "<b>A</b> fails"),
        ("/errors?", "#errors-table", "><b>bold</b>"),
        ("/attempts?outcome=failed", "#attempts-table", "><b>bold</b>"),
        ("/links?", "#links-table", MARKUP),
        (f"/link?src=<b>A</b>&dst={MARKUP}", "#link-attempts", "><b>bold</b>"),
        ("/site?site=<b>A</b>", "#site-out-peers", MARKUP),
        ("/wall?stack=src", "#wall-throughput .legend", "<img src=x"),
    ]:
        page.goto(f"{url}{path}&{WINDOW}")
        expect(page.locator(holder)).to_contain_text(text)
        assert page.locator("img[src=x], b:text-is('bold')").count() == 0


def test_a_site_is_reached_through_the_filter_and_its_verdict_gives_the_error(load, page, url):
    load(traffic(lambda src, **_: src == A))
    page.goto(f"{url}/?{WINDOW}")
    choose(page, "site", A)
    page.get_by_role("link", name="Open this site’s page").click()
    expect(page.locator(".verdict code")).to_contain_text("Operation timed out")
    expect(page.locator(".verdict .state")).to_have_text("Not seen to end")
    expect(page).to_have_title(f"{A} · Gridboard")
    page.locator(".chip").click()
    expect(page.get_by_role("button", name="Copy ticket")).to_be_hidden()


def test_a_large_screen_is_magnified_and_the_pointer_still_finds_its_cell(load, page, url):
    load(traffic())
    page.set_viewport_size({"width": 3840, "height": 2160})
    page.goto(f"{url}/?{WINDOW}")
    column, row = (tick(page, *place).bounding_box() for place in (("x", A), ("y", B)))
    assert row["height"] > 22
    page.mouse.click(column["x"] + column["width"] / 2, row["y"] + row["height"] / 2)
    expect(page.locator("#link-title")).to_have_text(f"{A} → {B}")


def test_a_cell_that_keeps_its_value_still_follows_the_filters(load, page, url):
    load(traffic(minutes=20))
    page.goto(f"{url}/links?{WINDOW}")
    first = page.locator("#links-table a.cell-source").first
    expect(first).to_be_visible()
    choose(page, "vo", "atlas")
    expect(first).to_have_attribute("href", re.compile("vo=atlas"))


def test_a_sites_peers_download_whole(load, page, url):
    load(traffic(minutes=20))
    page.goto(f"{url}/site?site={A}&{WINDOW}")
    with page.expect_download() as saved:
        page.locator("#site-in-csv[href]").click()
    rows = csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines())
    assert [row["src"] for row in rows] == SITES[1:]


def test_a_search_that_stops_early_can_go_on(load, page, url, monkeypatch):
    load([message(f"2026-06-{day} 06:00", job_id=f"needle-{day}") for day in ("02", "30")])
    monkeypatch.setattr(attempts, "SECONDS_WITH_ROWS", 0)
    page.goto(f"{url}/attempts?from=2026-06-01&to=2026-06-30&search=needle")
    expect(page.locator("#attempts-pager")).to_contain_text("Searched back to 30 Jun 00:00 UTC")
    page.get_by_text("Search earlier").click()
    expect(page.locator("#attempts-table")).to_contain_text("2026-06-02")
    expect(page.locator("#attempts-pager")).to_have_text("1 row")
