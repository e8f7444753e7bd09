"""What is shown must be as right as what is computed."""

from urllib.parse import parse_qsl

import pytest

from components import colours, matrix, timelines
from components.page import View
from data.core import clock, units
from data.transfers.read import timeline, top_n
from data.transfers.read.filter import TransferFilter
from data.transfers.read.transfers import Transfers
from tests.support.messages import at, message

DAY = "from=2026-06-15&to=2026-06-15"


@pytest.fixture
def result(source):
    return lambda query: source.query(Transfers.parse(parse_qsl(query)))


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (units.rate(450e9 / 3600), "125 MB/s"),
        (units.rate(450e9 / 3600, bits=True), "1 Gb/s"),
        (units.volume(10_556_847), "10.6 MB"),
        (units.volume(999_700), "1 MB"),
        (units.percent(11 / 101), "10.9 %"),
        (units.percent(99_999 / 100_000), "99.9 %"),
        (units.percent(1 / 100_000), "0.1 %"),
        (units.percent(1), "100.0 %"),
        (units.percent(None), "–"),
    ],
)
def test_units(shown, expected):
    assert shown == expected


def test_series_beyond_the_top_are_added_into_other(load, result):
    load([message(size=size, activity=f"kind {n}") for n, size in enumerate([50, 50, 50, 50, 49, 49])])
    series = top_n.series(result(f"{DAY}&by=activity&bin=1h"), "activity", 4)
    assert [(name is None, rows[0]["bytes"]) for name, rows in series.items()] == [*[(False, 50)] * 4, (True, 98)]


def test_the_matrix_never_hides_a_failing_site_and_its_totals_are_whole(load, result):
    busy = [message(size=10**9 + n, src=f"s{n}.example") for n in range(20)]
    load([*busy, *(message(src="tiny.example", error="no") for _ in range(3))])
    folded = top_n.matrix(result(f"{DAY}&by=src,dst"), "src", "dst", size=4)
    assert "tiny.example" in folded.columns.names
    assert (len(folded.columns.names), folded.columns.others) == (4, 17)
    [corner] = [cell for cell in folded.cells if (cell["x"], cell["y"]) == (folded.columns.total, folded.rows.total)]
    assert (corner["succeeded"], corner["failed"]) == (20, 3)


def test_cells_have_the_legends_colours_and_no_efficiency_is_blank(load, result):
    rates = {"a": 40, "b": 35, "c": 28, "d": 0}
    load([message(src=site, error="no" * (n >= good)) for site, good in rates.items() for n in range(40)])
    load([message(src="e", state="Abort")])
    folded = top_n.matrix(result(f"{DAY}&by=src,dst"), "src", "dst", size=9)
    [trace] = matrix.heatmap(folded, "efficiency", View("/"))["data"]
    *places, blank = trace["z"][0][:5]
    legend = [item.children[0].style["background"] for item in matrix.legend(matrix.EFFICIENCY, "light")]
    assert [trace["colorscale"][place][1] for place in places] == legend[:4]
    assert blank is None


def test_a_silent_feed_is_a_gap_and_a_quiet_link_is_not(load, source, result):
    load([message("2026-06-15 10:05"), message("2026-06-15 11:05", src="other.example"), message("2026-06-15 14:05")])
    query = "from=2026-06-15T10:00&to=2026-06-15T15:00&src=a.example"
    axis = timeline.time_axis(source, TransferFilter.parse(parse_qsl(query)), result(query), "1h")
    assert [(gap.start, gap.end) for gap in axis.gaps] == [(at("2026-06-15 12:00"), at("2026-06-15 14:00"))]
    assert axis.per_second({at("2026-06-15 10:00"): 3600}) == [1, 0, None, None, 0]


@pytest.mark.parametrize(("now", "last"), [("10:11", None), ("10:21", 0)])
def test_a_bin_that_has_just_begun_is_not_shown_as_an_outage(load, source, result, monkeypatch, now, last):
    load([*(message("2026-06-15 10:05") for _ in range(50)), message("2026-06-15 10:10:30", error="Oops")])
    monkeypatch.setattr(clock, "now", lambda: at(f"2026-06-15 {now}"))
    window = "from=2026-06-15T10:00&to=2026-06-15T10:20"
    axis = timeline.time_axis(source, TransferFilter(), result(window))
    assert timelines.efficiencies(result(f"{window}&bin=10m").records(), axis) == [1, last]


def test_a_vo_keeps_its_colour():
    assert colours.of_series(["cms"])["cms"] == colours.of_series(["belle", "atlas", "cms"])["cms"]
