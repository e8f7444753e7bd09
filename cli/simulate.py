"""`gridboard simulate`: made-up input of any size, for trials and benchmarks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from cli.terminal import progress
from data.core.errors import GridboardError


class Kind(StrEnum):
    messages = "messages"
    daily = "daily"
    topology = "topology"
    faults = "faults"


def simulate(
    out: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write, or - for standard output.")],
    kind: Annotated[
        Kind,
        typer.Option(
            help="FTS messages as JSON Lines; daily aggregated rows or the sites, as Parquet; faults, as CSV."
        ),
    ] = Kind.messages,
    days: Annotated[float, typer.Option(min=0, max=20 * 366, help="The length of the period.")] = 1,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="The end of the period.  [default: now]")] = None,
    per_day: Annotated[int, typer.Option(min=0, help="Attempts a day, on average.")] = 100_000,
    sites: Annotated[int, typer.Option(min=2, max=1000, help="How many sites take part.")] = 170,
    seed: Annotated[int, typer.Option(min=0, help="The same seed and period give the same data.")] = 0,
    bursts: Annotated[bool, typer.Option(help="Whether a job's files share one link.")] = True,
    background: Annotated[float, typer.Option(min=0, max=1, help="The share that fails with no fault.")] = 0.04,
    faults_per_day: Annotated[float, typer.Option(min=0, max=200, help="How many begin on an average day.")] = 10,
) -> None:
    """Write simulated transfers that `ingest` can load."""
    from data.core import clock
    from data.core.parsing import parse_time
    from data.simulation import Grid, files

    try:
        stop = parse_time(end) if end else clock.now()
        window = clock.Window(stop - timedelta(days=days), stop)
    except (ValueError, OverflowError) as error:
        raise GridboardError(f"--end: {error}") from error
    try:
        grid = Grid(per_day, sites, seed, bursts, background=background, faults_per_day=faults_per_day)
    except ValueError as error:
        raise GridboardError(str(error)) from error
    with sys.stdout.buffer if str(out) == "-" else _create_or_remove(out) as file, progress(days) as advance:
        for done in files.WRITERS[kind](grid, window, file):
            advance("Simulating", done / timedelta(days=1))


@contextmanager
def _create_or_remove(path: Path) -> Iterator[BinaryIO]:
    """Opens a new file, and deletes it if the block fails, since part of a period would pass for all of it."""
    file = path.open("xb")
    try:
        with file:
            yield file
    except BaseException:
        path.unlink()
        raise
