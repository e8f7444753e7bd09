"""Corrected and retried runs, and withdrawing loads of runs and of the registry."""

import random

import pytest

from data.pipelines import merging
from data.store import Store, journal
from tests.support.messages import json_lines
from tests.support.pipeline_entries import entry, stored_text, whole_run
from tests.support.withdrawing import Loads

HEADER = "pipeline,run_id,status,start,end,cluster\n"
TYPO = "etl,7,SUCCEEDED,2026-03-04 09:00,2026-04-04 10:00,a\n"
RIGHT = "etl,7,FAILED,2026-03-04 09:30,2026-03-04 10:00,b\n"
RETRY = "etl,7,SUCCEEDED,2026-03-04 10:00,2026-03-04 10:10,b\n"
STALE = "etl,7,RUNNING,2026-03-04 09:30,,b\n"
AGAIN = "etl,7,RUNNING,2026-03-05 08:00,,b\n"
YEAR = "from=2026-01-01&to=2026-12-31"


@pytest.fixture
def loads(store):
    return Loads(store)


def runs(loads):
    return [(run["status"], run["duration"], run["cluster"]) for run in loads.rows("runs", f"{YEAR}&sort=oldest")]


def results(loads):
    return [loads.rows(resource, YEAR) for resource in ("runs", "run_counts", "pipelines", "run_choices")]


def without_elapsed(found):
    return [[row | {"elapsed": None} for row in rows] for rows in found]


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ([TYPO, RIGHT], [("FAILED", 1800, "b")]),
        ([RIGHT, STALE], [("FAILED", 1800, "b")]),
        ([STALE, RIGHT], [("FAILED", 1800, "b")]),
        ([RETRY + RIGHT], [("FAILED", 1800, "b"), ("SUCCEEDED", 600, "b")]),
        ([RETRY, RIGHT, RETRY], [("FAILED", 1800, "b"), ("SUCCEEDED", 600, "b")]),
        ([RIGHT, AGAIN], [("FAILED", 1800, "b"), ("RUNNING", None, "b")]),
    ],
)
def test_a_later_row_corrects_a_run_and_one_at_another_time_is_a_retry(loads, tables, expected):
    for table in tables:
        loads.add(HEADER + table)
    assert runs(loads) == expected
    assert loads.rows("run_counts", YEAR)[0]["runs"] == len(loads.rows("pipelines", YEAR)[0]["recent"]) + (
        AGAIN in tables
    )


def test_the_later_file_of_one_load_corrects(loads):
    loads.add(HEADER + TYPO, HEADER + RIGHT)
    assert runs(loads) == [("FAILED", 1800, "b")]


def test_a_run_that_was_stored_without_its_reports_is_corrected_and_restored(loads, store):
    loads.add(HEADER + TYPO)
    with store.transaction() as transaction:
        transaction.drop(merging.JOURNAL.table)
    correction = loads.add(HEADER + RIGHT)
    assert runs(loads) == [("FAILED", 1800, "b")]
    assert loads.withdraw(correction).restored == 1
    assert [status for status, *_ in runs(loads)] == ["SUCCEEDED"]


def test_polled_lines_stay_when_a_load_of_the_same_run_is_withdrawn(loads, load):
    load([entry("2026-06-01 10:00", "started")])
    wrong = loads.add(json_lines([entry("2026-06-01 12:00", "killed"), entry("2026-06-01", "running", run="other")]))
    load([entry("2026-06-01 11:00", "succeeded")])
    result = loads.withdraw(wrong)
    assert (result.removed, result.restored, runs(loads)) == (1, 1, [("SUCCEEDED", 3600, "shared")])


INPUTS = [
    *(HEADER + rows for rows in (TYPO, RIGHT, RETRY, RETRY + AGAIN, STALE + "hr,1,ok,2026-03-01,2026-03-02,\n")),
    json_lines(whole_run("2026-03-01", "2026-03-03", "failed", pipeline="etl")),
    json_lines([entry("2026-03-04", "succeeded", pipeline="etl")]),
    "instance,pipeline,since\nprod,etl,2026-01-01\nprod,idle,2026-01-01\n",
    "instance,pipeline,since\ntest,etl,2026-03-04\n",
]


@pytest.mark.parametrize("seed", range(3))
def test_withdrawing_a_load_leaves_what_the_others_give(loads, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(journal, "MAX_FILES", 3)
    chance = random.Random(seed)
    made = {loads.add(text): text for text in chance.sample(INPUTS, 7)}
    for load in chance.sample(list(made), 3):
        loads.withdraw(load)
        del made[load]
    others = Loads(Store(tmp_path / "others"))
    for text in made.values():
        others.add(text)
    assert without_elapsed(results(loads)) == without_elapsed(results(others))
    for load in made:
        loads.withdraw(load)
    assert set(loads.store.snapshot().tables) == {"loads"}


def test_withdrawing_an_entry_of_the_registry_undoes_its_move(loads):
    first = loads.add("instance,pipeline\nold,etl\n")
    loads.add(HEADER + RIGHT)
    move = loads.add("instance,pipeline\nnew,etl\n")
    loads.add(HEADER + RETRY)

    def instances():
        return [run["instance"] for run in loads.rows("runs", f"{YEAR}&sort=oldest")]

    assert instances() == ["old", "new"]
    loads.withdraw(first)
    assert instances() == ["new", "new"]
    loads.withdraw(move)
    assert instances() == ["unknown", "unknown"]


def test_a_table_that_is_loaded_again_and_again_takes_bounded_room(loads, store, monkeypatch):
    monkeypatch.setattr(journal, "MAX_FILES", 2)
    made = [loads.add(HEADER + RIGHT) for _ in range(journal.MAX_DELIVERIES + 3)]
    assert merging.JOURNAL.size(store.snapshot()) == journal.MAX_DELIVERIES + 1
    for load in made[2:]:
        assert loads.withdraw(load).removed == 0
    assert runs(loads) == [("FAILED", 1800, "b")]


def test_a_cause_keeps_no_credential_or_person(loads, store):
    cause = (
        "GET https://u:s3cretpw@db.example/x?sig=Zm9vYmFy refused for /DC=org/CN=Some Body; ask some.body@example.org"
    )
    loads.add(f'pipeline,run_id,status,start,cause\netl,1,failed,2026-03-01,"{cause}"\n')
    loads.add(json_lines([entry("2026-03-01", f"Pipeline 'orders' failed. {cause}")]))
    assert ["https://db.example/x" in run["cause"] for run in loads.rows("runs", YEAR)] == [True, True]
    assert not [secret for secret in ("s3cretpw", "Zm9vYmFy", "Body", "some.body") if secret in stored_text(store)]
