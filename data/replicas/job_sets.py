"""A job set: numbered tcl files, their index and their job files, in a folder or a zip."""

import io
import os
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import pyarrow.compute as pc
from pydantic import field_validator

from ..core import units
from ..core.errors import GridboardError, InputError, QueryError
from ..query.redaction import HIDDEN
from ..query.session import Session
from . import input_list, job_files, splitting
from .input_list import InputEntry, InputList
from .job_files import LANGUAGES, MARK
from .queries import Completeness, EventCount, Located, SelectedCollections
from .splitting import INDEX_FILE, Sites, TclJob, parse_index, write_index

_MAX_BYTES = 500_000_000
_TCL = re.compile(r".*-[0-9]{4,}\.tcl", re.DOTALL)


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if len(text) > _MAX_BYTES:
        raise InputError(f"{path}: is over {_MAX_BYTES // 10**6} MB. Split it.")
    if "\x00" in text[:4096]:
        raise InputError(f"{path}: is not UTF-8 text. Save it as that.")
    return text


def read_inputs(path: Path) -> InputList:
    try:
        listed = input_list.parse_script(read_text(path))
    except ValueError as error:
        raise InputError(f"{path}, {error}.") from error
    if not listed.entries:
        raise InputError(f"{path}: names no collection with `lappend inputList` or `input add`.")
    return listed


def look_up(session: Session, entries: Iterable[InputEntry]) -> dict[str, dict[str, Any]]:
    rows = session.query(Located(collection=tuple(entry.collection for entry in entries))).rows
    return {row["collection"]: row for row in rows.to_pylist()}


def write_tcl_files(name: str, jobs: list[TclJob]) -> dict[str, str]:
    """Returns the texts of the jobs' tcl files and of their index, by file name."""
    texts = {
        f"{name}-{job.number}.tcl": input_list.write_script(
            job.entries, f"{MARK}: {input_list.summarise(job.entries)}", f"On disk at {', '.join(job.sites)}"
        )
        for job in jobs
    }
    return texts | {INDEX_FILE: write_index(jobs)}


def replace_set(folder: Path, name: str, texts: Mapping[str, str]) -> None:
    """Puts a job set in place of an earlier one of that name, whose spare files would run some events twice."""
    present = _file_names(folder)
    earlier = {file for file in present if _TCL.fullmatch(file) and _is_ours(folder / file)}
    if others := {file.rpartition("-")[0] for file in earlier} - {name}:
        raise GridboardError(f"{folder} holds the job set {min(others)}, and has one index. Choose another --out.")
    if INDEX_FILE in present and _is_index(folder / INDEX_FILE):
        earlier.add(INDEX_FILE)
    if foreign := (present - earlier) & texts.keys():
        raise GridboardError(f"{folder / min(foreign)} is not from an earlier job set. Move it, or change --out.")
    stems = (file.removesuffix(".tcl") for file in earlier if file != INDEX_FILE)
    descriptions = {f"{stem}.{language.extension}" for stem in stems for language in LANGUAGES.values()}
    # The index goes first and is written last, so a set that is cut short has none.
    write_files(folder, texts, sorted(earlier | (descriptions & present), key=lambda file: file != INDEX_FILE))


def write_files(folder: Path, texts: Mapping[str, str], stale: Iterable[str] = ()) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
        for name, text in texts.items():
            (folder / name).write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise GridboardError(f"Cannot write {error.filename or folder}: {error.strerror}.") from error


def read_set(path: Path, name: str | None = None) -> dict[str, Sites]:
    """Returns the sites of each job in an index, by the name of its tcl file without `.tcl`."""
    try:
        numbers = parse_index(read_text(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from error
    present = {file.removesuffix(".tcl") for file in _file_names(path.parent) if _TCL.fullmatch(file)}
    names = [name] if name else sorted({stem.rpartition("-")[0] for stem in present})
    if len(names) > 1:
        raise InputError(f"{path.parent} has tcl files named {' and '.join(names[:5])}. Choose with --name.")
    jobs = {f"{names[0] if names else 'NAME'}-{number}": sites for number, sites in numbers.items()}
    if absent := jobs.keys() - present:
        raise InputError(f"{path}: lists {min(absent)}.tcl, which is not beside it.")
    return jobs


def _zip(folder: str, texts: Mapping[str, str]) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in texts.items():
            archive.writestr(f"{folder}/{name}", text)
    return output.getvalue()


def _file_names(folder: Path) -> set[str]:
    return set(next(os.walk(folder), ("", [], []))[2])


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(100).startswith(f"# {MARK}".encode())
    except OSError:
        return False


def _is_index(path: Path) -> bool:
    try:
        text = read_text(path)
        return not text or bool(parse_index(text))
    except ValueError:
        return False


MAX_COLLECTIONS, MAX_JOBS = 50_000, 10_000
_NAME = "jobs"


class JobSet(SelectedCollections):
    """The parameters of the page's zip."""

    events_per_file: EventCount | None = None
    language: Literal["htcondor", "edg", "dirac"] = "htcondor"
    executable: str = job_files.EXECUTABLE
    avoid_trouble: bool = False

    @field_validator("executable")
    @classmethod
    def _check_executable(cls, name: str) -> str:
        if not job_files.SAFE_FILE.fullmatch(name):
            raise ValueError(job_files.SAFE_FILE_RULE)
        return name

    def describe(self, session: Session, matching: int) -> str:
        """Says what the zip would hold, given how many collections match. It is quick enough for every render."""
        if matching > MAX_COLLECTIONS:
            raise QueryError(
                f"Narrow the selection to {MAX_COLLECTIONS:,} collections, or use `gridboard replicas select`."
            )
        rows = session.query(self.convert_to(SelectedCollections)).rows
        if pc.any(pc.starts_with(rows["collection"], HIDDEN)).as_py():
            raise QueryError("A public server hides the names of these collections, so it writes no jobs for them.")
        selected = list(zip(rows["selected_events"].to_pylist(), rows["sites"].to_pylist(), strict=True))
        held = [events or 0 for events, sites in selected if sites]
        if not held:
            raise QueryError("No site has any of these on disk.")
        if self.events_per_file and all(events is None for events, sites in selected if sites):
            raise QueryError("events_per_file: the catalogue does not say how many events these collections have.")
        if self.events_per_file and sum(held) > self.events_per_file * MAX_JOBS:
            raise QueryError(f"That makes over {MAX_JOBS:,} jobs. Allow more events in each.")
        words = f"{units.counted(len(held), 'collection')} with {sum(held):,} events, in one version of each run."
        if nowhere := len(selected) - len(held):
            words += f" It leaves out {nowhere:,} that no site has on disk."
        if self.events and sum(events for events, _ in selected) < self.events:
            words += f" There are not {self.events:,} events."
        return words

    def build_zip(self, session: Session, avoid: Mapping[str, str]) -> bytes:
        """Returns the job set. `avoid` is as for `job_files.restrict_sites`."""
        whole = session.query(self.convert_to(Completeness))
        outline = self.describe(session, sum(row["collections"] for row in whole.records() if row["site"] is None))
        result = session.query(self.convert_to(SelectedCollections))
        if result.missing:
            raise GridboardError(f"{', '.join(result.missing)} did not answer, so the job set would be incomplete.")
        known = {row["collection"]: row for row in result.rows.to_pylist()}
        entries = [input_list.entry_from_row(row) for row in known.values()]
        naming = job_files.read_naming(session)
        plan = splitting.plan_jobs(entries, job_files.as_resources(naming, known), self.events_per_file)
        named = {f"{_NAME}-{job.number}": job.sites for job in plan.jobs}
        sites, remarks = job_files.restrict_sites(named, naming, avoid)
        descriptions = job_files.write_job_files(sites, self.language, self.executable)
        report = [self.caption() or "The whole catalogue", outline, *remarks, *map(": ".join, plan.left_out)]
        texts = {
            "README.txt": "".join(f"{line}\n" for line in report),
            "selection.tcl": input_list.write_script(entries, f"Selected {input_list.summarise(entries)}", report[0]),
        }
        return _zip(_NAME, texts | write_tcl_files(_NAME, plan.jobs) | descriptions)
