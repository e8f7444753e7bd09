"""Verdicts on grids whose traffic has labels, bursts and speeds."""

import random
from datetime import timedelta
from itertools import permutations

import pytest

from data.core.clock import iso
from tests.support.grids import START, TIMEOUT, WINDOW
from tests.support.messages import message

SITES = ["ALDER", "BIRCH", "CEDAR", "ELM", "FIR"]
TOPOLOGY = "site,hosts\n" + "".join(f"{site},{site.lower()}.example\n" for site in SITES)
FULL = "HTTP 507 : Insufficient Storage"
REFUSED = "Could not connect to server: Connection refused"
EXPIRED = "Could not load the user credentials: the proxy has expired"
MISSING = "SOURCE HTTP 404 : File not found"


def attempts(change, seed=1):
    """Makes four hours of traffic with 2 % failures. In the last two, `change` may alter an attempt, or drop it."""
    chance = random.Random(seed)
    for number in range(3600):
        src, dst = chance.sample(SITES, 2)
        attempt = {
            "minute": number / 15,
            "src": src,
            "dst": dst,
            "doors": (chance.randrange(3), chance.randrange(3)),
            "vo": chance.choice(["atlas", "cms", "lhcb"]),
            "ipver": chance.choice(["ipv4", "ipv6"]),
            "auth_method": chance.choice(["certificate", "oauth2"]),
            "size": 10**9,
            "seconds": chance.uniform(15, 25),
            "error": "HTTP 500 : Oops" if chance.random() < 0.02 else "",
            "luck": chance.random(),
            "file": f"file-{number}",
        }
        changes = change(**attempt) if attempt["minute"] >= 120 else {}
        if changes is not None:
            yield to_message(**attempt | (changes or {}))


def to_message(minute, src, dst, doors, size, seconds, luck, file, **fields):
    end = START + timedelta(minutes=minute, seconds=1)
    src, dst = (f"door{door}.{site.lower()}.example" for site, door in zip((src, dst), doors, strict=True))
    start = end - timedelta(seconds=seconds)
    return message(end, start, size, src=src, dst=dst, src_url=f"davs://{src}/{file}", **fields)


def fail(is_hit, error=TIMEOUT, **changes):
    return {"error": error, **changes} if is_hit else {}


def at_door(src, dst, doors, **_):
    return fail(("ALDER", 1) in zip((src, dst), doors, strict=True), REFUSED)


def named(row):
    words = (row[name] for name in ("kind", "site", "role", "src", "dst", "only", "named_host", "cause"))
    return " ".join(filter(None, words))


CASES = {
    "IPv6": (
        lambda dst, ipver, **_: fail(dst == "ALDER" and ipver == "ipv6"),
        ["site ALDER destination ip_version=6 timeout"],
    ),
    "a door": (at_door, ["site ALDER both endpoint=door1.alder.example connection"]),
    "two conditions": (
        lambda dst, vo, auth_method, **_: fail((dst, vo, auth_method) == ("ELM", "cms", "oauth2"), FULL),
        ["site ELM destination vo=cms&auth=token no space"],
    ),
    "two faults of one site": (
        lambda src, dst, vo, **_: fail((dst, vo) == ("ELM", "cms"), FULL) or fail((src, vo) == ("ELM", "lhcb")),
        ["site ELM destination vo=cms no space", "site ELM source vo=lhcb timeout"],
    ),
    "a pool": (
        lambda src, luck, **_: fail(src == "FIR" and luck < 0.25, "Connect to p7.fir.example:2288 failed"),
        ["site FIR source p7.fir.example connection"],
    ),
    "three sites of five, whose errors name files and no host": (
        lambda src, **_: (
            fail(src == "FIR", "Timed out: user.jdoe.ana.de")
            or fail(src == "ELM", "Connection refused for user.jdoe.tar.gz")
            or fail(src == "BIRCH", "HTTP 503 for jdoe.b.root")
        ),
        ["site BIRCH source overload", "site ELM source connection", "site FIR source timeout"],
    ),
    "the whole grid": (lambda luck, **_: fail(luck < 0.6), ["everywhere timeout"]),
    "a credential": (lambda vo, **_: fail(vo == "lhcb", EXPIRED), ["everywhere vo=lhcb expired credential"]),
    "lost files": (
        lambda src, luck, **_: fail(src == "FIR" and luck < 0.6, MISSING, file=f"lost-{int(luck * 10)}"),
        ["files FIR source missing file"],
    ),
    "one large job": (
        lambda minute, **_: fail(130 <= minute < 140, src="ELM", dst="FIR", vo="cms", job_id="large"),
        [],
    ),
    "a slow link": (
        lambda src, dst, **_: {"seconds": 200} if (src, dst) == ("ALDER", "ELM") else {},
        ["slow ALDER ELM"],
    ),
    "small files, which have a low rate": (lambda src, **_: {"size": 10**7, "seconds": 3} if src == "ELM" else {}, []),
    "nothing arrives": (lambda dst, **_: None if dst == "CEDAR" else {}, ["silence CEDAR destination"]),
    "a VO stops": (lambda vo, **_: None if vo == "cms" else {}, ["silence vo=cms"]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_verdict_names_what_separates_failure_from_success(ingest, load, query_rows, case):
    change, expected = CASES[case]
    ingest(TOPOLOGY)
    load(attempts(change))
    rows = query_rows("incidents", WINDOW)
    assert sorted(map(named, rows)) == expected
    assert all(row["ongoing"] and row["who_acts"] and row["check_first"] for row in rows)
    assert all(abs(row["since"] - START - timedelta(hours=2)) <= timedelta(minutes=10) for row in rows)
    assert all(row["slowdown"] == pytest.approx(10, rel=0.1) for row in rows if row["kind"] == "slow")


def test_filters_select_the_incidents_that_touch_their_traffic(ingest, load, query_rows):
    ingest(TOPOLOGY)
    load(attempts(lambda dst, vo, **_: None if dst == "CEDAR" else fail((dst, vo) == ("ELM", "cms"), FULL)))
    expected = {
        "vo=cms": ["ELM", "CEDAR"],
        "vo=!cms": ["CEDAR"],
        "dst=E*": ["ELM"],
        "site=!cedar": ["ELM"],
        "src=ELM": [],
        "endpoint=door0.elm.example&dst=ELM": ["ELM"],
    }
    found = {query: query_rows("incidents", f"{WINDOW}&{query}") for query in expected}
    assert {query: sorted((row["site"] for row in rows), reverse=True) for query, rows in found.items()} == expected


def test_a_new_cause_is_in_the_history_of_the_same_incident(ingest, load, query_rows):
    ingest(TOPOLOGY)
    load(attempts(lambda dst, minute, **_: fail(dst == "ELM", FULL if minute < 200 else REFUSED)))
    [row] = query_rows("incidents", WINDOW)
    steps = [(f"{step['time']:%R}", step["event"], step["cause"]) for step in row["history"]]
    assert steps == [("10:00", "began", "no space"), ("11:20", "cause changed", "connection")]
    assert row["cause"] == "connection"


def test_a_dead_link_shows_inside_a_sites_mild_fault(ingest, load, query_rows):
    def change(src, dst, minute, luck, **_):
        return fail((src, dst) == ("FIR", "ELM") and minute >= 180, REFUSED) or fail(src == "FIR" and luck < 0.25)

    ingest(TOPOLOGY)
    load(attempts(change))
    assert "site FIR source timeout" in map(named, query_rows("incidents", WINDOW))


def table(counts, bins, length):
    """Makes aggregated rows. `counts` gives a link's successes and failures in a bin, or None."""
    lines = ["start,end,src,dst,bytes,succeeded,failed"]
    for number in range(bins):
        start = START.replace(day=1, hour=0) + number * length
        for src, dst in permutations(SITES, 2):
            if own := counts(src, dst, number):
                lines.append(f"{iso(start)},{iso(start + length)},{src},{dst},1,{own[0]},{own[1]}")
    return "\n".join(lines)


HEALTHY = (990, 10)
DAYS = {
    "a hub with one link spared": (
        lambda src, dst, day: src == "ALDER" and ((400, 600) if day == 5 and dst != "FIR" else HEALTHY),
        ["site ALDER source"],
    ),
    "a link that has always failed a little": (
        lambda src, dst, day: (800, 200) if (src, dst) == ("ELM", "FIR") else HEALTHY,
        [],
    ),
    "a surge on such a link": (
        lambda src, dst, day: HEALTHY if (src, dst) != ("ELM", "FIR") else (7, 3) if day < 9 else (70_000, 30_000),
        [],
    ),
    "stray failures": (lambda src, dst, day: (0, 3) if (src, dst) == ("ELM", "FIR") and day % 4 == 0 else None, []),
    "a link, with witnesses at both ends": (
        lambda src, dst, day: (0, 500) if (src, dst, day) == ("ELM", "FIR", 5) else HEALTHY,
        ["link ELM FIR"],
    ),
}


@pytest.mark.parametrize("case", DAYS)
def test_daily_rows(ingest, query_rows, case):
    counts, expected = DAYS[case]
    ingest(table(counts, 12, timedelta(days=1)))
    rows = query_rows("incidents", "from=2026-06-01&to=2026-06-30")
    assert list(map(named, rows)) == expected
    assert not any(row["alternative"] for row in rows)


def test_an_end_with_no_other_peer_leaves_the_link_as_the_alternative(ingest, query_rows):
    ingest(table(lambda src, dst, _: src == "ALDER" and ((0, 300) if dst == "FIR" else HEALTHY), 1, timedelta(days=1)))
    [row] = query_rows("incidents")
    assert (named(row), row["alternative"]) == ("site FIR destination", "ALDER → FIR fails")


def test_a_slow_decline_is_one_incident_that_opens_within_a_day(ingest, query_rows):
    chance = random.Random(2)

    def counts(src, dst, number):
        rate = 0.02 + (0.23 * max(number / 144 - 0.5, 0) / 2 if dst == "ELM" else 0)
        failed = sum(chance.random() < rate for _ in range(15))
        return 15 - failed, failed

    lines = table(counts, 360, timedelta(minutes=10)).splitlines()
    ingest("\n".join(lines[: 1 + 216 * 20]))
    [first] = query_rows("incidents", "from=2026-06-01&to=2026-06-02T12:00")
    ingest("\n".join(lines))
    [last] = query_rows("incidents", "from=2026-06-01&to=2026-06-03T12:00")
    assert (named(last), last["id"], last["ongoing"]) == ("site ELM destination", first["id"], True)
