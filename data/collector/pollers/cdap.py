"""Polls one CDAP instance over REST: finds its pipelines, lists their new runs, and follows up the open ones."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import orjson
import pyarrow as pa

from ...core import clock
from ...core.settings.sections import Cdap
from ...feeds import cdap
from ...ingest.load import Options, open_load
from ...pipelines.schema import DISCOVERED, LABELS, OPEN, RUNS, UNPLACED, scan
from ...store import Store, Transaction, db
from ...topology.sites import UNKNOWN
from .remote import TIMEOUT_SECONDS, Caller, CallError, note_polled, polled_until

Record = dict[str, Any]
PAGE_SIZE = 500  # of applications and of runs
_BATCH = 100  # programs in one request, which is CDAP's own limit for counts
_STREAMING = {"cdap-data-pipeline": False, "cdap-data-streams": True}


@dataclass(frozen=True)
class CdapPipeline:
    namespace: str
    name: str
    streaming: bool
    version: str | None = field(compare=False)  # A redeployed pipeline is still the same one.

    @property
    def program(self) -> tuple[str, str, str]:
        """Returns the type of its program, as a path and as a word, and the program's name."""
        if self.streaming:
            return "spark", "Spark", "DataStreamsSparkStreaming"
        return "workflows", "Workflow", "DataPipelineWorkflow"

    @property
    def runs(self) -> tuple[str, ...]:
        return self.namespace, "apps", self.name, self.program[0], self.program[2], "runs"


@dataclass(frozen=True)
class CdapApi:
    client: httpx.Client
    caller: Caller

    def namespaces(self) -> list[str]:
        return [namespace["name"] for namespace in self._call(())]

    def pipelines(self, namespace: str) -> Iterator[CdapPipeline]:
        paging: dict[str, Any] = {"pageSize": PAGE_SIZE}
        while True:
            reply = self._call((namespace, "apps"), **paging)
            page = {"applications": reply} if isinstance(reply, list) else reply  # older servers do not page
            for app in page["applications"]:
                if app["artifact"]["name"] in _STREAMING:
                    yield CdapPipeline(namespace, app["name"], _STREAMING[app["artifact"]["name"]], app.get("version"))
            if not page.get("nextPageToken"):
                return
            paging["pageToken"] = page["nextPageToken"]

    def latest_runs(self, namespace: str, pipelines: Sequence[CdapPipeline]) -> dict[str, list[Record]]:
        """Returns each pipeline's newest run, of its latest version only. One whose item failed is left out."""
        programs = [
            {"appId": one.name, "programType": one.program[1], "programId": one.program[2]} for one in pipelines
        ]
        return {
            item["appId"]: item.get("runs") or []
            for first in range(0, len(programs), _BATCH)
            for item in self._call((namespace, "runs"), programs[first : first + _BATCH])
            if item["statusCode"] == 200
        }

    def runs(self, pipeline: CdapPipeline, start: int, end: int, limit: int = 0) -> list[Record]:
        """Lists the runs that started between two epoch seconds. A full reply may be cut, so it is split."""
        limit = limit or PAGE_SIZE
        records: list[Record] = self._call(pipeline.runs, start=start, end=end, limit=limit)
        if len(records) < limit:
            return records
        # Halving a window helps only if the runs in it started at different times.
        times = sorted({record.get("starting") or record.get("start") or start for record in records})
        middle = times[len(times) // 2]
        if not start < middle < end:
            return self.runs(pipeline, start, end, limit * 4)
        return self.runs(pipeline, start, middle) + self.runs(pipeline, middle, end)

    def last_run(self, pipeline: CdapPipeline) -> list[Record]:
        """Returns the newest run of any version, if there is one."""
        return list(self._call(pipeline.runs, limit=1))

    def run(self, pipeline: CdapPipeline, run_id: str) -> Record:
        return dict(self._call((*pipeline.runs, run_id)))

    def _call(self, parts: tuple[str, ...], body: Any = None, /, **parameters: Any) -> Any:
        path = "/".join(["/v3/namespaces", *(quote(part, safe="") for part in parts)])

        def request(token: str | None) -> Any:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            try:
                reply = self.client.request(
                    "POST" if body else "GET", path, params=parameters, json=body, headers=headers
                )
                if reply.status_code != 200:
                    raise CallError(path, reply.status_code, reply.headers)
                return reply.json()
            except httpx.HTTPError as error:
                raise CallError(f"{path}: {error}") from None
            except ValueError:
                raise CallError(f"{path}: the reply is not JSON; `url` must be the instance's apiEndpoint") from None

        return self.caller.call(request)


T = TypeVar("T")
# Clocks differ, and a run is listed a little after its start.
_OVERLAP = timedelta(minutes=10)
_FINAL = ("COMPLETED", "FAILED", "KILLED", "REJECTED")
_MAX_SERVER_FAULTS = 3
_REFUSALS = (400, 403, 404)
_LOAD_RUNS = 20_000
# A pipeline's version, and that version's latest run, which has finished. While they stay the same it has not run.
_Activity = tuple[str | None, str | None]


@dataclass
class _Pending:
    """What a poll has learnt and not yet stored."""

    lines: list[bytes] = field(default_factory=list)
    read: dict[CdapPipeline, tuple[datetime, _Activity | None]] = field(default_factory=dict)
    found: dict[str, list[CdapPipeline]] = field(default_factory=dict)
    complete: list[str] = field(default_factory=list)  # namespaces in which no call failed


def _describe_activity(pipeline: CdapPipeline, newest: list[Record] | None) -> _Activity | None:
    """Returns None where only listing the runs can tell whether there are new ones."""
    if newest:
        return (pipeline.version, newest[0]["runid"]) if newest[0]["status"] in _FINAL else None
    # No run of this version does not mean that earlier versions had none.
    return (pipeline.version, None) if newest == [] and pipeline.version else None


class CdapPoller:
    def __init__(self, settings: Cdap, history: timedelta, store: Store, stop: threading.Event) -> None:
        self.name = f"CDAP {settings.instance}"
        self._settings, self._history, self._store = settings, history, store
        client = httpx.Client(base_url=settings.url, timeout=TIMEOUT_SECONDS)
        self._api = CdapApi(client, Caller(settings, settings.calls_per_minute, stop))
        # When each pipeline's runs were last stored, and its activity at that time.
        self._read: dict[CdapPipeline, tuple[datetime, _Activity | None]] = {}
        self._purged: set[str] = set()
        self._faults: list[CallError] = []

    def poll(self) -> None:
        """Polls every namespace. One that fails does not hold up the others, and its error is raised at the end."""
        now, self._faults = clock.now(), []
        namespaces = self._settings.namespaces or self._api.namespaces()
        # Usually all namespaces make one load, but a first poll stores its history as it goes.
        pending = _Pending()
        try:
            for namespace in namespaces:
                self._attempt(self._poll_namespace, namespace, now, pending)
                if len(pending.lines) > _LOAD_RUNS:
                    self._store_pending(pending, namespaces, now)
                    pending = _Pending()
        finally:
            self._store_pending(pending, namespaces, now)
        if self._faults:
            more = f", and {len(self._faults) - 1} more calls failed" if self._faults[1:] else ""
            raise CallError(f"{self._faults[0]}{more}")

    def _poll_namespace(self, namespace: str, now: datetime, pending: _Pending) -> None:
        mark, faults = polled_until(self._store, f"{self.name}/{namespace}") or now - self._history, len(self._faults)
        pipelines = pending.found[namespace] = list(self._api.pipelines(namespace))
        latest, going = self._api.latest_runs(namespace, pipelines), self._open_runs(namespace)
        for pipeline in pipelines:
            since, known = self._read.get(pipeline, (mark, None))
            newest = latest.get(pipeline.name)
            activity = _describe_activity(pipeline, newest)
            # Most pipelines have not run since the last poll, and cost no call of their own.
            listed_since = None if activity and activity == known else since
            runs = self._attempt(self._fetch_runs, pipeline, listed_since, now, newest or [], going[pipeline.name])
            if runs is not None:
                pending.read[pipeline] = now, activity
                pending.lines += self._lines(pipeline, runs)
        if len(self._faults) == faults:
            pending.complete.append(namespace)

    def _store_pending(self, pending: _Pending, namespaces: list[str], now: datetime) -> None:
        if pending.lines:
            with open_load(self._store, Options(feeds=[cdap.FEED])) as load:
                load.messages(self.name, dict.fromkeys(pending.lines))
        self._read |= pending.read
        with self._store.transaction() as transaction:
            for namespace in pending.complete:
                note_polled(transaction, f"{self.name}/{namespace}", now)
            self._note_pipelines(transaction, pending.found, namespaces)

    def _note_pipelines(
        self, transaction: Transaction, found: dict[str, list[CdapPipeline]], namespaces: list[str]
    ) -> None:
        """Stores the pipelines found, even if they never ran. A namespace that failed keeps its list."""
        project, instance = self._settings.project or UNKNOWN, self._settings.instance
        partition = hashlib.sha256(instance.encode()).hexdigest()[:16]
        old = db.rows("FROM $old", old=scan(DISCOVERED, transaction.partition_paths(DISCOVERED, partition)))
        new = {row for row in old if row[2] in namespaces and row[2] not in found}
        new |= {(project, instance, one.namespace, one.name) for pipelines in found.values() for one in pipelines}
        if new != set(old):
            rows = pa.table({name: pa.array([row[at] for row in new], pa.string()) for at, name in enumerate(LABELS)})
            transaction.replace(DISCOVERED, partition, "FROM found ORDER BY ALL", found=rows)

    def _fetch_runs(
        self, pipeline: CdapPipeline, since: datetime | None, now: datetime, newest: list[Record], going: set[str]
    ) -> list[Record]:
        """Returns the runs that started since a time, if one is given, and the present state of the open ones."""
        runs = []
        if since:
            runs = self._api.runs(pipeline, *(int(t.timestamp()) for t in (min(since, now) - _OVERLAP, now + _OVERLAP)))
            # The latest run may have started before the history, as a streaming one does.
            runs += newest or ([] if runs else self._api.last_run(pipeline))
        # The list is chosen by start time, so the end of a long run is not in it.
        for run_id in going - {run["runid"] for run in runs} - self._purged:
            try:
                runs.append(self._api.run(pipeline, run_id))
            except CallError as error:
                if error.status not in (400, 404):
                    raise
                self._purged.add(run_id)
        return runs

    def _attempt(self, action: Callable[..., T], *arguments: object) -> T | None:
        """Calls `action`. If one namespace or pipeline fails, it notes the error and returns None."""
        try:
            return action(*arguments)
        except CallError as error:
            outages = sum(fault.status not in _REFUSALS for fault in self._faults)
            if error.status not in _REFUSALS and (error.status in (None, 401) or outages >= _MAX_SERVER_FAULTS):
                raise  # the whole instance is in trouble, and thousands of calls would not help it
            self._faults.append(error)
            return None

    def _lines(self, pipeline: CdapPipeline, runs: list[Record]) -> Iterator[bytes]:
        labels = {
            **self._settings.model_dump(include={"project", "instance", "region"}),
            "namespace": pipeline.namespace,
            "pipeline": pipeline.name,
            "streaming": pipeline.streaming,
        }
        return (orjson.dumps({name: run.get(name) for name in cdap.FIELDS_TO_KEEP} | labels) + b"\n" for run in runs)

    def _open_runs(self, namespace: str) -> dict[str, set[str]]:
        """Returns the open runs' ids by pipeline, also those from logs, whose last line may never come."""
        runs = scan(RUNS, self._store.snapshot().partition_paths(RUNS, OPEN))
        sql = f"""
            SELECT pipeline, list(run_id) FROM $runs
            WHERE (instance = $instance OR instance IN {UNPLACED}) AND namespace = $namespace GROUP BY ALL"""
        rows = db.rows(sql, runs=runs, instance=self._settings.instance, namespace=namespace)
        return defaultdict(set, {pipeline: set(ids) for pipeline, ids in rows})
