import re
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from api import routes, sharing
from app import create_app
from data.core import clock
from data.incidents import faults
from data.query import cache as kept
from data.transfers.read import sums, timeline
from data.transfers.read.errors import Errors
from tests.support.activemq import until
from tests.support.grids import A, traffic

WINDOW = "from=2026-06-15T08:00&to=2026-06-15T12:00"
MESSAGES = list(traffic(lambda src, minute, **_: src == A and minute > 60))


@pytest.fixture
def time(monkeypatch):
    time = SimpleNamespace(now=0)
    monkeypatch.setattr(sharing, "monotonic", lambda: time.now)
    monkeypatch.setattr(kept, "monotonic", lambda: time.now)
    monkeypatch.setattr(sharing, "_TIMEOUT_SECONDS", 30)
    return time


@pytest.fixture
def hold(monkeypatch):
    """While it is clear, the Overview cannot be drawn to its end."""
    gate, changes = threading.Event(), timeline.changes
    monkeypatch.setattr(timeline, "changes", lambda *given: gate.wait(60) and changes(*given))
    gate.set()
    yield gate
    gate.set()


def viewer(client, component="tiles", path="/"):
    """A function that asks for a part of a page as a refresh does, and gives the reply."""
    callbacks = client.get("/_dash-dependencies").json
    output = next(each["output"] for each in callbacks if f".{component}.children" in each["output"])
    outputs = [dict(zip(("id", "property"), name.split("."), strict=True)) for name in output.strip(".").split("...")]

    def refresh(tick=1, search=WINDOW, changed="tick.data"):
        values = {"view": {"path": path, "search": search, "theme": "light"}, "tick": tick}
        inputs = [{"id": name, "property": "data", "value": value} for name, value in values.items()]
        body = {"output": output, "outputs": outputs, "inputs": inputs, "changedPropIds": [changed]}
        return client.post("/_dash-update-component", json=body).json

    return refresh


def crowd(refresh):
    for _ in range(40):
        refresh(search="last=nonsense")


def test_only_a_busy_server_shares_and_only_refreshes_of_one_address(time, load, client):
    refresh = viewer(client)
    load(MESSAGES[::3])
    first = refresh()
    load(MESSAGES[1::3])
    second = refresh()
    assert second != first
    crowd(refresh)
    load(MESSAGES[2::3])
    shared = refresh(tick=77)
    assert shared["response"] == second["response"]
    assert shared["sideUpdate"]["failure"]["data-tick"] == 77
    newest = refresh(changed="view.data")
    assert newest != second
    assert refresh(search=f"{WINDOW}&vo=nobody") != second
    time.now = 10.5  # the crowd has gone
    assert refresh() == newest


def test_an_older_reply_is_drawn_again(time, load, client):
    refresh = viewer(client)
    load(MESSAGES[::2])
    crowd(refresh)
    old = refresh()
    load(MESSAGES[1::2])
    time.now = 6
    assert old != refresh() == refresh(changed="view.data")


@pytest.mark.parametrize(("age", "waits"), [(21, False), (23, True)])
def test_a_refresh_does_not_wait_long_unless_the_last_reply_is_too_old(
    time, hold, load, client, monkeypatch, age, waits
):
    monkeypatch.setattr(sharing, "_TIMEOUT_SECONDS", 0.01)
    refresh = viewer(client)
    load(MESSAGES[::2])
    old = refresh()
    load(MESSAGES[1::2])
    time.now = age
    crowd(refresh)
    hold.clear()
    with ThreadPoolExecutor() as viewers:
        reply = viewers.submit(refresh)
        if waits:
            with pytest.raises(TimeoutError):
                reply.result(0.5)
            hold.set()
        assert (reply.result() != old) == waits
    hold.set()
    until(lambda: refresh() != old, 30)


@pytest.mark.parametrize("changed", ["view.data", "tick.data"])
def test_pages_that_take_long_do_not_hold_up_a_wall(time, hold, load, client, changed):
    load(MESSAGES)
    page, wall = viewer(client), viewer(client, "wall-headline", "/wall")
    crowd(page)
    hold.clear()
    with ThreadPoolExecutor(8) as viewers:
        stuck = [viewers.submit(page, search=f"{WINDOW}&size={n}", changed=changed) for n in range(8)]
        assert A in str(wall(changed=changed))
        assert not any(reply.done() for reply in stuck)
        hold.set()


def test_those_who_ask_the_same_at_once_cause_one_query(load, query_rows, monkeypatch):
    load(MESSAGES)
    together, calls, read, summed = threading.Barrier(8), [], sums.read, sums._of_part
    monkeypatch.setattr(sums, "read", lambda *given: together.wait(30) is None or read(*given))
    monkeypatch.setattr(sums, "_of_part", lambda *given: calls.append(1) or summed(*given))
    with ThreadPoolExecutor(8) as viewers:
        results = list(viewers.map(lambda _: query_rows("transfers", f"{WINDOW}&by=src,dst"), range(8)))
    assert (results, len(calls)) == ([results[0]] * 8, 1)


def test_a_busy_servers_pages_search_the_grid_twice_a_minute_and_its_api_every_time(time, load, client):
    load(MESSAGES[::3])
    refresh = viewer(client, "incidents")

    def failed():
        return int(re.search(r"([\d,]+) of [\d,]+ attempts", str(refresh(changed="view.data")))[1].replace(",", ""))

    old = failed()
    load(MESSAGES[1::3])
    time.now = 29
    crowd(refresh)
    assert failed() == old
    time.now = 31
    newer = failed()
    assert newer > old
    load(MESSAGES[2::3])
    assert client.get(f"/api/v1/incidents?{WINDOW}").json["rows"][0]["failed"] > newer


def test_a_new_note_shows_at_once(time, load, client):
    load(MESSAGES)
    refresh = viewer(client, "incidents")
    crowd(refresh)
    assert "Add ticket" in str(refresh())
    client.post("/notes", json={"subject": f"site {A}", "during": "2026-06-15T11:00:00Z", "note": "Disk server down"})
    assert "Disk server down" in str(refresh())


def test_a_reply_is_drawn_again_for_the_same_kind_of_viewer(time, load, client):
    load(MESSAGES[::2])
    refresh = viewer(client, "incidents")
    crowd(refresh)
    old = refresh()
    load(MESSAGES[1::2])
    time.now = 31
    crowd(refresh)
    assert refresh() != old
    assert "Add ticket" in str(refresh())


def test_places_share_one_survey_of_the_grid_until_the_data_changes(load, query_rows, monkeypatch):
    load(MESSAGES[::2])
    present, calls, find = clock.now(), [], faults.find
    monkeypatch.setattr(clock, "now", lambda: present)
    monkeypatch.setattr(faults, "find", lambda *given, **more: calls.append(1) or find(*given, **more))
    [everywhere] = query_rows("incidents", WINDOW)
    searches = len(calls)
    assert query_rows("incidents", f"{WINDOW}&site={A}") == query_rows("incidents", f"{WINDOW}&src={A}") == [everywhere]
    assert len(calls) == searches
    load(MESSAGES[1::2])
    assert query_rows("incidents", WINDOW)[0]["failed"] > everywhere["failed"]


def test_a_flood_of_the_api_is_refused_and_leaves_the_wall_alone(load, source, monkeypatch):
    load(MESSAGES)
    monkeypatch.setattr(routes, "MAX_REQUESTS", 2)
    client, inside, gate, result = create_app(source).server.test_client(), [], threading.Event(), Errors.result
    monkeypatch.setattr(Errors, "answer", lambda *given: inside.append(1) or (gate.wait(60) and result(*given)))
    with ThreadPoolExecutor() as scripts:
        waiting = [scripts.submit(client.get, f"/api/v1/errors?{WINDOW}") for _ in range(2)]
        until(lambda: len(inside) == 2, 30)
        assert client.get("/api/v1/health").status_code == 429
        assert A in str(viewer(client, "wall-headline", "/wall")())
        gate.set()
    assert [reply.result().status_code for reply in waiting] == [200, 200]
    assert client.get("/api/v1/health").status_code == 200
