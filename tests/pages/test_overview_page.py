import re
from datetime import timedelta

from playwright.sync_api import expect

from data.core import clock
from tests.support.browsing import choose, click_cell, tick, value
from tests.support.messages import message

RANGE = "document.querySelector('#throughput .js-plotly-plot').layout.xaxis.range"


def ago(minutes):
    return clock.now() - timedelta(minutes=minutes)


def test_a_store_with_only_old_data_opens_on_that_data(load, page, url):
    load([message("2017-04-26 10:00", size=10_556_847, src="storm.cr.cnaf.infn.it", dst="grid002.ft.uam.es")])
    page.goto(url)
    expect(value(page, "bytes")).to_have_text("10.6 MB")
    expect(tick(page, "x", "INFN-T1")).to_be_visible()
    expect(tick(page, "y", "UAM-LCG2")).to_be_visible()
    expect(page.locator("#age")).to_contain_text("Stale")
    assert page.evaluate("document.querySelector('#throughput .js-plotly-plot')._context.showSendToCloud") is False

    page.locator("#window summary").click()
    page.get_by_role("button", name="Last 4 hours").click()
    expect(page.locator(".notice")).to_contain_text("No transfers in the last 4 hours")
    page.get_by_role("link", name="26 April 2017").click()
    expect(value(page, "succeeded")).to_be_visible()


def test_filter_reload_click_and_new_data_without_losing_the_zoom(load, ingest, page, url):
    ingest("site,hosts,tier\nONE,a.example,1\nTWO,b.example,2\nTHREE,c.example,2\n")
    load([message(ago(n), vo="cms", dst=dst) for n in (5, 60, 120) for dst in ("b.example", "c.example")])
    load([message(ago(5), vo="cms", src="c.example"), message(ago(5))])
    page.goto(f"{url}/?refresh=1&columns=tier")
    expect(value(page, "succeeded")).to_have_text("8")
    choose(page, "vo", "cms")
    expect(value(page, "succeeded")).to_have_text("7")
    page.reload()
    expect(value(page, "succeeded")).to_have_text("7")
    expect(page.locator("#filter-vo")).to_contain_text("cms")

    click_cell(page, "Tier-1", "TWO")
    expect(value(page, "succeeded")).to_have_text("3")
    expect(page).to_have_url(re.compile("src_tier=1.*dst=TWO"))

    plot = page.locator("#throughput .nsewdrag")
    whole, box = page.evaluate(RANGE), plot.bounding_box()
    plot.drag_to(
        plot,
        source_position={"x": box["width"] / 2, "y": 40},
        target_position={"x": box["width"] - 5, "y": 40},
        force=True,
        steps=5,
    )
    zoomed = page.evaluate(RANGE)
    assert zoomed != whole
    load([message(ago(1), vo="cms")])
    expect(value(page, "succeeded")).to_have_text("4")
    assert page.evaluate(RANGE) == zoomed

    page.go_back()
    expect(value(page, "succeeded")).to_have_text("8")
    page.get_by_role("link", name="Links").click()
    expect(page.locator("#links-caption")).to_contain_text("cms")


def test_a_bad_address_names_its_fault(page, url):
    page.goto(f"{url}/?last=soon")
    expect(page.locator("#overview-notice")).to_contain_text("last: must be a number")


def test_a_filter_can_be_set_by_keyboard(load, page, url):
    load([message(vo="cms"), message()])
    page.goto(url)
    expect(value(page, "succeeded")).to_have_text("2")
    expect(page.locator("#filter-vo input")).to_have_attribute("aria-label", "VO")
    page.locator("#theme").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".dash-dropdown-content")).to_contain_text("atlas")
    expect(page.locator(".dash-dropdown-search")).to_be_focused()
    # Dash focuses the search again in the next frame, and only a test types faster than that.
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.keyboard.type("cm")
    expect(page.locator(".dash-dropdown-content").get_by_text("atlas")).to_have_count(0)
    page.keyboard.press("ArrowDown")
    expect(page.locator("input[value=cms]")).to_be_focused()
    page.keyboard.press("Space")
    expect(value(page, "succeeded")).to_have_text("1")


def test_a_filter_behind_more_excludes_and_takes_a_pattern(load, page, url):
    load([message(ipver="ipv4", activity="Data Challenge"), message(ipver="ipv6", activity="Data Brokering")])
    load([message(ipver="ipv6", activity="Staging")])
    page.goto(url)
    expect(value(page, "succeeded")).to_have_text("3")
    for name, typed, offered, left in (("ip_version", "!", "not 4", "2"), ("activity", "data *", "data *", "1")):
        page.locator("#more summary").click()
        page.locator(f"#filter-{name} button").first.click()
        page.locator(".dash-dropdown-search").fill(typed)
        page.locator(".dash-dropdown-content").get_by_text(offered, exact=True).click()
        page.keyboard.press("Escape")
        expect(value(page, "succeeded")).to_have_text(left)
    page.reload()
    expect(value(page, "succeeded")).to_have_text("1")
    expect(page.locator(".chip")).to_have_text(["Activitydata *", "IP versionnot 4"])


def test_the_table_of_links_follows_the_grouping_and_keeps_its_order(load, page, url):
    load([message(ago(5), ipver="ipv4"), *(message(ago(5), ipver="ipv6") for _ in range(2))])
    page.goto(f"{url}/links?columns=ip_version&refresh=1")
    first = page.locator(".ag-row[row-index='0']")
    expect(page.locator(".ag-header-cell").first).to_have_text("IP version")
    expect(first.locator(".cell-source")).to_have_text("6")
    page.locator(".ag-header-cell").first.click()
    expect(first.locator(".cell-source")).to_have_text("4")
    load([message(ago(5), ipver="ipv4", size=1)])
    expect(first.locator(".cell-succeeded")).to_have_text("2")
    expect(first.locator(".cell-source")).to_have_text("4")
