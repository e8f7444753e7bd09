"""The simulated input, the store made from it, and the rollups that the peers are given."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import duckdb

from benchmarks import grid
from data import simulation
from data.core.clock import DAY, HOUR, Window
from data.ingest.load import Options, load_files, open_load
from data.registry import FEEDS
from data.simulation.files import WRITERS
from data.store import Store

LABELS = ("src", "dst", "vo", "activity", "instance")
MEASURES = ("succeeded", "failed", "bytes")
_SUMS = ", ".join(f"sum({name})::BIGINT AS {name}" for name in MEASURES)

# Written from the definitions and not from Gridboard's own SQL, so that equal answers mean something.
_HOURLY = """
    WITH spans AS (
        SELECT *, epoch_ms(start) AS began, epoch_ms("end") AS ended FROM attempts
    ), hours AS (
        SELECT *, unnest(generate_series(began // 3600000, ended // 3600000)) * 3600000 AS hour FROM spans
    )
    SELECT epoch_ms(hour) AS time, src, dst, vo, activity, instance,
           (state = 'Ok' AND ended < hour + 3600000)::INTEGER AS succeeded,
           (state = 'Error' AND ended < hour + 3600000)::INTEGER AS failed,
           CASE WHEN state != 'Ok' THEN 0
                WHEN began = ended THEN size
                ELSE size::HUGEINT * (least(hour + 3600000, ended) - began) // (ended - began)
                   - size::HUGEINT * (greatest(hour, began) - began) // (ended - began)
           END AS bytes
    FROM hours"""


def once(path: Path, make: Callable[[Path], object]) -> Path:
    """Makes a file or folder, unless an earlier run has. One that was interrupted is made again."""
    if not path.exists():
        print(f"Preparing {path}", flush=True)
        drafts = path.with_name(f".{path.name}")
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir(parents=True)
        make(drafts / path.name)
        (drafts / path.name).rename(path)
        shutil.rmtree(drafts)
    return path


@dataclass(frozen=True)
class Workload:
    """Daily rows, then a week of messages up to `end`."""

    folder: Path
    per_day: int = grid.PER_DAY
    days: int = 365
    end: datetime = grid.MESSAGES.end

    @property
    def week(self) -> Window:
        return Window(DAY.floor(self.end) - 7 * DAY.width, self.end)

    @property
    def year(self) -> Window:
        return Window(DAY.floor(self.end) - self.days * DAY.width, DAY.floor(self.end))

    def store(self) -> Path:
        def make(path: Path) -> None:
            load_files(
                Store(path), [self._file("sites.parquet", "topology", self.year), self._history()], Options(FEEDS)
            )
            with open_load(Store(path), Options(FEEDS)) as load:
                load.messages("simulation", simulation.messages(self.grid, self.week.start, self.week.end))

        return once(self.folder / "store", make)

    @property
    def grid(self) -> simulation.Grid:
        return simulation.Grid(self.per_day)

    def messages(self, hours: int) -> list[Path]:
        """Returns a file of JSON Lines for each hour."""
        window = Window(self.week.start, self.week.start + hours * HOUR.width)
        return [self._file(f"messages/{hour.start:%d-%H}.jsonl", "messages", hour) for hour in HOUR.cut(window)]

    def rollup(self, name: str) -> Path:
        """Returns a rollup's file.

        `hourly` and `daily` have every label. `links` has only the two sites, by hour, day and month.
        """
        make = {"hourly": self._hourly, "daily": self._daily, "links": self._links}[name]
        return once(self.folder / f"{name}.parquet", make)

    def _file(self, name: str, kind: str, window: Window) -> Path:
        def make(path: Path) -> None:
            with path.open("wb") as file:
                list(WRITERS[kind](self.grid, window, file))

        return once(self.folder / name, make)

    def _history(self) -> Path:
        return self._file("history.parquet", "daily", Window(self.year.start, self.week.start))

    def _hourly(self, path: Path) -> None:
        with duckdb.connect() as db:
            db.execute(
                f"CREATE TABLE parts (time TIMESTAMP, {', '.join(f'{name} TEXT' for name in LABELS)}, "
                f"{', '.join(f'{name} BIGINT' for name in MEASURES)})"
            )
            for hour in HOUR.cut(self.week):
                db.register("attempts", simulation.attempts(self.grid, hour.start, hour.end))
                db.execute(f"INSERT INTO parts SELECT time, {', '.join(LABELS)}, {_SUMS} FROM ({_HOURLY}) GROUP BY ALL")
            db.sql(_summed("1h", "time", LABELS, "parts") + " ORDER BY ALL").write_parquet(str(path))

    def _daily(self, path: Path) -> None:
        with duckdb.connect() as db:
            db.read_parquet(str(self.rollup("hourly"))).create_view("hourly")
            db.read_parquet(str(self._history())).create_view("history")
            recent = _summed("1d", "date_trunc('day', time)", LABELS, "hourly")
            before = f"SELECT '1d', start AT TIME ZONE 'UTC', {', '.join(LABELS + MEASURES)} FROM history"
            db.sql(f"{recent} UNION ALL {before}").write_parquet(str(path))

    def _links(self, path: Path) -> None:
        with duckdb.connect() as db:
            for name in ("hourly", "daily"):
                db.read_parquet(str(self.rollup(name))).create_view(name)
            resolutions = [
                ("1h", "time", "hourly"),
                ("1d", "time", "daily"),
                ("1mo", "date_trunc('month', time)", "daily"),
            ]
            selects = (_summed(resolution, time, ("src", "dst"), table) for resolution, time, table in resolutions)
            db.sql(" UNION ALL ".join(selects) + " ORDER BY ALL").write_parquet(str(path))


def _summed(resolution: str, time: str, keys: tuple[str, ...], table: str) -> str:
    return f"""SELECT '{resolution}' AS resolution, {time}::TIMESTAMP AS time, {", ".join(keys)}, {_SUMS}
        FROM {table} GROUP BY ALL"""
