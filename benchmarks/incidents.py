"""How well, and how fast, incidents are found. `python -m benchmarks.incidents [--store DIR]`

Each seed is another simulated grid, looked at for four hours at another time; every fifth has no faults.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

from benchmarks import harness
from data import simulation
from data.core.clock import TEN_MINUTES, Window
from data.incidents import faults
from data.simulation import Fault, Grid
from data.store import db
from data.transfers.error_classes import USER, with_causes
from data.transfers.error_patterns import with_patterns

Verdict = tuple[str | None, ...]
_MIN_AGE = timedelta(minutes=30)
_JUST_OVER = timedelta(minutes=10)


def link_sums(grid: Grid, window: Window) -> pa.Table:
    """What the resource would give, without the minutes that loading each grid would take."""
    attempts = simulation.attempts(grid, window.start, window.end)
    time = TEN_MINUTES.floor_sql('"end"::TIMESTAMP')
    failures = with_causes(with_patterns("SELECT *, '' AS error_scope FROM attempts WHERE state = 'Error'"))
    return db.table(
        f"""SELECT {time} AS time, src, dst, instance, pattern, side, count(*) AS count FROM ({failures}) GROUP BY ALL
            UNION ALL
            SELECT {time}, src, dst, instance, NULL, NULL, count(*) FROM attempts WHERE state = 'Ok' GROUP BY ALL""",
        attempts=attempts,
    )


def verdict(fault: object) -> Verdict:
    kind, site, role, src, dst, instance = (
        getattr(fault, name) for name in ["kind", "site", "role", "src", "dst", "instance"]
    )
    return {"site": (kind, site, role), "link": (kind, src, dst), "instance": (kind, instance)}[kind]


def gridboard(sums: pa.Table, window: Window) -> set[Verdict]:
    return {verdict(one.incident) for one in faults.find(sums, list(TEN_MINUTES.cut(window))) if one.incident.ongoing}


def _last_hour(sums: pa.Table, window: Window, condition: str) -> list[tuple[str, str, int, int]]:
    sql = f"""
        SELECT src, dst, coalesce(sum(count) FILTER (pattern IS NULL), 0), sum(count)
        FROM sums WHERE time >= $start AND {condition} GROUP BY ALL"""
    return db.rows(sql, sums=sums, start=window.end - timedelta(hours=1))


def _sites(failing: set[tuple[str, str]]) -> set[Verdict]:
    roles = Counter(site for site, _ in failing)
    return {("site", site, "both" if roles[site] == 2 else role) for site, role in failing}


def threshold(sums: pa.Table, window: Window) -> set[Verdict]:
    """Each row and column of the last hour's matrix below 65 %, then each other such cell with 10 attempts."""
    links, totals = _last_hour(sums, window, "true"), Counter[tuple[str, str]]()
    for src, dst, succeeded, attempts in links:
        totals.update(dict.fromkeys([(src, "source"), (dst, "destination")], succeeded - 0.65 * attempts))
    failing = {end for end, margin in totals.items() if margin < 0}
    return _sites(failing) | {
        ("link", src, dst)
        for src, dst, succeeded, attempts in links
        if attempts >= 10 and succeeded < 0.65 * attempts and not {(src, "source"), (dst, "destination")} & failing
    }


def cms(sums: pa.Table, window: Window) -> set[Verdict]:
    """After CMS's link and endpoint rule, on the last hour, by files alone."""
    links = _last_hour(sums, window, f"src != dst AND side IS DISTINCT FROM '{USER}'")
    bad = {(src, dst) for src, dst, succeeded, n in links if (succeeded + 1) / n < 0.5 and succeeded / n < 0.25}
    unsure = {(src, dst) for src, dst, succeeded, n in links if succeeded < n and (succeeded - 1) / n <= 0.5} - bad
    failing = set()
    for place, role in enumerate(("source", "destination")):
        every = Counter(link[place] for link in links)
        wrong, doubtful = (Counter(link[place] for link in group) for group in (bad, unsure))
        pooled = {site: count - doubtful[site] + bool(doubtful[site]) for site, count in every.items()}
        failing |= {(site, role) for site, count in pooled.items() if (wrong[site] - 1) / count > 0.75}
    return _sites(failing) | {
        ("link", *link) for link in bad if not {(link[0], "source"), (link[1], "destination")} & failing
    }


def cases(grid: Grid, seeds: range) -> Iterator[tuple[pa.Table, Window, list[Fault]]]:
    for seed in seeds:
        end = datetime(2026, 3, 1, tzinfo=UTC) + seed % 5000 * timedelta(minutes=430)
        window = Window(end - timedelta(hours=4), end)
        case = replace(grid, seed=seed, faults_per_day=(0, 10, 10, 25, 40)[seed % 5])
        yield link_sums(case, window), window, simulation.faults(case, end - _JUST_OVER, end)


def scores(grid: Grid, seeds: range, explain: bool = False) -> dict[str, Counter[str]]:
    """A verdict is right if its kind, place and role are. Faults too young or only just over count neither way."""
    tallies = {rule.__name__: Counter[str]() for rule in (gridboard, threshold, cms)}
    for sums, window, known in cases(grid, seeds):
        due = [fault for fault in known if fault.start <= window.end - _MIN_AGE and fault.end >= window.end]
        truth, allowed = _together(due), _together(known) | set(map(verdict, known))
        for rule in (gridboard, threshold, cms):
            said = rule(sums, window)
            right = {v for v in truth if v in said or (v[0] == "site" and ("site", v[1], "both") in said & allowed)}
            tallies[rule.__name__].update(right=len(right), missed=len(truth - right), wrong=len(said - allowed))
            if explain and rule is gridboard and (truth - right or said - allowed):
                print(f"{window.end:%F %R}: missed {truth - right}, wrongly {said - allowed}")
    return tallies


def _together(known: list[Fault]) -> set[Verdict]:
    """Two faults of one site are one incident, and a link's fault cannot be seen behind its end's."""
    ends = {(f.site or "", role) for f in known for role in ("source", "destination") if f.role in (role, "both")}
    return _sites(ends) | {
        verdict(f) for f in known if f.kind != "site" and not {(f.src, "source"), (f.dst, "destination")} & ends
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="time the API on this store instead")
    parser.add_argument("--to", help="with --store: the end of the window")
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--per-day", type=int, default=3_000_000)
    parser.add_argument("--background", type=float, default=0.04)
    parser.add_argument("--explain", action="store_true")
    given = parser.parse_args()
    if given.store:
        with harness.serving(given.store) as url:
            for resource, last, target in (
                ("incidents", "4h", 300),
                ("incidents", "24h", None),
                ("incidents", "30d", None),
                ("errors", "4h", 150),
                ("errors", "30d", 150),
            ):
                timing = harness.time_get(f"{url}/api/v1/{resource}?last={last}&to={given.to or ''}", repeats=10)
                harness.report_timing(f"{resource}, {last}", timing, median=target)
        return
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    for name, tally in scores(Grid(per_day=given.per_day, background=given.background), seeds, given.explain).items():
        precision, recall = (tally["right"] / max(tally["right"] + tally[other], 1) for other in ("wrong", "missed"))
        print(f"{name:10} precision {precision:.3f}  recall {recall:.3f}  {dict(tally)}")


if __name__ == "__main__":
    main()
