"""The base of the resources that list the values which a subject's filters can take."""

from dataclasses import replace
from typing import ClassVar

from pydantic import BaseModel, Field

from ..store import db
from .query import Query
from .result import Result

ORDER = "ORDER BY dimension, kind, lower(value), value"


class Choice(BaseModel):
    PUBLIC: ClassVar = ("dimension", "value", "kind")

    dimension: str = Field(description="The filter's name, such as vo or site.")
    value: str
    kind: str | None = Field(description="For an instance, its technology.")


class ChoiceQuery(Query):
    """The filter bar offers the rows of every resource of this kind."""

    Row = Choice
    PUBLIC = ("names",)

    names: str = Field("", max_length=100, description="A VO, whose own names for sites are used.")

    def merge(self, partials: Result) -> Result:
        return replace(partials, rows=db.table(f"SELECT DISTINCT * FROM partials {ORDER}", partials=partials.rows))
