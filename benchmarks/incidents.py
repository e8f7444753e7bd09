"""How well and how fast incidents are found, through a store and its `incidents` resource.

python -m benchmarks.incidents faults [--shapes quiet busy] [--seeds 1 2] [--explain] [--folder DIR]
python -m benchmarks.incidents calm   [--shapes ...] [--seeds ...]   false incidents in a week with no fault
python -m benchmarks.incidents live   [--shapes grid]                time from onset, and the cost of detection
python -m benchmarks.incidents labelled CASES.csv LABELS.json        F1 on faults that were labelled elsewhere

With --folder, the stores are kept there, and a later run only detects their incidents again.
"""

import argparse
import json
import statistics
import tempfile
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from benchmarks import harness
from data import simulation
from data.core.clock import DAY, HOUR, Window, iso
from data.incidents.incident import Incident
from data.ingest.derived import update_derived
from data.ingest.load import Options, load_files, open_load
from data.query.source import LocalSource
from data.registry import FEEDS, RESOURCES
from data.simulation import Grid, PlantedFault
from data.simulation.network import site_names
from data.simulation.scenarios import SCENARIOS, touched, typical_flows
from data.store import Store

SHAPES = {
    "quiet": Grid(50_000, sites=30, background=0.03),
    "sparse": Grid(40_000, sites=60, hub=5, leaves=0.4, intermittent=0.25, chronic=0.05, background=0.06),
    "busy": Grid(300_000, sites=100),
    # Tune on those above only, so that the score on these means something.
    "small": Grid(20_000, sites=16, background=0.015),
    "failing": Grid(120_000, sites=45, hub=2.5, leaves=0.2, chronic=0.08, background=0.12),
    "wide": Grid(600_000, sites=170, leaves=0.15, intermittent=0.2),
    "grid": Grid(),
}
HISTORY = timedelta(days=2)  # with no fault, before any is planted
FAULTY, WEEK = timedelta(days=3), timedelta(days=7)
NO_FAULT = "(no fault)"
MINUTE = timedelta(minutes=1)


def start_of(grid: Grid) -> datetime:
    """Gives each seed another weekday and hour."""
    return datetime(2026, 1, 5, tzinfo=UTC) + grid.seed % 200 * timedelta(hours=31)


def load_sites(store: Store, grid: Grid) -> None:
    with store.scratch() as scratch:
        pq.write_table(simulation.topology_rows(grid), scratch / "sites.parquet")
        load_files(store, [scratch / "sites.parquet"], Options(FEEDS))


def load_messages(store: Store, grid: Grid, window: Window) -> None:
    with open_load(store, Options(FEEDS)) as load:
        load.messages("simulation", simulation.messages(grid, window.start, window.end))


def detect_again(store: Store, changed: Sequence[Window] | None = None) -> float:
    """Does what follows a commit that changed those times, or all time. Returns the seconds taken."""
    with store.transaction() as transaction:
        began = time.perf_counter()
        update_derived(transaction, store.snapshot(), changed)
        return time.perf_counter() - began


def list_incidents(store: Store, window: Window) -> list[Incident]:
    query = RESOURCES["incidents"].parse([("from", iso(window.start)), ("to", iso(window.end)), ("limit", "10000")])
    return [Incident(**row) for row in LocalSource(store).query(query).records()]


def find_incidents(folder: Path, grid: Grid, window: Window) -> list[Incident]:
    """Fills a store with the window and the history before it, unless an earlier run has. Lists all incidents."""
    whole = Window(window.start - HISTORY, window.end)
    # A change to the simulator gives the store another name.
    sample = [repr(grid).encode(), *simulation.messages(grid, window.start, window.start + HOUR.width)]
    folder = folder.with_name(f"{folder.name}-{zlib.crc32(b''.join(sample)):08x}")
    if folder.exists():
        detect_again(Store(folder))
    else:
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Store(Path(scratch, "store"))
            load_sites(draft, grid)
            load_messages(draft, grid, whole)
            draft.root.rename(folder)
    return list_incidents(Store(folder), whole)


def overlaps(fault: PlantedFault, incident: Incident) -> bool:
    return incident.since < fault.end and fault.start < (incident.until or fault.end)


def is_right(grid: Grid, fault: PlantedFault, incident: Incident) -> bool:
    """Compares the kind, place, role, named host and conditions.

    Other conditions than the planted ones are right only if they are no more, and select the very same traffic,
    as a VO and the FTS server that only it uses do.
    """
    if not overlaps(fault, incident) or incident.technology:
        return False
    if fault.patchy and incident.kind == "link":  # A hub may be reported as its failing links.
        return incident.src == fault.site and not incident.only
    fields = ["kind", "site", "src", "dst", "named_host"]
    if fault.site and fault.kind != "files":
        fields.append("role")
    if fault.kind == "instance":
        fields.append("instance")
    if any(getattr(fault, name) != getattr(incident, name) for name in fields):
        return False
    said, flows = replace(fault, only=tuple(incident.conditions.items())), typical_flows(grid)
    return len(said.only) == len(fault.only) and (touched(grid, said, flows) == touched(grid, fault, flows)).all()


def _blame(faults: Sequence[PlantedFault], incident: Incident) -> str:
    """Names the scenario that a wrong incident most likely comes from."""
    places = {incident.site, incident.src, incident.dst} - {None}
    during = [fault for fault in faults if overlaps(fault, incident)]
    near = [fault for fault in during if places & {fault.site, fault.src, fault.dst}]
    wide = [fault for fault in during if not (fault.site or fault.src)]
    return next((fault.scenario for fault in near + wide), NO_FAULT)


def _describe(one: PlantedFault | Incident) -> str:
    place = one.site or one.instance or (one.src and f"{one.src} > {one.dst}")
    if isinstance(one, PlantedFault):
        only, span, more = dict(one.only), (one.start, one.end), f"rate {one.rate:.2f} {' '.join(one.errors)}"
    else:
        only, span = one.conditions, (one.since, one.until or one.last_seen)
        more = f"{one.failed} of {one.failed + one.succeeded} {one.cause}"
    words = [one.kind, place, one.role, only, one.named_host, f"{span[0]:%m-%d %R} to {span[1]:%m-%d %R}", more]
    return " ".join(str(word) for word in words if word)


def score(grid: Grid, incidents: Sequence[Incident]) -> tuple[dict[str, Counter[str]], list[str]]:
    """Counts right, missed and wrong verdicts by scenario, and describes the mistakes.

    A second incident for one fault is wrong, so flickering costs precision.
    """
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    mistakes, unexplained = [], list(incidents)
    for fault in grid.planted:
        right = [incident for incident in unexplained if is_right(grid, fault, incident)]
        # Each of a hub's links may be reported once.
        for incident in {(one.src, one.dst): one for one in reversed(right)}.values():
            unexplained.remove(incident)
        tallies[fault.scenario]["right" if right else "missed"] += 1
        if not right:
            mistakes.append(f"{fault.scenario}: missed {_describe(fault)}")
    for incident in unexplained:
        scenario = _blame(grid.planted, incident)
        tallies[scenario]["wrong"] += 1
        mistakes.append(f"{scenario}: wrongly {_describe(incident)}")
    return tallies, sorted(mistakes)


def _grids(given: argparse.Namespace) -> Iterator[tuple[str, Grid]]:
    for shape in given.shapes:
        for seed in given.seeds:
            yield f"{shape}-{seed}", replace(SHAPES[shape], seed=seed, faults_per_day=0)


def score_faults(given: argparse.Namespace, folder: Path) -> None:
    totals: dict[str, Counter[str]] = {name: Counter() for name in [*SCENARIOS, NO_FAULT]}
    # The rarest go first, since they touch the most traffic and are the hardest to fit in.
    scenarios = sorted(SCENARIOS, key=lambda name: SCENARIOS[name].weight)
    for name, calm in _grids(given):
        window = Window(start_of(calm), start_of(calm) + FAULTY)
        grid = simulation.plant(calm, scenarios + scenarios[4:], window.start, window.end - HOUR.width)
        tallies, mistakes = score(grid, find_incidents(folder / f"faults-{name}", grid, window))
        for scenario, tally in tallies.items():
            totals[scenario] += tally
        print(_row(name, sum(tallies.values(), Counter())), *(mistakes if given.explain else []), sep="\n    ")
    print(flush=True)
    for scenario, tally in {**totals, "all": sum(totals.values(), Counter())}.items():
        print(_row(scenario, tally))


def _row(name: str, tally: Counter[str]) -> str:
    right, missed, wrong = tally["right"], tally["missed"], tally["wrong"]
    precision, recall = (f"{right / total:.3f}" if total else "    -" for total in (right + wrong, right + missed))
    return f"{name:<20} precision {precision}  recall {recall}  right {right:3}  missed {missed:3}  wrong {wrong:3}"


def count_false_incidents(given: argparse.Namespace, folder: Path) -> None:
    counts = []
    for name, grid in _grids(given):
        found = find_incidents(folder / f"calm-{name}", grid, Window(start_of(grid), start_of(grid) + WEEK))
        counts.append(len(found))
        print(f"{name}: {len(found)}", *(map(_describe, found) if given.explain else []), sep="\n    ", flush=True)
    harness.report("False incidents in a week", statistics.mean(counts) * (WEEK / (WEEK + HISTORY)), "", at_most=1)


def time_live(given: argparse.Namespace, folder: Path) -> None:
    """Loads a day, then takes three sites down one after another, and commits a minute at a time."""
    for name, calm in _grids(given):
        start, sites = start_of(calm), site_names(calm)
        onsets = [start + n * 23 * MINUTE for n in range(3)]  # at different minutes of a bin
        outages = [
            PlantedFault("outage", onset, start + DAY.width, "site", sites[rank], "destination", errors=("full",))
            for onset, rank in zip(onsets, (3, 7, 11), strict=True)
        ]
        grid, day = replace(calm, planted=tuple(outages)), Window(start - DAY.width, start)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            store = Store(Path(scratch, "store"))
            load_sites(store, grid)
            began = time.perf_counter()
            load_messages(store, grid, day)
            loaded, detected = time.perf_counter() - began, detect_again(store)
            note = f"{detected:.1f} s of {loaded:.1f}, which includes simulating"
            harness.report(f"{name}: added to a bulk load", 100 * detected / (loaded - detected), "%", 20, note=note)
            delays: dict[PlantedFault, float] = {}
            costs, now = [], start
            while len(delays) < len(outages) and now < onsets[-1] + HOUR.width:
                minute, now = Window(now, now + MINUTE), now + MINUTE
                load_messages(store, grid, minute)
                costs.append(1000 * detect_again(store, [minute]))
                found = list_incidents(store, Window(now - HOUR.width, now))
                for fault in outages:
                    if any(is_right(grid, fault, incident) for incident in found):
                        delays.setdefault(fault, (now - fault.start) / MINUTE)
            for fault in outages:
                harness.report(f"{name}: from onset at {fault.site}", delays.get(fault, float("inf")), "min", 10)
            harness.report_timing(f"{name}: added to a live commit", harness.Timing(costs), median=200)
            timing = harness.time_calls(lambda: list_incidents(store, Window(day.start, now)))  # noqa: B023
            harness.report_timing(f"{name}: incidents of a day", timing, median=50)


def _as_slice(incident: Incident) -> dict[str, str]:
    """Returns the columns and values of the table's rows that an incident is about."""
    filters = {name.removesuffix("_endpoint"): values[0] for name, values in incident.filters().items()}
    return {name: value.lower() for name, value in filters.items()}


def score_labelled(given: argparse.Namespace, folder: Path) -> None:
    """Scores the worst incident of each case's last bin.

    The cases are aggregated transfers with a column `case`. The labels give each case's causes, each as the columns
    and values of the failing rows: `{"7": [{"dst": "A", "auth": "token"}]}`.
    """
    tally = Counter[str]()
    with duckdb.connect() as connection, tempfile.TemporaryDirectory(dir=folder) as scratch:
        connection.execute("CREATE TABLE cases AS FROM read_csv(?, all_varchar = true)", [str(given.cases)])
        for number, (case, causes) in enumerate(json.loads(given.labels.read_text()).items()):
            store, path = Store(Path(scratch, str(number))), Path(scratch, f"{number}.csv")
            rows = connection.sql('SELECT * EXCLUDE ("case") FROM cases WHERE "case" = ?', params=[case])
            rows.write_csv(str(path))
            [last] = rows.aggregate('max(start::TIMESTAMP), max("end"::TIMESTAMP)').fetchall()
            if rejected := load_files(store, [path], Options(FEEDS)).total("set_aside"):
                raise SystemExit(f"Case {case}: {rejected:,} rows could not be loaded.")
            found = list_incidents(store, Window(*(moment.replace(tzinfo=UTC) for moment in last)))
            said = [_as_slice(incident) for incident in found[:1]]
            truth = [{name: value.lower() for name, value in cause.items()} for cause in causes]
            right = sum(one in truth for one in said)
            tally.update(right=right, missed=len(truth) - right, wrong=len(said) - right)
            if given.explain and not right:
                print(f"{case}: {truth}, but said {said}", flush=True)
    print(_row("labelled", tally))
    f1 = 2 * tally["right"] / (2 * tally["right"] + tally["missed"] + tally["wrong"])
    print(f"F1 {f1:.3f}, against a target of 0.70")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    runs = {"faults": score_faults, "calm": count_false_incidents, "live": time_live, "labelled": score_labelled}
    for name, run in runs.items():
        command = commands.add_parser(name)
        command.set_defaults(run=run)
        command.add_argument("--folder", type=Path, help="where stores are kept")
        command.add_argument("--explain", action="store_true", help="list each mistake")
        if name == "labelled":
            command.add_argument("cases", type=Path)
            command.add_argument("labels", type=Path)
        else:
            shapes = ["grid"] if name == "live" else ["quiet", "sparse", "busy"]
            command.add_argument("--shapes", nargs="+", choices=SHAPES, default=shapes)
            command.add_argument("--seeds", nargs="+", type=int, default=[1])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        given.run(given, folder)


if __name__ == "__main__":
    main()
