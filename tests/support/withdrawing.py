"""Loads that are listed, as `gridboard ingest` lists them, so that a test can withdraw them."""

from urllib.parse import parse_qsl

from data.ingest import history
from data.query.source import LocalSource
from data.registry import RESOURCES
from tests.support.ingest import load_files, withdraw


class Loads:
    def __init__(self, store):
        self.store, self.report, self._files = store, None, 0

    def add(self, *contents):
        """Loads each text as a file, all in one load, and returns the load's id."""
        paths = []
        for content in contents:
            self._files += 1
            paths.append(self.store.root.with_name(f"{self.store.root.name}-input-{self._files}"))
            paths[-1].write_bytes(content.encode() if isinstance(content, str) else content)
        entry = history.entry_for("test", paths, None)
        self.report = load_files(self.store, paths, entry=entry)
        return entry.id

    def withdraw(self, load):
        return withdraw(self.store, load)

    def rows(self, resource, query="", public=False):
        session = LocalSource(self.store).session(redact=public)
        return session.query(RESOURCES[resource].parse(parse_qsl(query))).records()
