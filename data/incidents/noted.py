"""Attaching the shifters' notes to incidents."""

from collections.abc import Iterable

from ..query.session import Session
from .incident import Incident
from .notes import NoteStore


def attach_notes(session: Session, found: Iterable[Incident]) -> None:
    notes = NoteStore(session.notes_path).notes()
    for incident in found:
        if note := next((note for note in notes if note.is_about(incident)), None):
            incident.known = bool(note.ticket or note.note)
            incident.ticket, incident.note, incident.noted_by = note.ticket or None, note.note or None, note.author
