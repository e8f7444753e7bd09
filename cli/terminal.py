"""Progress and plain text on the terminal."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_SECONDS = 10


def plain(text: object) -> str:
    """Returns text without the control characters that would drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def tell(*lines: object) -> None:
    """Prints to standard error, since standard output may be a file that is being written."""
    sys.stderr.write("".join(f"{plain(line)}\n" for line in lines))


@contextmanager
def progress(total: float | None = None, doing: str = "Starting") -> Iterator[Callable[[str, float], None]]:
    """Yields a function to call with what is being done and how much more of `total` is done.

    A terminal gets a bar; a log gets a line every few seconds.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    on_terminal, logged = sys.stderr.isatty(), time.monotonic()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not on_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task(doing, total=total)

        def advance(doing: str, amount: float) -> None:
            nonlocal logged
            bar.update(task, description=plain(doing), advance=amount)
            if not on_terminal and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                # Once the input is read, the steps that follow count their own progress.
                share = bar.tasks[0].percentage
                tell(f"{doing} ({share:.0f} %)" if total and share < 100 else doing)

        yield advance
