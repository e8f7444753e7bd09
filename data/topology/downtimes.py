"""Declared downtimes: how they are stored, the `downtimes` resource, and which failures they excuse."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple

import pyarrow as pa
from pydantic import BaseModel, Field

from ..core import clock, units
from ..core.clock import INSTANT, Window
from ..query.query import Query
from ..query.result import Result
from ..store import Transaction, db
from ..store.journal import replayed_target
from ..store.reader import Reader
from ..store.staged import Outcome, Staged
from .sites import topology

TABLE = "downtimes"
# `key` is "REGISTRY ID HOST SERVICE", or a table's site, start and host. Loading a key again replaces its row, so a
# downtime can be extended or shortened. `origin` names the registry's list that last had it. A feed may leave out
# `service` and `origin`, and version 0.1 stored neither.
STORED = pa.schema(
    dict.fromkeys(("key", "site", "host", "service", "description", "origin"), pa.string())
    | {"start": pa.timestamp("us"), "end": pa.timestamp("us"), "is_outage": pa.bool_()}
)
Service = Literal["disk", "tape", "cache"]
# Looked for in the service's type and the host's name, since a registry often calls a tape door plain `SRM`.
_SERVICE_SIGNS: dict[Service, re.Pattern[str]] = {
    "tape": re.compile(r"(?i)tape|nearline|\b(eos)?cta"),
    "cache": re.compile(r"(?i)\b(x|stash)?cache"),  # not dCache, which is storage
}

_Row = dict[str, Any]


def _commit(transaction: Transaction, staged: Staged) -> Outcome:
    """Applies each input in turn.

    Rows of a registry's whole list also have `listed_at`, the time at which it was read. An empty list is one such
    row with no key.
    """
    before = {row["key"]: _stored(row) for row in db.read_small(transaction.paths(TABLE))}
    inputs = defaultdict(list)
    for row in db.read_small(staged["all"]):
        inputs[row["source"]].append(row)
    rows, changed, dropped = dict(before), 0, 0
    for _, listed in sorted(inputs.items()):
        if listed[0].get("listed_at"):
            for key in _find_cancelled(list(rows.values()), listed):
                dropped += rows.pop(key)["is_outage"]
        for row in (_stored(row) for row in listed if row["key"]):
            changed += rows.get(row["key"], {}) | {"origin": row["origin"]} != row
            rows[row["key"]] = row
    if rows != before:
        transaction.replace(TABLE, "all", "FROM rows", rows=pa.Table.from_pylist(list(rows.values()), STORED))
    notes = [f"Dropped {units.counted(dropped, 'downtime')} that the registry no longer lists."] if dropped else []
    return Outcome(changed, notes)


def _stored(row: _Row) -> _Row:
    return {name: row.get(name) for name in STORED.names}


def _find_cancelled(stored: list[_Row], listed: list[_Row]) -> list[str]:
    """Returns the keys of the downtimes that an earlier edition of this list had, and that it would still show.

    A list does not say which question it answers: it may be of one site, and it leaves out what ended before some
    time. So it replaces only lists of the same name or with a downtime in common, over the time that it evidently
    covers. An empty file has nothing in common with any, and replaces the registry's other files.
    """
    origin, now = listed[0]["origin"], listed[0]["listed_at"]
    registry, entries = origin.split()[0], [row for row in listed if row["key"]]
    own = [row for row in stored if row["key"].startswith(f"{registry} ") and (row["origin"] or row["host"])]
    ids = {row["key"].split()[1] for row in entries}
    editions = {origin} | {row["origin"] for row in own if row["key"].split()[1] in ids}
    if not entries and not _is_download(origin):
        editions |= {row["origin"] for row in own if not _is_download(row["origin"] or "")}
    ends = [row["end"] for row in entries] or [now]
    first, last = min(now, *ends), max(ends)
    is_archive = last < now  # and so says nothing of what follows its last entry
    keys = {row["key"] for row in entries}
    return [
        row["key"]
        for row in own
        if row["origin"] in editions
        and row["key"] not in keys
        and row["end"] >= first
        and not (is_archive and row["start"] >= last)
    ]


def _is_download(origin: str) -> bool:
    return "://" in origin


TARGET = replayed_target(TABLE, [TABLE], _commit, incidental=["listed_at", "origin"])


class Downtime(BaseModel):
    site: str
    start: datetime
    end: datetime
    description: str | None
    host: str | None = Field(description="Null if it is the whole site's.")
    service: Service


_TYPES = {"start": pa.timestamp("us"), "end": pa.timestamp("us")}
_SCHEMA = pa.schema({name: _TYPES.get(name, pa.string()) for name in Downtime.model_fields})


class Downtimes(Query):
    """Declared outages of storage that overlap the window, one row for each host."""

    resource = "downtimes"
    Row = Downtime
    PUBLIC = ("site", "host", "names")  # A description may name a person.
    FILTERS = {"site": "Site"}  # noqa: RUF012

    site: Annotated[tuple[str, ...], Field(max_length=500)] = ()
    names: str = Field("", max_length=100, description="A VO, whose own names for sites are used.")
    caches: bool = Field(False, description="True also lists outages of caches, which hold no data of their own.")

    def read(self, reader: Reader, window: Window) -> Result:
        paths, sites = reader.snapshot.paths(TABLE), topology(reader.snapshot)
        sql = f"""FROM {db.parquet("paths")} WHERE is_outage AND start < $end AND "end" > $start"""
        rows = reader.table(sql, paths=paths, start=window.start, end=window.end).to_pylist() if paths else []
        wanted, kept = {site.lower() for site in self.site}, []
        own_names = {site.lower(): name for site, name in sites.names(self.names.lower()).items()}
        for row in rows:
            # The host decides where it is known, since a registry may have its own name for the site.
            known = sites.of_host(row["host"]).name if row["host"] else row["host"]
            site = row["site"] if known == row["host"] else known
            name, service = own_names.get(site.lower(), site), _classify_service(row)
            if (not wanted or wanted & {site.lower(), name.lower()}) and (self.caches or service != "cache"):
                kept.append(row | {"site": name, "service": service})
        return self.merge(Result(window, pa.Table.from_pylist(kept, _SCHEMA)))

    def merge(self, partials: Result) -> Result:
        distinct = partials.rows.group_by(_SCHEMA.names, use_threads=False).aggregate([])
        return replace(partials, rows=distinct.sort_by([(name, "ascending") for name in ("start", *_SCHEMA.names)]))


def _classify_service(row: _Row) -> Service:
    # Version 0.1 kept GOCDB's service type only at the end of the key.
    declared = row.get("service") or (row["key"].split(" ", 3)[-1] if row["key"].startswith("gocdb ") else "")
    return _guess_service(row["host"] or "", declared)


def _guess_service(host: str, declared: str = "") -> Service:
    text = f"{declared} {host.partition('.')[0]}"
    return next((service for service, signs in _SERVICE_SIGNS.items() if signs.search(text)), "disk")


class Failing(NamedTuple):
    """What an incident's failures are at."""

    sites: Collection[str]  # one, or both ends of a link
    endpoints: Collection[str] = ()  # the hosts of those sites that fail; empty if the data names none
    media: str | None = None  # "disk" or "tape", where the transfers say which
    known_endpoints: Collection[str] = ()  # every host that those sites' transfers use, failing or not


class Cover(NamedTuple):
    in_downtime: bool = False
    overran: datetime | None = None  # when the downtime ended, if the incident outlasted it


def judge_cover(declared: list[_Row], failing: Failing, span: Window, is_ongoing: bool) -> Cover:
    """Decides whether downtimes excuse an incident. `declared` holds rows of `Downtimes(caches=True)`.

    An ongoing incident is excused if they cover the end of `span`, and one that is over if they cover half of it.
    """
    sites = {site.lower() for site in failing.sites}
    excused = [
        find_excused_times([row for row in declared if row["site"].lower() == site], failing, span) for site in sites
    ]
    times = clock.merged(sorted(time for times in excused for time in times))
    if not times:
        return Cover()
    if is_ongoing:
        is_excused = times[-1].end > span.end - INSTANT
    else:
        is_excused = sum((time.length for time in times), timedelta()) >= span.length / 2
    return Cover(is_excused, times[-1].end if times[-1].end < span.end else None)


def find_excused_times(declared: list[_Row], failing: Failing, span: Window) -> list[Window]:
    """Returns the parts of the span in which one site's downtimes, taken together, cover what fails."""
    moments = {time for row in declared for time in (row["start"], row["end"]) if span.start < time < span.end}
    parts = map(Window, sorted({span.start, *moments}), sorted({*moments, span.end}))
    return [
        part for part in parts if _covers([row for row in declared if row["start"] <= part.start < row["end"]], failing)
    ]


def _covers(active: list[_Row], failing: Failing) -> bool:
    endpoints = {host.lower() for host in failing.endpoints}
    known = endpoints | {host.lower() for host in failing.known_endpoints}

    def is_down(endpoint: str) -> bool:
        kind = failing.media if failing.media in ("disk", "tape") else _guess_service(endpoint)
        # A door or a whole site that is down takes its tape with it, but not the other way round.
        if any(row["host"] in (None, endpoint) and row["service"] in ("disk", kind) for row in active):
            return True
        # A registry may list a storage under another name than transfers use. Then only the kind of service can tell.
        hosts = {row["host"] for row in active if row["service"] == kind}
        return bool(hosts) and not (endpoint and hosts & known)

    # Either end's downtime explains a link, and its endpoints are those of both ends.
    enough = any if len(failing.sites) > 1 else all
    return enough(map(is_down, endpoints or [""]))
