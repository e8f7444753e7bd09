import pytest

from data.collector.spool import Spool
from data.ingest import load as loader
from tests.support.collector import DAY


@pytest.fixture
def spool(store):
    store.root.mkdir()
    Spool(store.root).create()
    return Spool(store.root)


@pytest.fixture
def counted(query_rows):
    return lambda: query_rows("transfers", DAY)[0]["succeeded"]


@pytest.fixture
def fragile(monkeypatch):
    """Makes a loader with a bug, which a message with the word "fatal" meets."""
    parse = loader.parse

    def failing(records, *rest):
        if "fatal" in "".join(records["text"].to_pylist()):
            raise ZeroDivisionError
        return parse(records, *rest)

    monkeypatch.setattr(loader, "parse", failing)
