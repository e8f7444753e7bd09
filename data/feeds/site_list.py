"""Collects the entries of CRIC or a VO feed, which may overlap, into one topology row for each site."""

from collections import defaultdict
from dataclasses import dataclass, field

import pyarrow as pa

from ..store import db
from ..topology import stored
from ..topology.sites import VO_NAMES, network
from . import labels
from .feed import LOAD

_SCHEMA = pa.schema([("line", pa.int64()), ("text", pa.string()), ("verdict", pa.string()), *stored.SCHEMA])


@dataclass
class _ListedSite:
    name: str
    addresses: set[str] = field(default_factory=set)
    details: dict[str, str] = field(default_factory=dict)
    other_names: set[str] = field(default_factory=set)


class SiteList:
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._sites: dict[str, _ListedSite] = {}
        self._rejected: list[dict[str, str]] = []

    def add(self, name: str, addresses: list[str], tier: int | None = None, country: str | None = None) -> None:
        """Adds hosts, URLs or networks to a site. It keeps the first country and the best tier that it is given."""
        site = self._sites.setdefault(name.lower(), _ListedSite(name))
        site.addresses.update(addresses)
        if country:
            site.details.setdefault("country", country)
        # Registries mark a site with no tier by a number past 3.
        if tier in range(4):
            site.details["tier"] = min(str(tier), site.details.get("tier", "3"))

    def add_vo_name(self, site: str, vo: str, name: str) -> None:
        """Adds a VO's name for a site. Its first is the one that pages show, and the others are only recognised."""
        listed = self._sites[site.lower()]
        if name and vo.lower() in VO_NAMES:
            listed.details.setdefault(VO_NAMES[vo.lower()], name)
        if name not in listed.details.values() and len(name.split()) == 1:
            listed.other_names.add(name)

    def reject(self, entry: str, reason: str) -> None:
        """Rejects an entry by its name alone, since the rest may hold people's addresses."""
        self._rejected.append({"text": f"{entry}: {reason}", "verdict": f"{entry}: {reason}"})

    def to_table(self) -> pa.Table:
        # A host that two sites list goes to the one of the better tier, else to the larger.
        ranked = sorted(self._sites.values(), key=lambda s: (s.details.get("tier", "9"), -len(s.addresses), s.name))
        hosts = _hosts({address for site in ranked for address in site.addresses})
        owners = {hosts[address]: site.name for site in reversed(ranked) for address in site.addresses}
        owned = defaultdict(list)
        for host in sorted(filter(None, owners)):
            owned[owners[host]].append(host)
        rows = [
            {"verdict": LOAD, "kind": self._kind, "site": s.name, "hosts": " ".join(owned[s.name]), **s.details}
            | {"other_names": " ".join(sorted(s.other_names))}
            for s in ranked
        ]
        return pa.Table.from_pylist(rows + self._rejected, _SCHEMA)


def _hosts(addresses: set[str]) -> dict[str, str]:
    table = pa.table({"address": pa.array(list(addresses), pa.string())})
    found = db.rows(f"SELECT address, {labels.host('address')} FROM addresses", addresses=table)
    return {address: str(network(address) or host) for address, host in found}
