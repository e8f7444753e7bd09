"""Sets of a collection's events: sorted ranges that do not touch, counted from 1, with both ends included."""

import re
from collections.abc import Iterable

Spans = list[tuple[int, int]]
END = 2**64  # stands for the last event of a collection whose size is not known
EVERYTHING = [(1, END)]


def parse(text: str) -> Spans:
    """Reads `1-100,250,300-400`."""
    spans = []
    for part in text.split(","):
        found = re.fullmatch(r"([0-9]{1,19})(?:-([0-9]{1,19}))?", part.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]):
            raise ValueError(f"{part[:40]!r} is not a range of events such as 1-1000, counted from 1")
        spans.append((int(found[1]), int(found[2] or found[1])))
    return union(spans)


def show(spans: Spans) -> str:
    return ",".join(f"{first}-{last}" for first, last in spans)


def size(spans: Spans) -> int | None:
    return None if spans and spans[-1][1] == END else sum(last - first + 1 for first, last in spans)


def union(spans: Iterable[tuple[int, int]]) -> Spans:
    joined: Spans = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = (joined[-1][0], max(last, joined[-1][1]))
        else:
            joined.append((first, last))
    return joined


def complement(spans: Spans) -> Spans:
    firsts, lasts = [1, *(last + 1 for _, last in spans)], [*(first - 1 for first, _ in spans), END]
    return [(first, last) for first, last in zip(firsts, lasts, strict=True) if first <= last]


def without(spans: Spans, others: Spans) -> Spans:
    return complement(union(complement(spans) + others)) if others else spans


def cut(spans: Spans, count: int) -> tuple[Spans, Spans]:
    """The first `count` events, and the rest."""
    for place, (first, last) in enumerate(spans):
        if count <= last - first:
            taken = [(first, first + count - 1)] if count else []
            return spans[:place] + taken, [(first + count, last), *spans[place + 1 :]]
        count -= last - first + 1
    return spans, []
