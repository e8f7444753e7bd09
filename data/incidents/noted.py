"""A source whose incidents carry the shifters' notes."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from ..core.clock import Window
from ..core.settings import Settings
from ..query.query import Query
from ..query.result import Result
from ..query.source import LocalSource, Partial, Source, T
from ..transfers.health import Health
from .notes import NoteStore, notes_path
from .query import Incidents, as_rows, incidents


class NotedSource(Source):
    def __init__(self, source: Source, notebook: NoteStore) -> None:
        self._source, self.notebook = source, notebook

    def query(self, query: Query) -> Result:
        result = self._source.query(query)
        if isinstance(query, Health) and (version := self.notebook.version()):  # so that open pages redraw
            return replace(result, metadata=result.metadata | {"version": f"{result.metadata['version']}+{version}"})
        return self._with_notes(result) if isinstance(query, Incidents) else result

    def _with_notes(self, result: Result) -> Result:
        found, notes = incidents(result), self.notebook.notes()
        for incident in found:
            if note := next((note for note in notes if note.is_about(incident)), None):
                incident.known = bool(note.ticket or note.note)
                incident.ticket, incident.note, incident.noted_by = note.ticket or None, note.note or None, note.author
        return replace(result, rows=as_rows(found))

    def read(self, query: Query, window: Window) -> Result:
        return self._source.read(query, window)

    def read_partial(self, query: Query, window: Window, via: tuple[str, ...] = ()) -> Partial:
        return self._source.read_partial(query, window, via)

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        return self._source.kept(key, make)

    def visit(self, key: Hashable) -> Source:
        return NotedSource(self._source.visit(key), self.notebook)

    def expect(self, *queries: Query) -> None:
        self._source.expect(*queries)


def with_notes(source: Source, settings: Settings) -> NotedSource:
    store = source.store.root if isinstance(source, LocalSource) else None
    return NotedSource(source, NoteStore(notes_path(settings, store)))
