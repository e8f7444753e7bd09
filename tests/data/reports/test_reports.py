"""A report's figures: that they are the API's, and what they say when data or time is lacking."""

import random
from datetime import timedelta
from urllib.parse import parse_qsl

import pytest
from pydantic import ValidationError

from data.core import clock
from data.core.clock import Window
from data.core.errors import QueryError
from data.core.settings.sections import ReportsSettings
from data.reports import words
from data.reports.figures import read_figures
from data.reports.periods import Period
from data.reports.query import MEASURES, SPLITS, Report, dimension
from tests.support.messages import at, message

JUNE, MAY = "from=2026-06-01&to=2026-06-30", "from=2026-05-01&to=2026-05-31"
TOPOLOGY = "site,hosts,tier,country\nA,a.example,1,France\nB,b.example,2,France\nC,c.example,2,Italy\n"
HOSTS = ("a.example", "b.example", "c.example", "stray.example")


def days(first, count, succeeded=9, failed=1, size=1000, src="A", dst="B", vo="atlas", technology="fts"):
    starts = [at(first) + timedelta(days=number) for number in range(count)]
    return "".join(
        f"{day:%F},{day + timedelta(days=1):%F},{src},{dst},{size},{succeeded},{failed},{vo},{technology}\n"
        for day in starts
    )


def table(*rows):
    return "start,end,src,dst,bytes,succeeded,failed,vo,technology\n" + "".join(rows)


def scattered(count, seed=1):
    """Makes transfers over May and June and a little beyond, with spans that cross the ends of days and months."""
    rng = random.Random(seed)
    # Few days, since a load's time grows with the days that it touches.
    starts = [at(f"2026-{day}") for day in ("04-30", "05-31", "06-10", "06-30")]
    ends = [rng.choice(starts) + timedelta(minutes=rng.randrange(2 * 24 * 60)) for _ in range(count)]
    return [
        message(
            end,
            end - timedelta(minutes=rng.randrange(2000)),
            rng.randrange(10**10),
            src=rng.choice(HOSTS),
            dst=rng.choice(HOSTS),
            vo=rng.choice(["atlas", "cms"]),
            endpnt=rng.choice(["one.example", "two.example"]),
            error=rng.choice(["", "", "", "connection timed out"]),
        )
        for end in ends
    ]


@pytest.fixture
def report(source):
    return lambda query=JUNE, **settings: read_figures(
        source.session(), Report.parse(parse_qsl(query)), ReportsSettings(**settings)
    )


@pytest.fixture
def present(monkeypatch):
    return lambda time: monkeypatch.setattr(clock, "now", lambda: at(time))


def test_a_months_report_equals_the_figures_of_the_api(load, ingest, client):
    ingest(TOPOLOGY)
    load(scattered(600))
    ingest(table(days("2026-05-20", 30, vo="lhcb", dst="C")))

    def rows(resource, query):
        return client.get(f"/api/v1/{resource}?{query}").json["rows"]

    for filters in ("", "vo=cms", "site=B"):
        lines = [line for line in rows("report", f"{JUNE}&{filters}") if not line["step"]]
        for section, direction in [("total", None), *SPLITS.values()]:
            by = "" if section == "total" else dimension(section, direction)
            own = {line["name"]: line for line in lines if (line["section"], line["direction"]) == (section, direction)}
            june, may = (
                {row.get(by): row for row in rows("transfers", f"{month}&{filters}&by={by}")} for month in (JUNE, MAY)
            )
            assert own.keys() == june.keys() == may.keys()
            for name, line in own.items():
                assert [line[field] for field in MEASURES] == [june[name][field] for field in MEASURES]
                for field in ("succeeded", "failed", "bytes", "efficiency", "throughput"):
                    assert line[f"previous_{field}"] == may[name][field]
                assert line["efficiency_change"] == june[name]["efficiency"] - may[name]["efficiency"]

    for step, bin in (("day", "1d"), ("week", "1w"), ("month", "1mo")):
        lines = [line for line in rows("report", f"{JUNE}&step={step}&split=site-inbound") if line["step"]]
        expected = [*rows("transfers", f"{JUNE}&bin={bin}")]
        expected += sorted(rows("transfers", f"{JUNE}&bin={bin}&by=dst"), key=lambda row: row["dst"])
        assert [[line[field] for field in MEASURES] for line in lines if line["bytes"] is not None] == [
            [row[field] for field in MEASURES] for row in expected
        ]


@pytest.mark.parametrize(
    ("text", "start", "end", "name", "before"),
    [
        ("2026-06", "2026-06-01", "2026-07-01", "June 2026", "2026-05"),
        (" 2024/3 ", "2024-03-01", "2024-04-01", "March 2024", "2024-02"),
        ("2026-q1", "2026-01-01", "2026-04-01", "Q1 2026", "2025-Q4"),
        ("2026Q3", "2026-07-01", "2026-10-01", "Q3 2026", "2026-Q2"),
        ("2024", "2024-01-01", "2025-01-01", "2024", "2023"),
        ("2026-W01", "2025-12-29", "2026-01-05", "week 1 of 2026", "2025-W52"),
        ("2026-03-01", "2026-03-01", "2026-03-02", "1 March 2026", "2026-02-28"),
        ("last-month", "2026-02-01", "2026-03-01", "February 2026", "2026-01"),
        ("this-quarter", "2026-01-01", "2026-04-01", "Q1 2026", "2025-Q4"),
    ],
)
def test_periods_follow_the_calendar(present, text, start, end, name, before):
    present("2026-03-31 23:00")
    period = Period.parse(text)
    assert (period.window, period.name, period.shifted(-1).code) == (Window(at(start), at(end)), name, before)


@pytest.mark.parametrize("text", ["2026-13", "2026-00", "2026-Q5", "2025-W53", "2026-02-30", "06-2026", "26-06", ""])
def test_a_period_that_does_not_exist_is_refused(text):
    with pytest.raises(QueryError, match="is not a period"):
        Period.parse(text)


def test_a_transfer_late_on_30_june_is_junes_in_any_time_zone(load, report):
    load([message("2026-06-30 22:30"), message("2026-07-01 00:00", error="timed out")])
    assert (report().total["succeeded"], report().total["failed"]) == (1, 0)
    july = report("from=2026-07-01&to=2026-07-31").total
    assert (july["succeeded"], july["failed"], july["previous_succeeded"]) == (0, 1, 1)


def test_quarters_and_years_are_made_from_sums_and_not_from_rates(ingest, report):
    ingest(table(days("2026-04-10", 1, 1, 0, size=91 * 86400), days("2026-05-10", 1, 10, 90, size=0)))
    ingest(table(days("2026-07-01", 1, 1, 1)))
    quarters = report("from=2026-01-01&to=2026-12-31&step=quarter").stepped("total")
    assert [line["efficiency"] for line in quarters] == [None, 11 / 101, 0.5, None]
    assert quarters[1]["throughput"] == 1
    years = report("from=2025-01-01&to=2026-12-31&step=year").stepped("total")
    assert [line["efficiency"] for line in years] == [None, 12 / 103]


@pytest.mark.parametrize(
    ("first", "count", "name"),
    [("2026-05-20", 50, "June 2026"), ("2017-04-20", 6, "April 2017"), ("2026-07-02", 3, "July 2026")],
)
def test_it_opens_on_last_month_or_else_where_the_data_is(ingest, report, present, first, count, name):
    present("2026-07-15 12:00")
    ingest(table(days(first, count)))
    assert report("").period.name == name


def test_an_unfinished_month_is_set_against_as_much_of_the_one_before(load, report, present):
    present("2026-06-10 12:00")
    load([message(end) for end in ("2026-05-10 11:55", "2026-06-10 11:55")])
    load([message("2026-05-10 12:00", error="timed out")])
    june = report()
    assert june.before == Window(at("2026-05-01"), at("2026-05-10 12:00"))
    assert (june.total["previous_efficiency"], june.total["bytes_change"]) == (1, 0)
    assert june.total["throughput"] == 1000 / (9.5 * 86400)
    assert words.summary(june)[0] == (
        "In June 2026 so far, 100.0 % of 1 transfer attempt succeeded, which meets the target of 90 % "
        "and is level with the same part of May 2026."
    )


def test_daily_rows_are_compared_over_whole_days(ingest, report, present):
    present("2026-06-04 18:00")
    ingest(table(days("2026-05-01", 34)))
    total = report().total
    assert (total["bytes"], total["previous_bytes"], total["coverage"]) == (3000, 3000, 1)
    assert (total["bytes_change"], total["throughput_change"]) == (0, None)


def test_the_31st_is_set_against_no_more_than_all_of_a_shorter_month():
    assert Period.parse("2026-03").comparable(at("2026-03-31")) == Period.parse("2026-02").window


def test_no_data_is_not_zero(ingest, report):
    ingest(table(days("2026-05-01", 46)))
    june = report()
    assert (june.total["coverage"], june.total["previous_coverage"]) == (0.5, 1)
    assert [(line["bytes"], line["coverage"]) for line in june.stepped("total")] == [(1000, 1)] * 15 + [(None, 0)] * 15
    assert {line["bytes_change"] for line in june.lines} == {None}
    assert "not comparable with May 2026" in words.summary(june)[1]
    assert "only 50.0 % of the period has data" in words.summary(june)[1]
    assert report(MAY).total["previous_bytes"] is None
    august = report("from=2026-08-01&to=2026-08-31")
    assert august.is_empty and august.total["efficiency"] is None and august.total["meets_target"] is None


def test_the_only_vos_coverage_is_the_totals_to_the_last_digit(load, report, present):
    load([message(f"2026-06-15 {hour:02}:05") for hour in range(13)])
    rng = random.Random(0)
    for _ in range(20):
        present(str(at("2026-06-15 12:10") + timedelta(seconds=rng.uniform(0, 3000))))
        june = report()
        assert [line["coverage"] for line in june.section("vo")] == [june.total["coverage"]]


def test_coverage_counts_the_hours_in_which_something_ended(load, report):
    load([message("2026-06-15 09:10", "2026-06-15 01:00"), message("2026-06-15 20:00", src="c.example")])
    assert report("from=2026-06-15&to=2026-06-15").total["coverage"] == 2 / 24
    assert report("from=2026-06-15&to=2026-06-15&src=c.example").total["coverage"] == 2 / 24


def test_one_feed_does_not_hide_the_silence_of_another(ingest, report):
    ingest(table(days("2026-05-01", 61, technology="xrootd"), days("2026-05-01", 37)))
    june = report()
    assert {line["name"]: line["coverage"] for line in june.section("technology")} == {"fts": 0.2, "xrootd": 1}
    assert june.total["bytes_change"] is None
    assert "the fts feed has data for only 20.0 % of the period" in words.summary(june)[1]


def test_the_summary_and_the_movers(ingest, report):
    may = [days("2026-05-01", 31, 90, 10, src=site, dst="X") for site in ("Falls", "Rises", "Steady")]
    june = [
        days("2026-06-01", 30, good, 100 - good, size=2000, src=site, dst="X")
        for site, good in (("Falls", 70), ("Rises", 98), ("Steady", 90))
    ]
    quiet = [days("2026-05-01", 1, 5, 0, 0, "Quiet", "Y"), days("2026-06-01", 1, 0, 5, 0, "Quiet", "Y")]
    lucky = [days("2026-05-01", 1, 95, 5, 0, "Lucky", "Z"), days("2026-06-01", 1, 97, 3, 0, "Lucky", "Z")]
    ingest(table(*may, *june, *quiet, *lucky))
    found = report()
    assert [(line["name"], line["direction"]) for line in found.movers(-1)] == [("Falls", "outbound"), ("X", "inbound")]
    assert [line["name"] for line in found.movers(1)] == ["Rises"]
    assert words.summary(found) == [
        "In June 2026, 86.1 % of 9,105 transfer attempts succeeded, which misses the target of 90 % "
        "and is 4.0 points below May 2026.",
        "Transfers moved 180 kB at an average of 0.0694 B/s, 93.5 % more data than in May 2026.",
        "4 of 8 sites missed the target inbound or outbound; Falls fell most (outbound, by 20.0 points to 70.0 %), "
        "and Rises rose most (outbound, by 8.0 points to 98.0 %).",
    ]


def test_the_most_particular_target_applies(ingest, report):
    ingest(TOPOLOGY)
    ingest(table(days("2026-06-01", 1), days("2026-06-01", 1, vo="cms")))
    settings = {"target": 80, "vo_targets": {"ATLAS": "85 %"}, "tier_targets": {"Tier-1": 95}}
    settings["vo_tier_targets"] = {"atlas": {"T1": 90}}

    def targets(query):
        lines = report(query, **settings).lines
        return {line["name"]: (line["target"], line["meets_target"]) for line in lines if not line["step"]}

    everyone, atlas = targets(JUNE), targets(f"{JUNE}&vo=atlas")
    assert [everyone[name][0] for name in (None, "atlas", "cms", "1", "A", "B")] == [0.8, 0.85, 0.8, 0.95, 0.95, 0.8]
    assert [atlas[name][0] for name in (None, "1", "A", "B")] == [0.85, 0.9, 0.9, 0.85]
    assert (everyone["A"][1], atlas["A"][1]) == (False, True)


@pytest.mark.parametrize("target", [0.95, 0, 101, "nan", "high"])
def test_a_target_is_a_percentage(target):
    with pytest.raises(ValidationError):
        ReportsSettings(target=target)


@pytest.mark.parametrize(
    ("succeeded", "failed", "target", "shown", "meets"),
    [(99_999, 1, 100, "99.9 %", False), (8_997, 1_003, 90, "89.97 %", False), (999, 1, 99.9, "99.9 %", True)],
)
def test_a_rate_is_never_rounded_across_its_target(ingest, report, succeeded, failed, target, shown, meets):
    ingest(table(days("2026-06-01", 1, succeeded, failed)))
    total = report(target=target).total
    assert (words.rate(total), total["meets_target"]) == (shown, meets)


def test_traffic_that_cannot_fail_has_a_volume_and_no_rate(ingest, report):
    ingest("start,end,src,dst,bytes,unrated\n2026-06-01,2026-07-01,A,B,3000,7\n")
    found = report()
    assert (found.total["efficiency"], found.total["coverage"], found.step.noun) == (None, 1, "month")
    assert "no success rate" in words.summary(found)[0]
