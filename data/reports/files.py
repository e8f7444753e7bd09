"""The `file_outcomes` resource: how many files got through in the end, after however many attempts."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core.clock import DAY, Window
from ..core.errors import QueryError
from ..query.redaction import PRIVATE
from ..query.result import Result
from ..rollup.fields import scan
from ..store import db
from ..store.reader import Reader
from ..transfers.endpoints import DERIVED, site_columns
from ..transfers.read import sums
from ..transfers.read.filter import TransferFilter
from ..transfers.schema import RAW, RECORD

GRACE = DAY.width  # for a retry after the window's end
MAX_FILES = 2_000_000  # a member sends a row for each
_TOO_MANY = f"one_in: more than {MAX_FILES:,} files. Trace a smaller sample, such as one_in=100."
_TIME = pa.timestamp("us")
_SCHEMA = pa.schema({"file": pa.uint64(), "first": _TIME, "last": _TIME, "arrived": pa.bool_()})


class FileCounts(BaseModel):
    files: int = Field(description="Those of the sample for which a chosen attempt succeeded or failed in the window.")
    arrived: int = Field(description="Those with a success, from any source, by a day after the window's end.")
    share: float | None
    first: datetime | None = Field(description="The end of the earliest of those attempts.")
    last: datetime | None
    file: Annotated[int | None, PRIVATE, Field(description="Only a federation's members send it.")] = None


class FileOutcomes(TransferFilter):
    """How many files got through in the end, from raw FTS records. A file is its final destination URL."""

    resource = "file_outcomes"
    Row = FileCounts

    one_in: int = Field(1, ge=1, le=10**6, description="Trace a sample of files, the same in every store.")

    def read(self, reader: Reader, window: Window) -> Result:
        """Returns a row a file, since its retry may be in another store. `first` is null if it was not chosen."""
        around = Window(window.start, window.end + GRACE)
        paths = reader.snapshot.paths(RAW, around)
        if not paths:
            return Result(window, _SCHEMA.empty_table())
        successes = sums.read(reader, TransferFilter(technology=("fts",)), around, (), None, [RAW], ("succeeded",))
        if int(successes["succeeded"][0]) > 2 * MAX_FILES * self.one_in:  # sooner than by tracing them
            raise QueryError(_TOO_MANY)
        snapshot, chosen, records = reader.snapshot, self.row_filter(reader.snapshot), scan(RECORD, paths)
        if set(chosen.columns()) & set(DERIVED):
            records = site_columns(snapshot, RAW, self.names).join(snapshot, records)
        values: dict[str, Any] = {"start": window.start, "end": window.end, "one_in": self.one_in}
        sql = f"""
            WITH records AS NOT MATERIALIZED (
                FROM ($records)
                WHERE technology = 'fts' AND succeeded + failed > 0 AND "end" >= $start AND "end" < $until
                    AND dst_url IS NOT NULL
            ), hops AS (
                SELECT DISTINCT instance, job_id, dst_url,
                       min(dst_url) FILTER (hop = 'last') OVER job AS final, min(dst_url) OVER job AS any_hop
                FROM records WHERE hop IS NOT NULL AND job_id IS NOT NULL WINDOW job AS (PARTITION BY instance, job_id)
            ), targets AS (
                -- A job that failed before its last hop is known by the intermediate copy, which its retry makes too.
                SELECT instance, job_id, dst_url, 'intermediate' AS hop,
                       coalesce(final, min(final) OVER (PARTITION BY dst_url), any_hop) AS target
                FROM hops
            ), attempts AS (
                SELECT *, hash(coalesce(target, dst_url)) AS file
                FROM records LEFT JOIN targets USING (instance, job_id, dst_url, hop)
            ), sample AS (
                SELECT file, succeeded > 0 AND hop IS DISTINCT FROM 'intermediate' AS is_arrival,
                       if("end" < $end AND $selected, "end", NULL)::TIMESTAMP AS chosen
                FROM attempts WHERE file % $one_in = 0
            )
            SELECT file, min(chosen) AS first, max(chosen) AS last, bool_or(is_arrival) AS arrived
            FROM sample GROUP BY file HAVING arrived OR first IS NOT NULL LIMIT {MAX_FILES + 1}"""
        rows = reader.table(sql, records=records, selected=chosen.sql('"end"'), until=around.end, **values)
        if rows.num_rows > MAX_FILES:
            raise QueryError(_TOO_MANY)
        return Result(window, rows)

    def merge(self, partials: Result) -> Result:
        # A public member hides which file a row is about, and such rows then stand for themselves.
        sql = """
            SELECT file, min(first) AS first, max(last) AS last, bool_or(arrived) AS arrived
            FROM partials WHERE file IS NOT NULL GROUP BY file
            UNION ALL SELECT file, first, last, arrived FROM partials WHERE file IS NULL"""
        return replace(partials, rows=db.table(sql, partials=partials.rows))

    def finish(self, result: Result) -> Result:
        sql = """
            SELECT count(*) AS files, count(*) FILTER (arrived) AS arrived,
                   (count(*) FILTER (arrived)) / nullif(count(*), 0) AS share, min(first) AS first, max(last) AS last
            FROM (FROM traced WHERE first IS NOT NULL)"""
        return replace(result, rows=db.table(sql, traced=result.rows))
