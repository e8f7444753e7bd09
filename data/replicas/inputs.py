"""A job's input list: the collections that a tcl file names, read and written."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import spans, tcl
from .names import SUFFIX
from .spans import Spans
from .tcl import Command, Computed, TclError

CONDITIONS = "condAlias"  # the variable that names a block's conditions
_COUNTS = re.compile(r"#\s*([0-9]{1,19})(?:\s*/\s*([0-9]{1,19}))?\s+events\b")
_ADDS_INPUT = re.compile(r"(?<![\w#])(lappend\s+(::)?inputList|input\s+add)\s")
_SUFFIX = re.compile(SUFFIX)
_DEEPEST = 20


@dataclass(slots=True)
class Entry:
    collection: str
    picked: Spans = field(default_factory=lambda: spans.EVERYTHING)
    selectors: str = ""  # suffixes other than event sequences, as written
    events: int | None = None  # in the whole collection
    input_events: int | None = None
    condalias: str | None = None
    about: str = ""

    @property
    def size(self) -> int | None:
        """With `selectors`, the job reads at most so many."""
        return self.events if self.picked == spans.EVERYTHING else spans.size(self.picked)

    def written(self) -> str:
        name = self.collection + self.selectors
        if self.picked == spans.EVERYTHING:
            return name
        if spans.size(self.picked) is None:
            return f"{name}%rejectEventSequence={spans.show(spans.complement(self.picked))}"
        return f"{name}%selectEventSequence={spans.show(self.picked)}"


@dataclass
class Inputs:
    entries: list[Entry] = field(default_factory=list)
    others: list[Command] = field(default_factory=list)  # commands that add no input
    _condalias: str | None = None

    def take(self, script: str, line: int = 1, depth: int = 0) -> None:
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
                case ["talkto", _, body] if depth < _DEEPEST and not isinstance(body, Computed):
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
                entry = _entry(name)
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


def read(script: str) -> Inputs:
    """Raises `TclError` where the list cannot be known without running the script."""
    inputs = Inputs()
    inputs.take(script.partition("\x1a")[0])  # Tcl's `source` stops at this mark, too
    return inputs


def _elements(listed: str, line: int) -> list[str]:
    if isinstance(listed, Computed):
        call = re.fullmatch(r"\[list(\s.*)?\]", listed, re.DOTALL)
        if not call:
            return [listed]
        listed = call[1] or ""
    return [word for command in tcl.commands(listed, line) for word in command.words]


def _entry(name: str) -> Entry:
    collection, *parts = _SUFFIX.split(name) if "%" in name else [name]
    entry = Entry(collection)
    if not collection:
        raise ValueError("a collection's name is blank")
    suffixes = list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))
    if sum(suffix[:2] == ("select", "EventSequence") for suffix in suffixes) > 1:
        raise ValueError("%selectEventSequence is given twice: write one list, such as 1-10,21-30")
    for verb, kind, value in suffixes:
        if kind != "EventSequence":
            entry.selectors += f"%{verb}{kind}={value}"
        else:
            named = spans.parse(value)
            entry.picked = spans.without(entry.picked, named if verb == "reject" else spans.complement(named))
    if not entry.picked:
        raise ValueError(f"the suffixes of {collection[:200]} leave no events")
    return entry


def of_row(row: Mapping[str, Any]) -> Entry:
    """From a row of a selection."""
    metadata = (f"{name} {row[name]}" for name in ("run", "period", "release", "tag") if row[name] is not None)
    entry = Entry(row["collection"], spans.EVERYTHING, "", row["events"], row["input_events"], row["condalias"])
    entry.about = ", ".join(metadata)
    if row["selected_events"] != row["events"]:
        entry.picked = [(1, row["selected_events"])]
    return entry


def summary(entries: list[Entry]) -> str:
    """Such as `2 collections, 150/9000 events`: those selected, and the input that they were selected from."""
    sized = [(entry, entry.size or 0) for entry in entries]
    events = str(sum(size for _, size in sized))
    if entries and all(entry.input_events is not None and entry.events is not None for entry in entries):
        # Of a collection that is cut, a share of the input in proportion.
        shares = ((e.input_events or 0) * size // e.events if e.events else e.input_events or 0 for e, size in sized)
        events += f"/{sum(shares)}"
    unknown = sum(entry.size is None for entry in entries)
    names = {entry.collection for entry in entries}
    count = f"{len(names)} collection{'s' * (len(names) != 1)}"
    return f"{count}, {events} events" + (f" and {unknown} of unknown size" if unknown else "")


def script(entries: Iterable[Entry], *heading: str) -> str:
    """One collection a line, with a conditions line wherever the alias changes."""
    return "\n".join([*map(tcl.comment, heading), *_lines(entries), ""])


def _lines(entries: Iterable[Entry]) -> Iterator[str]:
    condalias = None
    for entry in entries:
        if entry.condalias != condalias:
            condalias = entry.condalias
            yield f"\nset {CONDITIONS} {tcl.word(condalias or '')}"
        if entry.events is not None:
            counts = str(entry.events) if entry.input_events is None else f"{entry.events}/{entry.input_events}"
            yield tcl.comment(f"{counts} events{entry.about and ', ' + entry.about}")
        yield f"lappend inputList {tcl.word(entry.written())}"
