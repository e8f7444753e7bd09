"""`gridboard notify`: announces incidents."""

import logging
import time
from functools import partial
from typing import Annotated

import typer

from cli.options import StoreOption
from data.core.errors import GridboardError

_PAUSE_SECONDS = 60


def notify(
    store: StoreOption = None,
    once: Annotated[bool, typer.Option("--once", help="Check once and stop, for cron.")] = False,
) -> None:
    """Announce incidents as they open and close.

    They go to the [[notify]] targets of the settings. It checks once a minute until stopped.
    """
    from filelock import FileLock

    from data.client import open_source
    from data.core.settings import load_settings
    from data.incidents.alerts import Notifier
    from data.incidents.notes import NoteStore

    settings = load_settings(store=store)
    if not settings.notify:
        raise GridboardError("Nobody to notify. Add a [[notify]] section to gridboard.toml.")
    new_session = partial(open_source(settings).session, settings)
    notes = NoteStore(new_session().notes_path)
    notifiers = [Notifier(new_session, target) for target in settings.notify]
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gridboard").setLevel(logging.INFO)
    while True:
        for notifier in notifiers:
            try:
                with notes.opened(), FileLock(f"{notes.path}.lock"):  # two would each announce
                    notifier.check()
            except GridboardError as error:
                if once:
                    raise
                logging.getLogger("gridboard").warning("%s", error)
        if once:
            return
        time.sleep(_PAUSE_SECONDS)
