"""Row filters, and the scan that applies one to Parquet files.

A condition is tested once for each distinct value of a row group, not once for each row.
"""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache, reduce
from typing import Any, Protocol

import numpy as np

from ..core.clock import Window
from ..core.sql import Sql
from ..store.columns import Columns, DictionaryColumn, Rows
from ..store.row_groups import RowGroup, column_names, row_groups
from .fields import Field

WILDCARD, NEGATION = "*", "!"
_SMALL_GROUP_ROWS = 20_000


def fold_case(text: str) -> str:
    """Lowers text letter by letter, as DuckDB does. `str.lower` differs on a Turkish I and a final sigma."""
    return text.lower() if text.isascii() else "".join(letter.lower()[0] for letter in text)


@dataclass(frozen=True)
class Condition:
    """True of a row if any of the columns has any of the values, in any letter case. `*` stands for any text."""

    columns: tuple[str, ...]
    values: frozenset[str]
    is_negated: bool = False

    def accepts(self, value: str) -> bool:
        return _make_matcher(self.values)(value) != self.is_negated

    def mask(self, frame: Columns) -> np.ndarray:
        found = reduce(np.logical_or, (frame[name].each(_make_matcher(self.values)) for name in self.columns))
        return np.asarray(~found if self.is_negated else found)

    def sql(self) -> Sql:
        plain, patterns = _split_patterns(self.values)
        tests = [f'lower("{name}") IN $plain' for name in self.columns if plain]
        tests += [f'regexp_full_match(lower("{name}"), $regex)' for name in self.columns if patterns]
        regex = "|".join(".*".join(map(re.escape, pattern.split(WILDCARD))) for pattern in patterns)
        text = f"({' OR '.join(tests) or 'false'})"
        return Sql(f"NOT {text}" if self.is_negated else text, plain=sorted(plain), regex=f"(?s:{regex})")


def parse_conditions(columns: Sequence[str], values: Iterable[str]) -> list[Condition]:
    """Reads a filter's values. A row must match one that has no `!`, if there are such, and none that has."""
    values = list(values)
    wanted = frozenset(value for value in values if not value.startswith(NEGATION))
    unwanted = frozenset(value[1:].strip() for value in values if value.startswith(NEGATION))
    return [Condition(tuple(columns), own, own is unwanted) for own in (wanted, unwanted) if own]


def _split_patterns(values: frozenset[str]) -> tuple[set[str], list[str]]:
    folded = set(map(fold_case, values))
    patterns = sorted(value for value in folded if WILDCARD in value)
    return folded.difference(patterns), patterns


@lru_cache(maxsize=64)
def _make_matcher(values: frozenset[str]) -> Callable[[str | None], bool]:
    """Returns a function that tests a name.

    It caches its results, since one row group after another has the same names.
    """
    plain, patterns = _split_patterns(values)
    # `fnmatch` writes an expression that cannot backtrack for long. Its other wildcards are escaped.
    regex = re.compile("|".join(fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", pattern)) for pattern in patterns))

    @cache
    def matches(value: str | None) -> bool:
        return value is not None and (fold_case(value) in plain or bool(patterns and regex.match(fold_case(value))))

    return matches


@dataclass(frozen=True)
class Exclusion:
    """The rows of a window that meet all the conditions."""

    window: Window
    conditions: tuple[Condition, ...]


class DerivedColumns(Protocol):
    """Columns that follow from stored ones when they are read, such as the site of an endpoint. It is hashable."""

    def inputs(self, name: str) -> tuple[str, ...]:
        """Returns the stored columns that a column is made from. A stored column is its own."""

    def derive(self, name: str, stored: Columns) -> Any: ...


@dataclass(frozen=True)
class RowFilter:
    """Selects the rows that meet every condition and fall under no exclusion. It is a cache key."""

    conditions: tuple[Condition, ...]
    exclusions: tuple[Exclusion, ...]
    derived: DerivedColumns

    def columns(self) -> list[str]:
        conditions = [*self.conditions, *(each for exclusion in self.exclusions for each in exclusion.conditions)]
        return list(dict.fromkeys(name for condition in conditions for name in condition.columns))

    def inputs(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(stored for name in names for stored in self.derived.inputs(name)))

    def breaks(self) -> list[datetime]:
        return [time for exclusion in self.exclusions for time in (exclusion.window.start, exclusion.window.end)]

    def sql(self, time: str) -> Sql:
        """Returns the filter as a condition, for rows that have its columns. `time` is SQL for a row's time."""
        tests = [condition.sql() for condition in self.conditions]
        for exclusion in self.exclusions:
            window = Sql(f"{time} >= $start AND {time} < $end", start=exclusion.window.start, end=exclusion.window.end)
            tests.append(Sql("NOT ($all)", all=Sql.join("AND", [window, *map(Condition.sql, exclusion.conditions)])))
        return Sql.join("AND", tests or ["true"])


@dataclass(frozen=True)
class Scanner:
    """Reads the rows that a filter selects, a row group at a time."""

    fields: Sequence[Field]
    filter: RowFilter
    time: str = "time"  # the column that windows apply to
    use_cache: bool = True  # without it, large row groups do not push out what every viewer reads

    def frames(self, paths: Iterable[str], windows: Sequence[Window], names: Sequence[str]) -> Iterator[Columns]:
        """Yields the named columns of the selected rows within the windows."""
        return (self.read(group, names, rows) for group, rows in self.select(paths, windows))

    def select(self, paths: Iterable[str], windows: Sequence[Window]) -> Iterator[tuple[RowGroup, Rows]]:
        """Yields each row group that has selected rows, the newest first."""
        groups = [group for path in paths for group in row_groups(path, self.time, windows)]
        for group in sorted(groups, key=lambda group: group.span.end, reverse=True):
            if (rows := self._select_rows(group, windows)) is not None:
                yield group, rows

    def read(self, group: RowGroup, names: Sequence[str], rows: Rows = slice(None)) -> Columns:
        use_cache = self.use_cache or group.size < _SMALL_GROUP_ROWS
        stored = read_stored(group, self.fields, self.filter.inputs(names), use_cache).rows(rows)
        return Columns({name: self.filter.derived.derive(name, stored) for name in names})

    def _select_rows(self, group: RowGroup, windows: Sequence[Window]) -> Rows | None:
        names = self.filter.columns()
        is_cut = not any(window.clip(group.span) == group.span for window in windows)
        frame = self.read(group, [*names, self.time] if is_cut or self.filter.exclusions else names)
        selected = _during(frame[self.time], windows) if is_cut else np.ones(group.size, bool)
        for condition in self.filter.conditions:
            selected &= condition.mask(frame)
        for exclusion in self.filter.exclusions:
            if exclusion.window.overlaps(group.span):
                masks = (condition.mask(frame) for condition in exclusion.conditions)
                selected &= ~reduce(np.logical_and, masks, _during(frame[self.time], [exclusion.window]))
        rows = np.flatnonzero(selected)
        if not len(rows):
            return None
        return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows  # A slice copies nothing.


def read_stored(group: RowGroup, fields: Sequence[Field], names: Sequence[str], use_cache: bool = True) -> Columns:
    """Reads columns of a row group. A field that its file lacks has its default."""
    present = column_names(group.path)
    stored = group.read([name for name in names if name in present], use_cache)
    for name in set(names) - present:
        default = next(field.default for field in fields if field.name == name)
        is_text = default is None or isinstance(default, str)
        stored[name] = DictionaryColumn.constant(default, group.size) if is_text else np.full(group.size, default)
    return stored


def _during(times: DictionaryColumn | np.ndarray, windows: Sequence[Window]) -> np.ndarray:
    if isinstance(times, DictionaryColumn):
        return times.each(lambda time: any(window.start <= time < window.end for window in windows))
    edges = ([np.datetime64(time.replace(tzinfo=None)) for time in (window.start, window.end)] for window in windows)
    return reduce(np.logical_or, ((times >= start) & (times < end) for start, end in edges))
