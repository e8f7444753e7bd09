"""One copy counts once, whichever of its witnesses are loaded."""

import itertools
import json
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import pytest

from data.core import clock
from data.feeds import record
from data.feeds.feed import LOAD, MessageFeed
from data.ingest import history
from data.registry import FEEDS
from data.store import db
from data.transfers.write import pruning, records
from tests.support.closes import END, gled, report
from tests.support.ingest import open_load, withdraw
from tests.support.messages import at, message

JUNE = "from=2026-06-01&to=2026-06-30"
SITES = "site,hosts\nA,a.example\nB,b.example\nC,c.example\n"
GB = 10**9

# It stands for any later feed: it only has to fill in the record.
_COLUMNS = record.columns(
    *("'rucio|' || request", "began", "ended", "rucio", "origin", "target"),
    request_id="request",
    bytes="length",
    succeeded="1",
    dst_rse="'TAPE'",
    dataset="'mc:set'",
    dst_url="'davs://' || target || '/' || file",
    activity="'Staging'",
)
RUCIO = MessageFeed(
    "test-rucio",
    records.TARGET,
    dict.fromkeys(("request", "origin", "target", "file"), "VARCHAR")
    | dict.fromkeys(("began", "ended", "length"), "BIGINT"),
    f"SELECT n, CASE WHEN request IS NOT NULL THEN '{LOAD}' END AS verdict, {_COLUMNS} FROM messages",
    signs=('"request"',),
)


@dataclass(frozen=True)
class Copy:
    """A true copy. Each method gives one witness's line, with the keywords as changes to its fields."""

    name: str = "file.root"
    size: int = GB
    end: int = END
    seconds: int = 60
    src: str = "a.example"
    dst: str = "b.example"
    request: str = "r1"

    def fts(self, **fields):
        start, end = (datetime.fromtimestamp(time, UTC) for time in (self.end - self.seconds - 5, self.end + 20))
        own = {
            "src_url": f"davs://door.{self.src}:443/eos/cms/{self.name}",
            "dst_url": f"davs://door.{self.dst}:2880/pnfs/cms/{self.name}",
            "file_metadata": {"request_id": self.request},
            "vo": "cms",
        }
        return json.dumps(message(end, start, self.size, **own | fields))

    def rucio(self):
        own = {"request": self.request, "origin": f"door.{self.src}", "target": f"door.{self.dst}", "file": self.name}
        times = {"began": (self.end - self.seconds - 5) * 1000, "ended": (self.end + 25) * 1000}
        return json.dumps(own | times | {"length": self.size})

    def eos_read(self, **fields):
        own = {"host": f"disk1.{self.src}", "sec_host": f"pool7.{self.dst}", "rb": self.size}
        return self._report(own | fields)

    def eos_pull(self, **fields):
        own = {"host": f"pool7.{self.dst}", "tpc_src": f"door.{self.src}", "rb": 0, "wb": self.size}
        return self._report(own | fields)

    def xrootd_read(self, **fields):
        own = {"server_host": "disk1", "server_domain": self.src, "client_host": "pool7", "client_domain": self.dst}
        return self._close(own | {"read_bytes": self.size} | fields)

    def xrootd_write(self, **fields):
        own = {"server_host": "pool7", "server_domain": self.dst, "client_host": "door", "client_domain": self.src}
        return self._close(own | {"read_bytes": 0, "write_bytes": self.size} | fields)

    def _report(self, fields):
        times = {"ots": self.end - self.seconds, "cts": self.end}
        return report(**{"path": f"/eos/cms/store/{self.name}", "csize": self.size} | times | fields).strip()

    def _close(self, fields):
        times = {"start_time": self.end - self.seconds, "end_time": self.end + 1}
        return json.dumps(gled(**{"file_lfn": f"/store/{self.name}", "file_size": self.size} | times | fields))


WITNESSES = {
    "fts": [Copy.fts],
    "rucio": [Copy.rucio],
    "eos": [Copy.eos_read, Copy.eos_pull],
    "xrootd": [Copy.xrootd_read, Copy.xrootd_write],
}


def entry(id):
    return history.Entry(f"{id:>08}", "test", clock.now())


@pytest.fixture
def add(store):
    def add(*lines, id=None):
        with open_load(store, feeds=[*FEEDS, RUCIO], entry=id and entry(id)) as load:
            load.messages("test", ["".join(f"{line}\n" for line in lines).encode()])
        assert load.report.total("loaded") + load.report.total("repeated") == len(lines)

    return add


@pytest.fixture
def total(query_rows):
    return lambda filters="": query_rows("transfers", f"{JUNE}&{filters}")[0]["bytes"]


@pytest.mark.parametrize("seed", range(3))
def test_the_totals_equal_the_truth_for_any_witnesses_order_and_batches(store, add, ingest, query_rows, total, seed):
    chance = random.Random(seed)
    midnight = int(at("2026-06-16").timestamp())
    # Copies share names, sizes, links and times, but no two share all of them.
    kinds = itertools.product(("f1", "f10"), (7, GB), itertools.permutations("abc", 2), (-9000, 0, 9000))
    copies = [
        Copy(
            name,
            size,
            midnight + offset + chance.randint(-15, 5),
            chance.choice((0, 60, 3000)),
            f"{src}.example",
            f"{dst}.example",
            f"r{number}",
        )
        for number, (name, size, (src, dst), offset) in enumerate(chance.sample(list(kinds), 50))
    ]
    ways = [(technology, way) for technology, own in WITNESSES.items() for way in own]
    seen = [(copy, name, way(copy)) for copy in copies for name, way in chance.sample(ways, chance.randint(1, 6))]
    arrivals = seen + chance.choices(seen, k=20)
    chance.shuffle(arrivals)
    cuts = [0, *sorted(chance.sample(range(1, len(arrivals)), seed + 1)), len(arrivals)]
    batches = {str(number): arrivals[a:b] for number, (a, b) in enumerate(itertools.pairwise(cuts))}
    for id, batch in batches.items():
        add(*(line for *_, line in batch), id=id)
        if id == str(seed // 2):
            ingest(SITES)

    def check():
        held = {witness for batch in batches.values() for witness in batch}
        links = {(copy.src[0].upper(), copy.dst[0].upper()) for copy, *_ in held}
        truth = {
            link: sum(
                copy.size
                for copy in {copy for copy, *_ in held}
                if (copy.src[0], copy.dst[0]) == tuple(map(str.lower, link))
            )
            for link in links
        }
        assert {
            (row["src"], row["dst"]): row["bytes"] for row in query_rows("transfers", f"{JUNE}&by=src,dst")
        } == truth
        for technology in WITNESSES:
            assert total(f"technology={technology}") == sum(copy.size for copy, name, _ in held if name == technology)
        for pair in itertools.combinations(WITNESSES, 2):
            assert total(f"technology={','.join(pair)}") == sum(
                c.size for c in {c for c, name, _ in held if name in pair}
            )
        attempts = query_rows("attempts", JUNE)
        assert len(attempts) == len({copy for copy, *_ in held})
        return attempts

    check()
    id = chance.choice(list(batches))
    withdraw(store, entry(id).id)
    del batches[id]
    attempts = check()
    with store.transaction() as transaction:
        records.rebuild(transaction)
    assert sorted(map(str, check())) == sorted(map(str, attempts))


ONE = Copy()
# Two lines, and how many times the file's size they add up to.
PAIRS = {
    "the passive end of a pull": (Copy.fts, lambda copy: copy.eos_read(), 1),
    "an ending that the storage adds": (Copy.fts, lambda copy: replace(copy, name=f"{copy.name}.part").eos_pull(), 1),
    "a client with a bare address": (Copy.fts, lambda copy: copy.eos_read(sec_host="192.0.2.7"), 1),
    "a long checksum": (lambda copy: replace(copy, end=END + 1800, seconds=1900).fts(), Copy.eos_pull, 1),
    "an escaped name": (
        lambda copy: replace(copy, name=f"{copy.name}%20x").fts(),
        lambda copy: replace(copy, name=f"{copy.name} x").eos_read(),
        1,
    ),
    "a stream without vector reads": (Copy.eos_read, lambda copy: copy.xrootd_read(read_bytes=5), 1),
    "a copy within a site": (
        lambda copy: replace(copy, dst="a.example").eos_read(),
        lambda copy: replace(copy, dst="a.example").eos_pull(),
        1,
    ),
    "a failed attempt that read it all": (lambda copy: copy.fts(error="checksums differ"), Copy.eos_read, 0),
    "another file": (Copy.fts, lambda copy: replace(copy, name=f"{copy.name}0").eos_pull(), 2),
    "another destination": (Copy.fts, lambda copy: replace(copy, dst="c.example").eos_read(), 2),
    "another source": (Copy.fts, lambda copy: replace(copy, src="c.example").eos_pull(), 2),
    "the other way": (Copy.fts, lambda copy: replace(copy, src="b.example", dst="a.example").eos_read(), 2),
    "another time": (Copy.fts, lambda copy: replace(copy, end=END + 600).eos_read(), 2),
    "a part of the file": (Copy.fts, lambda copy: copy.eos_read(rb=GB // 2), 1.5),
    "another machine's read": (Copy.eos_read, lambda copy: copy.xrootd_read(client_host="wn3"), 2),
    "a job's read and write": (
        lambda copy: replace(copy, dst="a.example").xrootd_read(),
        lambda copy: replace(copy, dst="a.example").xrootd_write(),
        2,
    ),
    "another request": (Copy.fts, lambda copy: replace(copy, request="other").rucio(), 2),
    "a request that is done a day later": (Copy.fts, lambda copy: replace(copy, end=END + 86_400).rucio(), 1),
}


@pytest.mark.parametrize("order", [1, -1])
def test_only_twins_are_left_out(add, ingest, query_rows, order):
    ingest(SITES)
    copies = {case: Copy(f"file{number}x", request=f"r{number}") for number, case in enumerate(PAIRS)}
    for side in (0, 1)[::order]:
        add(*(PAIRS[case][side](copy) for case, copy in copies.items()))
    rows = query_rows("attempts", JUNE)
    found = {
        case: sum(row["bytes"] for row in rows if copy.name in f"{row['src_url']} {row['dst_url']}") / GB
        for case, copy in copies.items()
    }
    assert found == {case: times for case, (*_, times) in PAIRS.items()}


def test_a_copy_explains_one_read_only(add, total):
    add(ONE.fts(), *(ONE.eos_read() for _ in range(3)), *(ONE.xrootd_read() for _ in range(5)))
    assert total() == 5 * GB


def test_a_failure_that_both_report_counts_once(add, query_rows):
    add(ONE.fts(error="timeout"), ONE.eos_pull(wb=5, delete_on_close=1), replace(ONE, name="own").eos_pull(iow_err=1))
    assert query_rows("transfers", JUNE)[0]["failed"] == sum(row["count"] for row in query_rows("errors", JUNE)) == 2


def test_the_winner_borrows_labels_for_as_long_as_their_lender_stays(store, add, query_rows):
    attempts = [replace(ONE, end=END - 7200).fts(error="timeout", vo=""), ONE.fts(vo="")]

    def labels():
        rows = query_rows("transfers", f"{JUNE}&by=technology,vo,activity,dst_rse")
        return [(row["technology"], row["vo"], row["activity"], row["dst_rse"], row["bytes"]) for row in rows]

    add(*attempts, id="1")
    add(ONE.rucio(), ONE.eos_pull(), id="2")
    add(*attempts, id="3")
    assert labels() == [("fts", "cms", "Staging", "TAPE", GB), ("fts", "unknown", "Staging", "TAPE", 0)]
    assert {row["dataset"] for row in query_rows("attempts", JUNE)} == {"mc:set"}
    assert withdraw(store, entry("1").id).shared == 2
    withdraw(store, entry("2").id)
    assert labels() == [("fts", "unknown", "unknown", "unknown", GB)]


def test_a_topology_makes_and_unmakes_twins(store, add, ingest, total):
    add(ONE.fts(), ONE.eos_read(sec_host="pool7.other.example"))
    assert total() == 2 * GB
    ingest("site,hosts\nB,b.example other.example\n", entry=entry("1"))
    assert total() == GB
    withdraw(store, entry("1").id)
    assert total() == 2 * GB


def test_a_twin_stays_left_out_when_its_winner_is_pruned(store, add, total):
    midnight = int(at("2026-06-16").timestamp())
    late = replace(ONE, end=midnight - 30).fts(), replace(ONE, end=midnight + 30, seconds=10).eos_read()
    add(*late, id="1")
    add(replace(ONE, name="own", size=1, end=midnight + 60, seconds=10).eos_read(), id="2")
    assert pruning.prune(store, clock.now() - at("2026-06-16") - timedelta(hours=1)).records == 1
    add(*late)
    with store.transaction() as transaction:
        records.rebuild(transaction)
    assert total() == GB + 1
    withdraw(store, entry("2").id)
    assert total() == GB


def test_a_store_with_one_feed_never_looks_for_twins(add, monkeypatch):
    statements, table = [], db.table
    monkeypatch.setattr(
        db, "table", lambda sql, **values: statements.append(str(getattr(sql, "text", sql))) or table(sql, **values)
    )
    add(ONE.fts(), ONE.fts())
    assert not any("is_marked" in sql for sql in statements)
    add(ONE.eos_read())
    assert any("is_marked" in sql for sql in statements)
