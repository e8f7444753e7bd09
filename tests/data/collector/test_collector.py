import base64
import gzip
import json
import os
import ssl
import threading
import zlib
from datetime import timedelta

import pyarrow as pa
import pytest
import trustme
from dirq.queue import Queue
from dirq.QueueSimple import QueueSimple
from werkzeug.serving import make_server
from werkzeug.wrappers import Response

from data.collector import dirqs, downloads, folders, inserter, status
from data.collector.jobs import Job, plain
from data.collector.pollers import polling
from data.core import clock
from data.core.errors import InputError, StoreError
from data.core.settings.collect import Dirq, Download, Folder, LoadRules
from data.ingest import load as loader
from data.registry import FEEDS
from data.store import Store
from tests.support.activemq import until
from tests.support.collector import DAY, body, run_collector
from tests.support.messages import at, json_lines, message


def wrapped(content, encoding):
    if "zlib" in encoding:
        content = zlib.compress(content)
    elif "lz4" in encoding:
        content = len(content).to_bytes(4, "little") + pa.compress(content, "lz4_raw", asbytes=True)
    elif "snappy" in encoding:
        content = pa.compress(content, "snappy", asbytes=True)
    text = (base64.b64encode(content) if "base64" in encoding else content).decode()
    return json.dumps({"header": {"destination": "/topic/t"}, "body": text, "text": True, "encoding": encoding})


def test_a_directory_queue_is_drained_in_every_encoding(store, spool, query_rows, tmp_path):
    queue = QueueSimple(str(tmp_path / "dirq"))
    encodings = ["", "base64", "base64+utf8+zlib", "zlib+base64", "lz4+base64", "base64+snappy+utf8"]
    for encoding in encodings:
        queue.add(wrapped(body(activity="Récupération"), encoding))
    for bad in ("{", wrapped(body(), "rot13"), '{"body": "AAAA", "encoding": "base64+zlib"}', '{"body": 1}'):
        queue.add(bad)
    assert queue.lock(queue.add(wrapped(body(), "")))  # by another reader
    assert dirqs.drain(Dirq(path=queue.path), spool) == len(encodings) + 4
    inserter.insert(store, spool, FEEDS)
    [row] = query_rows("transfers", f"{DAY}&by=activity")
    assert (row["activity"], row["succeeded"], queue.count()) == ("Récupération", len(encodings), 1)
    assert ["stompclt" in record["reason"] for record in query_rows("set_aside")] == [True] * 4


def test_a_directory_queue_keeps_what_our_queue_refused(store, spool, tmp_path, counted, monkeypatch):
    queue = Queue(str(tmp_path / "dirq"), schema={"header": "table", "text": "string?", "binary": "binary?"})
    queue.add({"header": {"a": "b"}, "text": body().decode()})
    queue.add({"header": {"a": "b"}, "binary": body()})
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(os, "fsync", lambda _: os.close(-1))
        dirqs.drain(Dirq(path=queue.path), spool)
    assert queue.count() == 2
    with run_collector(store, dirqs=[{"path": queue.path}]):
        until(lambda: counted() == 2)
    assert queue.count() == 0


@pytest.fixture
def drop(tmp_path):
    (tmp_path / "drop" / "june").mkdir(parents=True)
    return tmp_path / "drop"


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file())


def test_a_dropped_file_is_loaded_once_it_stops_changing(store, drop, counted, monkeypatch):
    now = [0]
    monkeypatch.setattr(folders.time, "monotonic", lambda: now[0])
    watcher = folders.Watcher(Folder(path=drop), store, FEEDS)
    (drop / "june/a.gz").write_bytes(gzip.compress(body()))
    (drop / "growing").write_bytes(json_lines([message()]))
    (drop / "b.part").write_bytes(body())
    (drop / "empty").touch()
    assert watcher.poll() == 0
    with (drop / "growing").open("ab") as file:
        file.write(body())
    for now[0], loaded, total in ((6, 1, 1), (9, 0, 1), (12, 1, 3), (99, 0, 3)):
        assert (watcher.poll(), counted()) == (loaded, total)
    assert names(drop) == ["b.part", "done/growing", "done/june/a.gz", "empty"]


def test_no_dropped_file_is_overwritten_or_deleted_unread(store, drop, counted, fragile):
    watcher = folders.Watcher(Folder(path=drop, settle_seconds=0, delete=True), store, FEEDS)
    for content in (b"{broken", b"{broken too", body()):
        (drop / "a").write_bytes(content)
        watcher.poll()
    (drop / "bad").write_bytes(body(activity="fatal"))
    (drop / "good").write_bytes(body())
    watcher.poll()
    assert counted() == 2 and len(names(drop / "done")) == 2 and names(drop)[2:] == ["failed/bad"]


def test_a_drop_folder_must_not_hold_the_store(store, tmp_path):
    with pytest.raises(InputError, match="inside one another"):
        folders.job(Folder(path=tmp_path), store, FEEDS)


def test_topology_is_refreshed_and_a_bad_reply_changes_nothing(store, serve, load, query_rows, caplog):
    load([message()])
    replies = [Response("site,hosts\nOLD,a.example\n")]
    url = serve(lambda *request: replies[-1](*request))

    def site():
        return query_rows("transfers", f"{DAY}&by=src")[0]["src"]

    with run_collector(store, downloads=[{"url": f"{url}/sites?token=hunter2", "minutes": 0.001}]):
        until(lambda: site() == "OLD")
        for reply, complaint in (
            (Response("<p>Log in</p>"), "could be loaded"),
            (Response(status=503), "answered 503"),
        ):
            replies.append(reply)
            until(lambda complaint=complaint: complaint in caplog.text)
            assert site() == "OLD"
        replies.append(Response("site,hosts\nNEW,a.example\n"))
        until(lambda: site() == "NEW")
    ours = [record.getMessage() for record in caplog.records if record.name == "gridboard"]
    assert "hunter2" not in str([ours, query_rows("set_aside"), query_rows("collectors")])


def test_a_download_is_verified_limited_and_never_downgraded(tmp_path, serve, monkeypatch):
    authority, context, plain_url = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), serve(Response("x" * 20))
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    redirect = Response(status=302, headers={"Location": plain_url})
    server = make_server("127.0.0.1", 0, redirect, threaded=True, ssl_context=context)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    monkeypatch.setattr(downloads, "MAX_BYTES", 10)
    url = f"https://127.0.0.1:{server.port}"
    try:
        for source, reason in (
            (Download(url=url), "CERTIFICATE_VERIFY_FAILED"),
            (Download(url=url, ca=tmp_path / "ca.pem"), "plain http"),
            (Download(url=plain_url), "larger than the limit"),
        ):
            with pytest.raises(InputError, match=reason):
                downloads.fetch(source, tmp_path / "download")
    finally:
        server.shutdown()


def test_pipeline_pollers_alone_make_a_collector_and_are_restarted(store, query_rows, monkeypatch):
    runs = []

    def poll(stop):
        runs.append(stop)
        if len(runs) == 1:
            raise KeyError("a bug")
        stop.wait()

    monkeypatch.setattr(polling, "jobs", lambda *_: [poll])
    with run_collector(store):
        until(lambda: len(runs) == 2)
    assert [(job["job"], job["state"]) for job in query_rows("collectors")] == [
        ("pipelines 1", "stopped"),
        ("inserter", "stopped"),
    ]


@pytest.mark.parametrize(("settings", "kept"), [({}, 2), ({"keep_raw_days": 30}, 1)])
def test_raw_records_are_pruned_only_on_request(store, load, query_rows, counted, drop, settings, kept):
    load([message(), message(clock.now())])
    with run_collector(store, folders=[{"path": drop}], **settings):
        until(lambda: {job["state"] for job in query_rows("collectors")} == {"working"})
    assert (sum(file.rows for file in store.snapshot().files("transfers/raw")), counted()) == (kept, 1)


def test_collecting_leaves_past_days_in_as_few_files_as_a_bulk_load(store, spool, tmp_path):
    times = [at("2026-06-13") + timedelta(hours=4 * step + 1) for step in range(18)]
    messages = [message(time, error="No" * (number % 2)) for number, time in enumerate(times)]
    for one in [*messages, message(clock.now())]:
        spool.put(LoadRules(), [json.dumps(one).encode()])
        inserter.insert(store, spool, FEEDS)
    with loader.open_load(bulk := Store(tmp_path / "bulk"), loader.Options(FEEDS)) as load:
        load.messages("all", [json_lines(messages)])
    for table, partitions in bulk.snapshot().tables.items():
        for name, files in partitions.items():
            assert len(store.snapshot().partition(table, name)) <= len(files), (table, name)


def test_a_failing_job_backs_off_and_is_logged_once(caplog):
    class Stop:
        def __init__(self):
            self.pauses = []

        def wait(self, seconds):
            self.pauses.append(seconds)
            return len(self.pauses) == 10

    def fail(*_):
        raise InputError("down")

    job, stop = Job("broker", fail), Stop()
    job.start(stop)
    job.thread.join()
    assert stop.pauses[:6] == sorted(stop.pauses[:6]) and stop.pauses[0] <= 0.5 and 20 < stop.pauses[-1] <= 30
    assert caplog.text.count("down") == 1


def test_a_killed_collector_is_silent_until_another_takes_over_its_work(store, spool, query_rows, monkeypatch):
    def report(pid, *sources):
        monkeypatch.setattr(os, "getpid", lambda: pid)
        status.write(store.root, [plain(name, print) for name in sources], clock.now())
        return [(job["job"], job["state"]) for job in query_rows("collectors")]

    report(1, "fts")
    later = clock.now() + timedelta(minutes=1)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert report(2, "eos") == [("fts", "silent"), ("eos", "starting")]
    assert report(3, "fts") == [("eos", "starting"), ("fts", "starting")]
    status.write(store.root, [Job("fts", print, state="stopped")], later)
    assert report(4, "renamed") == [("eos", "starting"), ("renamed", "starting")]


def test_a_failure_that_quotes_a_secret_is_logged_and_reported_without_it(store, spool, caplog):
    job = Job("download", print)
    job.fails("https://a.example/list?key=0a1B2c3D refused /DC=ch/CN=Some One; ask someone@mail.example")
    status.write(store.root, [job], clock.now())
    [path] = status.read(store.root)
    for text in path.read_text(), caplog.text:
        assert "https://a.example/list" in text
        assert not any(secret in text for secret in ("0a1B2c3D", "Some One", "someone@"))


def test_a_drop_folder_takes_a_kind_and_leaves_linked_folders_alone(store, tmp_path, query_rows, caplog):
    drop, elsewhere = tmp_path / "drop" / "june", tmp_path / "elsewhere"
    for folder in drop, elsewhere:
        folder.mkdir(parents=True)
        (folder / "table").write_text(f"site,start,end,jobs lost\n{folder.name},2026-06-15,2026-06-16,5\n")
    (drop / "link").symlink_to(elsewhere)
    watcher = folders.Watcher(Folder(path=drop.parent, settle_seconds=0, kind="downtimes"), store, FEEDS)
    assert [watcher.poll(), watcher.poll()] == [1, 0]
    assert [row["site"] for row in query_rows("downtimes", "from=2026-06-15&to=2026-06-16")] == ["june"]
    assert (elsewhere / "table").exists() and caplog.text.count("is a link") == 1
