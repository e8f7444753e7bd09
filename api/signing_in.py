"""The token: in a header for scripts, or given once by a browser, which then keeps a cookie."""

import hashlib
import hmac
from datetime import timedelta
from urllib.parse import quote, urlencode

from flask import abort, g, make_response, redirect, render_template, request
from itsdangerous import BadData, URLSafeTimedSerializer
from werkzeug import Response

from api.problems import problem
from data.core import clock
from data.core.viewer import Viewer

_KEPT = timedelta(days=400)  # the longest that browsers allow
_RENEWED_AFTER = timedelta(days=1)
_LONGEST_NAME = 80


class SignIn:
    """The cookie is signed with the token, so all workers accept it and a new token signs everyone out."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()
        self._signer = URLSafeTimedSerializer(token, salt="sign-in", signer_kwargs={"digest_method": hashlib.sha256})
        # Browsers share cookies between the ports of a host, where there may be several servers.
        self._cookie = f"gridboard-{hashlib.sha256(self._token).hexdigest()[:4]}"

    def viewer(self) -> Viewer:
        """Who has shown the token. Anyone else is refused, and a browser that signs in is redirected."""
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._is_right(given):
            return Viewer(may_write=True)
        is_offered = _is_page() and "token" in request.values
        if is_offered and self._is_right(request.values["token"]):
            abort(self._welcome())
        if is_offered or (name := self._remembered()) is None:
            abort(_refusal(is_wrong=is_offered))
        return Viewer(name or None, may_write=True)

    def renewed(self, response: Response) -> Response:
        """A wall that keeps polling never has to sign in again."""
        return self._remember(response, g.renew) if "renew" in g and _is_page() else response

    def _is_right(self, given: str) -> bool:
        return hmac.compare_digest(given.strip().encode(), self._token)

    def _remembered(self) -> str | None:
        for cookie in request.cookies.getlist(self._cookie):
            try:
                name, signed = self._signer.loads(cookie, max_age=int(_KEPT.total_seconds()), return_timestamp=True)
            except BadData:
                continue
            if clock.now() - signed > _RENEWED_AFTER:
                g.renew = name
            return str(name)
        return None

    def _welcome(self) -> Response:
        name = " ".join(request.values.get("name", "").split())[:_LONGEST_NAME]
        return self._remember(redirect(_address_without_token(), 303), name)

    def _remember(self, response: Response, name: str) -> Response:
        is_secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
        # With no path a browser takes the page's folder, which is the URL prefix if there is one.
        response.set_cookie(
            self._cookie, self._signer.dumps(name), _KEPT, path=None, secure=is_secure, httponly=True, samesite="Lax"
        )
        return response


def _is_page() -> bool:
    return request.path.count("/") == 1


def _address_without_token() -> str:
    """Relative, since a proxy may have taken a prefix off the path."""
    dropped = ("token", "name") if "token" in request.args else ()
    rest = urlencode([pair for pair in request.args.items(multi=True) if pair[0] not in dropped])
    return f".{quote(request.path)}{'?' * bool(rest)}{rest}"


def _refusal(is_wrong: bool) -> Response:
    if _is_page() and "text/html" in request.headers.get("Accept", ""):
        page = render_template("sign_in.html", action=_address_without_token(), is_wrong=is_wrong)
        response = make_response(page, 401)
    else:
        response = problem("Send this server's token as `Authorization: Bearer TOKEN`.", 401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
