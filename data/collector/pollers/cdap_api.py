"""The calls of CDAP's REST API that the poller makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx

from .remote import Caller, CallError

Record = dict[str, Any]
PAGE_SIZE = 500  # of applications and of runs
_BATCH = 100
_STREAMING = {"cdap-data-pipeline": False, "cdap-data-streams": True}


@dataclass(frozen=True)
class Pipeline:
    namespace: str
    name: str
    streaming: bool

    @property
    def program(self) -> tuple[str, str, str]:
        """Its type as a path and as a word, and its name."""
        if self.streaming:
            return "spark", "Spark", "DataStreamsSparkStreaming"
        return "workflows", "Workflow", "DataPipelineWorkflow"

    @property
    def runs(self) -> tuple[str, ...]:
        return self.namespace, "apps", self.name, self.program[0], self.program[2], "runs"


@dataclass(frozen=True)
class Api:
    client: httpx.Client
    caller: Caller

    def namespaces(self) -> list[str]:
        return [namespace["name"] for namespace in self._call(())]

    def pipelines(self, namespace: str) -> Iterator[Pipeline]:
        paging: dict[str, Any] = {"pageSize": PAGE_SIZE}
        while True:
            reply = self._call((namespace, "apps"), **paging)
            page = {"applications": reply} if isinstance(reply, list) else reply  # older servers do not page
            for app in page["applications"]:
                if app["artifact"]["name"] in _STREAMING:
                    yield Pipeline(namespace, app["name"], _STREAMING[app["artifact"]["name"]])
            if not page.get("nextPageToken"):
                return
            paging["pageToken"] = page["nextPageToken"]

    def latest_runs(self, namespace: str, pipelines: Sequence[Pipeline]) -> dict[str, list[Record]]:
        """One run or none, by pipeline. A pipeline whose item failed, within a reply of 200, is left out."""
        programs = [
            {"appId": one.name, "programType": one.program[1], "programId": one.program[2]} for one in pipelines
        ]
        return {
            item["appId"]: item.get("runs") or []
            for first in range(0, len(programs), _BATCH)
            for item in self._call((namespace, "runs"), programs[first : first + _BATCH])
            if item["statusCode"] == 200
        }

    def runs(self, pipeline: Pipeline, start: int, end: int, limit: int = 0) -> list[Record]:
        """Those that started between two epoch seconds. Nothing but its length shows that a list was cut."""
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

    def run(self, pipeline: Pipeline, run_id: str) -> Record:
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
