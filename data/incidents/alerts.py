"""Announcing each incident once when it opens, and once when it closes."""

import logging
import os
from datetime import datetime, timedelta

import apprise
from pydantic import BaseModel

from ..core import clock, units
from ..core.errors import GridboardError
from ..core.settings.notify import NotifySettings
from ..query.session import SessionFactory
from .handover import describe
from .incident import Incident
from .notes import NoteStore
from .query import Incidents, incidents

# A change must last this long to be announced, so that a fault that comes and goes is one pair of messages.
OPENS_AFTER, CLOSES_AFTER = timedelta(minutes=5), timedelta(minutes=30)
_log = logging.getLogger("gridboard")


class _State(BaseModel):
    name: str
    is_open: bool = False  # as the target was last told
    differs_since: datetime | None = None


class Notifier:
    def __init__(self, new_session: SessionFactory, target: NotifySettings) -> None:
        self._notes = NoteStore(new_session().notes_path)
        self._new_session, self._target, self._sender = new_session, target, apprise.Apprise()
        if not self._sender.add(os.path.expandvars(target.url.get_secret_value())):
            raise GridboardError(f"notify: the url of '{target.name}' is not an Apprise address.")

    def check(self) -> None:
        result = self._new_session().query(
            Incidents(last="4h", site=tuple(self._target.site), vo=tuple(self._target.vo))
        )
        if result.missing:  # a member's traffic that is not seen would read as a silence, or as a recovery
            raise GridboardError(f"No answer from {', '.join(result.missing)}.")
        found = {incident.subject: incident for incident in reversed(incidents(result))}  # the worst of each
        states = {subject: _State(name=incident.name) for subject, incident in found.items()} | self._states()
        # With a whole feed silent nothing is known of the faults in it, so they stay as they are.
        is_blind = any(incident.technology and incident.ongoing for incident in found.values())
        for subject, state in states.items():
            if subject in found or not is_blind:
                self._advance(state, found.get(subject))
                self._save(subject, state)

    def _advance(self, state: _State, incident: Incident | None) -> None:
        is_open = incident is not None and (incident.ongoing if state.is_open else incident.needs_attention)
        now = clock.now()
        state.differs_since = None if is_open == state.is_open else min(state.differs_since or now, now)
        if state.differs_since and now - state.differs_since >= (OPENS_AFTER if is_open else CLOSES_AFTER):
            title = f"{'Opened' if is_open else 'Closed'}: {incident.title if incident else state.name}"
            body = describe(incident) if incident else f"No longer seen at {units.moment(now)} UTC."
            if self._send(title, body):
                state.is_open, state.differs_since = is_open, None

    def _send(self, title: str, body: str) -> bool:
        # Error text comes from outside, and in a chat an @ would ring everyone's bell.
        title, body = (text.replace("@", "(at)") for text in (title, body))
        body = f"{body}\n{self._target.dashboard}".strip()
        was_sent = bool(self._sender.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT))
        _log.log(
            logging.INFO if was_sent else logging.WARNING,
            "%s %s: %s",
            "Told" if was_sent else "Could not tell",
            self._target.name,
            title,
        )
        return was_sent

    def _states(self) -> dict[str, _State]:
        with self._notes.opened() as database:
            rows = database.execute("SELECT subject, state FROM announced WHERE target = ?", [self._target.name])
            return {subject: _State.model_validate_json(state) for subject, state in rows}

    def _save(self, subject: str, state: _State) -> None:
        key = [self._target.name, subject]
        with self._notes.opened() as database:
            database.execute("DELETE FROM announced WHERE target = ? AND subject = ?", key)
            if state.is_open or state.differs_since:
                database.execute("INSERT INTO announced VALUES (?, ?, ?)", [*key, state.model_dump_json()])
