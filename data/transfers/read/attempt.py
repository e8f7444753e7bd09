"""One raw record as it is shown, read from its place in a file."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from ...query.redaction import PRIVATE
from ...store import db
from ..schema import COUNTS

Outcome = Literal["succeeded", "failed", "aborted", "unrated"]


class Attempt(BaseModel):
    start: datetime | None = Field(description="Null if the record had no credible start.")
    end: datetime
    outcome: Outcome
    bytes: int = Field(description="0 unless it succeeded or is unrated.")
    vo: str
    technology: str
    instance: str
    activity: str
    src: str
    dst: str
    src_endpoint: str
    dst_endpoint: str
    src_url: Annotated[str | None, PRIVATE]
    dst_url: Annotated[str | None, PRIVATE]
    job_id: str | None
    file_id: str | None
    error: Annotated[str | None, PRIVATE]
    log_link: str | None = Field(description="The job's page on its FTS server.")


_TYPES = {"start": pa.timestamp("us"), "end": pa.timestamp("us"), "bytes": pa.int64()}
SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Attempt.model_fields])
_DERIVED = {
    "outcome": f"CASE {' '.join(f'WHEN {count} > 0 THEN {count!r}' for count in COUNTS)} ELSE 'unrated' END",
    "src": "src_endpoint",
    "dst": "dst_endpoint",
    # An alias that is no host name gives no address. The checks keep a message from bending the link.
    "log_link": r"""CASE WHEN technology = 'fts' AND regexp_full_match(instance, '[\w-]+(\.[\w-]+)+')
                    THEN 'https://' || instance || ':8449/fts3/ftsmon/#/job/' || url_encode(job_id) END""",
}
_COLUMNS = ", ".join(f'{_DERIVED.get(name, f"raw.{name}")} AS "{name}"' for name in SCHEMA.names)


def fetched(path: str, numbers: np.ndarray, sites: Mapping[str, str]) -> pa.Table:
    """Rows of a file by their numbers, with the `sites` of their endpoints. Only their row groups are unpacked."""
    sql = f"SELECT {_COLUMNS} FROM {db.parquet('path')} AS raw WHERE file_row_number IN $numbers"
    rows = db.table(sql, path=path, numbers=numbers.tolist())
    for end in ("src", "dst"):
        rows = rows.set_column(SCHEMA.names.index(end), end, [[sites[name] for name in rows[end].to_pylist()]])
    return rows
