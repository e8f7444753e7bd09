"""Tickets and notes on incidents. People write them, so they have a small database apart from the monitoring data."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from itertools import product, takewhile
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from ..core import clock
from ..core.errors import StoreError
from ..query.session import Session
from ..topology.query import Sites
from ..topology.sites import VO_NAMES
from .incident import Incident

# In `notes`, `subject` is an incident's id and `during` is null. Version 0.1 had no ids: its rows have words such as
# "site RAL-LCG2", and a moment at which that incident was on the screen.
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS notes (
        id INTEGER PRIMARY KEY, subject TEXT, during TEXT, ticket TEXT, note TEXT, author TEXT, written TEXT
    );
    CREATE TABLE IF NOT EXISTS announced (target TEXT, subject TEXT, state TEXT, PRIMARY KEY (target, subject));"""
# Version 0.1 showed an incident as ongoing for up to this long after its end, and took notes on it meanwhile.
_SHOWN_AFTER_END = timedelta(hours=1)


class NewNote(BaseModel):
    """What `POST /notes` takes. With neither ticket nor text, it marks the incident as needing attention again."""

    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    id: Annotated[str, Field(min_length=1, max_length=64)]
    ticket: Annotated[str, Field(max_length=500, pattern=r"^(https?://\S+)?$")] = ""
    note: Annotated[str, Field(max_length=2000)] = ""


class Note(BaseModel):
    id: int  # rises in the order of writing
    subject: str
    during: datetime | None
    ticket: str
    note: str
    author: str | None
    written: datetime

    @property
    def reopens(self) -> bool:
        return not (self.ticket or self.note)


class NoteStore:
    """Notes are only ever appended, so two people who write at once lose nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, note: NewNote, author: str | None = None) -> None:
        values = [note.id, note.ticket, note.note, author, clock.iso(clock.now())]
        with self.opened() as database:
            database.execute("INSERT INTO notes VALUES (NULL, ?, NULL, ?, ?, ?, ?)", values)

    def read(self, ids: Iterable[str]) -> list[Note]:
        """Returns the notes of these incidents, and all those that version 0.1 stored."""
        if not self.path.exists():  # Reading must work where nothing may be written.
            return []
        sql = "SELECT * FROM notes WHERE subject IN (SELECT value FROM json_each(?)) OR during IS NOT NULL"
        with self.opened() as database:
            return [Note(**row) for row in database.execute(sql, [json.dumps(list(ids))])]

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
        """Opens the database for one transaction, and creates it if need be."""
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


def read_notes(session: Session, incidents: Sequence[Incident]) -> dict[str, list[Note]]:
    """Returns the notes of each incident by its id, oldest first. A public server's session gets none."""
    if session.redacts or not incidents:
        return defaultdict(list)
    stored = NoteStore(session.notes_path).read(id for one in incidents for id in (one.id, *one.former_ids))
    by_subject, found = defaultdict(list), defaultdict(list)
    for note in stored:
        by_subject[note.subject.lower()].append(note)
    aliases = _read_aliases(session) if any(note.during for note in stored) else None
    for incident in incidents:
        subjects = {incident.id.lower(), *map(str.lower, incident.former_ids)}
        if aliases is not None:
            subjects |= _list_old_subjects(incident, aliases)
        notes = (note for subject in subjects for note in by_subject[subject] if _is_in_time(note, incident))
        found[incident.id] = sorted(notes, key=lambda note: note.id)
    return found


def read_earlier_notes(session: Session, incident: Incident) -> dict[str, list[Note]]:
    """Returns the notes of an incident's earlier occurrences, by their ids."""
    earlier = [incident.model_copy(update={**dict(one), "former_ids": []}) for one in incident.earlier]
    return read_notes(session, earlier)


def attach_notes(session: Session, incidents: Sequence[Incident]) -> None:
    """Fills in `known`, `ticket`, `note` and `noted_by` from the notes written since an incident was last reopened."""
    notes = read_notes(session, incidents)
    for incident in incidents:
        standing = list(takewhile(lambda note: not note.reopens, reversed(notes[incident.id])))[::-1]
        tickets = list(dict.fromkeys(note.ticket for note in standing if note.ticket))
        texts = dict.fromkeys(note.note for note in standing if note.note)
        incident.known = bool(standing)
        incident.ticket = tickets.pop() if tickets else None
        incident.note = "\n".join([*texts, *(f"Also {ticket}" for ticket in tickets)]) or None
        incident.noted_by = ", ".join(dict.fromkeys(note.author for note in standing if note.author)) or None


def _is_in_time(note: Note, incident: Incident) -> bool:
    if note.during is None:
        return True
    return incident.since <= note.during and (not incident.until or note.during < incident.until + _SHOWN_AFTER_END)


def _read_aliases(session: Session) -> dict[str, set[str]]:
    """Maps each name of a site to all its names, in lower case. Version 0.1 stored the name of the view in use."""
    aliases: dict[str, set[str]] = defaultdict(set)
    for site in session.query(Sites()).records():
        names = {site[column].lower() for column in ("site", *VO_NAMES.values()) if site[column]}
        for name in names:
            aliases[name] |= names
    return aliases


def _list_old_subjects(incident: Incident, aliases: dict[str, set[str]]) -> set[str]:
    """Lists what version 0.1 may have called an incident. It knew only the kinds site, link, instance and silence."""

    def spell(kind: str, *names: str) -> set[str]:
        spellings = product(*(aliases.get(name.lower(), {name.lower()}) for name in names))
        return {" ".join([kind, *spelling]) for spelling in spellings}

    if incident.kind == "silence":
        return spell("silence", incident.site or incident.technology or "")
    if incident.src and incident.dst:
        return spell("link", incident.src, incident.dst)
    if not incident.site:
        return spell("instance", incident.instance or "")
    subjects = spell("site", incident.site)
    if len(incident.peers) == 1:  # It blamed the link where a site had one peer.
        subjects |= spell("link", incident.site, *incident.peers) | spell("link", *incident.peers, incident.site)
    return subjects
