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


class SiteList:
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._sites: dict[str, _ListedSite] = {}
        self._rejected: list[dict[str, str]] = []

    def add(self, name: str, addresses: list[str], tier: int | None = None, country: str | None = None) -> None:
        """`addresses` are hosts, URLs or networks. A site keeps the first country and the best tier that it gets."""
        site = self._sites.setdefault(name.lower(), _ListedSite(name))
        site.addresses.update(addresses)
        if country:
            site.details.setdefault("country", country)
        # Registries mark a site with no tier by a number past 3.
        if tier in range(4):
            site.details["tier"] = min(str(tier), site.details.get("tier", "3"))

    def add_vo_name(self, site: str, vo: str, name: str) -> None:
        """A VO may have several names for one site. The first is kept."""
        if name and vo.lower() in VO_NAMES:
            self._sites[site.lower()].details.setdefault(VO_NAMES[vo.lower()], name)

    def reject(self, entry: str, reason: str) -> None:
        """Only the entry's name is kept: the rest may hold people's addresses."""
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
            for s in ranked
        ]
        return pa.Table.from_pylist(rows + self._rejected, _SCHEMA)


def _hosts(addresses: set[str]) -> dict[str, str]:
    table = pa.table({"address": pa.array(list(addresses), pa.string())})
    found = db.rows(f"SELECT address, {labels.host('address')} FROM addresses", addresses=table)
    return {address: str(network(address) or host) for address, host in found}
