import random
from dataclasses import replace
from datetime import timedelta
from urllib.parse import parse_qsl

import pyarrow as pa
import pytest

from data.core import clock
from data.core.clock import Window
from data.core.errors import QueryError
from data.pipelines import partitions
from data.pipelines.schema import DAYS, LATEST
from data.query.source import LocalSource
from data.registry import RESOURCES
from data.simulation import pipelines
from data.simulation.demo import claim, load_pipelines
from data.store import Store
from tests.support.ingest import open_load
from tests.support.messages import json_lines
from tests.support.pipeline_entries import as_v2, at, entry, run_id, whole_run

HEADER = "pipeline,run_id,status,start,end,instance,namespace,project,cluster\n"


def instances(query_rows):
    return {run["run_id"]: run["instance"] for run in query_rows("runs", "from=2026-01-01")}


def on(day, **labels):
    return whole_run(f"2026-{day} 10:00", f"2026-{day} 11:00", **labels)


@pytest.mark.parametrize("registry_first", [True, False])
def test_the_registry_places_runs_whether_it_comes_first_or_last(load, ingest, query_rows, registry_first):
    registry = (
        "Instance,Pipeline,Namespace,Project,Since\n"
        "old,orders,,,\nnew,orders,,,2026-06-15\nhr-1,orders,hr,,\nfar,orders,hr,other,\n"
        "a,twice,,,\nb,twice,,,\nold,unused,,,\n"
    )
    entries = [
        *on("06-01", run="before"),
        *on("06-20", run="after"),
        *on("06-20", run="hr", namespace="hr"),
        *on("06-20", run="far", namespace="hr", project="other"),
        *on("06-20", run="twice", pipeline="twice"),
        *on("06-20", run="stray", pipeline="stray"),
        *map(as_v2, on("06-20", run="own")),
    ]
    for step in [lambda: ingest(registry), lambda: load(entries)][:: 1 if registry_first else -1]:
        step()
    expected = {"before": "old", "after": "new", "hr": "hr-1", "far": "far", "own": "prod"}
    expected |= {"twice": "ambiguous", "stray": "unknown"}
    assert instances(query_rows) == expected
    assert {row["instance"] for row in query_rows("run_counts", "by=instance")} == set(expected.values())
    assert [row["pipeline"] for row in query_rows("pipelines", "state=idle")] == ["unused"]
    assert ingest(registry).total("loaded") == 0


def test_a_pipeline_that_moves_without_a_date_keeps_its_old_runs(load, ingest, query_rows):
    ingest("instance,pipeline\nmistake,orders\n")
    ingest("instance,pipeline\nold,orders\n")
    load(on("06-01", run="first"))
    assert "moved to another instance" in ingest("instance,pipeline\nnew,orders\n").notes[0]
    load(on("06-02", run="second"))
    assert ingest("instance,pipeline\nnew,orders\n").total("loaded") == 0
    assert instances(query_rows) == {"first": "old", "second": "new"}
    ingest("instance,pipeline,since\nright,orders,2026-01-01\n")
    assert instances(query_rows) == {"first": "right", "second": "right"}


def test_the_instance_option_fills_in_what_nothing_else_says(load, query_rows):
    load([*on("06-01", run="bare"), *map(as_v2, on("06-01", run="own"))], instance="given")
    assert instances(query_rows) == {"bare": "given", "own": "prod"}


def test_a_table_of_runs_from_any_scheduler(ingest, query_rows):
    report = ingest(
        HEADER + "a,daily,success,2026-06-01 10:00,2026-06-01 10:00:50,x\n"
        "a,daily,Failed,2026-06-01 10:00,2026-06-01 10:05,y\n"
        "b,daily,queued,2026-06-01 10:00,,x\n"
        "c,daily,REJECTED,2026-06-01 10:00,,x\n"
        "d,daily,fine,2026-06-01 10:00,,x\n"
        "e,daily,FAILED,2026-06-01 10:00,2026-06-01 09:00,x\n"
    )
    assert [example["reason"][:19] for example in report.examples] == ["status is not one o", "end is before start"]
    ingest(HEADER + "a,daily,success,2026-06-01 10:00,2026-06-02 10:00,y\nc,daily,running,2026-06-01 10:00,,x\n")
    assert sorted((run["pipeline"], run["instance"], run["status"], run["duration"]) for run in query_rows("runs")) == [
        ("a", "x", "SUCCEEDED", 50),
        ("a", "y", "SUCCEEDED", 86400),
        ("b", "x", "PENDING", None),
        ("c", "x", "REJECTED", None),
    ]
    [totals] = query_rows("run_counts")
    assert (totals["runs"], totals["executing"], totals["failed"], totals["success_rate"]) == (4, 1, 0, 1)


def test_a_table_of_runs_with_misnamed_columns_does_not_pass_for_a_registry(ingest):
    report = ingest("instance,pipeline,run_id,verdict,clock\nx,a,1,ok,2026-06-01\n")
    assert report.total("loaded") == 0
    assert "runs table, but lacks status, start" in report.examples[0]["reason"]


@pytest.mark.parametrize(
    ("sort", "expected"), [("newest", ["r4", "r3"]), ("oldest", ["r2", "r3"]), ("longest", ["r2", "r3"])]
)
def test_a_cut_off_loses_no_row(ingest, query_rows, monkeypatch, sort, expected):
    monkeypatch.setattr("data.pipelines.runs.SHORT_LIST", 0)
    ingest(HEADER + "".join(f"a,r{day},ok,2026-06-0{day},2026-06-09\n" for day in range(1, 6)))
    assert [run["run_id"] for run in query_rows("runs", f"sort={sort}&offset=1&limit=2")] == expected
    assert len(query_rows("runs", f"sort={sort}")) == 5


def test_a_window_holds_every_run_that_overlaps_it(load, query_rows):
    spans = {
        "before": (1, 9),
        "into": (1, 11),
        "within": (10, 11),
        "across": (1, 25),
        "out": (11, 25),
        "late": (13, 25),
    }
    load(
        [one for run, days in spans.items() for one in whole_run(*(f"2026-06-{d:02}" for d in days), run=run)]
        + [entry("2026-01-01", "running", run="open"), entry("2026-06-20", "running", run="not yet")]
    )
    window = "from=2026-06-10&to=2026-06-12"
    assert {run["run_id"] for run in query_rows("runs", window)} == {"into", "within", "across", "out", "open"}
    assert {run["run_id"] for run in query_rows("runs", f"{window}&ended=true")} == {"into", "within"}
    assert [(row["time"].day, row["runs"]) for row in query_rows("run_counts", f"{window}&bin=1d")] == [
        (11, 2),
        (12, 3),
    ]


def test_clusters_made_for_one_run_are_folded_together(load, query_rows):
    ids = [run_id("2026-06-01", serial) for serial in range(3)]
    load([one for run in ids for one in on("06-01", run=run, cluster=f"cdap-orders-{run}")] + on("06-01"))
    assert {row["cluster"]: row["runs"] for row in query_rows("run_counts", "by=cluster")} == {
        "(single-run)": 3,
        "shared": 1,
    }
    assert {run["cluster"][12:] for run in query_rows("runs", "cluster=(single-run)")} == set(ids)


def test_how_pipelines_stand_now(ingest, query_rows):
    now = clock.now()

    def row(pipeline, status, minutes_ago, minutes=None):
        start = now - timedelta(minutes=minutes_ago)
        return f"{pipeline},{minutes_ago},{status},{start},{start + timedelta(minutes=minutes) if minutes else ''}\n"

    names = ("failing", "recovered", "dragging", "dragged", "silent")
    rows = [row(name, "SUCCEEDED", 1000 + n, 10) for name in names for n in range(5)]
    rows += [row("failing", "FAILED", 500, 1), row("failing", "RUNNING", 1), row("retired", "FAILED", 90_000, 1)]
    rows += [row("recovered", "FAILED", 500, 1), row("recovered", "SUCCEEDED", 400, 15)]
    rows += [row("dragging", "RUNNING", 30), row("dragged", "SUCCEEDED", 100, 25), row("silent", "RUNNING", 300)]
    ingest(HEADER + "".join(rows))
    found = query_rows("pipelines", "last=10m")
    assert [(one["pipeline"], *(name for name in ("failing", "stuck", "slow") if one[name])) for one in found] == [
        *(("failing", "failing"), ("silent", "stuck"), ("dragging", "slow"), ("dragged", "slow")),
        *(("recovered",), ("retired",)),
    ]
    assert (found[0]["usual"], found[0]["executing"], len(found[0]["recent"])) == (600, 1, 6)
    assert abs(at(found[0]["recent"][0]["start"]) - (now - timedelta(minutes=500))) < timedelta(seconds=1)
    assert found[0]["recent"][0]["until"].endswith("Z")
    assert query_rows("runs", f"key={found[1]['stuck_key']}")[0]["run_id"] == "300"


def test_runs_come_in_pages_through_the_api(load, client):
    load([one for day in range(1, 6) for one in on(f"06-0{day}", run=f"r{day}")])
    pages = [client.get("/api/v1/runs?limit=2&status=succeeded").json]
    while pages[-1]["next"]:
        pages.append(client.get(f"/api/v1/runs{pages[-1]['next']}").json)
    assert [[run["run_id"] for run in page["rows"]] for page in pages] == [["r5", "r4"], ["r3", "r2"], ["r1"]]
    assert pages[0]["rows"][0]["start"] == "2026-06-05T10:00:00Z"


@pytest.mark.parametrize("query", ["status=DONE", "sort=best", "key=zz", "vo=atlas"])
def test_a_bad_parameter_is_named(query_rows, query):
    with pytest.raises(QueryError, match=f"^{query.split('=')[0]}:"):
        query_rows("runs", query)


QUESTIONS = [
    ("runs", "sort=longest&limit=30"),
    ("runs", "status=FAILED,RUNNING"),
    ("run_counts", "by=instance,pipeline,status,cluster&bin=1d"),
    ("run_counts", ""),
    ("pipelines", ""),
    ("run_choices", ""),
    ("run_extent", ""),
]


def tangle(chance):
    """Runs of three pipelines, with lines that are lost, contradict each other or name another instance."""
    runs = []
    for serial in range(40):
        start = at("2026-06-01") + timedelta(seconds=chance.randrange(3 * 86400))
        end = start + timedelta(seconds=chance.choice([50, 900, 100_000]))
        labels = {"run": run_id(start, serial) if serial % 4 else f"r{serial}", "pipeline": chance.choice("aaabc")}
        lines = whole_run(start, end, chance.choice(["succeeded", "succeeded", "failed", "killed"]), **labels)
        lines += [
            entry(end, f"Spark program 'p' failed with error: cause {serial}", **labels),
            entry(end + timedelta(hours=9), "Workflow service 'w' failed.", **labels),
            *[as_v2(lines[0])] * (serial % 3 == 0),
        ]
        runs.append([line for line in lines if chance.random() < 0.8])
    return runs


def filled(folder, *batches):
    for batch in batches:
        with open_load(Store(folder)) as load:
            load.messages("test", [json_lines(batch)])
    return LocalSource(Store(folder))


def run_query(resource, text):
    return RESOURCES[resource].parse(parse_qsl(f"from=2026-06-01T13:00&to=2026-06-04T09:00&{text}"))


@pytest.fixture
def frozen(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: at("2026-07-20"))


@pytest.mark.parametrize("seed", [1, 2])
def test_no_result_depends_on_order_or_batching(tmp_path, frozen, monkeypatch, seed):
    monkeypatch.setattr(partitions, "RECENT_RUNS", 4)
    chance = random.Random(seed)
    lines = [line for run in tangle(chance) for line in run]
    whole = filled(tmp_path / "whole", lines)
    lines = chance.sample(lines * 2, len(lines) * 2)
    pieces = filled(tmp_path / "pieces", *(lines[start : start + 60] for start in range(0, len(lines), 60)))
    for question in QUESTIONS:
        assert pieces.query(run_query(*question)).records() == whole.query(run_query(*question)).records() != []
    # The sums of whole days and the runs at the window's edges must add up to the runs themselves.
    assert (
        whole.query(run_query("run_counts", "")).records()[0]["runs"]
        == whole.query(run_query("runs", "")).rows.num_rows
    )


def test_two_stores_merge_to_what_one_gives(tmp_path, frozen):
    runs = tangle(random.Random(3))
    parts = [[line for run in part for line in run] for part in (runs, runs[::2], runs[1::2], [])]
    whole, *members = (filled(tmp_path / str(number), part) for number, part in enumerate(parts))
    for query in (run_query(*question) for question in QUESTIONS):
        shares = [member.read(query, query.given_window()) for member in members]
        merged = query.merge(replace(shares[0], rows=pa.concat_tables(share.rows for share in shares)))
        assert query.finish(merged).records() == whole.query(query).records()


def test_a_rebuild_remakes_the_sums_and_the_latest_runs(tmp_path, frozen):
    source = filled(tmp_path / "store", [line for run in tangle(random.Random(4)) for line in run])
    before = [source.query(run_query(*question)).records() for question in QUESTIONS]
    with source.store.transaction() as transaction:
        transaction.drop(DAYS)
        transaction.drop(LATEST)
        partitions.rebuild(transaction)
    assert [source.query(run_query(*question)).records() for question in QUESTIONS] == before


def test_simulated_windows_fit_together():
    times = [at("2026-06-01 23:00"), at("2026-06-01 23:31:07"), at("2026-06-02 00:30")]
    whole, first, second = (
        b"".join(pipelines.entries(Window(times[a], times[b]))).splitlines() for a, b in ((0, 2), (0, 1), (1, 2))
    )
    assert sorted(whole) == sorted(first + second) != []


def test_the_demo_has_2500_pipelines_on_several_instances(store, source, query_rows):
    with open_load(claim(store.root)) as load:
        load_pipelines(load, store.snapshot(), Window(clock.now() - timedelta(hours=2), clock.now()))
    assert load.report.total("set_aside") == 0
    assert source.query(RESOURCES["pipelines"]()).metadata["pipelines"] == 2500
    assert {row["instance"] for row in query_rows("run_counts", "by=instance")} == {
        *("analytics", "prod-americas", "prod-asia", "prod-europe", "staging")
    }
