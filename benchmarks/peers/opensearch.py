"""OpenSearch: one node on loopback."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import httpx
import orjson
import pyarrow.parquet as pq

from benchmarks.peers.system import Loaded, Sums, checked, server, split_by_resolution
from benchmarks.peers.workload import LABELS, MEASURES
from data.core.clock import Window, iso
from tests.support.programs import free_port

INSTALL = """OpenSearch was not found. With Java 21 to be had from conda-forge:
    micromamba create -p DIR -c conda-forge opensearch
Otherwise install Java 17, and give `micromamba create -p DIR` the URL that this prints:
    micromamba search -c conda-forge opensearch=2.19.1
Then add `--opensearch DIR/bin/opensearch`, or leave it out with `--without opensearch`."""

_CORES = os.cpu_count() or 1
_BULK_BYTES = 5_000_000
_ACTION = b'{"index":{}}\n'  # ids of its own choosing are its fastest, though a repeated message then counts twice
_KEYWORD, _SUMMED = {"type": "keyword"}, {"type": "long", "index": False}
_ROLLUP = {
    "time": {"type": "date"},
    **dict.fromkeys(("resolution", *LABELS), _KEYWORD),
    # One aggregation on this is faster than one on `dst` inside one on `src`.
    "link": {"type": "keyword", "eager_global_ordinals": True},
    **dict.fromkeys(MEASURES, _SUMMED),
}
_MESSAGE = {
    **dict.fromkeys(("tr_timestamp_start", "tr_timestamp_complete"), {"type": "date", "format": "epoch_millis"}),  # noqa: RUF024
    **dict.fromkeys(("endpnt", "vo", "activity", "src_hostname", "dst_hostname", "t_final_transfer_state"), _KEYWORD),
    "file_size": _SUMMED,
}


class OpenSearch:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def version(self) -> str:
        return self._call("GET", "/")["version"]["number"]

    def fill(self, rollup: str, rows: Path) -> None:
        self._create(rollup, _ROLLUP, {"sort.field": "time"})
        batches = (batch.to_pylist() for batch in pq.ParquetFile(rows).iter_batches(20_000))
        documents = ([row | {"link": f"{row['src']}|{row['dst']}"} for row in batch] for batch in batches)
        self._index(rollup, (b"\n".join(map(orjson.dumps, batch)) for batch in documents))
        self._merge(rollup)

    def matrix(self, rollup: str, window: Window) -> bytes:
        parts = [
            [
                {"term": {"resolution": resolution.name}},
                {"range": {"time": {"gte": iso(span.start), "lt": iso(span.end)}}},
            ]
            for resolution, span in split_by_resolution(rollup, window)
        ]
        sums = {name: {"sum": {"field": name}} for name in MEASURES}
        question = {
            "size": 0,
            "track_total_hits": False,
            "query": {"bool": {"filter": {"bool": {"should": [{"bool": {"filter": part}} for part in parts]}}}},
            "aggs": {"links": {"terms": {"field": "link", "size": 60_000}, "aggs": sums}},
        }
        return checked(self._http.post(f"/{rollup}/_search?request_cache=false", json=question)).content

    def sums(self, reply: bytes) -> Sums:
        buckets = orjson.loads(reply)["aggregations"]["links"]["buckets"]
        return {tuple(row["key"].split("|")): tuple(row[name]["value"] for name in MEASURES) for row in buckets}

    def load(self, files: Sequence[Path], smallest: bool = False) -> Loaded:
        """Loads the messages, and waits until they are on disk and can be searched.

        It keeps them whole, and makes no rollup.
        """
        settings = {"codec": "best_compression"} if smallest else {"number_of_shards": _CORES}
        self._create("messages", _MESSAGE, settings | {"translog.durability": "async"})
        began = time.perf_counter()
        self._index("messages", _chunks(files))
        seconds = time.perf_counter() - began
        if smallest:
            self._merge("messages")
        # Not the size of its folder, which may hold a merge in progress.
        shards = self._call("GET", "/messages/_segments")["indices"]["messages"]["shards"].values()
        disk = sum(part["size_in_bytes"] for [shard] in shards for part in shard["segments"].values() if part["search"])
        loaded = Loaded(seconds, disk, self._by_vo())
        self._call("DELETE", "/messages")
        return loaded

    def _by_vo(self) -> Sums:
        succeeded, failed = ({"filter": {"term": {"t_final_transfer_state": state}}} for state in ("Ok", "Error"))
        states = {"ok": succeeded | {"aggs": {"bytes": {"sum": {"field": "file_size"}}}}, "error": failed}
        question = {"size": 0, "aggs": {"vos": {"terms": {"field": "vo"}, "aggs": states}}}
        return {
            (row["key"],): (row["ok"]["doc_count"], row["error"]["doc_count"], row["ok"]["bytes"]["value"])
            for row in self._call("POST", "/messages/_search", question)["aggregations"]["vos"]["buckets"]
        }

    def _create(self, index: str, fields: dict[str, Any], settings: dict[str, Any]) -> None:
        self._call("DELETE", f"/{index}?ignore_unavailable=true")
        settings = {"number_of_replicas": 0, "refresh_interval": -1, "translog.flush_threshold_size": "2gb"} | settings
        mappings = {"dynamic": False, "properties": fields}
        self._call("PUT", f"/{index}", {"settings": {"index": settings}, "mappings": mappings})

    def _index(self, index: str, chunks: Iterable[bytes]) -> None:
        """Indexes documents, with enough requests at once to keep every core busy."""
        remaining, taking = iter(chunks), Lock()

        def take() -> bytes | None:
            with taking:
                return next(remaining, None)

        def send() -> None:
            while chunk := take():
                body = _ACTION + chunk.rstrip().replace(b"\n", b"\n" + _ACTION) + b"\n"
                path, headers = f"/{index}/_bulk?filter_path=items.*.error", {"Content-Type": "application/x-ndjson"}
                if errors := checked(self._http.post(path, content=body, headers=headers)).json():
                    raise SystemExit(f"OpenSearch refused a document: {errors['items'][0]}")

        with ThreadPoolExecutor(2 * _CORES) as pool:
            for sender in [pool.submit(send) for _ in range(2 * _CORES)]:
                sender.result()
        self._settle(index)

    def _merge(self, index: str) -> None:
        self._call("POST", f"/{index}/_forcemerge?max_num_segments=1")
        self._settle(index)

    def _settle(self, index: str) -> None:
        for step in ("_refresh", "_flush"):
            self._call("POST", f"/{index}/{step}")

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        return checked(self._http.request(method, path, json=body)).json()


def _chunks(files: Sequence[Path]) -> Iterator[bytes]:
    for path in files:
        with path.open("rb") as file:
            while chunk := file.read(_BULK_BYTES) + file.readline():
                yield chunk


@contextmanager
def running(program: Path, folder: Path, heap: str) -> Iterator[OpenSearch]:
    home, port = program.resolve().parent.parent, free_port()
    (home / "plugins").mkdir(exist_ok=True)  # conda-forge's package lacks it
    shutil.copytree(home / "config", folder / "config", dirs_exist_ok=True)
    settings = {
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": free_port(),
        "discovery.type": "single-node",
        "path.data": str(folder / "data"),
        "path.logs": str(folder / "logs"),
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    (folder / "config/opensearch.yml").write_bytes(orjson.dumps(settings))  # JSON is YAML
    # Its own options put the collector's log and any crash dump where it is installed.
    options = (home / "config/jvm.options").read_text().replace("=logs/", f"={folder}/").replace("=data", f"={folder}")
    (folder / "config/jvm.options").write_text(options.replace(":logs/", f":{folder}/"))
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    for path in (folder, *folder.rglob("*")) if user else ():
        shutil.chown(path, user)
    environment = {
        **os.environ,
        "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",  # for the Java that came with it
        "OPENSEARCH_PATH_CONF": str(folder / "config"),
        "OPENSEARCH_JAVA_OPTS": f"-Xms{heap} -Xmx{heap}",
    }
    environment.setdefault("OPENSEARCH_JAVA_HOME", _java_home(environment["PATH"]))
    ready = "/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards=true"
    command = [home / "bin/opensearch"]
    with server(command, folder / "output.log", port, ready, env=environment, user=user, cwd=folder) as http:
        yield OpenSearch(http)


def _java_home(search: str) -> str:
    java = shutil.which("java", path=search)
    if not java:
        raise SystemExit("OpenSearch needs Java: `apt install default-jre-headless`.")
    return str(Path(java).resolve().parent.parent)
