"""Turns errors into JSON responses."""

from http import HTTPStatus

from flask import Response, jsonify

from data.core.errors import CountedTwiceError, GridboardError, QueryError
from data.query.redaction import PrivateError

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
