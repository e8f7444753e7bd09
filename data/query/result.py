"""What a query returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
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


@dataclass(frozen=True)
class Partial:
    """One source's part of a federation's result, before anything is derived or cut."""

    result: Result
    stores: tuple[str, ...]  # the ids of the stores that it was read from


def noting(result: Result, notes: Iterable[str]) -> Result:
    """Adds remarks to a result, for a page's caption and the API's `notes`."""
    said = list(dict.fromkeys([*result.metadata.get("notes", []), *notes]))
    return replace(result, metadata={**result.metadata, "notes": said}) if said else result
