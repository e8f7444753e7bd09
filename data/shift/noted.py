"""A source whose incidents carry the shifters' notes."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from data.asking.answer import Answer
from data.asking.query import Query
from data.asking.source import LocalSource, Share, Source, T
from data.clock import Window
from data.health import Health
from data.incidents.query import Incidents, as_rows, incidents
from data.settings import Settings
from data.shift.notebook import Notebook, notes_path


class NotedSource(Source):
    def __init__(self, source: Source, notebook: Notebook) -> None:
        self._source, self.notebook = source, notebook

    def ask(self, query: Query) -> Answer:
        answer = self._source.ask(query)
        if isinstance(query, Health) and (version := self.notebook.version()):  # so that open pages redraw
            return replace(answer, facts=answer.facts | {"version": f"{answer.facts['version']}+{version}"})
        return self._with_notes(answer) if isinstance(query, Incidents) else answer

    def _with_notes(self, answer: Answer) -> Answer:
        found, notes = incidents(answer), self.notebook.notes()
        for incident in found:
            if note := next((note for note in notes if note.is_about(incident)), None):
                incident.known = bool(note.ticket or note.note)
                incident.ticket, incident.note, incident.noted_by = note.ticket or None, note.note or None, note.author
        return replace(answer, rows=as_rows(found))

    def gather(self, query: Query, window: Window) -> Answer:
        return self._source.gather(query, window)

    def share(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Share:
        return self._source.share(query, window, via)

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        return self._source.kept(key, make)

    def visit(self, key: Hashable) -> Source:
        return NotedSource(self._source.visit(key), self.notebook)

    def expect(self, *queries: Query) -> None:
        self._source.expect(*queries)


def with_notes(source: Source, settings: Settings) -> NotedSource:
    store = source.store.root if isinstance(source, LocalSource) else None
    return NotedSource(source, Notebook(notes_path(settings, store)))
