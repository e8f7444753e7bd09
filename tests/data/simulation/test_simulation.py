import csv
import io
import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from data.core.clock import Window
from data.simulation import DEMO, Grid, attempts, daily_rows, faults, messages, plant, topology_rows
from data.simulation.files import WRITERS
from data.simulation.scenarios import SCENARIOS
from tests.support.ingest import open_load

START = datetime(2026, 3, 29, tzinfo=UTC)  # the day on which Zurich's clocks go forward
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
SITE_LINES = (Path(__file__).parents[3] / "data/topology/sites.csv").read_text().splitlines()
SITES = list(csv.DictReader(SITE_LINES[1:]))


@pytest.fixture(scope="module")
def day():
    return attempts(DEMO, START, START + DAY).to_pylist()


def site_of(host, sites):
    suffixes = {suffix: site["site"] for site in sites for suffix in site["hosts"].split()}
    return suffixes[max((suffix for suffix in suffixes if f".{host}".endswith(f".{suffix}")), key=len)]


def failed_share(rows):
    return sum(row["state"] != "Ok" for row in rows) / len(rows)


def is_at(fault, row):
    """Tells whether the attempt is of the fault's place and conditions, at any time."""
    wanted = {"src": fault.src, "dst": fault.dst, "instance": fault.instance, **dict(fault.only)}
    door = wanted.pop("endpoint", None)
    ends = {"source": ["src"], "destination": ["dst"]}.get(fault.role, ["src", "dst"])
    return all(value in (None, row[name]) for name, value in wanted.items()) and any(
        fault.site in (None, row[end]) and door in (None, row[f"{end}_endpoint"]) for end in ends
    )


def touches(fault, row):
    return fault.start <= row["end"] < fault.end and is_at(fault, row)


def plant_one(scenario, hours=24):
    """Simulates a small grid with one fault. Returns it, its attempts, the others of its time, and what was due."""
    calm = Grid(per_day=30_000, sites=24, leaves=0.4, seed=3, faults_per_day=0)
    grid = plant(calm, [scenario], START, START + hours * HOUR)
    fault = grid.planted[0]
    rows, due = (attempts(one, fault.start, fault.end).to_pylist() for one in (grid, calm))
    return (
        fault,
        [row for row in rows if is_at(fault, row)],
        [row for row in rows if not is_at(fault, row)],
        [row for row in due if is_at(fault, row)],
    )


def test_site_list_is_labelled_and_has_no_clash():
    suffixes = [suffix for site in SITES for suffix in site["hosts"].split()]
    assert SITE_LINES[0].startswith("# Model-compiled")
    assert len(set(suffixes)) == len(suffixes)
    assert len({site["site"] for site in SITES}) == len(SITES)
    assert not {"infn.it", "ac.uk", "in2p3.fr", "rl.ac.uk"} & set(suffixes)
    assert site_of("storm-fe.cr.cnaf.infn.it", SITES) == "INFN-T1"
    assert site_of("grid002.ft.uam.es", SITES) == "UAM-LCG2"


def test_every_site_is_used_and_its_hosts_lead_back_to_it():
    sites = topology_rows(Grid()).to_pylist()
    table = attempts(Grid(), START, START + HOUR / 2)
    pairs = table.group_by(["src_endpoint", "src"]).aggregate([]).to_pylist()
    assert len(daily_rows(Grid(), START.date())["src"].unique()) == len(sites) == 170
    assert all(site_of(pair["src_endpoint"], sites) == pair["src"] for pair in pairs)


@pytest.mark.parametrize("grid", [DEMO, replace(DEMO, bursts=False), Grid(per_day=500, sites=2)])
def test_cutting_the_range_changes_nothing(grid):
    cuts = [START + timedelta(seconds=s) for s in (0, 5, 5, 599.9995, 600, 4321.123, 14_400)]
    backwards = [b"".join(messages(grid, *span)) for span in reversed(list(pairwise(cuts)))]
    assert b"".join(reversed(backwards)) == b"".join(messages(grid, cuts[0], cuts[-1])) != b""


def test_the_seed_matters_and_the_time_zone_does_not():
    table = attempts(DEMO, START, START + HOUR)
    assert attempts(DEMO, START.astimezone(ZoneInfo("Europe/Zurich")), START + HOUR) == table
    assert attempts(replace(DEMO, seed=1), START, START + HOUR) != table


def test_no_traffic_gives_empty_tables():
    idle = Grid(per_day=0)
    assert attempts(idle, START, START + HOUR).num_rows == daily_rows(idle, START.date()).num_rows == 0
    assert list(messages(idle, START, START + HOUR)) == []


def test_messages_are_the_attempts_in_fts_form(day):
    parsed = [json.loads(line) for chunk in messages(DEMO, START, START + HOUR) for line in chunk.splitlines()]
    for message, row in zip(parsed, [row for row in day if row["end"] < START + HOUR], strict=True):
        ids = f"{row['src_endpoint']}__{row['dst_endpoint']}__{row['file_id']}__{row['job_id']}"
        assert message["tr_id"] == f"{row['end']:%Y-%m-%d-%H%M}__{ids}"
        assert message["tr_timestamp_complete"] == round(row["end"].timestamp() * 1000)
        assert message["tr_timestamp_start"] == round(row["start"].timestamp() * 1000)
        assert (message["endpnt"], message["vo"]) == (row["instance"], row["vo"])
        assert message["t_final_transfer_state"] == row["state"]
        assert message["f_size"] == (0 if message["tr_error_scope"] == "SOURCE" else row["size"])
        assert message["dst_url"].startswith(f"{row['protocol']}://{row['dst_endpoint']}:")
        assert message["ipver"].removeprefix("ipv") == row["ip_version"]
        assert message["auth_method"] == {"token": "oauth2"}.get(row["auth"], "certificate")
        assert (message["job_multihop"], message["transfer_lasthop"]) == (bool(row["hop"]), row["hop"] == "last")
        assert message["t__error_message"] == row["error"]
        assert bool(row["error"]) == (row["state"] != "Ok")
        if "request_id" in (rucio := message["file_metadata"]):
            assert message["dst_url"].endswith(rucio["name"])
            assert (rucio["activity"], rucio["dst_rse"]) == (row["activity"], row["dst_rse"])
            assert rucio["dst_type"] == row["dst_media"].upper()
            assert message["activity"] in ("default", row["activity"].lower())
        else:
            assert (message["activity"], row["dst_rse"]) == (row["activity"], "unknown")
    assert {message["t_final_transfer_state"] for message in parsed} == {"Ok", "Error", "Abort"}
    assert any(message["timestamp_tr_comp"] == 0 for message in parsed)


@pytest.mark.parametrize(
    "by", ["vo,instance,activity", "protocol,ip_version,auth", "src_rse,dst_media", "dst_rse,src_media", "src,dst"]
)
def test_a_store_reads_the_messages_as_the_attempts_they_stand_for(store, query_rows, by):
    with open_load(store) as load:
        load.messages("simulation", messages(DEMO, START, START + HOUR))
    names = by.split(",")
    rows = attempts(DEMO, START, START + HOUR).to_pylist()
    stored = query_rows("transfers", f"from=2026-03-28&to=2026-03-29&by={by}")
    for state, measure in (("Ok", "succeeded"), ("Error", "failed")):
        expected = Counter(tuple(row[name] for name in names) for row in rows if row["state"] == state)
        assert {tuple(row[name] for name in names): row[measure] for row in stored if row[measure]} == expected


def test_a_day_has_the_requested_rate_and_sizes(day):
    assert len(day) == pytest.approx(DEMO.per_day, rel=0.3)
    assert sum(row["size"] for row in day) / len(day) == pytest.approx(1.5e9, rel=0.15)
    assert all(row["start"] < row["end"] for row in day)
    assert all(first["end"] <= second["end"] for first, second in pairwise(day))


def test_a_retry_follows_a_failure_of_the_same_file(day):
    in_order = sorted(day, key=lambda row: row["file_id"])
    pairs = [(a, b) for a, b in pairwise(in_order) if a["file_id"] == b["file_id"]]
    assert len(pairs) > 100
    for before, after in pairs:
        assert before["state"] == "Error" and before["end"] < after["start"]
        assert (before["job_id"], before["src_url"]) == (after["job_id"], after["src_url"])


def test_a_last_hop_follows_the_first_hop_of_its_file(day):
    first = {row["name"]: row for row in day if row["hop"] == "intermediate" and row["state"] == "Ok"}
    last = [row for row in day if row["hop"] == "last" and row["end"] > START + HOUR]
    assert len(last) > 100
    for row in last:
        before = first[row["name"]]
        assert before["end"] < row["start"]
        assert (before["job_id"], before["dst"], before["dst_rse"]) == (row["job_id"], row["src"], row["src_rse"])


def test_outside_faults_the_background_fails_and_does_so_in_bursts(day):
    found = faults(DEMO, START, START + DAY)
    rest = [row for row in day if not any(touches(fault, row) for fault in found)]
    assert failed_share(rest) == pytest.approx(DEMO.background, rel=0.3)
    failures = Counter(row["job_id"] for row in rest if row["state"] != "Ok" and not row["retry"])
    assert sum(count for count in failures.values() if count >= 5) > 0.15 * failures.total()


@pytest.mark.parametrize(
    "scenario", [name for name, one in SCENARIOS.items() if one.kind in ("site", "link", "instance", "everywhere")]
)
def test_a_fault_fails_its_own_traffic_and_no_other(scenario):
    fault, own, others, _ = plant_one(scenario, hours=72)
    if fault.ramp:
        assert failed_share([row for row in own if row["end"] < fault.start + fault.ramp / 4]) < fault.rate / 2
        own = [row for row in own if row["end"] > fault.start + fault.ramp]
    assert failed_share(own) == pytest.approx(fault.rate * (0.8 if fault.patchy else 1), abs=0.2)
    assert failed_share(own) > 0.1 > failed_share(others)
    if fault.named_host:
        assert sum(fault.named_host in row["error"] for row in own) > 0.05 * len(own)


@pytest.mark.parametrize("scenario", ["silent_site", "silent_vo_at_site", "silent_vo"])
def test_a_silence_removes_traffic_that_was_due(scenario):
    _, own, others, due = plant_one(scenario)
    assert own == [] and others and len(due) > 100


@pytest.mark.parametrize("scenario", ["slow_link", "slow_site"])
def test_a_slow_fault_delays_files_and_fails_none(scenario):
    _, own, _, due = plant_one(scenario)
    now, usually = (sum((row["end"] - row["start"] for row in rows), timedelta()) / len(rows) for rows in (own, due))
    assert now > 3 * usually
    assert failed_share(own) < 0.15


def test_lost_files_fail_again_and_again_in_new_jobs():
    fault, own, _, _ = plant_one("lost_files")
    jobs = Counter(url for url, _ in {(row["src_url"], row["job_id"]) for row in own if "404" in row["error"]})
    assert sum(count > 10 for count in jobs.values()) == fault.lost_files


def test_a_new_cause_takes_over_midway():
    fault, own, _, _ = plant_one("new_cause")
    middle = fault.start + (fault.end - fault.start) / 2
    for half, word in ((False, "507"), (True, "certificate")):
        errors = [row["error"] for row in own if row["error"] and (row["end"] > middle) == half]
        assert sum(word in error for error in errors) > 0.8 * len(errors)


def test_the_faults_are_written_as_incidents_would_be():
    grid, file = plant(DEMO, ["two_conditions"], START, START + DAY), io.BytesIO()
    list(WRITERS["faults"](grid, Window(START, START + DAY), file))
    [row], [fault] = csv.DictReader(file.getvalue().decode().splitlines()), grid.planted
    assert (row["kind"], row["site"], row["role"], row["src"]) == ("site", fault.site, "destination", "")
    assert row["only"] == f"vo={fault.only[0][1]}&auth=token"


def test_the_demo_nearly_always_has_a_few_faults():
    times = [START + n * HOUR for n in range(500)]
    ongoing = Counter(len(faults(DEMO, time, time + timedelta(seconds=1))) for time in times)
    assert sum(ongoing[count] for count in range(3, 7)) > 0.95 * len(times)


def test_daily_rows_agree_with_the_attempts():
    grid = plant(DEMO, ["outage", "vo_quota", "link", "silent_vo"], START, START + DAY)
    day = attempts(grid, START, START + DAY).select(["state", "size"]).to_pylist()
    rows = daily_rows(grid, START.date()).to_pylist()
    states = Counter(row["state"] for row in day)
    moved = sum(row["size"] for row in day if row["state"] == "Ok")
    assert {(row["start"], row["end"]) for row in rows} == {(START, START + DAY)}
    assert len({(row["src"], row["dst"], row["vo"], row["activity"]) for row in rows}) == len(rows)
    assert sum(row["succeeded"] for row in rows) == pytest.approx(states["Ok"], rel=0.05)
    assert sum(row["failed"] for row in rows) == pytest.approx(states["Error"], rel=0.15)
    assert sum(row["bytes"] for row in rows) == pytest.approx(moved, rel=0.1)


@pytest.mark.parametrize("setting", [{"sites": 1}, {"per_day": -1}, {"seed": -1}, {"background": 2}])
def test_an_impossible_grid_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Grid(**setting)
