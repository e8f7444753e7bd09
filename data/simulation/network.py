"""What stays the same in a simulated grid: sites, hosts, and each VO's links."""

import csv
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from .grid import Grid

VOS = ["atlas", "cms", "lhcb", "alice"]
INSTANCES = [
    "fts3-atlas.cern.ch", "fts3-cms.cern.ch", "fts3-lhcb.cern.ch", "fts3-public.cern.ch",
    "fts.usatlas.bnl.gov", "cmsfts3.fnal.gov", "lcgfts3.gridpp.rl.ac.uk",
]  # fmt: skip
HOSTS_PER_SITE = 3
_VO_SHARES = [0.50, 0.32, 0.12, 0.06]
_MEMBERSHIP = [0.62, 0.38, 0.2, 0.17]  # a site's chance of serving each VO, where it is not named below
_EVERY_VO = "CERN-PROD FZK-LCG2 IN2P3-CC INFN-T1 RAL-LCG2 GRIF"
_MEMBERS = [
    """BNL-ATLAS TRIUMF-LCG2 pic NDGF-T1 SARA-MATRIX NIKHEF-ELPROD RRC-KI-T1 BEIJING-T1 DESY-HH MWT2 AGLT2
    UKI-LT2-IC-HEP TOKYO-LCG2 UKI-NORTHGRID-MAN-HEP CSCS-LCG2 SWT2_CPB praguelcg2 UKI-LT2-QMUL LRZ-LMU NET2
    UKI-SCOTGRID-GLASGOW INFN-NAPOLI-ATLAS DESY-ZN UKI-NORTHGRID-LANCS-HEP IFIC-LCG2 IN2P3-LAPP UAM-LCG2
    UKI-SOUTHGRID-RALPP CA-VICTORIA-WESTGRID-T2 wuppertalprod INFN-ROMA1 AU-Melbourne TW-FTT""",
    """USCMS-FNAL-WC1 pic JINR-T1 KR-KISTI-GSDC-01 NCBJ-CIS BEIJING-T1 DESY-HH Nebraska UKI-LT2-IC-HEP GLOW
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
    """The grid's sites, busiest first: real names while the shipped list lasts."""
    lines = (Path(__file__).parents[1] / "topology/sites.csv").read_text(encoding="utf-8").splitlines()
    real = list(csv.DictReader(line for line in lines if not line.startswith("#")))[: grid.sites]
    countries = [site["country"] for site in real]
    return real + [
        {"site": f"SIM-T2-{n:03}", "hosts": f"t2-{n:03}.example.org", "tier": "2",
         "country": countries[n % len(countries)]}
        for n in range(1, grid.sites - len(real) + 1)
    ]  # fmt: skip


def site_names(grid: Grid) -> list[str]:
    return [site["site"] for site in sites(grid)]


def host_names(grid: Grid) -> list[str]:
    """`HOSTS_PER_SITE` names for each site in turn; smaller sites repeat theirs."""
    names = []
    for rank, site in enumerate(sites(grid)):
        doors = ["webdav", "se01", "xfer"][: 3 if site["tier"] != "2" else 1 + rank % 2]
        names += [f"{doors[n % len(doors)]}.{site['hosts'].split()[0]}" for n in range(HOSTS_PER_SITE)]
    return names


def topology_rows(grid: Grid) -> pa.Table:
    return pa.Table.from_pylist([site | {"tier": int(site["tier"])} for site in sites(grid)])


def _members(grid: Grid, vo: int) -> np.ndarray:
    names = site_names(grid)
    named = np.isin(names, " ".join([_EVERY_VO, *_MEMBERS]).split())
    # Every site serves at least the VO that it came nearest to joining.
    draws = grid.random("members").random((len(VOS), grid.sites)) / np.array(_MEMBERSHIP)[:, None]
    by_chance = (draws[vo] < 1) | (draws.argmin(axis=0) == vo)
    return np.flatnonzero(np.isin(names, f"{_EVERY_VO} {_MEMBERS[vo]}".split()) | (~named & by_chance))


def _vo_links(grid: Grid, vo: int) -> np.ndarray:
    members = _members(grid, vo)
    src, dst = (members[end] for end in np.nonzero(~np.eye(len(members), dtype=bool)))
    random = grid.random("links", vo)
    size = (np.arange(grid.sites) + 4.0) ** -1.15
    size[0] *= grid.hub
    weight = size[src] * size[dst] * random.lognormal(0, 0.5, len(src))
    instance = np.array([_REGIONAL_INSTANCE.get((VOS[vo], site["country"]), vo) for site in sites(grid)])
    columns = {
        "src": src,
        "dst": dst,
        "vo": np.full(len(src), vo),
        "instance": instance[dst],
        "weight": weight / weight.sum() * _VO_SHARES[vo],
        "speed": random.lognormal(np.log(35e6), 0.7, len(src)),  # bytes a second, for one file
        "failure": random.lognormal(0, 0.6, len(src)).clip(max=4),
    }
    return np.rec.fromarrays(list(columns.values()), dtype=[(k, v.dtype) for k, v in columns.items()])


@lru_cache(maxsize=8)
def links(grid: Grid) -> np.ndarray:
    """One record for each VO and each ordered pair of its sites."""
    table = np.concatenate([_vo_links(grid, vo) for vo in range(len(VOS))])
    table["failure"] *= grid.background / np.average(table["failure"], weights=table["weight"])
    table["failure"] = table["failure"].clip(max=1)
    return table
