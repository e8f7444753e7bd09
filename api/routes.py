"""Turns a request into a query, and its answer or error into a reply."""

import threading
from collections.abc import Callable
from urllib.parse import quote

from flask import Flask, Response, jsonify, request

from api.openapi import description, document, documented
from api.problems import from_error, problem
from data.core.errors import GridboardError
from data.federation import wire
from data.query.formats import FORMATS, PIECE_ROWS, split_format
from data.query.query import Query
from data.query.session import Session, SessionFactory
from data.registry import RESOURCES

PREFIX = "/api/v1"
MAX_REQUESTS, _AT_ONCE = 150, 16


class _Queue:
    """Keeps a flood of requests from taking all the memory, or the threads that pages need."""

    def __init__(self) -> None:
        self._places, self._turns = threading.Semaphore(MAX_REQUESTS), threading.Semaphore(_AT_ONCE)

    def view(
        self, result: Callable[[type[Query], Session], Response], kind: type[Query], new_session: SessionFactory
    ) -> Callable[[], Response]:
        def in_turn() -> Response:
            if not self._places.acquire(blocking=False):
                refusal = problem(f"{MAX_REQUESTS} requests are already waiting. Try again in a moment.", 429)
                refusal.headers["Retry-After"] = "5"
                return refusal
            try:
                with self._turns:
                    return result(kind, new_session())
            finally:
                self._places.release()

        return in_turn


def register(server: Flask, new_session: SessionFactory) -> None:
    spec, queue = description(), _Queue()
    for name, kind in RESOURCES.items():
        server.add_url_rule(
            f"{PREFIX}/{name}", f"api_{name}", documented(spec, kind, queue.view(_answer, kind, new_session))
        )
        if kind.read is not Query.read:
            share = queue.view(_share, kind, new_session)
            server.add_url_rule(f"{PREFIX}/{name}/share", f"share_{name}", share, methods=["POST"])
    # Not `spec.register`, which leaves out every route beside its document and adds viewers from other hosts.
    spec.app = server
    server.add_url_rule(f"{PREFIX}/openapi.json", "api_description", lambda: jsonify(document(spec)))
    server.add_url_rule(f"{PREFIX}/", "api_index", _index, strict_slashes=False)
    # Without this Dash would answer a mistyped resource with its page, and a 200.
    server.add_url_rule("/api/<path:rest>", "api_unknown", _unknown, methods=["GET", "POST"])
    server.register_error_handler(GridboardError, from_error)


def _share(kind: type[Query], session: Session) -> Response:
    """For a federation: what `read` gives, before anything is derived or cut."""
    share = session.read_partial(*wire.read_question(kind, request.get_data()))
    return Response(wire.write_share(share), mimetype=wire.MEDIA_TYPE)


def _answer(kind: type[Query], session: Session) -> Response:
    name, parameters = split_format(list(request.args.items(multi=True)))
    name = name or _accepted()
    result = session.query(kind.parse(parameters))
    write = FORMATS[name].stream if result.rows.num_rows > PIECE_ROWS else FORMATS[name].write
    response = Response(write(result), mimetype=FORMATS[name].media_type)
    response.vary.add("Accept")
    # CSV has no envelope to say these in.
    response.headers["Gridboard-Window"] = result.window.iso()
    if result.missing:
        response.headers["Gridboard-Missing"] = ", ".join(quote(name) for name in result.missing)
    if result.next:
        response.headers["Link"] = f'<?{result.next}&format={name}>; rel="next"'
    if name == "csv":
        response.headers["Content-Disposition"] = f"attachment; filename={kind.resource}.csv"
    return response


def _accepted() -> str:
    """A browser's header ranks XML above everything but HTML, and its user wants JSON."""
    names = {format.media_type: name for name, format in FORMATS.items()}
    names |= {"text/xml": "xml", "text/html": "json"}
    return names[request.accept_mimetypes.best_match(names, "application/json")]


def _index() -> Response:
    resources = {name: " ".join((kind.__doc__ or "").split()) for name, kind in RESOURCES.items()}
    return jsonify(resources=resources, description="openapi.json")


def _unknown(rest: str) -> Response:
    if rest.removeprefix("v1/") in RESOURCES and request.method == "POST":
        return problem("The API only reads: use GET.", 405)
    return problem(f"No such resource. {PREFIX}/ has {', '.join(RESOURCES)} and openapi.json.", 404)
