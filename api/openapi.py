"""The OpenAPI description, derived from the query and row models."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model
from spectree import Response, SecurityScheme, SpecTree
from spectree.models import SecureType, SecuritySchemeData, Server

from data.query.formats import FORMATS
from data.query.query import Query


class Envelope(BaseModel):
    start: datetime = Field(alias="from", description="The start of the window that the result covers.")
    end: datetime = Field(alias="to")
    missing: list[str] = Field(description="Members of a federation that did not answer.")
    truncated: bool = Field(description="Whether a list was cut at `limit`.")
    next: str | None = Field(description="If so, the query string that gives the rest.")
    notes: list[str] = Field([], description="Remarks on the figures, such as what was left out as a repeat.")


class Problem(BaseModel):
    error: str = Field(description="For a bad parameter, it begins with the parameter's name.")


def create_spec() -> SpecTree:
    return SpecTree(
        "flask",
        title="Gridboard",
        version="1",
        description="Times are UTC, and windows run from `from` up to, and not including, `to`.",
        servers=[Server(url="../..")],  # from this document, so that it holds under a URL prefix
        security_schemes=[SecurityScheme(name="token", data=SecuritySchemeData(type=SecureType.HTTP, scheme="bearer"))],
        security=[{}, {"token": []}],
        mode="strict",
        annotations=False,
        validation_error_status=400,
        validation_error_model=Problem,
        naming_strategy=lambda model: model.__name__,
        nested_naming_strategy=lambda parent, child: f"{parent}.{child}",
    )


def build_document(spec: SpecTree) -> dict[str, Any]:
    """Returns the OpenAPI document. The library describes only JSON, so this adds the other formats."""
    others = {format.media_type: {"schema": {"type": "string"}} for name, format in FORMATS.items() if name != "json"}
    for item in spec.spec["paths"].values():
        item["get"]["responses"]["200"]["content"].update(others)
    return dict(spec.spec)


def describe(spec: SpecTree, kind: type[Query], view: Callable[[], Any]) -> Callable[[], Any]:
    """Adds a resource's view to the description, and returns the view to register."""
    view.__doc__ = kind.__doc__
    formats: Any = Literal[tuple(FORMATS)]
    rows: Any = list[kind.Row]  # type: ignore[name-defined]
    parameters = create_model(f"{kind.__name__}Parameters", __base__=kind, format=(formats, "json"))
    result = create_model(f"{kind.__name__}Answer", __base__=Envelope, rows=(rows, ...))
    replies = Response(HTTP_200=result, HTTP_400=Problem, HTTP_503=Problem)
    # `Query.parse` validates, so that the API, the pages and the command line give the same errors.
    return spec.validate(query=parameters, resp=replies, skip_validation=True, operation_id=kind.resource)(view)
