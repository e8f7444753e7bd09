"""What a query returns."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ..core.clock import Window
from ..store import db


@dataclass(frozen=True)
class Result:
    window: Window  # the one that it really covers
    rows: pa.Table
    metadata: dict[str, Any] = field(default_factory=dict)  # about the answer as a whole
    next: str | None = None  # if the list was cut, the query string that gives the rest
    missing: tuple[str, ...] = ()  # members of a federation that did not answer

    def records(self) -> list[dict[str, Any]]:
        return db.records(self.rows)
