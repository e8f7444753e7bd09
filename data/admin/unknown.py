"""The `unknown_hosts` resource: what the topology is missing."""

from dataclasses import replace

from pydantic import BaseModel, Field

from ..query.query import ListQuery
from ..query.result import Result
from ..query.session import Session
from ..store import db
from ..topology.sites import UNKNOWN
from ..transfers.read.filter import TransferFilter
from ..transfers.read.transfers import Transfers

# A host that no site claims keeps its own name as its site, and has neither tier nor country.
_SQL = f"""
    WITH ends AS (FROM src UNION ALL FROM dst)
    SELECT host, sum(records)::BIGINT AS records, sum(bytes) AS bytes
    FROM ends
    WHERE site IN (host, '{UNKNOWN}') AND tier = '{UNKNOWN}' AND country = '{UNKNOWN}' AND regexp_matches(host, '[.:]')
    GROUP BY host ORDER BY sum(records) DESC, host"""


class Host(BaseModel):
    host: str = Field(description="A storage host, or the domain or network of clients.")
    records: int = Field(description="Those that it sent plus those that it received.")
    bytes: int


class UnknownHosts(TransferFilter, ListQuery):
    """Hosts that belong to no known site, the busiest first. `gridboard topology` gives them one."""

    resource = "unknown_hosts"
    Row = Host

    def execute(self, session: Session) -> Result:
        query, ends = self.within(self.window(session)), {}
        for end in ("src", "dst"):
            result = session.query(
                query.convert_to(Transfers, by=(f"{end}_endpoint", end, f"{end}_tier", f"{end}_country"))
            )
            sql = f"""
                SELECT {end}_endpoint AS host, {end} AS site, {end}_tier AS tier, {end}_country AS country,
                       succeeded + failed + aborted + unrated AS records, bytes
                FROM sums"""
            ends[end] = db.table(sql, sums=result.rows)
        return self.finish(replace(result, rows=db.table(_SQL, **ends), metadata={}))
