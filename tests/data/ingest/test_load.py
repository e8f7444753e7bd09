"""What a load does with rows that are filtered out, too large, or private."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from data.core import clock
from data.core.errors import InputError
from data.ingest import framing, history, rejects
from tests.support.ingest import open_load
from tests.support.messages import message


def only_cms(rows):
    return rows.filter(pc.equal(rows["vo"], "cms"))


def test_rows_that_are_not_kept_count_as_skipped(load, ingest, query_rows):
    table = "start,end,src,dst,bytes,vo\n2026-06-01,2026-06-02,A,B,5,cms\n2026-06-01,2026-06-02,A,B,7,lhcb\n"
    for report in load([message(), message(vo="cms")], keep=only_cms), ingest(table, keep=only_cms):
        assert (report.total("loaded"), report.total("skipped")) == (1, 1)
    assert [(row["vo"], row["bytes"]) for row in query_rows("transfers", "by=vo")] == [("cms", 1005)]


def test_a_cut_record_cannot_swallow_its_neighbour(store):
    with open_load(store) as load:
        load.records("queue", pa.table([[1, 2], ['{"a": {', json.dumps(message())]], schema=framing.SCHEMA))
    assert (load.report.total("loaded"), load.report.total("set_aside")) == (1, 1)


def test_aggregated_rows_take_every_dimension(ingest, query_rows):
    labels = {"protocol": "XRoot", "ip_version": "IPv6", "auth": "OAuth2", "src_rse": "A_DISK", "dst_media": "Tape"}
    ingest(f"start,end,src,dst,bytes,{','.join(labels)}\n2026-06-01,2026-06-02,A,B,5,{','.join(labels.values())}\n")
    found = {name: query_rows("transfers", f"from=2026-06-01&to=2026-06-01&by={name}")[0][name] for name in labels}
    assert found == {"protocol": "root", "ip_version": "6", "auth": "token", "src_rse": "A_DISK", "dst_media": "tape"}


@pytest.mark.parametrize("cells", [f"{2**63 - 1},1", f"1,{2**63 - 1}"])
def test_a_figure_that_would_overflow_rejects_its_row(ingest, cells):
    report = ingest(
        f"start,end,src,dst,bytes,failed\n2026-06-01,2026-06-02,A,B,{cells}\n2026-06-02,2026-06-03,A,B,1,1\n"
    )
    assert report.total("loaded") == 1 and "over the limit" in report.examples[0]["reason"]


def test_figures_that_overflow_together_are_refused(ingest, store):
    rows = "".join(f"2026-06-01,2026-06-02,A,B{number},{10**18}\n" for number in range(10))
    with pytest.raises(InputError, match="more than a store can hold"):
        ingest(f"start,end,src,dst,bytes\n{rows}")
    assert not store.snapshot().tables


SECRETS = {
    "/DC=ch/DC=example/CN=Some One": "Some One",
    "someone@mail.example": "someone@",
    "https://a.example/f?X-Signature=0a1B2c3D4e5F": "0a1B2c3D4e5F",
    "Bearer eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2ln": "eyJhbGci",
}


def leaks(store):
    """Lists the secrets that any file of the store holds."""
    files = [path for path in store.root.rglob("*") if path.is_file()]
    texts = [str(pq.read_table(path).to_pylist() if path.suffix == ".parquet" else path.read_bytes()) for path in files]
    return [sign for sign in SECRETS.values() if any(sign in text for text in texts)]


def test_rejects_and_the_history_keep_no_secret(ingest, store):
    lines = []
    for secret in SECRETS:
        lines += [
            json.dumps(message(tr_timestamp_complete=1, error=secret)),
            json.dumps({"note": secret}),
            f'{{"cut": "{secret}',
        ]
    table = "start,end,src,dst,bytes\n" + "".join(f"{secret},2026-06-02,A,B,1\n" for secret in SECRETS)
    entry = history.entry_for("from someone@mail.example.csv", [], None)
    for content, count in ("\n".join(lines), 12), (table, 4), (f"site,{','.join(SECRETS)}\n", 1):
        assert ingest(content, "from someone@mail.example.csv", entry=entry).total("set_aside") == count
    assert leaks(store) == []


def test_the_migration_scrubs_old_rejects_and_loads(store, query_rows):
    now = clock.now().replace(tzinfo=None)
    old = [{"time": now, "file": "f", "line": 1, "reason": text, "text": text, "digest": 1} for text in SECRETS]
    with store.transaction() as transaction:
        transaction.replace(rejects.TABLE, f"{now:%Y-%m-%d}", "FROM old", rejects.SPAN, old=pa.Table.from_pylist(old))
        transaction.replace(
            history.TABLE, "all", "SELECT 'a' AS id, 'someone@mail.example' AS input, now()::TIMESTAMP AS time"
        )
    assert len(leaks(store)) == len(SECRETS)
    with store.transaction() as transaction:
        rejects.migrate_rejects(transaction)
        history.migrate_history(transaction)
    store.sweep(grace_seconds=0)
    assert leaks(store) == []
    assert (len(query_rows("set_aside")), len(history.entries(store.snapshot()))) == (len(SECRETS), 1)


def test_progress_covers_the_whole_of_a_table(store, tmp_path):
    path, read = tmp_path / "sites.csv", []
    path.write_text("site,hosts\n" + "".join(f"S{n},{n}.{'x' * 50}.example\n" for n in range(100_000)))
    with open_load(store, progress=lambda doing, size: read.append(size)) as load:
        load.file(path)
    assert sum(read) == path.stat().st_size
