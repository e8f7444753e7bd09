import csv
import json
import re
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from app import create_app
from data.core import clock
from data.core.settings import Settings
from tests.support.grids import START, TIMEOUT, WINDOW, A, B, C, traffic
from tests.support.messages import message
from tests.support.panels import render_panels
from tests.support.shifts import TICKET, TOPOLOGY, fails_twice, set_clock

MISSING = "SOURCE [2] HTTP 404 : File not found"


def copy_ticket(page):
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy ticket").click()
    return page.evaluate("navigator.clipboard.readText()")


def add_note(page, ticket="", note=""):
    page.locator(".add-note").first.click()
    page.get_by_label("Ticket link").fill(ticket)
    page.get_by_label("Note").fill(note)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("dialog")).to_have_count(0)


def test_from_the_ledger_to_an_incident_and_what_fixed_it_last_time(load, page, url, monkeypatch):
    set_clock(monkeypatch, "12:00")
    load(traffic(fails_twice))
    page.goto(f"{url}/incidents")
    expect(page.locator("#ledger-tally")).to_have_text("1 ongoing, 1 over")
    expect(page.locator(".ledger .lane")).to_have_count(1)
    page.get_by_label("State").select_option("over")
    expect(page.locator("#ledger-list tbody tr")).to_have_count(1)
    with page.expect_download() as saved:
        page.locator("#ledger-csv").click()
    assert [row["title"] for row in csv.DictReader(saved.value.path().open(encoding="utf-8-sig"))] == [
        f"{A} failed as a source"
    ]
    page.locator(".ledger .lane a.over").click()
    expect(page.locator(".verdict h2")).to_have_text(f"{A} failed as a source")
    add_note(page, TICKET, "Restarted the <b>door</b>")
    expect(page.locator("#incident-history li")).to_contain_text(["Began", "Ended", "Restarted the <b>door</b>"])

    page.get_by_role("link", name="All incidents").click()
    page.locator("#ledger-list").get_by_text("fails as a source").click()
    expect(page.locator(".verdict .state")).to_have_text("Ongoing")
    expect(page.locator(".verdict .advice")).to_contain_text("This is for ")
    expect(page.locator("#incident-earlier")).to_contain_text("Restarted the <b>door</b>")
    expect(page.locator("#incident-earlier").get_by_role("link", name="Ticket")).to_have_attribute("href", TICKET)
    expect(page.locator("#incident-rest .barlayer .point").first).to_be_attached()


def test_a_ticket_is_of_its_own_fault_and_its_link_keeps_its_counts(load, page, url, monkeypatch):
    own = list(traffic(lambda src, minute, **_: src == A and 60 < minute < 180, background=0))
    other = [message(START + timedelta(minutes=m / 4), src=C, dst=A, error="Disk on fire") for m in range(400, 500)]
    set_clock(monkeypatch, "10:05")
    load([*own[: 125 * 6], *other])
    page.goto(f"{url}/link?src={A}&dst={B}")
    expect(page.locator(".verdict .state")).to_have_text("Ongoing")
    ticket = copy_ticket(page)
    assert "Attempts: 60 failed of 60" in ticket and f"Error: {TIMEOUT}" in ticket and "fire" not in ticket

    set_clock(monkeypatch, "09:00", day=16)
    load(own[125 * 6 :])
    page.goto(ticket.rpartition("Dashboard: ")[2])
    expect(page.locator(".verdict .caveat")).to_contain_text(re.compile("60 failed of 60.*ended at 15 Jun 2026 11:00"))
    expect(page.locator(".verdict .state")).to_have_text("Over")
    page.get_by_role("link", name="See the whole incident").click()
    expect(page.locator("#incident-text")).to_contain_text("Attempts: 120 failed of 120")
    expect(page.locator(".verdict .caveat")).to_have_count(0)


def test_a_sites_page_speaks_of_the_present_in_any_window(load, page, url, monkeypatch):
    set_clock(monkeypatch, "12:00")
    load(
        traffic(
            lambda src, dst, minute, **_: fails_twice(src, minute) or (dst == C and 100 < minute < 180), background=0
        )
    )
    page.goto(f"{url}/site?site={A}&last=30d")
    expect(page.locator(".verdict h2")).to_have_text(f"The fault is at this end: {A} fails as a source.")
    expect(page.locator(".verdict .state")).to_have_text("Ongoing")
    expect(page.locator(".shares li > b")).to_have_text(["60", "40", "16"])
    page.goto(f"{url}/site?site={A}&from=2026-06-15T08:00&to=2026-06-15T09:00")
    expect(page.locator(".verdict .state")).to_have_text("Over")
    expect(page.locator(".verdict")).to_contain_text(f"Now: {A} fails as a source")


def test_a_few_refusals_are_not_green_on_any_page(load, page, url, monkeypatch):
    set_clock(monkeypatch, "12:00")
    refused = [message(f"2026-06-15 11:5{m}", dst="new.example", error="Connection refused") for m in range(4)]
    load([*traffic(), *refused])
    for path, holder in {"": "#incidents", "site": ".verdict", "wall": "#wall-incidents"}.items():
        page.goto(f"{url}/{path}?site=new.example")
        expect(page.locator(holder)).to_contain_text(re.compile("4 of 4 attempts failed.*Connection refused"))
        expect(page.locator(".bi-check-circle, .bi-check-circle-fill, .verdict.clear")).to_have_count(0)


def test_notes_from_two_browsers_and_views_both_stay_and_quieten_the_wall(load, ingest, browser, page, url):
    ingest(TOPOLOGY)
    messages = traffic(lambda src, **_: src == A, start=clock.now() - timedelta(hours=1), minutes=60)
    load(one | {"vo": "cms"} for one in messages)
    with browser.new_context() as other:
        second = other.new_page()
        second.goto(f"{url}/?refresh=0")
        expect(second.get_by_role("button", name="Add ticket")).to_be_visible()
        page.goto(f"{url}/?view=cms")
        expect(page.locator("#incidents")).to_contain_text("T2_XX_Alder fails")
        add_note(page, TICKET, "first")
        add_note(second, note="second")
        expect(second.locator(".shift-note")).to_contain_text(["first", "second"])
        second.goto(f"{url}/wall")
        expect(second.locator("#wall-headline")).to_have_text("Nothing new, 1 known")
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy handover").click()
    expect(page.locator("dialog pre")).to_contain_text(f"{url}/incident?id=")
    assert TICKET in page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize(
    ("host", "service", "end", "badge"),
    [
        (A, "webdav", "13:00", "In downtime"),
        (A, "webdav", "10:00", "Overran its downtime"),
        (f"tape.{A}", "webdav.tape", "13:00", None),
        (f"cache.{A}", "xrootd cache", "13:00", None),
    ],
)
def test_a_downtime_excuses_only_its_own_service_and_time(load, ingest, client, monkeypatch, host, service, end, badge):
    set_clock(monkeypatch, "12:00")
    ingest(TOPOLOGY)
    ingest(f"site,start,end,host,service,description\nALDER,2026-06-15 08:30,2026-06-15 {end},{host},{service},Work\n")
    load(traffic(lambda src, minute, **_: src == A and minute > 60))
    shown = json.dumps(render_panels(client, "/site", "site=ALDER"))
    assert "The fault is at this end" in shown
    assert [name for name in ("In downtime", "Overran its downtime") if name in shown] == ([badge] if badge else [])


def test_a_sites_numbers_keep_a_filter_on_the_source(load, page, url):
    load(traffic(lambda dst, **_: dst == A, background=0))
    page.goto(f"{url}/site?site={A}&src={B}&{WINDOW}")
    expect(page.locator("#site-in-totals")).to_contain_text("48 failed")
    expect(page.locator("#site-out-peers")).to_have_text("No transfers")
    assert f"src={B}" in page.locator("#site-in-all").get_attribute("href")


@pytest.mark.parametrize("site", [f"!{A}", "*.example"])
def test_a_pattern_of_sites_gets_no_verdict(load, client, site):
    load([message()])
    assert "Choose one site" in json.dumps(render_panels(client, "/site", f"site={site}"))


def test_lost_replicas_are_listed_and_download_for_rucio(load, page, url, source):
    lost, offline = (f"davs://{A}:443/data/{name}.root" for name in ("lost", "offline"))
    errors = {lost: MISSING, offline: "SOURCE SRM_FILE_UNAVAILABLE"}
    load(message(f"2026-06-15 09:0{m}", src_url=file, error=errors[file]) for m in range(3) for file in errors)
    page.goto(f"{url}/incidents?{WINDOW}")
    page.get_by_role("link", name="Bad files").click()
    expect(page.locator("#files-table .url")).to_have_text([lost, offline])
    with page.expect_download() as saved:
        page.get_by_role("link", name="List for Rucio").click()
    assert saved.value.path().read_text() == f"{lost}\n"

    public = create_app(source, Settings(public=True)).server.test_client()
    replies = [public.get(f"/{path}?{WINDOW}") for path in ("bad-files.txt", "api/v1/bad_files")]
    assert all(reply.status_code in (400, 403) for reply in replies)
    assert "lost.root" not in json.dumps(render_panels(public, "/bad-files", urlsplit(page.url).query))


@pytest.mark.parametrize("search", ["", "id=unheard", f"id={'x' * 100}"])
def test_an_unknown_incident_is_explained(load, client, search):
    load([message()])
    assert re.search("no such incident|cannot be shown", json.dumps(render_panels(client, "/incident", search)))


def test_an_empty_link_names_the_silence_at_its_end(load, client, monkeypatch):
    set_clock(monkeypatch, "12:00")
    load(traffic(lambda dst, minute, **_: None if dst == A and minute > 150 else 0))
    shown = json.dumps(render_panels(client, "/link", f"src={B}&dst={A}&last=1h"))
    assert f"{A} is silent as a destination" in shown and "No transfers" in shown


def test_a_public_ledger_takes_a_state_and_a_kind(load, source):
    load(traffic(fails_twice))
    public = create_app(source, Settings(public=True)).server.test_client()
    shown = json.dumps(render_panels(public, "/incidents", f"{WINDOW}&state=over&kind=site"))
    assert "failed as a source" in shown and "fails as a source" not in shown
