"""Copying a store as it is at one moment, while it is being written."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from ..core.errors import StoreError
from ..incidents.notes import NoteStore
from ..query.session import NOTES_FILE
from ..store import Snapshot, Store
from ..store.manifest import encode
from ..store.transaction import MANIFEST
from .damage import fault


def back_up(store: Store, folder: Path) -> tuple[int, int]:
    """Makes `folder` a store with the same data. Returns how many files were copied, and how many it has.

    A file's name is never reused, so one that an earlier backup has need not be copied again.
    """
    target = Store(folder)
    _check_target(store, target)
    earlier = target.snapshot()
    present = {file for table in earlier.tables for file in earlier.files(table) if not fault(earlier, file)}
    with store.scratch() as held:
        # Writers wait only while links are made. The links keep the files that are replaced afterwards.
        with FileLock(store.root / "writer.lock"):
            snapshot = store.snapshot()
            files = [file for table in snapshot.tables for file in snapshot.files(table)]
            copy = Snapshot(target.root, snapshot.id, snapshot.version, snapshot.tables, snapshot.metadata)
            wanted = [file for file in files if file not in present]
            for number, file in enumerate(wanted):
                with suppress(FileNotFoundError):
                    os.link(snapshot.path(file), held / str(number))
        for number, file in enumerate(wanted):
            if problem := fault(snapshot, replace(file, path=str(held / str(number)))):
                raise StoreError(f"{file.path} {problem[0]}, so the backup is unchanged. Run `gridboard doctor`.")
        try:
            _write(copy, {held / str(number): target.root / file.path for number, file in enumerate(wanted)}, target)
        except OSError as error:
            raise StoreError(f"Cannot write the backup: {error}. Any earlier one there is intact.") from error
    return len(wanted), len(files)


def back_up_notes(notes: Path, folder: Path) -> bool:
    """Into the place where a store keeps its own. Returns whether there are any."""
    target = folder / NOTES_FILE
    if not notes.exists() or notes.resolve() == target.resolve():
        return notes.exists()
    with (
        NoteStore(target).opened() as copy,
        closing(sqlite3.connect(f"{notes.absolute().as_uri()}?mode=ro", uri=True)) as original,
    ):
        original.backup(copy)
    return True


def _check_target(store: Store, target: Store) -> None:
    if target.root.is_relative_to(store.root) or store.root.is_relative_to(target.root):
        raise StoreError("The backup and the store must not be inside one another.")
    own, other = store.snapshot(), target.snapshot()
    if not other.id and target.root.exists() and (not target.root.is_dir() or any(target.root.iterdir())):
        raise StoreError(f"{target.root} is neither empty nor an earlier backup. Choose another folder.")
    if other.id and other.id != own.id:
        raise StoreError(f"{target.root} holds another store. Choose an empty folder.")
    if other.version > own.version:
        raise StoreError(f"{target.root} is newer than {store.root}, and would lose data. Choose an empty folder.")


def _write(copy: Snapshot, files: dict[Path, Path], target: Store) -> None:
    """The manifest comes last, so an interrupted backup leaves the earlier one whole."""
    target.root.mkdir(parents=True, exist_ok=True)
    with FileLock(target.root / "writer.lock"):
        if not target.exists():
            _publish(Snapshot(target.root, copy.id))
        earlier = target.snapshot()
        for source, path in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)
        _publish(copy)
        for name in _paths(earlier) - _paths(copy):
            Path(name).unlink(missing_ok=True)


def _publish(snapshot: Snapshot) -> None:
    draft = snapshot.root / f"{MANIFEST}.new"
    draft.write_bytes(encode(snapshot))
    os.sync()
    draft.replace(snapshot.root / MANIFEST)
    os.sync()


def _paths(snapshot: Snapshot) -> set[str]:
    return {path for table in snapshot.tables for path in snapshot.paths(table)}
