"""The routes of the resources: each turns a request into a query, and its result or error into a response."""

from collections.abc import Callable
from urllib.parse import quote

from flask import Flask, Response, jsonify, request

from api.openapi import build_document, create_spec, describe
from api.problems import from_error, problem
from data.core.errors import GridboardError
from data.federation import wire
from data.query.formats import CHUNK_ROWS, FORMATS, split_format
from data.query.query import Query, listed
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
