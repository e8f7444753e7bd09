"""Traffic that several members of a federation hold counts once."""

from datetime import timedelta
from urllib.parse import parse_qsl

import pytest

from data.core import clock
from data.registry import RESOURCES
from data.transfers.read import federated
from data.transfers.write import pruning
from tests.support.closes import END, gled, report
from tests.support.ingest import load_files
from tests.support.members import (
    federation,
    members,  # noqa: F401
)
from tests.support.messages import at, json_lines, message

JUNE = "from=2026-06-01&to=2026-06-30"


def add(member, text):
    (path := member.store.root.with_suffix(".txt")).write_text(text)
    assert load_files(member.store, [path]).total("set_aside") == 0


def rows(*given, period="2026-06-15,2026-06-16"):
    return "start,end,src,dst,bytes,succeeded\n" + "".join(
        f"{period},{src},b.example,{size},1\n" for src, size in given
    )


@pytest.fixture
def run_query(members):  # noqa: F811
    together = federation(one=members[0], two=members[1])
    return lambda parameters=JUNE, resource="transfers": together.query(
        RESOURCES[resource].parse(parse_qsl(parameters))
    )


def total(result):
    return sum(row["bytes"] for row in result.records())


def test_of_members_with_the_same_records_the_one_with_more_wins_the_day(members, run_query):  # noqa: F811
    shared = [message("2026-06-15 01:00", "2026-06-14 23:00", size=2) for _ in range(200)]
    members[0].load([*shared[:150], message(vo="cms", size=1000), message("2026-06-16 12:00", size=10_000)])
    members[1].load([*shared, message("2026-06-16 12:00", size=100_000)])
    pruning.prune(members[1].store, clock.now() - at("2026-06-16") - timedelta(hours=1))
    members[1].redact = True
    result = run_query(f"{JUNE}&bin=1d")
    assert [row["bytes"] for row in result.records()] == [200, 1200, 110_000]
    assert result.metadata["notes"] == [
        "Members one and two hold the same records between 2026-06-14 and 2026-06-15, so those of one are left out."
    ]
    for parameters in (f"{JUNE}&vo=cms", "from=2026-06-16&to=2026-06-16"):
        assert "notes" not in run_query(parameters).metadata


def test_members_with_mostly_different_records_of_one_instance_add_up(members, run_query):  # noqa: F811
    records = [message(size=1) for _ in range(21)]
    members[0].load(records[:11])
    members[1].load(records[10:])
    assert total(run_query()) == 22
    assert "share a few of their records on 2026-06-15" in run_query().metadata["notes"][0]


def test_a_federation_resolves_its_own_overlaps_as_a_member(members, run_query):  # noqa: F811
    record = message()
    for member in members[:2]:
        member.load([record])
    members[2].source = federation(one=members[0], two=members[1])
    result = federation(inner=members[2]).query(RESOURCES["transfers"].parse(parse_qsl(JUNE)))
    assert (total(result), len(result.metadata["notes"]), len(run_query(JUNE, "attempts").records())) == (1000, 1, 1)


@pytest.mark.parametrize(
    ("size", "period"), [(1, "2026-06-15,2026-06-16"), (1000, "2026-06-15,2026-06-16"), (3000, "2026-06-01,2026-07-01")]
)
def test_of_rows_and_records_of_one_link_the_larger_wins(members, run_query, size, period):  # noqa: F811
    members[0].load([message(), message(src="c.example", size=20_000)])
    add(members[1], rows(("a.example", size), ("d.example", 300_000), period=period))
    result = run_query()
    assert (total(result), result.records()[0]["succeeded"]) == (max(size, 1000) + 320_000, 3)
    assert "aggregated rows" in result.metadata["notes"][0]
    # The rows name no VO and list no attempts, so here the records stay.
    assert total(run_query(f"{JUNE}&vo=atlas")) == total(run_query(JUNE, "attempts")) == 21_000


def test_members_with_the_same_rows_count_once(members, run_query):  # noqa: F811
    for member in members[:2]:
        add(member, rows(("a.example", 1000)))
    assert total(run_query()) == 1000


def copy(size, day=15, **fields):
    end = END + (day - 15) * 86_400
    own = {"host": "b.example", "tpc_src": "a.example", "path": "/eos/atlas/file"}
    return report(**own | {"rb": 0, "wb": size, "ots": end - 60, "cts": end} | fields)


def test_a_storages_copies_are_left_out_where_fts_reports_their_link_vo_and_day(members, run_query, monkeypatch):  # noqa: F811
    # Sizes are powers of two, so that a total shows which of them counted.
    others = copy(2, tpc_src=None), copy(4, day=16), copy(8, path="/eos/cms/file"), copy(16, tpc_src="c.example")
    add(members[0], "".join([copy(1), *others]))
    members[1].load([message(size=32)])
    totals = {"": 62, "bin=10m&by=src": 62, "technology=fts,eos": 62, "technology=eos": 31, "activity=tpc": 29}
    assert {filters: total(run_query(f"{JUNE}&{filters}")) for filters in totals} == totals
    assert "Member two is a better witness" in run_query().metadata["notes"][0]
    monkeypatch.setattr(federated, "MAX_LINK_ROWS", 0)
    assert total(run_query()) == 62 - 16


def test_an_unlisted_disk_server_stands_for_the_door_that_is_its_domain(members, run_query):  # noqa: F811
    add(members[0], copy(1, host="disk7.b.example") + copy(2, host="disk7.c.example"))
    members[1].load([message(size=32)])
    assert total(run_query()) == 34


def test_a_storages_log_wins_over_its_stream(members, run_query):  # noqa: F811
    add(members[0], report())
    closes = [gled(server_host=server, file_lfn="/eos/cms/file") for server in ("disk1", "unlogged")]
    add(members[1], json_lines(closes).decode())
    assert total(run_query()) == 2000


def test_members_that_cannot_overlap_get_no_further_query(members, run_query):  # noqa: F811
    members[0].load([message()])
    members[1].load([message(endpnt="other.example")])
    assert (total(run_query()), sorted(members[0].requests)) == (2000, ["holdings", "transfers"])
