import os
import re
import shutil
from pathlib import Path
from random import Random

import pytest
import trustme

from data.admin.damage import find_damaged
from data.admin.resources import is_rollup
from data.core.errors import GridboardError
from data.incidents import ledger
from tests.support.admin import ago, flip_bit, report_jobs
from tests.support.messages import message
from tests.support.programs import ROOT, free_port


def test_doctor_finds_nothing_wrong_with_a_sound_store(load, run):
    load([message(ago(minutes=1))])
    code, output = run("doctor", "--deep")
    assert code == 0 and {line.split()[0] for line in output.splitlines()} == {"ok"}


def test_doctor_names_each_cure(load, run, store, tmp_path, monkeypatch):
    load([message(), message(state="?")])
    report_jobs(store)
    expired = trustme.CA().issue_cert("old.example", not_after=ago(days=30))
    expired.private_key_and_cert_chain_pem.write_to_path(tmp_path / "old.pem")
    (tmp_path / "old.pem").chmod(0o644)
    Path("gridboard.toml").write_text(f"""
        [[collect.brokers]]
        url = "stomp+ssl://127.0.0.1:{free_port()}"
        queue = "/topic/t"
        certificate = "old.pem"
        [[collect.folders]]
        path = "absent"
        """)
    monkeypatch.setenv("GRIDBOARD_COLLECT__MIN_FREE_GB", "1e9")
    os.utime(store.root / "manifest.json", (ago(hours=-3).timestamp(),) * 2)
    code, output = run("doctor")
    assert code == 1
    for finding, cure in [
        ("problem  clock: The store was written 3 h in the future", "timedatectl"),
        ("problem  collector: eos", "tries again"),
        ("warning  set aside: 1 record", "gridboard aside"),
        ("warning  data: Stale", "check the collector"),
        ("problem  disk", "gridboard prune"),
        ("Every user can read", "chmod o-r"),
        ("old.pem expired on", "Renew"),
        ("without a durable subscription", "subscription"),
        ("Connection refused", "firewall"),
        ("absent is not a folder", "Create it"),
    ]:
        assert re.search(f"{finding}.*\n +Cure: .*{cure}", output), finding


@pytest.mark.parametrize(
    ("harm", "text"), [(os.unlink, "is missing"), (lambda path: os.truncate(path, 90), "truncated")]
)
def test_the_cures_for_damaged_files_work(load, run, store, query_rows, harm, text):
    messages = [message(), message("2026-06-14 10:00")]
    load(messages)
    whole = query_rows("transfers", "from=2026-06-01&to=2026-06-30")
    harm(store.snapshot().paths(next(filter(is_rollup, store.snapshot().tables)))[0])
    code, output = run("doctor")
    assert code == 1 and text in output and "`gridboard rebuild` remakes" in output
    run("rebuild")
    harm(store.snapshot().paths("transfers/raw")[0])
    code, output = run("doctor")
    assert code == 1 and text in output and "`gridboard doctor --deep --forget`" in output
    assert "Gave up 1 rows of transfers/raw, 14 Jun 2026" in run("doctor", "--forget")[1]
    assert load(messages).total("loaded") == 1
    run("rebuild")
    assert run("doctor")[0] == 0 and query_rows("transfers", "from=2026-06-01&to=2026-06-30") == whole


def test_deep_names_a_file_with_any_one_bit_flipped(load, run, store):
    load([message(), message(state="Error", error="No"), message(state="?")])
    snapshot, random = store.snapshot(), Random(1)
    for table in snapshot.tables:
        file = next(snapshot.files(table))
        for _ in range(5):
            at = random.randrange(Path(snapshot.path(file)).stat().st_size)
            flip_bit(snapshot.path(file), at)
            assert [(one.file, one.defect.is_lost) for one in find_damaged(store, deep=True)] == [(file, True)]
            flip_bit(snapshot.path(file), at)
    [raw] = snapshot.files("transfers/raw")
    flip_bit(snapshot.path(raw))
    assert run("doctor")[0] == 0
    code, output = run("doctor", "--deep")
    assert code == 1 and f"{raw.path} does not match its checksum" in output
    with pytest.raises(GridboardError, match=raw.path):
        run("rebuild")
    assert "Gave up 2 rows of transfers/raw" in run("doctor", "--deep", "--forget")[1]


def test_a_lost_file_that_stops_an_upgrade_can_be_given_up(run, store):
    shutil.unpack_archive(ROOT / "tests/stores/format-1-pruned.zip", store.root)
    [file, *_] = store.snapshot().files("transfers/raw")
    os.truncate(store.snapshot().path(file), 90)
    code, output = run("doctor")
    assert code == 1 and f"{file.path} is truncated" in output and store.snapshot().needs_migration
    code, output = run("doctor", "--forget")
    assert code == 0 and "Gave up" in output and not store.snapshot().needs_migration


def test_a_damaged_manifest_is_one_finding(load, run, store):
    load([message()])
    (store.root / "manifest.json").write_text("{")
    code, output = run("doctor")
    assert (code, output.count("is damaged")) == (1, 1) and "disk:" in output


def test_the_cure_for_a_damaged_ledger_works(load, run, store, query_rows):
    calm = [message(f"2026-06-15 {hour:02}:{minute:02}") for hour in range(6, 12) for minute in range(60)]
    load(calm + [message(f"2026-06-15 12:{minute:02}", state="Error", error="HTTP 507") for minute in range(60)])
    before = query_rows("incidents", "from=2026-06-15&to=2026-06-15")
    flip_bit(store.snapshot().paths(ledger.TABLE)[0])
    assert "finds the incidents again" in run("doctor", "--deep")[1]
    run("doctor", "--deep", "--forget")
    run("rebuild")
    assert query_rows("incidents", "from=2026-06-15&to=2026-06-15") == before != []
