"""The cache of rendered panels."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from dash import Dash, html

from callbacks.page import Panel, register_panel
from data.core import clock
from data.core.errors import StoreError
from data.store.reader import ResultCache
from data.transfers.read.transfers import Transfers
from tests.support.messages import at, message
from tests.support.panels import render_panels


class Counter:
    """An app with one panel, which shows the successes and counts how often it is rendered."""

    def __init__(self, source):
        self.renders, self.before_reading = 0, lambda: None
        self.app = Dash(__name__, suppress_callback_exceptions=True)
        self.app.layout = html.Div()
        register_panel(self.app, source.session, ResultCache(5), "/", Panel("test", ["count.children"], self._render))

    def _render(self, session, view):
        self.renders += 1
        self.before_reading()
        return {"count.children": session.query(view.query(Transfers)).records()[0]["succeeded"]}

    def show(self, search="last=1h", theme="light"):
        [reply] = render_panels(self.app.server.test_client(), "/", search, theme)
        count = reply["response"].get("count", {}).get("children")
        return count, reply["sideUpdate"]["failure"].get("data-version")


@pytest.fixture
def counter(source, load, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: at("2026-06-15 12:30"))
    load([message()])
    return Counter(source)


def test_a_panel_is_rendered_once_for_each_address_and_version(counter, load, client):
    first = counter.show()
    assert counter.show() == first == (1, client.get("/poll").json["version"])
    assert counter.renders == 1
    assert (counter.show("last=1h&vo=cms")[0], counter.show(theme="dark")[0], counter.renders) == (0, 1, 3)
    load([message()])
    assert counter.show() == (2, client.get("/poll").json["version"])


def test_the_version_moves_with_the_clock_and_with_the_notes(counter, source, monkeypatch):
    versions = [counter.show()[1]]
    source.session().notes_path.touch()
    versions.append(counter.show()[1])
    monkeypatch.setattr(clock, "now", lambda: at("2026-06-15 12:30") + timedelta(hours=1))
    count, version = counter.show()
    assert (count, len({*versions, version})) == (0, 3)


def test_a_reply_is_the_version_that_it_names_though_a_commit_comes_in_between(counter, load, client):
    before = client.get("/poll").json["version"]
    counter.before_reading = lambda: load([message()])
    assert counter.show() == (1, before)


def test_viewers_at_the_same_moment_share_one_rendering(counter):
    counter.show("last=2h")
    together = threading.Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        replies = set(pool.map(lambda _: (together.wait(), counter.show())[1], range(6)))
    assert (len(replies), counter.renders) == (1, 2)


def test_an_error_is_not_cached(counter):
    def fail():
        raise StoreError("The disk is gone.")

    counter.before_reading = fail
    assert counter.show()[0] is None
    counter.before_reading = lambda: None
    assert counter.show()[0] == 1
