"""The `collectors` resource."""

from dataclasses import replace
from datetime import datetime
from typing import ClassVar, Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from ..collector import status
from ..core import clock
from ..core.clock import Window
from ..query.query import Query
from ..query.result import Result
from ..store.reader import Reader

_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("collector", "job", "state", "detail")),
        ("since", pa.timestamp("ms")),
        ("count", pa.int64()),
    ]
)


class CollectorJob(BaseModel):
    collector: str = Field(description="Its host and process id.")
    job: str
    state: Literal["starting", "working", "failing", "stopped", "silent"] = Field(
        description="A silent collector has been killed, or cannot write to the store."
    )
    detail: str
    since: datetime
    count: int = Field(description="Messages or files since the collector started.")


class Collectors(Query):
    """What each job of each collector is doing. The window is ignored."""

    resource = "collectors"
    Row = CollectorJob
    is_private: ClassVar[bool] = True

    def read(self, reader: Reader, window: Window) -> Result:
        now, rows = clock.now(), []
        for report in status.read(reader.snapshot.root).values():
            silence = {"state": "silent", "detail": "the collector has stopped reporting", "since": report.seen}
            for job in report.jobs:
                is_silent = report.has_ended(now) and job.state != "stopped"
                rows.append({"collector": report.collector, **job.model_dump(), **(silence if is_silent else {})})
        return self.merge(Result(window, pa.Table.from_pylist(rows, _SCHEMA)))

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=partials.rows.sort_by("collector"))
