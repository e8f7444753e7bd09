"""Stand-ins for Cloud Logging and CDAP, written to their documented behaviour."""

import json
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import ClassVar

import grpc
from flask import Flask, abort, jsonify, request
from google.cloud.logging_v2.types import ListLogEntriesRequest, ListLogEntriesResponse

from tests.support.pipeline_entries import run_id


class Service:
    """Takes one token at a time, and answers with the statuses in `trouble` first."""

    def __init__(self, folder):
        self.calls, self.trouble, self.forbidden = [], [], set()
        self._token_file = folder / "token"
        self.token_command = [sys.executable, "-S", "-c", f"print(open({str(self._token_file)!r}).read())"]
        self.expire_token()

    def expire_token(self):
        self.token = f"token-{time.monotonic_ns()}"
        self._token_file.write_text(self.token)

    def refusal(self, path, authorization):
        self.calls.append((time.monotonic(), path))
        if self.token and authorization != f"Bearer {self.token}":
            return {"error": {"message": "expired"}}, 401
        if self.trouble:
            return {"error": {"message": "hunter2"}}, *self.trouble.pop(0)
        return ({}, 403) if self.forbidden & set(path.split("/")) else None


class CloudLogging(Service):
    """Speaks gRPC, as Google's client does."""

    CODES: ClassVar = {
        400: grpc.StatusCode.INVALID_ARGUMENT,
        401: grpc.StatusCode.UNAUTHENTICATED,
        429: grpc.StatusCode.RESOURCE_EXHAUSTED,
        500: grpc.StatusCode.INTERNAL,
        503: grpc.StatusCode.UNAVAILABLE,
    }

    def __init__(self, folder):
        super().__init__(folder)
        self.entries, self.sent = [], []
        method = grpc.unary_unary_rpc_method_handler(
            self._reply, ListLogEntriesRequest.deserialize, ListLogEntriesResponse.serialize
        )
        service = grpc.method_handlers_generic_handler("google.logging.v2.LoggingServiceV2", {"ListLogEntries": method})
        self.server = grpc.server(ThreadPoolExecutor(1), [service])
        self.url = f"http://127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def receive(self, entries, when=None):
        self.entries += [one | {"receiveTimestamp": when.isoformat() if when else one["timestamp"]} for one in entries]

    def _reply(self, request, context):
        if refusal := self.refusal("", dict(context.invocation_metadata()).get("authorization")):
            context.abort(self.CODES[refusal[1]], "hunter2")
        return ListLogEntriesResponse.from_json(json.dumps(self._list(request)))

    def _list(self, request):
        assert request.resource_names == ["projects/acme"]
        found = [entry for entry in self.entries if _passes(entry, request.filter)]
        if found and not request.page_token:
            return {"nextPageToken": f"0 {hash(request.filter)}"}  # a slow search begins with an empty page
        first, query = map(int, (request.page_token or f"0 {hash(request.filter)}").split())
        assert query == hash(request.filter)
        last = first + min(request.page_size or 50, 4)
        self.sent += found[first:last]
        return {"entries": found[first:last]} | ({"nextPageToken": f"{last} {query}"} if last < len(found) else {})


def _passes(entry, query):
    times = all(
        (datetime.fromisoformat(entry[field]) < datetime.fromisoformat(limit)) == (test == "<")
        for field, test, limit in re.findall(r'(\w+amp)(>=|<)"(.*?)"', query)
    )
    text = entry.get("textPayload") or entry["jsonPayload"]["message"]
    return times and re.search(re.search(r'textPayload=~"(.*?)"', query)[1], text)


class Cdap(Service):
    PROGRAMS: ClassVar = {
        "cdap-data-pipeline": "workflows/DataPipelineWorkflow",
        "cdap-data-streams": "spark/DataStreamsSparkStreaming",
    }

    def __init__(self, folder):
        super().__init__(folder)
        self.app, self.apps, self.runs, self.versions = Flask(__name__), {}, {}, Counter()
        self.app.before_request(lambda: self.refusal(request.path, request.headers.get("Authorization")))
        route = "/api/v3/namespaces"
        self.app.get(route)(lambda: jsonify([{"name": name} for name in sorted({key[0] for key in self.apps})]))
        self.app.get(f"{route}/<namespace>/apps")(self._apps)
        self.app.post(f"{route}/<namespace>/runs")(self._latest)
        self.app.get(f"{route}/<namespace>/apps/<app>/<kind>/<program>/runs")(self._list)
        self.app.get(f"{route}/<namespace>/apps/<app>/<kind>/<program>/runs/<run>")(self._one)

    def deploy(self, namespace, name, artifact="cdap-data-pipeline"):
        self.apps[namespace, name] = artifact
        self.runs.setdefault((namespace, name), [])
        self.versions[namespace, name] += 1

    def start(self, namespace, name, time, status="COMPLETED", **changes):
        runs, second = self.runs[namespace, name], int(time.timestamp())
        record = {"runid": run_id(time, len(runs)), "starting": second, "status": status}
        record["version"] = self.versions[namespace, name]
        record |= {"start": second + 100} if status not in ("PENDING", "REJECTED") else {}
        record |= {"end": second + 160} if status not in ("PENDING", "RUNNING") else {}
        runs.append(record | {"properties": {"runtimeArgs": '{"db.password":"hunter2"}'}} | changes)
        return runs[-1]

    def _apps(self, namespace):
        apps = [
            {"name": key[1], "version": f"v{self.versions[key]}", "artifact": {"name": kind}}
            for key, kind in self.apps.items()
            if key[0] == namespace
        ]
        first = int(request.args.get("pageToken", 0))
        last = first + min(int(request.args["pageSize"]), 2)
        return {"applications": apps[first:last]} | ({"nextPageToken": str(last)} if last < len(apps) else {})

    def _ordered(self, namespace, app):
        return sorted(self.runs[namespace, app], key=lambda run: ("end" in run, -run["starting"]))

    def _latest(self, namespace):
        def of_latest_version(app):
            return [run for run in self._ordered(namespace, app) if run["version"] == self.versions[namespace, app]]

        return [
            item | {"statusCode": 403}
            if item["appId"] in self.forbidden
            else item | {"statusCode": 200, "runs": of_latest_version(item["appId"])[:1]}
            for item in request.json
        ]

    def _list(self, namespace, app, kind, program):
        if self.PROGRAMS.get(self.apps[namespace, app]) != f"{kind}/{program}":
            abort(404)
        start, end = int(request.args.get("start", 0)), int(request.args.get("end", 2**40))
        runs = [run for run in self._ordered(namespace, app) if start <= run["starting"] < end]
        return runs[: int(request.args.get("limit", 100))]

    def _one(self, namespace, app, kind, program, run):
        return next((one for one in self.runs[namespace, app] if one["runid"] == run), None) or abort(404)
