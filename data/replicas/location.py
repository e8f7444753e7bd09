"""The location index: which sites hold a name, as they last said. It is a hint until the site confirms it."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import pyarrow.parquet as pq

from ..core import clock
from ..core.errors import GridboardError
from ..core.settings.sections import ReplicasSettings
from ..federation.client import ApiClient, RemoteError, base_url
from ..store import Snapshot, Store, db, tallies
from .catalogue import BACKED_UP, IMPORTED, LOCATIONS, REPLICAS, edit_state, indexed_sites, site_spellings, updating
from .mirror import ChangeCursor, OtherCatalogueError, connect, fetch_changes
from .queries import Replicas

T = TypeVar("T")
_MAX_THREADS = 16
_CONFIRM_SECONDS = 10  # a user is waiting
_URL_CHARACTERS = 3000  # gunicorn refuses a request line of over 4,094


@dataclass(frozen=True)
class _SiteChanges:
    cursor: ChangeCursor
    files: list[Path]
    rows: int
    is_whole: bool  # the files hold all that the site has, not only changes


def refresh(store: Store, settings: ReplicasSettings, given: Mapping[str, str]) -> dict[str, int | RemoteError]:
    """Fetches the changes of the given sites, or else of all known. Returns each one's count, or its failure."""
    snapshot = store.snapshot()
    known = indexed_sites(snapshot)
    named = {name: site["url"] for name, site in known.items()} | {n: site.url for n, site in settings.sites.items()}
    spellings = site_spellings(snapshot)
    urls = {spellings.setdefault(name.lower(), name): base_url(url) for name, url in (given or named).items()}
    if not urls:
        raise GridboardError("The location index has no sites. Name some as SITE=URL, or in [replicas.sites].")
    with store.scratch() as scratch:
        heard, failures = _call_each(urls, settings, lambda site, client: _fetch_site(snapshot, site, client, scratch))
        if heard:
            _publish(store, snapshot, heard, urls, timedelta(hours=settings.expire_hours))
    return {site: heard[site].rows if site in heard else failures[site] for site in sorted(urls)}


def _fetch_site(snapshot: Snapshot, site: str, client: ApiClient, scratch: Path) -> _SiteChanges:
    """Stages a site's changes since the last refresh, or all its replicas if it now has another store."""

    def since(start: ChangeCursor) -> _SiteChanges:
        files, rows = [], 0
        for page, cursor in fetch_changes(client, start, site):
            if cursor.catalogue and cursor.catalogue == snapshot.id:
                raise RemoteError(client.url, "it serves this very store")
            if page.num_rows:
                files.append(scratch / f"{uuid.uuid4().hex}.parquet")
                kept = page.select(["collection", "status", "filesystem", "removed", "change"])
                pq.write_table(kept.append_column("site", [[site] * page.num_rows]), files[-1])
                rows += page.num_rows
        return _SiteChanges(cursor, files, rows, is_whole=not start.after)

    try:
        return since(ChangeCursor(**indexed_sites(snapshot).get(site, {}).get("place", {})))
    except OtherCatalogueError:
        return since(ChangeCursor())


def _publish(
    store: Store, base: Snapshot, heard: dict[str, _SiteChanges], urls: dict[str, str], life: timedelta
) -> None:
    with store.transaction() as transaction, updating(transaction) as update:
        sites, now = edit_state(transaction).setdefault("sites", {}), clock.now()
        # Another refresh may have overtaken this one, and what it wrote is the newer.
        heard = {site: said for site, said in heard.items() if sites.get(site) == indexed_sites(base).get(site)}
        if whole := [site for site, said in heard.items() if said.is_whole]:
            update.erase(LOCATIONS, "FROM locations WHERE site IN $whole", whole=whole)
        if files := [file for said in heard.values() for file in said.files]:
            rows = f"FROM {db.parquet('heard')} QUALIFY change = max(change) OVER (PARTITION BY collection, site)"
            count = update.upsert(LOCATIONS, rows, False, heard=files)
            tallies.note_counts(transaction, REPLICAS.name, {"loaded": count})
        for site, said in heard.items():
            if site not in sites:
                update.touch_site(site)
            times = {"heard": clock.iso(now), "expires": clock.iso(now + life)}
            sites[site] = {"url": urls[site], "place": asdict(said.cursor), **times}


def forget(store: Store, names: Iterable[str]) -> None:
    """Takes sites out of the index. The catalogue's own rows for them count again."""
    with store.transaction() as transaction, updating(transaction) as update:
        sites = edit_state(transaction).setdefault("sites", {})
        for name in names:
            site = next((site for site in sites if site.lower() == name.lower()), None)
            if site is None:
                raise GridboardError(f"{name} is not in the location index.")
            update.erase(LOCATIONS, "FROM locations WHERE site = $gone", gone=site)
            update.touch_site(site)
            del sites[site]


def confirm(snapshot: Snapshot, settings: ReplicasSettings, known: Mapping[str, dict[str, Any]]) -> list[str]:
    """Takes out of each row's `sites` those that no longer have it, or do not answer. Returns what to tell the user.

    A site is asked only what has changed since the index heard from it, which is one request for any number of names.
    """
    sites = indexed_sites(snapshot)

    def lost(site: str, client: ApiClient) -> set[str]:
        pages = (
            page.select(["collection", "status"])
            for page, _ in fetch_changes(client, ChangeCursor(**sites[site]["place"]), site)
        )
        statuses = {row["collection"]: row["status"] for page in pages for row in page.to_pylist()}
        return {name for name, status in statuses.items() if status not in (IMPORTED, BACKED_UP) and name in known}

    hit = {site for row in known.values() for site in row["sites"]} & sites.keys()
    gone, failures = _call_each({site: sites[site]["url"] for site in hit}, settings, lost, _CONFIRM_SECONDS)
    for name, row in known.items():
        row["sites"] = [site for site in row["sites"] if site not in failures and name not in gone.get(site, ())]
    return [
        *(f"{site} is left out, since it cannot confirm its copies: {error}" for site, error in failures.items()),
        *(f"{site} has lost {len(names):,} of these since the last refresh." for site, names in gone.items() if names),
    ]


def physical_names(
    snapshot: Snapshot, settings: ReplicasSettings, hits: list[dict[str, Any]]
) -> tuple[list[dict[str, Any]], dict[str, RemoteError]]:
    """Confirms hits in the index at their sites. Returns those confirmed, with `pfn`, and the failures."""
    sites = indexed_sites(snapshot)
    wanted: dict[str, list[str]] = defaultdict(list)
    for hit in hits:
        wanted[hit["site"]].append(hit["collection"])

    def at_site(site: str, client: ApiClient) -> dict[str, str | None]:
        queries = (
            Replicas(collection=names, site=(site,), status=(IMPORTED, BACKED_UP))
            for names in _url_batches(wanted[site])
        )
        rows = [
            row for query in queries for page in client.pages(query.resource, query.pairs()) for row in page["rows"]
        ]
        return {row["collection"]: row["pfn"] for row in rows}

    urls = {site: sites[site]["url"] for site in wanted.keys() & sites.keys()}
    said, failures = _call_each(urls, settings, at_site, _CONFIRM_SECONDS)
    confirmed = [
        hit | {"pfn": said[hit["site"]][hit["collection"]]} if hit["site"] in urls else hit
        for hit in hits
        if hit["site"] not in urls or hit["collection"] in said.get(hit["site"], ())
    ]
    return confirmed, failures


def _url_batches(names: list[str]) -> Iterator[tuple[str, ...]]:
    """Yields as many names at a time as fit in a URL."""
    count = max(_URL_CHARACTERS // max(len(f"&collection={quote(name, safe='')}") for name in names), 1)
    return (tuple(names[first : first + count]) for first in range(0, len(names), count))


def _call_each(
    urls: Mapping[str, str], settings: ReplicasSettings, call: Callable[[str, ApiClient], T], timeout: float = 30
) -> tuple[dict[str, T], dict[str, RemoteError]]:
    """Makes a call to each site in parallel. Returns the replies, and the failures."""
    configured = {name.lower(): site for name, site in settings.sites.items()}

    def one(site: str) -> T | RemoteError:
        own = configured.get(site.lower())
        with closing(connect(urls[site], own.token if own else None, own.url if own else None, timeout)) as client:
            try:
                return call(site, client)
            except RemoteError as error:
                return error

    with ThreadPoolExecutor(_MAX_THREADS) as pool:
        replies = dict(zip(sorted(urls), pool.map(one, sorted(urls)), strict=True))
    return (
        {site: reply for site, reply in replies.items() if not isinstance(reply, RemoteError)},
        {site: reply for site, reply in replies.items() if isinstance(reply, RemoteError)},
    )
