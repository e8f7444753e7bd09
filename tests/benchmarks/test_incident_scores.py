from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.incidents import NO_FAULT, score
from data.incidents.incident import Incident
from data.simulation import Grid, PlantedFault

START, HOUR = datetime(2026, 3, 2, tzinfo=UTC), timedelta(hours=1)
QUOTA = PlantedFault("quota", START, START + 4 * HOUR, "site", "pic", "destination", only=(("vo", "lhcb"),))
HUB = PlantedFault("quota", START, START + 4 * HOUR, "site", "pic", "source", patchy=True)
RIGHT, MISTAKEN = {"right": 1}, {"missed": 1, "wrong": 1}


def incident(**changes):
    span = {"since": START + HOUR, "until": START + 5 * HOUR, "last_seen": START + 4 * HOUR, "ongoing": False}
    return Incident(**span | {"kind": "site", "site": "pic", "role": "destination", "only": "vo=lhcb"} | changes)


def link(dst):
    return incident(kind="link", site=None, role=None, only="", src="pic", dst=dst)


@pytest.mark.parametrize(
    ("fault", "said", "expected"),
    [
        (QUOTA, [incident()], RIGHT),
        (QUOTA, [incident(only="instance=fts3-lhcb.cern.ch")], RIGHT),  # the very same traffic
        (QUOTA, [], {"missed": 1}),
        (QUOTA, [incident(), incident(since=START + 3 * HOUR)], {"right": 1, "wrong": 1}),
        (QUOTA, [incident(only="")], MISTAKEN),
        (QUOTA, [incident(only="vo=cms")], MISTAKEN),
        (QUOTA, [incident(only="vo=lhcb&instance=fts3-lhcb.cern.ch")], MISTAKEN),
        (QUOTA, [incident(role="both")], MISTAKEN),
        (QUOTA, [incident(kind="slow")], MISTAKEN),
        (replace(QUOTA, named_host="pool17.pic.es"), [incident()], MISTAKEN),
        (HUB, [link("GRIF"), link("MWT2")], RIGHT),
        (HUB, [link("GRIF"), link("GRIF")], {"right": 1, "wrong": 1}),
    ],
)
def test_a_verdict_is_right_only_as_a_whole(fault, said, expected):
    tallies, _ = score(Grid(1000, sites=30, planted=(fault,)), said)
    assert tallies == {"quota": Counter(expected)}


@pytest.mark.parametrize("changes", [{"since": START + 4 * HOUR}, {"site": "GRIF"}])
def test_an_incident_at_another_time_or_place_is_a_false_one(changes):
    tallies, _ = score(Grid(1000, sites=30, planted=(QUOTA,)), [incident(**changes)])
    assert tallies == {"quota": Counter(missed=1), NO_FAULT: Counter(wrong=1)}
