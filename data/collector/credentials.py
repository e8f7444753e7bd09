"""Reads passwords and certificates, anew for each connection, so that renewing one needs no restart."""

import os
import ssl
from pathlib import Path

from ..core.errors import GridboardError
from ..core.settings.collect import Broker, TlsSettings


def password(broker: Broker) -> str:
    if broker.password_file:
        return _first_line(broker.password_file)
    if broker.user and broker.password_env not in os.environ:
        raise GridboardError(f"The user {broker.user} has no password. Set {broker.password_env} or password_file.")
    return os.environ[broker.password_env].partition("\n")[0] if broker.user else ""


def tls_context(server: TlsSettings) -> ssl.SSLContext:
    ca = server.ca
    try:
        is_folder = bool(ca and ca.is_dir())
        context = ssl.create_default_context(cafile=None if is_folder else ca, capath=ca if is_folder else None)
    except OSError as error:
        raise GridboardError(f"Cannot read the authorities in {ca}: {_cause(error)}.") from error
    if server.certificate:
        # Always given, or OpenSSL would stop to ask at a terminal.
        secret = _first_line(server.key_password_file) if server.key_password_file else ""
        try:
            context.load_cert_chain(server.certificate, server.key, secret)
        except OSError as error:
            raise GridboardError(
                f"Cannot use the certificate {server.certificate} with the key {server.key or 'in it'}: "
                f"{_cause(error)}. They must be a PEM pair, and an encrypted key needs key_password_file."
            ) from error
    return context


def _first_line(path: Path) -> str:
    try:
        line = path.read_text("utf-8-sig", errors="replace").partition("\n")[0].rstrip()
    except OSError as error:
        raise GridboardError(f"Cannot read the password file {path}: {error.strerror}.") from error
    if not line:
        raise GridboardError(f"The password file {path} has nothing on its first line.")
    return line


def _cause(error: OSError) -> str:
    return str(error.reason or "not readable as PEM" if isinstance(error, ssl.SSLError) else error.strerror)
