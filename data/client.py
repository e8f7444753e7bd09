"""The source that the settings describe."""

from .core.settings import Settings
from .query.source import LocalSource, Source
from .store import Store


def open_source(settings: Settings, seconds: float | None = None) -> Source:
    """`seconds` is how long one query may read a store."""
    if not settings.upstream:
        return LocalSource(Store(settings.store_path()), settings.cache_mb, seconds)
    from .federation.client import Client
    from .federation.federation import Federation

    tokens = {name.lower(): token.get_secret_value() for name, token in settings.upstream_token.items()}
    return Federation(
        {
            name: Client(url, tokens.get(name.lower()), settings.upstream_seconds)
            for name, url in settings.upstream.items()
        }
    )
