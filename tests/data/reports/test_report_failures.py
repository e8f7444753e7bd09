"""The rates without downtimes and users' own errors, the files that got through, and both in a federation."""

import random
from datetime import timedelta
from itertools import product
from urllib.parse import parse_qsl, quote

import pytest

from data.core.clock import TEN_MINUTES, Window
from data.core.settings.sections import ReportsSettings
from data.query.session import Session
from data.reports.downtime_sums import DowntimeSums
from data.reports.failures import explain_failures
from data.reports.files import FileOutcomes
from data.reports.query import Report
from data.transfers.read.filter import TransferFilter
from tests.data.reports.test_reports import HOSTS, JUNE, TOPOLOGY, days, scattered, table
from tests.support.ingest import load_files
from tests.support.members import (
    federation,
    members,  # noqa: F401
)
from tests.support.messages import at, message

OWN_ERROR, TIMEOUT = "DESTINATION file exists and overwrite is not enabled", "connection timed out"


def explained(source, query=JUNE, **settings):
    return explain_failures(
        source if isinstance(source, Session) else source.session(),
        TransferFilter.parse(parse_qsl(query)),
        ReportsSettings(**settings),
    )


def downtimes(outages):
    return "site,start,end\n" + "".join(f"{site},{w.start:%F %R},{w.end:%F %R}\n" for site, w in outages)


def attempt(file, end, error="", **fields):
    return message(end, error=error, dst_url=f"davs://b.example/data/{file}", **fields)


def test_each_failure_is_left_out_once(load, ingest, source):
    ingest(TOPOLOGY)
    ingest("site,start,end\na,2026-06-10 08:00,2026-06-10 12:00\nB,2026-06-10 10:00,2026-06-10 14:00\n")
    during = [message("2026-06-10 11:00", error=error) for error in ["", TIMEOUT, TIMEOUT, TIMEOUT, OWN_ERROR]]
    after = [message("2026-06-10 14:00", error=error) for error in [""] * 8 + [TIMEOUT, OWN_ERROR, OWN_ERROR]]
    load(during + after)
    found = explained(source)
    assert [(rate["succeeded"], rate["failed"]) for rate in found.rates] == [(9, 7), (8, 3), (9, 4), (8, 1)]
    assert found.rates[-1]["efficiency"] == 8 / 9
    assert [(cause["name"], cause["failed"]) for cause in found.causes] == [("timeout", 4), ("file exists", 3)]


def test_downtime_sums_equal_a_count_of_the_messages(load, query_rows):
    rng, start = random.Random(3), at("2026-06-01")

    def time():
        return start + timedelta(minutes=rng.randrange(5 * 24 * 60))

    sent = [(time(), rng.choice(HOSTS), rng.choice(HOSTS), rng.choice(["", TIMEOUT, OWN_ERROR])) for _ in range(1500)]
    load([message(end, src=src, dst=dst, error=error) for end, src, dst, error in sent])
    window = Window(at("2026-06-01 03:10"), at("2026-06-05 20:40"))
    for count in (1, 2, 2, 3, 3, 4, 6, 9):
        outages = [(rng.choice(HOSTS), Window(*sorted([time(), time()]))) for _ in range(count)]
        down = [
            error
            for end, *sites, error in sent
            if window.start <= end < window.end
            and any(site in sites and (wide := TEN_MINUTES.widen(w)).start <= end < wide.end for site, w in outages)
        ]
        query = "".join(f"&outage={outage.iso()}/{site}" for site, outage in outages)
        [row] = query_rows("downtime_sums", f"from=2026-06-01T03:10&to=2026-06-05T20:40{query}")
        assert (row["succeeded"], row["user_failed"]) == (down.count(""), down.count(OWN_ERROR))
        assert row["failed"] == len(down) - down.count("")


@pytest.mark.parametrize(
    ("scope", "excused"),
    [
        ("", 15),
        ("?host=door1.a.example", 9),
        ("?host=door1.a.example&service=tape", 8),
        ("?host=srm.a.example", 3),
        ("?host=srm.a.example&service=tape", 12),
        ("?host=xcache.a.example&service=cache", 0),
    ],
)
def test_a_downtime_excuses_only_its_host_and_service(load, ingest, query_rows, scope, excused):
    ingest("site,hosts\nA,a.example\n")
    counts = {("door1", "DISK"): 1, ("door2", "DISK"): 2, ("tape", None): 4, ("door1", "TAPE"): 8}
    load(
        message(
            "2026-06-10 11:00",
            dst=f"{host}.a.example",
            src="b.example",
            error=TIMEOUT,
            file_metadata={"dst_type": media},
        )
        for (host, media), count in counts.items()
        for _ in range(count)
    )
    outage = quote(f"2026-06-10T10:30/2026-06-10T12:00/A{scope}")
    assert query_rows("downtime_sums", f"{JUNE}&outage={outage}")[0]["failed"] == excused


def test_an_aggregated_day_is_excused_only_by_a_downtime_that_covers_it(ingest, source):
    ingest(table(days("2026-06-01", 5)))
    ingest("site,start,end\nA,2026-06-01 22:00,2026-06-03 02:00\n")
    found = explained(source)
    assert [(rate["succeeded"], rate["failed"]) for rate in found.rates] == [(45, 5), (36, 4), (45, 5), (36, 4)]
    assert (found.unexplained, found.files) == (5, None)


def test_files_count_once_however_often_they_were_tried(load, source):
    load(
        [
            *(attempt("retried", f"2026-06-10 0{hour}:00", TIMEOUT) for hour in (1, 2, 3)),
            attempt("retried", "2026-06-11 04:00", src="c.example"),
            attempt("at-once", "2026-06-12 00:00"),
            *(attempt("lost", f"2026-06-12 0{hour}:00", TIMEOUT) for hour in (1, 2)),
            attempt("next-morning", "2026-06-30 23:50", TIMEOUT),
            attempt("next-morning", "2026-07-01 06:00"),
            attempt("july", "2026-07-01 06:00"),
            attempt("cancelled", "2026-06-20 00:00", "cancelled", state="Abort"),
        ]
    )
    for query in (JUNE, f"{JUNE}&src=a.example"):
        files = explained(source, query).files
        assert (files.arrived, files.files, files.days) == (3, 4, Window(at("2026-06-10"), at("2026-07-01")))
    last_days = explained(source, traced_attempts=6).files
    assert (last_days.arrived, last_days.files, last_days.days.start) == (2, 3, at("2026-06-12"))


@pytest.mark.parametrize(
    ("jobs", "arrived"),
    [
        ([["", ""]], 1),
        ([["", "", ""]], 1),
        ([["", TIMEOUT]], 0),
        ([[TIMEOUT, None]], 0),
        ([[TIMEOUT, None], ["", ""]], 1),
    ],
)
def test_a_file_that_goes_in_hops_is_one_file(load, query_rows, jobs, arrived):
    load(
        attempt(
            f"hop{n}",
            f"2026-06-10 0{job}:0{n}",
            error,
            job_id=f"j{job}",
            job_multihop=True,
            transfer_lasthop=n == len(hops),
        )
        for job, hops in enumerate(jobs)
        for n, error in enumerate(hops, 1)
        if error is not None
    )
    [row] = query_rows("file_outcomes", JUNE)
    assert (row["files"], row["arrived"]) == (1, arrived)


def test_causes_add_up_over_more_patterns_than_a_list_holds(load, source):
    words = ["".join(letters) for letters in product("bjkqvwxyzfg", repeat=4)][:10_500]
    load(message("2026-06-10", error=f"{TIMEOUT} in module {word}") for word in words)
    assert [(cause["name"], cause["failed"]) for cause in explained(source).causes] == [("timeout", 10_500)]


def test_a_sample_takes_all_of_a_files_attempts_or_none(load, query_rows):
    load([attempt(file, f"2026-06-1{day}", TIMEOUT * (day < 2)) for file in range(300) for day in range(3)])
    [row] = query_rows("file_outcomes", f"{JUNE}&one_in=3")
    assert 60 < row["files"] == row["arrived"] < 140


def test_the_largest_incident_comes_first_though_it_is_over(load, source):
    sites = [f"s{number}.example" for number in range(6)]
    broken = {2: ("s0.example", 12), 5: ("s1.example", 8)}
    messages = []
    for hour in range(6):
        site, count = broken.get(hour, (None, 0))
        for src, dst in ((src, dst) for src in sites for dst in sites if src != dst):
            for number in range(count if dst == site else 6):
                end = at("2026-06-10") + timedelta(hours=hour, minutes=number * 4)
                messages.append(message(end, src=src, dst=dst, error=TIMEOUT * (dst == site)))
    load(messages)
    assert [(one.site, one.failed) for one in explained(source).incidents if one.failed] == [
        ("s0.example", 60),
        ("s1.example", 40),
    ]


@pytest.fixture
def split(load, ingest, members, tmp_path):  # noqa: F811
    """Puts the same records in one store, and divides them between two members. A third has the downtimes."""
    retried = [attempt("split", "2026-06-10", TIMEOUT), attempt("split", "2026-06-11")]
    messages = [*retried, *scattered(200)]
    load(messages)
    for number in range(2):
        members[number].load(messages[number::2])
    ingest(downtimes([("a.example", Window(at("2026-06-03 07:20"), at("2026-06-19 15:50")))]), "downtimes.csv")
    load_files(members[2].store, [tmp_path / "downtimes.csv"])
    return federation(a=members[0], b=members[1], c=members[2])


def test_a_federation_reports_what_one_store_would(split, source):
    for kind in (Report, DowntimeSums, FileOutcomes):
        query = kind.parse(parse_qsl(JUNE))
        assert split.query(query).records() == source.query(query).records()
    together, alone = explained(split), explained(source)
    assert (together.rates, together.files) == (alone.rates, alone.files)
    assert together.rates[1]["failed"] < together.rates[0]["failed"]


def test_a_public_server_counts_files_without_telling_them_apart(load, source):
    load([attempt(file, "2026-06-10", TIMEOUT * (file == 0)) for file in range(4)])
    query = FileOutcomes.parse(parse_qsl(JUNE))
    share = source.session(redact=True).read_partial(query, query.given_window()).result
    assert share.rows["file"].to_pylist() == [None] * 4
    assert query.finish(query.merge(share)).records()[0]["share"] == 0.75
    assert explained(source.session(redact=True)) == explained(source)
