"""Notifications: each incident is announced once when it opens, and once when it closes."""

import logging
import os
import re
from datetime import datetime, timedelta

import apprise
from pydantic import BaseModel

from ..core import clock, units
from ..core.errors import GridboardError
from ..core.settings.sections import NotifySettings
from ..query.session import Session, SessionFactory
from .handover import describe, describe_span, link_to
from .incident import Incident
from .notes import NoteStore, read_notes
from .query import Incidents, incidents

# A change must last this long to be announced, so that a fault that comes and goes is one pair of messages.
OPENS_AFTER, CLOSES_AFTER = timedelta(minutes=5), timedelta(minutes=30)
# Mattermost and Slack act on these even in a plain-text message: `<!channel>` and `@all` ring everyone, and Markdown
# can disguise a link. No escape works in every chat and in e-mail too, so look-alikes stand in for them.
_LOOK_ALIKES = {
    r"@": "(at)",
    r"<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
    r">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
    r"&(?=#?\w+;)": "\N{FULLWIDTH AMPERSAND}",  # `&#64;` is read as an @
    r"\](?=[(\[])": "] ",
    r"`": "'",
    r"\*": "\N{ASTERISK OPERATOR}",
    r"(?<![\w/])~+": "\N{TILDE OPERATOR}",
    r"(?<![\w/=?&.-])_+": "\N{MODIFIER LETTER LOW MACRON}",  # Inside a name or a URL it means nothing.
}
_log = logging.getLogger("gridboard")


class _Announcement(BaseModel):
    """What one target knows of one incident."""

    name: str
    is_open: bool = False  # as the target was last told
    differs_since: datetime | None = None  # when the incident's state began to differ from that


class Notifier:
    """Tells one `[[notify]]` target. What it has told is stored with the notes, so a restart repeats nothing."""

    def __init__(self, new_session: SessionFactory, target: NotifySettings) -> None:
        self._store = NoteStore(new_session().notes_path)
        self._new_session, self._target, self._sender = new_session, target, apprise.Apprise()
        if not self._sender.add(os.path.expandvars(target.url.get_secret_value())):
            raise GridboardError(f"notify: the url of '{target.name}' is not an Apprise address.")

    def check(self) -> None:
        """Compares the ledger with what the target was told, and sends what is due."""
        session = self._new_session()
        result = session.query(Incidents(last="4h", site=tuple(self._target.site), vo=tuple(self._target.vo)))
        if result.missing:  # A missing member's traffic would read as a silence, or as a recovery.
            raise GridboardError(f"No answer from {', '.join(result.missing)}.")
        found, told = {incident.id: incident for incident in incidents(result)}, self._load()
        for new in found.values():
            if new.id not in told:
                told[new.id] = self._inherit(new, told)
        self._save(told)
        # With a whole feed silent, nothing is known of the faults in it, so they stay as they are.
        is_blind = any(incident.technology and incident.ongoing for incident in found.values())
        for id, state in told.items():
            incident = found.get(id) or next(iter(incidents(session.query(Incidents(id=id[:64])))), None)
            if (incident or not is_blind) and self._advance(session, state, incident):
                self._save(told)  # at once, so that being stopped now repeats nothing
        self._save(told)

    @staticmethod
    def _inherit(incident: Incident, told: dict[str, _Announcement]) -> _Announcement:
        """Takes over what was announced under another key.

        That is an incident that late data joined to this one, an occurrence whose end is not yet announced, or the
        subject by which version 0.1 knew it.
        """
        keys = [*incident.former_ids]
        if incident.ongoing:
            keys += [incident.subject, *(one.id for one in incident.earlier[:1] if one.id in told)]
        states = [told.pop(key) for key in keys if key in told]
        return max(states, key=lambda state: state.is_open, default=_Announcement(name=incident.name))

    def _advance(self, session: Session, state: _Announcement, incident: Incident | None) -> bool:
        """Announces a change that has lasted long enough, and returns whether a message was sent."""
        is_open = incident is not None and not incident.until and (state.is_open or incident.needs_attention)
        now = clock.now()
        state.differs_since = None if is_open == state.is_open else min(state.differs_since or now, now)
        if not state.differs_since or now - state.differs_since < (OPENS_AFTER if is_open else CLOSES_AFTER):
            return False
        title = f"{'Opened' if is_open else 'Closed'}: {incident.title if incident else state.name}"
        lines, link = [f"No longer seen at {units.moment(now)} UTC."], self._target.dashboard
        if incident:
            notes = read_notes(session, [incident])[incident.id]
            lines = [f"When: {describe_span(incident)}", *describe(incident, notes)]
            link = link and link_to(incident, link)
        if was_sent := self._send(to_chat_text(title), "\n".join([*map(to_chat_text, lines), link]).strip()):
            state.is_open, state.differs_since = is_open, None
        return was_sent

    def _send(self, title: str, body: str) -> bool:
        if self._sender.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT):
            _log.info("Told %s: %s", self._target.name, title)
            return True
        _log.warning("Could not tell %s: %s", self._target.name, title)
        return False

    def _load(self) -> dict[str, _Announcement]:
        with self._store.opened() as database:
            rows = database.execute("SELECT subject, state FROM announced WHERE target = ?", [self._target.name])
            return {id: _Announcement.model_validate_json(state) for id, state in rows}

    def _save(self, told: dict[str, _Announcement]) -> None:
        """Stores the states that matter. Nothing is written if they are unchanged, since a write redraws open pages."""
        pending = {id: state for id, state in told.items() if state.is_open or state.differs_since}
        if pending != self._load():
            rows = [(self._target.name, id, state.model_dump_json()) for id, state in pending.items()]
            with self._store.opened() as database:
                database.execute("DELETE FROM announced WHERE target = ?", [self._target.name])
                database.executemany("INSERT INTO announced VALUES (?, ?, ?)", rows)


def to_chat_text(text: str) -> str:
    """Returns the text as one line in which no chat finds a mention, a disguised link or formatting."""
    for markup, look_alike in _LOOK_ALIKES.items():
        text = re.sub(markup, look_alike, text)
    return " ".join(text.split())
