from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pytest

from data.core import clock
from data.core.clock import Window
from data.ingest import rejects
from data.ingest.rejects import RejectReasons, Rejects
from data.query.query import recent
from data.query.source import LocalSource
from data.store import Store, tallies
from data.transfers.health import Health, freshness
from tests.support.ingest import open_load
from tests.support.messages import json_lines, message


def ago(**length):
    return clock.now() - timedelta(**length)


@pytest.fixture
def deliver(store):
    """Notes an event of a made-up feed with the given subject."""

    def deliver(feed, subject, time):
        with store.transaction() as transaction:
            tallies.note_events(transaction, feed, subject, [Window(time, time + clock.INSTANT)])
            tallies.note_counts(transaction, feed, {"loaded": 1})

    return deliver


@pytest.mark.parametrize(
    ("minutes_old", "stale", "label"),
    [
        ({}, False, "No data yet"),
        ({"transfers": 3}, False, "Newest data 3 min old"),
        ({"transfers": 180}, True, "Stale: newest data 3 h old"),
        ({"transfers": 180, "pipelines": 0, "reference": 0}, True, "Stale: newest data 3 h old"),
        ({"transfers": 3, "pipelines": 5000}, False, "Newest data 3 min old"),
        ({"pipelines": 180}, False, "Newest data 3 h old"),
        ({"pipelines": 1800, "reference": 0}, True, "Stale: newest data 30 h old"),
        ({"reference": 5000}, False, "No live data"),
        ({"transfers": 3, "transfers-b": 180}, False, "Newest data 3 min old · transfers-b silent"),
        ({"transfers": 3, "transfers-b": 50_000}, False, "Newest data 3 min old"),
    ],
)
def test_only_transfers_decide_staleness_where_there_are_any(deliver, source, minutes_old, stale, label):
    for feed, minutes in minutes_old.items():
        deliver(feed, feed.removesuffix("-b"), ago(minutes=minutes))
    state = freshness(source)
    assert (state.stale, state.label()) == (stale, label)


def test_a_record_from_the_future_does_not_hide_silence(load, source, monkeypatch):
    load([message(ago(hours=-20))])
    later = ago(hours=-3)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert freshness(source).label() == "Stale: newest data 3 h old"


@pytest.mark.parametrize(("days_old", "stale"), [(1, False), (3, True)])
def test_daily_rows_are_late_only_after_two_days(ingest, source, days_old, stale):
    end = clock.DAY.floor(ago(days=days_old))
    ingest(f"start,end,src,dst,bytes\n{clock.iso(end - timedelta(days=1))},{clock.iso(end)},A,B,5\n")
    assert freshness(source).stale == stale


def test_loading_history_leaves_the_lag_alone(load, query_rows):
    load([message(ago(minutes=2))])
    load([message(ago(days=30))])
    assert 120 <= query_rows("health")[0]["lag"] < 600


def fill(store, name, messages, bad):
    with open_load(store) as load:
        load.messages(name, [json_lines(messages) + b"".join(b'{"cut": %d\n' % number for number in bad)])


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        (Health(), ["feed", "subject", "first_event", "last_event", "loaded", "set_aside", "stale_after"]),
        (Rejects(limit=2), ["file", "line", "reason", "text"]),
        (RejectReasons(), ["reason", "count", "file"]),
    ],
)
def test_two_stores_merge_to_what_one_gives(tmp_path, query, columns):
    stores = one, other, both = [Store(tmp_path / name) for name in ("one", "other", "both")]
    for store, name, messages, bad in (
        (one, "a", [message("2026-06-01 10:00")], [1, 22]),
        (other, "b", [message("2026-06-03 10:00"), message(state="?")], [333, 4]),
    ):
        fill(store, name, messages, bad)
        fill(both, name, messages, bad)
    *partials, whole = (LocalSource(store).read(query, recent(timedelta(days=1))) for store in stores)
    merged = query.merge(replace(whole, rows=pa.concat_tables(partial.rows for partial in partials)))
    assert merged.rows.schema == whole.rows.schema
    assert merged.rows.select(columns).to_pylist() == whole.rows.select(columns).to_pylist() != []


def test_a_trickle_of_bad_records_leaves_few_files_and_no_duplicates(store, query_rows):
    assert query_rows("set_aside") == query_rows("set_aside_reasons") == []
    for number in [*range(1, 8), 1, 2]:
        fill(store, "trickle", [], [10**number])
    [reason] = query_rows("set_aside_reasons")
    assert (reason["reason"], reason["count"]) == ("not valid JSON: Expecting ',' delimiter", 7)
    assert len(query_rows("set_aside", "reason=NOT VALID&file=trick")) == 7
    assert query_rows("set_aside", "reason=other") == []
    assert len(store.snapshot().paths(rejects.TABLE)) <= 4
