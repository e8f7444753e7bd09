"""What monitoring systems read: metrics for Prometheus, and a probe of one line."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..core import units
from ..core.errors import GridboardError
from ..query.redaction import PrivateError
from ..query.session import Session
from ..transfers.health import TALLIES, Health, deciding_feeds, judge_freshness, members_of
from .resources import QUEUE, Collectors, StoreSize

_Rows = Iterable[dict[str, Any]]


class Metrics:
    """A Prometheus collector. It reads only the store, so every web worker gives the same figures."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def collect(self) -> Iterator[Metric]:
        try:
            metrics = [*self._feed_metrics(), *self._store_metrics(), *self._collector_metrics()]
        except GridboardError:
            metrics = []
        yield GaugeMetricFamily("gridboard_store_readable", "Whether the store can be read.", bool(metrics))
        yield from metrics

    def _feed_metrics(self) -> Iterator[Metric]:
        health = self._session.query(Health())
        feeds, state = health.records(), judge_freshness(health)
        is_stale = state.stale or not state.newest
        yield GaugeMetricFamily("gridboard_stale", "Whether the data is stale, or there is none.", is_stale)
        live = [feed for feed in feeds if feed["stale_after"] and feed["last_event"]]
        yield _gauge("feed_stale", "Whether a feed has been silent for too long.", live, "stale", feed="feed")
        yield _gauge("feed_age_seconds", "The age of a feed's newest event.", live, "age", feed="feed")
        yield _gauge("feed_lag_seconds", "From a feed's newest event until it was loaded.", live, "lag", feed="feed")
        records = CounterMetricFamily("gridboard_records", "Records by what became of them.", labels=["feed", "fate"])
        for feed in feeds:
            for tally in TALLIES:
                records.add_metric([feed["feed"], tally], feed[tally])
        yield records
        members = members_of(health)
        yield _gauge("member_age_seconds", "The age of a member's newest event.", members, "age", member="name")
        yield _gauge("member_up", "Whether a federation's member answers.", members, "answered", member="name")

    def _store_metrics(self) -> Iterator[Metric]:
        parts = self._session.query(StoreSize()).records()
        tables, queued = [p for p in parts if p["part"] != QUEUE], sum(p["bytes"] for p in parts if p["part"] == QUEUE)
        fullest = sorted(parts, key=lambda part: part["free"])[:1]
        yield _gauge("store_bytes", "The size of a part of the store.", tables, "bytes", part="part")
        yield _gauge("store_files", "The files in a part of the store.", tables, "files", part="part")
        yield _gauge("disk_free_bytes", "Room left on the store's disk.", fullest, "free")
        yield GaugeMetricFamily("gridboard_queue_bytes", "Messages that wait on disk to be loaded.", queued)

    def _collector_metrics(self) -> Iterator[Metric]:
        with suppress(PrivateError):
            # By task and not by process, so that a restart continues a series. `job` is Prometheus's own label.
            tasks: dict[str, bool] = {}
            for job in self._session.query(Collectors()).records():
                tasks[job["job"]] = tasks.get(job["job"], False) or job["state"] == "working"
            rows = [{"job": name, "up": is_up} for name, is_up in tasks.items()]
            yield _gauge("collector_up", "Whether some collector has this job working.", rows, "up", task="job")


def _gauge(name: str, meaning: str, rows: _Rows, value: str, /, **labels: str) -> Metric:
    """Makes a gauge with a sample for each row. `value` and each label name a field of the rows."""
    gauge = GaugeMetricFamily(f"gridboard_{name}", meaning, labels=list(labels))
    for row in rows:
        if row[value] is not None:
            gauge.add_metric([row[field] for field in labels.values()], float(row[value]))
    return gauge


def probe(session: Session, feeds: Sequence[str] = (), minutes: float | None = None) -> tuple[bool, str]:
    """Says whether the data is fresh, and why in one line. Named feeds must all be; otherwise it judges as pages do."""
    try:
        health = session.query(Health())
    except GridboardError as error:
        return False, str(error)
    if health.missing:
        return False, f"No answer from {', '.join(health.missing)}"
    rows = {row["feed"]: row for row in health.records() if row["age"] is not None}
    if absent := [feed for feed in feeds if feed not in rows]:
        return False, f"No data from {', '.join(absent)}"
    state = judge_freshness(health)
    if not feeds and minutes is None:
        return bool(state.newest) and not state.stale, state.label()
    freshest = sorted(deciding_feeds(list(rows.values())), key=lambda row: row["age"])[:1]
    chosen = [rows[feed] for feed in feeds] or freshest
    is_well = bool(chosen) and not any(row["stale"] if minutes is None else row["age"] > minutes * 60 for row in chosen)
    ages = ", ".join(f"{row['feed']} {units.duration(timedelta(seconds=row['age']))} old" for row in chosen)
    return is_well, ages or state.label()
