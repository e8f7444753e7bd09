"""An experiment's VO feed: XML that lists its sites, their services, and its own names for them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..topology import stored
from ..topology.sites import VO_FEED
from .feed import OPENING, FileFeed, read_xml
from .site_list import SiteList

_OPENING = re.compile(OPENING + b"<")


def _claims(head: bytes) -> bool:
    return bool(_OPENING.match(head)) and b"<atp_site" in head


def _read(path: Path, values: Mapping[str, Any]) -> list[pa.Table]:
    root = read_xml(path, "a VO feed")
    entries = root.findall(".//{*}atp_site")
    # Groups have types such as CMS_Site and CMS_Tier.
    types = (group.get("type", "").lower() for group in root.iterfind(".//{*}group"))
    prefixes = [type.removesuffix("_site") for type in types if type.endswith("_site")]
    vo = (root.findtext("{*}vo", "").strip() or next(iter(prefixes), values["vo"])).lower()
    prefix = prefixes[0] if prefixes and vo not in prefixes else vo
    sites = SiteList(f"{VO_FEED} {vo}")
    for number, entry in enumerate(entries, 1):
        groups = {g.get("type", "").lower(): g.get("name", "").strip() for g in reversed(entry.findall("{*}group"))}
        own_name = groups.get(f"{prefix}_site", "")
        # Resources that no grid has registered stand under an empty name.
        name = entry.get("name", "").strip() or own_name
        if not name:
            sites.reject(f"atp_site number {number}", "it has no name")
            continue
        services = entry.findall("{*}service")
        addresses = [service.get(key, "") for service in services for key in ("hostname", "endpoint")]
        tier = re.search("[0-9]", groups.get(f"{prefix}_tier", ""))
        sites.add(name, addresses, int(tier[0]) if tier else None)
        sites.add_vo_name(name, vo, own_name)
    return [sites.to_table()]


FEED = FileFeed("topology", stored.TARGET, _claims, _read)
