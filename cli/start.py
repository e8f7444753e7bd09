"""Starts the command line, so that Ctrl+C ends it promptly and quietly at any moment."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_REPEAT_SECONDS = 0.1  # too short for a person to notice


def main() -> None:
    with stopped_by_ctrl_c():
        from cli.main import run

        run()


@contextmanager
def stopped_by_ctrl_c() -> Iterator[None]:
    """Turns Ctrl+C into exit status 130.

    The interruption is repeated until the program ends, since another thread may still begin a SQL statement, and some
    libraries swallow the exception.
    """
    is_stopping = False

    def stop(number: int, _frame: object) -> None:
        nonlocal is_stopping
        is_stopping, sys.unraisablehook = True, lambda _: None
        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, _REPEAT_SECONDS)
        _interrupt_statements()
        if number == signal.SIGINT or not sys.exception():  # an exception under way is already cleaning up
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job is meant to ignore it
        signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        if is_stopping:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            sys.exit(130)  # whatever a library turned the interruption into


def _interrupt_statements() -> None:
    """Interrupts DuckDB, which would otherwise notice Ctrl+C and still let its other threads finish the statement."""
    if interrupt_all := getattr(sys.modules.get("data.store.db"), "interrupt_all", None):
        interrupt_all()
