"""Members that hold the same runs, collections or traffic."""

import random
from urllib.parse import parse_qsl

import pytest

from data.core import clock
from data.pipelines import federated
from data.registry import RESOURCES
from tests.support.ingest import load_files
from tests.support.members import (
    federation,
    members,  # noqa: F401
)
from tests.support.pipeline_entries import as_v2, at, entry, run_id, whole_run

JUNE = "from=2026-06-01&to=2026-06-30"


def run_query(source, resource, parameters=""):
    return source.query(RESOURCES[resource].parse(parse_qsl(parameters)))


def add(member, *tables):
    for text in tables:
        (path := member.store.root.with_suffix(".csv")).write_text(text)
        assert load_files(member.store, [path]).total("set_aside") == 0


def lines_of_runs():
    lines = [entry("2026-06-20 10:00", "started", run="open"), entry("2026-06-20 10:05", "running", run="open")]
    for day in range(10, 19):
        start, end = at(f"2026-06-{day} 23:50"), at(f"2026-06-{day + 1} 00:{day}")
        labels = {"run": run_id(start), "pipeline": f"p{day % 2}"}
        lines += whole_run(start, end, "failed" if day % 3 == 0 else "succeeded", **labels)
        if day % 3 == 0:
            lines.append(entry(end, "Spark program 'a' failed with error: No luck", **labels))
            lines.append(as_v2(entry(end, "failed", **labels)))
    return lines


@pytest.mark.parametrize("seed", range(2))
def test_a_run_whose_lines_are_split_counts_once(members, load, source, monkeypatch, seed):  # noqa: F811
    monkeypatch.setattr(clock, "now", lambda: at("2026-06-21 12:00"))
    lines, chance = lines_of_runs(), random.Random(seed)
    load(lines)
    places = [chance.sample(range(3), chance.choice([1, 1, 2])) for _ in lines]
    for number, member in enumerate(members):
        member.load([line for line, own in zip(lines, places, strict=True) if number in own])
    together = federation(a=members[0], b=members[1], c=members[2])
    for question in [
        ("runs", ""),
        ("runs", "status=RUNNING"),
        ("runs", f"{JUNE}&sort=longest&limit=2&offset=1"),
        ("run_counts", f"{JUNE}&by=instance,status"),
        ("run_counts", f"{JUNE}&bin=1d&ended=true"),
        ("run_counts", "from=2026-06-13&to=2026-06-13"),
        ("pipelines", JUNE),
    ]:
        assert run_query(together, *question).records() == run_query(source, *question).records(), question


def test_a_slow_run_at_one_member_is_past_once_another_has_a_later_one(members):  # noqa: F811
    ends = [*(f"2026-06-0{day} 10:05" for day in range(1, 7)), "2026-06-07 12:00"]
    members[0].load([line for end in ends for line in whole_run(f"{end[:10]} 10:00", end, run=end)])
    together = federation(archive=members[0], live=members[1])
    assert run_query(together, "pipelines", JUNE).metadata["slow"] == 1
    members[1].load(whole_run("2026-06-08 10:00", "2026-06-08 10:05"))
    assert run_query(together, "pipelines", JUNE).metadata["slow"] == 0


def test_a_public_members_piece_keeps_its_cause_hidden(members):  # noqa: F811
    members[0].load([entry("2026-06-10 10:00", "Spark program 'a' failed with error: No luck")])
    members[0].redact = True
    members[1].load(whole_run("2026-06-10 09:00", "2026-06-10 10:00", "failed"))
    [run] = run_query(federation(a=members[0], b=members[1]), "runs", JUNE).records()
    assert (run["status"], run["cause"]) == ("FAILED", None)


def test_too_many_shared_runs_are_pointed_out(members, monkeypatch):  # noqa: F811
    monkeypatch.setattr("data.pipelines.federated.MAX_RUNS", 3)
    for member in members[:2]:
        member.load(lines_of_runs())
    assert run_query(federation(a=members[0], b=members[1]), "run_counts", JUNE).metadata["notes"] == [
        federated.TOO_MANY
    ]


def test_members_with_pipelines_of_their_own_send_no_keys(members):  # noqa: F811
    for member, project in zip(members, ("one", "other"), strict=False):
        member.load(whole_run("2026-06-10 09:00", "2026-06-10 10:00", project=project))
    assert run_query(federation(a=members[0], b=members[1]), "run_counts", JUNE).records()[0]["runs"] == 2
    assert "run_keys" not in members[0].requests


def test_a_collection_that_several_members_know_counts_once(members, ingest, source):  # noqa: F811
    collections = "collection,stream,events\n/a,Tau,1\n/b,Tau,2\n/c,Tau,4\n/d,B,8\n"
    central = "collection,site,status\n/a,RAL,imported\n/b,RAL,imported\n"
    own = "collection,site,status\n/a,IN2P3,imported\n/d,IN2P3,imported\n/e,IN2P3,imported\n"
    for table in (collections, central, own):
        ingest(table)
    add(members[0], collections, central)
    add(members[1], collections, central)
    add(members[2], own)
    together = federation(central=members[0], mirror=members[1], site=members[2])
    for parameters in ("", "site=ral", "copies=1", "copies=0&q=/c"):
        found, wanted = (run_query(one, "completeness", parameters).records() for one in (together, source))
        assert found == wanted != [], parameters
