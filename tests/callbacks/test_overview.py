"""The matrix, the timelines and the attempts by every dimension and measure, in a store and in a federation."""

import json
import random
from datetime import timedelta

import numpy as np
import pytest

from app import create_app
from components import listings, matrix
from components.controls import transfer_filter_bar
from data.transfers.read import top_n
from data.transfers.read.filter import DIMENSIONS, FILTERS
from data.transfers.read.speeds import Speeds
from data.transfers.read.transfers import Transfers
from tests.support.members import (
    federation,
    members,  # noqa: F401
)
from tests.support.messages import at, message
from tests.support.panels import render_panels

DAY = "from=2026-06-15&to=2026-06-15"
END = at("2026-06-15 12:05")


def timed(rate, **fields):
    return message(END, END - timedelta(seconds=10), size=10 * rate, **fields)


def rendered(client, path, search):
    return {
        name: value
        for reply in render_panels(client, path, f"{DAY}&{search}")
        for name, value in reply["response"].items()
    }


def test_every_filter_has_a_control():
    assert [name for name in FILTERS if f"'filter-{name}'" not in repr(transfer_filter_bar())] == []


def test_every_dimension_groups_the_matrix_and_the_timeline(load, client):
    load([timed(2**20)])
    offered = {dimension for level in matrix.COLUMNS for dimension in (f"src_{level}", f"dst_{level}", level)}
    assert DIMENSIONS.keys() - offered == {"src", "dst"}  # which are the level `site`
    for level, stack in zip([*matrix.COLUMNS] * 2, DIMENSIONS, strict=False):
        shown = rendered(client, "/", f"columns={level}&rows={level}&stack={stack}&metric=median&measure=p90")
        assert shown["matrix"]["figure"]["data"][0]["text"] == [["1M", "1M"], ["1M", "1M"]], level
        [line] = shown["throughput"]["figure"]["data"]
        assert [value for value in line["y"] if value] == [pytest.approx(1, rel=0.05)], stack


def test_the_percentiles_of_other_and_of_the_totals_are_those_of_their_files(load, source):
    chance = random.Random(1)
    files = [(f"s{n % 15:02}.example", f"d{n % 2}.example", int(chance.lognormvariate(16, 1))) for n in range(600)]
    load([timed(rate, src=src, dst=dst) for src, dst, rate in files])
    query = Transfers.parse([("from", "2026-06-15"), ("to", "2026-06-15"), ("by", "src,dst")])
    histogram = source.read(query.convert_to(Speeds), query.given_window())
    shown = top_n.add_rates(top_n.matrix(source.query(query), "src", "dst", size=11), histogram)
    assert (shown.columns.others, len(shown.cells)) == (4, 13 * 3)

    def is_in(axis, place, name):
        return place == axis.total or place == (axis.names.index(name) if name in axis.names else len(axis.names))

    for cell in shown.cells:
        own = [r for src, dst, r in files if is_in(shown.columns, cell["x"], src) and is_in(shown.rows, cell["y"], dst)]
        assert cell["count"] == len(own)
        assert [cell["p10"], cell["median"], cell["p90"]] == pytest.approx(np.percentile(own, [10, 50, 90]), rel=0.05)


def test_without_timed_files_the_page_says_why_it_has_no_rates(ingest, client):
    ingest("start,end,src,dst,bytes,succeeded\n2026-06-15,2026-06-16,A,B,5,9\n")
    shown = rendered(client, "/", "metric=p10&measure=median")
    assert all("there are no rates" in json.dumps(shown[name]) for name in ("matrix-legend", "timeline-title"))


def test_a_federation_shows_what_one_store_would(load, client, members):  # noqa: F811
    records = [timed(10**5 * (n + 1), ipver=f"ipv{4 + n % 3 // 2 * 2}", vo=("cms", "atlas")[n % 2]) for n in range(40)]
    load(records)
    members[0].load(records[:25])
    members[1].load(records[25:])
    federated = create_app(federation(one=members[0], other=members[1])).server.test_client()
    search = "vo=!cms&endpoint=a.*&columns=ip_version&rows=protocol&metric=p90&stack=ip_version&measure=median"
    one, many = (rendered(each, "/", search) for each in (client, federated))
    assert one["matrix"]["figure"]["layout"]["xaxis"]["ticktext"] == ["IPv4", "IPv6", "<b>All</b>"]
    assert all(one[name] == many[name] for name in ("matrix", "throughput", "tiles"))


def test_attempts_show_the_wider_record(load, client):
    rucio = {"scope": "mc", "name": "f.root", "dataset": "mc:set", "request_id": "r1", "dst_rse": "B_DISK"}
    load([timed(10**6, ipver="ipv6", auth_method="oauth2", file_metadata=rucio)])
    rows = (
        rendered(client, "/attempts", f"table={name}")["attempts-table"]["rowData"] for name in listings.ATTEMPT_TABLES
    )
    texts = {name: text for [row] in rows for name, text in row["texts"].items()}
    expected = {"rate": "1 MB/s", "size": "10 MB", "protocol": "davs", "ip_version": "6", "auth": "token"}
    expected |= {"dst_rse": "B_DISK", "name": "mc:f.root", "dataset": "mc:set", "request_id": "r1"}
    assert {name: texts[name] for name in expected} == expected
