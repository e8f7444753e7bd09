import itertools

import pyarrow as pa
import pytest

from callbacks import storage_detail
from components.page import View
from data.core.clock import Window
from data.query.result import Result
from data.query.source import LocalSource
from data.registry import RESOURCES
from data.simulation.demo import load_storage
from data.store import Store
from data.transfers.read.filter import TransferFilter
from tests.support.closes import DAY, END, report, wlcg
from tests.support.ingest import open_load
from tests.support.messages import at, json_lines, message

SITES = "site,hosts,cms_name\nA,a.example,T2_A\nB,b.example,\n"
LISTS = ("busiest_servers", "busiest_clients", "busiest_files")


def traffic():
    return [
        json_lines([wlcg(), message(), wlcg(server_host="se.b.example", client_host="wn.a.example")]),
        json_lines([wlcg(client_host="wn8.b.example"), wlcg(read_bytes=0, write_bytes=70, file_lfn="/out")]),
        (report(rb=5, sec_host="wn.a.example") + report(rb=0, wb=30, tpc_src="se.c.example")).encode(),
    ]


@pytest.fixture
def busy(ingest):
    ingest(SITES)
    ingest(b"".join(traffic()))


def panels(source, query):
    view = View("/site", tuple(tuple(pair.split("=")) for pair in query.split("&")))
    return storage_detail.panels(source.session(), view, view.query(TransferFilter))


def test_a_sites_lists_are_about_its_own_servers(busy, query_rows):
    servers, clients, files = ([tuple(row.values()) for row in query_rows(name, f"{DAY}&site=a")] for name in LISTS)
    assert servers == [
        ("xrootd1.a.example", "xrootd", 3, 0, 2000, 70, 2070),
        ("disk1.a.example", "eos", 2, 0, 5, 30, 35),
    ]
    assert [row[:3] for row in clients] == [
        ("b.example", "B", 3),
        ("se.c.example", "se.c.example", 1),
        ("a.example", "A", 1),
    ]
    assert [row[:2] for row in files] == [
        ("/store/data/file.root", 2),
        ("/out", 1),
        ("/eos/cms/store/data/file.root", 2),
    ]


@pytest.mark.parametrize("window", ["12:00&to=2026-06-15T12:10", "12:10&to=2026-06-15T12:20"])
def test_the_lists_add_up_to_the_totals_in_a_window_that_cuts_records(load, query_rows, window):
    load([wlcg(end_time=END + 600, read_bytes=1001), wlcg(start_time=END + 300, end_time=END + 300), wlcg()])
    query = f"from=2026-06-15T{window}"
    [total] = query_rows("transfers", query)
    for name in LISTS:
        assert [(row["bytes"], row["closes"]) for row in query_rows(name, query)] == [
            (total["bytes"], total["unrated"])
        ]


@pytest.mark.parametrize("resource", [*LISTS, "sites"])
def test_stores_merge_to_what_one_store_gives(tmp_path, resource):
    def read(name, blocks):
        with open_load(Store(tmp_path / name)) as load:
            for number, block in enumerate(blocks):
                (tmp_path / str(number)).write_bytes(block)
                load.file(tmp_path / str(number))
        return LocalSource(Store(tmp_path / name)).read(query, window).rows

    query, window = RESOURCES[resource](), Window(at("2026-06-15"), at("2026-06-16"))
    blocks = traffic() if resource != "sites" else [b"", SITES.encode(), b"site,hosts,tier\npic,,2\n"]
    shares = [read("empty", []), read("one", blocks[:1]), read("two", blocks[1:])]
    assert query.merge(Result(window, pa.concat_tables(shares))).rows.to_pylist() == read("all", blocks).to_pylist()


def test_an_experiments_names_for_sites_are_shown_and_matched(busy, query_rows):
    for site in ("A", "T2_A"):
        rows = query_rows("busiest_clients", f"{DAY}&names=cms&site={site}")
        assert [row["client_site"] for row in rows] == ["B", "se.c.example", "T2_A"]


def test_sites_gives_each_vos_names(busy, query_rows):
    rows = {row["site"]: row for row in query_rows("sites")}
    assert (rows["A"]["cms_name"], rows["A"]["tier"], rows["CERN-PROD"]["alice_name"]) == ("T2_A", "unknown", "CERN")


def test_only_a_site_with_servers_at_work_has_panels(busy, source):
    assert len(panels(source, f"{DAY}&site=A")) == 3
    for query in (
        f"{DAY}&site=c.example",
        f"{DAY}&site=A&technology=fts",
        f"{DAY}&site=A&vo=lhcb",
        "last=1h&site=A",
    ):
        assert panels(source, query) == []


def test_a_long_window_shows_its_newest_records_and_says_so(load, source, monkeypatch):
    monkeypatch.setattr(storage_detail, "MAX_RECORDS", 2)
    load([wlcg(start_time=None, end_time=END - hours * 3600, file_lfn=f"/file{hours}") for hours in (0, 1, 2)])
    files = str(panels(source, "from=2026-01-01&to=2026-12-31&site=xrootd1.a.example")[2])
    assert "only 15 Jun 2026 11:00 – 13:00 UTC" in files
    assert [f"/file{hours}" in files for hours in (0, 1, 2)] == [True, True, False]


def test_the_demo_is_the_same_however_its_time_is_cut(store, query_rows):
    def feed(*clocks):
        times = [at(f"2026-06-15 {clock}") for clock in clocks]
        with open_load(store) as load:
            for start, end in itertools.pairwise(times):
                load_storage(load, Window(start, end))
        return [load.report.total(tally) for tally in ("loaded", "repeated", "set_aside")]

    loaded, *others = feed("11:30:07", "11:30:12", "11:59:58", "12:00:03", "12:31:00")
    assert others == [0, 0]
    assert feed("11:30:07", "12:31:00") == [0, loaded, 0]
    rows = query_rows("transfers", f"{DAY}&by=technology,access")
    assert {(row["technology"], row["access"]) for row in rows} == {
        (technology, access) for technology in ("alice", "eos", "xrootd") for access in ("local", "remote")
    }
    assert "unknown" not in {row["src_tier"] for row in query_rows("transfers", f"{DAY}&by=src_tier")}
    assert store.snapshot().metadata["simulated"]
