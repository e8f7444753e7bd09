import csv
import io
import itertools
import random
from collections import Counter
from datetime import timedelta

import pytest

from data.reports import files
from data.store import staged
from data.transfers.read import attempts, sums
from data.transfers.read.attempts import Attempts, every_page
from tests.support.messages import at, message

DAY = "from=2026-06-15&to=2026-06-15"
FULL, GONE = "HTTP 507 : Insufficient Storage", "SOURCE No such file /data/{}.root"


@pytest.fixture
def failures(load):
    load(
        [
            *(message(f"2026-06-15 12:0{n}", error=GONE.format(n), dst=f"d{n % 2}.example") for n in range(3)),
            message("2026-06-15 13:00", error=FULL, vo="cms", job_id="needle"),
            message("2026-06-15 13:00", state="Error"),
            message("2026-06-15 13:00", state="Abort", error="Transfer canceled"),
            message("2026-05-31 23:55", error=FULL),
            message("2026-06-15 13:00", start="2026-06-15 12:59:50", size=5000),
        ]
    )


@pytest.mark.parametrize(
    "query",
    [
        DAY,
        "from=2026-05-01&to=2026-07-31",
        "from=2026-05-31T23:50&to=2026-06-15T12:10",
        f"{DAY}&vo=cms",
        f"{DAY}&site=d0.example",
    ],
)
def test_counts_add_up_to_the_failures(failures, ingest, query_rows, query):
    ingest("start,end,src,dst,bytes,failed\n2026-06-01,2026-06-02,A,B,0,7\n")
    assert sum(row["count"] for row in query_rows("errors", query)) == query_rows("transfers", query)[0]["failed"] > 0


def test_a_pattern_says_where_and_when(failures, query_rows):
    first = query_rows("errors", DAY)[0]
    assert (first["pattern"], first["count"], first["side"]) == ("SOURCE No such file <path>", 3, "source")
    assert (first["sample"], first["first"], first["last"]) == (
        GONE.format(2),
        at("2026-06-15 12:00"),
        at("2026-06-15 12:02"),
    )
    assert (first["sources"], first["destinations"], first["top_dst"], first["top_dst_count"]) == (
        1,
        2,
        "d0.example",
        2,
    )
    assert query_rows("error_trends", f"{DAY}&pattern={first['id']}") == [
        {"id": first["id"], "time": at("2026-06-15 12:00"), "count": 3}
    ]
    assert len(query_rows("attempts", f"{DAY}&pattern={first['id']}")) == 3


@pytest.mark.parametrize("filters", ["", "&site=d1.example", "&vo=cms"])
def test_errors_are_those_of_the_attempts(load, query_rows, filters):
    chance, texts = random.Random(0), [GONE, "TRANSFER timed out on /data/{}", "DESTINATION quota of /data/{}"]
    days = ["2026-05-30", "2026-06-02", "2026-06-03", "2026-06-15", "2026-06-15"]
    for day, size in zip(days, [60, 60, 60, 60, 5], strict=True):  # closed days, the newest, and a live batch
        load(
            message(
                f"{day} {chance.randrange(10, 14)}:{chance.choice(['00', '35'])}",
                error=chance.choice(texts[: 3 - (day == days[-1])]).format(chance.randrange(1000)),
                dst=f"d{chance.randrange(4)}.example",
                vo=chance.choice(["atlas", "cms"]),
            )
            for _ in range(size)
        )
    query = f"from=2026-05-30T11:30&to=2026-06-15T13:10{filters}"
    errors = query_rows("errors", query)
    assert len(errors) == len(texts)
    for error in errors:
        own = query_rows("attempts", f"{query}&pattern={error['id']}")
        ends, peers = [row["end"] for row in own], Counter(sorted(row["dst"] for row in own))
        assert (error["count"], error["first"], error["last"]) == (len(own), min(ends), max(ends))
        assert error["sample"] == max((row["end"], row["error"]) for row in own)[1]
        assert error["destinations"] == len(peers)
        assert [(error["top_dst"], error["top_dst_count"])] == peers.most_common(1)
    assert query_rows("errors", f"{query}&samples=false") == [error | {"sample": None} for error in errors]


@pytest.mark.parametrize(("query", "counts"), [("search=INSUFFICIENT", [1]), ("side=source", [3]), ("search=%25", [])])
def test_patterns_can_be_searched(failures, query_rows, query, counts):
    assert [row["count"] for row in query_rows("errors", f"{DAY}&{query}")] == counts


@pytest.mark.parametrize(("text", "count"), [("NEEDLE", 1), ("no such", 3), ("/data/file-", 7), ("' OR 1=1 --", 0)])
def test_attempts_can_be_searched(failures, query_rows, text, count):
    assert len(query_rows("attempts", f"{DAY}&search={text}")) == count


def test_speed_is_the_median_of_successes(load, query_rows):
    load([message("2026-06-15 12:00:10", "2026-06-15 12:00:00", size) for size in (100, 5000, 10**9)])
    assert query_rows("speeds", DAY) == [
        pytest.approx({"count": 3, "median": 500, "p10": 108, "p90": 80_000_100}, rel=0.05)
    ]


@pytest.mark.parametrize(("hours", "count", "median"), [(0, 6, 350), (6, 6, 350), (3, 3, 400), (1, 1, 600)])
def test_speeds_that_need_records_can_be_taken_from_evenly_spread_hours(load, query_rows, hours, count, median):
    load([message(f"2026-06-15 1{n}:00:01", f"2026-06-15 1{n}:00:00", 100 * n) for n in range(1, 7)])
    [row] = query_rows("speeds", f"{DAY}&protocol=davs&hours={hours}")
    assert (row["count"], row["median"]) == (count, pytest.approx(median, rel=0.05))


@pytest.mark.parametrize(
    ("seconds", "text", "found", "hours"), [(0, "needle", 2, 720), (1, "needle", 1, 24), (1, "hay", 0, 384)]
)
def test_a_slow_search_stops_early_and_says_how_far_it_got(load, source, monkeypatch, seconds, text, found, hours):
    load([message(f"2026-06-{day} 06:00", job_id="needle") for day in ("02", "30")])
    monkeypatch.setattr(attempts, "monotonic", itertools.count(0, seconds).__next__)
    result = attempts.first_found(
        source, Attempts.parse([("from", "2026-06-01"), ("to", "2026-06-30"), ("search", text)])
    )
    assert (result.rows.num_rows, result.window.length) == (found, timedelta(hours=hours))


@pytest.mark.parametrize(
    ("module", "limit", "address", "named"),
    [(sums, "MAX_PRORATED", "transfers?bin=10m", "bin"), (files, "MAX_FILES", "file_outcomes?", "one_in")],
)
def test_hopeless_questions_are_refused_by_name(failures, ingest, client, monkeypatch, module, limit, address, named):
    ingest("start,end,src,dst,bytes,failed\n2026-06-15,2026-06-16,A,B,0,7\n")
    monkeypatch.setattr(module, limit, 0)
    reply = client.get(f"/api/v1/{address}&{DAY}")
    assert (reply.status_code, reply.json["error"].partition(":")[0]) == (400, named)


def test_an_export_has_every_attempt_once(load, source, client):
    # More than a page within ten minutes, and then a page's edge within another ten.
    times = [at("2026-06-15 12:00") + timedelta(milliseconds=n // 2) for n in range(12_000)]
    times += [at("2026-06-15 11:00") + timedelta(seconds=n / 4) for n in range(9000)]
    load([message(time, error="no") for time in times])
    rows = list(csv.DictReader(io.StringIO(client.get(f"/attempts.csv?{DAY}&outcome=failed").text)))
    assert len(rows) == len({row["src_url"] for row in rows}) == 21_000
    assert len(list(every_page(source, Attempts.parse([("from", "2026-06-15"), ("to", "2026-06-15")])))) == 3


def test_a_bad_export_is_refused_by_name(client):
    reply = client.get("/attempts.csv?outcome=maybe")
    assert reply.status_code == 400
    assert reply.json["error"].startswith("outcome")


@pytest.mark.parametrize(
    "text", ["jdbc:sqlserver://h;user=a;password=Zz9;x=1", "db://h?user=a&password=Zz9", "api_key = Zz9"]
)
def test_a_secret_in_an_error_is_not_stored(load, query_rows, text):
    load([message(error=f"Cannot connect to {text} now")])
    [row] = query_rows("attempts", DAY)
    assert "Zz9" not in row["error"]
    assert row["error"].endswith(" now")


@pytest.mark.parametrize(
    "content",
    [
        '{"tr_id": "x", "t__error_message": "user /DC\\u003dorg/CN\\u003dZz9 Secret is banned"}',
        '{"tr_id": "x", "job_metadata": {"token": "Zz9"}}',
        '{"tr_id": "x", "t__error_message": "sent Authorization: Basic Zz9Zz9Zz9"}',
        '{"tr_id": "x", "t__error_message": "no /tmp/x509up_h123_DCorgCNZz9Secret"}',
        "site,start,end,description\nA,2026-06-15,2026-06-16,Ask /DC=org/CN=Zz9 Secret for more",
    ],
)
def test_no_dn_or_secret_is_kept_elsewhere(ingest, query_rows, content):
    ingest(f"{content}\n")
    kept = [*query_rows("set_aside"), *query_rows("downtimes", DAY)]
    assert len(kept) == 1
    assert "Zz9" not in str(kept)


@pytest.mark.parametrize("query", ["", "&outcome=failed", "&dst=d1.example", "&search=such"])
def test_the_newest_attempts_are_found_among_a_files_row_groups(load, query_rows, monkeypatch, query):
    monkeypatch.setattr(staged, "GROUP_ROWS", 16)
    chance, hour = random.Random(1), at("2026-06-15 12:00")
    load(
        message(hour + timedelta(minutes=chance.randrange(60)), dst=f"d{n % 3}.example", error=GONE * (n % 2))
        for n in range(200)
    )
    every = query_rows("attempts", DAY + query)
    assert len(every) == {"": 200, "&dst=d1.example": 67}.get(query, 100)
    for limit in (1, 7, 40):
        assert query_rows("attempts", f"{DAY}{query}&limit={limit}") == every[:limit]
