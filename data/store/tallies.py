"""Running totals of what each feed has delivered. They live in the manifest, so they commit with the rows."""

from collections.abc import Mapping
from datetime import datetime
from functools import reduce
from typing import Any, Literal

from ..core import clock
from ..core.clock import INSTANT, Window
from .transaction import Transaction

Subject = Literal["transfers", "pipelines", "reference"]


def note_counts(transaction: Transaction, feed: str, counts: Mapping[str, int]) -> None:
    """Adds to a feed's counts of records, such as `loaded` and `skipped`."""
    tally = _open_tally(transaction, feed)
    tally.update({name: tally.get(name, 0) + count for name, count in counts.items()})
    tally["last_load"] = clock.iso(clock.now())


def take_back(transaction: Transaction, feed: str, counts: Mapping[str, int]) -> None:
    """Subtracts a withdrawn load's counts. A feed that has then delivered nothing is forgotten."""
    tally = _open_tally(transaction, feed)
    tally.update({name: tally.get(name, 0) - count for name, count in counts.items()})
    if not any(tally.get(name, 0) > 0 for name in ("loaded", "repeated", "skipped", "set_aside")):
        del transaction.metadata["feeds"][feed]


def note_events(transaction: Transaction, feed: str, subject: Subject, spans: list[Window]) -> None:
    """Records what a feed is about, and widens its first and last event to take in the spans."""
    tally = _open_tally(transaction, feed)
    tally["subject"] = subject
    if not spans:
        return
    span = reduce(Window.join, spans)
    first, last = span.start, span.end - INSTANT
    latest = max(last, read_time(tally, "last_event") or last)
    tally["first_event"] = clock.iso(min(first, read_time(tally, "first_event") or first))
    tally["last_event"] = clock.iso(latest)
    if last == latest:  # Loading history says nothing about how late the feed runs.
        tally["lag"] = round(max((clock.now() - last).total_seconds(), 0), 3)


def read_time(tally: Mapping[str, Any], name: str) -> datetime | None:
    return datetime.fromisoformat(tally[name]) if name in tally else None


def _open_tally(transaction: Transaction, feed: str) -> dict[str, Any]:
    return transaction.metadata.setdefault("feeds", {}).setdefault(feed, {})
