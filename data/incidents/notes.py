"""What shifters write. It is not monitoring data, so it has a small database of its own."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from ..core import clock
from ..core.errors import StoreError
from .incident import Incident

# An incident is shown as going on for a while after its last failure, until successes prove it over.
_SEEN_AFTER_ITS_END = timedelta(hours=1)
_MAX_READ = 5000
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS notes (
        id INTEGER PRIMARY KEY, subject TEXT, during TEXT, ticket TEXT, note TEXT, author TEXT, written TEXT
    );
    CREATE TABLE IF NOT EXISTS announced (target TEXT, subject TEXT, state TEXT, PRIMARY KEY (target, subject));"""


class Note(BaseModel):
    """One with neither ticket nor text takes back those before it."""

    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    subject: Annotated[str, Field(min_length=1, max_length=600)]
    during: AwareDatetime  # a moment of the incident, which tells it from a later one with the same subject
    ticket: Annotated[str, Field(max_length=500, pattern=r"^(https?://\S+)?$")] = ""
    note: Annotated[str, Field(max_length=2000)] = ""
    author: str | None = None

    def is_about(self, incident: Incident) -> bool:
        is_in_time = incident.until is None or self.during < incident.until + _SEEN_AFTER_ITS_END
        return self.subject == incident.subject and incident.since <= self.during and is_in_time


class NoteStore:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, note: Note) -> None:
        with self.opened() as database:
            database.execute(
                "INSERT INTO notes VALUES (NULL, :subject, :during, :ticket, :note, :author, :written)",
                note.model_dump(mode="json") | {"written": clock.iso(clock.now())},
            )

    def notes(self) -> list[Note]:
        """The latest first."""
        sql = f"SELECT {', '.join(Note.model_fields)} FROM notes ORDER BY id DESC LIMIT {_MAX_READ}"
        return [Note(**row) for row in self._read(sql)]

    def _read(self, sql: str) -> list[sqlite3.Row]:
        if not self.path.exists():  # reading must work where nothing may be written
            return []
        with self.opened() as database:
            return database.execute(sql).fetchall()

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=10)) as database, database:
                database.row_factory = sqlite3.Row
                database.executescript(_SCHEMA)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"Cannot use the notes in {self.path}: {error}. The setting `notes` moves them."
            ) from error
