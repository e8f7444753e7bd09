"""Access control, and the browser's security headers. The checks run before every route, Dash's own included."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from flask import Flask, Response, abort, g, request

from api.routes import problem
from api.sign_in import SignIn
from data.core.settings import Settings
from data.query.session import CURRENT, NOBODY, Viewer

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_MAX_REQUEST_BYTES = 2 * 10**6  # the largest real one is a federation's request that lists runs or collections


def register(server: Flask, settings: Settings, signed_out: Path) -> None:
    """Adds the checks. Call it before anything else adds a hook. `signed_out` is a folder for `SignIn`."""
    server.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    hosts = _own_names(settings)
    sign_in = SignIn(settings.token.get_secret_value(), signed_out) if settings.token else None
    if sign_in:
        sign_in.register(server)

    @server.before_request
    def admit() -> None:
        _check_host(hosts)
        _check_origin()
        if request.content_encoding:  # Dash would unpack it, whatever its size
            _refuse("A request's body must not be compressed.", 415)
        g.viewer_before = CURRENT.set(_authenticate(settings, sign_in))

    @server.teardown_request
    def forget(_error: BaseException | None) -> None:
        if "viewer_before" in g:
            CURRENT.reset(g.pop("viewer_before"))


def _authenticate(settings: Settings, sign_in: SignIn | None) -> Viewer:
    if settings.public:
        return NOBODY
    if not settings.authenticates:
        if not is_local():
            _refuse("This server answers only its own machine. To share it, set a token or use --public.", 403)
        return Viewer(may_write=True)
    if name := _identity(settings):
        return Viewer(name, may_write=True)
    if not sign_in:
        _refuse("Come through the single-sign-on proxy.", 401)
    return sign_in.authenticate()


def _identity(settings: Settings) -> str | None:
    peer = _address(request.remote_addr)
    if settings.identity_header and peer and any(peer in network for network in settings.trusted_proxies):
        # WSGI hands over a header's bytes as Latin-1, and proxies write names in UTF-8.
        return request.headers.get(settings.identity_header, "").encode("latin-1").decode(errors="replace").strip()
    return None


def is_local() -> bool:
    """Tells whether the request began on this machine. A proxy here may be speaking for someone elsewhere."""
    forwarded = [request.headers.get(name, "") for name in ("X-Forwarded-For", "X-Real-IP")]
    texts = [text for text in ",".join([request.remote_addr or "", *forwarded]).split(",") if text.strip()]
    return "Forwarded" not in request.headers and all((peer := _address(text)) and peer.is_loopback for text in texts)


def _address(text: str | None) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address((text or "").strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _own_names(settings: Settings) -> set[str]:
    names = ["localhost", socket.gethostname(), settings.host, *settings.allowed_hosts]
    if not settings.is_loopback:
        names.append(socket.getfqdn())
    return {_host_name(name.removeprefix("*")) for name in names}


def _host_name(text: str) -> str:
    try:
        return (urlsplit(text if "//" in text else f"//{text}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _check_host(hosts: set[str]) -> None:
    """Refuses a foreign `Host`, against DNS rebinding: a site that points its name here could read our replies.

    That attack needs a name, so a bare IP address is always accepted.
    """
    name = _host_name(request.headers.get("Host", ""))
    domains = tuple(host for host in hosts if host.startswith("."))
    if not (name and (name in hosts or name.endswith(domains) or _address(name))):
        _refuse(f"Host: this server is not known as '{name}'. Add the name to the setting allowed_hosts.", 400)


def _check_origin() -> None:
    """Refuses a POST from another site's page. Scripts name no origin, and carry no cookie that could be abused."""
    if request.method in _SAFE_METHODS:
        return
    if site := request.headers.get("Sec-Fetch-Site"):  # sent only over HTTPS and to loopback
        is_ours = site in ("same-origin", "none")
    else:
        hosts = (request.headers.get("Host"), request.headers.get("X-Forwarded-Host"))
        is_ours = request.origin is None or request.origin.partition("://")[2] in filter(None, hosts)
    if not is_ours:
        _refuse("A page from another origin may not post here. A proxy must pass on the Host header.", 403)


def _refuse(message: str, status: int) -> NoReturn:
    abort(problem(message, status))


def add_security_headers(server: Flask, script_hashes: Sequence[str], embedded_in: Sequence[str]) -> None:
    """Tells browsers what our pages may load, and who may embed or cache them."""
    policy = {
        "default-src": ["'self'"],
        # Injected and foreign scripts stay blocked. Tools that drive a browser need eval to wait for a page.
        "script-src": ["'self'", "'unsafe-eval'", *script_hashes],
        "style-src": ["'self'", "'unsafe-inline'"],  # Plotly and AG Grid write their own
        "img-src": ["'self'", "data:", "blob:"],  # icons, and figures saved as pictures
        "font-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'self'", *embedded_in],
    }
    headers = {
        "Content-Security-Policy": "; ".join(f"{name} {' '.join(sources)}" for name, sources in policy.items()),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-cache",
        **({} if embedded_in else {"X-Frame-Options": "SAMEORIGIN"}),
    }

    @server.after_request
    def add_headers(response: Response) -> Response:
        for name, value in headers.items():
            response.headers.setdefault(name, value)
        # A cache on the way must not hand one person's reply to another who has not signed in.
        response.cache_control.public, response.cache_control.private = False, True
        return response
