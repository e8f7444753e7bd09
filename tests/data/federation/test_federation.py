import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect
from werkzeug import Response

from app import create_app
from data.core.errors import CountedTwiceError, NoMemberError, QueryError
from data.federation import wire
from data.federation.client import ApiClient
from data.federation.federation import Federation
from data.query.result import merge_metadata
from data.transfers.health import Health
from data.transfers.read.transfers import Transfers
from tests.support.members import (
    federation,
    members,  # noqa: F401
)
from tests.support.messages import message
from tests.support.servers import eventually

DAY = "from=2026-06-15&to=2026-06-15"
TOTALS = Transfers.parse(parse_qsl(DAY))


@pytest.fixture
def pair(members):  # noqa: F811
    """Makes two members: the first has one success, and the second 10 of 100."""
    fts, eos, _ = members
    fts.load([message()])
    eos.load([message(error="" if number < 10 else "Timeout") for number in range(100)])
    return fts, eos


@pytest.fixture
def spare(members):  # noqa: F811
    return members[2]


def succeeded(source):
    result = source.query(TOTALS)
    return result.records()[0]["succeeded"], result.missing


def test_ratios_come_from_the_merged_sums(pair):
    [row] = federation(fts=pair[0], eos=pair[1]).query(TOTALS).records()
    assert row["efficiency"] == 11 / 101


def test_members_are_queried_at_once(pair):
    source = federation(fts=pair[0], eos=pair[1])
    for member in pair:
        member.fault = member.hang
    with ThreadPoolExecutor() as pool:
        result = pool.submit(source.read, TOTALS, TOTALS.given_window())
        eventually(lambda: all(member.requests for member in pair), seconds=20)
        for member in pair:
            member.released.set()
    assert result.result().records()[0]["succeeded"] == 11
    assert pair[0].requests.count("transfers") == 1


def test_the_default_window_follows_the_members_data(pair):
    source = federation(fts=pair[0])
    source.query(Transfers())
    pair[0].load([message("2026-09-01 10:00", vo="cms")])
    assert [row["vo"] for row in source.query(Transfers(by=("vo",))).records()] == ["cms"]


def flipped(reply):
    data = bytearray(reply.data)
    data[-20] ^= 1
    return Response(bytes(data))


@pytest.mark.parametrize(
    "fault",
    [
        lambda reply: Response("<html>Maintenance</html>"),
        lambda reply: Response('{"rows": []}'),
        lambda reply: Response(""),
        lambda reply: Response(reply.data[:-8]),
        flipped,
        lambda reply: Response("Bad gateway", 502),
        lambda reply: Response('{"error": "newer: no such parameter"}', 400),
    ],
)
def test_a_garbled_member_is_missing_until_it_is_well_again(pair, fault):
    source = federation(fts=pair[0], eos=pair[1])
    pair[1].fault = fault
    assert succeeded(source) == (1, ("eos",))
    pair[1].fault = None
    assert succeeded(source) == (11, ())


def test_a_member_with_other_columns_is_missing(pair):
    def older(reply):
        found = wire.decode_partial(reply.data, None)
        rows = found.result.rows.drop_columns(set(found.result.rows.column_names) & {"failed"})
        return Response(wire.encode_partial(replace(found, result=replace(found.result, rows=rows))))

    pair[1].fault = older
    assert succeeded(federation(fts=pair[0], eos=pair[1])) == (1, ("eos",))


def test_a_member_of_another_version_is_missing_and_health_says_why(pair):
    """Version 0.1 has no route for partials, and says so in these words."""
    pair[1].fault = lambda reply: Response('{"error": "No such resource. /api/v1/ has transfers."}', 404)
    source = federation(fts=pair[0], eos=pair[1])
    assert succeeded(source) == (1, ("eos",))
    assert "another version" in source.query(Health()).metadata["members"][1]["problem"]
    with pytest.raises(NoMemberError, match="eos: it runs another version"):
        federation(eos=pair[1]).query(TOTALS)


def test_the_api_names_a_dead_member_in_every_format(pair):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        dead = ApiClient(f"http://127.0.0.1:{unheard.getsockname()[1]}")
        client = create_app(Federation({"fts": ApiClient(pair[0].url), "eos": dead})).server.test_client()
        assert client.get(f"/api/v1/transfers?{DAY}").json["missing"] == ["eos"]
        assert b"<missing><item>eos</item></missing>" in client.get(f"/api/v1/transfers?{DAY}&format=xml").data
        assert client.get(f"/api/v1/transfers?{DAY}&format=csv").headers["Gridboard-Missing"] == "eos"
        fts, eos = client.get("/api/v1/health").json["members"]
    assert (fts["answered"], fts["last_event"]) == (True, "2026-06-15T12:05:00Z")
    assert not eos["answered"] and "cannot connect" in eos["problem"]


def test_a_member_that_hangs_is_not_waited_for_by_every_query(pair):
    source = federation(seconds=3, fts=pair[0], eos=pair[1])
    pair[1].fault = pair[1].hang
    assert [succeeded(source) for _ in range(8)] == [(1, ("eos",))] * 8
    assert pair[1].requests.count("transfers") < 5
    pair[1].released.set()
    eventually(lambda: succeeded(source) == (11, ()))


def test_with_no_member_there_is_an_error_and_not_zeros(pair):
    pair[0].fault = pair[1].fault = lambda reply: Response("", 502)
    source = federation(fts=pair[0], eos=pair[1])
    with pytest.raises(NoMemberError, match=r"fts: HTTP 502.*eos: HTTP 502"):
        source.query(TOTALS)
    assert create_app(source).server.test_client().get("/poll").json["label"] == "No member answers"


def test_a_query_past_a_limit_is_the_clients_fault(pair):
    with pytest.raises(QueryError, match=r"^bin: more than"):
        federation(fts=pair[0]).query(Transfers(last="900w", bin="10m"))


def test_the_version_changes_with_the_data_and_with_who_is_missing(pair):
    source = federation(fts=pair[0], eos=pair[1])
    versions = [source.query(Health()).metadata["version"] for _ in range(2)]
    pair[0].load([message()])
    versions.append(source.query(Health()).metadata["version"])
    pair[1].fault = lambda reply: Response("", 502)
    versions.append(source.query(Health()).metadata["version"])
    assert versions[0] == versions[1] and len(set(versions)) == 3


def test_a_federation_may_be_a_member(pair, spare):
    spare.source = federation(eos=pair[1], fts=pair[0])
    source = federation(region=spare)
    assert succeeded(source) == (11, ())
    pair[1].fault = lambda reply: Response("", 502)
    assert succeeded(source) == (1, ("region/eos",))
    assert [member["name"] for member in source.query(Health()).metadata["members"]] == [
        "region",
        "region/eos",
        "region/fts",
    ]


def test_one_address_twice_is_refused(pair):
    with pytest.raises(CountedTwiceError, match="one and other have the same address"):
        federation(one=pair[0], other=pair[0])


def test_one_store_reached_twice_is_refused(pair, spare):
    spare.source = federation(fts=pair[0], eos=pair[1])
    with pytest.raises(CountedTwiceError, match="fts and region reach the same store"):
        federation(fts=pair[0], region=spare).query(TOTALS)


def test_a_loop_is_refused(pair, spare):
    spare.source = federation(fts=pair[0], far=pair[1])
    pair[1].source = federation(back=spare)
    reply = create_app(spare.source).server.test_client().get(f"/api/v1/transfers?{DAY}")
    assert reply.status_code == 508
    assert reply.json["error"].startswith("Member far: Member back: This federation is among its own members")


def test_a_session_sends_its_queries_side_by_side_and_each_once(pair):
    session, matrix = federation(fts=pair[0]).session(), TOTALS.convert_to(Transfers, by=("src", "dst"))
    both = threading.Barrier(2, timeout=20)
    pair[0].fault = lambda reply: (b"succeeded" in reply.data and both.wait(), reply)[1]
    results = session.query_many([TOTALS, matrix, TOTALS])
    assert not both.broken
    assert [result.records()[0]["succeeded"] for result in results] == [1, 1, 1]
    pair[0].load([message()])
    assert succeeded(session) == (1, ())
    assert pair[0].requests.count("transfers") == 2


@pytest.mark.parametrize(
    ("name", "values", "merged"),
    [
        ("finest_bin", ["1h", "1mo", "10m", "1d"], "1mo"),
        ("simulated", [False, True], True),
        ("notes", [["a", "b"], [], ["b", "c"]], ["a", "b", "c"]),
        ("size", [1, None, 2.5], 3.5),
        ("counts", [{"a": 1}, {"a": 2, "b": 1}], {"a": 3, "b": 1}),
    ],
)
def test_metadata_merges_by_its_type(name, values, merged):
    assert merge_metadata([{}, *({name: value} for value in values)]) == {name: merged}


def test_the_banner_appears_and_clears_by_itself(pair, serve, page):
    page.goto(f"{serve(create_app(federation(fts=pair[0], eos=pair[1])).server)}/?{DAY}&refresh=1")
    banner, count = page.locator("#members"), page.locator(".tile-succeeded .value")
    expect(count).to_have_text("11")
    expect(banner).to_be_hidden()
    pair[1].fault = lambda reply: Response("", 502)
    expect(banner).to_contain_text("No answer from eos")
    expect(count).to_have_text("1")
    pair[1].fault = None
    expect(banner).to_be_hidden()
    expect(count).to_have_text("11")
