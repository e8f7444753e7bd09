"""The worked cases of docs/figures.md, and faults that users have reported against other dashboards."""

import pytest

from data.core import clock
from data.core.errors import QueryError
from tests.support.messages import at, message, milliseconds

DAY = "from=2026-06-15&to=2026-06-15"
HEADER = "start,end,src,dst,bytes,succeeded,failed,vo,instance,technology\n"


def row(start="2026-06-15", end="2026-06-16", size=2400, succeeded=9, failed=1, vo="atlas"):
    return f"{start},{end},Site A,Site B,{size},{succeeded},{failed},{vo},fts.example,fts\n"


def column(rows, name):
    return [row[name] for row in rows]


def test_the_wlcg_dashboards_worked_example(load, query_rows):
    spans = [(10, "13:50", "14:40"), (10, "15:52:30", "17:07:30"), (5, "17:20", "17:40"), (20, "16:20", "18:33:20")]
    load([message(f"2026-06-15 {end}", f"2026-06-15 {start}", size) for size, start, end in spans])
    hours = query_rows("transfers", "from=2026-06-15T14:00&to=2026-06-15T19:00&bin=1h")
    assert column(hours, "active") == [1, 1, 2, 3, 1]
    assert column(hours, "succeeded") == [1, 0, 0, 2, 1]
    assert column(hours, "bytes") == [8, 1, 14, 15, 5]
    assert column(hours, "efficiency") == [1, None, None, 1, 1]


def test_efficiency_comes_from_the_sums_and_ignores_aborts(load, query_rows):
    later = [message("2026-06-15 12:15", state="Ok" if n < 10 else "Error") for n in range(100)]
    load([message(), message(state="Abort"), *later])
    assert column(query_rows("transfers", f"{DAY}&bin=10m"), "efficiency") == [1, 0.1]
    assert query_rows("transfers", DAY)[0]["efficiency"] == pytest.approx(0.109, abs=0.0001)


def test_throughput_is_bytes_over_the_seconds_that_are_covered(load, query_rows, monkeypatch):
    load(
        [
            message("2026-06-15 09:00", "2026-06-15 08:00", 450 * 10**9, vo="hour"),
            message("2026-06-15 09:00", "2026-06-15 08:00", 3600 * 10**6, vo="lone"),
            message("2026-06-15 12:03", "2026-06-15 12:00", 18 * 10**9, vo="filling"),
        ]
    )
    monkeypatch.setattr(clock, "now", lambda: at("2026-06-15 12:03"))
    assert query_rows("transfers", "vo=hour&from=2026-06-15T08:00&to=2026-06-15T09:00")[0]["throughput"] == 125e6
    assert query_rows("transfers", "vo=lone&from=2026-06-15T07:00&to=2026-06-15T11:00")[0]["throughput"] == 0.25e6
    [filling] = query_rows("transfers", "vo=filling&last=1h&bin=10m")
    assert (filling["throughput"], filling["seconds"], filling["partial"]) == (100e6, 180, True)
    [edge] = query_rows("transfers", "vo=hour&from=2026-06-15T08:44&to=2026-06-15T09:00&bin=1h")
    assert (edge["time"], edge["seconds"], edge["partial"]) == (at("2026-06-15 08:00"), 1200, True)
    assert edge["throughput"] == 125e6


def test_times_links_and_labels(load, query_rows):
    load(
        [
            message("2026-06-30 22:30", vo="/CMS/Role=production", endpnt="https://FTS.example:8446"),
            message(error="refused", timestamp_tr_comp=0, tr_timestamp_start=0, src_hostname="first-choice.example"),
            message(dst="a.example", vo="", endpnt="FTS-MIT"),
            message(src_url="", vo=None),
        ]
    )
    [june] = query_rows("transfers", "from=2026-01-01&to=2026-12-31&bin=1mo")
    assert (june["time"], june["succeeded"], june["failed"]) == (at("2026-06-01"), 3, 1)
    rows = query_rows("transfers", "from=2026-06-01&to=2026-06-30&by=vo,instance,src,access")
    assert [(row["vo"], row["instance"], row["src"], row["access"], row["failed"]) for row in rows] == [
        ("atlas", "fts.example", "a.example", "remote", 1),
        ("cms", "fts.example", "a.example", "remote", 0),
        ("unknown", "FTS-MIT", "a.example", "local", 0),
        ("unknown", "fts.example", "unknown", "unknown", 0),
    ]
    counts = {"vo=unknown": 2, "instance=fts-mit": 1, "site=A.EXAMPLE": 2, "src=unknown": 1, "dst=x&dst=b.example": 2}
    assert {query: query_rows("transfers", f"{DAY}&{query}")[0]["active"] for query in counts} == counts
    assert query_rows("transfers", "from=2026-07-01&to=2026-07-31")[0]["efficiency"] is None
    assert query_rows("transfers", "from=2026-07-01&to=2026-07-31&by=src") == []


def test_sums_beyond_64_bits_are_exact(load, query_rows):
    load([message(f"2026-{month:02}-15 12:05", size=10**15) for month in (5, 6) for _ in range(5000)])
    assert query_rows("transfers", "from=2026-05-01&to=2026-06-30")[0]["bytes"] == 10**19


def test_a_row_is_prorated_and_counted_at_its_last_instant(ingest, query_rows, source):
    ingest(HEADER + row())
    parts = query_rows("transfers", "from=2026-06-15T21:30&to=2026-06-16T01:00&bin=1h&by=src")
    assert [(part["src"], part["bytes"], part["succeeded"], part["active"]) for part in parts] == [
        ("Site A", 50, 0, 0),
        ("Site A", 100, 0, 0),
        ("Site A", 100, 9, 0),
    ]
    assert query_rows("extent") == [{"start": at("2026-06-15"), "end": at("2026-06-16"), "finest_bin": "1d"}]


def test_impossible_rows_are_rejected(ingest, query_rows):
    report = ingest(HEADER + row(end="2026-06-15") + row("1970-01-01", "1970-01-02") + row(size=-1) + row())
    assert [example["line"] for example in report.examples] == [2, 3, 4]
    assert query_rows("transfers", DAY)[0]["bytes"] == 2400


def test_the_better_labelled_copy_wins_whichever_comes_first(load, query_rows):
    plain = [message(), message()]
    labelled = [copy | {"activity": "Staging"} for copy in plain]
    load([plain[0], labelled[1]])
    assert load([labelled[0], plain[1]]).total("repeated") == 2
    assert [(row["activity"], row["succeeded"]) for row in query_rows("transfers", f"{DAY}&by=activity")] == [
        ("Staging", 2)
    ]


def test_retries_of_one_file_are_separate_attempts(load, query_rows):
    first = message(error="timeout")
    retry = first | {"tr_timestamp_complete": milliseconds("2026-06-15 12:05:30"), "t_final_transfer_state": "Ok"}
    load([first, retry, first | {"endpnt": "other.example"}])
    assert query_rows("transfers", DAY)[0]["efficiency"] == pytest.approx(1 / 3)


def test_a_topology_loaded_later_relabels_history(load, ingest, query_rows):
    load([message(src="se1.a.example"), message(src="tape.a.example"), message(src="se2.a.example")])
    ingest("site,hosts,tier,country\nAlpha,a.example,1,France\nTape,tape.a.example,0,France\n")
    rows = query_rows("transfers", f"{DAY}&by=src,src_tier,dst,dst_country")
    assert [tuple(row.values())[:5] for row in rows] == [
        ("Alpha", "1", "b.example", "unknown", 2),
        ("Tape", "0", "b.example", "unknown", 1),
    ]


def test_a_vos_names_for_sites_are_shown_and_either_name_selects(load, ingest, query_rows):
    ingest("site,hosts,cms_name\nAlpha,a.example,T1_Alpha\n")
    load([message()])
    for site in ("", "alpha", "t1_alpha"):
        rows = query_rows("transfers", f"{DAY}&by=src,dst&names=CMS&site={site}")
        assert [(row["src"], row["dst"]) for row in rows] == [("T1_Alpha", "b.example")]


@pytest.mark.parametrize("query", ["by=colour", "bin=5m", "from=2020-01-01&to=2026-01-01&bin=10m", "without_tpc=x"])
def test_a_bad_parameter_is_named(query_rows, query):
    with pytest.raises(QueryError, match=f"^{query.rpartition('&')[2].partition('=')[0]}: "):
        query_rows("transfers", query)
