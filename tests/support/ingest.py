"""Loading with all registered feeds, as `gridboard ingest` does."""

from data.ingest import history, load
from data.registry import FEEDS


def options(**given):
    return load.Options(**{"feeds": FEEDS, **given})


def open_load(store, **given):
    return load.open_load(store, options(**given))


def load_files(store, paths, **given):
    return load.load_files(store, paths, options(**given))


def withdraw(store, id):
    return history.withdraw(store, id, FEEDS)[1]
