import os
import re
import shutil
import subprocess
import tomllib
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
import trustme
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel
from typer.testing import CliRunner

from app import create_app
from cli.main import app
from data.admin import backup
from data.admin.resources import StoreSize
from data.client import open_source
from data.collector import inserter, status
from data.collector.jobs import Job
from data.collector.spool import Spool
from data.core import clock
from data.core.errors import GridboardError
from data.core.settings import Settings
from data.core.settings import collect as settings
from data.core.settings.collect import CollectSettings, Rules
from data.incidents.notes import Note, NoteStore
from data.query.query import recent
from data.query.source import LocalSource
from data.registry import FEEDS, RESOURCES
from data.store import Store, transaction
from data.transfers.write.pruning import prune
from tests.support.messages import at, json_lines, message
from tests.support.programs import ROOT, free_port, program

DAY = "from=2026-06-15&to=2026-06-15"


def ago(**length):
    return clock.now() - timedelta(**length)


@pytest.fixture
def run(store, tmp_path, monkeypatch):
    """Runs a command on the store, in the test's folder. Returns its exit code and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRIDBOARD_COLLECT__MIN_FREE_GB", "0")

    def run(command, *arguments):
        done = CliRunner().invoke(
            app, [command, "--store", str(store.root), *map(str, arguments)], catch_exceptions=False
        )
        return done.exit_code, done.output

    return run


def test_init_writes_settings_that_change_only_the_store_and_never_overwrites(run, store):
    run("init")
    text = Path("gridboard.toml").read_text()
    assert tomllib.loads(text) == {"store": str(store.root)}
    with pytest.raises(GridboardError, match="exists already"):
        run("init")
    assert run("init", "--print") == (0, text)


def test_every_line_that_init_comments_out_is_a_setting_that_works(run):
    written = tomllib.loads(re.sub(r"(?m)^# ", "", run("init", "--print")[1]))
    assert written.keys() == Settings.model_fields.keys()
    collect = CollectSettings(**written["collect"])
    assert collect.model_fields_set == CollectSettings.model_fields.keys()
    assert collect.brokers[0].only == {"vo": ["atlas", "cms"], "host": ["*.desy.de"]}


def test_the_manual_names_every_setting_and_resource():
    manual = "".join((ROOT / "docs" / name).read_text() for name in ("collecting.md", "operating.md"))
    models = [kind for kind in vars(settings).values() if isinstance(kind, type) and issubclass(kind, BaseModel)]
    names = {name for model in models if model is not BaseModel for name in model.model_fields}
    assert [
        name
        for name in names | {"health", "set_aside", "collectors", "store", "unknown_hosts"}
        if f"`{name}`" not in manual
    ] == []


@pytest.mark.parametrize(
    ("minutes_old", "query", "code", "text"),
    [
        (None, "", 503, "CRITICAL: No data yet"),
        (3, "", 200, "OK: Newest data 3 min old"),
        (20, "", 503, "CRITICAL: Stale: newest data 20 min old"),
        (20, "minutes=30", 200, "OK: fts 20 min old"),
        (3, "feed=fts&minutes=2", 503, "CRITICAL: fts 3 min old"),
        (3, "feed=fts&feed=eos", 503, "CRITICAL: No data from eos"),
        (3, "minutes=nan", 400, "minutes: must be"),
        (3, "feeds=fts", 400, "feeds: no such parameter"),
    ],
)
def test_the_probe(load, client, minutes_old, query, code, text):
    if minutes_old:
        load([message(ago(minutes=minutes_old))])
    reply = client.get(f"/healthz?{query}")
    assert reply.status_code == code and reply.text.startswith(text)


def test_the_probe_as_a_command(load, run):
    load([message(ago(hours=3))])
    assert run("probe") == (2, "CRITICAL: Stale: newest data 3 h old\n")
    assert run("probe", "--minutes", 200) == (0, "OK: fts 3 h old\n")


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def report_jobs(store):
    jobs = [Job('fts "main"', print, state="working"), Job("eos", print, state="failing", detail="<b>Refused</b>")]
    status.write(store.root, jobs)


def test_metrics(load, client, store):
    assert scrape(client)["gridboard_stale",] == 1
    load([message(ago(minutes=2)), message(ago(minutes=3)), message(state="?")])
    report_jobs(store)
    spool = Spool(store.root)
    spool.create()
    spool.put(Rules(), [b"{}"])
    metrics = scrape(client)
    assert metrics["gridboard_stale",] == metrics["gridboard_feed_stale", "fts"] == 0
    assert 120 <= metrics["gridboard_feed_lag_seconds", "fts"] <= metrics["gridboard_feed_age_seconds", "fts"]
    assert [metrics["gridboard_records_total", fate, "fts"] for fate in ("loaded", "set_aside")] == [2, 1]
    assert [metrics["gridboard_collector_up", task] for task in ('fts "main"', "eos")] == [1, 0]
    assert metrics["gridboard_queue_bytes",] == spool.waiting()[0].size
    raw = store.snapshot().paths("transfers/raw")
    assert metrics["gridboard_store_bytes", "transfers/raw"] == sum(Path(path).stat().st_size for path in raw)
    (store.root / "manifest.json").write_text("{")
    assert scrape(client) == {("gridboard_store_readable",): 0} and client.get("/healthz").status_code == 503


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


def test_a_retry_loads_what_can_now_be_read_by_the_rules_of_its_source(store, run, query_rows, ingest, monkeypatch):
    Path("gridboard.toml").write_text('[[collect.dirqs]]\nname = "spool"\npath = "."\nvo = "cms"\n')
    early = {"vo": "", "user_dn": "/DC=ch/CN=Some One"}
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: at("2021-01-01"))  # a clock that was set back
        ingest(json_lines([message(**early)]) + b"{broken\n")
        ingest("start,end,src,dst,bytes\n2020-01-01,2020-01-02,A,B,many\n", "table.csv")
        ingest(b"\x00\x01", "binary")
        spool = Spool(store.root)
        spool.create()
        spool.put(Rules(name="spool", vo="cms"), [json_lines([message(**early)])])
        inserter.insert(store, spool, FEEDS)
    assert re.match(r" +2  tr_timestamp_complete is not a time", run("aside")[1])
    assert run("aside", "--retry", "--vo", "lhcb")[1] == "2 could be read now, and 3 still cannot.\n"
    assert {row["vo"]: row["succeeded"] for row in query_rows("transfers", f"{DAY}&by=vo")} == {"cms": 1, "lhcb": 1}
    assert run("aside", "--retry")[1] == "0 could be read now, and 3 still cannot.\n"
    assert run("aside", "--discard", "--reason", "valid json")[1] == "Discarded 1.\n"
    assert run("aside", "--discard")[1] == "Discarded 2.\n"
    assert run("aside")[1] == "Nothing is set aside.\n"


def test_a_retry_keeps_what_a_pruned_day_refuses(store, load, run, query_rows, monkeypatch):
    load([message()])
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: at("2021-01-01"))
        load([message()])
    prune(store, timedelta(days=2))
    for _ in range(2):
        assert run("aside", "--retry")[1] == "0 could be read now, and 1 still cannot.\n"
        [record] = query_rows("set_aside", "from=2000-01-01")
        assert "prune" in record["reason"]


def test_doctor_finds_nothing_wrong_with_a_sound_store(load, run):
    load([message(ago(minutes=1))])
    code, output = run("doctor", "--deep")
    assert code == 0 and {line.split()[0] for line in output.splitlines()} == {"ok"}


@pytest.mark.parametrize(
    ("harm", "text"), [(os.unlink, "is missing"), (lambda path: os.truncate(path, 90), "truncated")]
)
def test_the_cures_for_damaged_files_work(load, run, store, query_rows, harm, text):
    messages = [message(), message("2026-06-14 10:00")]
    load(messages)
    whole = query_rows("transfers", "from=2026-06-01&to=2026-06-30")
    harm(store.snapshot().paths("transfers/raw_rollups/by_label/1mo")[0])
    code, output = run("doctor")
    assert code == 1 and text in output and "`gridboard rebuild` remakes" in output
    run("rebuild")
    harm(store.snapshot().paths("transfers/raw")[0])
    code, output = run("doctor")
    assert code == 1 and text in output and "`gridboard doctor --forget`" in output
    assert "Gave up 1 rows of transfers/raw, 14 Jun 2026" in run("doctor", "--forget")[1]
    assert load(messages).total("loaded") == 1
    run("rebuild")
    assert run("doctor")[0] == 0 and query_rows("transfers", "from=2026-06-01&to=2026-06-30") == whole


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


def test_a_backup_made_during_a_load_restores(load, run, store, tmp_path, monkeypatch):
    load([message(), message("2026-05-01 10:00")])
    copy = shutil.copyfile

    def copy_while_files_are_replaced(source, target):
        monkeypatch.setattr(shutil, "copyfile", copy)
        monkeypatch.setattr(transaction, "GRACE_SECONDS", -1)
        load([message()])
        copy(source, target)

    def succeeded(folder):
        query = RESOURCES["health"].parse([])
        [feed] = LocalSource(Store(folder)).query(query).records()
        assert CliRunner().invoke(app, ["doctor", "--deep", "--store", str(folder)]).exit_code == 0
        return feed["loaded"]

    monkeypatch.setattr(shutil, "copyfile", copy_while_files_are_replaced)
    run("backup", "copy")
    assert succeeded(tmp_path / "copy") == 2
    copied, total = backup.back_up(store, tmp_path / "copy")
    assert 0 < copied < total == len(list((tmp_path / "copy").rglob("*.parquet")))
    shutil.rmtree(store.root)
    backup.back_up(Store(tmp_path / "copy"), store.root)
    assert load([message()]).total("loaded") == 1 and succeeded(store.root) == 4


def test_a_backup_has_the_notes_wherever_they_are_kept(load, run, tmp_path, monkeypatch):
    load([message()])
    assert "No notes" in run("backup", "copy")[1]
    monkeypatch.setenv("GRIDBOARD_NOTES", str(tmp_path / "kept apart.sqlite"))
    note = Note(subject="site A", during=at("2026-06-15"), note="Told the site")
    NoteStore(tmp_path / "kept apart.sqlite").add(note)
    run("backup", "copy")
    assert NoteStore(tmp_path / "copy/notes.sqlite").notes() == [note]


def test_a_backup_destroys_nothing(load, store, tmp_path):
    load([message()])
    backup.back_up(store, tmp_path / "old")
    load([message()])
    with Store(tmp_path / "other").transaction():
        (tmp_path / "home").mkdir()
        (tmp_path / "home/thesis").touch()
    os.truncate(store.snapshot().paths("transfers/raw")[-1], 90)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.suffix in (".json", ".parquet")}
    for origin, target, reason in [
        (Store(tmp_path / "old"), store.root, "is newer"),
        (store, tmp_path / "other", "another store"),
        (store, tmp_path / "home", "neither empty"),
        (store, store.root / "inside", "inside one another"),
        (store, tmp_path / "old", "truncated"),
    ]:
        with pytest.raises(GridboardError, match=reason):
            backup.back_up(origin, target)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("command", ["collect", "serve", "notify"])
def test_systemd_accepts_the_unit(tmp_path, command):
    if not shutil.which("systemd-analyze"):
        pytest.skip("this machine has no systemd")
    unit = (ROOT / f"deploy/gridboard-{command}.service").read_text()
    assert f"/gridboard {command}\n" in unit and "Restart=always" in unit
    (tmp_path / "a.service").write_text(unit.replace("/opt/gridboard/bin/gridboard", program("true")))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "a.service"], capture_output=True, text=True)
    assert done.returncode == 0 and "a.service" not in done.stderr


def test_the_health_page(load, store, page, url):
    page.goto(f"{url}/health")
    expect(page.locator("#health-panels")).to_contain_text("Nothing has been loaded")
    load([message(ago(hours=3)), message(state="?", activity="<img src=x>")])
    report_jobs(store)
    page.reload()
    expect(page.locator(".health-trouble")).to_contain_text(["3 h", "1 job failing"])
    expect(page.locator(".health-state.trouble").first).to_have_text("Stale")
    for text in ("<b>Refused</b>", "a.example", "transfers/raw"):
        expect(page.locator("#health-panels")).to_contain_text(text)
    page.locator("tr", has_text="t_final_transfer_state").get_by_role("link").click()
    expect(page.locator(".health-record pre")).to_contain_text("<img src=x>")


def test_the_health_page_opens_on_a_damaged_store(load, store, page, url):
    load([message()])
    shutil.rmtree(store.root / "tables/transfers/raw_rollups")
    page.goto(f"{url}/health")
    expect(page.locator("#health-panels")).to_contain_text(re.compile("fts.*Run gridboard doctor", re.S))


def test_a_public_server_shows_health_without_records_or_addresses(load, store, source, serve, page):
    load([message(), message(state="?")])
    report_jobs(store)
    server = create_app(source, Settings(public=True)).server
    page.goto(f"{serve(server)}/health")
    expect(page.locator("#health-panels h2")).to_have_text(["Feeds", re.compile("Unknown hosts"), "Store"])
    names = {name for name, *_ in scrape(server.test_client())}
    assert "gridboard_feed_stale" in names and "gridboard_collector_up" not in names


def test_a_federation_shows_its_members_and_fails_the_probe_without_one(load, url, serve, page):
    load([message(ago(minutes=3))])
    members = {"here": url, "gone": f"http://127.0.0.1:{free_port()}"}
    server = create_app(open_source(Settings(upstream=members, upstream_seconds=60))).server
    page.goto(f"{serve(server)}/health")
    expect(page.locator(".health-state")).to_have_text(["Answering", "No answer", "Fresh"])
    metrics = scrape(server.test_client())
    assert [metrics["gridboard_member_up", name] for name in members] == [1, 0]
    assert metrics["gridboard_member_age_seconds", "here"] >= 180
    assert server.test_client().get("/healthz").text == "CRITICAL: No answer from gone\n"
