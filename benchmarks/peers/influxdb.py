"""InfluxDB 1 on loopback. It reads no JSON, so it is given only rollups."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path
from typing import Any

import httpx
import orjson
import pyarrow.parquet as pq

from benchmarks.peers.system import Sums, checked, server, split_by_resolution
from benchmarks.peers.workload import LABELS, MEASURES
from data.core.clock import Window, iso
from tests.support.programs import free_port

INSTALL = """InfluxDB 1 was not found. On Debian, `apt install influxdb`; or, with no service installed:
    apt-get download influxdb && dpkg -x influxdb_*.deb DIR
Then add `--influxdb DIR/usr/bin/influxd`, or leave it out with `--without influxdb`."""

_SETTINGS = """
reporting-disabled = true
reporting-enabled = false  # Debian's name for it
bind-address = "127.0.0.1:{backup_port}"
[meta]
dir = "meta"
[data]
dir = "data"
wal-dir = "wal"
query-log-enabled = false
max-series-per-database = 0
cache-snapshot-write-cold-duration = "5s"
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
log-enabled = false
"""
_ESCAPES = str.maketrans({sign: f"\\{sign}" for sign in " ,="})


class InfluxDB:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def version(self) -> str:
        return self._http.get("/ping").headers["X-Influxdb-Version"]

    def fill(self, rollup: str, rows: Path) -> None:
        self._query(rollup, f"DROP DATABASE {rollup}; CREATE DATABASE {rollup} WITH SHARD DURATION 52w")
        for batch in pq.ParquetFile(rows).iter_batches(10_000):
            lines = "\n".join(map(_line, batch.to_pylist()))
            checked(self._http.post("/write", params={"db": rollup, "precision": "s"}, content=lines))

    def matrix(self, rollup: str, window: Window) -> bytes:
        [(resolution, span)] = split_by_resolution(rollup, window)  # InfluxQL has no OR of times
        return self._query(
            rollup,
            f"""SELECT {", ".join(f"sum({name})" for name in MEASURES)} FROM "{resolution.name}"
                WHERE time >= '{iso(span.start)}' AND time < '{iso(span.end)}' GROUP BY src, dst""",
        )

    def sums(self, reply: bytes) -> Sums:
        [result] = orjson.loads(reply)["results"]
        return {(row["tags"]["src"], row["tags"]["dst"]): tuple(row["values"][0][1:]) for row in result["series"]}

    def _query(self, database: str, text: str) -> bytes:
        return checked(self._http.post("/query", data={"db": database, "q": text, "epoch": "s"})).content


def _line(row: dict[str, Any]) -> str:
    tags = ",".join(f"{name}={row[name].translate(_ESCAPES)}" for name in sorted(LABELS))
    fields = ",".join(f"{name}={row[name]}i" for name in MEASURES)
    return f"{row['resolution']},{tags} {fields} {row['time'].replace(tzinfo=UTC).timestamp():.0f}"


@contextmanager
def running(program: Path, folder: Path) -> Iterator[InfluxDB]:
    port = free_port()
    (folder / "influxdb.conf").write_text(_SETTINGS.format(port=port, backup_port=free_port()))
    with server([program, "-config", "influxdb.conf"], folder / "output.log", port, "/ping", cwd=folder) as http:
        yield InfluxDB(http)
