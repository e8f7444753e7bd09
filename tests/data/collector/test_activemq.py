"""Every message is counted exactly once, against a real broker."""

import json
import os
import random
import socket
import subprocess
import threading
import time
import uuid

import pytest
import trustme

from data.admin import doctor
from data.collector.brokers import BrokerError, Connection
from data.collector.spool import Spool
from data.core.settings.collect import Broker, CollectSettings
from tests.support.activemq import PASSWORD, USER, ActiveMQ, until
from tests.support.collector import Relay, listening, run_collector
from tests.support.messages import message
from tests.support.programs import GRIDBOARD, free_port

DAY = "from=2026-06-15&to=2026-06-15"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with ActiveMQ(tmp_path_factory.mktemp("activemq"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC") as running:
        yield running


@pytest.fixture
def queue():
    return f"/queue/{uuid.uuid4().hex}"


class Ledger:
    """Makes messages as FTS sends them, each of another size, and knows what they add up to."""

    def __init__(self, query_rows):
        self.count, self.query = 0, query_rows

    def make(self, count):
        first, self.count = self.count, self.count + count
        return [json.dumps(message(size=size + 1)).encode() + b"\x04" for size in range(first, self.count)]

    def counted(self):
        return self.query("transfers", DAY)[0]["succeeded"]

    def await_all(self):
        until(lambda: self.counted() >= self.count)

    def check(self):
        [totals] = self.query("transfers", DAY)
        assert (totals["succeeded"], totals["bytes"]) == (self.count, self.count * (self.count + 1) // 2)


@pytest.fixture
def ledger(query_rows):
    return Ledger(query_rows)


@pytest.fixture
def start(store, broker, queue, tmp_path):
    """Starts `gridboard collect`. Its log goes to `start.log`."""
    processes = []

    def start(*options, **environment):
        command = [*GRIDBOARD, "collect", "--store", store.root, "--broker", broker.url, "--queue", queue, *options]
        pace = {"GRIDBOARD_COLLECT__LOAD_SECONDS": "0.1", "GRIDBOARD_COLLECT__MIN_FREE_GB": "0"}
        with start.log.open("ab") as log:
            processes.append(subprocess.Popen(command, stderr=log, env=os.environ | pace | environment))
        return processes[-1]

    start.log = tmp_path / "log"
    yield start
    for process in processes:
        process.kill()
        process.wait()


def stop(process):
    process.terminate()
    assert process.wait(60) == 0


def test_repeated_kills_lose_and_repeat_nothing(broker, queue, start, ledger, store):
    spool, chance, sending = Spool(store.root), random.Random(6), threading.Event()

    def stream():
        while not sending.wait(0.3):
            broker.send(queue, ledger.make(100))

    def has_queued(before):
        return lambda: {batch.path for batch in spool.waiting()} - before

    def has_published(version):
        return lambda: store.snapshot().version > max(version, 1)

    broker.send(queue, ledger.make(3000))
    producer = threading.Thread(target=stream)
    producer.start()
    try:
        # Just after a batch reaches the disk, just after the store has one, and at other moments.
        for turn in range(6):
            queued, version = {batch.path for batch in spool.waiting()}, store.snapshot().version
            process = start()
            until(has_published(version) if turn % 2 else has_queued(queued))
            time.sleep(chance.random() * 0.6 * (turn > 1))
            process.kill()
            process.wait()
    finally:
        sending.set()
        producer.join()
    broker.send(queue, ledger.make(1))
    process = start()
    ledger.await_all()
    stop(process)
    ledger.check()
    assert broker.left_in(queue) == spool.waiting() == []


def test_two_collectors_share_a_queue_and_a_store(broker, queue, start, ledger, query_rows):
    first, second = start(), start()
    until(lambda: start.log.read_text().count(": connected") == 2)
    for _ in range(4):
        broker.send(queue, ledger.make(500))
    ledger.await_all()
    until(lambda: [job["count"] > 0 for job in query_rows("collectors") if queue in job["job"]] == [True, True])
    broker.send(queue, ledger.make(1000))
    first.kill()
    ledger.await_all()
    stop(second)
    ledger.check()
    assert broker.left_in(queue) == []


def test_sigterm_loads_what_was_acknowledged_and_no_secret_is_logged(broker, queue, start, ledger, store, query_rows):
    broker.send(queue, ledger.make(50))
    slow = {"GRIDBOARD_COLLECT__LOAD_SECONDS": "600", "GRIDBOARD_BROKER_PASSWORD": PASSWORD}
    process = start("--user", USER, **slow)
    until(lambda: Spool(store.root).waiting() or ledger.counted())
    stop(process)
    assert ledger.counted() + len(broker.left_in(queue)) == 50
    assert ledger.counted() and not Spool(store.root).waiting()
    assert {job["state"] for job in query_rows("collectors")} == {"stopped"}
    assert PASSWORD not in start.log.read_text()


def test_a_broker_that_is_killed_and_restarted(broker, queue, ledger, store):
    broker.send(queue, ledger.make(4000))
    with run_collector(store, brokers=[{"url": broker.url, "queue": queue}]):
        until(lambda: Spool(store.root).waiting() or ledger.counted())
        broker.kill()
        broker.start()
        broker.send(queue, ledger.make(500))
        ledger.await_all()
    ledger.check()
    assert broker.left_in(queue) == []


def test_tls_connections_that_are_cut_or_go_silent(broker, queue, ledger, store, caplog):
    broker.send(queue, ledger.make(3000))
    relay = Relay(broker.tls_port, [("cut", 40_000), ("silent", 40_000), ("cut", 40_000)])
    with listening(relay) as port:
        source = {"url": f"stomp+ssl://localhost:{port}", "queue": queue, "heartbeat_seconds": 1}
        with run_collector(store, brokers=[source | {"ca": broker.ca, "certificate": broker.certificate}]):
            ledger.await_all()
    ledger.check()
    assert not relay.fates and "No heartbeat" in caplog.text
    assert b"CONNECT" not in relay.seen and b"tr_id" not in relay.seen
    assert broker.left_in(queue) == []


def test_poison_is_rejected_and_harms_no_neighbour(broker, queue, ledger, store, query_rows):
    poison = [
        b'{"cut": [',
        b"]}",
        b"\xff\xfe\x00binary\x00\n\nMESSAGE\n",
        b"",
        b"[" * 50_000 + b"1",
        b'{"user_dn": "/DC=ch/CN=Some One"}',
        json.dumps(message(size="many")).encode(),
        b"x" * (17 << 20),
    ]
    broker.send(queue, [body for bad in poison for body in (bad, *ledger.make(1), bad)])
    pretty = json.dumps(json.loads(ledger.make(1)[0][:-1]), indent=2).encode()
    broker.send(queue, [pretty, b"\n".join(ledger.make(3000))])
    with run_collector(store, brokers=[{"url": broker.url, "queue": queue, "name": "fts"}]):
        ledger.await_all()
    ledger.check()
    records = query_rows("set_aside")
    assert len(records) >= len(poison) and {record["file"] for record in records} == {"fts"}
    assert len({(record["line"], record["text"]) for record in records}) == len(records)
    assert "Some One" not in str(records)
    assert broker.left_in(queue) == broker.left_in("/queue/ActiveMQ.DLQ") == []


def test_nothing_is_acknowledged_that_the_disk_has_not_taken(broker, queue, ledger, store, monkeypatch, caplog):
    def failing(*_):
        raise OSError(28, "No space left on device")

    broker.send(queue, ledger.make(20))
    monkeypatch.setattr(Spool, "put", failing)
    with run_collector(store, brokers=[{"url": broker.url, "queue": queue}]):
        until(lambda: "No space left" in caplog.text)
        assert len(broker.left_in(queue)) == 20
        monkeypatch.undo()
        ledger.await_all()
    ledger.check()


def test_a_durable_subscription_keeps_what_is_sent_meanwhile(broker, ledger, store, caplog):
    source = {"url": broker.url, "queue": "/topic/durable", "subscription": "gridboard"}
    with caplog.at_level("INFO", "gridboard"), run_collector(store, brokers=[source]):
        until(lambda: ": connected" in caplog.text)
    broker.send("/topic/durable", ledger.make(10))
    with run_collector(store, brokers=[source]):
        ledger.await_all()
    ledger.check()


def test_a_connection_that_is_not_verified_is_refused(broker, tmp_path):
    untrusted, tls = trustme.CA(), f"stomp+ssl://localhost:{broker.tls_port}"
    untrusted.cert_pem.write_to_path(tmp_path / "untrusted.pem")
    (tmp_path / "wrong").write_text("not the password\n")
    ours = {"ca": broker.ca, "certificate": broker.certificate}
    for settings, reason in [
        ({"url": tls, "certificate": broker.certificate}, "not trusted"),
        ({"url": tls, **ours, "ca": tmp_path / "untrusted.pem"}, "not trusted"),
        ({"url": tls.replace("localhost", "127.0.0.1"), **ours}, "not valid for '127.0.0.1'"),
        ({"url": tls, "ca": broker.ca}, "TLS failed|closed|Connection failed"),
        ({"url": f"stomp://localhost:{broker.tls_port}"}, "closed|Connection failed"),
        ({"url": broker.url, "user": USER, "password_file": tmp_path / "wrong"}, "refused: .*password is invalid"),
    ]:
        with (
            pytest.raises(BrokerError, match=reason),
            Connection(Broker(queue="/queue/none", **settings), "127.0.0.1") as connection,
        ):
            connection.log_in()


def test_doctor_logs_in_with_a_folder_of_authorities_and_takes_nothing(broker, queue, ledger, tmp_path):
    broker.send(queue, ledger.make(3))
    (tmp_path / "ca.pem").write_bytes(broker.ca.read_bytes())
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    broker.certificate.chmod(0o600)
    source = Broker(
        url=f"stomp+ssl://localhost:{broker.tls_port}", queue=queue, ca=tmp_path, certificate=broker.certificate
    )
    findings = list(doctor.check_sources(CollectSettings(brokers=[source])))
    assert [finding.level for finding in findings] == ["ok"] * 3
    assert findings[1].text == f"127.0.0.1 accepts our login over TLS, and lets us read {queue}."
    assert len(broker.left_in(queue)) == 3


@pytest.mark.parametrize(
    ("name", "level"), [("/queue/closed.fts", "problem"), ("/topic/closed.fts", "problem"), ("/topic/open", "ok")]
)
def test_doctor_notices_a_queue_that_is_refused_after_the_login(broker, name, level):
    *_, finding = doctor.check_sources(CollectSettings(brokers=[Broker(url=broker.url, queue=name)]))
    assert (finding.level, "not authorized" in finding.text) == (level, level == "problem")


def test_a_refused_queue_is_a_failing_job(broker, store, caplog):
    with (
        caplog.at_level("INFO", "gridboard"),
        run_collector(store, brokers=[{"url": broker.url, "queue": "/queue/closed.fts"}]),
    ):
        until(lambda: "not authorized to read" in caplog.text)


@pytest.fixture
def alias(broker, monkeypatch):
    """Makes the name `alias` stand for both loopback addresses, each with the port that is given for it."""
    if not broker.ipv6_port:
        pytest.skip("The loopback has no IPv6")
    resolve = socket.getaddrinfo

    def alias(ipv4_port, ipv6_port):
        ports = {"127.0.0.1": ipv4_port, "::1": ipv6_port}

        def resolve_alias(host, port, *rest, **options):
            if port != 1:
                return resolve(host, port, *rest, **options)
            names = [host] if host in ports else ports
            return [entry for name in names for entry in resolve(name, ports[name], *rest, **options)]

        monkeypatch.setattr(socket, "getaddrinfo", resolve_alias)
        return "stomp://alias:1"

    return alias


@pytest.mark.parametrize("family", ["IPv4", "IPv6"])
def test_a_broker_that_answers_in_one_family_is_read_with_no_alarm(broker, queue, alias, ledger, store, caplog, family):
    url = alias(broker.port, free_port()) if family == "IPv4" else alias(free_port(), broker.ipv6_port)
    broker.send(queue, ledger.make(10))
    with caplog.at_level("INFO", "gridboard"), run_collector(store, brokers=[{"url": url, "queue": queue}]):
        ledger.await_all()
        until(lambda: "not used" in caplog.text or "not used" in str(ledger.query("collectors")))
    findings = doctor.check_sources(CollectSettings(brokers=[Broker(url=url, queue=queue)]))
    assert [finding.level for finding in findings] == ["ok", "warning"]


def test_an_ipv6_broker_is_read_beside_an_ipv4_one(broker, queue, alias, ledger, store):
    def empty_broker(connection):
        connection.sendall(b"CONNECTED\nversion:1.1\n\n\0")
        while (data := connection.recv(4096)) and b"DISCONNECT" not in data:
            pass

    broker.send(queue, ledger.make(10))
    with (
        listening(empty_broker) as port,
        run_collector(store, brokers=[{"url": alias(port, broker.ipv6_port), "queue": queue}]),
    ):
        ledger.await_all()
    ledger.check()


@pytest.mark.parametrize(("name", "subscription"), [("/queue/both", ""), ("/topic/both", ""), ("/topic/both", "ours")])
def test_a_broker_with_both_families_counts_once(broker, alias, ledger, store, name, subscription):
    source = {"url": alias(broker.port, broker.ipv6_port), "queue": name, "subscription": subscription}
    with run_collector(store, brokers=[source]):
        until(lambda: [job["state"] for job in ledger.query("collectors") if name in job["job"]] == ["working"] * 2)
        broker.send(name, ledger.make(50))
        ledger.await_all()
    ledger.check()
