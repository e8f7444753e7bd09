"""EOS's third-party copies are left out where FTS reports them."""

from urllib.parse import parse_qsl

import pytest

from data.query.source import LocalSource
from data.store import Store, db
from data.transfers.read.transfers import Transfers
from tests.support.closes import END, report
from tests.support.loading import loading
from tests.support.members import (
    federation,
    members,  # noqa: F401
)
from tests.support.messages import json_lines, message

JUNE = "from=2026-06-01&to=2026-06-30"


def eos(size, day=15, vo="cms", **fields):
    end = END + (day - 15) * 86_400
    return report(rb=0, wb=size, ots=end - 60, cts=end, path=f"/eos/{vo}/file" if vo else "/file", **fields)


# Sizes are powers of two, so that a total shows which of them counted.
EOS = "".join(
    [
        eos(1),  # not a copy
        eos(2, tpc_src="c.example"),
        eos(4, day=16, tpc_src="c.example"),  # FTS is silent that day
        eos(8, vo="lhcb", tpc_src="c.example"),  # FTS does not report that VO
        eos(16, vo="", tpc_src="c.example"),
        eos(32, day=17, vo="lhcb", tpc_src="c.example"),
    ]
).encode()
FTS = [message(vo="cms", size=64), message("2026-06-17 01:00", vo="", size=128)]
CASES = {
    JUNE: 255 - 2 - 16 - 32,
    f"{JUNE}&bin=1mo&by=src": 255 - 2 - 16 - 32,
    f"{JUNE}&bin=1h&technology=fts,eos": 255 - 2 - 16 - 32,
    "from=2026-06-15T11:50&to=2026-06-16T13:00&vo=cms": 1 + 4 + 64,
    "from=2026-06-16&to=2026-06-16": 4,
    f"{JUNE}&technology=eos": 63,
    f"{JUNE}&activity=tpc": 62,
}
WITH_NOTE = list(CASES)[:4]


def check(source):
    results = {query: source.query(Transfers.parse(parse_qsl(query))) for query in CASES}
    assert {query: sum(row["bytes"] for row in result.records()) for query, result in results.items()} == CASES
    assert [query for query, result in results.items() if result.metadata.get("notes")] == WITH_NOTE


def add(store, *blocks):
    with loading(store) as load:
        load.messages("test", blocks)


def test_once_the_month_has_settled(store):
    add(store, EOS, json_lines([*FTS, message("2026-07-20 12:00")]))
    check(LocalSource(store))


def test_in_one_store(store):
    add(store, EOS, json_lines(FTS))
    check(LocalSource(store))


def test_in_a_federation_whose_members_each_hold_one_feed(members):  # noqa: F811
    add(members[0].store, EOS)
    members[1].load(FTS)
    check(federation(eos=members[0], fts=members[1]))


def test_aggregated_rows_count_as_either_feed(ingest, query_rows):
    ingest(
        "start,end,src,dst,bytes,vo,technology,activity\n"
        "2026-06-01,2026-07-01,A,B,3000,cms,eos,tpc\n2026-06-15,2026-06-16,A,B,1,cms,fts,\n"
    )
    assert query_rows("transfers", JUNE)[0]["bytes"] == 2901


def test_a_store_without_copies_runs_no_statement_for_the_rule(load, store, monkeypatch):
    load(FTS)
    source, query = LocalSource(Store(store.root)), Transfers.parse(parse_qsl(JUNE))
    source.query(query)
    statements, table = [], db.table
    monkeypatch.setattr(db, "table", lambda sql, **values: statements.append(sql) or table(sql, **values))
    assert "notes" not in source.query(query).metadata
    assert statements == []


@pytest.mark.parametrize(("query", "count"), [(JUNE, 5), (f"{JUNE}&activity=tpc", 5), (f"{JUNE}&technology=eos", 6)])
def test_attempts_follow_the_rule(store, query_rows, query, count):
    add(store, EOS, json_lines(FTS))
    assert len(query_rows("attempts", query)) == count
