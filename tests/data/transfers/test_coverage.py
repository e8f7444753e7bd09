"""Rows that were aggregated elsewhere add up, replace each other, and add only what finer data lacks."""

from datetime import timedelta

import pytest

from data.core import clock
from data.ingest import history
from data.store import loads
from data.transfers.write import pruning
from tests.support.closes import report
from tests.support.ingest import load_files, withdraw
from tests.support.messages import at, message

JUNE = "from=2026-05-01&to=2026-07-31"
HOUR, DAY, MONTH = "2026-06-15 12:00,2026-06-15 13:00", "2026-06-15,2026-06-16", "2026-06-01,2026-07-01"
ZURICH_DAY = "2026-06-15T00:00+02:00,2026-06-16T00:00+02:00"
HEADER = "start,end,src,dst,bytes,vo,technology,activity,remark\n"


def row(size, period=DAY, vo="", src="a.example", technology="", activity="", remark=""):
    return f"{period},{src},b.example,{size},{vo},{technology},{activity},{remark}\n"


def entry(id):
    return history.Entry(f"{id:>08}", "test", clock.now())


@pytest.fixture
def add(ingest, load):
    """Loads rows, EOS reports or FTS messages as one load."""

    def add(*given, id=None):
        options = {"entry": entry(id)} if id else {}
        if isinstance(given[0], dict):
            return load(given, **options)
        return ingest("".join(given if given[0].startswith("log=") else (HEADER, *given)), **options)

    return add


@pytest.fixture
def total(query_rows):
    return lambda filters="": query_rows("transfers", f"{JUNE}&{filters}")[0]["bytes"]


def pull(size):
    return report(rb=0, wb=size, host="b.example", tpc_src="a.example", path="/eos/atlas/other")


# Loads, and the bytes that they add up to in either order.
ANY_ORDER = {
    "a record of another link": ([row(10**15, MONTH, src="c.example")], [message(size=7)], 10**15 + 7),
    "a record of another VO": ([row(100, vo="cms")], [message(size=7)], 107),
    "a record of another day": ([row(100)], [message("2026-06-16 00:00", size=7)], 107),
    "a record that is a part of it": ([row(100)], [message(size=7)], 100),
    "a record that is more": ([row(5, vo="atlas", technology="fts")], [message(size=7)], 7),
    "a record half within it": ([row(100)], [message("2026-06-16 01:00", "2026-06-15 23:00", 60)], 130),
    "an odd period": (
        [row(100, "2026-06-15 12:03,2026-06-15 12:06")],
        [message(size=7), message("2026-06-15 12:07", size=1)],
        101,
    ),
    "three lengths": ([row(100, MONTH), row(10, HOUR)], [row(30)], 100),
    "a shorter row of another link": ([row(100)], [row(5, HOUR, src="c.example")], 105),
    "an unlabelled part of two rows": ([row(100, vo="cms"), row(100, vo="lhcb")], [row(150, HOUR)], 200),
    "a labelled part of one of two rows": ([row(100, vo="cms"), row(50)], [row(120, HOUR, vo="cms")], 150),
    "the same with more labels": ([row(100)], [row(70, vo="cms"), row(30, vo="lhcb")], 100),
    "the same in another letter case": ([row(100, src="Some-Site")], [row(100, src="SOME-SITE")], 100),
    "the same under a VO's name": ([row(100, src="CERN-PROD")], [row(100, src="T2_CH_CERN")], 100),
    "the same by hosts": ([row(100, src="CERN-PROD")], [row(70, src="a.cern.ch"), row(30, src="b.cern.ch")], 100),
    "a host within its site's month": ([row(100, MONTH, src="T2_CH_CERN")], [row(7, src="a.cern.ch")], 100),
    "two hosts of one site": ([row(100, src="a.cern.ch")], [row(7, src="b.cern.ch")], 107),
    "days of two VOs in two time zones": ([row(100, vo="cms")], [row(5, ZURICH_DAY, vo="lhcb")], 105),
    "the storage's side of FTS's copies": ([row(100, technology="fts")], [pull(7)], 100),
    "other traffic of the storage": ([row(100, technology="eos", activity="read")], [message(size=7)], 107),
}


@pytest.mark.parametrize("order", [1, -1])
def test_a_row_adds_only_what_finer_data_of_its_link_and_labels_lacks(store, add, query_rows, order):
    def own(item, number):
        """Moves an item to a link of its own."""
        if isinstance(item, dict):
            return item | {"dst_url": f"davs://case{number}.example/file"}
        return item.replace("b.example", f"case{number}.example")

    for side in (0, 1)[::order]:
        items = [own(item, number) for number, case in enumerate(ANY_ORDER.values()) for item in case[side]]
        for kind in (dict, "log=", "2026"):
            if chosen := [
                item for item in items if (isinstance(item, dict) if kind is dict else str(item).startswith(kind))
            ]:
                assert add(*chosen).total("set_aside") == 0
    found = {row["dst"]: row["bytes"] for row in query_rows("transfers", f"{JUNE}&by=dst")}
    assert {case: found[f"case{number}.example"] for number, case in enumerate(ANY_ORDER)} == {
        name: case[2] for name, case in ANY_ORDER.items()
    }


def test_each_technology_shows_all_that_it_reported(add, total):
    add(row(100, MONTH, technology="eos", activity="tpc"), row(30, technology="fts"))
    assert [total(filters) for filters in ("", "technology=eos", "technology=fts", "technology=!fts")] == [
        100,
        100,
        30,
        100,
    ]


def test_each_measure_is_reduced_alone_and_the_user_is_told(ingest, load, query_rows):
    ingest(
        f"start,end,src,dst,bytes,succeeded,failed\n{DAY},a.example,b.example,10,5,1\n{DAY},a.example,c.example,1,1,0\n"
    )
    done = load([message(size=4), message(error="no"), message(error="no"), message(dst="c.example")])
    assert "as 2 aggregated rows, so only the difference counts" in done.notes[0]
    rows = query_rows("transfers", f"{JUNE}&by=dst")
    assert [(row["bytes"], row["succeeded"], row["failed"]) for row in rows] == [(10, 5, 2), (1000, 1, 0)]
    assert sum(row["left_out"] for row in query_rows("health")) == 1


def test_part_files_add_up_but_duplicates_do_not(store, tmp_path, total):
    parts = [row(1, remark="x") + row(1, remark="y") + row(20), row(20) + row(300), row(20, src="A.EXAMPLE")]
    paths = [tmp_path / f"part-{number}.csv" for number in range(3)]
    for path, part in zip(paths, parts, strict=True):
        path.write_text(HEADER + part)
    reports = [load_files(store, paths) for _ in range(2)]
    assert [(report.total("loaded"), report.total("repeated")) for report in reports] == [(4, 2), (0, 6)]
    assert total() == 322


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a": ("disk,pool", "7,x,y"), "b": ("pool,disk", "7,y,x")}, {"unknown": 7}),
        ({"a": ("vo", "7,cms"), "b": ("pool", "10,x")}, {"cms": 7, "unknown": 3}),
        ({"a": ("vo", "7,cms"), "b": ("vo", "10,")}, {"cms": 7, "unknown": 10}),
        (
            {f"vo={vo}/part": ("pool", "7,x") for vo in ("cms", "a%2Db", "__HIVE_DEFAULT_PARTITION__")},
            {"cms": 7, "a-b": 7, "unknown": 7},
        ),
    ],
    ids=["columns in another order", "a table with fewer labels", "a part with a blank label", "partitions"],
)
def test_the_files_of_one_load(store, tmp_path, query_rows, files, expected):
    for name, (columns, cells) in files.items():
        path = tmp_path / "input" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"start,end,src,dst,bytes,{columns}\n{DAY},A,B,{cells}\n")
    load_files(store, [tmp_path / "input" / name for name in files])
    assert {row["vo"]: row["bytes"] for row in query_rows("transfers", f"{JUNE}&by=vo")} == expected


def test_a_rows_sites_and_instance_keep_no_credential_or_person(ingest, query_rows):
    cells = "davs://me:secret@a.example:443/?authz=secret,me@example.org,1,/DC=org/CN=Me"
    ingest(f"start,end,src,dst,bytes,instance\n{DAY},{cells}\n")
    [found] = query_rows("transfers", f"{JUNE}&by=src,dst,instance")
    assert (found["src"], found["dst"], found["instance"]) == ("a.example", "<user>", "<hidden>")


def test_the_steps_of_one_load_add_up_and_a_later_load_replaces_them(store, add, total):
    for size in (1, 20, 1):
        add(row(size), id="1")
    assert total() == 21
    assert "1 aggregated row replaced" in add(row(5), id="2").notes[-1]
    assert total() == 5
    result = withdraw(store, entry("2").id)
    assert (result.removed, result.restored, total()) == (1, 2, 21)


def test_rows_that_came_together_still_add_up_after_one_is_corrected(add, total):
    add(row(100, vo="cms"), row(50))
    add(row(110, vo="cms"))
    assert total() == 160


def test_a_table_that_is_loaded_again_and_again_does_not_pile_up(store, add, total, monkeypatch):
    monkeypatch.setattr(loads, "MAX_LOADS", 1)
    for size in range(1, 6):
        add(row(size), id=str(size))
    assert sum(file.rows for file in store.snapshot().files("transfers/replaced/1d")) == 2
    withdraw(store, entry("5").id)
    assert total() == 4


def test_a_period_that_partly_overlaps_an_earlier_one_is_rejected(add, query_rows, total):
    add(row(100))
    next_day, later = "2026-06-16,2026-06-17", "2026-06-16 22:00,2026-06-17 22:00"
    done = add(row(1, ZURICH_DAY), row(20, next_day), row(300, later), row(4000, "2026-06-17,2026-06-18"))
    assert (done.total("loaded"), done.total("set_aside"), total()) == (2, 2, 4120)
    assert all("partly overlaps" in reject["reason"] for reject in query_rows("set_aside"))


def test_pruned_records_still_account_for_a_row(store, add, total):
    add(message(size=7))
    pruning.prune(store, clock.now() - at("2026-06-20") - timedelta(hours=1))
    add(row(100))
    assert total() == 100


def test_a_topology_brings_a_row_and_its_records_together(add, ingest, total):
    add(row(100, src="Site A"))
    add(message(size=7))
    assert total() == 107
    ingest("site,hosts\nSite A,a.example\n")
    assert total() == 100
