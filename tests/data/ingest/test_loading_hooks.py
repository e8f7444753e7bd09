import json

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from data.ingest import framing
from data.store import db
from tests.support.loading import loading
from tests.support.messages import message


def only_cms(rows):
    return rows.filter(pc.equal(rows["vo"], "cms"))


def test_rows_that_are_not_kept_count_as_skipped(load, ingest, query_rows):
    table = "start,end,src,dst,bytes,vo\n2026-06-01,2026-06-02,A,B,5,cms\n2026-06-01,2026-06-02,A,B,7,lhcb\n"
    for report in load([message(), message(vo="cms")], keep=only_cms), ingest(table, keep=only_cms):
        assert (report.total("loaded"), report.total("skipped")) == (1, 1)
    assert [(row["vo"], row["bytes"]) for row in query_rows("transfers", "by=vo")] == [("cms", 1005)]


def test_a_cut_record_cannot_swallow_its_neighbour(store):
    with loading(store) as load:
        load.records("queue", pa.table([[1, 2], ['{"a": {', json.dumps(message())]], schema=framing.SCHEMA))
    assert (load.report.total("loaded"), load.report.total("set_aside")) == (1, 1)


@pytest.mark.parametrize("seconds", [0, 0.001, 0.05])
def test_a_time_limit_stops_a_statement(seconds):
    with pytest.raises(duckdb.InterruptException), db.time_limit(seconds):
        db.table("SELECT sum(hash(range)) FROM range(10_000_000_000_000)")
    assert db.rows("SELECT 1") == [(1,)]


def test_renewing_the_database_forgets_footers_and_disturbs_no_statement(tmp_path, monkeypatch):
    def cached():
        return db.rows("SELECT memory_usage_bytes FROM duckdb_memory() WHERE tag = 'OBJECT_CACHE'")[0][0]

    db.write("FROM range(300_000)", tmp_path / "file")
    pieces = db.stream(f"FROM {db.parquet('path')}", path=tmp_path / "file")
    first = next(pieces)
    assert cached() > 0
    monkeypatch.setattr(db, "_RENEW_SECONDS", 0)
    assert cached() == 0
    assert sum(map(len, [first, *pieces])) == 300_000
