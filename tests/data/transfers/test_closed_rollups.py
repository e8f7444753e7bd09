"""The rollups that hold only closed bins, which end two days before the newest record."""

import random

import pytest

from data.transfers.schema import ERROR_COUNTS, RECORD_SUMS
from data.transfers.write import rollups
from tests.support.messages import message

QUESTIONS = ("by=src,vo", "by=src,vo&bin=1d", "by=src&bin=1w", "by=src,activity&bin=1w", "by=src,vo&bin=1mo")


@pytest.fixture(autouse=True)
def no_head(monkeypatch):
    monkeypatch.setattr(rollups, "MAX_HEAD_RECORDS", 0)


def sizes(query_rows):
    return {
        sum(row["bytes"] for row in query_rows("transfers", f"from=2026-05-01&to=2026-07-31&{q}")) for q in QUESTIONS
    }


def held(store):
    tables = [f"{RECORD_SUMS.name}/{name}" for name in ("by_vo/1d", "by_activity/1w", "by_vo/1mo")]
    return [sorted(store.snapshot().tables.get(table, ())) for table in tables]


def test_bins_close_as_newer_records_arrive_and_late_ones_still_count(store, load, query_rows):
    load([message("2026-06-16 12:00", size=1)])
    assert (held(store), sizes(query_rows)) == ([[], [], []], {1})
    load([message("2026-07-03 12:00", size=2)])
    assert (held(store), sizes(query_rows)) == ([["2026-06-16"], ["2026-06-15"], ["2026-06"]], {3})
    load(
        [message("2026-06-16 13:00", size=4), message("2026-05-05 12:00", size=8), message("2026-06-24 12:00", size=16)]
    )
    assert held(store)[1:] == [["2026-05-04", "2026-06-15", "2026-06-22"], ["2026-05", "2026-06"]]
    assert sizes(query_rows) == {31}


def test_a_live_batch_leaves_them_alone(store, load):
    load([message("2026-06-16 12:00"), message("2026-07-03 12:00")])
    before = store.snapshot().tables
    load([message("2026-07-03 12:01")])
    names = [name for name in before if "by_vo" in name or name.endswith("1w")]
    assert len(names) == 5
    assert all(store.snapshot().tables[name] == before[name] for name in names)


def test_errors_are_the_same_from_closed_bins(store, load, query_rows):
    """A filter that every record passes makes the query read the rollups of links."""
    chance = random.Random(0)
    failures = [
        message(
            f"2026-{chance.choice(('05', '06'))}-{chance.randint(1, 30):02} {chance.randint(0, 23):02}:00",
            error=chance.choice(("HTTP 507 on /a/{}", "Timed out on /a/{}")).format(n),
            vo=chance.choice(("cms", "atlas")),
            src=chance.choice(("a.example", "b.example")),
            dst=chance.choice(("c.example", "d.example")),
        )
        for n in range(120)
    ]
    load([*failures[:80], message("2026-07-03 12:00")])
    load(failures[80:])
    assert all(store.snapshot().span(f"{ERROR_COUNTS.name}/by_src/{bin}") for bin in ("1d", "1w", "1mo"))
    assert sum(row["count"] for row in query_rows("errors", "from=2026-04-20&to=2026-07-10")) == 120
    questions = [("errors", ""), ("errors", "&vo=cms"), *(("error_trends", f"&bin={b}") for b in ("1d", "1w", "1mo"))]
    for window in ("from=2026-04-20&to=2026-07-10", "from=2026-05-02T07:00&to=2026-06-27T13:00"):
        for resource, rest in questions:
            assert query_rows(resource, window + rest) == query_rows(resource, f"{window}{rest}&access=remote")
