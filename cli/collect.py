"""`gridboard collect`."""

import logging
import os
import signal
import threading
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from cli.options import StoreOption, open_store
from cli.terminal import plain
from data.core.errors import GridboardError

_Texts = list[str] | None
_Paths = list[Path] | None


def collect(
    store: StoreOption = None,
    broker: Annotated[_Texts, typer.Option(metavar="URL", help="stomp://HOST:PORT or stomp+ssl://HOST:PORT.")] = None,
    queue: Annotated[_Texts, typer.Option(metavar="/queue/NAME", help="What to consume from each broker.")] = None,
    user: Annotated[str | None, typer.Option(help="Its password is in GRIDBOARD_BROKER_PASSWORD, or a file.")] = None,
    password_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Holds the user's password.")] = None,
    ca: Annotated[Path | None, typer.Option(metavar="PATH", help="A file or folder of trusted authorities.")] = None,
    certificate: Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM certificate to log in with.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its key.")] = None,
    dirq: Annotated[_Paths, typer.Option(metavar="DIR", help="A stompclt directory queue to drain.")] = None,
    folder: Annotated[_Paths, typer.Option(metavar="DIR", help="A drop folder to watch.")] = None,
    vo: Annotated[str | None, typer.Option(metavar="NAME", help="The VO of records that name none.")] = None,
    instance: Annotated[
        str | None, typer.Option(metavar="NAME", help="The instance of records that name none.")
    ] = None,
) -> None:
    """Load from brokers, queues and drop folders until stopped.

    Sources given here, each repeatable, replace those in gridboard.toml. Creates the store if need be.
    """
    stop = _stop_signal()  # before the slow imports, so that an early SIGTERM is clean too
    from data.collector import collector
    from data.core.settings import load_settings
    from data.registry import FEEDS, source_jobs

    labels = _given(vo=vo, instance=instance)
    login = _given(user=user, password_file=password_file, ca=ca, certificate=certificate, key=key)
    if bool(broker) != bool(queue) or (login and not broker):
        raise GridboardError("Give --broker and --queue together, with any options for logging in.")
    sources = {
        "brokers": [{"url": url, "queue": name, **login, **labels} for url in broker or () for name in queue or ()],
        "dirqs": [{"path": path, **labels} for path in dirq or ()],
        "folders": [{"path": path, **labels} for path in folder or ()],
    }
    if labels and not any(sources.values()):
        raise GridboardError("--vo and --instance go with a source given here. In gridboard.toml each has its own.")
    settings = load_settings(store=store, collect=sources if any(sources.values()) else None)
    _log_to_stderr()
    if not collector.collect(settings, open_store(store, must_exist=False), FEEDS, source_jobs, stop):
        logging.getLogger("gridboard").warning("Left a job unfinished. Its work will be done at the next start.")
        os._exit(0)  # the interpreter would wait for that job's threads


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _stop_signal() -> threading.Event:
    stop, numbers = threading.Event(), (signal.SIGTERM, signal.SIGINT)

    def request_stop(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)  # a second signal ends it at once, which is safe too
        # The main thread may have been interrupted while it held the event's lock.
        threading.Thread(target=stop.set).start()

    for number in numbers:
        signal.signal(number, request_stop)
    return stop


class _Lines(logging.Formatter):
    """Formats log lines in UTC, without control characters or the people and credentials that errors quote."""

    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        from data.feeds.privacy import scrub_text

        text = super().format(record)
        return scrub_text(text) if record.levelno >= logging.WARNING else text

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return plain(super().formatMessage(record))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    # Ours alone: httpx would log each URL with its query.
    log = logging.getLogger("gridboard")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
