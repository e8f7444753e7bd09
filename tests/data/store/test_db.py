"""The process's DuckDB."""

import duckdb
import pytest

from data.store import db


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
    monkeypatch.setattr(db, "RENEW_SECONDS", 0)
    assert cached() == 0
    assert sum(map(len, [first, *pieces])) == 300_000
