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
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple, Self

from stomp.utils import Frame, calculate_heartbeats, convert_frame, parse_frame

from ..core.errors import GridboardError
from ..core.settings.collect import Broker
from ..feeds.privacy import scrub_text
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
_CONNECT_ESCAPES = str.maketrans({"\\": "\\\\"})
RESOLVE_SECONDS = 60.0
_GRACE_SECONDS = 1  # for the other addresses to connect, before one that failed is called faulty
_BATCH_SECONDS = 0.25
_BATCH_MESSAGES = PREFETCH // 2  # so that the broker sends the next batch while this one is synced
_BATCH_BYTES = 16 << 20


class BrokerError(GridboardError):
    """A broker that cannot be reached, refuses us, or was lost."""


class Received(NamedTuple):
    command: bytes | None  # None for the rest of a body that had a NUL and no content-length
    head: bytes  # parsed only when needed: one acknowledgement covers a whole batch
    body: bytes

    def headers(self) -> dict[str, str]:
        return dict(parse_frame(self.head + b"\n\n").headers)


def addresses(broker: Broker) -> list[str]:
    """Resolves the name in both families, since some of its brokers may have IPv6 alone."""
    try:
        found = socket.getaddrinfo(broker.host, broker.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise BrokerError(f"Cannot resolve {broker.host}: {error}. Check the name and this machine's DNS.") from error
    return sorted({str(entry[4][0]) for entry in found}, key=lambda address: (_family(address), address))


def _family(address: str) -> str:
    return "IPv6" if ":" in address else "IPv4"


def is_spare(address: str, error: GridboardError, working: Iterable[str]) -> bool:
    """Tells whether an address that failed is most likely a second way to a broker that is being read.

    So it is when only the other family works, or when a connection in that family holds our durable subscription.
    """
    families = set(map(_family, working))
    is_held = "already connected" in str(error)  # ActiveMQ's words for a client-id that is in use
    return bool(families - {_family(address)}) and (is_held or _family(address) not in families)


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
    """A STOMP session with the broker at one address."""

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
        # STOMP exempts this frame from escaping, but ActiveMQ unescapes it all the same. Doubling only the
        # backslash satisfies both kinds of broker wherever one text can.
        self._send("CONNECT", headers, _CONNECT_ESCAPES)
        reply = self._await(b"CONNECTED").headers()
        _, incoming = calculate_heartbeats(reply.get("heart-beat", "0,0").replace(" ", "").split(","), offer)
        self._send_every, self._dead_after = min(beat, offer[0] / 3) / 1000, 3 * incoming / 1000 or float("inf")

    def subscribe(self) -> None:
        headers = {"id": "1", "destination": self._broker.queue, "ack": "client", "activemq.prefetchSize": PREFETCH}
        durable = {"activemq.subscriptionName": self._broker.subscription} if self._broker.subscription else {}
        self._send("SUBSCRIBE", headers | durable)

    def check_queue(self) -> None:
        """Raises `BrokerError` if we may not read the queue. It takes no message: it browses, and acknowledges none."""
        headers = {"id": "1", "destination": self._broker.queue, "ack": "client", "activemq.prefetchSize": 1}
        browsing = {"browser": "true"} if self._broker.queue.startswith("/queue/") else {}
        self._send("SUBSCRIBE", {**headers, **browsing, "receipt": "subscribed"})
        self._await(b"RECEIPT")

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

    def _send(self, command: str, headers: Mapping[str, object], escapes: Mapping[int, str] = _ESCAPES) -> None:
        escaped = {name: str(value).translate(escapes) for name, value in headers.items()}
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


def job(broker: Broker, spool: Spool) -> Job:
    """Makes the job that follows a broker's name in DNS, and starts a job for each of its addresses."""
    # A wrong setting should stop the command, where a broker that is down should not.
    credentials.password(broker)
    if broker.uses_tls:
        credentials.tls_context(broker)
    if broker.is_lossy:
        log.warning("%s: a topic without `subscription` loses what is sent while we are away.", broker.title)
    return Job(broker.title, _Consumers(broker, spool).follow_name)


class _Consumers:
    """The connections to all addresses of one name. A broker with two addresses shares its messages between them."""

    def __init__(self, broker: Broker, spool: Spool) -> None:
        self._broker, self._spool = broker, spool
        self._listed: list[str] = []
        self._connected: set[str] = set()
        self._jobs: dict[str, Job] = {}

    def follow_name(self, job: Job, stop: threading.Event) -> None:
        while not stop.is_set():
            self._listed = addresses(self._broker)
            for address in self._listed:
                if address not in self._jobs or self._jobs[address].state == "stopped":
                    self._jobs[address] = Job(f"{self._broker.title} at {address}", partial(self._run, address))
                    self._jobs[address].start(stop)
            job.parts = [consumer for consumer in self._jobs.values() if consumer.state != "stopped"]
            job.works("1 address" if len(self._listed) == 1 else f"{len(self._listed)} addresses")
            stop.wait(RESOLVE_SECONDS)

    def _run(self, address: str, job: Job, stop: threading.Event) -> None:
        # A broker that leaves DNS still has messages to give. It is let go only once its connection ends.
        while address in self._listed and not stop.is_set():
            try:
                self._consume(address, job, stop)
            except BrokerError as error:
                if len(set(map(_family, self._listed))) > 1:
                    stop.wait(_GRACE_SECONDS)
                if not is_spare(address, error, self._connected.copy()):
                    raise
                job.works(f"not used, since the other family of addresses works. {scrub_text(str(error))}")
                stop.wait(RESOLVE_SECONDS / 4)

    def _consume(self, address: str, job: Job, stop: threading.Event) -> None:
        self._spool.check_room()
        rules = self._broker.rules()
        with Connection(self._broker, address) as connection, ExitStack() as ending:
            connection.log_in()
            connection.subscribe()
            ending.callback(self._connected.discard, address)
            while not stop.is_set():
                batch = _receive_batch(connection)
                self._connected.add(address)
                if batch:
                    self._spool.put(rules, [frame.body for frame in batch])
                if last := next((frame for frame in reversed(batch) if frame.command), None):
                    connection.acknowledge(last)
                job.works("connected over TLS" if self._broker.uses_tls else "connected", len(batch))
            connection.disconnect()


def _receive_batch(connection: Connection) -> list[Received]:
    batch: list[Received] = []
    size, deadline = 0, time.monotonic() + _BATCH_SECONDS
    while time.monotonic() < deadline and len(batch) < _BATCH_MESSAGES and size < _BATCH_BYTES:
        for frame in connection.receive():
            if frame.command in (b"MESSAGE", None):
                batch.append(frame)
                size += len(frame.body)
    return batch
