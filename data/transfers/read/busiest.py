"""The busiest servers, client domains and files of XRootD and EOS, from raw records."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

import pyarrow as pa
from pydantic import BaseModel, Field

from ...core.clock import Window
from ...query.query import ListQuery
from ...query.result import Result
from ...query.session import Session
from ...store import db
from ...store.reader import Reader
from .. import overlaps
from ..endpoints import JOIN_ONE, PLACES, places
from ..schema import COUNTS, RAW, share_sql
from .filter import Names, TransferFilter

TECHNOLOGIES = ("xrootd", "eos")
_MEASURES = ("closes", "failed", "bytes_read", "bytes_written", "bytes")


def _of_server(source: str, destination: str) -> str:
    """SQL for whichever of the two describes the server: a read leaves it, and all else reaches it."""
    return f"if(activity = 'read', {source}, {destination})"


# By the site's own name, or by the one that is shown.
_SERVER_AT_SITE = _of_server(
    *(f"{end}.key IN $site OR lower({end}.site) IN $site" for end in ("source", "destination"))
)


class Load(BaseModel):
    closes: int = Field(description="Files closed in the window, with any outcome.")
    failed: int = Field(description="Only recent versions of EOS report failures.")
    bytes_read: int
    bytes_written: int
    bytes: int = Field(description="Both ways, spread over each record's duration. The rows are in this order.")


class Busiest(TransferFilter, ListQuery):
    KEYS: ClassVar[dict[str, str]]  # the SQL of each column that names a row
    # Each store of a federation sends this many rows, so a sum is exact unless a store ranks it lower than that.
    SHARED_ROWS: ClassVar[int] = 100_000

    site: Annotated[Names, Field(description="The site of the server.")] = ()

    def execute(self, session: Session) -> Result:
        """Third-party copies always count here, since FTS's records of them do not."""
        window = self.window(session)
        runs = [run for run in overlaps.left_out(session, window, self.filters()) if run.instance]
        result = session.read(self.model_copy(update={"without_tpc": tuple(map(str, runs))}), window)
        return self.finish(overlaps.noted(result, runs))

    def read(self, reader: Reader, window: Window) -> Result:
        paths = reader.snapshot.paths(RAW, window)
        if not paths:
            fields = [*((name, pa.string()) for name in self.KEYS), *((name, pa.int64()) for name in _MEASURES)]
            return Result(window, pa.schema(fields).empty_table())
        values: dict[str, Any] = {"paths": paths, "start": window.start, "end": window.end}
        records = f"""
            WITH raw AS (
                SELECT * REPLACE (coalesce(start, "end") AS start), coalesce(src_url, dst_url) AS url
                FROM {db.parquet("paths")}
                WHERE technology IN {TECHNOLOGIES} AND "end" >= $start AND coalesce(start, "end") < $end
            )
            SELECT {", ".join(f"{sql} AS {name}" for name, sql in self.KEYS.items())},
                if("end" < $end, {" + ".join(COUNTS)}, 0) AS closes,
                if("end" < $end, failed, 0) AS failed,
                if(activity = 'read', share, 0) AS bytes_read,
                if(activity = 'read', 0, share) AS bytes_written,
                share AS bytes
            FROM (SELECT *, {share_sql("$start", "$end")} AS share FROM raw) {JOIN_ONE.format(places="places")}
            WHERE {self.where(values, '"end"')} AND {_SERVER_AT_SITE if self.site else "true"}"""
        sites = places(reader.snapshot, RAW, names=self.names)
        return Result(window, reader.table(self._ranked(records), places=sites, **values))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(self._ranked("FROM partials"), partials=partials.rows))

    def _ranked(self, records: str) -> str:
        keys = ", ".join(self.KEYS)
        return f"""
            SELECT {keys}, {", ".join(f"sum({name})::BIGINT AS {name}" for name in _MEASURES)}
            FROM ({records}) GROUP BY {keys} HAVING {next(iter(self.KEYS))} IS NOT NULL
            ORDER BY sum(bytes) DESC, {keys} LIMIT {max(self.needed, self.SHARED_ROWS)}"""


class Server(Load):
    server: str
    technology: str


class BusiestServers(Busiest):
    """XRootD servers and EOS disk servers, by volume. Days whose raw records were pruned are left out."""

    resource = "busiest_servers"
    Row = Server
    KEYS: ClassVar = {"server": _of_server("src_host", "dst_host"), "technology": "technology"}


class Client(Load):
    client: str = Field(description="A domain or a network.")
    client_site: str


class BusiestClients(Busiest):
    """The domains and networks that use XRootD and EOS servers, by volume."""

    resource = "busiest_clients"
    Row = Client
    KEYS: ClassVar = {
        "client": _of_server("dst_endpoint", "src_endpoint"),
        "client_site": _of_server(PLACES["dst"], PLACES["src"]),
    }


class File(Load):
    file: str = Field(description="Its path, without account names.")


class BusiestFiles(Busiest):
    """The files on XRootD and EOS servers, by volume."""

    resource = "busiest_files"
    Row = File
    is_private: ClassVar[bool] = True
    SHARED_ROWS: ClassVar[int] = 1000
    KEYS: ClassVar = {"file": "substr(url, strpos(substr(url, 8), '/') + 8)"}  # after root://server/
