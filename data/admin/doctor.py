"""`gridboard doctor`: checks of a store, its machine and its sources, each with its cure."""

import os
import shutil
import ssl
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from cryptography import x509

from ..collector import credentials, downloads
from ..collector.brokers import Connection, addresses, is_spare
from ..collector.spool import Spool
from ..core import clock, units
from ..core.errors import GridboardError
from ..core.settings import Settings
from ..core.settings.collect import Broker, CollectSettings, Download, TlsSettings
from ..incidents import ledger
from ..ingest import rejects
from ..query.source import LocalSource
from ..store import Store
from ..store.transaction import MANIFEST
from ..transfers.health import freshness
from . import damage
from .resources import Collectors, is_rollup

_CLOCK_SLACK = timedelta(minutes=1)
_MAX_QUEUE_AGE = timedelta(minutes=5)  # a collector loads its queue every few seconds
_MAX_FILES_NAMED = 5
_EXPIRY_NOTICE = timedelta(days=30)
_PROXY_EXTENSION = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")  # proxyCertInfo, of RFC 3820


@dataclass(frozen=True)
class Check:
    """One line of the report."""

    level: Literal["ok", "warning", "problem"]
    subject: str
    text: str
    cure: str = ""


def examine(settings: Settings, store: Store, deep: bool = False) -> Iterator[Check]:
    """Runs every check. With `deep`, every stored file is read in full."""
    try:
        yield from _check_store(settings, store, deep)
    except GridboardError as error:
        yield Check("problem", "store", str(error))
    yield from _check_disk(settings, store)
    yield from check_sources(settings.collect)


def _check_store(settings: Settings, store: Store, deep: bool) -> Iterator[Check]:
    snapshot = store.snapshot()
    if not snapshot.id:
        yield Check("warning", "store", f"There is none at {store.root}.", "`ingest` or `collect` creates it.")
        return
    damaged = damage.find_damaged(store, deep)
    yield from _report_damage(damaged)
    if not damaged:
        count = sum(len(snapshot.paths(table)) for table in snapshot.tables)
        checked = "are as they were written" if deep else "are there. --deep also compares their checksums"
        yield Check("ok", "store", f"{store.root}: all {count:,} files {checked}.")
    if snapshot.needs_migration:  # The other checks read its tables.
        return
    yield _check_clock(store)
    yield from _check_queue(store)
    yield from _check_collectors(settings, store)
    if count := sum(file.rows for file in snapshot.files(rejects.TABLE)):
        text = f"{units.counted(count, 'record')} could not be read."
        yield Check("warning", "set aside", text, "`gridboard aside` says why, and can retry or discard them.")
    state = freshness(LocalSource(store).session())
    is_late = state.stale or state.silent
    cure = "If it should be live, check the collector and its producers; `gridboard query health` has each feed."
    yield Check("warning" if is_late else "ok", "data", f"{state.label()}.", cure if is_late else "")


def _report_damage(damaged: list[damage.DamagedFile]) -> Iterator[Check]:
    by_cure = defaultdict(list)
    for one in damaged:
        by_cure[_prescribe(one)].append(f"{one.file.path} {one.defect.text}")
    for cure, texts in by_cure.items():
        text = "; ".join(texts[:_MAX_FILES_NAMED])
        if len(texts) > _MAX_FILES_NAMED:
            text += f"; and {len(texts) - _MAX_FILES_NAMED:,} more"
        yield Check("problem", "store", f"{text}.", cure)


def _prescribe(one: damage.DamagedFile) -> str:
    if not one.defect.is_lost:
        return "Check the disk, and let this user read the store (chown, chmod)."
    if is_rollup(one.table):
        return "`gridboard rebuild` remakes rollups. That of a pruned day must be copied from a backup."
    if one.table in (ledger.TABLE, ledger.CHECKPOINTS):
        return (
            "Copy the file of the same name from a backup. With none, run `gridboard doctor --deep --forget` and "
            "`gridboard rebuild`, which finds the incidents again. Some may get a new id, and so lose their notes."
        )
    return (
        "Copy the file of the same name from a backup. With none, run `gridboard doctor --deep --forget`, "
        "load that period's input again, and run `gridboard rebuild`."
    )


def _check_clock(store: Store) -> Check:
    loads = [datetime.fromisoformat(feed["last_load"]) for feed in store.snapshot().metadata.get("feeds", {}).values()]
    written = max([datetime.fromtimestamp((store.root / MANIFEST).stat().st_mtime, UTC), *loads])
    if (ahead := written - clock.now()) <= _CLOCK_SLACK:
        return Check("ok", "clock", f"{units.moment(clock.now())} UTC, no earlier than the last write.")
    return Check(
        "problem",
        "clock",
        f"The store was written {units.duration(ahead)} in the future: this clock was set back, or a writer's is "
        "ahead. Recent windows look empty, and records dated over a day ahead are set aside.",
        "Correct the clock (`timedatectl set-ntp true`), then run `gridboard aside --retry`.",
    )


def _check_queue(store: Store) -> Iterator[Check]:
    spool = Spool(store.root)
    if broken := spool.waiting("damaged"):
        yield Check(
            "problem",
            "queue",
            f"The disk has damaged {len(broken):,} of the batches in {spool.folder}; their messages are not loaded.",
            "Check the disk. `gridboard ingest FILE.damaged` saves what is left; then delete the file.",
        )
    waiting = spool.waiting()
    if waiting and (age := timedelta(seconds=clock.now().timestamp() - waiting[0].since)) > _MAX_QUEUE_AGE:
        size = units.volume(sum(batch.size for batch in waiting))
        text = f"{size} of messages have waited on disk for up to {units.duration(age)}."
        yield Check("warning", "queue", text, "Start `gridboard collect`; if it runs, its log says what holds it up.")


def _check_collectors(settings: Settings, store: Store) -> Iterator[Check]:
    jobs = LocalSource(store).query(Collectors()).records()
    running = {job["collector"] for job in jobs if job["state"] not in ("stopped", "silent")}
    for job in jobs:
        if job["state"] == "failing":
            text = f"{job['job']}, since {units.moment(job['since'])} UTC: {job['detail']}"
            yield Check("problem", "collector", text, "It tries again by itself once the cause is removed.")
    if running:
        yield Check("ok", "collector", f"Running: {', '.join(sorted(running))}.")
    elif jobs or settings.collect.sources():
        yield Check("warning", "collector", "None is running.", "Start `gridboard collect`, or its systemd unit.")


def _check_disk(settings: Settings, store: Store) -> Iterator[Check]:
    folder = next(path for path in (store.root, *store.root.parents) if os.path.exists(path))  # noqa: PTH110
    if not os.access(folder, os.W_OK):
        cure = "Run as the store's owner. A server alone needs only to read."
        yield Check("warning", "disk", f"This user cannot write to {folder}.", cure)
    total, _, free = shutil.disk_usage(folder)
    text, minimum = f"{units.volume(free)} of {units.volume(total)} is free.", settings.collect.min_free_gb * 1e9
    cure = "Free some, or drop old raw records with `gridboard prune`."
    if free < minimum:
        yield Check("problem", "disk", f"{text} Below {units.volume(minimum)} nothing is collected.", cure)
    elif free < 5 * minimum:
        yield Check("warning", "disk", text, cure)
    else:
        yield Check("ok", "disk", text)


def check_sources(collect: CollectSettings) -> Iterator[Check]:
    """Checks each source that the settings name, and its certificates. No message is taken."""
    for server in collect.brokers + collect.downloads:
        yield from _check_secrets(server)
        try:
            if server.certificate:
                yield from _check_certificate(server, server.certificate)
            yield from _check_broker(server) if isinstance(server, Broker) else _check_download(server)
        except GridboardError as error:
            yield Check("problem", server.title, str(error))
    for source in collect.dirqs + collect.folders:
        if os.path.isdir(source.path) and os.access(source.path, os.R_OK | os.W_OK | os.X_OK):  # noqa: PTH112
            yield Check("ok", source.title, f"{source.path} can be read and emptied.")
        else:
            text = f"{source.path} is not a folder that this user can read and write."
            yield Check("problem", source.title, text, "Create it, or give the collector's user those rights.")


def _check_secrets(server: Broker | Download) -> Iterator[Check]:
    key = server.key or server.certificate
    for path in (key, server.key_password_file, server.password_file if isinstance(server, Broker) else None):
        if path and os.access(path, os.R_OK) and path.stat().st_mode & 0o004:
            yield Check("warning", server.title, f"Every user can read {path}.", f"chmod o-r {path}")


def _check_certificate(server: TlsSettings, path: Path) -> Iterator[Check]:
    credentials.tls_context(server)
    try:
        certificate = x509.load_pem_x509_certificates(path.read_bytes())[0]
        is_proxy = any(extension.oid == _PROXY_EXTENSION for extension in certificate.extensions)
    except ValueError as error:
        raise GridboardError(f"{path} is not a well-formed certificate: {error}. Ask for a new one.") from error
    if is_proxy:
        cure = "Use the host or robot certificate itself."
        yield Check("warning", "certificate", f"{path} is a proxy, which WLCG's brokers refuse.", cure)
    if certificate.not_valid_before_utc > clock.now():
        text = f"{path} is not valid until {units.moment(certificate.not_valid_before_utc)} UTC."
        yield Check("problem", "certificate", text, "Check this machine's clock.")
    else:
        yield _check_expiry(str(path), certificate.not_valid_after_utc, "Renew it. The collector needs no restart.")


def _check_expiry(what: str, end: datetime, cure: str) -> Check:
    left = end - clock.now()
    if left < timedelta(0):
        return Check("problem", "certificate", f"{what} expired on {units.date(end)}.", cure)
    if left < _EXPIRY_NOTICE:
        return Check("warning", "certificate", f"{what} expires in {units.duration(left)}.", cure)
    return Check("ok", "certificate", f"{what} is valid until {units.date(end)}.")


def _check_broker(broker: Broker) -> Iterator[Check]:
    if broker.is_lossy:
        text = "A topic without a durable subscription loses what is sent while the collector is down."
        yield Check("warning", broker.title, text, "Set `subscription`, or ask for a queue.")
    if broker.user and not broker.uses_tls:
        cure = "Use stomp+ssl:// if the broker offers it."
        yield Check("warning", broker.title, "The password crosses the network in plain text.", cure)
    working, failed = [], {}
    for address in addresses(broker):
        try:
            with Connection(broker, address) as connection:
                connection.log_in(as_subscriber=False)
                connection.check_queue()
                tls = connection.socket if isinstance(connection.socket, ssl.SSLSocket) else None
                peer = tls and tls.getpeercert(binary_form=True)
                connection.disconnect()
        except GridboardError as error:
            failed[address] = error
            continue
        working.append(address)
        login = "our login over TLS" if broker.uses_tls else "our login"
        yield Check("ok", broker.title, f"{address} accepts {login}, and lets us read {broker.queue}.")
        if peer:
            end = x509.load_der_x509_certificate(peer).not_valid_after_utc
            yield _check_expiry(f"That of the broker at {address}", end, "Tell the broker's operators.")
    for address, failure in failed.items():
        if is_spare(address, failure, working):
            cure = "The name's other family of addresses works. This matters only if a broker has no address there."
            yield Check("warning", broker.title, f"{address}: {failure}", cure)
        else:
            cure = "Check the URL, the login, its right to the queue, and any firewall. The collector keeps trying."
            yield Check("problem", broker.title, f"{address}: {failure}", cure)


def _check_download(source: Download) -> Iterator[Check]:
    with TemporaryDirectory() as folder:
        downloads.fetch(source, path := Path(folder) / "download")
        yield Check("ok", source.title, f"It answers with {units.volume(path.stat().st_size)}.")
