"""Gunicorn, configured from code."""

from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.util import import_app

from data.core.settings import Settings


class GunicornServer(BaseApplication):
    """Serves the app on a socket that is already listening."""

    def __init__(self, descriptor: int, settings: Settings) -> None:
        self._settings = settings
        self._options = {
            "bind": f"fd://{descriptor}",
            "workers": settings.workers,
            "worker_class": "gthread",
            "threads": 32,  # enough that a few slow queries or members leave room for the polls; more requests queue
            "keepalive": 30,
            "graceful_timeout": 3,
            "loglevel": "warning",
            "limit_request_line": 8190,  # gunicorn's maximum: a filter on many sites makes a long URL
            "control_socket_disable": True,  # since gunicorn 25.1, which is therefore our minimum
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        """Builds the app in each worker after the fork, which DuckDB's threads would not survive."""
        return import_app("app:create_server")(self._settings)
