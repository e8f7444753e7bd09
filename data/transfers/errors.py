"""The `errors` and `error_trends` resources: a selection's failures by pattern."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from data.asking.answer import Answer
from data.asking.private import PRIVATE
from data.asking.query import CommaList, ListQuery
from data.clock import BINS, BinName, Window
from data.store import db
from data.store.frames import Frame
from data.store.reader import Reader
from data.transfers import error_sums
from data.transfers.causes import causes_of
from data.transfers.patterns import id_sql
from data.transfers.selection import Names, Selection

PatternIds = Annotated[Names, CommaList, Field(description="The `id` of an error pattern.")]
Side = Literal["source", "destination", "in transit", "user", "unclassified"]
_SHARE = pa.schema(
    {
        **dict.fromkeys(("pattern", "src", "dst", "sample"), pa.string()),
        "count": pa.int64(),
        **dict.fromkeys(("first", "last"), pa.timestamp("us")),
    }
)


class Error(BaseModel):
    id: str = Field(description="The same in every store.")
    pattern: str
    count: int
    cause: str = Field(description="The pattern's class, such as `no space` or `timeout`.")
    side: Side = Field(description="What the message says. `incidents` weighs the evidence of other links.")
    sample: Annotated[str | None, PRIVATE, Field(description="The latest message.")]
    first: datetime | None
    last: datetime | None
    sources: int = Field(description="How many sites were a source of these failures.")
    destinations: int
    top_src: str = Field(description="The source with most of them.")
    top_src_count: int
    top_dst: str
    top_dst_count: int


class Errors(Selection, ListQuery):
    """Failures by error pattern, the most frequent first. The counts of all rows add up to `failed`."""

    resource = "errors"
    Row = Error

    pattern: PatternIds = ()
    side: Annotated[tuple[Side, ...], CommaList] = ()
    search: Annotated[str, Field(max_length=1000, description="Text in the pattern or its class.")] = ""
    samples: bool = Field(True, description="False leaves `sample` null, which is quicker.")

    def read(self, reader: Reader, window: Window) -> Answer:
        """Rows by pattern and source, by pattern and destination, and of samples."""
        frames = list(error_sums.by_site(reader, self, window))
        frames += error_sums.samples(reader, self, window) if self.samples else []
        tables = map(Frame.table, frames)
        return Answer(window, pa.concat_tables([_SHARE.empty_table(), *tables], promote_options="default"))

    def merge(self, shares: Answer) -> Answer:
        return shares  # `finish` adds up equal keys

    def finish(self, answer: Answer) -> Answer:
        patterns = """
            SELECT pattern, (sum(count) FILTER (src IS NOT NULL))::BIGINT AS count,
                   min(first) AS first, max(last) AS last,
                   (max((last, sample)) FILTER (sample IS NOT NULL))[2] AS sample,
                   count(src) AS sources, count(dst) AS destinations,
                   min((-count, src)) FILTER (src IS NOT NULL) AS source,
                   min((-count, dst)) FILTER (dst IS NOT NULL) AS destination
            FROM (
                SELECT pattern, src, dst, sample, sum(count)::BIGINT AS count, min(first) AS first, max(last) AS last
                FROM answer GROUP BY ALL
            ) GROUP BY pattern"""
        sql = f"""
            SELECT {id_sql("pattern")} AS id, pattern, count, cause, side, sample, first, last, sources, destinations,
                   source[2] AS top_src, -source[1] AS top_src_count,
                   destination[2] AS top_dst, -destination[1] AS top_dst_count
            FROM ({patterns}) JOIN causes USING (pattern)
            WHERE {"id IN $ids" if self.pattern else "true"} AND {"side IN $sides" if self.side else "true"}
                AND contains(lower(pattern || ' ' || cause), lower($search))
            ORDER BY count DESC, pattern LIMIT {self.needed}"""
        causes = causes_of(answer.rows["pattern"].unique().to_pylist())
        rows = db.table(sql, answer=answer.rows, causes=causes, ids=self.pattern, sides=self.side, search=self.search)
        return super().finish(replace(answer, rows=rows))


class Trend(BaseModel):
    id: str
    time: datetime
    count: int


class ErrorTrends(Selection):
    """Failures by error pattern and time."""

    resource = "error_trends"
    Row = Trend

    pattern: PatternIds = ()
    bin: BinName = "1h"

    def read(self, reader: Reader, window: Window) -> Answer:
        rows = error_sums.trends(reader, self, window, BINS[self.bin]).table()
        sql = f"SELECT {id_sql('pattern')} AS id, time, count FROM trends"
        return self.merge(Answer(window, db.table(sql, trends=rows)))

    def merge(self, shares: Answer) -> Answer:
        sql = f"""
            SELECT id, time, sum(count)::BIGINT AS count FROM shares
            WHERE {"id IN $ids" if self.pattern else "true"} GROUP BY ALL ORDER BY ALL"""
        return replace(shares, rows=db.table(sql, shares=shares.rows, ids=self.pattern))
