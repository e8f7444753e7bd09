"""Loading and asking on grids of other shapes: `python -m benchmarks.shapes FOLDER [SHAPE...]`.

The simulated input is kept in the folder, which needs up to 5 GB for each shape.
"""

import sys
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import grid
from benchmarks.harness import report, report_timing, run_gridboard, serving, time_calls, time_get
from data import simulation
from data.core.clock import DAY, HOUR, Window, iso
from data.ingest.load import Options, open_load
from data.registry import FEEDS
from data.simulation import Grid
from data.store import Store

END = datetime(2026, 12, 30, tzinfo=UTC)


@dataclass(frozen=True)
class GridCase:
    grid: Grid
    length: timedelta

    @property
    def window(self) -> Window:
        return Window(END - self.length, END)


SHAPES = {
    "scattered": GridCase(Grid(bursts=False), DAY.width),
    "failing": GridCase(Grid(background=0.27), DAY.width),
    "hub": GridCase(Grid(hub=3.2), 8 * HOUR.width),
    "tenfold": GridCase(Grid(per_day=30_000_000), 2 * HOUR.width),
    # Thin, but so scattered and failing that its days have about as many rollup rows as the grid's.
    "month": GridCase(Grid(per_day=90_000, bursts=False, background=0.4), 29 * DAY.width),
}


def simulated(folder: Path, name: str) -> Path:
    """Makes the files that an earlier run has not."""
    shape, draft = SHAPES[name], folder / f".{name}"
    (folder / name).mkdir(parents=True, exist_ok=True)
    for part in (HOUR if shape.length <= DAY.width else DAY).cut(shape.window):
        path = folder / name / f"{part.start:%d-%H}.jsonl"
        if not path.exists():
            with draft.open("wb") as file:
                file.writelines(simulation.messages(shape.grid, part.start, part.end))
            draft.rename(path)
    return folder / name


def load(messages: Path, store: Path) -> None:
    run_gridboard("ingest", grid.simulated(messages.parent / "sites.parquet", "topology", grid.YEAR), "--store", store)
    run = run_gridboard("ingest", messages, "--store", store)
    count = grid.loaded(run.output)
    report(f"  load {count:,} messages", count / run.seconds, "a sec", at_least=130_000)
    report("  peak memory", run.peak_mb, "MB", 2000)
    report("  disk for a message", sum(path.stat().st_size for path in store.rglob("*.parquet")) / count, "bytes", 117)


def time_queries(shape: GridCase, store: Path) -> None:
    """Times the queries. The window begins just after the data, or it would be read from one coarse bin."""
    window = f"from={iso(shape.window.start + timedelta(minutes=20))}&to={iso(END)}"
    bin = "10m" if shape.length <= DAY.width else "1d"
    questions = {
        "matrix": "transfers?by=src,dst",
        "the busiest site's timeline": f"transfers?by=vo&site=CERN-PROD&bin={bin}",
        "errors": "errors?limit=50",
        "the busiest site's errors": "errors?site=CERN-PROD",
        "error trends": f"error_trends?bin={bin}",
    }
    with serving(store) as url:
        for name, question in questions.items():
            report_timing(f"  {name}", time_get(f"{url}/api/v1/{question}&{window}", repeats=8), p95=150)


def commit(shape: GridCase, store: Path) -> None:
    """Times live commits of half a minute at a time. The first is also the first of a new day."""
    step = timedelta(seconds=30)
    texts = [list(simulation.messages(shape.grid, END + n * step, END + (n + 1) * step)) for n in range(4)]

    def call() -> None:
        with open_load(Store(store), Options(FEEDS)) as load:
            load.messages("batch", texts.pop(0))

    first, *others = time_calls(call, len(texts), warm_up=0).samples
    report("  the first commit of a day", first, "ms", note=f"the next take {min(others):,.0f} to {max(others):,.0f}")


def main(folder: Path, names: list[str]) -> None:
    for name in names:
        print(name, flush=True)
        with tempfile.TemporaryDirectory(dir=simulated(folder, name).parent) as store:
            load(folder / name, Path(store))
            time_queries(SHAPES[name], Path(store))
            commit(SHAPES[name], Path(store))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(SHAPES))
