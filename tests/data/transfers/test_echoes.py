"""Closes that EOS both logs and sends to GLED count once."""

import json

import pytest

from data.transfers import overlaps
from data.transfers.read import sums
from data.transfers.read.transfers import Transfers
from tests.data.transfers.test_copies import add
from tests.support.closes import DAY, END, gled, report
from tests.support.members import (
    federation,
    members,  # noqa: F401
)

PATH = "/eos/cms/store/data/file.root"


def logged(size, hours=0):
    return report(rb=size, ots=END + 3600 * hours - 900, cts=END + 3600 * hours, path=PATH).encode()


def sent(size, hours=0, server="disk1", path=PATH):
    times = {"start_time": END + 3600 * hours - 900, "end_time": END + 3600 * hours + 2}
    return f"{json.dumps(gled(read_bytes=size, server_host=server, file_lfn=path, **times))}\n".encode()


BOTH = [logged(1000), sent(1000), logged(2000, hours=5), sent(2000, hours=5)]
ONLY_SENT = [sent(4000, hours=-3), sent(8000, hours=2), sent(16_000, path="/store/file.root")]


@pytest.mark.parametrize("query", [DAY, f"{DAY}&bin=10m&by=src,dst", "from=2026-01-01&to=2026-12-31&activity=read"])
def test_the_log_wins_while_it_lasts(store, query_rows, query):
    add(store, *BOTH, *ONLY_SENT)
    rows = query_rows("transfers", query)
    assert [sum(row[name] for row in rows) for name in ("bytes", "unrated")] == [31_000, 5]


def test_lists_follow_the_rule_and_one_feed_alone_is_whole(store, query_rows):
    add(store, *BOTH, *ONLY_SENT)
    assert len(query_rows("attempts", DAY)) == 5
    assert sum(row["bytes"] for row in query_rows("busiest_files", DAY)) == 31_000
    assert query_rows("transfers", f"{DAY}&technology=xrootd")[0]["bytes"] == 31_000


@pytest.mark.parametrize("other", [sent(1000, server="disk2"), sent(3000)])
def test_a_log_of_other_servers_or_of_little_of_the_traffic_hides_nothing(store, query_rows, other):
    add(store, logged(1000), other)
    assert query_rows("transfers", DAY)[0]["unrated"] == 2


@pytest.mark.parametrize("most_files", [0, 12])  # DuckDB, and NumPy
@pytest.mark.parametrize("query", [DAY, f"{DAY}&bin=1h&by=vo", "from=2026-01-01&to=2026-12-31&by=src"])
def test_a_server_that_the_log_lacks_keeps_its_traffic(store, query_rows, monkeypatch, query, most_files):
    monkeypatch.setattr(sums, "MAX_FILES_IN_MEMORY", most_files)
    add(store, *BOTH, sent(40_000, server="cache"), sent(80_000, hours=5, server="cache"))
    assert sum(row["bytes"] for row in query_rows("transfers", query)) == 123_000
    assert [sum(row["bytes"] for row in query_rows(name, DAY)) for name in ("attempts", "busiest_files")] == [
        123_000
    ] * 2


def test_in_a_federation_whose_members_each_hold_one_feed(members):  # noqa: F811
    add(members[0].store, *BOTH[::2])
    add(members[1].store, *BOTH[1::2])
    result = federation(eos=members[0], gled=members[1]).query(Transfers())
    assert (result.records()[0]["bytes"], result.metadata["notes"]) == (3000, [overlaps.ECHO_NOTE])
