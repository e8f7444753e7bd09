"""Splits an input list into jobs, and reads and writes the index that says where each can run.

Each event is in exactly one job. A line of the index has some sites, then the numbers of their jobs.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.errors import QueryError
from .input_list import ALL_EVENTS, LAST_EVENT, InputEntry, count_events, subtract, take_events, union

MAX_JOBS = 100_000
Sites = tuple[str, ...]


@dataclass(frozen=True)
class TclJob:
    number: str
    sites: Sites
    entries: list[InputEntry]


@dataclass
class JobPlan:
    jobs: list[TclJob] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # why, and which collection
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # collections, by remark

    def remarks(self) -> list[str]:
        return [
            f"Note: {remark}: {names[0]}" + (f" and {len(names) - 1:,} more" if names[1:] else "")
            for remark, names in self.notes.items()
        ]


def plan_jobs(
    entries: Iterable[InputEntry],
    known: Mapping[str, Mapping[str, Any]],
    max_events: int | None = None,
    keep_whole: bool = False,
) -> JobPlan:
    """Groups entries by the sites that hold them, and cuts each group into jobs of at most `max_events`.

    `known` has the catalogue's `sites`, `events`, `input_events` and `condalias`, by collection.
    """
    result = JobPlan()
    by_name: dict[str, list[InputEntry]] = defaultdict(list)
    for entry in entries:
        by_name[entry.collection].append(entry)
    # A job runs under one set of conditions, so aliases never share a file.
    groups: dict[Sites, dict[str | None, list[InputEntry]]] = defaultdict(lambda: defaultdict(list))
    for name, named in by_name.items():
        row = known.get(name)
        if not row or not row["sites"]:
            result.left_out.append(("Held nowhere" if row else "Unknown", name))
            continue
        for entry in _dedup(_with_catalogue(named, row, result), result):
            if max_events and entry.size is None:
                result.left_out.append(("Number of events unknown", name))
            else:
                groups[tuple(row["sites"])][entry.condalias].append(entry)
    for sites, blocks in groups.items():
        for block in blocks.values():
            for job in _fill_jobs(block, max_events, keep_whole) if max_events else [block]:
                result.jobs.append(TclJob(f"{len(result.jobs) + 1:04}", sites, job))
                if len(result.jobs) > MAX_JOBS:
                    raise QueryError(f"That makes over {MAX_JOBS:,} files. Allow more events in each.")
    return result


def _with_catalogue(named: list[InputEntry], row: Mapping[str, Any], result: JobPlan) -> Iterator[InputEntry]:
    """Yields the entries, with the catalogue's counts and condition alias in place of the file's."""
    for entry in named:
        if row["condalias"] and entry.condalias not in (None, row["condalias"]):
            result.notes["given the catalogue's condition alias, not the file's"].append(entry.collection)
        selected, events = entry.selected, entry.events if row["events"] is None else row["events"]
        is_open = count_events(selected) is None
        if is_open and entry.events not in (None, events):
            result.notes["given the catalogue's number of events, not the file's"].append(entry.collection)
        # Beside a range, a comment's count may be of anything.
        if selected != ALL_EVENTS and events is not None and (is_open or row["events"] is not None):
            selected = subtract(selected, [(events + 1, LAST_EVENT)])
            if not selected:
                result.left_out.append(("No such events", entry.written()))
                continue
            if not is_open and selected != entry.selected:
                result.notes["given a range that ends at the last event"].append(entry.collection)
        inputs = entry.input_events if row["input_events"] is None else row["input_events"]
        yield InputEntry(
            entry.collection, selected, entry.selectors, events, inputs, row["condalias"] or entry.condalias
        )


def _dedup(entries: Iterable[InputEntry], result: JobPlan) -> list[InputEntry]:
    """Merges one collection's entries, so that no event is selected twice."""
    named = list(entries)
    if len(named) < 2:
        return named
    by_selectors: dict[str, list[InputEntry]] = defaultdict(list)
    for entry in named:
        by_selectors[entry.selectors].append(entry)
    merged = {selectors: _merge_entries(alike) for selectors, alike in by_selectors.items()}
    for entry in merged.values():
        if entry.selectors and "" in merged:
            beyond = [] if entry.events is None else [(entry.events + 1, LAST_EVENT)]
            entry.selected = subtract(entry.selected, merged[""].selected + beyond)
    kept = [entry for entry in merged.values() if entry.selected]
    remark = "listed more than once, with each event kept once"
    if sum(bool(entry.selectors) for entry in kept) > 1:
        remark = "listed with several %select suffixes, which must not pick the same events"
    result.notes[remark].append(named[0].collection)
    return kept


def _merge_entries(alike: list[InputEntry]) -> InputEntry:
    """Joins the entries' ranges. The count of an entry for the whole collection is the one to trust."""
    best = max(alike, key=lambda entry: (entry.selected == ALL_EVENTS, entry.size is not None))
    return replace(best, selected=union(span for entry in alike for span in entry.selected))


def _fill_jobs(entries: list[InputEntry], max_events: int, keep_whole: bool) -> Iterator[list[InputEntry]]:
    """Yields the entries of each job, cutting collections so that it is full."""
    job: list[InputEntry] = []
    room = max_events
    for entry in entries:
        size = entry.size or 0
        if job and size > room and (keep_whole or not room):
            yield job
            job, room = [], max_events
        if size > room:
            rest = [(1, size)] if entry.selected == ALL_EVENTS else entry.selected
            while size > room:
                first, rest = take_events(rest, room)
                yield [*job, replace(entry, selected=first)]
                job, size, room = [], size - room, max_events
            entry = replace(entry, selected=rest)
        job.append(entry)
        room -= size
    yield job


INDEX_FILE = "index.txt"
_NUMBER = re.compile(r"[0-9]{4,}")
# A site's name may have blanks, so only a comma or a number ends it.
_SEPARATOR = re.compile(rf",|(?<![^\s,])({_NUMBER.pattern})(?![^\s,])")


def write_index(jobs: Iterable[TclJob]) -> str:
    groups: dict[Sites, list[str]] = defaultdict(list)
    for job in jobs:
        groups[job.sites].append(job.number)
    return "".join(f"{', '.join(sites)} {', '.join(numbers)}\n" for sites, numbers in groups.items())


def parse_index(text: str) -> dict[str, Sites]:
    """Returns each job's sites, by its number. Raises `ValueError`.

    Numbers may be on their sites' line or on the next.
    """
    files: dict[str, Sites] = {}
    sites: list[str] = []
    has_files = False
    for line, word, opens_line in _words(text):
        if _NUMBER.fullmatch(word):
            if not sites or word in files:
                fault = "is listed twice" if sites else "has no site before it"
                raise ValueError(f"line {line}: the file {word} {fault}")
            files[word], has_files = tuple(dict.fromkeys(sites)), True
        elif word.startswith("#") or (has_files and not opens_line and re.fullmatch("[0-9]+", word)):
            raise ValueError(f"line {line}: {word[:20]} is not a file's number, which has four digits, as in 0003")
        elif has_files or not sites:
            sites, has_files = [word], False
        elif opens_line:
            raise ValueError(f"line {line}: the sites before it, {', '.join(sites)[:200]}, have no files")
        else:
            sites.append(word)
    if sites and not has_files:
        raise ValueError(f"{', '.join(sites)[:200]} has no files. A file's number has four digits, as in 0003")
    if not files:
        raise ValueError("it lists no files")
    return files


def _words(text: str) -> Iterator[tuple[int, str, bool]]:
    """Yields sites and numbers, each with its line and whether it opens one that no comma continues."""
    opens_line = True
    for line, content in enumerate(text.split("\n"), 1):
        content = re.sub(r"(^|\s)#.*", "", content).strip()
        for word in (part.strip() for part in _SEPARATOR.split(content) if part and part.strip()):
            yield line, word, opens_line
            opens_line = False
        if content:
            opens_line = not content.endswith(",")
