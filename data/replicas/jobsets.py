"""A job set's files: numbered tcl files and their index, in a folder or a zip."""

import io
import os
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import GridboardError, InputError
from ..query.source import Source
from . import index, inputs
from .inputs import Entry, Inputs
from .jobs import LANGUAGES, MARK
from .listings import Located
from .splitting import Job, Sites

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


def read_inputs(path: Path) -> Inputs:
    try:
        listed = inputs.read(read_text(path))
    except ValueError as error:
        raise InputError(f"{path}, {error}.") from error
    if not listed.entries:
        raise InputError(f"{path}: names no collection with `lappend inputList` or `input add`.")
    return listed


def look_up(source: Source, entries: Iterable[Entry]) -> dict[str, dict[str, Any]]:
    rows = source.query(Located(collection=tuple(entry.collection for entry in entries))).rows
    return {row["collection"]: row for row in rows.to_pylist()}


def files(name: str, jobs: list[Job]) -> dict[str, str]:
    texts = {
        f"{name}-{job.number}.tcl": inputs.script(
            job.entries, f"{MARK}: {inputs.summary(job.entries)}", f"On disk at {', '.join(job.sites)}"
        )
        for job in jobs
    }
    return texts | {index.NAME: index.write(jobs)}


def replace_set(folder: Path, name: str, texts: Mapping[str, str]) -> None:
    """Puts a job set in place of an earlier one of that name, whose spare files would run some events twice."""
    present = _file_names(folder)
    earlier = {file for file in present if _TCL.fullmatch(file) and _is_ours(folder / file)}
    if others := {file.rpartition("-")[0] for file in earlier} - {name}:
        raise GridboardError(f"{folder} holds the job set {min(others)}, and has one index. Choose another --out.")
    if index.NAME in present and _is_index(folder / index.NAME):
        earlier.add(index.NAME)
    if strangers := (present - earlier) & texts.keys():
        raise GridboardError(f"{folder / min(strangers)} is not from an earlier job set. Move it, or change --out.")
    stems = (file.removesuffix(".tcl") for file in earlier if file != index.NAME)
    descriptions = {f"{stem}.{language.extension}" for stem in stems for language in LANGUAGES.values()}
    # The index goes first and is written last, so a set that is cut short has none.
    write(folder, texts, sorted(earlier | (descriptions & present), key=lambda file: file != index.NAME))


def write(folder: Path, texts: Mapping[str, str], stale: Iterable[str] = ()) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
        for name, text in texts.items():
            (folder / name).write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise GridboardError(f"Cannot write {error.filename or folder}: {error.strerror}.") from error


def read_set(path: Path, name: str | None = None) -> dict[str, Sites]:
    """The sites of each job in an index, by the name of its tcl file without `.tcl`."""
    try:
        numbers = index.read(read_text(path))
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


def zipped(folder: str, texts: Mapping[str, str]) -> bytes:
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
        return not text or bool(index.read(text))
    except ValueError:
        return False
