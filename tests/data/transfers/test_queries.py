"""A result depends neither on the rollups that give it nor on what was asked before. The data is simulated."""

import json
import random
import shutil
from collections import defaultdict
from datetime import timedelta

import numpy as np
import pytest

from data.core import clock
from data.core.clock import BINS, TEN_MINUTES, Window
from data.core.errors import StoreError
from data.ingest import history
from data.query.source import LocalSource
from data.registry import FEEDS
from data.store import Store, db, loads
from data.transfers.read import sums
from data.transfers.read.attempts import Attempts, every_page
from data.transfers.read.errors import Errors, ErrorTrends
from data.transfers.read.filter import DIMENSIONS
from data.transfers.read.speeds import Speeds
from data.transfers.read.transfers import Transfers
from data.transfers.schema import COUNTS, RAW
from data.transfers.write import rollups
from tests.data.transfers.test_head import has_head
from tests.support import grids
from tests.support.closes import gled, report
from tests.support.ingest import load_files
from tests.support.messages import at, json_lines, message

# The first two are closed, with their weeks and May, by the last.
EARLY, MIDDLE, TODAY = DAYS = [at("2026-05-31"), at("2026-06-01"), at("2026-06-15")]
EVER = Window(at("2026-05-01"), at("2026-07-01"))
HOSTS = [*grids.SITES, "wn.local"]
ERRORS = [*[""] * 25, "no space left", "SOURCE no such file", grids.TIMEOUT]
SITES = """site,hosts,tier,country,cms_name
Alpha,a.example b.example,1,Freedonia,T1_A
Gamma,c.example,2,Sylvania,T2_C
Delta,d.example,2,Freedonia,T2_C
"""
OTHER_SITES = "site,hosts,tier,country,cms_name\nAlpha,a.example,0,Sylvania,T0_A\nGamma,b.example c.example,2,,T2_G\n"
NAMES = ["Alpha", "GAMMA", "delta", "t2_c", "T1_A", "e.example", "unknown", "Elsewhere", "!alpha", "*.example", "!*ta"]
WANTED = {
    "vo": ["atlas", "CMS", "unknown", "!cms", "*s"],
    "instance": ["FTS1.example", "fts2.example", "old.example"],
    "technology": ["fts", "eos", "xrootd", "!fts"],
    "activity": ["tpc", "read", "data consolidation", "unknown"],
    "access": ["local", "remote", "unknown", "!remote"],
    "ip_version": ["4", "6", "!6"],
    "auth": ["token", "certificate", "unknown"],
    "rse": ["A_DISK", "!*_tape", "b*"],
    **dict.fromkeys(("site", "src", "dst"), NAMES),
    **dict.fromkeys(("src_tier", "dst_tier"), ("1", "2", "unknown")),
    **dict.fromkeys(("src_country", "dst_country"), ("FREEDONIA", "Sylvania", "unknown")),
    **dict.fromkeys(("src_endpoint", "endpoint"), ("!b.*", "A.example", "c.example", "alpha", "wn.local")),
}


def fts(chance, day, count):
    """Ends fall on few instants, so that many are tied, and some lie on the edge of a bin."""
    ends = [day + timedelta(hours=3, minutes=25 * chance.randrange(48)) for _ in range(count)]
    return json_lines(
        message(
            end,
            end - timedelta(seconds=chance.choice([0, 7, 900, 10_000])),
            chance.choice([0, 100, 10**6 + 1, 10**14]),
            chance.choice(["Ok"] * 9 + ["Abort"]),
            *chance.choices(HOSTS, k=2),
            vo=chance.choice(["atlas", "cms"]),
            endpnt=chance.choice(["fts1.example", "fts2.example"]),
            activity=chance.choice(["Data Consolidation", ""]),
            error=chance.choice(ERRORS),
            ipver=chance.choice(["ipv4", "ipv6"]),
            auth_method=chance.choice(["oauth2", "certificate"]),
            file_metadata={f"{side}_rse": chance.choice(["A_DISK", "B_TAPE"]) for side in ("src", "dst")},
        )
        for end in ends
    )


def closes(chance, day):
    """EOS's log with copies that FTS reports too, and GLED's repeats of its reads."""
    lines = []
    for hour in range(4, 20, 2):
        end, size = int(day.timestamp()) + 3600 * hour + 300, chance.randrange(1, 10**9)
        times, vo = {"ots": end - 900, "cts": end}, chance.choice(["cms", "lhcb"])
        lines.append(report(rb=0, wb=size, path=f"/eos/{vo}/file", tpc_src="c.example", **times))
        lines.append(report(rb=size, **times))
        sent = {"read_bytes": size, "start_time": end - 900, "end_time": end + 2}
        duplicate = gled(server_host="disk1", file_lfn="/eos/cms/store/data/file.root", **sent)
        lines += [json.dumps(record) + "\n" for record in (duplicate, gled(client_domain="c.example", **sent))]
    return "".join(lines).encode()


def aggregated(chance):
    periods = ["2026-05-30,2026-05-31", "2026-05-31T22:00,2026-06-01T22:00", "2026-06-02T05:00,2026-06-02T06:00"]
    links = ["Alpha,Gamma", "ALPHA,alpha", "T2_C,Elsewhere", ",Delta"]
    rows = (
        f"{period},{link},{chance.randrange(10**12)},{chance.randrange(300)},{chance.randrange(3)},fts,old.example,cms"
        for period in periods
        for link in links
    )
    return "\n".join(["start,end,src,dst,bytes,succeeded,failed,technology,instance,vo", *rows, ""])


def add(store, content, id=None):
    path = store.root.with_name("input")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    done = load_files(store, [path], entry=id and history.Entry(id * loads.ID_LENGTH, "test", clock.now()))
    assert done.total("loaded") and not done.total("set_aside")


def outage(day, site):
    return json_lines(grids.traffic(lambda dst, **_: dst == site, day + timedelta(hours=8), minutes=60))


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    store, chance = Store(tmp_path_factory.mktemp("grid") / "store"), random.Random(0)
    add(store, SITES)
    add(store, aggregated(chance))
    days = [fts(chance, day, 100) + closes(chance, day) for day in DAYS]
    add(store, b"".join([*days, outage(TODAY, grids.C)]))
    add(store, fts(chance, TODAY, 30))
    add(store, fts(chance, TODAY, 30))
    assert has_head(store)
    return store


def some_filter(chance):
    edges = [day + TEN_MINUTES.width * chance.randrange(-30, 170) for day in chance.choices(DAYS, k=2)]
    start, end = chance.choice([min(edges), EVER.start]), chance.choice([max(edges) + TEN_MINUTES.width, EVER.end])
    filters = {name: chance.sample(WANTED[name], 2) for name in chance.sample(list(WANTED), chance.randrange(3))}
    return {"start": start, "end": end, "names": chance.choice(["", "cms"]), **filters}


def some_transfers(chance):
    by = chance.sample(list(DIMENSIONS), chance.randrange(4))
    return Transfers(**some_filter(chance), by=by, bin=chance.choice([None, None, *BINS]))


def answer(source, query):
    result = source.query(query)
    return result.records(), result.metadata, result.next


def records(store, query):
    """Reads the selected raw records, by way of SQL and no rollup."""
    snapshot = store.snapshot()
    ended = rollups.select_ended(snapshot, query.given_window())
    return db.records(db.table(query.select(snapshot, ended, with_sites=True))) if ended else []


def group(rows, query):
    groups = defaultdict(list)
    for row in rows:
        time = [BINS[query.bin].floor(row["end"])] if query.bin else []
        groups[*time, *(row[name] for name in query.by)].append(row)
    return groups


def test_rollups_count_what_the_records_do(grid):
    chance, reader, matched = random.Random(1), LocalSource(grid).reader(), 0
    queries = [some_transfers(chance) for _ in range(60)] + [Transfers(by=[name]).within(EVER) for name in DIMENSIONS]
    for query in queries:
        summed = sums.read(reader, query, query.given_window(), query.by, BINS.get(query.bin), [RAW], COUNTS)
        found = {tuple(row[key] for key in query.keys): [row[n] for n in COUNTS] for row in db.records(summed.table())}
        groups = group(records(grid, query), query)
        wanted = {key: [sum(row[name] for row in rows) for name in COUNTS] for key, rows in groups.items()}
        assert {key: counts for key, counts in found.items() if any(counts)} == wanted, query.query_string()
        matched += bool(wanted)
    assert matched > 60


def test_percentiles_of_rates_are_within_five_percent(grid):
    chance, source, matched = random.Random(3), LocalSource(grid), 0
    for _ in range(40):
        query = some_transfers(chance).convert_to(Speeds)
        timed = [row for row in records(grid, query) if row["succeeded"] and row["bytes"] and seconds(row)]
        found = {tuple(row[key] for key in query.keys): row for row in source.query(query).records() if row["count"]}
        groups = group(timed, query)
        assert found.keys() == groups.keys(), query.query_string()
        for key, rows in groups.items():
            exact = np.percentile([row["bytes"] / seconds(row) for row in rows], [10, 50, 90])
            assert [found[key][name] for name in ("p10", "median", "p90")] == pytest.approx(exact, rel=0.05)
            assert found[key]["count"] == len(rows)
        matched += bool(groups)
    assert matched > 20


def seconds(record):
    return (record["copy_ms"] or 0) / 1000 or (record["end"] - (record["start"] or record["end"])).total_seconds()


@pytest.mark.parametrize(
    ("filters", "size"),
    [
        ("vo=!cms", 1 + 4),
        ("vo=!cms,!atlas", 4),
        ("vo=*s&vo=!CMS", 1),
        ("vo=*", 7),
        ("site=!b.example", 4),
        ("endpoint=*.EXAMPLE&endpoint=!c*", 3),
        ("activity=data*", 3),
        ("activity=Data [x]?*", 2),
        ("activity=data %", 0),
        ("site=T1_UK_RAL", 4),
    ],
)
def test_filters_exclude_and_match_any_text(load, query_rows, filters, size):
    load(
        [
            message(size=1, activity="Data Challenge"),
            message(size=2, vo="cms", src="b.example", dst="a.example", activity="Data [x]? 100%"),
            message(size=4, vo="lhcb", src="c.example", dst="webdav.echo.stfc.ac.uk"),
        ]
    )
    query = f"from=2026-06-15&to=2026-06-15&{filters}"
    assert query_rows("transfers", query)[0]["bytes"] == size
    for search in ("", "&search=file"):
        assert sum(row["bytes"] for row in query_rows("attempts", query + search)) == size


def test_labels_that_differ_in_letter_case_are_one_row(load, query_rows):
    load([message(activity="Data Challenge"), message(activity="data challenge")])
    rows = query_rows("transfers", "from=2026-06-15&to=2026-06-15&by=activity")
    assert [(row["activity"], row["succeeded"]) for row in rows] == [("Data Challenge", 2)]


def test_a_source_that_has_cached_results_agrees_with_a_new_one(grid, store, monkeypatch):
    shutil.copytree(grid.root, store.root)
    chance, lasting = random.Random(2), LocalSource(store, cache_mb=50)
    standing = [kind().within(EVER) for kind in (Errors, Attempts)] + [Transfers(by=["src", "dst"]).within(EVER)]
    queries = [*standing, *(some_transfers(chance) for _ in range(5)), Speeds(hours=3, dst=["gamma"]).within(EVER)]
    queries += [kind(**some_filter(chance)) for kind in (Errors, ErrorTrends, Attempts, Speeds)]

    def checked():
        results = [answer(lasting, query) for query in queries]
        for query, result in zip(queries, results, strict=True):
            assert result == answer(LocalSource(store), query), f"{query.resource}?{query.query_string()}"
        return results[: len(standing)]

    states = [checked()]
    add(store, fts(chance, TODAY, 40))
    assert has_head(store)
    states.append(checked())
    monkeypatch.setattr(rollups, "MAX_HEAD_RECORDS", 100)
    add(store, fts(chance, MIDDLE, 60) + outage(at("2026-06-10"), grids.B), id="a")
    assert not has_head(store)
    states.append(checked())
    add(store, OTHER_SITES)
    states.append(checked())
    history.withdraw(store, "a" * loads.ID_LENGTH, FEEDS)
    states.append(checked())
    add(store, aggregated(chance))  # which replaces the rows
    states.append(checked())
    assert len({repr(state[0]) for state in states}) >= 4
    assert len({repr(state[-1]) for state in states}) == len(states)


@pytest.mark.parametrize(
    "filters", [{}, {"outcome": ["failed", "aborted"]}, {"site": ["t2_c"], "names": "cms"}, {"search": "TIMED OUT"}]
)
def test_pages_of_attempts_fit_together_in_order(grid, filters):
    source, query = LocalSource(grid, cache_mb=10), Attempts(**filters).within(EVER)
    every = [row for page in every_page(source, query) for row in page.records()]
    wanted = sorted(every, key=lambda row: [(value is None, value) for name, value in row.items() if name != "end"])
    wanted.sort(key=lambda row: row["end"], reverse=True)
    assert every == wanted
    if "search" not in filters:
        [totals] = source.query(query.convert_to(Transfers, instance=["fts1.example", "fts2.example"])).records()
        outcomes = filters.get("outcome", ("succeeded", "failed", "aborted"))
        assert sum(row["technology"] == "fts" for row in every) == sum(totals[name] for name in outcomes)
    for offset in (0, 7, 14, 21, len(every) // 2, len(every) - 8, len(every) - 7):
        page = source.query(query.convert_to(Attempts, offset=offset, limit=7))
        assert (page.records(), bool(page.next)) == (wanted[offset : offset + 7], offset + 7 < len(wanted))


def test_filters_fold_the_letter_case_of_any_alphabet(ingest, query_rows):
    rows = ["UNKNOWN,CERN,1,x", "Unknown,Unknown,2,x", "İTÜ,ΑΘΗΝΑΣ,4,İzmir"]
    ingest("start,end,src,dst,bytes,activity\n" + "".join(f"2026-06-01,2026-06-02,{row}\n" for row in rows))
    filters = {"access=unknown": 3, "activity=İzmir": 4, "src=İTÜ": 4, "site=ΑΘΗΝΑΣ": 4}
    assert {
        name: query_rows("transfers", f"from=2026-06-01&to=2026-06-01&{name}")[0]["bytes"] for name in filters
    } == filters


@pytest.mark.parametrize(
    "damage", [lambda b: b[:4] + bytes(60) + b[64:], lambda b: b.replace(b"a.example", b"a.exam\xff\xfee")]
)
def test_a_damaged_rollup_is_named_with_its_cure(store, load, tmp_path, damage):
    load([message()])
    load([message()])
    copy = shutil.copytree(store.root, tmp_path / "copy")  # This process has the original's columns in memory.
    for path in copy.rglob("head/*/*.parquet"):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(StoreError, match="gridboard rebuild"):
        LocalSource(Store(copy)).query(Transfers(by=["src"]).within(EVER))
