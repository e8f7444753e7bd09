import json
from datetime import timedelta

import pytest
from flask import Flask, request

from data.core import clock
from data.core.settings.sections import NotifySettings
from data.incidents.alerts import Notifier, to_chat_text
from tests.support.grids import START, A, traffic
from tests.support.shifts import restore_old_notes, set_clock


@pytest.fixture
def hook(serve):
    """Serves a webhook that records what it is sent, and first fails `refusals` times."""
    hook = Flask("hook")
    hook.heard, hook.refusals = [], 0

    @hook.post("/<path:target>")
    def receive(target):
        if hook.refusals:
            hook.refusals -= 1
            return "", 500
        hook.heard.append({"target": target, "time": f"{clock.now():%H:%M}", **json.loads(request.data)})
        return ""

    hook.address = serve(hook).removeprefix("http://")
    return hook


def test_each_opening_and_closing_is_announced_once(load, source, hook, monkeypatch):
    # It flaps: two faults with ten good minutes between them.
    messages = list(traffic(lambda src, minute, **_: src == A and (20 < minute < 60 or 70 < minute < 90), minutes=160))
    targets = [NotifySettings(name=vo, url=f"json://{hook.address}/{vo}", vo=[vo]) for vo in ("atlas", "cms")]
    hook.refusals = 1
    for minute in range(10, 161, 10):
        monkeypatch.setattr(clock, "now", lambda minute=minute: START + timedelta(minutes=minute))
        load(messages[(minute - 10) * 6 : minute * 6])
        for target in targets:
            Notifier(source.session, target).check()  # made anew, as after a restart
    assert [(told["target"], told["title"]) for told in hook.heard] == [
        ("atlas", f"Opened: {A} fails as a source"),
        ("atlas", f"Closed: {A} failed as a source"),
    ]
    assert hook.heard[0]["time"] <= "09:00" and hook.heard[1]["time"] >= "10:00"


def test_what_version_0_1_announced_is_not_announced_again(load, ingest, source, hook, monkeypatch):
    restore_old_notes(load, ingest, source)
    for time in ("12:00", "12:10"):
        set_clock(monkeypatch, time)
        for name in ("shift", "newcomer"):
            Notifier(source.session, NotifySettings(name=name, url=f"json://{hook.address}/{name}")).check()
    assert [(told["target"], told["title"]) for told in hook.heard] == [("newcomer", "Opened: ALDER fails as a source")]


def test_an_error_rings_nobody_on_mattermost_and_the_message_links_to_its_incident(
    load, source, hook, query_rows, monkeypatch
):
    load(traffic(lambda src, **_: src == A, error="Ask <!channel> or @all **now**"))
    target = NotifySettings(name="chat", url=f"mmost://{hook.address}/token", dashboard="https://grid.example/board/")
    for time in ("12:00", "12:10"):
        set_clock(monkeypatch, time)
        Notifier(source.session, target).check()
    [told], [incident] = hook.heard, query_rows("incidents", f"last=1h&src={A}")
    assert "!channel" in told["text"] and not set("<@*") & set(told["text"])
    assert told["text"].endswith(f"\nhttps://grid.example/board/incident?id={incident['id']}")


@pytest.mark.parametrize(
    "markup",
    ["<!here>", "<@U123>", "@channel", "&#64;all", "[a](//b)", "`a`", "*a*", "_a_", "~~a~~", "~town", "a\n# b"],
)
def test_markup_does_not_survive_in_a_chat(markup):
    assert markup not in to_chat_text(f"Error: {markup}")


def test_names_and_ticket_links_survive_in_a_chat():
    text = "T2_XX_Alder [13] https://tickets.example/~a/?mode=info&ticket_id=1#top"
    assert to_chat_text(text) == text
