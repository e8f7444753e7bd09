import base64
import gzip
import json
import os
import socket
import ssl
import threading
import zlib
from datetime import timedelta

import pyarrow as pa
import pytest
import trustme
from dirq.queue import Queue
from dirq.QueueSimple import QueueSimple
from hypothesis import given
from hypothesis import strategies as st
from werkzeug.serving import make_server
from werkzeug.wrappers import Response

from data.collector import brokers, credentials, dirqs, downloads, folders, inserter, status
from data.collector.brokers import split_frames
from data.collector.jobs import Job, plain
from data.collector.pollers import polling
from data.collector.spool import Spool
from data.core import clock
from data.core.errors import GridboardError, InputError, StoreError
from data.core.settings import load_settings
from data.core.settings.collect import Broker, Dirq, Download, Folder, LoadRules
from data.ingest import load as loader
from data.registry import FEEDS
from data.store import Store
from tests.support import closes
from tests.support.activemq import until
from tests.support.collector import listening, run_collector
from tests.support.messages import at, json_lines, message
from tests.support.programs import gridboard

DAY = "from=2026-06-15&to=2026-06-15"


def body(**fields):
    return json.dumps(message(**fields), ensure_ascii=False).encode()


@pytest.fixture
def spool(store):
    store.root.mkdir()
    Spool(store.root).create()
    return Spool(store.root)


@pytest.fixture
def counted(query_rows):
    return lambda: query_rows("transfers", DAY)[0]["succeeded"]


def frame(content, number=1, with_length=True):
    length = b"content-length:%d\n" % len(content) if with_length else b""
    return b"MESSAGE\n%smessage-id:ID\\c%d\n\n%s\0\n" % (length, number, content)


@given(st.lists(st.tuples(st.lists(st.sampled_from([b"\0", b"\n", b"MESSAGE\n", b"{}"])), st.booleans())), st.data())
def test_frames_are_found_wherever_the_stream_is_cut(messages, data):
    bodies = [b"".join(parts) for parts, _ in messages]
    stream = b"\n".join(frame(b, n, messages[n][1] or b"\0" in b) for n, b in enumerate(bodies))
    cut = data.draw(st.integers(0, len(stream)))
    first, used = split_frames(stream[:cut])
    frames = first + split_frames(stream[used:])[0]
    assert [(f.headers()["message-id"], f.body) for f in frames] == [(f"ID:{n}", b) for n, b in enumerate(bodies)]


def test_a_nul_in_a_body_without_a_length_leaves_the_next_message_whole():
    frames, _ = split_frames(frame(b"one\0two\n\nthree", with_length=False) + frame(b"next", 2))
    assert [(f.command, f.body) for f in frames] == [
        (b"MESSAGE", b"one"),
        (None, b"two\n\nthree"),
        (b"MESSAGE", b"next"),
    ]


class Scripted:
    """A broker that sends what is put in `outbox`, and keeps what it is told."""

    def __init__(self):
        self.outbox, self.heard = [body()], b""

    def __call__(self, connection):
        connection.settimeout(0.02)
        connection.sendall(b"CONNECTED\nversion:1.1\n\n\0")
        while b"DISCONNECT" not in self.heard:
            if self.outbox and b"SUBSCRIBE" in self.heard:
                connection.sendall(frame(self.outbox.pop()))
            try:
                self.heard += connection.recv(4096)
            except TimeoutError:
                continue
        connection.sendall(b"RECEIPT\nreceipt-id:goodbye\n\n\0")


def test_every_address_of_a_name_is_consumed_even_after_it_leaves_dns(store, counted, monkeypatch):
    servers = first, second, third = Scripted(), Scripted(), Scripted()
    with listening(first) as a, listening(second) as b, listening(third) as c:
        ports, listed = {"a": a, "b": b, "c": c}, ["a", "b", "b"]

        def resolve(host, port, *_, **__):
            if host in ports:
                return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", ports[host]))]
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (name, port)) for name in listed]

        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        monkeypatch.setattr(brokers, "RESOLVE_SECONDS", 0.05)
        with run_collector(store, brokers=[{"url": "stomp://alias:1", "queue": "/queue/q"}]):
            until(lambda: counted() == 2)
            assert not third.heard
            listed[:] = ["c"]
            until(lambda: counted() == 3)
            first.outbox.append(body())
            until(lambda: counted() == 4)
    for server in servers:
        assert server.heard.count(b"SUBSCRIBE") == 1 and b"ack:client\n" in server.heard
        assert b"ACK\nmessage-id:ID\\c1\n" in server.heard and b"NACK" not in server.heard


def test_tls_never_falls_back_and_a_refusal_never_shows_the_password(store, query_rows, monkeypatch, caplog):
    heard = []

    def echo(connection):
        heard.append(connection.recv(4096))
        connection.sendall(b"ERROR\nmessage:hunter2 is wrong\n\n\0")

    monkeypatch.setenv("SECRET", "hunter2")
    with listening(echo) as port:
        login = {"queue": "/queue/q", "user": "me", "password_env": "SECRET"}
        with run_collector(store, brokers=[{"url": f"stomp+ssl://127.0.0.1:{port}", **login}]):
            until(lambda: len(heard) > 1)
        assert "TLS failed" in caplog.text and not any(b"hunter2" in data for data in heard)
        with run_collector(store, brokers=[{"url": f"stomp://127.0.0.1:{port}", **login}]):
            failing = until(lambda: [job for job in query_rows("collectors") if job["state"] == "failing"])
    assert failing[0]["detail"] == "The broker refused: *** is wrong" and "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"url": "stomp://me:hunter2@host:1"}, "must not hold a user or password"),
        ({"url": "stomp://me:hunter2"}, "must be stomp://HOST:PORT"),
        ({"url": "tcp://host:1"}, "must be stomp://HOST:PORT"),
        ({"ca": "ca.pem"}, "the URL is plain text"),
        ({"url": "stomp+ssl://host:1", "key": "key.pem"}, "without its certificate"),
        ({"queue": "transfers"}, "must be /queue/NAME"),
        ({"subscription": "s"}, "only a topic"),
        ({"password": "hunter2"}, "password"),
        ({"only": {"colour": ["red"]}}, "colour"),
    ],
)
def test_unsafe_or_mistyped_settings_are_refused(changes, reason):
    with pytest.raises(GridboardError, match=reason) as error:
        load_settings(collect={"brokers": [{"url": "stomp://host:1", "queue": "/queue/q"} | changes]})
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"user": "me"}, "has no password"),
        ({"user": "me", "password_file": "absent"}, "Cannot read the password file"),
        ({"user": "me", "password_file": os.devnull}, "nothing on its first line"),
        ({"ca": "absent"}, "Cannot read the authorities"),
        ({"certificate": __file__}, "Cannot use the certificate"),
    ],
)
def test_missing_credentials_stop_the_start(spool, changes, reason):
    with pytest.raises(GridboardError, match=reason):
        brokers.job(Broker(url="stomp+ssl://host:1", queue="/queue/q", **changes), spool)


@pytest.mark.parametrize(
    ("options", "reason"), [([], "Nothing to collect"), (["--queue", "/queue/q"], "--broker and --queue together")]
)
def test_the_command_explains_what_it_lacks(tmp_path, options, reason):
    done = gridboard("collect", "--store", tmp_path / "store", *options, cwd=tmp_path)
    assert done.returncode == 2 and reason in done.stderr and not (tmp_path / "store").exists()


def test_a_batch_is_synced_before_and_after_it_gets_its_name(spool, monkeypatch):
    names = []
    monkeypatch.setattr(os, "fsync", lambda _: names.append([path.suffix for path in spool.folder.iterdir()]))
    spool.put(LoadRules(), [body()])
    assert names == [[".draft"], [".arrow"]] and spool.folder.stat().st_mode & 0o077 == 0


def test_a_nearly_full_disk_takes_no_more(store, spool):
    with pytest.raises(StoreError, match=r"left at their source.*expire there after 24 hours"):
        Spool(store.root, min_free_gb=1e9).put(LoadRules(), [body()])
    assert not spool.waiting()


@pytest.mark.parametrize(
    ("rules", "sizes"),
    [
        ({}, 15),
        ({"only": {"vo": ["CMS", "lhcb"]}}, 2),
        ({"only": {"vo": ["cms"]}, "vo": "cms"}, 10),
        ({"only": {"host": ["*.desy.de"]}}, 6),
        ({"only": {"host": ["*.desy.de"], "vo": ["atlas"]}}, 4),
        ({"only": {"src_host": ["se.desy.d."]}}, 0),
        ({"never": {"activity": ["*l test"], "dst_host": ["se.desy.de"]}}, 10),
        ({"only": {"pipeline": ["other"]}}, 15),
    ],
)
def test_a_source_filters_and_labels_its_records(store, spool, query_rows, rules, sizes):
    bodies = [
        body(size=1, activity="Functional Test"),
        body(size=2, vo="cms", src="se.desy.de"),
        body(size=4, dst="se.desy.de"),
        body(size=8, vo=""),
    ]
    spool.put(LoadRules(**rules), bodies)
    assert inserter.insert(store, spool, FEEDS) == (4, False)
    assert query_rows("transfers", DAY)[0]["bytes"] == sizes
    assert query_rows("health")[0]["skipped"] == 4 - sizes.bit_count()


def test_each_batch_keeps_the_labels_of_its_source(store, spool, query_rows):
    for vo in ("cms", "lhcb", "cms"):
        spool.put(LoadRules(vo=vo), [body(vo="")])
    inserter.insert(store, spool, FEEDS)
    assert {row["vo"]: row["succeeded"] for row in query_rows("transfers", f"{DAY}&by=vo")} == {"cms": 2, "lhcb": 1}


def test_one_queue_may_carry_every_kind_of_message(store, spool, query_rows):
    reports = [closes.report().encode() for _ in range(3)]
    bodies = [
        body(),
        json.dumps(closes.wlcg()).encode(),
        reports[0],
        b"\n".join(reports[1:]),
        json.dumps(closes.rates({"There_OUT": 1.0, "There_OUT_freq": 0.5})).encode(),
    ]
    spool.put(LoadRules(instance="ours"), bodies)
    inserter.insert(store, spool, FEEDS)
    assert {feed["feed"]: feed["loaded"] > 0 for feed in query_rows("health")} == dict.fromkeys(
        ["alice", "eos", "fts", "xrootd"], True
    )
    assert next(feed["loaded"] for feed in query_rows("health") if feed["feed"] == "eos") == 3
    assert query_rows("transfers", f"{DAY}&technology=xrootd&by=instance")[0]["instance"] == "ours"


@pytest.mark.parametrize("saved", [b"a b", b"a b \n", b"a b\r\n", b"\xef\xbb\xbfa b\r\n\r\n"])
def test_a_password_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "password").write_bytes(saved)
    broker = Broker(url="stomp://host:1", queue="/queue/q", user="me", password_file=tmp_path / "password")
    assert credentials.password(broker) == "a b"


def test_a_damaged_batch_is_kept_scrubbed_and_holds_up_no_other(store, spool, counted, ingest):
    for _ in range(2):
        spool.put(LoadRules(), [body(user_dn="/DC=ch/CN=Some One") for _ in range(3)])
    os.truncate(spool.waiting()[0].path, spool.waiting()[0].size - 20)
    inserter.insert(store, spool, FEEDS)
    [damaged] = spool.waiting("damaged")
    assert (counted(), spool.waiting()) == (3, [])
    assert b"Some One" not in damaged.path.read_bytes()
    assert ingest(damaged.path.read_bytes()).total("loaded") == 3


@pytest.fixture
def fragile(monkeypatch):
    """Makes a loader with a bug, which a message with the word "fatal" meets."""
    parse = loader.parse

    def failing(records, *rest):
        if "fatal" in "".join(records["text"].to_pylist()):
            raise ZeroDivisionError
        return parse(records, *rest)

    monkeypatch.setattr(loader, "parse", failing)


def test_a_message_that_breaks_the_loader_is_rejected(store, spool, query_rows, counted, fragile):
    spool.put(LoadRules(), [body(), body(activity="fatal"), body()])
    inserter.insert(store, spool, FEEDS)
    assert counted() == 2 and "broke the loader" in query_rows("set_aside")[0]["reason"] and not spool.waiting()


def test_a_damaged_store_keeps_the_queue(store, spool, load, query_rows):
    load([message()])
    os.truncate(store.snapshot().paths("transfers/raw")[0], 100)
    spool.put(LoadRules(), [body(), body()])
    with pytest.raises(StoreError, match="parquet"):
        inserter.insert(store, spool, FEEDS)
    assert len(spool.waiting()) == 1 and query_rows("set_aside") == []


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
    with loader.loading(bulk := Store(tmp_path / "bulk"), loader.Options(FEEDS)) as load:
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
