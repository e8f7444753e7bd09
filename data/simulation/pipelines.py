"""Simulated Data Fusion logs of 2,500 pipelines. A line depends only on its time, so windows fit together."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pyarrow as pa

from ..core.clock import DAY, Window
from ..feeds.pipeline_logs import LOG, RESOURCE
from ..store import db

COUNT = 2500
_INSTANCES = ["prod-europe", "prod-europe", "prod-americas", "prod-asia", "analytics", "staging"]
_NAMESPACES = [
    *("billing", "catalogue", "compliance", "customers", "finance", "forecasting", "inventory", "logistics"),
    *("marketing", "payments", "procurement", "risk", "sales", "support", "telemetry", "workforce"),
]
_SUBJECTS = [
    *("accounts", "addresses", "assets", "budgets", "campaigns", "claims", "clicks", "contracts", "deliveries"),
    *("devices", "invoices", "ledger", "orders", "prices", "products", "rates", "refunds", "returns", "sessions"),
    *("shipments", "stock", "suppliers", "tickets", "usage", "vouchers"),
]
_VERBS = ["archive", "clean", "copy", "enrich", "export", "load", "mask", "merge", "score", "sum"]
_ORIGINS = ["crm", "db2", "erp", "gcs", "kafka", "mysql", "oracle", "pubsub", "s3", "sftp"]
_CAUSES = [
    "Table 'warehouse.staging' was not found in location EU",
    "Connection to the source database timed out after 30000 ms",
    "Field 'amount' is not nullable, but the record has no value for it",
    "Container killed for exceeding memory limits: 4.5 GB of 4.5 GB used",
    "Access denied: the service account may not write to the target bucket",
    "Input path matches no files",
]


@cache
def pipelines() -> pa.Table:
    """Lists the pipelines, with times in seconds.

    One instance is new enough to name itself in its logs. The others need a registry.
    """
    return db.table(
        """
        SELECT number, $instances[(hash(number, 'instance') % 6)::BIGINT + 1] AS instance,
            'simulated-' || split_part(instance, '-', 1) AS project,
            CASE instance WHEN 'prod-americas' THEN 'us-east4' WHEN 'prod-asia' THEN 'asia-east1'
                          ELSE 'europe-west6' END AS region,
            $namespaces[(hash(number, 'namespace') % 16)::BIGINT + 1] AS namespace,
            concat_ws('_', $verbs[number % 10 + 1], $subjects[number // 10 % 25 + 1], $origins[number // 250 + 1])
                AS pipeline,
            number % 211 = 5 AS streaming,
            (hash(number, 'pace') % 100)::BIGINT AS pace,
            CASE WHEN streaming THEN 9 * 86400 WHEN pace < 1 THEN 900 WHEN pace < 11 THEN 3600
                 WHEN pace < 26 THEN 6 * 3600 ELSE 86400 END AS period,
            (90 + pow(hash(number, 'length') % 1000 / 1000, 2) * least(period / 3, 3000))::BIGINT AS usual,
            CASE WHEN hash(number, 'cluster') % 100 < 35 THEN instance || '-shared' END AS cluster
        FROM range($count) AS numbers(number)""",
        count=COUNT,
        instances=_INSTANCES,
        namespaces=_NAMESPACES,
        subjects=_SUBJECTS,
        verbs=_VERBS,
        origins=_ORIGINS,
    )


_ENTRIES = f"""
    WITH slots AS (
        SELECT *, if(streaming, period, period // $speedup)::BIGINT * 1000 AS step,
               (hash(number, 'phase') % step)::BIGINT AS phase,
               if(streaming, step, (5 * usual + 300) * 1000) AS reach,
               unnest(range((epoch_ms($start) - phase - reach) // step, (epoch_ms($end) - phase) // step + 1)) AS slot
        FROM pipelines
    ), runs AS (
        SELECT *, slot * step + phase AS requested, hash(number, slot) AS luck, (luck % 20000)::BIGINT AS dice,
            -- Now and then a pipeline is broken for half a day, and all its runs fail for one cause.
            hash(number, requested // 43200000, 'spell') AS spell,
            CASE WHEN spell % 400 = 0 OR dice < 100 THEN 'failed' WHEN dice < 130 THEN 'unprovisioned'
                 WHEN dice < 190 THEN 'killed' WHEN dice = 190 THEN 'lost' ELSE 'succeeded' END AS fate,
            requested + if(cluster IS NULL, 100000, 5000) + (luck >> 16)::BIGINT % 40000 AS started,
            started + if(streaming, step - 300000, usual * (850 + (luck >> 32)::BIGINT % 300)
                * CASE WHEN fate != 'succeeded' THEN 0.4 WHEN dice > 19900 THEN 4 ELSE 1 END)::BIGINT AS ended,
            (requested + 12219292800000) * 10000 AS ticks,
            printf('%08x-%04x-1%03x-8000-%012x', ticks & 4294967295, (ticks >> 32) & 65535, ticks >> 48, number) AS run,
            'Pipeline ''' || pipeline || ''' ' AS subject
        FROM slots
    ), lines AS (
        SELECT *, unnest(CASE WHEN fate = 'unprovisioned' THEN [(
            started, '''PROVISION'' task failed in ''POLLING_CREATE'' state for program run ''program_run:' || namespace
                || '.' || pipeline || '.-SNAPSHOT.workflow.DataPipelineWorkflow.' || run
                || ''' due to Insufficient CPUS quota in region ' || region || '.'
        )] ELSE [
            (started, subject || 'is started by user ''yarn'' with arguments ' || if(streaming, 'a=1', '{{a=1}}')),
            (started + 4000, subject || 'running'),
            (if(fate = 'failed', ended - 900, NULL), 'Spark program ''phase-1'' failed with error: '
                || $causes[((spell >> 20) % len($causes))::BIGINT + 1] || '. Please check the system logs.'),
            (if(fate = 'lost', NULL, ended), subject || fate || if(streaming, '', '.'))
        ] END::STRUCT(time BIGINT, message VARCHAR)[], recursive := true)
        FROM runs
    )
    SELECT json_object(
        'timestamp', strftime(epoch_ms(time), '%Y-%m-%dT%H:%M:%S.%gZ'),
        'logName', 'projects/' || project || '/logs/{LOG}',
        'jsonPayload', json_object('message', message),
        'labels', json_object('.namespaceId', namespace, '.applicationId', pipeline, '.runId', run),
        'resource', CASE WHEN instance = 'staging'
            THEN json_object('type', '{RESOURCE}', 'labels', json_object('instance_id', instance, 'location', region))
            ELSE json_object('type', 'cloud_dataproc_cluster', 'labels', json_object(
                'project_id', project, 'region', region,
                'cluster_name', coalesce(cluster, 'cdap-' || left(pipeline, 4) || '-' || run)))
        END
    )::VARCHAR AS entry
    FROM lines WHERE time >= epoch_ms($start) AND time < epoch_ms($end)"""


def entries(window: Window, speedup: float = 1) -> Iterator[bytes]:
    """Yields log entries as JSON Lines. Batch pipelines run `speedup` times as often as their usual 11,000 a day."""
    values = {"pipelines": pipelines(), "causes": _CAUSES, "speedup": speedup}
    for day in DAY.cut(window):
        sql = f"SELECT string_agg(entry || chr(10), '') FROM ({_ENTRIES})"
        [(lines,)] = db.rows(sql, start=day.start, end=day.end, **values)
        yield (lines or "").encode()


def write_registry(path: Path) -> None:
    db.write("SELECT project, instance, namespace, pipeline FROM pipelines", path, pipelines=pipelines())
