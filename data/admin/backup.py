"""Copying a store as it is at one moment, while it is being written.

The store is only read, and no lock of it is taken. So the same code restores from a read-only backup. Manifests are
read and copied as they are, since opening a store of an older format would rewrite it.
"""

import shutil
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ..collector.spool import Spool
from ..core.errors import StoreError
from ..query.session import NOTES_FILE, SIGNED_OUT_FOLDER
from ..store import File, Snapshot, Store
from ..store.manifest import decode
from ..store.store import UNFINISHED_BACKUP
from ..store.transaction import MANIFEST, TABLES, sync
from .damage import check_file

Progress = Callable[[str, float], None]  # is told what is being done, and what further share of the work is done


class Copied(NamedTuple):
    new_files: int
    all_files: int
    notes: Path | None  # where they came from, if there were any


def back_up(
    store: Store, folder: Path, notes: Path | None = None, progress: Progress = lambda doing, share: None
) -> Copied:
    """Makes `folder` a store with the same data, queue and notes. `notes` is their file, if it is not in the store.

    Every file of the store and of the backup is checked, and only those that the backup lacks are copied. The
    manifest comes last, so an interruption leaves the earlier backup whole, or a folder that is not a store.
    """
    source, target = store.root, Store(folder).root
    found_notes = next((path for path in (notes, source / NOTES_FILE) if path and path.exists()), None)
    try:
        _check_target(source, target)
        if not (target / MANIFEST).exists():
            target.mkdir(parents=True, exist_ok=True)
            (target / UNFINISHED_BACKUP).touch()
            sync(target)
        with FileLock(target / "writer.lock"):
            # The queue comes first, so a message that is being loaded is in it or in the tables. Both is harmless.
            queued = _copy_queue(source, target)
            manifest, listed, copied = _copy_tables(source, target, progress)
            for home in [source, notes.parent] if notes else [source]:
                _copy_signed_out(home, target)
            if found_notes:
                _copy_notes(found_notes, target / NOTES_FILE)
            _publish(target, manifest, listed | queued)
    except OSError as error:
        raise StoreError(f"Cannot make the backup: {error}. Any earlier one in {target} is intact.") from error
    return Copied(len(copied & listed), len(listed), found_notes)


def _read_manifest(root: Path) -> tuple[bytes, Snapshot]:
    text = (root / MANIFEST).read_bytes()
    return text, decode(root, text)


def _check_target(source: Path, target: Path) -> None:
    if not (source / MANIFEST).exists():
        Store(source).snapshot()  # This explains a lost manifest or an unfinished backup.
        raise StoreError(f"There is no store at {source}.")
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise StoreError("The backup and the store must not be inside one another.")
    if (target / MANIFEST).exists():
        (_, own), (_, other) = _read_manifest(source), _read_manifest(target)
        if other.id != own.id:
            raise StoreError(f"{target} holds another store. Choose an empty folder.")
        if other.version > own.version:
            raise StoreError(f"{target} is newer than {source}, and would lose data. Choose an empty folder.")
    elif target.exists() and not (_is_empty(target) or (target / UNFINISHED_BACKUP).exists()):
        raise StoreError(f"{target} is neither empty nor an earlier backup. Choose another folder.")


def _is_empty(folder: Path) -> bool:
    """Says whether it holds nothing but what a new file system does."""
    return folder.is_dir() and all(path.name == "lost+found" for path in folder.iterdir())


def _copy_tables(source: Path, target: Path, progress: Progress) -> tuple[bytes, set[str], set[str]]:
    """Copies the files of one manifest. Returns it, the files that it lists, and those that had to be copied.

    A writer deletes replaced files after a while. If one has gone, the copy moves on to the newest manifest and
    keeps what it has, so each pass is shorter than the last.
    """
    checked: set[File] = set()
    copied: set[str] = set()
    while True:
        manifest, snapshot = _read_manifest(source)
        files = [file for table in snapshot.tables for file in snapshot.files(table)]
        for file in files:
            if file in checked:
                continue
            try:
                if _copy_checked(snapshot, file, target):
                    copied.add(file.path)
            except (StoreError, FileNotFoundError):
                if file.path in _read_manifest(source)[1].listed():
                    raise
                break
            checked.add(file)
            progress("Checking and copying", 1 / len(files))
        else:
            return manifest, snapshot.listed(), copied


def _copy_checked(snapshot: Snapshot, file: File, target: Path) -> bool:
    """Checks a file, and copies it unless the backup has it whole: a name is never reused. Tells if it did."""
    backup = Snapshot(target, snapshot.id)
    is_there = not check_file(backup, file, deep=True)
    if defect := check_file(snapshot, file, deep=True):
        cure = f"Copy the sound one from {target}." if is_there else "`gridboard doctor --deep` gives the cure."
        raise StoreError(f"{snapshot.path(file)} {defect.text}, so no backup was made. {cure}")
    if is_there:
        return False
    _copy_file(Path(snapshot.path(file)), Path(backup.path(file)))
    if defect := check_file(backup, file, deep=True):
        raise StoreError(f"The copy {backup.path(file)} {defect.text}, so no backup was made. Check that disk.")
    return True


def _copy_file(original: Path, target: Path) -> None:
    """Copies a file so that it appears whole or not at all, and can be written whatever the original's mode."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_suffix(".draft")
    shutil.copyfile(original, draft)
    sync(draft)
    draft.replace(target)


def _copy_queue(source: Path, target: Path) -> set[str]:
    """Copies the messages that wait to be loaded, which the broker no longer has. Returns their files' names."""
    spool, names = Spool(source), set()
    if spool.folder.exists():
        Spool(target).create()
        for path in spool.folder.iterdir():  # Unlike a glob, this fails on a folder that may not be read.
            if path.suffix in (".arrow", ".damaged"):
                with suppress(FileNotFoundError):  # It has been loaded meanwhile.
                    _copy_file(path, target / path.relative_to(source))
                    names.add(str(path.relative_to(source)))
    return names


def _copy_signed_out(folder: Path, target: Path) -> None:
    if folder.resolve() != target:
        for path in (folder / SIGNED_OUT_FOLDER).glob("*"):
            with suppress(FileNotFoundError):  # It has expired meanwhile.
                _copy_file(path, target / SIGNED_OUT_FOLDER / path.name)


def _copy_notes(notes: Path, target: Path) -> None:
    """Copies the notes in one transaction, while shifters write."""
    if notes.resolve() == target:
        return
    try:
        with (
            closing(sqlite3.connect(f"{notes.absolute().as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect(target)) as copy,
        ):
            original.backup(copy)
    except sqlite3.Error as error:
        raise StoreError(f"Cannot copy the notes in {notes} to {target}, so no backup was made: {error}.") from error


def _publish(target: Path, manifest: bytes, names: set[str]) -> None:
    """Makes the files with these names the backup, and deletes those that it no longer needs."""
    for folder in {target / folder for name in names for folder in Path(name).parents}:
        sync(folder)
    draft = target / f"{MANIFEST}.new"
    draft.write_bytes(manifest)
    sync(draft)
    draft.replace(target / MANIFEST)
    sync(target)
    (target / UNFINISHED_BACKUP).unlink(missing_ok=True)
    for path in _list_copies(target):
        if str(path.relative_to(target)) not in names:
            path.unlink()


def _list_copies(target: Path) -> Iterable[Path]:
    for folder in (target / TABLES, Spool(target).folder):
        yield from (path for path in folder.rglob("*") if path.suffix in (".parquet", ".arrow", ".damaged", ".draft"))
