"""Sites as a job broker names them, and which of them are in trouble."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from ..core import clock, units
from ..core.errors import QueryError
from ..query.source import Source
from ..topology.query import Sites as KnownSites
from . import names
from .splitting import Sites

Naming = Callable[[str], str]
_INCIDENT_WINDOW = "4h"  # the Overview's, so that the two agree


def naming(resources: Iterable[tuple[str, str | None]]) -> Naming:
    """From sites and their resources. A name that is already a resource, or has none, stays as it is."""
    by_site = {site.lower(): resource for site, resource in resources if resource}
    taken = set(by_site.values())

    @cache
    def name(site: str) -> str:
        try:
            return names.site(site if site in taken else by_site.get(site.lower(), site))
        except ValueError as error:
            raise QueryError(f"resource: {error}") from error

    return name


def naming_of(source: Source) -> Naming:
    return naming((row["site"], row["resource"]) for row in source.query(KnownSites()).records())


def as_resources(name: Naming, known: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Rows of collections, with their `sites` as a broker names them."""
    return {collection: {**row, "sites": _renamed(row["sites"], name)} for collection, row in known.items()}


def restricted(source: Source, jobs: Mapping[str, Sites], avoid_trouble: bool) -> tuple[dict[str, Sites], list[str]]:
    """Where each job may run, and what to tell the user of that."""
    name = naming_of(source)
    trouble = {name(site).lower(): why for site, why in _troubles(source).items()} if avoid_trouble else {}
    allowed, avoided, kept = {}, Counter[str](), Counter[str]()
    for job, listed in jobs.items():
        sites = _renamed(listed, name)
        healthy = tuple(site for site in sites if site.lower() not in trouble)
        (avoided if healthy else kept).update(site for site in sites if site not in healthy)
        allowed[job] = healthy or sites
    outcomes = ((avoided, "left out of {}"), (kept, "kept for {} whose data is at no healthy site"))
    return allowed, [
        f"{site} has {trouble[site.lower()]}, and is {outcome.format(units.counted(count, 'job'))}."
        for counts, outcome in outcomes
        for site, count in sorted(counts.items())
    ]


def _renamed(sites: Iterable[str], name: Naming) -> Sites:
    return tuple(sorted(set(map(name, sites))))


def _troubles(source: Source) -> dict[str, str]:
    # Imported here, since finding incidents needs libraries that would slow every `replicas index`.
    from ..incidents.query import Incidents
    from ..topology.downtimes import Downtimes

    incidents, downtimes = Incidents(last=_INCIDENT_WINDOW), Downtimes(last="10m")
    found = {
        row["site"]: "an ongoing incident"
        for row in source.query(incidents).records()
        if row["ongoing"] and row["kind"] == "site"
    }
    declared = source.query(downtimes).records()
    return found | {row["site"]: "a downtime" for row in declared if row["start"] <= clock.now() < row["end"]}
