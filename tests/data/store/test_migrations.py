"""The upgrade from format 1, on a store that version 0.1 wrote with a pruned day, secrets and repeated copies."""

import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from data.client import open_store
from data.core import clock
from data.core.errors import StoreError
from data.ingest import history
from data.store import checksums
from data.store.manifest import FORMAT
from tests.data.store.test_store import DYING, listed, on_disk, private_mounts
from tests.support.ingest import withdraw
from tests.support.messages import message
from tests.support.programs import GRIDBOARD, ROOT, gridboard

ARCHIVE = ROOT / "tests" / "stores" / "format-1-pruned.zip"
YEAR = "from=2026-01-01&to=2026-12-31"
SECRETS = ("eyJhbGci", "feedfacesecret", "someone@example.org")


@pytest.fixture
def format_1(store):
    shutil.unpack_archive(ARCHIVE, store.root)


def check_whole(store, query_rows):
    """Checks a migrated store. May was pruned. In each month EOS saw FTS's copy too, and XRootD saw EOS's read."""
    rows = query_rows("transfers", f"{YEAR}&by=technology&bin=1mo")
    assert [(row["time"].month, row["technology"], row["bytes"], row["failed"]) for row in rows] == [
        (5, "eos", 70, 0),
        (5, "fts", 1000, 1),
        (6, "eos", 70, 0),
        (6, "fts", 1005, 1),
    ]
    assert [row["count"] for row in query_rows("errors", YEAR)] == [2]
    snapshot = store.snapshot()
    assert (snapshot.format, snapshot.retired, on_disk(store)) == (FORMAT, {}, listed(store))
    files = [file for table in snapshot.tables for file in snapshot.files(table)]
    assert all(file.checksum == checksums.compute(snapshot.path(file)) for file in files)


def stored_secrets(store):
    text = "".join(str(pq.read_table(path).to_pylist()) for path in store.root.rglob("*.parquet"))
    return {secret for secret in SECRETS if secret in text}


def test_a_command_that_only_reads_upgrades_and_cleans_the_store(format_1, store, query_rows):
    assert stored_secrets(store) == set(SECRETS)
    done = gridboard("query", "extent", "--store", store.root)
    assert (done.returncode, "Upgrading the store" in done.stderr) == (0, True), done.stderr
    check_whole(store, query_rows)
    assert not stored_secrets(store)
    assert [row["bytes"] for row in query_rows("transfers", f"{YEAR}&technology=eos&bin=1mo")] == [1070, 1070]


def test_it_reports_progress_and_still_knows_its_records(format_1, store, load, query_rows):
    shares = []
    open_store(store.root, lambda _, share: shares.append(share))
    assert shares == sorted(shares) and len(set(shares)) > 5
    report = load([message("2026-06-15 12:30", size=5, job_id="late", file_id=3, ipver="ipv6")])
    assert (report.total("loaded"), report.total("repeated")) == (0, 1)
    assert [row["bytes"] for row in query_rows("transfers", f"{YEAR}&technology=fts&by=ip_version")] == [5, 2000]


def test_a_message_that_comes_again_corrects_what_was_misread(format_1, store, load, query_rows):
    open_store(store.root)
    for size in (6, 7, 8):  # Between two readings of this version, a hash would decide.
        entry = history.Entry(f"{size:08}", "test", clock.now())
        load([message("2026-06-15 12:30", size=size, job_id="late", file_id=3)], entry=entry)
        assert query_rows("transfers", f"{YEAR}&technology=fts")[0]["bytes"] == 2000 + size
        withdraw(store, entry.id)
    assert query_rows("transfers", f"{YEAR}&technology=fts")[0]["bytes"] == 2005


def test_aggregated_rows_that_differ_only_in_letter_case_count_once(store, query_rows):
    shutil.unpack_archive(ARCHIVE.with_name("format-1.zip"), store.root)
    [path] = store.root.glob("tables/transfers/imported/**/*.parquet")
    rows = pq.read_table(path)
    respelled = rows.set_column(rows.column_names.index("src"), "src", pc.utf8_swapcase(rows["src"]))
    pq.write_table(pa.concat_tables([rows, respelled]), path)
    open_store(store.root)
    assert query_rows("transfers", f"{YEAR}&technology=unknown")[0]["bytes"] == 500


def test_it_goes_on_after_each_kill(format_1, store, query_rows):
    command = ["query", "extent", "--store", str(store.root)]
    # Before the first manifest, between steps, while old files are deleted, and among the new rollups.
    for moment in ("os replace 1", "os replace 2", "os unlink 9", "os replace 7", "zlib crc32 25"):
        died = subprocess.run([sys.executable, "-c", DYING, moment, *command], cwd=ROOT, capture_output=True)
        assert died.returncode == -9, (moment, died.stderr)
        with pytest.raises(StoreError, match="older format"):
            query_rows("transfers", YEAR)
    open_store(store.root)
    check_whole(store, query_rows)


# A small file system that only this script sees. Each try has 40 kB more room.
FULL_DISK = """
disk=$1 store=$2; shift 2
mount -t tmpfs -o size=4m tmpfs "$disk"
mv "$store" "$disk/store"
head -c 4M /dev/zero >"$disk/filler" 2>/dev/null
for try in 1 2 3 4 5 6 7 8 9; do
    "$@" query extent --store "$disk/store" 2>&1 && break
    truncate -s -40K "$disk/filler"
done
cp -r "$disk/store" "$store"
"""


def test_it_goes_on_once_a_full_disk_has_room(format_1, store, query_rows, tmp_path):
    (tmp_path / "disk").mkdir()
    command = [*private_mounts(), "sh", "-c", FULL_DISK, "sh", tmp_path / "disk", store.root, *GRIDBOARD]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert "No space left" in said and "Traceback" not in said, said
    check_whole(store, query_rows)
