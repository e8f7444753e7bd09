import io
import json
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from data.core import clock
from tests.support.messages import json_lines
from tests.support.pipeline_entries import as_bigquery, as_v2, at, entry, run_id, stored_text, whole_run

START, END = "2026-03-31 23:50:00", "2026-04-01 00:20:50.25"
FAILURE = whole_run(START, END, "failed")


def parquet(entries):
    rows = [as_bigquery(one) | {"timestamp": at(one["timestamp"])} for one in entries]
    pq.write_table(pa.Table.from_pylist(rows), output := io.BytesIO())
    return output.getvalue()


EXPORTS = {
    "gcloud": json.dumps(FAILURE[::-1], indent=2),
    "storage sink with nanoseconds": json_lines(FAILURE).replace(b".250000Z", b".250000999Z"),
    "bigquery": json_lines(map(as_bigquery, FAILURE)),
    "bigquery without underscores": json_lines(as_bigquery(one, prefix="") for one in FAILURE),
    "bq query": json.dumps([as_bigquery(one) for one in FAILURE]).replace(" UTC", ""),
    "epoch seconds": json_lines(one | {"timestamp": f"{at(one['timestamp']).timestamp():.12E}"} for one in FAILURE),
    "parquet": parquet(FAILURE),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_run_across_a_months_end(ingest, query_rows, export):
    report = ingest(EXPORTS[export])
    [run] = query_rows("runs")
    assert (report.total("loaded"), report.total("set_aside")) == (3, 0)
    assert list(run.values())[:12] == [
        *("acme", "unknown", "sales", "orders", "r1", "FAILED", "shared", "europe-west6"),
        *(at(START), at(END), 1850.25, False),
    ]


PROVISIONING = (
    "'{}' task failed in 'REQUESTING_CREATE' state for program run "
    "'program_run:sales.orders.-SNAPSHOT.workflow.DataPipelineWorkflow.r1' due to Quota 'CPUS' exceeded."
)
WORKFLOW = "Workflow service 'workflow.sales.orders.DataPipelineWorkflow.r1' failed."
SPARK = "Spark program 'phase-1' failed with error: No such table. Please check the system logs for more details."
QUOTA = "Provisioning failed: Quota 'CPUS' exceeded."
STORIES = [
    (["started"], "STARTED", None),
    (["started", "running"], "RUNNING", None),
    (["running", "started"], "RUNNING", None),
    (["started", "killed"], "KILLED", None),
    (["succeeded", "running"], "SUCCEEDED", None),
    (["Pipeline 'orders' is started by user 'x' with arguments {a=1, failed.dir=/x, b=' failed.}"], "STARTED", None),
    (["running", "Pipeline 'orders' is using Mapreduce engine"], "RUNNING", None),
    (["running", "Pipeline 'orders' evaporated."], "RUNNING", None),
    (["running", "Spark Program 'phase-1' in workflow completed"], "RUNNING", None),
    (["running", "Error while running post action email", "succeeded"], "SUCCEEDED", None),
    (["running", SPARK], "RUNNING", None),
    (["running", SPARK, "succeeded"], "SUCCEEDED", None),
    (["Spark Program 'phase-1' failed.", SPARK, SPARK.replace("table", "luck"), "failed"], "FAILED", "No such table"),
    (["Spark Program 'phase-1' failed.", "failed"], "FAILED", "Spark Program 'phase-1' failed"),
    (["Pipeline 'orders' failed.\njava.io.IOException: full\n\tat a.B"], "FAILED", "java.io.IOException: full"),
    ([WORKFLOW], "FAILED", None),
    (["killed", WORKFLOW], "KILLED", None),
    ([PROVISIONING.format("PROVISION")], "FAILED", QUOTA),
    ([PROVISIONING.format("PROVISION").replace("'", "")], "FAILED", QUOTA.replace("'", "")),
    (["succeeded", PROVISIONING.format("DEPROVISION")], "SUCCEEDED", None),
    (["running", PROVISIONING.format("DEPROVISION")], "RUNNING", None),
]


@pytest.mark.parametrize("backwards", [False, True])
def test_each_story_ends_in_its_status_and_cause_whatever_the_order(load, query_rows, backwards):
    steps = [
        [
            entry(at(START) + timedelta(minutes=7 * step), lines[step], run=f"r{number:02}")
            for number, (lines, _, _) in enumerate(STORIES)
            if step < len(lines)
        ]
        for step in range(4)
    ]
    for entries in steps[::-1] if backwards else steps:
        load(entries)
    runs = sorted(query_rows("runs"), key=lambda run: run["run_id"])
    assert [(run["status"], run["cause"]) for run in runs] == [story[1:] for story in STORIES]


def test_a_word_in_a_pipelines_name_is_no_status(load, query_rows):
    load([entry(START, "running", pipeline="load failed.")])
    assert query_rows("runs")[0]["status"] == "RUNNING"


def test_a_line_without_labels_is_placed_by_its_text(load, query_rows):
    load([entry(START, line) | {"labels": {}} for line in (PROVISIONING.format("PROVISION"), WORKFLOW)])
    assert [(r["namespace"], r["pipeline"], r["run_id"], r["cause"]) for r in query_rows("runs")] == [
        ("sales", "orders", "r1", QUOTA)
    ]


def test_a_run_logged_twice_and_on_two_resources_is_one_run(load, query_rows):
    entries = whole_run(START, END, run=run_id("2026-03-31 23:47:30"))
    load(entries * 2)
    assert dict(load(entries).feeds["pipeline-logs"]) == {"loaded": 0, "repeated": 3}
    load([as_v2(one) for one in entries])
    [run] = query_rows("runs")
    assert (run["instance"], run["project"], run["cluster"]) == ("prod", "acme", "shared")
    assert (run["requested"], run["start"]) == (at("2026-03-31 23:47:30"), at(START))


def test_previews_and_service_logs_are_skipped(load, query_rows):
    service = entry(START, "running", pipeline="dataprep")
    service["resource"]["type"] = "datafusion.googleapis.com/InstanceV2"
    previews = [entry(START, "running", pipeline=name) for name in (run_id(START), "preview-1599815906000")]
    report = load([service, *previews, as_v2(previews[0])])
    assert (report.total("skipped"), report.total("set_aside"), query_rows("runs")) == (4, 0, [])


def test_entries_that_cannot_be_placed_are_rejected_with_the_reason(load, query_rows):
    load([entry(START, "failed", run=None), entry(START, "failed") | {"timestamp": "soon"}, entry(START, "hi", run="")])
    assert [record["reason"][:20] for record in query_rows("set_aside")] == [
        "no label gives the r",
        "timestamp is not a t",
    ]
    assert query_rows("runs") == []


def test_runtime_arguments_are_never_stored(ingest, store):
    cut = json.dumps(entry(START, "started"))[:-40].encode() + b"\n"
    duplicate = entry(START, "Spark program 'p' failed with error: bad call with arguments {db.password=hunter2}")
    report = ingest(json_lines([*FAILURE, duplicate, entry(START, "started", run=None)]) + cut)
    assert report.total("set_aside") == 2
    assert "hunter2" not in stored_text(store)


def test_a_silent_run_is_stuck_and_keeps_its_status(load, query_rows):
    now = clock.now()
    days_ago, hours_ago = now - timedelta(days=45), now - timedelta(hours=2)
    quick = [
        one
        for n in range(5)
        for one in whole_run(days_ago, days_ago + timedelta(minutes=5), run=f"q{n}", pipeline="quick")
    ]
    load(
        [
            *quick,
            entry(days_ago, "running", run="lost"),
            entry(days_ago, "running", run="talking"),
            entry(now, "Wrote 1000 records", run="talking"),
            entry(days_ago, "Pipeline 'orders' is started by user 'yarn' with arguments a=1", run="stream"),
            entry(hours_ago, "running", run="young"),
            entry(hours_ago, "running", run="overdue", pipeline="quick"),
        ]
    )
    runs = {run["run_id"]: run for run in query_rows("runs", "last=1h")}
    assert {name: run["stuck"] for name, run in runs.items()} == {
        **dict.fromkeys(("talking", "stream", "young"), False),
        **dict.fromkeys(("lost", "overdue"), True),
    }
    assert [runs["lost"][name] for name in ("status", "end", "duration")] == ["RUNNING", None, None]
    assert runs["young"]["elapsed"] == pytest.approx(7200, abs=300)
    assert {run["run_id"] for run in query_rows("runs", "stuck=true")} == {"lost", "overdue"}


def test_a_streaming_run_fails_without_a_full_stop_and_skews_no_average(load, query_rows):
    started = "Pipeline 'orders' is started by user 'yarn' with arguments a=1"
    load(
        [
            *whole_run(START, END),
            *(entry("2026-03-10", started, run=run) for run in ("s1", "s2")),
            entry(END, "Pipeline 'orders' failed", run="s1"),
            entry(END, "Pipeline 'orders' succeeded", run="s2"),
        ]
    )
    [totals] = query_rows("run_counts")
    assert (totals["succeeded"], totals["failed"], totals["mean_duration"]) == (2, 1, 1850.25)
