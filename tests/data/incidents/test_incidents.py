from datetime import timedelta
from itertools import permutations

import pytest

from tests.support.grids import START, TIMEOUT, WINDOW, A, B, C, traffic
from tests.support.messages import at, message

LOST = "SOURCE [2] HTTP 404 : File not found"
NAMING = ("kind", "site", "role", "src", "dst", "instance", "technology")


def named(rows):
    return [" ".join(filter(None, (row[field] for field in NAMING))) for row in rows]


CASES = {
    "background alone": (lambda **_: 0, []),
    "a dead site": (lambda src, dst, minute, **_: minute > 60 and A in (src, dst), [f"site {A} both"]),
    "a bad source": (lambda src, minute, **_: 0.6 * (minute > 120 and src == A), [f"site {A} source"]),
    "a bad destination": (lambda dst, **_: dst == B, [f"site {B} destination"]),
    "one link": (lambda src, dst, **_: (src, dst) == (A, B), [f"link {A} {B}"]),
    "two links of one site": (lambda src, dst, **_: src == A and dst in (B, C), [f"link {A} {B}", f"link {A} {C}"]),
    "an instance": (
        lambda instance, minute, **_: minute > 180 and instance == "fts2.example",
        ["instance fts2.example"],
    ),
    "one site through one instance": (
        lambda dst, instance, **_: dst == A and instance == "fts1.example",
        [f"site {A} destination fts1.example"],
    ),
    "several at once": (
        lambda src, dst, minute, **_: src == A or (minute > 120 and dst == B),
        [f"site {A} source", f"site {B} destination"],
    ),
    "a silent site": (
        lambda src, dst, minute, **_: None if minute > 150 and A in (src, dst) else 0,
        [f"silence {A} both"],
    ),
    "a silent instance": (
        lambda instance, minute, **_: None if minute > 180 and instance == "fts1.example" else 0,
        ["silence fts1.example"],
    ),
    "a silent feed": (lambda minute, **_: None if minute > 180 else 0, ["silence fts"]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_fewest_causes(load, query_rows, case):
    fails, expected = CASES[case]
    load(traffic(fails))
    rows = query_rows("incidents", WINDOW)
    assert sorted(named(rows)) == expected
    assert all(row["ongoing"] for row in rows)


def test_an_incident_carries_its_evidence(load, query_rows):
    load(traffic(lambda src, minute, **_: minute > 60 and src == A))
    [row] = query_rows("incidents", WINDOW)
    assert (row["since"], row["until"], row["failed"], row["succeeded"]) == (at("2026-06-15 09:00"), None, 180, 0)
    assert (len(row["peers"]), row["peers_tried"]) == (5, 5)
    assert row["errors"] == [{"pattern": TIMEOUT.replace("300", "<n>"), "count": 180}]
    assert row["evidence"].startswith("180 of 180 attempts failed, with 5 of its 5 destinations")


def test_users_own_errors_and_tiny_samples_raise_none(load, query_rows):
    load(traffic(lambda dst, **_: dst == A, error="Destination file exists and overwrite is not enabled"))
    load([message(f"2026-06-15 11:{n}0", src="tiny.example", error=TIMEOUT) for n in range(4)])
    assert query_rows("incidents", WINDOW) == []


def test_a_fault_that_is_over_is_shown_as_over_and_last(load, query_rows):
    load(traffic(lambda src, dst, minute, **_: (src == A and 30 < minute < 180) or (src, dst) == (B, C)))
    rows = query_rows("incidents", WINDOW)
    assert [(row["kind"], row["ongoing"], row["until"]) for row in rows] == [
        ("link", True, None),
        ("site", False, at("2026-06-15 11:00")),
    ]


def test_a_fault_is_not_over_just_because_nobody_tries(load, query_rows):
    load(traffic(lambda src, minute, **_: 0 if src != A else minute > 60 if minute < 180 else None))
    assert [(row["site"], row["ongoing"]) for row in query_rows("incidents", WINDOW)] == [(A, True)]


def test_a_fault_that_returns_is_two_incidents(load, query_rows):
    load(traffic(lambda src, minute, **_: src == A and (30 < minute < 60 or minute > 200)))
    assert [(row["site"], row["ongoing"]) for row in query_rows("incidents", WINDOW)] == [(A, True), (A, False)]


def test_a_site_that_has_recovered_in_one_role_fails_only_in_the_other(load, query_rows):
    load(traffic(lambda src, dst, minute, **_: dst == A or (src == A and minute < 200)))
    assert named(row for row in query_rows("incidents", WINDOW) if row["ongoing"]) == [f"site {A} destination"]


def test_the_start_is_traced_back_beyond_the_window(load, query_rows):
    load(traffic(lambda src, minute, **_: src == A and minute > 40))
    [row] = query_rows("incidents", "from=2026-06-15T11:00&to=2026-06-15T12:00")
    assert (row["since"], row["failed"], row["failed_here"]) == (at("2026-06-15 08:40"), 200, 60)


def test_the_start_is_not_that_of_an_earlier_fault(load, query_rows):
    load(traffic(lambda src, minute, **_: src == A and not 100 < minute < 130))
    [row] = query_rows("incidents", "from=2026-06-15T11:00&to=2026-06-15T12:00")
    assert row["since"] == at("2026-06-15 10:10")


def test_a_site_that_was_silent_before_the_window_began_is_still_missed(load, query_rows):
    silent = lambda src, dst, minute, **_: None if minute > 480 and A in (src, dst) else 0  # noqa: E731
    load(traffic(silent, START - timedelta(hours=10), minutes=840))
    assert [(row["kind"], row["site"], row["since"]) for row in query_rows("incidents", WINDOW)] == [
        ("silence", A, at("2026-06-15 06:00"))
    ]


def test_a_filter_on_a_peer_still_blames_the_dead_site(load, query_rows):
    load(traffic(lambda src, **_: src == A))
    assert named(query_rows("incidents", f"{WINDOW}&src={A}&dst={B}")) == [f"site {A} source"]
    assert query_rows("incidents", f"{WINDOW}&src={C}&dst={B}") == []


def test_a_downtime_marks_an_incident_and_ranks_it_lower(load, ingest, query_rows):
    load(traffic(lambda src, dst, **_: src == A or (src, dst) == (B, C)))
    ingest(f"site,start,end\n{A},2026-06-15 07:00,2026-06-15 11:00\n")
    assert [(row["kind"], row["in_downtime"]) for row in query_rows("incidents", WINDOW)] == [
        ("site", False),
        ("link", False),
    ]
    ingest(f"site,start,end\n{A.upper()},2026-06-15 07:00,2026-06-15 14:00\n")
    assert [(row["kind"], row["in_downtime"]) for row in query_rows("incidents", WINDOW)] == [
        ("link", False),
        ("site", True),
    ]
    assert [row["site"] for row in query_rows("incidents", "from=2026-06-15&to=2026-06-15") if row["in_downtime"]] == [
        A
    ]


def test_a_long_window_has_the_exact_times(load, query_rows):
    load(traffic(lambda src, minute, **_: src == A and 300 < minute < 420, minutes=1440))
    [row] = query_rows("incidents", "from=2026-06-01&to=2026-06-16T08:00")
    assert (row["site"], row["since"], row["until"]) == (A, at("2026-06-15 13:00"), at("2026-06-15 15:00"))


@pytest.mark.parametrize("window", ["from=2026-04-01&to=2026-06-16", "from=2026-06-15&to=2099-01-01"])
def test_the_length_of_the_window_does_not_end_a_fault(load, query_rows, window):
    load(traffic(lambda dst, minute, **_: dst == A and minute > 60))
    [row] = [row for row in query_rows("incidents", window) if row["kind"] != "silence"]
    assert (row["site"], row["since"], row["ongoing"]) == (A, at("2026-06-15 09:00"), True)


def test_a_silence_stays_while_the_history_is_short(load, query_rows):
    load(traffic(lambda src, dst, minute, **_: None if minute > 120 and A in (src, dst) else 0, minutes=480))
    assert named(query_rows("incidents", "from=2026-06-15T08:00&to=2026-06-15T16:00")) == [f"silence {A} both"]


@pytest.mark.parametrize("back", [360, 370, 410])
def test_an_outage_of_the_feed_stays_one_incident_whenever_it_ends(load, query_rows, back):
    def fails(src, dst, minute, **_):
        return None if 180 <= minute < back + 20 * (A in (src, dst)) else 0

    window = "from=2026-06-15T08:00&to=2026-06-15T16:00"
    load(traffic(fails, minutes=180))
    [during] = query_rows("incidents", window)
    load(traffic(fails, minutes=480))
    [row] = query_rows("incidents", window)
    assert (row["id"], row["kind"], row["site"]) == (during["id"], "silence", None)
    assert (row["since"], row["until"]) == (at("2026-06-15 11:00"), START + timedelta(minutes=back))


def test_a_few_late_messages_do_not_turn_an_outage_of_the_feed_into_silences_of_sites(load, query_rows):
    window = "from=2026-06-15T08:00&to=2026-06-15T16:00"
    stragglers = [message(START + timedelta(minutes=minute), endpnt="fts1.example") for minute in (195, 225, 290)]
    load([*traffic(minutes=180), *stragglers])
    [during] = query_rows("incidents", window)
    load(traffic(start=START + timedelta(hours=6), minutes=120))
    [after] = query_rows("incidents", window)
    assert (after["id"], after["title"]) == (during["id"], "FTS feed was silent")
    assert (after["since"], after["until"]) == (at("2026-06-15 11:00"), at("2026-06-15 14:00"))


def test_a_silent_hub_is_no_outage_of_the_feed_while_a_little_other_traffic_goes_on(load, query_rows):
    hub = [one for _ in range(3) for one in traffic(lambda src, dst, **_: 0 if A in (src, dst) else None, minutes=150)]
    others = [message(START + timedelta(minutes=m), src=B, dst=C, endpnt="fts1.example") for m in range(0, 240, 10)]
    load([*hub, *others])
    assert named(query_rows("incidents", WINDOW)) == [f"silence {A} both"]


@pytest.mark.parametrize("stop", [180, 360, 960], ids=["before", "with it", "after"])
def test_an_outage_of_the_feed_hides_no_silence_of_a_site(load, query_rows, stop):
    def fails(src, dst, minute, **_):
        return None if 360 <= minute < 840 or (minute >= stop and A in (src, dst)) else 0

    load(traffic(fails, minutes=1020))
    rows = query_rows("incidents", "from=2026-06-15T08:00&to=2026-06-16T01:00")
    assert {row["title"]: (row["since"], row["until"]) for row in rows} == {
        "FTS feed was silent": (at("2026-06-15 14:00"), at("2026-06-15 22:00")),
        f"{A} is silent": (START + timedelta(minutes=stop), None),
    }


def test_a_second_outage_of_the_feed_is_no_silence_of_its_sites(load, query_rows):
    load(traffic(lambda minute, **_: None if minute % 300 >= 180 else 0, minutes=720))
    assert not [row for row in query_rows("incidents", "from=2026-06-15T08:00&to=2026-06-15T20:00") if row["site"]]


def test_a_burst_that_ends_is_no_silence(load, query_rows):
    load(traffic(lambda src, dst, minute, **_: 0 if 90 < minute < 180 or A not in (src, dst) else None))
    assert query_rows("incidents", WINDOW) == []


def test_the_list_can_be_cut(load, client):
    load(traffic(lambda src, dst, **_: src == A or (src, dst) == (B, C)))
    result = client.get(f"/api/v1/incidents?{WINDOW}&limit=1").json
    assert (named(result["rows"]), result["truncated"]) == ([f"site {A} source"], True)


def test_aggregated_rows_are_judged_too(ingest, query_rows):
    rows = [
        f"2026-06-{day},2026-06-{day + 1},{src},{dst},1,{'10,90' if dst == 'B' and day > 13 else '98,2'}"
        for day in range(10, 16)
        for src in "ABCDE"
        for dst in "ABCDE"
    ]
    ingest("\n".join(["start,end,src,dst,bytes,succeeded,failed", *rows]))
    [row] = query_rows("incidents")
    assert (row["site"], row["role"], row["since"], row["ongoing"]) == ("B", "destination", at("2026-06-14"), True)


def test_a_busy_link_and_its_ends_faulty_peers_do_not_add_up_to_a_faulty_site(ingest, query_rows):
    def counts(src, dst):
        return "0,300" if (src, dst) == ("A", "B") else "0,10" if src in "CDE" else "50,0"

    rows = [
        f"2026-06-15 0{hour}:00,2026-06-15 0{hour + 1}:00,{src},{dst},1,{counts(src, dst)}"
        for hour in range(4)
        for src, dst in permutations("ABCDEFGHIJKL", 2)
    ]
    ingest("\n".join(["start,end,src,dst,bytes,succeeded,failed", *rows]))
    found = named(query_rows("incidents", "from=2026-06-15&to=2026-06-15T04:00"))
    assert sorted(found) == ["link A B", "site C source", "site D source", "site E source"]


@pytest.mark.parametrize("query", ["", WINDOW, "from=2100-01-01&to=2100-01-02"])
def test_an_empty_store_has_none(query_rows, query):
    assert query_rows("incidents", query) == []


def test_each_incident_says_how_many_failures_it_explains_under_the_filters(load, query_rows):
    load(traffic(lambda src, dst, minute, **_: (src == A and minute >= 120) or (src, dst) == (B, C)))
    rows = query_rows("incidents", f"{WINDOW}&site={C}")
    assert [(row["kind"], row["failed"], row["failed_here"]) for row in rows] == [("link", 48, 48), ("site", 120, 24)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("kind=link", [f"link {B} {C}"]),
        ("state=over&limit=1", [f"site {A} source"]),
        ("state=ongoing&state=known&kind=site", []),
    ],
)
def test_kind_and_state_choose_among_the_incidents(load, query_rows, query, expected):
    load(traffic(lambda src, dst, minute, **_: (src == A and 60 < minute < 120) or (src, dst) == (B, C)))
    assert named(query_rows("incidents", f"{WINDOW}&{query}")) == expected


def test_the_first_error_is_of_the_present_cause(load, query_rows):
    fails, change = lambda dst, **_: dst == A, START + timedelta(hours=3)
    load([*traffic(fails, minutes=180), *traffic(fails, change, 60, "No space left on device")])
    [row] = query_rows("incidents", WINDOW)
    assert (row["cause"], row["errors"][0]["pattern"]) == ("no space", "No space left on device")


@pytest.mark.parametrize("minute", [0, 40, 55])
def test_a_feed_is_missed_after_two_hours_of_traffic_whenever_it_began(load, query_rows, minute):
    load(traffic(start=START + timedelta(minutes=minute), minutes=120))
    assert named(query_rows("incidents", "from=2026-06-15T11:00&to=2026-06-15T15:00")) == ["silence fts"]


@pytest.mark.parametrize(
    ("query", "is_shown"),
    [("vo=atlas", True), ("vo=cms", False), (f"endpoint={A}", True), ("endpoint=other.example", False)],
)
def test_a_silence_is_shown_only_under_filters_that_had_its_traffic(load, query_rows, query, is_shown):
    others = [message(START + timedelta(minutes=m), src=B, dst="other.example", vo="cms") for m in range(240)]
    load([*traffic(lambda src, dst, minute, **_: None if minute > 150 and A in (src, dst) else 0), *others])
    assert named(query_rows("incidents", f"{WINDOW}&{query}")) == ([f"silence {A} both"] if is_shown else [])


def test_failing_files_keep_their_failures_beside_a_fault_of_the_destination(load, query_rows):
    retries = [
        message(START + timedelta(minutes=60 + m / 2), src=A, dst=B, src_url=f"davs://{A}/{m % 5}", error=LOST)
        for m in range(360)
    ]
    load([*traffic(lambda dst, minute, **_: dst == B and minute > 60, background=0), *retries])
    rows = query_rows("incidents", f"{WINDOW}&site={B}")
    assert {row["kind"]: row["failed_here"] for row in rows} == {"files": 360, "site": 180}
