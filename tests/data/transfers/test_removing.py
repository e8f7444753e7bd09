"""Pruning raw records, and withdrawing a load."""

from datetime import timedelta
from pathlib import Path

import pytest

from data.core import clock
from data.core.errors import GridboardError, StoreError
from data.ingest import history
from data.registry import FEEDS
from data.store import loads
from data.transfers.schema import ERROR_COUNTS, RAW, RECORD_SUMS
from data.transfers.write import pruning, records
from tests.support.messages import at, message

JUNE = "from=2026-06-01&to=2026-06-30"


def entry(id):
    return history.Entry(id * loads.ID_LENGTH, "test", clock.now())


def withdraw(store, id):
    result = history.withdraw(store, id * loads.ID_LENGTH, FEEDS)[1]
    return {name: getattr(result, name) for name in ("removed", "shared", "restored")}


def prune_before(store, day):
    return pruning.prune(store, clock.now() - at(day) - timedelta(hours=1))


def test_pruning_freezes_the_figures(store, load, query_rows):
    into_pruned = message("2026-06-16 01:00", "2026-06-15 23:00")
    old = [message("2026-06-15 01:00", "2026-06-14 23:00"), message(error="no space")]
    load([*old, into_pruned], entry=entry("a"))

    def figures():
        return (
            query_rows("transfers", f"{JUNE}&bin=10m&by=src"),
            query_rows("transfers", f"{JUNE}&by=src"),
            query_rows("errors", JUNE),
        )

    before = figures()
    pruned = prune_before(store, "2026-06-16")
    assert (pruned.days, pruned.records) == (["2026-06-15"], 2)
    assert len(query_rows("attempts", JUNE)) == 1
    with store.transaction() as transaction:
        records.rebuild(transaction)
    assert figures() == before

    late = [message("2026-06-14 12:00"), message("2026-06-16 02:00", "2026-06-15 23:59")]
    report = load([*old, *late, into_pruned])
    assert (report.total("loaded"), report.total("repeated"), report.total("set_aside")) == (0, 3, 2)
    assert {(record["file"], "pruned" in record["reason"]) for record in query_rows("set_aside")} == {("test", True)}
    assert withdraw(store, "a")["removed"] == 0
    assert figures() == before

    # Days on either side, one of which never had records, still take them.
    assert load([message("2026-06-13 12:00"), message("2026-06-16 00:00", error="no space")]).total("loaded") == 2
    [total] = query_rows("transfers", JUNE)
    assert (total["succeeded"], total["failed"], total["bytes"]) == (3, 2, 3000)
    assert [row["count"] for row in query_rows("errors", JUNE)] == [2]


def flip_a_bit(path):
    content = bytearray(Path(path).read_bytes())
    content[len(content) // 3] ^= 1
    Path(path).write_bytes(content)


def rebuild(store):
    with store.transaction() as transaction:
        records.rebuild(transaction)


@pytest.mark.parametrize("harm", ["deleted", "flipped", "unlisted", "stale"])
def test_pruning_first_rebuilds_rollups_that_are_not_right(store, load, query_rows, harm):
    table = ERROR_COUNTS.base if harm == "unlisted" else RECORD_SUMS.base
    load([message(), message(error="no space")])
    rebuild(store)
    [earlier] = store.snapshot().files(table)
    load([message(size=5)])
    rebuild(store)
    [path] = store.snapshot().paths(table)
    if harm == "deleted":
        Path(path).unlink()
    elif harm == "flipped":
        flip_a_bit(path)
    else:
        with store.transaction() as transaction:
            transaction.put(table, "2026-06-15", [earlier] if harm == "stale" else [])
            transaction.retired.pop(earlier.path)
    assert prune_before(store, "2026-06-16").records == 3
    rebuild(store)
    assert query_rows("transfers", f"{JUNE}&bin=10m")[0]["bytes"] == 1005
    assert [row["count"] for row in query_rows("errors", JUNE)] == [1]


def test_damaged_records_are_neither_pruned_nor_merged(store, load):
    load([message()])
    [path] = store.snapshot().paths(RAW)
    flip_a_bit(path)
    for action in (lambda: prune_before(store, "2026-06-16"), lambda: load([message()])):
        with pytest.raises(StoreError, match=f"{Path(path).name}.* checksum"):
            action()
    assert store.snapshot().paths(RAW) == [path]


def test_pruning_needs_no_more_room_than_the_store_has_reserved(store, load, monkeypatch):
    load([message(f"2026-06-{day:02} 12:00") for day in range(1, 6) for _ in range(50)])

    def measure():
        return sum(path.stat().st_size for path in store.root.rglob("*") if path.is_file())

    # A commit takes the most room just before its manifest replaces the old one.
    before, peaks, rename = measure(), [], Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: peaks.append(measure()) or rename(*paths))
    assert prune_before(store, "2026-06-16").records == 250
    assert max(peaks) < before
    assert (store.root / pruning.RESERVE).exists()


def test_pruning_nothing_writes_nothing_and_recent_days_are_refused(store, load):
    load([message()])
    version = store.snapshot().version
    assert prune_before(store, "2026-06-15").days == []
    with pytest.raises(GridboardError, match="at least 2 days"):
        pruning.prune(store, timedelta(days=1))
    assert store.snapshot().version == version


def test_what_another_load_or_a_collector_delivered_survives(store, load, query_rows):
    own, shared, before, after = message(error="refused"), message(size=1), message(size=2), message(size=4)
    load([before])
    load([own, shared, before, after], entry=entry("a"))
    load([shared], entry=entry("b"))
    load([after])
    assert withdraw(store, "a") == {"removed": 1, "shared": 1, "restored": 0}
    assert (query_rows("transfers", JUNE)[0]["bytes"], query_rows("errors", JUNE)) == (7, [])
    assert withdraw(store, "b")["removed"] == 1
    assert query_rows("transfers", JUNE)[0]["bytes"] == 6
    for id, problem in (("a", "already been withdrawn"), ("c", "no load")):
        with pytest.raises(GridboardError, match=problem):
            withdraw(store, id)


@pytest.mark.parametrize(("mistake", "right"), [("a", "b"), ("b", "a")])
def test_a_load_with_the_wrong_vo_gives_way_to_the_right_one(store, load, query_rows, mistake, right):
    messages = [message(vo="") for _ in range(20)]
    for id in "ab":
        load(messages, vo=id, entry=entry(id))
    withdraw(store, mistake)
    assert [(row["vo"], row["succeeded"]) for row in query_rows("transfers", f"{JUNE}&by=vo")] == [(right, 20)]
    withdraw(store, right)
    assert query_rows("extent")[0]["end"] is None
    assert [table for table in store.snapshot().tables if table.startswith("transfers")] == []


def test_rows_that_a_mistake_replaced_or_covered_come_back(store, ingest, load, query_rows):
    table = "start,end,src,dst,bytes,vo\n2026-06-15,2026-06-16,a.example,b.example,{},atlas\n"
    ingest(table.format(1), entry=entry("a"))
    ingest(table.format(2), entry=entry("b"))
    load([message(size=4, job_metadata={"simulated": True})], entry=entry("c"))
    for id, size in (("c", 2), ("b", 1), ("a", 0)):
        withdraw(store, id)
        assert query_rows("transfers", JUNE)[0]["bytes"] == size
        assert not store.snapshot().metadata["simulated"]
