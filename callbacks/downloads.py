"""Downloads that are larger than one reply of the API."""

from collections.abc import Iterator

from dash import Dash
from flask import Response, request

from data.core.errors import GridboardError
from data.query.formats import as_csv
from data.query.result import Result
from data.query.session import SessionFactory
from data.transfers.read.attempts import Attempts, every_page


def register(app: Dash, new_session: SessionFactory) -> None:
    @app.server.get("/attempts.csv")
    def all_attempts() -> Response:
        pages = map(_complete_csv, every_page(new_session(), Attempts.parse(request.args.items(multi=True))))
        first = next(pages)  # now, so that an error is a reply and not a broken file

        def lines() -> Iterator[bytes]:
            yield first
            yield from (page.partition(b"\n")[2] for page in pages)

        return Response(
            lines(), mimetype="text/csv", headers={"Content-Disposition": "attachment; filename=attempts.csv"}
        )


def _complete_csv(result: Result) -> bytes:
    if result.missing:
        raise GridboardError(f"No answer from {', '.join(result.missing)}, so the file would be incomplete.")
    return b"".join(as_csv(result))


def attempts_url(query: Attempts) -> str:
    return f"./attempts.csv?{query.convert_to(Attempts, limit=1000, offset=0).query_string()}"
