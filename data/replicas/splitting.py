"""Dealing an input list into jobs, so that each event is in one job and each job has somewhere to run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.errors import QueryError
from . import spans
from .inputs import Entry

MAX_JOBS = 100_000
Sites = tuple[str, ...]


@dataclass(frozen=True)
class Job:
    number: str
    sites: Sites
    entries: list[Entry]


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # why, and which collection
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # collections, by remark

    def remarks(self) -> list[str]:
        return [
            f"Note: {remark}: {names[0]}" + (f" and {len(names) - 1:,} more" if names[1:] else "")
            for remark, names in self.notes.items()
        ]


def plan(
    entries: Iterable[Entry], known: Mapping[str, Mapping[str, Any]], most: int | None = None, keep_whole: bool = False
) -> Plan:
    """`known` has the catalogue's `sites`, `events`, `input_events` and `condalias`, by collection."""
    result = Plan()
    by_name: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_name[entry.collection].append(entry)
    # A job runs under one set of conditions, so aliases never share a file.
    groups: dict[Sites, dict[str | None, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for name, named in by_name.items():
        row = known.get(name)
        if not row or not row["sites"]:
            result.left_out.append(("Held nowhere" if row else "Unknown", name))
            continue
        for entry in _distinct(_checked(named, row, result), result):
            if most and entry.size is None:
                result.left_out.append(("Number of events unknown", name))
            else:
                groups[tuple(row["sites"])][entry.condalias].append(entry)
    for sites, blocks in groups.items():
        for block in blocks.values():
            for share in _shares(block, most, keep_whole) if most else [block]:
                result.jobs.append(Job(f"{len(result.jobs) + 1:04}", sites, share))
                if len(result.jobs) > MAX_JOBS:
                    raise QueryError(f"That makes over {MAX_JOBS:,} files. Allow more events in each.")
    return result


def _checked(named: list[Entry], row: Mapping[str, Any], result: Plan) -> Iterator[Entry]:
    """The entries, with what the catalogue says in place of what the file does."""
    for entry in named:
        if row["condalias"] and entry.condalias not in (None, row["condalias"]):
            result.notes["given the catalogue's condition alias, not the file's"].append(entry.collection)
        picked, events = entry.picked, entry.events if row["events"] is None else row["events"]
        is_open = spans.size(picked) is None
        if is_open and entry.events not in (None, events):
            result.notes["given the catalogue's number of events, not the file's"].append(entry.collection)
        # Beside a range, a comment's count may be of anything.
        if picked != spans.EVERYTHING and events is not None and (is_open or row["events"] is not None):
            picked = spans.without(picked, [(events + 1, spans.END)])
            if not picked:
                result.left_out.append(("No such events", entry.written()))
                continue
            if not is_open and picked != entry.picked:
                result.notes["given a range that ends at the last event"].append(entry.collection)
        inputs = entry.input_events if row["input_events"] is None else row["input_events"]
        yield Entry(entry.collection, picked, entry.selectors, events, inputs, row["condalias"] or entry.condalias)


def _distinct(entries: Iterable[Entry], result: Plan) -> list[Entry]:
    """One collection's entries, without any event twice."""
    named = list(entries)
    if len(named) < 2:
        return named
    by_selectors: dict[str, list[Entry]] = defaultdict(list)
    for entry in named:
        by_selectors[entry.selectors].append(entry)
    merged = {selectors: _joined(alike) for selectors, alike in by_selectors.items()}
    for entry in merged.values():
        if entry.selectors and "" in merged:
            beyond = [] if entry.events is None else [(entry.events + 1, spans.END)]
            entry.picked = spans.without(entry.picked, merged[""].picked + beyond)
    kept = [entry for entry in merged.values() if entry.picked]
    remark = "listed more than once, with each event kept once"
    if sum(bool(entry.selectors) for entry in kept) > 1:
        remark = "listed with several %select suffixes, which must not pick the same events"
    result.notes[remark].append(named[0].collection)
    return kept


def _joined(alike: list[Entry]) -> Entry:
    """An entry for the whole collection is the one whose count can be trusted."""
    best = max(alike, key=lambda entry: (entry.picked == spans.EVERYTHING, entry.size is not None))
    return replace(best, picked=spans.union(span for entry in alike for span in entry.picked))


def _shares(entries: list[Entry], most: int, keep_whole: bool) -> Iterator[list[Entry]]:
    share: list[Entry] = []
    room = most
    for entry in entries:
        size = entry.size or 0
        if share and size > room and (keep_whole or not room):
            yield share
            share, room = [], most
        if size > room:
            rest = [(1, size)] if entry.picked == spans.EVERYTHING else entry.picked
            while size > room:
                first, rest = spans.cut(rest, room)
                yield [*share, replace(entry, picked=first)]
                share, size, room = [], size - room, most
            entry = replace(entry, picked=rest)
        share.append(entry)
        room -= size
    yield share
