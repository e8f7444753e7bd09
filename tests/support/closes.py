"""Synthetic XRootD closes, EOS reports and ALICE rates for tests, each shaped as its producer writes it."""

import itertools
import json

import pyarrow as pa
import pyarrow.parquet as pq

from data.core import clock
from data.feeds.feed import MessageFeed
from data.ingest.framing import Framer
from data.ingest.messages import parse
from data.registry import FEEDS

END = 1781525100  # 2026-06-15 12:05:00 UTC
DAY = "from=2026-06-15&to=2026-06-15"
DN = "/DC=org/DC=example/OU=Users/CN=secretname/CN=Secret Person"
SKIPPED = None
_numbers = itertools.count(1)


def _without_none(record):
    return {name: value for name, value in record.items() if value is not None}


def wlcg(**fields):
    """Returns a close as the Python collector writes it. Each call is another close, and None leaves a field out."""
    record = {
        "unique_id": f"close-{next(_numbers)}",
        "start_time": (END - 60) * 1000,
        "end_time": END * 1000,
        "server_host": "xrootd1.a.example",
        "server_domain": "a.example",
        "client_host": "wn7.b.example",
        "client_domain": "b.example",
        "file_lfn": "/store/data/file.root",
        "file_size": 999_999,
        "read_bytes": 1000,
        "write_bytes": 0,
        "vo": "cms",
        "user_dn": DN,
        "fallback": True,
        "ipv6": False,
        "metadata": {"producer": "cms", "type": "aaa-ng", "timestamp": 1_700_000_000_000},
    }
    return _without_none(record | fields)


def gled(**fields):
    """Returns a close as GLED sends it to the broker: quoted numbers, seconds, and names split in two."""
    record = wlcg(start_time=END - 60, end_time=END, server_host="xrootd1", client_host="wn7", vo=None, metadata=None)
    return {name: str(value) for name, value in (record | {"user_vo": "cms"} | fields).items()}


def osg(**fields):
    record = {
        "timestamp": END * 1000,
        "start_time": (END - 60) * 1000,
        "end_time": END * 1000,
        "server_hostname": "xrootd1.a.example",
        "server_ip": "192.0.2.1",
        "host": "wn7.b.example",
        "user_domain": "b.example",
        "filename": "/atlas/rucio/file.root",
        "filesize": 999_999,
        "read": 700,
        "readv": 300,
        "write": 0,
        "user_dn": DN,
    }
    return _without_none(record | fields)


def report_fields(**fields):
    """Returns an EOS report's keys in their order. Write `sec_app` for `sec.app`."""
    record = {
        "log": f"log-{next(_numbers)}",
        "path": "/eos/cms/store/data/file.root",
        "td": "secretname.81:510@wn7",
        "host": "disk1.a.example",
        "lid": 1048850,
        "fid": 5,
        "fsid": 20,
        "ots": END - 60,
        "otms": 250,
        "cts": END,
        "ctms": 750,
        "rb": 1000,
        "rb_min": 1,
        "rvb_sum": 0,
        "rsb_sum": 0,
        "wb": 0,
        "sfwdb": 10**9,
        "csize": 999_999,
        "sec.name": "secretname",
        "sec.host": "wn7.b.example",
        "sec.vorg": "",
        "sec.info": DN,
        "sec.app": "",
    }
    dotted = {key.replace("_", ".", key.startswith(("sec_", "tpc_"))): value for key, value in fields.items()}
    return _without_none(record | dotted)


def line(fields):
    return "&".join(f"{key}={value}" for key, value in fields.items())


def report(**fields):
    return line(report_fields(**fields)) + "\n"


def rates(rates, **fields):
    record = {"farm": "Here", "cluster": "XrdServers_Aggregate", "node": "site", "time": END * 1000, "rates": rates}
    return _without_none(record | fields)


def stored_text(store):
    """Returns everything that a store's tables hold."""
    return "".join(str(pq.read_table(path).to_pylist()) for path in store.root.rglob("*.parquet"))


def parsed(*records, vo="", instance=""):
    """Returns for each record the rows that it gives, or the reason why it is rejected. It needs no store."""
    texts = [record.strip() if isinstance(record, str) else json.dumps(record) for record in records]
    places = range(len(texts))
    table = pa.table({"line": places, "text": texts, "file": [""] * len(texts), "source": places})
    feeds = [feed for feed in FEEDS if isinstance(feed, MessageFeed)]
    results = [[] for _ in texts]
    for result in parse(table, feeds, {"vo": vo, "instance": instance, "now": clock.now()}, Framer()):
        for row in result.rows.to_pylist() if result.rows else []:
            results[row["source"]].append(row)
        for record in result.rejected:
            results[record["source"]] = record["reason"]
    return results


def check(cases, **values):
    """Cases are a record and what it must give: some columns of its one row, part of a reason, or SKIPPED."""
    for (record, wanted), found in zip(cases, parsed(*(record for record, _ in cases), **values), strict=True):
        if isinstance(wanted, dict):
            assert not isinstance(found, str), (record, found)
            assert [{name: row[name] for name in wanted} for row in found] == [wanted], record
        else:
            assert found == [] if wanted is SKIPPED else wanted in found, (record, found)
