import pytest

from app import create_app
from data.core.settings import Settings
from tests.support.grids import WINDOW, A, B, traffic
from tests.support.shifts import TICKET, TOPOLOGY, fails_twice, restore_old_notes, set_clock


def listed(client, query=WINDOW):
    return client.get(f"/api/v1/incidents?{query}").json["rows"]


def write(client, incident, **fields):
    assert client.post("/notes", json={"id": incident["id"], **fields}).status_code == 204


def test_a_ticket_marks_its_own_incident_in_every_view_and_no_later_one(load, ingest, source, client):
    ingest(TOPOLOGY)
    load(traffic(fails_twice))
    [then] = listed(client, "from=2026-06-15T08:00&to=2026-06-15T09:00&names=cms")
    assert (then["site"], then["ongoing"]) == ("T2_XX_Alder", True)
    write(client, then, ticket=TICKET)
    restarted = create_app(source).server.test_client()
    for query in (WINDOW, f"{WINDOW}&names=atlas&dst={B}"):
        found = [(row["ongoing"], row["known"], row["ticket"]) for row in listed(restarted, query)]
        assert found == [(True, False, None), (False, True, TICKET)]


def test_no_note_erases_another(load, client):
    load(traffic(lambda src, **_: src == A))
    [incident] = listed(client)
    write(client, incident, ticket=TICKET, note="Disk server down")
    write(client, incident, note="Admin is on the way")
    [row] = listed(client)
    assert (row["ticket"], row["note"]) == (TICKET, "Disk server down\nAdmin is on the way")
    write(client, incident, ticket=f"{TICKET}0")
    [row] = listed(client)
    assert row["ticket"] == f"{TICKET}0" and row["note"].endswith(f"Also {TICKET}")
    write(client, incident)
    assert [row["known"] for row in listed(client)] == [False]
    handover = client.get(f"/handover.txt?{WINDOW}").text
    assert f"Ticket: {TICKET}\n  Note: Disk server down\n  Note: Admin is on the way" in handover


def test_the_notes_of_version_0_1_find_their_incidents(load, ingest, source, client):
    restore_old_notes(load, ingest, source)
    found = {(row["site"] or row["src"], row["ongoing"]): row for row in listed(client)}
    assert {key: (row["ticket"], row["note"]) for key, row in found.items()} == {
        ("ALDER", False): ("https://tickets.example/1", "Pool restarted"),
        ("ALDER", True): (None, None),
        (B, True): ("https://tickets.example/2", None),
    }
    write(client, found["ALDER", False], note="It was the switch")
    assert listed(client, f"id={found['ALDER', False]['id']}")[0]["note"] == "Pool restarted\nIt was the switch"


@pytest.mark.parametrize(
    ("change", "headers", "status"),
    [
        ({"ticket": "javascript:alert(1)"}, {}, 400),
        ({"note": "x" * 2001}, {}, 400),
        ({"id": ""}, {}, 400),
        ({"id": "0123456789"}, {}, 404),
        ({}, {"Origin": "https://elsewhere.example"}, 403),
        ({}, {"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_a_bad_note_is_refused(load, client, change, headers, status):
    load(traffic(lambda src, **_: src == A, minutes=40))
    note = {"id": listed(client)[0]["id"], "ticket": TICKET} | change
    assert client.post("/notes", json=note, headers=headers).status_code == status
    assert not any(row["known"] for row in listed(client))


def test_a_public_server_takes_no_notes_and_shows_only_that_there_is_one(load, source, client):
    load(traffic(lambda src, **_: src == A))
    [incident] = listed(client)
    write(client, incident, ticket=TICKET, note="Disk server down")
    public = create_app(source, Settings(public=True)).server.test_client()
    assert public.post("/notes", json={"id": incident["id"], "note": "Mine"}).status_code == 403
    assert [(row["known"], row["ticket"]) for row in listed(public)] == [(True, "(hidden)")]
    handover = public.get(f"/handover.txt?{WINDOW}").text
    assert A in handover and "Disk server" not in handover and TICKET not in handover


def test_the_handover_lists_what_opened_remains_and_closed(load, client):
    def fails(src, dst, minute, **_):
        return src == A or (dst == B and minute > 180) or ((src, dst) == (B, A) and minute < 160)

    load(traffic(fails))
    text = client.get("/handover.txt?from=2026-06-15T09:00&to=2026-06-15T12:00&dashboard=https://grid.example/").text
    _, opened, remaining, closed = text.split("\n\n")
    assert opened.startswith(f"Opened and still going on: 1\n- {B} fails as a destination, from 15 Jun 2026 11:00")
    assert remaining.startswith(f"Remaining from before: 1\n- {A} fails")
    assert "Next step: This is for " in remaining and "\n  https://grid.example/incident?id=" in remaining
    assert closed.startswith(f"Closed: 1\n- {B} → {A} failed")


@pytest.mark.parametrize("time", ["13:00", "23:00"])
def test_the_handover_keeps_an_incident_during_which_the_feed_stopped(load, client, monkeypatch, time):
    load(traffic(lambda src, minute, **_: src == A and minute > 120))
    set_clock(monkeypatch, time)
    text = client.get("/handover.txt").text
    assert f"{A} fails as a source" in text and "FTS feed is silent" in text
