"""Finds the site of a host, domain, network or name. Queries apply it, so a new topology relabels history."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any

from ..store import Snapshot, db

TABLE = "topology"
UNKNOWN = "unknown"
BUILT_IN_SITES = Path(__file__).with_name("sites.csv")
VO_NAMES = {vo: f"{vo}_name" for vo in ("atlas", "cms", "lhcb", "alice")}  # the column of each VO's name for a site
DETAILS = ("tier", "country", "resource", *VO_NAMES.values())
# The kinds of input. Where two disagree, the earlier wins. Each VO's feed is a kind of its own, after these.
KINDS = TYPED, CRIC_SITES, CRIC_SERVICES, CRIC_RSES = "table", "cric sites", "cric services", "cric rses"
VO_FEED = "vo feed"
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
    """Parses a network, or an address as a network of one. Returns None for any other text."""
    try:
        return ip_network(text, strict=False) if ":" in text or text[-1:].isdigit() else None
    except ValueError:
        return None


class _HostIndex:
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
        """Returns the key of the site with the longest match."""
        wider: Iterable[str | Network]
        if isinstance(endpoint, str):
            labels = endpoint.split(".")
            wider = (".".join(labels[first:]) for first in range(len(labels)))
        else:
            sizes = (bits for bits, version in self._sizes if version == endpoint.version)
            wider = (endpoint.supernet(new_prefix=bits) for bits in sizes if bits <= endpoint.prefixlen)
        return next(filter(None, map(self._owners.get, wider)), None)

    def sites_within(self, endpoint: str | Network) -> set[str]:
        """Returns the keys of the sites that list something directly inside a domain or network."""
        is_top_level = isinstance(endpoint, str) and "." not in endpoint
        return set() if is_top_level else self._within.get(endpoint, set())


class Topology:
    """The sites of the loaded rows, the most trusted first, and behind them those of the built-in rows.

    A site's key is its name in lower case.
    """

    def __init__(self, loaded: Iterable[Row], built_in: Iterable[Row]) -> None:
        loaded, built_in = list(loaded), list(built_in)
        self._loaded, self._built_in = _HostIndex(loaded), _HostIndex(built_in)
        self._sites = _merge_sites([*loaded, *built_in])
        self._by_name = dict(self._sites)
        for row in (*loaded, *built_in):
            aliases = (*map(row.get, VO_NAMES.values()), *(row.get("other_names") or "").split())
            for alias in filter(None, aliases):
                self._by_name.setdefault(alias.lower(), self._sites[row["site"].lower()])

    def of_host(self, host: str) -> Site:
        """Returns the site of a host, a domain or a network, or else of a name. An unknown host is its own site."""
        name = host.lower()
        if site := self._owner(name) or self._by_name.get(name):
            return site
        # A network is no site, and calling it one would make every client without a name remote.
        return Site(UNKNOWN if "/" in name or name.rpartition(".")[2] in PRIVATE_DOMAINS else host)

    def of_name(self, name: str) -> Site:
        """Returns the site that a table or a filter names: in any letter case, by an experiment's name or by a host.

        A known site has the topology's spelling. An unknown one keeps the one given.
        """
        return self._by_name.get(name.lower()) or self._owner(name.lower()) or Site(name)

    def sites(self) -> list[Site]:
        return [site for _, site in sorted(self._sites.items())]

    def names(self, vo: str) -> dict[str, str]:
        """Returns each site's name within a VO, where it has one. Two sites may share a name."""
        column = VO_NAMES.get(vo.lower(), "")
        return {site.name: name for site in self.sites() if (name := getattr(site, column, None))}

    def _owner(self, host: str) -> Site | None:
        endpoint = network(host) or host
        key = self._loaded.owner(endpoint) or self._sole_site_within(endpoint) or self._built_in.owner(endpoint)
        return self._sites[key] if key else None

    def _sole_site_within(self, endpoint: str | Network) -> str | None:
        """Finds the site of a domain by its doors: registries list those, but not the worker nodes beside them."""
        sites = self._loaded.sites_within(endpoint)
        is_shared = len(self._built_in.sites_within(endpoint)) > 1  # such as infn.it
        return next(iter(sites)) if len(sites) == 1 and not is_shared else None


def _merge_sites(rows: list[Row]) -> dict[str, Site]:
    """Gives each site the first value that its rows have for each detail.

    One VO's list has that VO's own tiers, so they count only for a site that has no other, and then the best does.
    """
    details: dict[str, dict[str, str]] = {}
    vo_tiers = defaultdict(list)
    for row in rows:
        key = row["site"].lower()
        given = {name: row[name] for name in DETAILS if row.get(name)}
        if "tier" in given and row.get("kind", "").startswith((VO_FEED, CRIC_RSES)):
            vo_tiers[key].append(given.pop("tier"))
        details[key] = {"name": row["site"]} | given | details.get(key, {})
    for key, tiers in vo_tiers.items():
        details[key].setdefault("tier", min(tiers))
    return {key: Site(**known) for key, known in details.items()}


def topology(snapshot: Snapshot) -> Topology:
    """Returns a store's topology. It is cached by the paths of its files, which never change."""
    return _read(tuple(snapshot.paths(TABLE)))


@lru_cache(maxsize=4)
def _read(paths: tuple[str, ...]) -> Topology:
    loaded = db.read_small(paths)
    return Topology(loaded, built_in_rows())


def built_in_rows() -> list[Row]:
    _credit, *lines = BUILT_IN_SITES.read_text(encoding="utf-8").splitlines()
    return list(csv.DictReader(lines))
