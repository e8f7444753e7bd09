"""What a query returns, and how the metadata of several stores is merged."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from ..core.clock import BINS, Window
from ..store import db


@dataclass(frozen=True)
class Result:
    window: Window  # the window that the rows really cover
    rows: pa.Table
    metadata: dict[str, Any] = field(default_factory=dict)  # about the result as a whole
    next: str | None = None  # if the list was cut, the query string that gives the rest
    missing: tuple[str, ...] = ()  # members of a federation that did not answer

    def records(self) -> list[dict[str, Any]]:
        return db.records(self.rows)


@dataclass(frozen=True)
class Partial:
    """One source's part of a federation's result, before anything is derived or cut."""

    result: Result
    stores: tuple[str, ...]  # the ids of the stores that it was read from


@dataclass(frozen=True)
class MemberReply:
    """What one member of a federation sent for a query, or why it sent nothing."""

    name: str
    partial: Partial | None = None
    seconds: float | None = None
    problem: str | None = None

    @property
    def missing(self) -> tuple[str, ...]:
        """Names the member itself if it failed, or else those of its own members that did."""
        if self.partial is None:
            return (self.name,)
        return tuple(f"{self.name}/{inner}" for inner in self.partial.result.missing)


def add_notes(result: Result, notes: Iterable[str]) -> Result:
    """Adds remarks to a result, for a page's caption and the API's `notes`."""
    distinct = list(dict.fromkeys([*result.metadata.get("notes", []), *notes]))
    return replace(result, metadata={**result.metadata, "notes": distinct}) if distinct else result


def concat(results: Sequence[Result]) -> Result:
    """Joins the results of one query from several stores: their rows end to end, and their metadata merged."""
    rows = pa.concat_tables([result.rows for result in results], promote_options="permissive")
    return Result(results[0].window, rows, merge_metadata([result.metadata for result in results]))


def merge_metadata(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Merges each key by its type: numbers add up, flags hold if any does, lists join and the first text wins.

    Of several names of bins the widest wins, since it is the only one that all the data supports.
    """
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: _merge_values([part[name] for part in parts if part.get(name) is not None]) for name in names}


def _merge_values(values: list[Any]) -> Any:
    if not values:
        return None
    kind = (int, float) if type(values[0]) in (int, float) else type(values[0])
    values = [value for value in values if isinstance(value, kind)]
    match values[0]:
        case str() if BINS.keys() >= set(values):
            return max(values, key=BINS.__getitem__)
        case bool():
            return any(values)
        case int() | float():
            return sum(values)
        case list():
            items = [item for value in values for item in value]
            return [item for place, item in enumerate(items) if item not in items[:place]]
        case dict():
            return merge_metadata(values)
    return values[0]
