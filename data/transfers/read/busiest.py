"""The busiest servers, client domains and files of XRootD and EOS, from raw records."""

from dataclasses import replace
from typing import Annotated, ClassVar

import pyarrow as pa
from pydantic import BaseModel, Field

from ...core.clock import Window
from ...core.sql import Sql
from ...query.query import ListQuery
from ...query.result import Result
from ...rollup.fields import scan
from ...rollup.filters import parse_conditions
from ...store import db
from ...store.reader import Reader
from ..endpoints import site_columns
from ..schema import COUNTS, RAW, RECORD, prorated_sql
from .filter import Names, TransferFilter

TECHNOLOGIES = ("xrootd", "eos")
_MEASURES = ("closes", "failed", "bytes_read", "bytes_written", "bytes")


def _of_server(source: str, destination: str) -> str:
    """Returns SQL for whichever of the two describes the server: a read leaves it, and all else reaches it."""
    return f"if(activity = 'read', {source}, {destination})"


class Usage(BaseModel):
    closes: int = Field(description="Files closed in the window, with any outcome.")
    failed: int = Field(description="Only recent versions of EOS report failures.")
    bytes_read: int
    bytes_written: int
    bytes: int = Field(description="Both ways, spread over each record's duration. The rows are in this order.")


class Busiest(TransferFilter, ListQuery):
    KEYS: ClassVar[dict[str, str]]  # the SQL of each column that names a row
    # Each store of a federation sends this many rows, so a sum is exact unless a store ranks it lower than that.
    MEMBER_ROWS: ClassVar[int] = 100_000

    site: Annotated[Names, Field(description="The site of the server.")] = ()

    def read(self, reader: Reader, window: Window) -> Result:
        paths = reader.snapshot.paths(RAW, window)
        if not paths:
            fields = [*((name, pa.string()) for name in self.KEYS), *((name, pa.int64()) for name in _MEASURES)]
            return Result(window, pa.schema(fields).empty_table())
        records = f"""
            WITH own AS (
                SELECT * REPLACE (coalesce(start, "end") AS start), coalesce(src_url, dst_url) AS url
                FROM ($records)
                WHERE technology IN {TECHNOLOGIES} AND "end" >= $start AND coalesce(start, "end") < $end AND $selected
            )
            SELECT {", ".join(f"{sql} AS {name}" for name, sql in self.KEYS.items())},
                if("end" < $end, {" + ".join(COUNTS)}, 0) AS closes,
                if("end" < $end, failed, 0) AS failed,
                if(activity = 'read', prorated, 0) AS bytes_read,
                if(activity = 'read', 0, prorated) AS bytes_written,
                prorated AS bytes
            FROM (SELECT *, {prorated_sql("$start", "$end")} AS prorated FROM own)"""
        snapshot = reader.snapshot
        rows = site_columns(snapshot, RAW, self.names).join(snapshot, scan(RECORD, paths))
        sql = Sql(
            self._rank(records), records=rows, selected=self._condition(reader), start=window.start, end=window.end
        )
        return Result(window, reader.table(sql))

    def _condition(self, reader: Reader) -> Sql:
        """Returns the condition on records.

        A copy loads a server even if FTS counts it. Only a close that EOS's own log has too is left out.
        """

        def where(**changes: tuple[str, ...]) -> Sql:
            transfer_filter = self.convert_to(TransferFilter, **changes)
            return transfer_filter.row_filter(reader.snapshot, every_witness=True).sql('"end"')

        conditions: list[str | Sql] = [where(site=())]
        if self.site:
            conditions.append(Sql(_of_server("$src", "$dst"), src=where(src=self.site), dst=where(dst=self.site)))
        if all(condition.accepts("eos") for condition in parse_conditions(["technology"], self.technology)):
            conditions.append("NOT (technology = 'xrootd' AND contains(superseded_by, 'eos'))")
        return Sql.join("AND", conditions)

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(self._rank("FROM partials"), partials=partials.rows))

    def _rank(self, records: str) -> str:
        keys = ", ".join(self.KEYS)
        return f"""
            SELECT {keys}, {", ".join(f"sum({name})::BIGINT AS {name}" for name in _MEASURES)}
            FROM ({records}) GROUP BY {keys} HAVING {next(iter(self.KEYS))} IS NOT NULL
            ORDER BY sum(bytes) DESC, {keys} LIMIT {max(self.needed, self.MEMBER_ROWS)}"""


class Server(Usage):
    server: str
    technology: str


class BusiestServers(Busiest):
    """XRootD servers and EOS disk servers, by volume. Days whose raw records were pruned are left out."""

    resource = "busiest_servers"
    Row = Server
    PUBLIC = ("server",)
    KEYS: ClassVar = {"server": _of_server("src_host", "dst_host"), "technology": "technology"}


class Client(Usage):
    client: str = Field(description="A domain or a network.")
    client_site: str


class BusiestClients(Busiest):
    """The domains and networks that use XRootD and EOS servers, by volume."""

    resource = "busiest_clients"
    Row = Client
    PUBLIC = ("client", "client_site")
    KEYS: ClassVar = {
        "client": _of_server("dst_endpoint", "src_endpoint"),
        "client_site": _of_server("dst", "src"),
    }


class FileUsage(Usage):
    file: str = Field(description="Its path, without account names.")


class BusiestFiles(Busiest):
    """The files on XRootD and EOS servers, by volume."""

    resource = "busiest_files"
    Row = FileUsage
    is_private: ClassVar[bool] = True
    MEMBER_ROWS: ClassVar[int] = 1000
    KEYS: ClassVar = {"file": "substr(url, strpos(substr(url, 8), '/') + 8)"}  # after root://server/
