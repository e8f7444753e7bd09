"""Closes that EOS both logs and sends to GLED count once."""

import json

import pytest

from data.transfers import copies, sums
from data.transfers.query import Transfers
from tests.closes import DAY, END, gled, report
from tests.members import federation, members  # noqa: F401
from tests.test_copies import add

PATH = "/eos/cms/store/data/file.root"


def logged(size, hours=0):
    return report(rb=size, ots=END + 3600 * hours - 900, cts=END + 3600 * hours, path=PATH).encode()


def sent(size, hours=0, server="disk1", path=PATH):
    times = {"start_time": END + 3600 * hours - 900, "end_time": END + 3600 * hours + 2}
    return f"{json.dumps(gled(read_bytes=size, server_host=server, file_lfn=path, **times))}\n".encode()


BOTH = [logged(1000), sent(1000), logged(2000, hours=5), sent(2000, hours=5)]
ONLY_SENT = [sent(4000, hours=-3), sent(8000, hours=2), sent(16_000, path="/store/file.root")]


@pytest.mark.parametrize("query", [DAY, f"{DAY}&bin=10m&by=src,dst", "from=2026-01-01&to=2026-12-31&activity=read"])
def test_the_log_wins_while_it_lasts(store, ask, query):
    add(store, *BOTH, *ONLY_SENT)
    rows = ask("transfers", query)
    assert [sum(row[name] for row in rows) for name in ("bytes", "unrated")] == [31_000, 5]


def test_lists_follow_the_rule_and_one_feed_alone_is_whole(store, ask):
    add(store, *BOTH, *ONLY_SENT)
    assert len(ask("attempts", DAY)) == 5
    assert sum(row["bytes"] for row in ask("busiest_files", DAY)) == 31_000
    assert ask("transfers", f"{DAY}&technology=xrootd")[0]["bytes"] == 31_000


@pytest.mark.parametrize("other", [sent(1000, server="disk2"), sent(3000)])
def test_a_log_of_other_servers_or_of_little_of_the_traffic_hides_nothing(store, ask, other):
    add(store, logged(1000), other)
    assert ask("transfers", DAY)[0]["unrated"] == 2


@pytest.mark.parametrize("most_files", [0, 12])  # DuckDB, and NumPy
@pytest.mark.parametrize("query", [DAY, f"{DAY}&bin=1h&by=vo", "from=2026-01-01&to=2026-12-31&by=src"])
def test_a_server_that_the_log_lacks_keeps_its_traffic(store, ask, monkeypatch, query, most_files):
    monkeypatch.setattr(sums, "MOST_FILES_IN_MEMORY", most_files)
    add(store, *BOTH, sent(40_000, server="cache"), sent(80_000, hours=5, server="cache"))
    assert sum(row["bytes"] for row in ask("transfers", query)) == 123_000
    assert [sum(row["bytes"] for row in ask(name, DAY)) for name in ("attempts", "busiest_files")] == [123_000] * 2


def test_in_a_federation_whose_members_each_hold_one_feed(members):  # noqa: F811
    add(members[0].store, *BOTH[::2])
    add(members[1].store, *BOTH[1::2])
    answer = federation(eos=members[0], gled=members[1]).ask(Transfers())
    assert (answer.records()[0]["bytes"], answer.facts["notes"]) == (3000, [copies.ECHO_NOTE])
