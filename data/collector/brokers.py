"""Consuming a queue from every broker behind a name."""

import threading
import time
from collections.abc import Callable
from functools import partial

from ..core.settings.collect import Broker
from . import credentials
from .connection import PREFETCH, Connection, Received, addresses
from .jobs import Job, log
from .spool import Spool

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
            job.works(f"{len(found)} address{'es' * (len(found) != 1)}")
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
        connection.say_goodbye()


def _gather(connection: Connection) -> list[Received]:
    batch: list[Received] = []
    size, deadline = 0, time.monotonic() + _BATCH_SECONDS
    while time.monotonic() < deadline and len(batch) < _BATCH_MESSAGES and size < _BATCH_BYTES:
        for frame in connection.receive():
            if frame.command in (b"MESSAGE", None):
                batch.append(frame)
                size += len(frame.body)
    return batch
