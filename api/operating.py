"""Routes for monitoring systems."""

from flask import Flask, Response, request
from prometheus_client import generate_latest

from data.admin.monitoring import Metrics, probe
from data.query.session import SessionFactory


def register(server: Flask, new_session: SessionFactory) -> None:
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
