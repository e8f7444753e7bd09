"""Synthetic Cloud Logging entries, in the shapes that Google documents. No real entry was at hand."""

import uuid
from datetime import UTC, datetime

import pyarrow.parquet as pq

LINES = {
    "started": "Pipeline '{}' is started by user 'yarn' with arguments {{logical.start.time=1, db.password=hunter2}}",
    "running": "Pipeline '{}' running",
    "succeeded": "Pipeline '{}' succeeded.",
    "failed": "Pipeline '{}' failed.",
    "killed": "Pipeline '{}' killed.",
}


def at(time):
    return time if isinstance(time, datetime) else datetime.fromisoformat(time).replace(tzinfo=UTC)


def run_id(requested, serial=0):
    """Returns a version-1 UUID, as CDAP makes them."""
    ticks = round(at(requested).timestamp() * 1000) * 10_000 + 0x01B21DD213814000
    return str(uuid.UUID(fields=(ticks & 0xFFFFFFFF, ticks >> 32 & 0xFFFF, ticks >> 48, 0, 0, serial), version=1))


def entry(time, line, run="r1", pipeline="orders", namespace="sales", project="acme", cluster="shared"):
    return {
        "insertId": uuid.uuid4().hex,
        "jsonPayload": {"message": LINES[line].format(pipeline) if line in LINES else line},
        "labels": {".applicationId": pipeline, ".runId": run, ".namespaceId": namespace, ".instanceId": "0"},
        "logName": f"projects/{project}/logs/datafusion-pipeline-logs",
        "resource": {
            "type": "cloud_dataproc_cluster",
            "labels": {"project_id": project, "region": "europe-west6", "cluster_name": cluster},
        },
        "severity": "INFO",
        "timestamp": at(time).isoformat().replace("+00:00", "Z"),
    }


def whole_run(start, end, outcome="succeeded", **labels):
    return [entry(start, "started", **labels), entry(start, "running", **labels), entry(end, outcome, **labels)]


def as_v2(original, instance="prod"):
    tags = original["labels"]
    labels = {
        "resource_container": "projects/123456",
        "location": "europe-west6",
        "instance_id": instance,
        "namespace": tags[".namespaceId"],
        "pipeline_id": tags[".applicationId"],
        "run_id": tags[".runId"],
    }
    return {
        "logName": original["logName"].replace("datafusion-pipeline-logs", "datafusion.googleapis.com%2Fpipeline"),
        "resource": {"type": "datafusion.googleapis.com/PipelineV2", "labels": labels},
        "textPayload": original["jsonPayload"]["message"],
        "timestamp": original["timestamp"],
    }


def as_bigquery(original, prefix="_"):
    """Failures go to the column of error reports."""
    is_error = " failed" in original["jsonPayload"]["message"]
    return original | {
        "labels": {prefix + name.lower().lstrip("."): value for name, value in original["labels"].items()},
        "jsonPayload": None if is_error else original["jsonPayload"],
        "jsonpayload_v1beta1_reportederrorevent": original["jsonPayload"] if is_error else None,
        "timestamp": original["timestamp"].replace("T", " ").replace("Z", " UTC"),
    }


def stored_text(store):
    return str([pq.ParquetFile(path).read().to_pylist() for path in store.root.rglob("*.parquet")])
