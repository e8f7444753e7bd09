"""Reads and writes a job's input list: the collections, and ranges of events, that a tcl file names."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import tcl
from .filter import SUFFIX
from .tcl import Command, Computed, TclError

# Events of a collection: sorted ranges that do not touch, counted from 1, with both ends included.
Ranges = list[tuple[int, int]]
LAST_EVENT = 2**64  # stands for the last event of a collection whose size is not known
ALL_EVENTS = [(1, LAST_EVENT)]


def parse_ranges(text: str) -> Ranges:
    """Reads `1-100,250,300-400`."""
    ranges = []
    for part in text.split(","):
        found = re.fullmatch(r"([0-9]{1,19})(?:-([0-9]{1,19}))?", part.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]):
            raise ValueError(f"{part[:40]!r} is not a range of events such as 1-1000, counted from 1")
        ranges.append((int(found[1]), int(found[2] or found[1])))
    return union(ranges)


def format_ranges(ranges: Ranges) -> str:
    return ",".join(f"{first}-{last}" for first, last in ranges)


def count_events(ranges: Ranges) -> int | None:
    return None if ranges and ranges[-1][1] == LAST_EVENT else sum(last - first + 1 for first, last in ranges)


def union(ranges: Iterable[tuple[int, int]]) -> Ranges:
    joined: Ranges = []
    for first, last in sorted(ranges):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = (joined[-1][0], max(last, joined[-1][1]))
        else:
            joined.append((first, last))
    return joined


def complement(ranges: Ranges) -> Ranges:
    firsts, lasts = [1, *(last + 1 for _, last in ranges)], [*(first - 1 for first, _ in ranges), LAST_EVENT]
    return [(first, last) for first, last in zip(firsts, lasts, strict=True) if first <= last]


def subtract(ranges: Ranges, others: Ranges) -> Ranges:
    return complement(union(complement(ranges) + others)) if others else ranges


def take_events(ranges: Ranges, count: int) -> tuple[Ranges, Ranges]:
    """Returns the first `count` events, and the rest."""
    for place, (first, last) in enumerate(ranges):
        if count <= last - first:
            taken = [(first, first + count - 1)] if count else []
            return ranges[:place] + taken, [(first + count, last), *ranges[place + 1 :]]
        count -= last - first + 1
    return ranges, []


CONDITIONS = "condAlias"  # the variable that names a block's conditions
_COUNTS = re.compile(r"#\s*([0-9]{1,19})(?:\s*/\s*([0-9]{1,19}))?\s+events\b")
_ADDS_INPUT = re.compile(r"(?<![\w#])(lappend\s+(::)?inputList|input\s+add)\s")
_SUFFIX = re.compile(SUFFIX)
_MAX_DEPTH = 20


@dataclass(slots=True)
class InputEntry:
    """One collection in an input list, with the events that are selected from it."""

    collection: str
    selected: Ranges = field(default_factory=lambda: ALL_EVENTS)
    selectors: str = ""  # suffixes other than event sequences, as written
    events: int | None = None  # in the whole collection
    input_events: int | None = None
    condalias: str | None = None
    about: str = ""

    @property
    def size(self) -> int | None:
        """Returns the number of selected events, if known. With `selectors` it is an upper bound."""
        return self.events if self.selected == ALL_EVENTS else count_events(self.selected)

    def written(self) -> str:
        name = self.collection + self.selectors
        if self.selected == ALL_EVENTS:
            return name
        if count_events(self.selected) is None:
            return f"{name}%rejectEventSequence={format_ranges(complement(self.selected))}"
        return f"{name}%selectEventSequence={format_ranges(self.selected)}"


@dataclass
class InputList:
    entries: list[InputEntry] = field(default_factory=list)
    others: list[Command] = field(default_factory=list)  # commands that add no input
    _condalias: str | None = None

    def take(self, script: str, line: int = 1, depth: int = 0) -> None:
        """Adds the entries of a script, or of a block within one that begins at `line`."""
        for command in tcl.commands(script, line):
            match command.words:
                case ["lappend", "inputList" | "::inputList", *names] | ["input", "add", *names]:
                    self._add(command, names)
                case ["set", "inputList" | "::inputList", listed]:
                    if self.entries:
                        raise TclError(command.line, "`set inputList` would drop the collections above: use lappend")
                    self._add(command, _elements(listed, command.line))
                case ["set", name, value] if name == CONDITIONS and not isinstance(value, Computed):
                    self._condalias = value or None
                case ["talkto", _, body] if depth < _MAX_DEPTH and not isinstance(body, Computed):
                    self.take(body, command.line, depth + 1)
                case ["foreach", _, "$inputList", _] | ["module" | "mod", "talk", _] | ["exit"] | ["global", *_]:
                    pass  # these only hand the list to the input module
                case _:
                    self._pass_over(command)

    def _add(self, command: Command, names: list[str]) -> None:
        counts = _COUNTS.match(command.comment) if len(names) == 1 else None
        for name in names:
            if isinstance(name, Computed):
                raise TclError(command.line, f"{name[:60]} needs the file to be run: write the names out in full")
            try:
                entry = _parse_entry(name)
            except ValueError as error:
                raise TclError(command.line, str(error)) from None
            if counts:
                entry.events, entry.input_events = int(counts[1]), int(counts[2]) if counts[2] else None
            entry.condalias = self._condalias
            self.entries.append(entry)

    def _pass_over(self, command: Command) -> None:
        lines = (line for word in command.words for line in word.split("\n") if not line.lstrip().startswith("#"))
        if _ADDS_INPUT.search(" ".join(lines)):
            fault = f"`{command.words[0][:30]}` adds input only when it is run: list the collections outside it"
            raise TclError(command.line, fault)
        self.others.append(command)


def parse_script(script: str) -> InputList:
    """Reads a tcl script. Raises `TclError` where the list cannot be known without running it."""
    inputs = InputList()
    inputs.take(script.partition("\x1a")[0])  # Tcl's `source` stops at this mark, too
    return inputs


def _elements(listed: str, line: int) -> list[str]:
    if isinstance(listed, Computed):
        call = re.fullmatch(r"\[list(\s.*)?\]", listed, re.DOTALL)
        if not call:
            return [listed]
        listed = call[1] or ""
    return [word for command in tcl.commands(listed, line) for word in command.words]


def _parse_entry(name: str) -> InputEntry:
    collection, *parts = _SUFFIX.split(name) if "%" in name else [name]
    entry = InputEntry(collection)
    if not collection:
        raise ValueError("a collection's name is blank")
    suffixes = list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))
    if sum(suffix[:2] == ("select", "EventSequence") for suffix in suffixes) > 1:
        raise ValueError("%selectEventSequence is given twice: write one list, such as 1-10,21-30")
    for verb, kind, value in suffixes:
        if kind != "EventSequence":
            entry.selectors += f"%{verb}{kind}={value}"
        else:
            named = parse_ranges(value)
            entry.selected = subtract(entry.selected, named if verb == "reject" else complement(named))
    if not entry.selected:
        raise ValueError(f"the suffixes of {collection[:200]} leave no events")
    return entry


def entry_from_row(row: Mapping[str, Any]) -> InputEntry:
    """Makes an entry from a row of `selection`."""
    metadata = (f"{name} {row[name]}" for name in ("run", "period", "release", "tag") if row[name] is not None)
    entry = InputEntry(row["collection"], ALL_EVENTS, "", row["events"], row["input_events"], row["condalias"])
    entry.about = ", ".join(metadata)
    if row["selected_events"] != row["events"]:
        entry.selected = [(1, row["selected_events"])]
    return entry


def summarise(entries: list[InputEntry]) -> str:
    """Describes entries, as in `2 collections, 150/9000 events`: those selected, and the input to them."""
    sized = [(entry, entry.size or 0) for entry in entries]
    events = str(sum(size for _, size in sized))
    if entries and all(entry.input_events is not None and entry.events is not None for entry in entries):
        # Of a collection that is cut, a share of the input in proportion.
        shares = ((e.input_events or 0) * size // e.events if e.events else e.input_events or 0 for e, size in sized)
        events += f"/{sum(shares)}"
    unknown = sum(entry.size is None for entry in entries)
    names = {entry.collection for entry in entries}
    count = "1 collection" if len(names) == 1 else f"{len(names)} collections"
    return f"{count}, {events} events" + (f" and {unknown} of unknown size" if unknown else "")


def write_script(entries: Iterable[InputEntry], *heading: str) -> str:
    """Returns a tcl script with one collection a line, and a conditions line wherever the alias changes."""
    return "\n".join([*map(tcl.comment, heading), *_lines(entries), ""])


def _lines(entries: Iterable[InputEntry]) -> Iterator[str]:
    condalias = None
    for entry in entries:
        if entry.condalias != condalias:
            condalias = entry.condalias
            yield f"\nset {CONDITIONS} {tcl.word(condalias or '')}"
        if entry.events is not None:
            counts = str(entry.events) if entry.input_events is None else f"{entry.events}/{entry.input_events}"
            yield tcl.comment(f"{counts} events{entry.about and ', ' + entry.about}")
        yield f"lappend inputList {tcl.word(entry.written())}"
