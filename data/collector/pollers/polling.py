"""The pollers that `gridboard collect` runs."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from importlib import import_module
from typing import Protocol

from ...core.errors import GridboardError
from ...core.settings.sections import PipelinesSettings
from ...store import Store
from . import cdap
from .remote import StoppedError

_log = logging.getLogger("gridboard")


class Poller(Protocol):
    name: str

    def poll(self) -> None: ...


def jobs(settings: PipelinesSettings, store: Store) -> list[Callable[[threading.Event], None]]:
    """Returns a job for each configured service. It polls until the event is set, and outlives the service's errors."""
    history = timedelta(days=settings.history_days)
    pollers: list[Callable[[threading.Event], Poller]]
    pollers = [partial(cdap.CdapPoller, instance, history, store) for instance in settings.cdap]
    if settings.logging or any(one.sends_token and not one.token_command for one in settings.cdap):
        try:
            cloud_logging = import_module(".cloud_logging", __package__)
        except ImportError as error:
            raise GridboardError(
                "Cloud Logging and Google's default credentials need an extra: pip install 'gridboard[google]'."
            ) from error
        pollers += [partial(cloud_logging.LoggingPoller, project, history, store) for project in settings.logging]
    return [partial(_run, poller, settings.poll_seconds) for poller in pollers]


def _run(make: Callable[[threading.Event], Poller], pause: float, stop: threading.Event) -> None:
    poller = make(stop)
    while not stop.is_set():
        try:
            poller.poll()
        except StoppedError:
            return
        except Exception as error:
            is_surprise = not isinstance(error, GridboardError)
            _log.warning("%s: %s. The next poll is in %g s.", poller.name, error, pause, exc_info=is_surprise)
        stop.wait(pause)
