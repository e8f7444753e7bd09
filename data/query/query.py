"""The base classes of resources. A query is parsed from a URL, written back to one, and reads its result."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol, Self, TypeVar, get_origin
from urllib.parse import urlencode

from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from ..core import clock
from ..core.clock import DAY, TEN_MINUTES, Window
from ..core.errors import QueryError
from ..core.parsing import is_bare_date, parse_time
from ..store import db
from ..store.reader import Reader
from .result import MemberReply, Result, concat

if TYPE_CHECKING:
    from .session import Session

Parameters = Iterable[tuple[str, str]]
Q = TypeVar("Q", bound="Query")
UNITS = {"m": "minute", "h": "hour", "d": "day", "w": "week"}
_YEARS = range(1970, 2200)  # wide enough for any data, and narrow enough that no sum of times overflows


def _split_commas(values: Any) -> Any:
    return [part.strip().lower() for value in values for part in value.split(",") if part.strip()]


# Splits `vo=atlas,cms` into two values. Use it only where a value cannot hold a comma.
CommaList = BeforeValidator(_split_commas)


class Members(Protocol):
    """The members of a federation, as `Query.read_members` sees them."""

    def fetch(self, query: "Query", window: Window) -> Result:
        """Returns every member's `query.read`, joined by `query.merge_members`."""

    def prefetch(self, query: "Query", window: Window) -> None:
        """Sends a query without waiting, so that it runs in parallel with whatever is fetched before it."""

    def fetch_many(self, reads: Iterable[tuple["Query", Window]]) -> list[Result]:
        """Runs `fetch` for several queries in parallel."""

    def fetch_varied(self, query: "Query", window: Window, variants: Mapping[str, "Query"]) -> Result:
        """Runs `fetch`, but sends a member that `variants` names that query of the same resource instead."""

    def fetch_each(self, query: "Query", window: Window) -> dict[str, Result]:
        """Returns `query.read` of each member that answers, by the member's name."""


class Query(BaseModel):
    """A resource, whose fields are its parameters. Each store is `read`, and then come `merge` and `finish`."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True)

    resource: ClassVar[str]  # its name in the API and for `gridboard query`
    Row: ClassVar[type[BaseModel]]  # describes a row in the OpenAPI document
    is_internal: ClassVar[bool] = False  # a step of other queries: it is served, but not listed or documented
    is_private: ClassVar[bool] = False  # a public server refuses it
    PUBLIC: ClassVar[tuple[str, ...]] = ("last",)  # the text that a public server shows and accepts; see `redaction`
    FILTERS: ClassVar[dict[str, str]] = {}  # the repeatable fields that narrow it, and their titles

    start: AwareDatetime | None = Field(None, alias="from", description="The window's start; UTC unless it says.")
    end: AwareDatetime | None = Field(None, alias="to", description="The window's end. A bare date includes that day.")
    last: str | None = Field(None, description="A window that ends now or at `to`, such as 30m, 4h, 7d or 2w.")

    def execute(self, session: "Session") -> Result:
        """Returns the result. A query that is derived from other queries overrides this, and needs no `read`."""
        return self.finish(session.read(self, self.window(session)))

    def window(self, session: "Session") -> Window:
        return self.given_window() or self.default_window(session)

    def read(self, reader: Reader, window: Window) -> Result:
        """Returns one store's part of the result. It must hold only what can be merged with another store's."""
        raise NotImplementedError

    def merge(self, partials: Result) -> Result:
        """Turns several stores' rows, end to end, into what one store with all their records would `read`."""
        raise NotImplementedError

    def merge_members(self, replies: Sequence[MemberReply]) -> Result:
        """Merges a federation's replies, of which at least one has a partial. Override it to tell members apart."""
        return self.merge(concat([reply.partial.result for reply in replies if reply.partial]))

    def read_members(self, members: Members, window: Window) -> Result:
        """Takes the place of `read` in a federation. Override it where members may hold the same things."""
        return members.fetch(self, window)

    def relay(self, members: Members, window: Window) -> Result:
        """Takes the place of `read` in a federation that answers another one, as its member."""
        return members.fetch(self, window)

    def for_public(self) -> Self:
        """Returns the query that a public server runs instead. Override it to hide some values of a public column."""
        return self

    def finish(self, result: Result) -> Result:
        """Derives what must wait until all partials are merged: ratios, rates and cuts."""
        return result

    def default_window(self, session: "Session") -> Window:
        """Returns the window to use when the parameters give none."""
        return recent(DAY.width)

    @classmethod
    def parse(cls, parameters: Parameters) -> Self:
        """Builds the query from a URL's parameters. Raises a QueryError that begins with the name of a bad one."""
        fields = cls.parameters()
        values: dict[str, Any] = {}
        for name, value in parameters:
            if name == "limit" and name not in fields:
                continue  # scripts send it to every resource, and what is not a list is never cut
            if name not in fields:
                raise QueryError(f"{name}: no such parameter. There are {', '.join(fields)}.")
            if not value.strip():
                continue
            if fields[name]:
                values.setdefault(name, []).append(value.strip())
            elif values.setdefault(name, value.strip()) != value.strip():
                raise QueryError(f"{name}: given twice")
        return cls._validate_values(values)

    @classmethod
    def parameters(cls) -> dict[str, bool]:
        """Returns each parameter's name, and whether it may be repeated."""
        return {f.alias or name: get_origin(f.annotation) is tuple for name, f in cls.model_fields.items()}

    @classmethod
    def _validate_values(cls, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            message = fault["msg"].removeprefix("Value error, ")
            raise QueryError(f"{fault['loc'][0]}: {message}" if fault["loc"] else message) from error

    def convert_to(self, kind: type[Q], /, **changes: Any) -> Q:
        """Returns another kind of query, with this one's values for the fields that the two share."""
        shared = {name: value for name, value in self if name in kind.model_fields}
        return kind._validate_values(shared | changes)

    def filters(self) -> dict[str, tuple[str, ...]]:
        return {name: getattr(self, name) for name in self.FILTERS if getattr(self, name)}

    def caption(self) -> str:
        return " · ".join(f"{self.FILTERS[name]} {', '.join(wanted)}" for name, wanted in self.filters().items())

    def within(self, window: Window) -> Self:
        return self.model_copy(update={"start": window.start, "end": window.end, "last": None})

    def pairs(self) -> list[tuple[str, str]]:
        values = self.model_dump(by_alias=True, exclude_defaults=True)
        return [
            (name, clock.iso(item) if isinstance(item, datetime) else str(item))
            for name, value in values.items()
            for item in (value if isinstance(value, tuple) else [value])
        ]

    def query_string(self) -> str:
        return urlencode(self.pairs(), safe=":,")

    def given_window(self) -> Window | None:
        """Returns the window that the parameters name, if any, widened to 10-minute boundaries."""
        if not (self.start or self.end or self.last):
            return None
        end = self.end or clock.now()
        start = self.start or end - (_parse_duration(self.last) if self.last else DAY.width)
        if start >= end:
            raise QueryError("from: must be before `to`" if self.end else "from: is in the future")
        return TEN_MINUTES.widen(Window(start, end))

    @field_validator("start", "end", mode="before")
    @classmethod
    def _read_time(cls, value: Any, info: Any) -> Any:
        if not isinstance(value, str):
            return value
        # An offset's plus sign that was not escaped in a URL arrives as a blank.
        time = parse_time(re.sub(r"(T[\d:.]+) (\d\d:?\d\d)$", r"\1+\2", value))
        if time.year not in _YEARS:
            raise ValueError(f"must be between the years {_YEARS[0]} and {_YEARS[-1]}")
        return time + DAY.width if info.field_name == "end" and is_bare_date(value) else time

    @field_validator("last")
    @classmethod
    def _check_last(cls, value: str | None) -> str | None:
        if value and not timedelta(0) < _parse_duration(value.lower()) <= timedelta(days=50 * 366):
            raise ValueError("must be more than nothing and at most 50 years")
        return value and value.lower()

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.last and self.start:
            raise ValueError("last: give either `last` or `from`, not both")
        return self


class ListQuery(Query):
    """A query whose rows come in pages. `read` gives the first `offset + limit + 1` of them, in order."""

    limit: Annotated[int, Field(ge=1, le=10_000, description="The most rows to return.")] = 1000
    offset: Annotated[int, Field(ge=0, le=1_000_000, description="How many rows to pass over.")] = 0

    @property
    def needed(self) -> int:
        return self.offset + self.limit + 1

    def finish(self, result: Result) -> Result:
        rest = self.within(result.window).model_copy(update={"offset": self.offset + self.limit})
        is_cut = result.rows.num_rows >= self.needed
        rows = result.rows.slice(self.offset, self.limit)
        return replace(result, rows=rows, next=rest.query_string() if is_cut else None)


def listed(resources: Mapping[str, type[Query]]) -> dict[str, type[Query]]:
    """Returns the resources that the API's index, its description and the manual show."""
    return {name: kind for name, kind in resources.items() if not kind.is_internal}


def recent(length: timedelta) -> Window:
    """Returns the window of this length that ends now, widened to 10-minute boundaries."""
    now = clock.now()
    return TEN_MINUTES.widen(Window(now - length, now))


def _parse_duration(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,7})([mhdw])", text)
    if not match:
        raise ValueError("must be a number and one of m, h, d, w, such as 4h")
    return timedelta(**{UNITS[match[2]] + "s": int(match[1])})


CHOICE_ORDER = "ORDER BY dimension, kind, lower(value), value"


class Choice(BaseModel):
    PUBLIC: ClassVar = ("dimension", "value", "kind")

    dimension: str = Field(description="The filter's name, such as vo or site.")
    value: str
    kind: str | None = Field(description="For an instance, its technology.")


class ChoiceQuery(Query):
    """A resource that lists the values which a subject's filters can take. The filter bar offers its rows."""

    Row = Choice
    PUBLIC = ("names",)

    names: str = Field("", max_length=100, description="A VO, whose own names for sites are used.")

    def merge(self, partials: Result) -> Result:
        return replace(
            partials, rows=db.table(f"SELECT DISTINCT * FROM partials {CHOICE_ORDER}", partials=partials.rows)
        )
