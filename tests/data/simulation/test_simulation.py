import csv
import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from data.simulation import DEMO, Grid, attempts, daily_rows, faults, messages, topology_rows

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


def touches(fault, row):
    ends = {"source": [row["src"]], "destination": [row["dst"]], "both": [row["src"], row["dst"]]}
    return fault.start <= row["end"] < fault.end and (
        fault.site in ends.get(fault.role, [])
        or (fault.src, fault.dst) == (row["src"], row["dst"])
        or fault.instance == row["instance"]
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
    pairs = table.group_by(["src_host", "src"]).aggregate([]).to_pylist()
    assert len(daily_rows(Grid(), START.date())["src"].unique()) == len(sites) == 170
    assert all(site_of(pair["src_host"], sites) == pair["src"] for pair in pairs)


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
        ids = f"{row['src_host']}__{row['dst_host']}__{row['file_id']}__{row['job_id']}"
        assert message["tr_id"] == f"{row['end']:%Y-%m-%d-%H%M}__{ids}"
        assert message["tr_timestamp_complete"] == round(row["end"].timestamp() * 1000)
        assert message["tr_timestamp_start"] == round(row["start"].timestamp() * 1000)
        assert (message["endpnt"], message["vo"]) == (row["instance"], row["vo"])
        assert (message["t_final_transfer_state"], message["f_size"]) == (row["state"], row["size"])
        assert message["t__error_message"] == row["error"]
        assert bool(row["error"]) == (row["state"] != "Ok")
        assert message["dst_url"].endswith("/" + message["file_metadata"]["name"])
    assert {message["t_final_transfer_state"] for message in parsed} == {"Ok", "Error", "Abort"}
    assert any(message["timestamp_tr_comp"] == 0 for message in parsed)


def test_a_day_has_the_rate_and_sizes_asked_for(day):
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
        assert (before["job_id"], before["path"]) == (after["job_id"], after["path"])


def test_faults_explain_the_failures_above_the_background(day):
    found = faults(DEMO, START, START + DAY)
    assert {fault.kind for fault in found} >= {"site", "link"}
    for fault in found:
        if len(rows := [row for row in day if touches(fault, row)]) > 50:
            assert failed_share(rows) > fault.rate - 0.15
    rest = [row for row in day if not any(touches(fault, row) for fault in found)]
    assert failed_share(rest) == pytest.approx(DEMO.background, rel=0.2)


def test_the_demo_nearly_always_has_a_few_faults():
    times = [START + n * HOUR for n in range(500)]
    ongoing = Counter(len(faults(DEMO, time, time + timedelta(seconds=1))) for time in times)
    assert ongoing[2] + ongoing[3] + ongoing[4] > 0.95 * len(times)


def test_daily_rows_agree_with_the_attempts(day):
    rows = daily_rows(DEMO, START.date()).to_pylist()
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
