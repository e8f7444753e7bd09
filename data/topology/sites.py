"""Which site an endpoint belongs to. Applied when a question is asked, so a new table relabels history."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any

from ..store import Snapshot, db

TABLE = "topology"
UNKNOWN = "unknown"
DEFAULT_SITES = Path(__file__).with_name("sites.csv")
VO_NAMES = {vo: f"{vo}_name" for vo in ("atlas", "cms", "lhcb", "alice")}  # the column of each VO's name for a site
DETAILS = ("tier", "country", "resource", *VO_NAMES.values())
# Any site may use these for its own machines, so they do not say where a machine is.
PRIVATE_DOMAINS = ("cluster", "home", "internal", "lan", "local", "localdomain", "novalocal", "private")
# A pattern of the domains under which many sites have theirs.
SHARED_DOMAINS = r"(?:ac|co|com|edu|gov|net|org|re|res)\.[a-z]{2}|infn\.it|in2p3\.fr"
# The size of the network that stands for a machine with no name, by IP version.
NETWORK_BITS = {4: 24, 6: 64}

Row = Mapping[str, Any]
Network = IPv4Network | IPv6Network


@dataclass(frozen=True)
class Site:
    name: str
    tier: str = UNKNOWN
    country: str = UNKNOWN
    resource: str | None = None  # its name to a job broker
    atlas_name: str | None = None
    cms_name: str | None = None
    lhcb_name: str | None = None
    alice_name: str | None = None


def network(text: str) -> Network | None:
    """The network that the text names, or an address as a network of one."""
    try:
        return ip_network(text, strict=False) if ":" in text or text[-1:].isdigit() else None
    except ValueError:
        return None


class _Hosts:
    """The hosts, domains and networks of some sites. The first site to list one has it."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._owners: dict[str | Network, str] = {}
        for row in rows:
            for name in (row.get("hosts") or "").split():
                self._owners.setdefault(network(name) or name, row["site"].lower())
        self._within: dict[str | Network, set[str]] = defaultdict(set)
        sizes = set()
        for listed, site in self._owners.items():
            if isinstance(listed, str):
                self._within[listed.partition(".")[2]].add(site)
            else:
                sizes.add((listed.prefixlen, listed.version))
                if listed.prefixlen > NETWORK_BITS[listed.version]:
                    self._within[listed.supernet(new_prefix=NETWORK_BITS[listed.version])].add(site)
        self._sizes = sorted(sizes, reverse=True)

    def owner(self, endpoint: str | Network) -> str | None:
        """The site with the longest match."""
        wider: Iterable[str | Network]
        if isinstance(endpoint, str):
            labels = endpoint.split(".")
            wider = (".".join(labels[first:]) for first in range(len(labels)))
        else:
            sizes = (bits for bits, version in self._sizes if version == endpoint.version)
            wider = (endpoint.supernet(new_prefix=bits) for bits in sizes if bits <= endpoint.prefixlen)
        return next(filter(None, map(self._owners.get, wider)), None)

    def sites_within(self, endpoint: str | Network) -> set[str]:
        """The sites that list something directly inside a domain or network."""
        is_top_level = isinstance(endpoint, str) and "." not in endpoint
        return set() if is_top_level else self._within.get(endpoint, set())


class Topology:
    """The operator's rows, the most trusted first, and behind them the built-in ones."""

    def __init__(self, loaded: Iterable[Row], defaults: Iterable[Row]) -> None:
        loaded, defaults = list(loaded), list(defaults)
        self._loaded, self._defaults = _Hosts(loaded), _Hosts(defaults)
        details: dict[str, dict[str, str]] = {}
        for row in (*loaded, *defaults):
            known = details.setdefault(row["site"].lower(), {"name": row["site"]})
            known.update({name: row[name] for name in DETAILS if row.get(name) and name not in known})
        self._sites = {key: Site(**known) for key, known in details.items()}
        self._aliases: dict[str, Site] = {}
        for site in self._sites.values():
            for alias in filter(None, (getattr(site, column) for column in VO_NAMES.values())):
                self._aliases.setdefault(alias.lower(), site)

    def of_host(self, host: str) -> Site:
        """The site of a host, a domain, a network or a VO's name for a site. One that is not known is its own."""
        name = host.lower()
        endpoint = network(name) or name
        key = self._loaded.owner(endpoint) or self._sole_site_within(endpoint) or self._defaults.owner(endpoint)
        if site := self._sites.get(key or name) or self._aliases.get(name):
            return site
        # A network is no site, and calling it one would make every client without a name remote.
        return Site(UNKNOWN if "/" in name or name.rpartition(".")[2] in PRIVATE_DOMAINS else host)

    def of_name(self, name: str) -> Site:
        """A site that a table names keeps that spelling, and gains what is known of it."""
        return replace(self._sites.get(name.lower()) or self._aliases.get(name.lower()) or Site(name), name=name)

    def sites(self) -> list[Site]:
        return [site for _, site in sorted(self._sites.items())]

    def names(self, vo: str) -> dict[str, str]:
        """Each site's name within a VO, where it has one. Two sites may share a name."""
        column = VO_NAMES.get(vo.lower(), "")
        return {site.name: name for site in self.sites() if (name := getattr(site, column, None))}

    def _sole_site_within(self, endpoint: str | Network) -> str | None:
        """Registries list a site's doors, and its worker nodes are known by the domain that they share with those."""
        sites = self._loaded.sites_within(endpoint)
        is_shared = len(self._defaults.sites_within(endpoint)) > 1  # such as infn.it
        return next(iter(sites)) if len(sites) == 1 and not is_shared else None


def topology(snapshot: Snapshot) -> Topology:
    return _read(tuple(snapshot.paths(TABLE)))


@lru_cache(maxsize=4)
def _read(paths: tuple[str, ...]) -> Topology:
    loaded = db.table(f"FROM {db.parquet('paths')}", paths=paths).to_pylist() if paths else []
    return Topology(loaded, built_in_rows())


def built_in_rows() -> list[Row]:
    _credit, *lines = DEFAULT_SITES.read_text(encoding="utf-8").splitlines()
    return list(csv.DictReader(lines))
