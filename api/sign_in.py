"""Signing in and out with the token. A script sends it in a header; a browser gives it once, and keeps a cookie."""

import hashlib
import hmac
import secrets
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote, urlencode

from flask import Flask, abort, g, make_response, redirect, render_template, request
from itsdangerous import BadData, URLSafeSerializer
from werkzeug import Response

from api.routes import problem
from data.core import clock
from data.query.session import Viewer

_LIFETIME = timedelta(days=30)  # from signing in
_WALL_LIFETIME = timedelta(days=400)  # from its last visit; browsers keep no cookie longer
_RENEW_AFTER = timedelta(days=1)
_MAX_NAME = 80  # characters, as in the form


@dataclass(frozen=True)
class Login:
    """One browser's session, as its cookie holds it."""

    id: str
    name: str
    is_wall: bool
    issued: float  # seconds since 1970

    @property
    def lifetime(self) -> timedelta:
        return _WALL_LIFETIME if self.is_wall else _LIFETIME

    @property
    def age(self) -> timedelta:
        return timedelta(seconds=clock.now().timestamp() - self.issued)


class SignIn:
    """The cookie is signed with the token, so all workers accept it and a new token signs everyone out.

    Signing out leaves an empty file in `signed_out`, named by the login's id. That is how every worker, also after a
    restart, knows to refuse a copy of the cookie.
    """

    def __init__(self, token: str, signed_out: Path) -> None:
        self._token, self._signed_out = token.encode(), signed_out
        self._signer = URLSafeSerializer(token, salt="login", signer_kwargs={"digest_method": hashlib.sha256})
        # Browsers share cookies between the ports of a host, where there may be several servers.
        self._cookie = f"gridboard-{hashlib.sha256(self._token).hexdigest()[:4]}"

    def register(self, server: Flask) -> None:
        server.after_request(self._renew_wall)
        server.add_url_rule("/sign-out", "sign_out", self._sign_out, methods=["POST"])

    def authenticate(self) -> Viewer:
        """Returns who has shown the token. Anyone else is refused, and a browser that signs in is redirected."""
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._is_token(given):
            return Viewer(may_write=True)
        if _is_page() and "token" in request.values:
            abort(self._sign_in() if self._is_token(request.values["token"]) else _challenge(is_wrong=True))
        if (login := self._read_cookie()) is None:
            abort(_challenge(is_wrong=False))
        g.login = login
        return Viewer(login.name or None, may_write=True)

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.strip().encode(), self._token)

    def _read_cookie(self) -> Login | None:
        for cookie in request.cookies.getlist(self._cookie):
            try:
                login = Login(**self._signer.loads(cookie))
            except BadData:
                continue
            if login.age < login.lifetime and not (self._signed_out / login.id).exists():
                return login
        return None

    def _sign_in(self) -> Response:
        name = " ".join(request.values.get("name", "").split())[:_MAX_NAME]
        # The form has a box to tick. A kiosk, which signs in by its address, is known by its page.
        is_wall = "wall" in request.form if request.method == "POST" else request.path == "/wall"
        login = Login(secrets.token_hex(16), name, is_wall, clock.now().timestamp())
        return self._set_cookie(redirect(_address_without_token(), 303), login)

    def _sign_out(self) -> Response:
        response = redirect("./", 303)
        if login := g.pop("login", None):
            try:
                self._revoke(login)
            except OSError as error:
                message = f"You are still signed in: cannot write to {self._signed_out} ({error.strerror})."
                return problem(f"{message} It lies beside the file that the setting `notes` names.", 503)
            response.delete_cookie(self._cookie, path=None)
        return response

    def _revoke(self, login: Login) -> None:
        self._signed_out.mkdir(parents=True, exist_ok=True)
        (self._signed_out / login.id).touch()
        # No cookie outlives the longest lifetime, so older files refuse nothing.
        oldest = (clock.now() - _WALL_LIFETIME - _RENEW_AFTER).timestamp()
        for path in self._signed_out.iterdir():
            if path.stat().st_mtime < oldest:
                path.unlink(missing_ok=True)

    def _renew_wall(self, response: Response) -> Response:
        """Renews a wall's cookie once a day, so that one which keeps polling never has to sign in again."""
        login = g.get("login")
        if login and login.is_wall and login.age > _RENEW_AFTER and _is_page():
            return self._set_cookie(response, replace(login, issued=clock.now().timestamp()))
        return response

    def _set_cookie(self, response: Response, login: Login) -> Response:
        is_secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
        value = self._signer.dumps(asdict(login))
        # With no path a browser takes the page's folder, which is the URL prefix if there is one.
        response.set_cookie(
            self._cookie, value, login.lifetime, path=None, secure=is_secure, httponly=True, samesite="Lax"
        )
        return response


def has_login() -> bool:
    """Tells whether this request came from a browser that signed in with the token, and so can sign out."""
    return "login" in g


def _is_page() -> bool:
    return request.path.count("/") == 1


def _address_without_token() -> str:
    """Returns the request's address as a relative one, since a proxy may have taken a prefix off the path."""
    dropped = ("token", "name") if "token" in request.args else ()
    rest = urlencode([pair for pair in request.args.items(multi=True) if pair[0] not in dropped])
    path = "/" if request.endpoint == "sign_out" else quote(request.path)
    return f".{path}?{rest}" if rest else f".{path}"


def _challenge(is_wrong: bool) -> Response:
    """Returns the 401: a form for a browser, and a message for a script."""
    if _is_page() and "text/html" in request.headers.get("Accept", ""):
        page = render_template(
            "sign_in.html",
            action=_address_without_token(),
            is_wrong=is_wrong,
            is_wall=request.path == "/wall",
            days=_LIFETIME.days,
        )
        response = make_response(page, 401)
    else:
        response = problem("Send this server's token as `Authorization: Bearer TOKEN`.", 401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
