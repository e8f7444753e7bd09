"""Opening a store, or the source that the settings describe."""

import os
from pathlib import Path

from .core.errors import StoreError
from .core.settings import Settings
from .query.source import LocalSource, Source
from .store import Store
from .store.migrations import Progress, migrate
from .store.transaction import Workers
from .transfers.schema import FACT_TABLES


def needs_upgrade(store: Store) -> bool:
    """Tells whether the store has an older format, or rollups of another definition than the schema's."""
    snapshot = store.snapshot()
    return snapshot.needs_migration or not all(table.is_current(snapshot) for table in FACT_TABLES)


def open_store(folder: Path, progress: Progress = lambda doing, share: None) -> Store:
    """Returns the store in a folder, upgraded if it needs that. It need not exist yet."""
    store = Store(folder)
    if needs_upgrade(store):
        if not os.access(store.root, os.W_OK):
            raise StoreError(
                f"The store {store.root} is of an earlier version, and needs write access once to be upgraded. "
                "Run any command on it as its owner, or copy it with `gridboard backup`."
            )
        from .admin import upgrade

        migrate(store, upgrade.plan_steps, progress)
        if needs_upgrade(store):
            with store.transaction(Workers(lambda doing, _: progress(doing, 0))) as transaction:
                upgrade.rebuild(transaction)
    return store


def open_source(settings: Settings, seconds: float | None = None) -> Source:
    """Returns the configured store or federation. `seconds` is how long one query may read a store."""
    if not settings.upstream:
        return LocalSource(open_store(settings.store_path()), settings.cache_mb, seconds)
    from .federation.client import ApiClient
    from .federation.federation import Federation

    tokens = {name.lower(): token.get_secret_value() for name, token in settings.upstream_token.items()}
    return Federation(
        {
            name: ApiClient(url, tokens.get(name.lower()), settings.upstream_seconds)
            for name, url in settings.upstream.items()
        }
    )
