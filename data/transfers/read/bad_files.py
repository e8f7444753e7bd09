"""The `bad_files` resource: source replicas that keep failing, and the list that declares the lost ones to Rucio."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Annotated, ClassVar

import pyarrow as pa
from pydantic import BaseModel, Field

from ...core import clock
from ...core.clock import Window
from ...core.sql import Sql
from ...query.query import ListQuery
from ...query.result import Result
from ...rollup.fields import scan
from ...store import db
from ...store.reader import Reader
from ..endpoints import site_columns
from ..error_classes import DESTINATION, FTS, SOURCE, USER, causes_of
from ..error_patterns import with_patterns
from ..schema import RAW, RECORD
from .filter import TransferFilter

# At the source, these say that the replica is gone or corrupt. A file that is only offline may come back.
_LOST = ("missing file", "checksum")
_OF_THE_FILE = (*_LOST, "file unavailable")
# These may be one file's trouble, or its whole storage's.
_AMBIGUOUS = ("permission", "server error", "unclassified")


class BadFile(BaseModel):
    site: str
    file: str = Field(description="The source URL.")
    failures: int
    cause: str = Field(description="The class of its last error.")
    first: datetime
    last: datetime
    error: str | None = Field(description="The last message.")
    lost: bool = Field(description="The last error says that the source's copy is missing or corrupt.")
    served_by: str | None = Field(description="Another site from which the file was read since it first failed.")


_TYPES = {"failures": pa.int64(), "first": pa.timestamp("us"), "last": pa.timestamp("us"), "lost": pa.bool_()}
_SCHEMA = pa.schema({name: _TYPES.get(name, pa.string()) for name in BadFile.model_fields})


class BadFiles(TransferFilter, ListQuery):
    """Source replicas that failed repeatedly in the window and have not been read since, most failures first.

    Errors of the network, the destination or the user do not count. Days whose records were pruned are left out.
    """

    resource = "bad_files"
    Row = BadFile
    is_private: ClassVar[bool] = True

    min_failures: Annotated[int, Field(ge=1, le=10**9, description="How often a replica must have failed.")] = 3
    lost: bool = Field(False, description="True lists only the missing and corrupt, which can be declared bad.")

    def read(self, reader: Reader, window: Window) -> Result:
        found = _SCHEMA.empty_table()
        if failures := self._read_repeated_failures(reader, window):
            found = self._without_recovered(reader, self._sum_by_file(failures))
        return Result(window, found)

    def merge(self, partials: Result) -> Result:
        sql = """
            SELECT min(site) AS site, file, sum(failures)::BIGINT AS failures, arg_max(cause, last) AS cause,
                   min(first) AS first, max(last) AS last, arg_max(error, last) AS error,
                   arg_max(lost, last) AS lost, min(served_by) AS served_by
            FROM partials GROUP BY file ORDER BY failures DESC, file"""
        return replace(partials, rows=db.table(sql, partials=partials.rows))

    def _read_repeated_failures(self, reader: Reader, window: Window) -> pa.Table | None:
        """Reads the failed records, with their patterns, of the URLs that failed often enough for any reason."""
        if not (paths := reader.snapshot.paths(RAW, window)):
            return None
        repeated = """
            SELECT src AS site, src_endpoint, src_media, vo, src_url AS file, dst_url, "end", error, error_scope
            FROM ($records)
            WHERE failed > 0 AND src_url IS NOT NULL AND "end" >= $start AND "end" < $end
            QUALIFY count(*) OVER (PARTITION BY src_url) >= $min_failures"""
        return reader.table(
            Sql(
                with_patterns(repeated),
                records=self.select(reader.snapshot, scan(RECORD, paths), with_sites=True),
                start=window.start,
                end=window.end,
                min_failures=self.min_failures,
            )
        )

    def _sum_by_file(self, failures: pa.Table) -> pa.Table:
        """Sums up the failures that may be the replica's own, for each URL that has enough of them."""
        sql = f"""
            SELECT min(site) AS site, file, count(*) AS failures, arg_max(cause, "end") AS cause,
                   min("end") AS first, max("end") AS last, arg_max(error, "end") AS error,
                   arg_max(cause IN $lost AND side = '{SOURCE}', "end") AS lost,
                   min(src_endpoint) AS src_endpoint, min(src_media) AS src_media, min(vo) AS vo,
                   list(DISTINCT dst_url) AS targets
            FROM failures JOIN causes USING (pattern)
            WHERE cause IN $classes AND side NOT IN ('{DESTINATION}', '{FTS}', '{USER}')
            GROUP BY file HAVING count(*) >= $min_failures"""
        causes = causes_of(failures["pattern"].unique().to_pylist())
        classes = (*_OF_THE_FILE, *_AMBIGUOUS)
        return db.table(
            sql, failures=failures, causes=causes, lost=_LOST, classes=classes, min_failures=self.min_failures
        )

    def _without_recovered(self, reader: Reader, suspects: pa.Table) -> pa.Table:
        """Compares the suspects with all successes since, whatever the filters and the window.

        A replica that was read after the window must not be declared bad, which would have it deleted.
        """
        if not suspects.num_rows:
            return _SCHEMA.empty_table()
        [(since,)] = db.rows("SELECT min(first) FROM suspects", suspects=suspects)
        sql = f"""
            WITH successes AS NOT MATERIALIZED (
                SELECT src_endpoint, src_media, vo, src_url, dst_url, "end"
                FROM ($records) WHERE succeeded > 0 AND "end" >= $since
            ),
            -- URLs are the bulk of the records, so they are read once, and filtered by the file's name alone.
            namesakes AS MATERIALIZED (
                FROM successes WHERE {_file_name("src_url")} IN (SELECT {_file_name("file")} FROM suspects)
            ),
            -- Any door of the site serves the same replica, but its tape may hold another under the same path.
            recovered AS (
                SELECT file FROM suspects
                JOIN namesakes ON {_path("src_url")} = {_path("file")} AND "end" > last
                LEFT JOIN places ON endpoint = namesakes.src_endpoint
                WHERE src_url = file OR places.site = suspects.site AND NOT (
                    list_has_all([suspects.src_media, namesakes.src_media], ['disk', 'tape'])
                )
            ),
            other_sources AS (
                SELECT file, arg_max(places.site, "end") AS served_by
                FROM suspects
                JOIN namesakes ON {_file_name("src_url")} = {_file_name("file")}
                JOIN places ON endpoint = namesakes.src_endpoint
                WHERE "end" >= first AND places.site != suspects.site
                  AND (list_contains(targets, dst_url) OR {_tail("src_url")} = {_tail("file")})
                GROUP BY file
            ),
            -- An ambiguous error counts only if the same storage served the VO's other files meanwhile.
            doubted AS (FROM suspects WHERE cause NOT IN $of_the_file),
            working AS (
                SELECT file FROM doubted
                ASOF JOIN (FROM successes WHERE src_endpoint IN (SELECT src_endpoint FROM doubted)) AS others
                  ON others.src_endpoint = doubted.src_endpoint AND others.vo = doubted.vo AND first <= "end"
                WHERE "end" <= last
            )
            SELECT {", ".join(_SCHEMA.names)}
            FROM suspects ANTI JOIN recovered USING (file) LEFT JOIN other_sources USING (file)
            WHERE (cause IN $of_the_file OR file IN (FROM working)) AND (lost OR NOT $only_lost)
            ORDER BY failures DESC, file"""
        statement = Sql(
            sql,
            records=scan(RECORD, reader.snapshot.paths(RAW, Window(since, max(since, clock.now()) + clock.DAY.width))),
            suspects=suspects,
            places=site_columns(reader.snapshot, RAW, self.names).lookup(reader.snapshot),
            since=since,
            of_the_file=_OF_THE_FILE,
            only_lost=self.lost,
        )
        return db.table(statement).cast(_SCHEMA)


def _file_name(url: str) -> str:
    """Returns SQL for the last part of a URL's path."""
    return f"split_part(parse_filename({url}, 'forward_slash'), '?', 1)"


def _path(url: str) -> str:
    """Returns SQL for a URL's path, or an SRM URL's `SFN`, without options or doubled slashes."""
    return f"regexp_replace(regexp_extract({url}, '://[^/]*(?:[^?]*[?]SFN=)?([^?&]*)', 1), '/+', '/', 'g')"


def _tail(url: str) -> str:
    """Returns SQL for the last three parts of a URL's path, which are the same at every site.

    They are Rucio's two hash folders and the file's name, or the end of a logical name.
    """
    return f"nullif(regexp_extract({url}, '://[^/]*.*?((/[^/?]+){{1,3}})(\\?[^/]*)?$', 1), '')"


def to_rucio_list(files: list[str]) -> str:
    """Writes one URL a line, as `rucio replica state update bad --as-file` reads them.

    Rucio takes a line that is no URL for a name, and declares every replica of it bad, so those are left out. So are
    URLs of which a part was masked. Options that FTS added to a URL are no part of the replica's name, and SRM's
    `?SFN=` is.
    """
    urls = (re.sub(r"(\?(?!SFN=)|&).*", "", file) for file in files)
    return "".join(f"{url}\n" for url in dict.fromkeys(urls) if re.fullmatch(r"[a-z][a-z0-9+]*://[^\s<>]+", url))
