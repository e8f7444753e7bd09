"""The state of the store and its collectors, for Prometheus. Every web worker gives the same figures."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..core.errors import GridboardError
from ..query.redaction import PrivateError
from ..query.session import Session
from ..transfers.health import TALLIES, Health, judge_freshness, members_of
from .collectors import Collectors
from .size import QUEUE, StoreSize

_Rows = Iterable[dict[str, Any]]


class Metrics:
    def __init__(self, session: Session) -> None:
        self._session = session

    def collect(self) -> Iterator[Metric]:
        try:
            metrics = [*self._feeds(), *self._store(), *self._collectors()]
        except GridboardError:
            metrics = []
        yield GaugeMetricFamily("gridboard_store_readable", "Whether the store can be read.", bool(metrics))
        yield from metrics

    def _feeds(self) -> Iterator[Metric]:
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

    def _store(self) -> Iterator[Metric]:
        parts = self._session.query(StoreSize()).records()
        tables, queued = [p for p in parts if p["part"] != QUEUE], sum(p["bytes"] for p in parts if p["part"] == QUEUE)
        yield _gauge("store_bytes", "The size of a part of the store.", tables, "bytes", part="part")
        yield _gauge("store_files", "The files in a part of the store.", tables, "files", part="part")
        yield _gauge("disk_free_bytes", "Room left on the store's disk.", sorted(parts, key=_free)[:1], "free")
        yield GaugeMetricFamily("gridboard_queue_bytes", "Messages that wait on disk to be loaded.", queued)

    def _collectors(self) -> Iterator[Metric]:
        with suppress(PrivateError):
            # By task and not by process, so that a restart continues a series. `job` is Prometheus's own label.
            tasks: dict[str, bool] = {}
            for job in self._session.query(Collectors()).records():
                tasks[job["job"]] = tasks.get(job["job"], False) or job["state"] == "working"
            rows = [{"job": name, "up": is_up} for name, is_up in tasks.items()]
            yield _gauge("collector_up", "Whether some collector has this job working.", rows, "up", task="job")


def _free(part: dict[str, Any]) -> int:
    return int(part["free"])


def _gauge(name: str, meaning: str, rows: _Rows, value: str, /, **labels: str) -> Metric:
    """`labels` gives the field of each label."""
    gauge = GaugeMetricFamily(f"gridboard_{name}", meaning, labels=list(labels))
    for row in rows:
        if row[value] is not None:
            gauge.add_metric([row[field] for field in labels.values()], float(row[value]))
    return gauge
