"""The routes of the resources and of monitoring. Each turns a request into a result, or into an error as JSON."""

from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import quote

from flask import Flask, Response, jsonify, request
from prometheus_client import generate_latest

from api.openapi import build_document, create_spec, describe
from data.admin.monitoring import Metrics, probe
from data.core.errors import CountedTwiceError, GridboardError, QueryError
from data.federation import wire
from data.query.formats import CHUNK_ROWS, FORMATS, split_format
from data.query.query import Query, listed
from data.query.redaction import PrivateError
from data.query.session import Session, SessionFactory
from data.registry import RESOURCES

PREFIX = "/api/v1"
_MAX_HEADER = 1500  # characters: nginx refuses a response whose headers together pass 4 kB


def register(server: Flask, new_session: SessionFactory) -> None:
    spec = create_spec()
    for name, kind in RESOURCES.items():
        view = _bind(_get_result, kind, new_session)
        server.add_url_rule(f"{PREFIX}/{name}", f"api_{name}", view if kind.is_internal else describe(spec, kind, view))
        if kind.read is not Query.read:
            view = _bind(_get_partial, kind, new_session)
            server.add_url_rule(f"{PREFIX}/{name}/{wire.ROUTE}", f"partial_{name}", view, methods=["POST"])
    # `spec.register` is not used: it omits the routes beside its document, and adds viewers that load from other hosts.
    spec.app = server
    server.add_url_rule(f"{PREFIX}/openapi.json", "api_description", lambda: jsonify(build_document(spec)))
    server.add_url_rule(f"{PREFIX}/", "api_index", _index, strict_slashes=False)
    # Without this Dash would answer a mistyped resource with its page, and a 200.
    server.add_url_rule("/api/<path:rest>", "api_unknown", _unknown, methods=["GET", "POST"])
    server.register_error_handler(GridboardError, from_error)


def _bind(
    respond: Callable[[type[Query], Session], Response], kind: type[Query], new_session: SessionFactory
) -> Callable[[], Response]:
    return lambda: respond(kind, new_session())


def _get_partial(kind: type[Query], session: Session) -> Response:
    """Sends a federation what `read` gives, before anything is derived or cut."""
    partial = session.read_partial(*wire.decode_request(kind, request.get_data()))
    return Response(wire.encode_partial(partial), mimetype=wire.MEDIA_TYPE)


def _get_result(kind: type[Query], session: Session) -> Response:
    name, parameters = split_format(list(request.args.items(multi=True)))
    name = name or _accepted_format()
    result = session.query(kind.parse(parameters))
    write = FORMATS[name].stream if result.rows.num_rows > CHUNK_ROWS else FORMATS[name].write
    response = Response(write(result), mimetype=FORMATS[name].media_type)
    response.vary.add("Accept")
    # CSV has no envelope, so headers repeat it.
    response.headers["Gridboard-Window"] = result.window.iso()
    if result.missing:
        response.headers["Gridboard-Missing"] = ", ".join(quote(name) for name in result.missing)
    if notes := result.metadata.get("notes"):
        response.headers["Gridboard-Notes"] = quote(" ".join(notes), safe=" ,:;()'/")[:_MAX_HEADER]
    if result.next:
        response.headers["Link"] = f'<?{result.next}&format={name}>; rel="next"'
    if name == "csv":
        response.headers["Content-Disposition"] = f"attachment; filename={kind.resource}.csv"
    return response


def _accepted_format() -> str:
    """Picks a format by `Accept`. HTML means JSON, since a browser would otherwise get XML, which it ranks next."""
    names = {format.media_type: name for name, format in FORMATS.items()}
    names |= {"text/xml": "xml", "text/html": "json"}
    return names[request.accept_mimetypes.best_match(names, "application/json")]


def _index() -> Response:
    resources = {name: " ".join((kind.__doc__ or "").split()) for name, kind in listed(RESOURCES).items()}
    return jsonify(resources=resources, description="openapi.json")


def _unknown(rest: str) -> Response:
    if rest.removeprefix("v1/") in RESOURCES and request.method == "POST":
        return problem("The API only reads: use GET.", 405)
    return problem(f"{wire.NO_SUCH_RESOURCE} {PREFIX}/ has {', '.join(listed(RESOURCES))} and openapi.json.", 404)


def register_monitoring(server: Flask, new_session: SessionFactory) -> None:
    @server.get("/metrics")
    def metrics() -> Response:
        return Response(
            generate_latest(Metrics(new_session())), content_type="text/plain; version=0.0.4; charset=utf-8"
        )

    @server.get("/healthz")
    def healthz() -> Response:
        # A mistyped probe must not pass for ever.
        if unknown := request.args.keys() - {"feed", "minutes"}:
            return _line(f"{min(unknown)}: no such parameter. There are feed and minutes.", 400)
        minutes = request.args.get("minutes", type=float)
        if "minutes" in request.args and not 0 < (minutes or 0) < float("inf"):
            return _line("minutes: must be a number above 0", 400)
        is_well, text = probe(new_session(), request.args.getlist("feed"), minutes)
        return _line(f"OK: {text}", 200) if is_well else _line(f"CRITICAL: {text}", 503)


def _line(text: str, status: int) -> Response:
    return Response(f"{text}\n", status, {"Cache-Control": "no-store"}, mimetype="text/plain")


_STATUSES = {
    PrivateError: HTTPStatus.FORBIDDEN,
    QueryError: HTTPStatus.BAD_REQUEST,
    CountedTwiceError: HTTPStatus.LOOP_DETECTED,
    GridboardError: HTTPStatus.SERVICE_UNAVAILABLE,
}


def problem(message: str, status: int) -> Response:
    response = jsonify(error=message)
    response.status_code = status
    return response


def from_error(error: GridboardError) -> Response:
    return problem(str(error), next(status for kind, status in _STATUSES.items() if isinstance(error, kind)))
