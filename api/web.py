"""What the pages need from the server besides Dash: stylesheets, compression, and the poll."""

import hashlib
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from flask import Blueprint, Flask, Response, jsonify, redirect, request
from flask_compress import Compress
from werkzeug import Response as BaseResponse

from api.routes import problem
from api.sign_in import has_login
from data.core.errors import GridboardError, NoMemberError
from data.query.formats import FORMATS
from data.query.session import SessionFactory
from data.transfers.health import freshness

STYLESHEETS = ["./bootstrap/css/bootstrap.min.css", "./bootstrap/css/font/bootstrap-icons.min.css"]
_TEXT = ("text/html", "text/css", "text/plain", "text/javascript", "application/javascript", "image/svg+xml")


def register(server: Flask, new_session: SessionFactory, root: Path) -> None:
    _serve_bootstrap(server)
    _compress_over_networks(server)
    _keep_pages_at_one_level(server)
    build = _build_id(root)

    @server.get("/poll")
    def poll() -> Response:
        """Names the current version, so that an open page asks for its panels only when that has changed."""
        always = {"build": build, "signed_in": has_login()}
        try:
            session = new_session()
            state = freshness(session)
            state.version = session.version or f"{state.version} {session.local_version()}"
        except GridboardError as error:
            label = "No member answers" if isinstance(error, NoMemberError) else "Data unreadable"
            return jsonify(**always, version=str(error), label=label, stale=True, feeds=[])
        return jsonify(**always, label=state.label(), **state.model_dump(mode="json"))


def _serve_bootstrap(server: Flask) -> None:
    package = find_spec("flask_bootstrap")
    assert package and package.origin
    folder = Path(package.origin).parent / "static" / "bootstrap5"
    server.register_blueprint(Blueprint("bootstrap", __name__, static_folder=folder, static_url_path="/bootstrap"))


def _keep_pages_at_one_level(server: Flask) -> None:
    """Redirects `/page/` and refuses deeper paths, where the relative addresses of Dash's page would be wrong."""

    @server.before_request
    def redirect_or_refuse() -> BaseResponse | None:
        page, slash, rest = request.path[1:].partition("/")
        if not slash or request.endpoint != "/<path:path>":
            return None
        if rest or not page:
            return problem("There is no such page.", 404)
        return redirect(f"../{quote(page)}?{request.query_string.decode('latin-1')}".removesuffix("?"))


def _compress_over_networks(server: Flask) -> None:
    server.config.update(
        COMPRESS_REGISTER=False,
        COMPRESS_ALGORITHM=["zstd", "gzip"],
        COMPRESS_LEVEL=1,
        COMPRESS_MIMETYPES=[*_TEXT, *(format.media_type for format in FORMATS.values())],
        # Otherwise a browser that has these files would be sent them again at each visit.
        COMPRESS_STREAMING_ENDPOINT_CONDITIONAL=["bootstrap.static", "_dash_assets.static"],
    )
    compress = Compress(server)

    @server.after_request
    def compress_response(response: Response) -> Response:
        # To a client on this machine, compressing takes longer than sending.
        is_local = request.remote_addr in ("127.0.0.1", "::1") and "X-Forwarded-For" not in request.headers
        return response if is_local else compress.after_request(response)


def _build_id(root: Path) -> str:
    """Hashes the pages' code. An open page reloads when it changes, or it would call callbacks that are gone."""
    files = (path for folder in ("assets", "callbacks", "components", "pages") for path in (root / folder).iterdir())
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files) if path.is_file())).hexdigest()[:12]
