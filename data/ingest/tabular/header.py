"""Finds the header among a file's first rows, and tells from it which kind of table this is."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import TypeVar

from ...core.errors import InputError
from ...core.parsing import quoted
from ...feeds.table_spec import SYNONYMS, ColumnSpec, TableSpec

SEARCHED_ROWS = 200
MAX_COLUMNS = 2000
_MAX_NAME = 200  # characters; a longer cell is no column's name
# A column with such a name may hold a success rate, or what is needed to work it out.
_OUTCOME = re.compile("fail|err|succe|attempt|efficien|total|^(n|num)?(files|transfers)$")
_FEW_COLUMNS = 3  # so few required columns can be met by chance

Place = TypeVar("Place")


@dataclass(frozen=True)
class Header:
    """A row of names, read as the header of one kind of table."""

    spec: TableSpec
    names: Sequence[str]
    positions: dict[ColumnSpec, int]
    rival: "Header | None" = None  # a kind of which it has more columns, but lacks a required one

    @property
    def missing(self) -> list[str]:
        return [column.name for column in self.spec.columns if column.required and column not in self.positions]

    @property
    def unknown(self) -> list[str]:
        """Lists the names that are not the table's columns."""
        known = set(self.positions.values())
        return [name for position, name in enumerate(self.names) if position not in known and key(name)]

    @property
    def renamed(self) -> dict[ColumnSpec, str]:
        """Returns the columns that were found by a synonym, with the name that the file gives them."""
        written = {column: self.names[position] for column, position in self.positions.items()}
        return {column: name for column, name in written.items() if key(name) != key(column.name)}

    @property
    def doubts(self) -> list[str]:
        """Lists the unknown names that suggest an unrelated table, which has the required columns by chance."""
        if self.spec.companions is not None:
            usual = (*self.spec.companions, *(column.name for column in self.spec.columns if column.type == "text"))
            return [name for name in self.unknown if not any(_is_name_of(other, name) for other in usual)]
        is_weak = _count_required(self) <= _FEW_COLUMNS and any(column.required for column in self.renamed)
        return self.unknown if is_weak else []

    @property
    def lacking(self) -> list[str]:
        """Lists the columns that it lacks of those that make a figure together, if it has any of them."""
        absent = [name for name in self.spec.together if all(column.name != name for column in self.positions)]
        return absent if len(absent) < len(self.spec.together) else []

    @property
    def unread_outcomes(self) -> list[str]:
        """Lists the unknown names that may stand for a lacking column."""
        return [name for name in self.unknown if _OUTCOME.search(key(name))] if self.lacking else []

    def notes(self) -> list[str]:
        """Says what was assumed in reading the header."""
        notes = [f"read {quoted(name)} as {column.name}" for column, name in self.renamed.items()]
        if other := self.rival:
            notes.append(
                f"read as the {self.spec.name} table; the {other.spec.name} table would need {other.missing[0]}"
            )
        if absent := self.lacking:
            present = next(name for name in self.spec.together if name not in absent)
            notes.append(f"there is a column for {present} and none for {absent[0]}, which therefore counts as 0")
        return notes


def key(name: str) -> str:
    """Reduces a name so that `Run ID` and `run_id` are equal, as are `Start (UTC)` and `start`."""
    return _key(name[:_MAX_NAME])


@lru_cache(maxsize=2 * MAX_COLUMNS)
def _key(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).casefold().replace("%", "percent")  # `Failed (%)` is not a count.
    return re.sub(r"[\W_]", "", text).removesuffix("utc")


def _is_name_of(column: str, name: str) -> bool:
    return bool(re.fullmatch(f"{key(column)}|{SYNONYMS.get(column, key(column))}", key(name)))


def match(names: Sequence[str], spec: TableSpec) -> Header:
    """Finds each column by its own name, or else by the first synonym that no other column has taken."""
    found = {key(name): position for position, name in enumerate(names)}
    positions = {column: found[key(column.name)] for column in spec.columns if key(column.name) in found}
    unplaced = [column for column in spec.columns if column not in positions and column.name in SYNONYMS]
    candidates = {column: _synonyms(column, Header(spec, names, positions)) for column in unplaced}
    # `To` may be a time or a site, so a column that has a clearer name leaves it to the other.
    claims = Counter(chain(*candidates.values()))
    for column in unplaced:
        if free := [position for position in candidates[column] if position not in positions.values()]:
            positions[column] = min(free, key=claims.__getitem__)
    return Header(spec, names, positions)


def _synonyms(column: ColumnSpec, header: Header) -> list[int]:
    """Lists the free positions that have a synonym of the column."""
    taken, is_synonym = set(header.positions.values()), re.compile(SYNONYMS[column.name]).fullmatch
    return [position for position, name in enumerate(header.names) if position not in taken and is_synonym(key(name))]


def find_header(rows: Iterable[tuple[Place, Sequence[str]]], specs: Sequence[TableSpec]) -> tuple[Place, Header]:
    """Returns the first row that heads one of the tables, with its place."""
    near: list[Header] = []
    for place, names in rows:
        headers = [header for spec in specs if (header := match(names[:MAX_COLUMNS], spec)).positions]
        if complete := [header for header in headers if not header.missing]:
            header = _choose(complete)
            header = replace(header, rival=_rival(header, headers))
            _check(names, header)
            return place, header
        near += headers
    if not near:
        tables = ", ".join(spec.name for spec in specs)
        raise InputError(f"no header in the first {SEARCHED_ROWS} rows names the columns of a table ({tables})")
    raise InputError(f"the header {_shortfall(max(near, key=_closeness))}")


def _choose(complete: list[Header]) -> Header:
    """Picks one of the kinds whose required columns are all there, or refuses to guess."""
    best = [header for header in complete if not any(_is_better(other, header) for other in complete)] or complete
    if len(best) > 1:
        options = " or ".join(f"--as {header.spec.kind}" for header in best)
        raise InputError(
            f"the header fits both the {best[0].spec.name} and the {best[1].spec.name} table: give {options}"
        )
    return best[0]


def check_kind(header: Header, with_numbers: Container[str]) -> None:
    """Refuses a table that may be of an unrelated kind. `with_numbers` names the columns that hold numbers.

    A column that is a sign of the kind outweighs unknown texts, but not figures, which would be the table's point.
    """
    has_sign = any(column.name in header.spec.signs and column not in header.renamed for column in header.positions)
    if doubts := [name for name in header.doubts if name in with_numbers or header.rival or not has_sign]:
        doubt = (
            f"the header has the columns of the {header.spec.name} table, but also "
            f"{', '.join(map(quoted, doubts[:20]))}: if it is that table, give --as {header.spec.kind}"
        )
        raise InputError(f"{doubt}. Otherwise it {_shortfall(header.rival)}" if header.rival else doubt)


def check_outcomes(header: Header, with_numbers: Container[str]) -> None:
    """Refuses a table that would show a success rate of 0 or 100 %, while a column that is not read says otherwise."""
    if unread := [name for name in header.unread_outcomes if name in with_numbers]:
        absent = header.lacking[0]
        raise InputError(
            f"the header has {quoted(unread[0])}, which is not read, and no column for {absent}, so the success rate "
            f"would be wrong: name the column with that count {absent}, or give --as {header.spec.kind} if it is 0"
        )


def _is_better(one: Header, other: Header) -> bool:
    explains_more = set(one.positions.values()) > set(other.positions.values())
    return explains_more or (bool(other.doubts) and _count_required(one) > _count_required(other))


def _count_required(header: Header) -> int:
    return sum(column.required for column in header.spec.columns)


def _rival(header: Header, others: list[Header]) -> Header | None:
    rivals = [other for other in others if other.missing and len(other.positions) > len(header.positions)]
    return max(rivals, key=_closeness, default=None)


def _shortfall(header: Header) -> str:
    names = ", ".join(map(quoted, header.names[:20]))
    return f"is closest to the {header.spec.name} table, but lacks {', '.join(header.missing)} (it has {names})"


def _closeness(header: Header) -> tuple[int, int]:
    return len(header.positions), -len(header.missing)


def _check(names: Sequence[str], header: Header) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the table has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
    keys = [key(name) for name in names]
    for column in header.positions:
        if keys.count(key(column.name)) > 1:
            raise InputError(f"the header has the column {column.name} more than once: remove or rename one")
    for column, name in header.renamed.items():
        # Of two optional texts, such as a reason and a comment, the first will do.
        if (others := _synonyms(column, header)) and (column.required or column.type != "text"):
            raise InputError(
                f"both {quoted(name)} and {quoted(names[others[0]])} could be the column {column.name}: "
                f"give that name to the one that has the whole value"
            )
