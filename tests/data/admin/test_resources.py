from dataclasses import replace
from datetime import timedelta

import pyarrow as pa

from data.admin.resources import StoreSize
from data.query.query import recent
from tests.support.messages import message


def test_the_sizes_of_two_stores_add_up(load, source):
    load([message()])
    one = source.read(StoreSize(), recent(timedelta(days=1)))
    both = StoreSize().merge(replace(one, rows=pa.concat_tables([one.rows] * 2)))
    assert both.records() == [
        row | {name: 2 * row[name] for name in ("files", "rows", "bytes")} for row in one.records()
    ]


def test_unknown_hosts_are_those_of_no_site(load, ingest, query_rows):
    load([message(src="storm.cr.cnaf.infn.it"), message(size=5), message(dst="c.example", error="No")])
    assert [tuple(row.values()) for row in query_rows("unknown_hosts")] == [
        ("a.example", 2, 5),
        ("b.example", 2, 1005),
        ("c.example", 1, 0),
    ]
    ingest("site,hosts\nALPHA,a.example c.example\n")
    assert [row["host"] for row in query_rows("unknown_hosts")] == ["b.example"]
