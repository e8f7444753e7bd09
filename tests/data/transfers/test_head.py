"""Small commits, whose sums wait in the head until there are enough of them."""

import random
from datetime import timedelta
from itertools import pairwise

import pytest

from data.query.source import LocalSource
from data.store import Store
from data.transfers.read.errors import Errors
from data.transfers.schema import RECORD_SUMS
from data.transfers.write import rollups
from data.transfers.write.pruning import prune
from tests.data.transfers.test_figures_hold import DAY, MIDNIGHT, check, some_attempts
from tests.support.ingest import open_load
from tests.support.messages import at, json_lines, message

JUNE = "from=2026-06-01&to=2026-06-30"


def lasting(store):
    tables = store.snapshot().tables
    return {
        (t, name): tables[t][name] for t in tables if "_rollups/" in t and not t.endswith("/head") for name in tables[t]
    }


def has_head(store):
    return RECORD_SUMS.head in store.snapshot().tables


def test_a_live_batch_replaces_no_rollup_file_until_the_head_spans_days(store, load, query_rows):
    load([message("2026-06-15 12:00", error="no"), message("2026-05-15 12:00")])
    before = lasting(store)
    for minute in range(3):
        load([message(f"2026-06-15 12:0{minute}", error="no"), message("2026-06-15 12:30", "2026-06-14 23:00")])
    assert (lasting(store), has_head(store)) == (before, True) and before
    assert [row["count"] for row in query_rows("errors", JUNE)] == [4]
    load([message("2026-06-18 12:00")])
    assert not has_head(store)
    assert [(row["succeeded"], row["failed"]) for row in query_rows("transfers", f"{JUNE}&by=src")] == [(4, 4)]
    assert [row["count"] for row in query_rows("errors", JUNE)] == [4]


@pytest.mark.parametrize("seed", range(2))
def test_figures_and_errors_hold_before_and_after_each_fold(store, source, load, monkeypatch, tmp_path, seed):
    monkeypatch.setattr(rollups, "MAX_HEAD_ROWS", 150)
    chance, states = random.Random(seed), []
    # They span less than the three days that would empty the head.
    attempts = [a for a in some_attempts(chance, 50) if a.start >= MIDNIGHT - DAY and a.end < MIDNIGHT + DAY]
    for first in range(0, len(attempts), 3):
        load([attempt.message() for attempt in attempts[first : first + 3]])
        states.append(has_head(store))
        check(store, attempts[: first + 3], chance, 3)
    assert {(True, True), (True, False)} <= set(pairwise(states))
    with open_load(Store(tmp_path / "bulk")) as bulk:
        bulk.messages("test", [json_lines([attempt.message() for attempt in attempts])])
    errors = Errors(start=at("2026-05-31 03:10"), end=at("2026-07-01 00:00"))
    assert source.query(errors).records() == LocalSource(Store(tmp_path / "bulk")).query(errors).records()


def test_a_better_copy_of_a_record_in_the_head_replaces_it(load, query_rows):
    load([message()])
    vague = message(vo="")
    load([vague])
    load([vague | {"vo": "cms"}])
    assert [(row["vo"], row["succeeded"]) for row in query_rows("transfers", f"{JUNE}&by=vo")] == [
        ("atlas", 1),
        ("cms", 1),
    ]


def test_pruning_keeps_the_figures_of_the_head(store, load, query_rows):
    load([message()])
    load([message()])
    prune(store, timedelta(days=2))
    assert not has_head(store)
    load([message("2026-07-15 12:00")])
    assert query_rows("transfers", JUNE)[0]["succeeded"] == 2
