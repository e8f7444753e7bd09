import os
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.collector import brokers
from data.collector.brokers import split_frames
from data.core.errors import GridboardError
from data.core.settings import load_settings
from data.core.settings.collect import Broker
from tests.support.activemq import until
from tests.support.collector import body, listening, run_collector
from tests.support.programs import gridboard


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
