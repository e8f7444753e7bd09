"""Checks of the sources that the settings name, and of their certificates. No message is taken."""

import os
import ssl
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography import x509

from ..collector import credentials, downloads
from ..collector.brokers import Connection, addresses
from ..core import clock, units
from ..core.errors import GridboardError
from ..core.settings.collect import Broker, CollectSettings, Download, TlsSettings
from .finding import Finding

_NOTICE = timedelta(days=30)
_PROXY_EXTENSION = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")


def examine(collect: CollectSettings) -> Iterator[Finding]:
    for server in collect.brokers + collect.downloads:
        yield from _secrets(server)
        try:
            if server.certificate:
                yield from _certificate(server, server.certificate)
            yield from _broker(server) if isinstance(server, Broker) else _download(server)
        except GridboardError as error:
            yield Finding("problem", server.title, str(error))
    for source in collect.dirqs + collect.folders:
        if os.path.isdir(source.path) and os.access(source.path, os.R_OK | os.W_OK | os.X_OK):  # noqa: PTH112
            yield Finding("ok", source.title, f"{source.path} can be read and emptied.")
        else:
            text = f"{source.path} is not a folder that this user can read and write."
            yield Finding("problem", source.title, text, "Create it, or give the collector's user those rights.")


def _secrets(server: Broker | Download) -> Iterator[Finding]:
    key = server.key or server.certificate
    for path in (key, server.key_password_file, server.password_file if isinstance(server, Broker) else None):
        if path and os.access(path, os.R_OK) and path.stat().st_mode & 0o004:
            yield Finding("warning", server.title, f"Every user can read {path}.", f"chmod o-r {path}")


def _certificate(server: TlsSettings, path: Path) -> Iterator[Finding]:
    credentials.tls_context(server)
    try:
        certificate = x509.load_pem_x509_certificates(path.read_bytes())[0]
        is_proxy = any(extension.oid == _PROXY_EXTENSION for extension in certificate.extensions)
    except ValueError as error:
        raise GridboardError(f"{path} is not a well-formed certificate: {error}. Ask for a new one.") from error
    if is_proxy:
        cure = "Use the host or robot certificate itself."
        yield Finding("warning", "certificate", f"{path} is a proxy, which WLCG's brokers refuse.", cure)
    if certificate.not_valid_before_utc > clock.now():
        text = f"{path} is not valid until {units.moment(certificate.not_valid_before_utc)} UTC."
        yield Finding("problem", "certificate", text, "Check this machine's clock.")
    else:
        yield _expiry(str(path), certificate.not_valid_after_utc, "Renew it. The collector needs no restart.")


def _expiry(what: str, end: datetime, cure: str) -> Finding:
    left = end - clock.now()
    if left < timedelta(0):
        return Finding("problem", "certificate", f"{what} expired on {units.date(end)}.", cure)
    if left < _NOTICE:
        return Finding("warning", "certificate", f"{what} expires in {units.duration(left)}.", cure)
    return Finding("ok", "certificate", f"{what} is valid until {units.date(end)}.")


def _broker(broker: Broker) -> Iterator[Finding]:
    if broker.is_lossy:
        text = "A topic without a durable subscription loses what is sent while the collector is down."
        yield Finding("warning", broker.title, text, "Set `subscription`, or ask for a queue.")
    if broker.user and not broker.uses_tls:
        cure = "Use stomp+ssl:// if the broker offers it."
        yield Finding("warning", broker.title, "The password crosses the network in plain text.", cure)
    for address in addresses(broker):
        try:
            with Connection(broker, address) as connection:
                connection.log_in(as_subscriber=False)
                tls = connection.socket if isinstance(connection.socket, ssl.SSLSocket) else None
                peer = tls and tls.getpeercert(binary_form=True)
                connection.disconnect()
        except GridboardError as error:
            cure = "Check the URL, the login and any firewall. The collector keeps trying meanwhile."
            yield Finding("problem", broker.title, f"{address}: {error}", cure)
            continue
        yield Finding("ok", broker.title, f"{address} accepts our login{' over TLS' * broker.uses_tls}.")
        if peer:
            end = x509.load_der_x509_certificate(peer).not_valid_after_utc
            yield _expiry(f"That of the broker at {address}", end, "Tell the broker's operators.")


def _download(source: Download) -> Iterator[Finding]:
    with TemporaryDirectory() as folder:
        downloads.fetch(source, path := Path(folder) / "download")
        yield Finding("ok", source.title, f"It answers with {units.volume(path.stat().st_size)}.")
