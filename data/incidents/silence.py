"""Sites, instances and feeds that are normally busy and have fallen silent."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from ..core import units
from ..core.clock import Window
from ..store.columns import Columns, sum_by
from ..topology.sites import UNKNOWN
from .cells import bin_numbers
from .incident import Incident

SHORTEST = timedelta(minutes=30)
MIN_EXPECTED = 60  # attempts
_MIN_HISTORY = timedelta(hours=1)
_REGULAR = 0.75  # the share of earlier hours with traffic, without which a burst that ends is no silence
_QUIET_SPELL = 10  # the percentile of earlier bins that stands for one; so 9 in 10 must have had traffic
_SAME_CAUSE = timedelta(hours=1)
SUBJECTS = ("technology", "instance", "site")  # a silence of one explains those of the next


@dataclass(frozen=True)
class Activity:
    """Attempts that ended."""

    rows: dict[str, list[Columns]]  # for each of the `SUBJECTS`, with `name`, `time` and `count`
    bins: list[Window]  # up to the present


def find(series: list[Activity], window: Window) -> list[Incident]:
    """The silences that reach into the window. The finest series comes first, since it dates them best."""
    found: list[Incident] = []
    for subject in SUBJECTS if series else ():
        wider, counts = list(found), [(_counts(activity, subject), activity.bins) for activity in series]
        gaps = (incident for one in counts for incident in _silences(subject, *one))
        for incident in (gap for gap in gaps if _was_regular(getattr(gap, subject), gap, *counts[-1])):
            known = (
                other
                for other in found
                if other.subject == incident.subject and _span(other, window).overlaps(_span(incident, window))
            )
            explained = (other for other in wider if _explains(other, incident, window))
            if _span(incident, window).overlaps(window) and not any(known) and not any(explained):
                found.append(incident)
    return found


def _span(incident: Incident, window: Window) -> Window:
    return Window(incident.since, incident.until or window.end)


def _explains(wider: Incident, narrower: Incident, window: Window) -> bool:
    one, other = _span(wider, window), _span(narrower, window)
    return abs(one.start - other.start) <= _SAME_CAUSE and abs(one.end - other.end) <= _SAME_CAUSE


def _counts(activity: Activity, subject: str) -> dict[str, np.ndarray]:
    """Each name's attempts by bin, and under "" whether the bin had any."""
    bins, rows = activity.bins, sum_by(activity.rows[subject], ["name", "time"], ["count"])
    counts = np.zeros((len(rows["name"].values), len(bins) + 1))  # the last is for what lies after the bins
    np.add.at(counts, (rows["name"].codes, bin_numbers(rows["time"], bins)), rows["count"])
    named = dict(zip(rows["name"].values, counts[:, :-1], strict=True))
    return named | {"": counts[:, :-1].sum(axis=0) > 0}


def _was_regular(name: str, gap: Incident, counts: dict[str, np.ndarray], bins: list[Window]) -> bool:
    before = counts[""] & [bin.start < gap.since for bin in bins]
    return name in counts and (counts[name][before] > 0).sum() >= _REGULAR * before.sum()


def _silences(subject: str, counts: dict[str, np.ndarray], bins: list[Window]) -> Iterator[Incident]:
    for name, series in ((name, series) for name, series in counts.items() if name not in ("", UNKNOWN)):
        for first, end, expected in _gaps(series, bins):
            gap = Window(bins[first].start, bins[end - 1].end)
            yield Incident.model_validate(
                {
                    "kind": "silence",
                    subject: name,
                    "since": gap.start,
                    "until": None if end == len(bins) else gap.end,
                    "last_seen": gap.end,
                    "ongoing": end == len(bins),
                    "expected": expected,
                    "evidence": f"Nothing ended for {units.duration(gap.length)}, "
                    f"though even a quiet spell of that length has about {expected:,} attempts.",
                }
            )


def _gaps(counts: np.ndarray, bins: list[Window]) -> Iterator[tuple[int, int, int]]:
    """Each run of empty bins that is unlike the time before it, and the attempts that it lacks."""
    if counts.all():
        return
    edges = np.flatnonzero(np.diff(counts == 0, prepend=False, append=False))
    is_usual = np.cumsum(counts) > 0  # from its first traffic on
    for first, end in zip(edges[::2], edges[1::2], strict=True):
        before, length = counts[:first][is_usual[:first]], bins[end - 1].end - bins[first].start
        if len(before) * bins[first - 1].length >= _MIN_HISTORY and length >= SHORTEST:
            quiet = np.sort(before)[len(before) * _QUIET_SPELL // 100]
            expected = int(quiet * (length / bins[first - 1].length))
            if expected >= MIN_EXPECTED:
                is_usual[first:end] = False  # or one silence would excuse the next
                yield first, end, expected
