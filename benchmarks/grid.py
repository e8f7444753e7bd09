"""The simulated grid that the benchmarks share: a year of daily rows, then 80 hours of messages."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.harness import run_gridboard
from data.core.clock import DAY, Window, iso
from data.store import Store
from tests.support.programs import GRIDBOARD

PER_DAY = 3_000_000
YEAR = Window(datetime(2026, 1, 1, tzinfo=UTC), datetime(2027, 1, 1, tzinfo=UTC))
FIRST_DAY = Window(YEAR.end, YEAR.end + DAY.width)
MESSAGES = Window(YEAR.end, datetime(2027, 1, 4, 8, tzinfo=UTC))


def simulate(out: Path | str, kind: str, window: Window) -> list[str]:
    period = ["--days", str(window.length / timedelta(days=1)), "--end", iso(window.end)]
    return ["simulate", str(out), "--kind", kind, "--per-day", str(PER_DAY), *period]


def simulated(path: Path, kind: str, window: Window) -> Path:
    """Makes the file, unless an earlier run has."""
    if not path.exists():
        draft = path.with_name(f".{path.name}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        run_gridboard(*simulate(draft, kind, window))
        draft.rename(path)
    return path


def store(folder: Path) -> Path:
    """Makes the store in the folder, unless an earlier run has. That takes about five minutes."""
    path, draft = folder / "grid", folder / ".grid"
    if not path.exists():
        sites, year = (
            simulated(folder / "sites.parquet", "topology", YEAR),
            simulated(folder / "year.parquet", "daily", YEAR),
        )
        run_gridboard("ingest", sites, year, "--store", draft)
        with subprocess.Popen([*GRIDBOARD, *simulate("-", "messages", MESSAGES)], stdout=subprocess.PIPE) as messages:
            run_gridboard("ingest", "-", "--store", draft, stdin=messages.stdout)
        draft.rename(path)
    return path


def loaded(output: str) -> int:
    return int(output.splitlines()[-1].split()[0].replace(",", ""))


@contextmanager
def linked_copy(original: Path) -> Iterator[Store]:
    """Copies a store by hard links. The copy is safe to write to, since a store never changes a file."""
    with tempfile.TemporaryDirectory(dir=original.parent) as folder:
        skipped = shutil.ignore_patterns("*.lock", "scratch")
        yield Store(shutil.copytree(original, Path(folder) / "store", copy_function=os.link, ignore=skipped))
