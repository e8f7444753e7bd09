"""What stays the same in a simulated grid: its sites, their hosts and storage areas, and each VO's links."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from ..topology.sites import built_in_rows
from .grid import Grid, hash_uniform

VOS = ["atlas", "cms", "lhcb", "alice"]
INSTANCES = [
    "fts3-atlas.cern.ch", "fts3-cms.cern.ch", "fts3-lhcb.cern.ch", "fts3-public.cern.ch",
    "fts.usatlas.bnl.gov", "cmsfts3.fnal.gov", "lcgfts3.gridpp.rl.ac.uk",
]  # fmt: skip
# The first label of each host that a site can have. A host's number is its site's times their count, plus its own.
HOSTS = ["webdav", "se01", "se02", "door1", "door2", "door3", "door4", "xrootd", "tape"]
FIRST_DOOR, DOORS = HOSTS.index("door1"), 4
AREAS = ["data", "scratch", "tape"]  # each VO's storage areas at a site
RUCIO_VOS = 2  # the first two use Rucio, so only their messages name an RSE and its media
_RSE_SUFFIXES = [["DATADISK", "SCRATCHDISK", "DATATAPE"], ["Disk", "Temp", "Tape"]]
_BIG_SITES = 12  # these always have many peers and steady traffic
_VO_SHARES = [0.50, 0.32, 0.12, 0.06]
_MEMBERSHIP = [0.62, 0.38, 0.2, 0.17]  # a site's chance of serving each VO, where it is not named below
_EVERY_VO = "CERN-PROD FZK-LCG2 IN2P3-CC INFN-T1 RAL-LCG2 GRIF"
_MEMBERS = [
    """BNL-ATLAS TRIUMF-LCG2 pic NDGF-T1 SARA-MATRIX NIKHEF-ELPROD RRC-KI-T1 BEIJING-LCG2 DESY-HH MWT2 AGLT2
    UKI-LT2-IC-HEP TOKYO-LCG2 UKI-NORTHGRID-MAN-HEP CSCS-LCG2 SWT2_CPB praguelcg2 UKI-LT2-QMUL LRZ-LMU NET2
    UKI-SCOTGRID-GLASGOW INFN-NAPOLI-ATLAS DESY-ZN UKI-NORTHGRID-LANCS-HEP IFIC-LCG2 IN2P3-LAPP UAM-LCG2
    UKI-SOUTHGRID-RALPP CA-VICTORIA-WESTGRID-T2 wuppertalprod INFN-ROMA1 AU-Melbourne TW-FTT""",
    """USCMS-FNAL-WC1 pic JINR-T1 KR-KISTI-GSDC-01 NCBJ-CIS BEIJING-LCG2 DESY-HH Nebraska UKI-LT2-IC-HEP GLOW
    CSCS-LCG2 MIT_CMS CIT_CMS_T2 INFN-LNL-2 Purdue UCSDT2 RWTH-Aachen UFlorida-HPC INFN-BARI BEgrid-ULB-VUB
    CIEMAT-LCG2 Vanderbilt UKI-SOUTHGRID-RALPP INFN-PISA T2_Estonia INFN-ROMA1 SPRACE INDIACMS-TIFR""",
    """pic SARA-MATRIX NIKHEF-ELPROD RRC-KI-T1 NCBJ-CIS BEIJING-T1 UKI-LT2-IC-HEP UKI-NORTHGRID-MAN-HEP
    CSCS-LCG2 UKI-LT2-QMUL UKI-SCOTGRID-GLASGOW UKI-SOUTHGRID-RALPP""",
    "NDGF-T1 SARA-MATRIX NIKHEF-ELPROD RRC-KI-T1 KR-KISTI-GSDC-01 praguelcg2 INFN-LNL-2 INFN-BARI GSI-LCG2",
]
_REGIONAL_INSTANCE = {
    ("atlas", "United States"): 4,
    ("cms", "United States"): 5,
    ("atlas", "United Kingdom"): 6,
}


@lru_cache(maxsize=8)
def sites(grid: Grid) -> list[dict[str, str]]:
    """Lists the grid's sites, busiest first: real names while the shipped list lasts."""
    real = [dict(row) for row in built_in_rows()[: grid.sites]]
    countries = [site["country"] for site in real]
    return real + [
        {"site": f"SIM-T2-{n:03}", "hosts": f"t2-{n:03}.example.org", "tier": "2",
         "country": countries[n % len(countries)]}
        for n in range(1, grid.sites - len(real) + 1)
    ]  # fmt: skip


@lru_cache(maxsize=8)
def site_names(grid: Grid) -> list[str]:
    return [site["site"] for site in sites(grid)]


@lru_cache(maxsize=8)
def site_domains(grid: Grid) -> list[str]:
    return [site["hosts"].split()[0] for site in sites(grid)]


@lru_cache(maxsize=8)
def host_names(grid: Grid) -> list[str]:
    return [f"{host}.{domain}" for domain in site_domains(grid) for host in HOSTS]


@lru_cache(maxsize=8)
def rse_names(grid: Grid) -> list[str]:
    """Lists a name for each site, each VO that uses Rucio and each area, in that order."""
    return [f"{site}_{suffix}" for site in site_names(grid) for suffixes in _RSE_SUFFIXES for suffix in suffixes]


def topology_rows(grid: Grid) -> pa.Table:
    return pa.Table.from_pylist([site | {"tier": int(site["tier"])} for site in sites(grid)])


@lru_cache(maxsize=8)
def site_traits(grid: Grid) -> np.ndarray:
    """Returns a record for each site of what sets it apart from the others."""
    random, count = grid.random("sites"), grid.sites
    rank = np.arange(count)
    has_tape = np.array([site["tier"] in ("0", "1") for site in sites(grid)])
    is_small = rank >= _BIG_SITES
    hubs = np.flatnonzero(np.isin(site_names(grid), _EVERY_VO.split()))
    return _records(
        has_tape=has_tape,
        aliases=np.where(has_tape, 3, 1 + rank % 2),  # a VO keeps to one of them
        has_doors=rank % 5 == 4,  # files are spread over its doors, in place of aliases
        has_root_host=rank % 2 == 0,
        ipv6=np.where(is_small & (random.random(count) < 0.15), 0, random.uniform(0.65, 0.95, count)),
        takes_tokens=~is_small | (random.random(count) < 0.7),
        failure=random.lognormal(0, 0.4, count),
        speed=random.lognormal(0, 0.35, count),
        only_peer=np.where(is_small & (random.random(count) < grid.leaves), random.choice(hubs, count), -1),
        is_intermittent=is_small & (random.random(count) < grid.intermittent),
    )


@lru_cache(maxsize=8)
def links(grid: Grid) -> np.ndarray:
    """Returns a record for each VO and each ordered pair of its sites that exchange files."""
    table = np.concatenate([_vo_links(grid, vo) for vo in range(len(VOS))])
    table["failure"] *= grid.background / np.average(table["failure"], weights=table["weight"])
    table["failure"] = table["failure"].clip(max=max(0.35, min(3 * grid.background, 1)))
    return table


def _members(grid: Grid, vo: int) -> np.ndarray:
    names = site_names(grid)
    named = np.isin(names, " ".join([_EVERY_VO, *_MEMBERS]).split())
    # Every site serves at least the VO that it came nearest to joining.
    draws = grid.random("members").random((len(VOS), grid.sites)) / np.array(_MEMBERSHIP)[:, None]
    by_chance = (draws[vo] < 1) | (draws.argmin(axis=0) == vo)
    return np.flatnonzero(np.isin(names, f"{_EVERY_VO} {_MEMBERS[vo]}".split()) | (~named & by_chance))


def _vo_links(grid: Grid, vo: int) -> np.ndarray:
    members, traits, random = _members(grid, vo), site_traits(grid), grid.random("links", vo)
    src, dst = (members[end] for end in np.nonzero(~np.eye(len(members), dtype=bool)))
    peer = traits["only_peer"]
    is_used = ((peer[src] < 0) | (peer[src] == dst)) & ((peer[dst] < 0) | (peer[dst] == src))
    src, dst = src[is_used], dst[is_used]
    size = (np.arange(grid.sites) + 4.0) ** -1.15
    size[0] *= grid.hub
    size[peer >= 0] *= size[members].sum() / size[peer[peer >= 0]]  # its one link carries what all of them would
    weight = size[src] * size[dst] * random.lognormal(0, 0.5, len(src))
    is_chronic = hash_uniform(src * grid.sites + dst, grid.seed) < grid.chronic
    failure = traits["failure"][src] * traits["failure"][dst] * random.lognormal(0, 0.4, len(src))
    instance = np.array([_REGIONAL_INSTANCE.get((VOS[vo], site["country"]), vo) for site in sites(grid)])
    return _records(
        src=src,
        dst=dst,
        vo=np.full(len(src), vo),
        instance=instance[dst],
        weight=weight / weight.sum() * _VO_SHARES[vo],
        # Bytes a second, for one file.
        speed=35e6 * traits["speed"][src] * traits["speed"][dst] * random.lognormal(0, 0.5, len(src)),
        failure=np.where(is_chronic, random.uniform(4, 10, len(src)), failure.clip(max=4)),
    )


def _records(**columns: np.ndarray) -> np.ndarray:
    return np.asarray(np.rec.fromarrays(list(columns.values()), dtype=[(k, v.dtype) for k, v in columns.items()]))
