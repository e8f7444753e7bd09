"""ClickHouse, as chdb. It runs in this process, so unlike the others it pays nothing for HTTP."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson
import pyarrow.parquet as pq

from benchmarks.peers.system import Loaded, Sums, split_by_resolution
from benchmarks.peers.workload import MEASURES
from data.core.clock import Window

INSTALL = """ClickHouse was not found:
    pip install -r benchmarks/requirements.txt
Or leave it out with `--without clickhouse`."""

_LABEL = "LowCardinality(String)"
_TYPES = {"time": "DateTime('UTC')", "succeeded": "UInt32", "failed": "UInt32", "bytes": "UInt64"}
# The fields that Gridboard keeps.
_MESSAGE = {
    **dict.fromkeys(("tr_timestamp_start", "tr_timestamp_complete", "file_size", "file_id"), "UInt64"),
    **dict.fromkeys(("endpnt", "vo", "activity", "src_hostname", "dst_hostname"), _LABEL),
    **dict.fromkeys(("t_final_transfer_state", "tr_error_scope"), _LABEL),
    **dict.fromkeys(("job_id", "src_url", "dst_url", "t__error_message"), "String"),
}


class ClickHouse:
    def __init__(self, session: Any) -> None:
        self._session = session

    def version(self) -> str:
        return self._rows("SELECT version()")[0][0]

    def fill(self, rollup: str, rows: Path) -> None:
        names = pq.read_schema(rows).names
        self._create(
            rollup, ", ".join(f"{name} {_TYPES.get(name, _LABEL)}" for name in names), "resolution, time, src, dst"
        )
        self._run(f"INSERT INTO {rollup} SELECT * FROM file({{path:String}}, Parquet)", path=str(rows))
        self._run(f"OPTIMIZE TABLE {rollup} FINAL")

    def matrix(self, rollup: str, window: Window) -> bytes:
        within = " OR ".join(
            f"resolution = '{resolution.name}' "
            f"AND time >= {span.start.timestamp():.0f} AND time < {span.end.timestamp():.0f}"
            for resolution, span in split_by_resolution(rollup, window)
        )
        sums = ", ".join(f"sum({name})" for name in MEASURES)
        return self._run(f"SELECT src, dst, {sums} FROM {rollup} WHERE {within} GROUP BY src, dst")

    def sums(self, reply: bytes) -> Sums:
        return {(src, dst): tuple(map(int, sums)) for src, dst, *sums in orjson.loads(reply)["data"]}

    def load(self, files: Sequence[Path]) -> Loaded:
        """Loads the messages. It makes no rollup, and a repeated message would count twice."""
        columns = ", ".join(f"{name} {kind} CODEC(ZSTD(1))" for name, kind in _MESSAGE.items())
        self._create("messages", columns, "tr_timestamp_complete")
        pattern = f"{files[0].parent}/{{{','.join(path.name for path in files)}}}"
        began = time.perf_counter()
        self._run("INSERT INTO messages SELECT * FROM file({pattern:String}, JSONEachRow)", pattern=pattern)
        seconds = time.perf_counter() - began
        [[disk]] = self._rows("SELECT sum(bytes_on_disk) FROM system.parts WHERE table = 'messages' AND active")
        rows = self._rows("""
            WITH t_final_transfer_state AS state
            SELECT vo, countIf(state = 'Ok'), countIf(state = 'Error'), sumIf(file_size, state = 'Ok')
            FROM messages GROUP BY vo""")
        self._run("DROP TABLE messages SYNC")
        return Loaded(seconds, int(disk), {(vo,): tuple(map(int, sums)) for vo, *sums in rows})

    def _create(self, table: str, columns: str, order: str) -> None:
        self._run(f"DROP TABLE IF EXISTS {table} SYNC")
        self._run(f"CREATE TABLE {table} ({columns}) ENGINE = MergeTree ORDER BY ({order})")

    def _rows(self, sql: str) -> list[list[Any]]:
        return orjson.loads(self._run(sql))["data"]

    def _run(self, sql: str, **values: str) -> bytes:
        return self._session.query(sql, "JSONCompact", params=values).bytes()


@contextmanager
def running(folder: Path) -> Iterator[ClickHouse]:
    from chdb.session import Session

    with closing(Session(str(folder))) as session:
        session.query("CREATE DATABASE IF NOT EXISTS peers")
        session.query("USE peers")
        yield ClickHouse(session)
