import re
import subprocess
import threading
from datetime import timedelta

import psutil
import pytest
from playwright.sync_api import expect

from app import create_app
from data.core import clock
from tests.support.grids import SITES, A, traffic
from tests.support.messages import message
from tests.support.programs import GRIDBOARD, free_port

FITS = "document.documentElement.scrollHeight <= innerHeight && document.documentElement.scrollWidth <= innerWidth"


def until(minutes_ago=0):
    return clock.now() - timedelta(minutes=120 + minutes_ago)


@pytest.fixture
def headline(page):
    return page.locator("#wall-headline")


def test_all_clear_and_then_an_incident(load, page, url, headline):
    load(traffic(start=until(), minutes=120))
    page.goto(f"{url}/wall?refresh=1&vo=atlas")
    expect(headline).to_have_text("All clear")
    expect(page.locator("#wall-caption")).to_contain_text("atlas")
    expect(page.locator("#wall-clock")).to_contain_text("UTC")
    assert page.evaluate(FITS)
    load(traffic(lambda src, **_: 1 if src == A else None, start=until(), minutes=120))
    expect(headline).to_have_text("1 incident")
    expect(page.locator("#wall-incidents")).to_contain_text(re.compile(f"{A}.*as a source"))


def test_incidents_without_a_card_are_named(load, page, url, headline):
    broken = list(zip(SITES, SITES[1:] + SITES[:1], strict=True))
    load(traffic(lambda src, dst, **_: (src, dst) in broken, start=until(), minutes=120, background=0))
    page.goto(f"{url}/wall")
    expect(headline).to_have_text("6 incidents")
    for src, dst in broken:
        expect(page.locator("#wall-incidents")).to_contain_text(f"{src} → {dst}")
    assert page.evaluate(FITS)


def test_a_feed_that_cannot_fail_is_not_all_clear(ingest, page, url, headline):
    end = clock.TEN_MINUTES.floor(clock.now())
    ingest(f"start,end,src,dst,bytes,unrated\n{clock.iso(end - clock.TEN_MINUTES.width)},{clock.iso(end)},A,B,9,1\n")
    page.goto(f"{url}/wall")
    expect(headline).to_have_text("Failures unknown")


def test_data_that_stops_is_stale_and_never_all_clear(load, page, url, headline):
    load(traffic(start=until(180), minutes=120))
    page.goto(f"{url}/wall")
    expect(page.locator("#stale")).to_have_text("Stale: newest data 3 h old")
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator("#wall-incidents")).to_contain_text("No attempt has ended for 3 h")
    expect(headline).to_contain_text("Stale")


def test_one_experiment_that_fails_or_stops_is_never_all_clear(load, page, url, headline):
    expired = traffic(lambda **_: 1, start=until(), minutes=120, error="HTTP 401 : the certificate has expired")
    stopped = traffic(start=until(), minutes=60)
    load(traffic(start=until(), minutes=120))
    load([*(one | {"vo": "lhcb"} for one in expired), *(one | {"vo": "cms"} for one in stopped)])
    page.goto(f"{url}/wall?vo=lhcb")
    expect(headline).to_have_text("1 incident")
    expect(page.locator("#wall-incidents")).to_contain_text("Fails everywhere")
    page.goto(f"{url}/wall?view=cms")
    expect(headline).to_contain_text("Stale")
    expect(page.locator("#wall-age")).to_be_hidden()
    page.goto(f"{url}/wall?view=atlas")
    expect(headline).to_have_text("All clear")


def test_a_few_old_messages_are_stale_and_no_incident(load, page, url, headline):
    load(message(clock.now() - timedelta(days=10, minutes=minutes)) for minutes in range(5))
    page.goto(f"{url}/wall")
    expect(headline).to_have_text("Stale")


def test_long_names_are_whole_and_another_days_time_has_its_date(load, ingest, page, url):
    ingest(f"site,hosts\nUKI-SOUTHGRID-OXFORD-HEP,{A}\nUKI-NORTHGRID-LANCS-HEP,{SITES[1]}\n")
    start = until(2 * 24 * 60)
    load(traffic(lambda src, dst, minute, **_: [src, dst] == SITES[:2] and minute < 120, start=start))
    load(traffic(start=until(), minutes=120))
    page.goto(f"{url}/wall?last=7d")
    card = page.locator("#wall .incident", has_text="UKI-SOUTHGRID-OXFORD-HEP → UKI-NORTHGRID-LANCS-HEP")
    expect(card).to_contain_text(re.compile(r"until \d+ [A-Z][a-z][a-z] "))
    assert card.locator(".title").evaluate("title => title.scrollWidth <= title.clientWidth")


def test_an_upright_wall_with_no_rated_attempts_says_why_it_shows_throughput(ingest, page, url):
    start = clock.iso(clock.HOUR.floor(until()))
    ingest(f"start,end,src,dst,bytes\n{start},{clock.iso(clock.HOUR.floor(until(-60)))},CERN-PROD,RAL-LCG2,5000000\n")
    page.set_viewport_size({"width": 1080, "height": 1920})
    page.goto(f"{url}/wall")
    expect(page.locator("#wall-metric")).to_have_text("Throughput (B/s)No successes or failures are reported")
    page.wait_for_function("document.querySelector('#wall-matrix .main-svg')?.getBoundingClientRect().width > 900")


def test_it_takes_turns(load, page, url):
    load(traffic(start=until(), minutes=120))
    page.goto(f"{url}/wall?rotate=atlas,belle&every=1")  # Turns are shorter than the refresh interval.
    expect(page.locator("#wall-caption")).to_contain_text("ATLAS")
    expect(page.locator("#wall-caption")).to_contain_text("belle")


def test_a_killed_server_is_announced_and_its_return_heals(load, store, page, headline):
    load(traffic(start=until(), minutes=120))
    port = free_port()

    def start():
        server = psutil.Popen([*GRIDBOARD, "serve", "--store", store.root, "--port", str(port)], stdout=subprocess.PIPE)
        server.stdout.readline()
        return server

    def kill(server):
        server.suspend()  # or it would replace its workers
        for process in (*server.children(recursive=True), server):
            process.kill()
        server.communicate()

    server = start()
    try:
        page.goto(f"http://127.0.0.1:{port}/wall")
        expect(headline).to_have_text("All clear")
    finally:
        kill(server)
    expect(page.locator("#connection")).to_contain_text("Connection lost", timeout=30_000)
    expect(page.locator("main")).to_have_css("opacity", "0.35")
    load(traffic(lambda src, **_: 1 if src == A else None, start=until(), minutes=120))
    server = start()
    try:
        expect(headline).to_have_text("1 incident")
        expect(page.locator("#connection")).to_be_empty()
    finally:
        kill(server)


def test_a_slow_reply_piles_up_no_requests_and_an_upgrade_reloads(load, source, serve, page, headline):
    load(traffic(start=until(), minutes=120))
    server, free, held = create_app(source).server, threading.Event(), []
    free.set()

    def slow(environ, start_response):
        if "update-component" in environ["PATH_INFO"] and not free.is_set():
            held.append(environ)
            free.wait(60)
        return server(environ, start_response)

    page.goto(f"{serve(slow)}/wall?refresh=0.1&rotate=all&every=1")
    expect(headline).to_have_text("All clear")
    free.clear()
    load([message(clock.now())])
    for _ in range(30):
        page.wait_for_event("requestfinished", lambda request: request.url.endswith("/poll"))
    assert 1 <= len(held) <= 2  # the wall, and the filters' choices
    free.set()

    page.route("**/poll", lambda route: route.fulfill(json={"build": "newer"}), times=1)
    page.wait_for_event("load")
