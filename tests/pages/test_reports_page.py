"""The Reports page in a browser."""

import re

from playwright.sync_api import expect

from data.core import clock
from data.core.clock import MONTH
from data.reports.periods import Period
from tests.data.reports.test_reports import JUNE, days, table
from tests.support.messages import message


def test_last_month_is_one_click_away_and_then_exports(ingest, page, url):
    month = Period.around(clock.now(), MONTH).shifted(-1)
    before = month.shifted(-1)
    ingest(table(days(f"{before.window.start:%F}", 28, 8, 2), days(f"{month.window.start:%F}", 28)))
    page.goto(url)
    page.get_by_role("link", name="Reports").click()
    expect(page.locator(".summary")).to_contain_text(f"In {month.name}, 90.0 % of 280 transfer attempts")
    expect(page.locator(".summary")).to_contain_text(f"10.0 points above {before.name}")
    with page.expect_download() as download:
        page.get_by_role("link", name="Excel").click()
    assert download.value.suggested_filename == f"gridboard-report-{month.code}.xlsx"

    expect(page.locator("#report-failures")).to_contain_text("252")
    page.get_by_label("The period before").click()
    expect(page.locator("h1")).to_have_text(f"Report for {before.name}")
    expect(page.locator("#report-failures")).to_contain_text("224")
    page.locator(".by-vo").get_by_role("link", name="80.0 %").click()
    expect(page).to_have_url(re.compile(rf"/links\?from={before.window.start:%F}&to=.*&vo=atlas"))


def test_a_refresh_changes_the_figures_and_keeps_a_tables_order(load, page, url):
    load([message(vo="atlas", size=9000), message(vo="cms"), message(vo="cms")])
    page.goto(f"{url}/reports?{JUNE}")
    page.locator(".by-vo").get_by_role("button", name="Attempts").click()
    load([message(vo="cms")])
    page.locator("#refresh-now").click()
    expect(page.locator(".summary")).to_contain_text("4 transfer attempts")
    atlas, cms = (page.locator(".by-vo tr", has_text=vo).bounding_box()["y"] for vo in ("atlas", "cms"))
    assert cms < atlas


def test_a_month_without_data_says_so_and_leads_to_one_with(load, page, url):
    load([message(src="<b>a</b>.example")])
    page.goto(f"{url}/reports?from=2026-08-01&to=2026-08-31")
    expect(page.locator(".notice h2")).to_have_text("No transfers are recorded for August 2026")
    page.get_by_role("link", name="See June 2026").click()
    expect(page.locator(".tile-coverage .value")).to_have_text("0.1 %")
    expect(page.locator(".report-chart").first.locator(".columns .gap")).to_have_count(29)


def test_it_prints_whole_and_light_on_a4(load, page, url):
    load([message(), message(error="connection timed out")])
    page.emulate_media(color_scheme="dark")
    page.add_init_script("window.print = () => (window.printed = document.querySelector('main').textContent)")
    page.goto(f"{url}/reports?{JUNE}")
    expect(page.locator(".summary")).to_be_visible()
    page.get_by_role("button", name="Print").click()
    assert "50.0 % of files got through" in page.wait_for_function("window.printed").json_value()

    page.evaluate("addEventListener('beforeprint', () => (window.theme = document.documentElement.dataset.bsTheme))")
    sizes = re.findall(rb"/MediaBox \[0 0 (\d+)\S* (\d+)", page.pdf(prefer_css_page_size=True))
    assert set(sizes) == {(b"594", b"841")}
    assert page.evaluate("[window.theme, document.documentElement.dataset.bsTheme]") == ["light", "dark"]
