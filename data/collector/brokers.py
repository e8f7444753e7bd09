"""Consumes a STOMP 1.1 queue from every broker behind a name, with one thread and connection for each.

stomp.py writes and parses the frames. Its transport is not used: it cannot check a certificate against
a broker's name while connecting by address, nor read a folder of authorities, and it misses a TLS
connection that was cut.
"""

import re
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Self

from stomp.utils import Frame, calculate_heartbeats, convert_frame, parse_frame

from ..core.errors import GridboardError
from ..core.settings.collect import Broker
from . import credentials
from .jobs import Job, log
from .spool import Spool

PREFETCH = 5000
_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.05
_MAX_FRAME = 256 << 20  # ActiveMQ's own limit is 100 MB
_OPENING = re.compile(rb"[\r\n]*(?:(MESSAGE|CONNECTED|RECEIPT|ERROR)\n)?")
_LENGTH = re.compile(rb"\ncontent-length:(\d{1,12})\n")
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", ":": "\\c"})


class BrokerError(GridboardError):
    """A broker that cannot be reached, refuses us, or was lost."""


class Received(NamedTuple):
    command: bytes | None  # None for the rest of a body that had a NUL and no content-length
    head: bytes  # parsed only when needed: one acknowledgement covers a whole batch
    body: bytes

    def headers(self) -> dict[str, str]:
        return dict(parse_frame(self.head + b"\n\n").headers)


def addresses(broker: Broker) -> list[str]:
    """Of one family only, or a broker that has both would be subscribed to twice."""
    try:
        found = socket.getaddrinfo(broker.host, broker.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise BrokerError(f"Cannot resolve {broker.host}: {error}. Check the name and this machine's DNS.") from error
    family = min(entry[0] for entry in found)
    return sorted({str(entry[4][0]) for entry in found if entry[0] == family})


def split_frames(buffer: bytes) -> tuple[list[Received], int]:
    """Returns the whole frames at the start of a buffer, and how many bytes they take."""
    frames, at = [], 0
    while (end := buffer.find(b"\0", at)) >= 0:
        opening = _OPENING.match(buffer, at)
        assert opening
        gap = buffer.find(b"\n\n", opening.end() - 1, end) if opening[1] else -1
        if gap < 0:
            frames.append(Received(None, b"", buffer[at:end]))
        else:
            if length := _LENGTH.search(buffer, at, gap + 1):
                end = gap + 2 + int(length[1])
                if end >= len(buffer):
                    break
            frames.append(Received(opening[1], buffer[opening.start(1) : gap], buffer[gap + 2 : end]))
        at = end + 1
    return frames, at


class Connection:
    def __init__(self, broker: Broker, address: str) -> None:
        self._broker, self._password = broker, credentials.password(broker)
        self._pieces: list[bytes] = []
        self._size = 0
        self._send_every = self._dead_after = float("inf")
        self._heard = self._sent = time.monotonic()
        self.socket = _opened(broker, address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def log_in(self, as_subscriber: bool = True) -> None:
        broker, beat = self._broker, round(self._broker.heartbeat_seconds * 1000)
        # ActiveMQ allows no lateness at all, so we promise far fewer beats than we send.
        offer = max(3 * beat, 30_000), beat
        headers = {"accept-version": "1.1", "host": broker.host, "heart-beat": f"{offer[0]},{offer[1]}"}
        if broker.user:
            headers |= {"login": broker.user, "passcode": self._password}
        if broker.subscription and as_subscriber:
            headers["client-id"] = broker.subscription
        self._write(b"".join(convert_frame(Frame("CONNECT", headers))))
        reply = self._await(b"CONNECTED").headers()
        _, incoming = calculate_heartbeats(reply.get("heart-beat", "0,0").replace(" ", "").split(","), offer)
        self._send_every, self._dead_after = min(beat, offer[0] / 3) / 1000, 3 * incoming / 1000 or float("inf")

    def subscribe(self) -> None:
        headers = {"id": "1", "destination": self._broker.queue, "ack": "client", "activemq.prefetchSize": PREFETCH}
        durable = {"activemq.subscriptionName": self._broker.subscription} if self._broker.subscription else {}
        self._send("SUBSCRIBE", headers | durable)

    def acknowledge(self, last: Received) -> None:
        """Acknowledges a message and all before it."""
        self._send("ACK", {"subscription": "1", "message-id": last.headers()["message-id"]})

    def disconnect(self) -> None:
        """Disconnects, and waits for the receipt, which shows that the broker has taken every acknowledgement."""
        with suppress(BrokerError):
            self._send("DISCONNECT", {"receipt": "goodbye"})
            self._await(b"RECEIPT")

    def receive(self) -> list[Received]:
        """Waits a moment for frames, and keeps the heartbeats going."""
        if time.monotonic() - self._sent > self._send_every:
            self._write(b"\n")
        piece = self._read()
        if piece.strip(b"\r\n") or self._pieces:
            self._pieces.append(piece)
            self._size += len(piece)
        if self._size > _MAX_FRAME:
            raise BrokerError(f"The broker sent a frame of over {_MAX_FRAME >> 20} MB. Remove it from the queue.")
        if b"\0" not in piece:
            return []
        buffer = b"".join(self._pieces)
        frames, used = split_frames(buffer)
        rest = buffer[used:].lstrip(b"\r\n")
        self._pieces, self._size = [rest] if rest else [], len(rest)
        for frame in frames:
            if frame.command == b"ERROR":
                raise BrokerError(self._refusal(frame))
        return frames

    def _read(self) -> bytes:
        try:
            self.socket.settimeout(_POLL_SECONDS)
            piece = self.socket.recv(1 << 18)
        except TimeoutError:
            if time.monotonic() - self._heard > self._dead_after:
                raise BrokerError(f"No heartbeat from the broker for {self._dead_after:g} s.") from None
            return b""
        except OSError as error:
            raise BrokerError(_explained(error)) from error
        if not piece:
            raise BrokerError("The broker closed the connection.")
        self._heard = time.monotonic()
        return piece

    def _await(self, command: bytes) -> Received:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            for frame in self.receive():
                if frame.command == command:
                    return frame
        raise BrokerError(f"No STOMP reply in {_TIMEOUT_SECONDS} s. Check the port, and whether it wants TLS.")

    def _send(self, command: str, headers: dict[str, object]) -> None:
        escaped = {name: str(value).translate(_ESCAPES) for name, value in headers.items()}
        self._write(b"".join(convert_frame(Frame(command, escaped))))

    def _write(self, data: bytes) -> None:
        try:
            self.socket.settimeout(_TIMEOUT_SECONDS)
            self.socket.sendall(data)
        except OSError as error:
            raise BrokerError(_explained(error)) from error
        self._sent = time.monotonic()

    def _refusal(self, frame: Received) -> str:
        text = frame.headers().get("message") or frame.body.decode(errors="replace").partition("\n")[0]
        return f"The broker refused: {(text.replace(self._password, '***') if self._password else text)[:300]}"


def _opened(broker: Broker, address: str) -> socket.socket:
    context = credentials.tls_context(broker) if broker.uses_tls else None
    try:
        plain = socket.create_connection((address, broker.port), _TIMEOUT_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # for a broker that sends no heartbeats
        return context.wrap_socket(plain, server_hostname=broker.host) if context else plain
    except OSError as error:
        raise BrokerError(_explained(error)) from error


def _explained(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"The broker's certificate is not trusted: {error.verify_message.rstrip('.')}. "
            "Set `ca` to its authority, and use a host name that the certificate has."
        )
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason or error}. Check that the port speaks TLS and accepts our certificate."
    return f"Connection failed: {error.strerror or error}."


RESOLVE_SECONDS = 60.0
_BATCH_SECONDS = 0.25
_BATCH_MESSAGES = PREFETCH // 2  # so that the broker sends the next batch while this one is synced
_BATCH_BYTES = 16 << 20


def job(broker: Broker, spool: Spool) -> Job:
    # A wrong setting should stop the command, where a broker that is down should not.
    credentials.password(broker)
    if broker.uses_tls:
        credentials.tls_context(broker)
    if broker.is_lossy:
        log.warning("%s: a topic without `subscription` loses what is sent while we are away.", broker.title)
    listed: set[str] = set()
    consumers: dict[str, Job] = {}

    def follow_name(job: Job, stop: threading.Event) -> None:
        while not stop.is_set():
            found = addresses(broker)
            listed.update(found)
            listed.intersection_update(found)
            for address in found:
                if address not in consumers or consumers[address].state == "stopped":
                    run = partial(_consume, broker, address, spool, partial(listed.__contains__, address))
                    consumers[address] = Job(f"{broker.title} at {address}", run)
                    consumers[address].start(stop)
            job.parts = [consumer for consumer in consumers.values() if consumer.state != "stopped"]
            job.works("1 address" if len(found) == 1 else f"{len(found)} addresses")
            stop.wait(RESOLVE_SECONDS)

    return Job(broker.title, follow_name)


def _consume(
    broker: Broker, address: str, spool: Spool, is_listed: Callable[[], bool], job: Job, stop: threading.Event
) -> None:
    # A broker that leaves DNS still has messages to give. It is let go only once its connection ends.
    if not is_listed():
        return
    spool.check_room()
    rules = broker.rules()
    with Connection(broker, address) as connection:
        connection.log_in()
        connection.subscribe()
        while not stop.is_set():
            batch = _gather(connection)
            if batch:
                spool.put(rules, [frame.body for frame in batch])
            if last := next((frame for frame in reversed(batch) if frame.command), None):
                connection.acknowledge(last)
            job.works("connected over TLS" if broker.uses_tls else "connected", len(batch))
        connection.disconnect()


def _gather(connection: Connection) -> list[Received]:
    batch: list[Received] = []
    size, deadline = 0, time.monotonic() + _BATCH_SECONDS
    while time.monotonic() < deadline and len(batch) < _BATCH_MESSAGES and size < _BATCH_BYTES:
        for frame in connection.receive():
            if frame.command in (b"MESSAGE", None):
                batch.append(frame)
                size += len(frame.body)
    return batch
