import json
from datetime import timedelta

import pytest
from flask import Flask, request
from playwright.sync_api import expect

from app import create_app
from data.core import clock
from data.core.settings import Settings
from data.core.settings.notify import NotifySettings
from data.incidents.alerts import Notifier
from data.incidents.notes import NoteStore
from tests.support.grids import START, A, B, traffic

TICKET = "https://tickets.example/42"
NOTE = {"subject": f"site {A}", "during": "2026-06-15T09:30:00Z", "ticket": TICKET, "note": "Disk server down"}


def known(client, start, end):
    rows = client.get(f"/api/v1/incidents?from=2026-06-15T{start}&to=2026-06-15T{end}").json["rows"]
    return [(row["ongoing"], row["known"], row["ticket"]) for row in rows]


def test_a_note_outlasts_restarts_and_moving_windows_but_not_a_recurrence(load, source, client):
    load(traffic(lambda src, minute, **_: src == A and (60 < minute < 150 or minute > 200)))
    assert client.post("/notes", json=NOTE).status_code == 204
    restarted = create_app(source).server.test_client()
    assert known(restarted, "08:00", "10:00") == known(restarted, "10:00", "10:30") == [(True, True, TICKET)]
    assert known(restarted, "08:00", "12:00") == [(True, False, None), (False, True, TICKET)]
    client.post("/notes", json=NOTE | {"ticket": "", "note": ""})
    assert known(restarted, "08:00", "10:00") == [(True, False, None)]


@pytest.mark.parametrize(
    ("change", "headers", "status"),
    [
        ({"ticket": "javascript:alert(1)"}, {}, 400),
        ({"note": "x" * 2001}, {}, 400),
        ({"during": "yesterday"}, {}, 400),
        ({}, {"Origin": "https://elsewhere.example"}, 403),
        ({}, {"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_a_bad_note_is_refused(client, source, change, headers, status):
    assert client.post("/notes", json=NOTE | change, headers=headers).status_code == status
    assert NoteStore(source.session().notes_path).notes() == []


def test_a_public_server_takes_no_notes_and_shows_only_that_there_is_one(load, source, client):
    load(traffic(lambda src, **_: src == A))
    client.post("/notes", json=NOTE)
    public = create_app(source, Settings(public=True)).server.test_client()
    assert public.post("/notes", json=NOTE).status_code == 403
    assert known(public, "08:00", "12:00") == [(True, True, "(hidden)")]
    assert "Disk server" not in public.get("/handover.txt?from=2026-06-15&to=2026-06-15T12:00").text


def test_the_handover_lists_what_opened_closed_and_remains(load, client):
    def fails(src, dst, minute, **_):
        return src == A or (dst == B and minute > 180) or ((src, dst) == (B, A) and minute < 160)

    load(traffic(fails))
    client.post("/notes", json=NOTE)
    _, opened, remaining, closed = client.get("/handover.txt?from=2026-06-15T09:00&to=2026-06-15T12:00").text.split(
        "\n\n"
    )
    assert opened.startswith(f"Opened and still going on: 1\n- {B} fails as a destination, from 15 Jun 2026 11:00")
    assert remaining.startswith(f"Remaining from before: 1\n- {A} fails")
    assert remaining.endswith(f"Ticket: {TICKET}\n  Note: Disk server down")
    assert closed.startswith(f"Closed: 1\n- {B} → {A} failed")


def test_a_ticket_entered_in_one_browser_quietens_a_wall_in_another(load, browser, page, url):
    load(traffic(lambda src, **_: src == A, start=clock.now() - timedelta(hours=1), minutes=60))
    with browser.new_context() as other:
        wall = other.new_page()
        wall.goto(f"{url}/wall?refresh=1")
        expect(wall.locator("#wall-headline")).to_have_text("1 incident")
        page.context.grant_permissions(["clipboard-read"])
        page.goto(url)
        page.get_by_role("button", name="Add ticket").click()
        page.get_by_label("Ticket link").fill(TICKET)
        page.get_by_label("Note").fill("<b>mine</b>")
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".shift-note")).to_contain_text("<b>mine</b>")
        expect(wall.locator("#wall-headline")).to_have_text("Nothing new, 1 known")
        expect(wall.locator("#wall-incidents")).to_contain_text("Reported")
    page.get_by_role("button", name="Copy handover").click()
    expect(page.locator("dialog pre")).to_contain_text(TICKET)
    assert TICKET in page.evaluate("navigator.clipboard.readText()")


def test_each_opening_and_closing_is_announced_once(load, source, serve, monkeypatch):
    hook, heard, is_down = Flask("hook"), [], [True]

    @hook.post("/<target>")
    def receive(target):
        if is_down and is_down.pop():
            return "", 500
        heard.append((target, f"{clock.now():%H:%M}", json.loads(request.data)["title"]))
        return ""

    # It flaps: two faults with ten good minutes between them.
    messages = list(traffic(lambda src, minute, **_: src == A and (20 < minute < 60 or 70 < minute < 90), minutes=140))
    address = serve(hook).replace("http", "json")
    targets = [NotifySettings(name=name, url=f"{address}/{name}", vo=[name]) for name in ("atlas", "cms")]
    for minute in range(10, 141, 10):
        load(messages[(minute - 10) * 6 : minute * 6])
        monkeypatch.setattr(clock, "now", lambda minute=minute: START + timedelta(minutes=minute))
        for target in targets:
            Notifier(source.session, target).check()  # made anew, as after a restart
        monkeypatch.undo()
    assert heard == [
        ("atlas", "09:00", f"Opened: {A} fails as a source"),
        ("atlas", "10:10", f"Closed: {A} failed as a source"),
    ]
