"""Finds the header among a file's first rows, and tells from it which table this is."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ...core.errors import InputError
from ...core.parsing import quoted
from ...feeds.table_spec import Column, TableSpec

SEARCHED_ROWS = 200
MAX_COLUMNS = 2000

Place = TypeVar("Place")


@dataclass(frozen=True)
class Header:
    spec: TableSpec
    names: Sequence[str]
    positions: dict[Column, int]
    rival: "Header | None" = None  # a table of which it has more columns, but lacks one

    @property
    def missing(self) -> list[str]:
        return [column.name for column in self.spec.columns if column.required and column not in self.positions]


def key(name: str) -> str:
    """`Run ID` and `run_id` are one name, as are `Start (UTC)` and `start`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()).removesuffix("utc")


def match(names: Sequence[str], spec: TableSpec) -> Header:
    found = {key(name): position for position, name in enumerate(names)}
    return Header(spec, names, {c: found[key(c.name)] for c in spec.columns if key(c.name) in found})


def find_header(rows: Iterable[tuple[Place, Sequence[str]]], specs: Sequence[TableSpec]) -> tuple[Place, Header]:
    """The first of the rows that heads one of the tables, with the place that came with it."""
    near: list[Header] = []
    for place, names in rows:
        headers = [header for spec in specs if (header := match(names[:MAX_COLUMNS], spec)).positions]
        complete = [header for header in headers if not header.missing and not _foreign(header, headers)]
        if len(complete) > 1:
            raise InputError(
                f"the header fits both the {complete[0].spec.name} and the {complete[1].spec.name} table: "
                "remove the columns of one, or split the file"
            )
        if complete:
            _check(names, complete[0])
            return place, replace(complete[0], rival=_rival(complete[0], headers))
        near += headers
    if not near:
        tables = ", ".join(spec.name for spec in specs)
        raise InputError(f"no header in the first {SEARCHED_ROWS} rows names the columns of a table ({tables})")
    raise InputError(_refusal(near))


def _rival(header: Header, others: list[Header]) -> Header | None:
    rivals = [other for other in others if len(other.missing) == 1 and _closeness(other) > _closeness(header)]
    return max(rivals, key=_closeness, default=None)


def _foreign(header: Header, others: list[Header]) -> list[str]:
    """The extra columns that make it doubtful which table this is. Any others do no harm."""
    telling = set(map(key, header.spec.unlike))
    if rival := _rival(header, others):
        shared = set(rival.positions.values())
        # Only a required column that the larger table does not have shows that the smaller is meant.
        if all(position in shared for column, position in header.positions.items() if column.required):
            telling |= {key(header.names[position]) for position in shared - set(header.positions.values())}
    return [name for name in header.names if key(name) in telling]


def _refusal(near: list[Header]) -> str:
    doubtful = next((header for header in near if not header.missing), None)
    if doubtful:
        near = [header for header in near if header.names == doubtful.names]
    closest = max((header for header in near if header.missing), key=_closeness, default=None)
    faults = []
    if closest:
        faults.append(
            f"is closest to the {closest.spec.name} table, but lacks {', '.join(closest.missing)} "
            f"(it has {', '.join(map(quoted, closest.names[:20]))})"
        )
    if doubtful:
        foreign = ", ".join(map(quoted, _foreign(doubtful, near)))
        faults.append(f"would be read as the {doubtful.spec.name} table if you removed or renamed {foreign}")
    return f"the header {', and '.join(faults)}"


def _closeness(header: Header) -> tuple[int, int]:
    return len(header.positions), -len(header.missing)


def _check(names: Sequence[str], header: Header) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the table has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
    keys = [key(name) for name in names]
    for column in header.positions:
        if keys.count(key(column.name)) > 1:
            raise InputError(f"the header has the column {column.name} more than once: remove or rename one")
