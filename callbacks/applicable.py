"""Filters follow the viewer from page to page, and each applies only to its own kind of data."""

from dataclasses import dataclass, replace
from typing import Any

from components.page import View
from data.query.query import ChoiceQuery, Query
from data.query.session import Session
from data.registry import RESOURCES
from data.transfers.read.filter import FILTERS


@dataclass(frozen=True)
class Applicable:
    view: View  # without the filters that do not apply
    ignored: list[str]  # the filters that were dropped, such as "VO atlas"


def all_choices(session: Session, names: str = "") -> list[dict[str, Any]]:
    """Returns the values that the filters of every subject can take."""
    queries = (kind(names=names) for kind in RESOURCES.values() if issubclass(kind, ChoiceQuery))
    return [row for result in session.query_many(queries) for row in result.records()]


def applicable(session: Session, view: View, kind: type[Query], pipelines: bool = False) -> Applicable:
    """Drops the filters that do not apply to this kind of query.

    FTS servers and pipeline instances share the filter `instance`. A name that only the other kind has is dropped, and
    one that neither has is kept.
    """
    foreign: set[str] = set()
    if view.get("instance"):
        instances = [choice for choice in all_choices(session) if choice["dimension"] == "instance"]
        own = {choice["value"].lower() for choice in instances if (choice["kind"] == "pipelines") == pipelines}
        foreign = {choice["value"].lower() for choice in instances} - own
    ignored = [
        (name, value)
        for name, value in view.pairs
        if (name in FILTERS and name not in kind.parameters())
        or (name == "instance" and value.lower().removeprefix("!") in foreign)
    ]
    kept = tuple(pair for pair in view.pairs if pair not in ignored)
    return Applicable(replace(view, pairs=kept), [f"{FILTERS[name]} {value}" for name, value in ignored])
