import gzip
import json
import random
from urllib.parse import parse_qsl

import pyarrow as pa
import pytest

from data.core.errors import GridboardError, QueryError
from data.query.result import Result
from data.query.source import LocalSource
from data.registry import RESOURCES
from data.store import Store
from tests.support.catalogues import COLLECTIONS, REPLICAS, as_csv, fill, replicas


@pytest.fixture(scope="module")
def read_only(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("catalogue") / "store")
    fill(store, COLLECTIONS, REPLICAS)
    return store


def rows(store, resource, query=""):
    return LocalSource(store).query(RESOURCES[resource].parse(parse_qsl(query))).records()


def names(records):
    return " ".join(row["collection"].removeprefix("/tau/") for row in records)


def statuses(store, site):
    return {row["collection"]: row["status"] for row in rows(store, "replicas", f"site={site}")}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "3 /mu/1 1 2 mc-a mc-b"),
        ("stream=tau", "3 1 2 mc-a mc-b"),
        ("stream=Tau&run=2-3", "3 2"),
        ("stream=Tau&run=-1,3", "3 1"),
        ("stream=Tau&run=3-", "3"),
        ("period=sp4,Run2", "3 mc-a mc-b"),
        ("release=9.9.9", "2-old"),
        ("stream=Tau&prefer=9.9.9", "3 1 2-old mc-a mc-b"),
        ("stream=Tau&run=2&prefer=v07", "2-old"),
        ("quality=flawed", "3"),
        ("condalias=Jun2000", "mc-a mc-b"),
        ("kind=pointer", "3"),
        ("kind=mini", "mc-a mc-b"),
        ("stream=Tau&kind=non-pointer", "1 2 mc-a mc-b"),
        ("site=ral", "3 1 2"),
        ("site=QMW&stream=Tau", "2-old mc-a"),
        ("site=RA", ""),
        ("site=RAL&filesystem=/d1", "3 1"),
        ("site=RHUL&filesystem=/d1", ""),
        ("q=MC-", "mc-a mc-b"),
        ("q=t*-b", "mc-b"),
        ("q=.", ""),
        ("q=%00(%5C&site=%00[é&collection=%0A", ""),
        ("copies=0", "mc-b"),
        ("copies=2", "3 1"),
        ("collection=/tau/1%25selectEventSequence=1-5&collection=/tau/3", "3 1"),
        ("stream=' OR true --", ""),
    ],
)
def test_a_selection(read_only, query, expected):
    assert names(rows(read_only, "selection", query)) == expected


@pytest.mark.parametrize(
    ("versions", "winners"),
    [
        (["14.9.0 V00 micro", "14.10.0 V00 micro"], [1]),
        (["14.3.2h V00 micro", "14.3.2 V09 micro"], [0]),
        (["14.3.2 V9 micro", "14.3.2 V10 micro"], [1]),
        (["14.3.2 V00 pointer", "14.3.2 V00 mini", "14.3.2 V00 micro"], [2]),
        (["  micro", "1 V00 micro"], [1]),
        (["2 V00 micro", "2 V00 micro", "1 V00 micro"], [0, 1]),
    ],
)
def test_precedence_picks_one_version_of_a_run_with_all_its_parts(store, versions, winners):
    table = [(number, "S", 5, 7, *version.split(" ")) for number, version in enumerate(versions)]
    fill(store, as_csv(("collection", "stream", "events", "run", "release", "tag", "kind"), *table))
    assert [int(row["collection"]) for row in rows(store, "selection")] == winners


@pytest.mark.parametrize(
    ("events", "expected"), [(1, [1]), (300, [300]), (301, [300, 1]), (700, [300, 100, 210, 40, 50])]
)
def test_a_number_of_events_is_met_exactly(read_only, events, expected):
    assert [row["selected_events"] for row in rows(read_only, "selection", f"stream=Tau&events={events}")] == expected


@pytest.mark.parametrize("query", ["run=5-2", "run=x", "run=1 2", "status=lost", "copies=many"])
def test_a_bad_filter_is_named(read_only, query):
    with pytest.raises(QueryError, match=f"^{query.partition('=')[0]}: "):
        rows(read_only, "replicas", query)


def test_completeness_counts_a_collection_once_and_only_copies_on_disk(read_only):
    shares = {row["site"]: row for row in rows(read_only, "completeness", "stream=Tau")}
    whole = shares[None]
    assert (whole["collections"], whole["events"], whole["one_copy"], whole["no_copy"]) == (6, 900, 3, 1)
    assert {site: row["completeness"] for site, row in shares.items()} == {
        None: 5 / 6,
        "RAL": 0.5,
        "RHUL": 2 / 6,
        "QMW": 2 / 6,
    }


def test_the_api_lists_replicas_in_pages(store, client):
    fill(store, COLLECTIONS, REPLICAS)
    first = client.get("/api/v1/replicas?stream=Tau&status=Backed-Up,deleted&limit=2").json
    rest = client.get(f"/api/v1/replicas{first['next']}").json
    assert [(row["collection"], row["site"], row["status"], row["pfn"]) for row in first["rows"] + rest["rows"]] == [
        ("/tau/1", "RHUL", "backed up", "/rhul/tau/1"),
        ("/tau/2", "RAL", "backed up", "root://ral.example//d2/tau/2"),
        ("/tau/mc-b", "RAL", "deleted", "root://ral.example//d1/tau/mc-b"),
    ]


def test_two_stores_merge_to_what_one_gives(read_only, tmp_path):
    def part(table, is_first):
        header, *lines = table.splitlines(keepends=True)
        return header + "".join(line for line in lines if line.startswith(("/tau/2-", "/tau/1")) == is_first)

    members = [Store(tmp_path / name) for name in ("first", "second", "empty")]
    for member, is_first in zip(members, (True, False), strict=False):
        fill(member, part(COLLECTIONS, is_first), part(REPLICAS, is_first))
    for resource, query in [
        ("replicas", "limit=4&offset=1"),
        ("collections", "limit=3"),
        ("selection", "stream=Tau&events=500"),
        ("completeness", ""),
        ("replica_choices", ""),
        ("replica_sites", ""),
    ]:
        question = RESOURCES[resource].parse(parse_qsl(query))
        window = question.default_window(None)
        shares = pa.concat_tables(LocalSource(member).read(question, window).rows for member in members)
        assert question.finish(question.merge(Result(window, shares))).records() == rows(read_only, resource, query)


def test_loading_a_key_again_updates_it_and_a_blank_keeps_the_value(store):
    fill(store, REPLICAS, COLLECTIONS)
    assert fill(store, COLLECTIONS, REPLICAS).total("loaded") == 0
    again = "Collection;Site;Status\n/tau/1;ral;selected\n/tau/1;Ral;Deleted\n/tau/9;RAL;Backed_Up\n"
    fill(store, again, "collection,stream,events\n/tau/1,Tau,101\n")
    [replica] = rows(store, "replicas", "collection=/tau/1&site=RAL")
    assert (replica["site"], replica["status"], replica["pfn"]) == ("RAL", "deleted", "root://ral.example//d1/tau/1")
    found = rows(store, "collections", "collection=/tau/1&collection=/tau/9")
    assert [(row["events"], row["run"], row["sites"]) for row in found] == [(101, 1, ["RHUL"]), (None, None, ["RAL"])]


def test_any_run_of_loads_and_removals_leaves_the_last_word(store):
    chance, expected = random.Random(8), {}
    for _ in range(10):
        keys = [(f"/c{chance.randrange(8)}", chance.choice("AB")) for _ in range(chance.choice((1, 2, 9)))]
        batch = [(*key, chance.choice(("imported", "deleted"))) for key in keys]
        fill(store, as_csv(("collection", "site", "status"), *batch))
        expected |= {row[:2]: row[2] for row in batch}
        if chance.random() < 0.4:
            name, site = chance.choice(sorted(expected))
            replicas(store, "remove", "--collection", name, "--site", site)
            del expected[name, site]
        assert {(row["collection"], row["site"]): row["status"] for row in rows(store, "replicas")} == expected
        held = {name: [s for s in "AB" if expected.get((name, s)) == "imported"] for name, _ in expected}
        assert {row["collection"]: row["sites"] for row in rows(store, "collections")} == held


def test_bad_rows_are_rejected_and_the_rest_load(ingest, query_rows):
    bad = [
        ("/a", "RAL", "lost"),
        ("/a", "RAL,QMW", "imported"),
        ("/a", "Site 0001", "imported"),
        ("/a\nexit", "RAL", "imported"),
        ("/a%selectRun=4", "RAL", "imported"),
    ]
    report = ingest(as_csv(("collection", "site", "status"), *bad, ("/a%20b", "Tier 2", "Selected for import")))
    assert [example["reason"].split()[:2] for example in report.examples] == [
        ["status", "lost"], ["site", "has"], ["site", "has"], ["collection", "has"], ["collection", "ends"],
    ]  # fmt: skip
    assert [(row["collection"], row["site"], row["status"]) for row in query_rows("replicas")] == [
        ("/a%20b", "Tier 2", "selected")
    ]


def rucio_line(name, state=None, rse="X_DATADISK"):
    fields = [rse, "mc", name, "0a0b0c0d", "12", "2026-01-02 03:04:05", f" mc/aa/{name}", "2026-01-02 03:04:06"]
    return "\t".join(fields + [state] * bool(state)) + "\r\n"


def test_a_rucio_dump(ingest, query_rows):
    ingest("collection,stream,events\nmc:A,Higgs,9\n")
    lines = [rucio_line(state, state) for state in "AUCTBD?"] + [
        rucio_line("old").replace("\r", "\t\t\r"),
        rucio_line("A", "A", "X_MCTAPE"),
        "cut\toff",
    ]
    report = ingest(gzip.compress("".join(lines).encode()))
    assert [example["line"] for example in report.examples] == [7, 10]
    assert [row["status"][:3] for row in query_rows("replicas")] == [
        "imp",
        "sel",
        "del",
        "sel",
        "del",
        "sel",
        "sel",
        "imp",
    ]
    assert query_rows("replicas", "collection=mc:old")[0]["pfn"] == "mc/aa/old"
    assert [
        (row["stream"], row["events"], row["bytes"], row["sites"]) for row in query_rows("collections", "copies=1")
    ] == [
        ("Higgs", 9, 12, ["X_DATADISK"]),
        ("mc", None, 12, ["X_DATADISK"]),
    ]
    with pytest.raises(QueryError, match="how many events mc:B has"):
        query_rows("selection", "events=10")


def test_a_rucio_dump_of_datasets_is_not_taken_for_replicas(ingest, query_rows):
    time = "2026-01-02 03:04:05"
    report = ingest(f"X_DATADISK\tmc\tset\t12\t{time}\t{time}\t{time}\tA\n")
    assert "dump of datasets" in report.examples[0]["reason"]
    assert query_rows("replicas") == []


def test_an_analysis_grand_challenge_file_list(ingest, query_rows):
    ingest("site,hosts\nHOME,home.example\n")

    def listed(server):
        files = [{"path": f"{server}//store/{n}.root", "nevts": n} for n in (5, 6, -1)]
        return json.dumps({"ttbar": {"nominal": {"nevts_total": 11, "files": files}}}, indent=4)

    report = ingest(listed("https://door.home.example:1094"))
    assert (report.total("loaded"), report.total("set_aside")) == (2, 1)
    ingest(listed("root://other.example"))
    assert [(r["collection"], r["tag"], r["events"], r["sites"]) for r in query_rows("selection", "stream=ttbar")] == [
        (f"/store/{n}.root", "nominal", n, ["HOME", "other.example"]) for n in (5, 6)
    ]
    assert "not valid JSON" in ingest(listed("root://third.example")[:-20]).examples[0]["reason"]


def test_statuses_change_in_bulk_but_only_along_their_way(store, tmp_path):
    fill(store, COLLECTIONS, REPLICAS)
    before = statuses(store, "QMW")
    assert "3 now selected" in replicas(store, "status", "selected", "--site=qmw", "-s", "Tau", "--dry-run").stdout
    assert "--force" in replicas(store, "status", "imported", "--site=QMW", "--run=3", exit_code=1).stderr
    assert statuses(store, "QMW") == before
    said = replicas(store, "status", "selected", "--site=qmw", "-s", "Tau").stdout
    assert said == "3 now selected at QMW, 1 already so.\nLeft as they were: 2 imported.\n"
    replicas(store, "status", "imported", "--site=QMW", "--period=Run1", "--to-filesystem=/q")
    (tmp_path / "tape.tcl").write_text("input add /tau/1 /tau/3\n")
    replicas(store, "status", "backed", "up", "--site=QMW", "--tcl", tmp_path / "tape.tcl", "--backup-tcl=tape.tcl")
    [backup] = rows(store, "replicas", "site=QMW&status=backed up")
    assert (backup["collection"], backup["filesystem"], backup["backup_tcl"]) == ("/tau/1", "/q", "tape.tcl")
    replicas(store, "status", "deleted", "--site=QMW", "--filesystem=/q")
    assert names(rows(store, "collections", "site=QMW")) == "mc-a"
    replicas(store, "status", "imported", "--site=NEW", "--all", "--force")
    assert len(statuses(store, "NEW")) == 7


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (["status", "deleted", "--site=RAL"], "every collection"),
        (["status", "deleted", "--site=RAL", "--stream="], "--stream: is blank"),
        (["status", "gone", "--site=RAL", "--all"], "no status"),
        (["status", "deleted", "--all"], "No site"),
        (["remove", "--all"], "either --site"),
        (["remove", "--all", "--site="], "is blank"),
    ],
)
def test_a_slip_changes_nothing(read_only, arguments, fault):
    version = read_only.snapshot().version
    with pytest.raises(GridboardError, match=fault):
        replicas(read_only, *arguments)
    assert read_only.snapshot().version == version


def test_a_listing_is_checked_against_the_catalogue(read_only, tmp_path):
    listing = tmp_path / "listing"
    listing.write_text(
        "/mnt/d1/tau/1.01.root\r\n/mnt/d1/tau/1.02E.root\n\n/mnt/d1/\n/mnt//d1/tau/mc-b\n/mnt/d1/tau/30\n"
    )
    assert replicas(read_only, "check", listing, "--site=ral", "--prefix=/mnt/", exit_code=1).stdout.splitlines() == [
        "missing\t/tau/2\troot://ral.example//d2/tau/2",
        "missing\t/tau/3\troot://ral.example//d1/tau/3",
        "unlisted\t/mnt//d1/tau/mc-b\tdeleted",
        "unlisted\t/mnt/d1/tau/30\t",
    ]
    assert "--prefix" in replicas(read_only, "check", listing, "--site=RAL", exit_code=1).stderr
    listing.write_text("./d1/tau/1\n./d1/tau/3\n")
    assert replicas(read_only, "check", listing, "--site=RAL", "--filesystem=/d1").stdout == ""
    with pytest.raises(GridboardError, match="no replica at the site RAK"):
        replicas(read_only, "check", listing, "--site=RAK")
