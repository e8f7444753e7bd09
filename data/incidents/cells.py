"""Traffic as the detector sees it: arrays of coded labels and counts, and the suspects that select rows of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from ..core.clock import DAY, HOUR, MONTH, TEN_MINUTES, Bin, Window
from ..rollup.filters import fold_case
from ..store.columns import DictionaryColumn
from ..topology.sites import UNKNOWN

ENDS = ("src", "dst")
# Where two conditions select the same traffic, a verdict names the earlier one.
SHARED_CONDITIONS = ("vo", "activity", "protocol", "ip_version", "auth", "src_media", "dst_media", "instance")
END_CONDITIONS = ("src_endpoint", "dst_endpoint", "src_rse", "dst_rse")  # each needs the site at its end
CONDITIONS = (*SHARED_CONDITIONS, *END_CONDITIONS)
DIMENSIONS = (*ENDS, *CONDITIONS)
_OPPOSITE = {name: {"src": "dst", "dst": "src"}[name[:3]] + name[3:] for name in DIMENSIONS if name.startswith(ENDS)}
_SHARED_BY_ENDS = {name: other for name, other in _OPPOSITE.items() if name.startswith("src")}


@dataclass(frozen=True)
class Scale:
    """How data of one resolution is examined. Times are numbers of bins since 1970."""

    bin: Bin
    unit: str  # NumPy's name for the bin
    step: int  # the bins that are judged together
    recent_steps: int  # how far back a fault may be found to have begun
    period: int  # the bins that are summed into one part of the past, which lies before those steps
    periods: int
    lifetime: int  # the bins after which a fault with no traffic is over, and a mild one has become the usual
    checkpoint: int  # the bins between the states that are kept for good, from which late data is recomputed

    @property
    def memory(self) -> int:
        """Counts the bins before a step that can affect it."""
        return self.step * self.recent_steps + self.period * (self.periods + 1)

    def to_number(self, time: datetime) -> int:
        return int(np.datetime64(time.replace(tzinfo=None)).astype(f"M8[{self.unit}]").astype(np.int64))

    def to_time(self, number: int) -> datetime:
        time: datetime = np.datetime64(int(number), self.unit).astype("M8[us]").item()  # type: ignore[call-overload]
        return time.replace(tzinfo=UTC)

    def to_window(self, start: int, end: int) -> Window:
        return Window(self.to_time(start), self.to_time(end))


SCALES = {
    scale.bin.name: scale
    for scale in (
        Scale(TEN_MINUTES, "10m", step=6, recent_steps=24, period=144, periods=7, lifetime=1008, checkpoint=144),
        Scale(HOUR, "h", step=6, recent_steps=8, period=24, periods=14, lifetime=168, checkpoint=168),
        Scale(DAY, "D", step=1, recent_steps=14, period=1, periods=35, lifetime=14, checkpoint=32),
        Scale(MONTH, "M", step=1, recent_steps=3, period=1, periods=12, lifetime=3, checkpoint=12),
    )
}


class Vocabulary:
    """Numbers the values of each label, in any letter case. `unknown` is 0, and both ends share their numbers."""

    def __init__(self) -> None:
        self._codes: dict[str, dict[str, int]] = {}
        self._values: dict[str, list[str]] = {}

    def values(self, name: str) -> list[str]:
        return self._values.setdefault(_SHARED_BY_ENDS.get(name, name), [UNKNOWN])

    def has_values(self, name: str) -> bool:
        return len(self.values(name)) > 1

    def code(self, name: str, value: str | None) -> int:
        codes = self._codes.setdefault(_SHARED_BY_ENDS.get(name, name), {UNKNOWN: 0})
        if (code := codes.get(folded := fold_case(value or UNKNOWN))) is None:
            code = codes[folded] = len(codes)
            self.values(name).append(value or UNKNOWN)
        return code

    def encode(self, name: str, column: DictionaryColumn) -> np.ndarray:
        return column.each(lambda value: self.code(name, value), np.int32)


class Cells(dict[str, np.ndarray]):
    """Rows of traffic. A column of a selection is copied only when it is first used, since few of them ever are.

    Besides the labels and `time` there are the counts `succeeded` and `failed`, and `good` and `bad`: the same in
    pieces of evidence, where the files of one job, or the tries of one file, are one piece.
    """

    def __init__(self, vocabulary: Vocabulary, size: int, fetch: Callable[[str], np.ndarray], **columns: Any) -> None:
        super().__init__(columns)
        self.vocabulary, self.size, self._fetch = vocabulary, size, fetch
        self._rows: dict[tuple[str, str], np.ndarray] = {}

    def __missing__(self, name: str) -> np.ndarray:
        column = self[name] = self._fetch(name)
        return column

    def where(self, mask: np.ndarray) -> "Cells":
        return self.take(np.flatnonzero(mask))

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.vocabulary, len(rows), lambda name: self[name].take(rows))

    def find_rows(self, name: str, value: str) -> np.ndarray:
        """Returns the rows with a label's value. They are kept, since many suspects share their site."""
        if (name, value) not in self._rows:
            self._rows[name, value] = np.flatnonzero(self[name] == self.vocabulary.code(name, value))
        return self._rows[name, value]

    def during(self, start: int, end: int) -> "Cells":
        return self.where((self["time"] >= start) & (self["time"] < end))

    def replace(self, **columns: np.ndarray) -> "Cells":
        return Cells(self.vocabulary, self.size, self.__getitem__, **columns)

    def total(self, name: str) -> float:
        return float(self[name].sum())

    def sum_by(self, label: str, name: str) -> np.ndarray:
        """Sums a column for each code of a label."""
        return np.bincount(self[label], self[name], len(self.vocabulary.values(label)))

    def count_by(self, label: str, name: str) -> dict[str, float]:
        """Sums a column for each value of a label that has any, largest first."""
        sums, values = self.sum_by(label, name), self.vocabulary.values(label)
        return rank({values[code]: float(sums[code]) for code in np.flatnonzero(sums)})


def join(parts: Sequence[Cells]) -> Cells:
    size = sum(part.size for part in parts)
    return Cells(parts[0].vocabulary, size, lambda name: np.concatenate([part[name] for part in parts]))


def rank(counts: dict[str, Any]) -> dict[str, Any]:
    """Sorts by count, largest first. Ties go by name, so that the order in which data was loaded has no effect."""
    return dict(sorted(counts.items(), key=lambda item: (-round(item[1], 6), item[0])))


class Suspect(NamedTuple):
    """A slice of traffic: the rows that have all of the terms' values.

    With `both`, it also has the rows that match with source and destination swapped.
    """

    terms: tuple[tuple[str, str], ...] = ()
    both: bool = False

    @classmethod
    def of(cls, terms: Iterable[Sequence[str]], both: bool = False) -> "Suspect":
        ordered = sorted(terms, key=lambda term: DIMENSIONS.index(term[0]) if term[0] in DIMENSIONS else -1)
        return cls(tuple((name, value) for name, value in ordered), both)

    @property
    def ends(self) -> list[str]:
        return [name for name, _ in self.terms if name in ENDS]

    @property
    def conditions(self) -> list[str]:
        return [name for name, _ in self.terms if name not in ENDS]

    def get(self, name: str) -> str | None:
        return dict(self.terms).get(name)

    def add(self, name: str, value: str) -> "Suspect":
        return Suspect.of([*self.terms, (name, value)], self.both)

    def drop(self, *names: str) -> "Suspect":
        return Suspect(tuple(term for term in self.terms if term[0] not in names), self.both)

    def mirror(self) -> "Suspect":
        return Suspect.of((_OPPOSITE.get(name, name), value) for name, value in self.terms)

    def in_both_roles(self) -> "Suspect":
        """Adds the other direction. The result is written as a source, so that equal ones compare equal."""
        return Suspect((self if self.get("src") else self.mirror()).terms, both=True)

    def directions(self) -> list["Suspect"]:
        return [Suspect(self.terms), self.mirror()] if self.both else [self]

    def contains(self, other: "Suspect") -> bool:
        return all(any(set(own.terms) <= set(part.terms) for own in self.directions()) for part in other.directions())

    def find_rows(self, cells: Cells) -> np.ndarray:
        """Returns the numbers of its rows, in order."""
        if self.both:
            return np.flatnonzero(self.mask(cells))
        rows = cells.find_rows(*self.terms[0]) if self.terms else np.arange(cells.size)
        for name, value in self.terms[1:]:
            rows = rows[cells[name].take(rows) == cells.vocabulary.code(name, value)]
        return rows

    def mask(self, cells: Cells) -> np.ndarray:
        matches = np.zeros(cells.size, bool)
        for direction in self.directions():
            matches[direction.find_rows(cells)] = True
        return matches

    def select(self, cells: Cells) -> Cells:
        return cells.take(self.find_rows(cells)) if self.terms else cells
