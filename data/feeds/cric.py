"""CRIC's JSON: its lists of sites (`rcsite`), of services and of RSEs (`ddmendpoint`), each keyed by name."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..topology import stored
from ..topology.sites import CRIC_RSES, CRIC_SERVICES, CRIC_SITES, network
from .feed import OPENING, FileFeed, read_json
from .site_list import SiteList

# An object of objects, but not a message in an envelope, which may name a site too.
_OPENING = re.compile(OPENING + rb'\{\s*"(?!(?:data|metadata|_source|_shards|hits)")[^"]*"\s*:\s*\{')
_SIGNS = re.compile(rb'"(?:rc_tier_level|netroutes|rcsite|rc_site)"\s*:')
_URL = re.compile(r"[a-z0-9]+://")


class _CricEntry(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        """Drops missing values, which CRIC writes as null, "", [] or {}, whatever their type."""
        if not isinstance(fields, dict):
            raise ValueError("not a JSON object")
        return {name: value for name, value in fields.items() if value or value == 0}


class _Route(_CricEntry):
    networks: dict[str, list[str] | None] = {}


class _VoSite(_CricEntry):
    name: str = ""
    vo_name: str = ""
    tier_level: int = 9  # A site without one sorts last.


class _RcSite(_CricEntry):
    rc_tier_level: int | None = None
    country: str | None = None
    netroutes: dict[str, _Route] = {}
    sites: list[_VoSite | str] = []


class _Protocol(_CricEntry):
    endpoint: str = ""


class _CricService(_CricEntry):
    rcsite: str = Field(min_length=1)
    endpoint: str = ""
    protocols: dict[str, _Protocol] = {}


class _Rse(_CricEntry):
    rcsite: str = Field(min_length=1, validation_alias=AliasChoices("rcsite", "rc_site"))
    site: str = ""
    vo_name: str = "atlas"  # Only ATLAS's CRIC has this list.
    tier_level: int | None = None
    country: str | None = None
    se: str = ""
    arprotocols: Any = None
    rprotocols: Any = None


def _add_site(sites: SiteList, name: str, entry: Any) -> None:
    site = _RcSite.model_validate(entry)
    blocks = [b.strip() for route in site.netroutes.values() for some in route.networks.values() for b in some or ()]
    for block in blocks:
        if not network(block):
            sites.reject(name, f"{block!r} is not a network")
    sites.add(name, list(filter(network, blocks)), site.rc_tier_level, site.country)
    known = [known for known in site.sites if isinstance(known, _VoSite)]
    for own in sorted(known, key=lambda own: (own.tier_level, len(own.name), own.name)):
        sites.add_vo_name(name, own.vo_name, own.name)


def _add_service(sites: SiteList, _name: str, entry: Any) -> None:
    service = _CricService.model_validate(entry)
    sites.add(service.rcsite, [service.endpoint, *(protocol.endpoint for protocol in service.protocols.values())])


def _add_rse(sites: SiteList, _name: str, entry: Any) -> None:
    rse = _Rse.model_validate(entry)
    sites.add(rse.rcsite, list(_urls([rse.se, rse.arprotocols, rse.rprotocols])), rse.tier_level, rse.country)
    sites.add_vo_name(rse.rcsite, rse.vo_name, rse.site)


def _urls(value: Any) -> Iterator[str]:
    """Yields every URL, however its lists and objects are nested."""
    waiting = [value]
    while waiting:
        match waiting.pop():
            case dict(parts):
                waiting += parts.values()
            case list(parts):
                waiting += parts
            case str(text) if _URL.match(text):
                yield text


_ADDERS = {CRIC_SITES: _add_site, CRIC_SERVICES: _add_service, CRIC_RSES: _add_rse}


def _kind(entries: dict[str, Any]) -> str:
    fields = {field for entry in entries.values() if isinstance(entry, dict) for field in entry}
    if not fields & {"rcsite", "rc_site"}:
        return CRIC_SITES
    return CRIC_RSES if fields & {"arprotocols", "rprotocols", "is_tape", "se"} else CRIC_SERVICES


def _claims(head: bytes) -> bool:
    return bool(_OPENING.match(head) and _SIGNS.search(head))


def _read(path: Path, _values: Mapping[str, Any]) -> list[pa.Table]:
    entries = read_json(path, "a list from CRIC", errors="replace")
    kind = _kind(entries)
    sites = SiteList(kind)
    for name, entry in entries.items():
        try:
            if name.strip():
                _ADDERS[kind](sites, name.strip(), entry)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            sites.reject(name, f"{place} {fault['msg'].removeprefix('Value error, ').lower()}".strip())
    return [sites.to_table()]


FEED = FileFeed("topology", stored.TARGET, _claims, _read)
