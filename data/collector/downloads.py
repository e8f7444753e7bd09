"""Fetches topology and downtimes from URLs at intervals."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx

from ..core.errors import InputError
from ..core.settings.collect import Download
from ..feeds.downtimes import join_pages
from ..feeds.feed import Feed
from ..ingest.load import Options, open_load, table_feeds
from ..store import Store
from . import credentials
from .jobs import Job, repeating

MAX_BYTES = 200_000_000


def job(source: Download, store: Store, feeds: Sequence[Feed]) -> Job:
    credentials.tls_context(source)
    table_feeds(feeds, source.kind)
    loaded = ""
    # Two lists from one registry may differ only in their query, which the title leaves out.
    query = urlsplit(source.url).query
    name = f"{source.title}#{hashlib.sha256(query.encode()).hexdigest()[:8]}" if query else source.title

    def refresh(job: Job) -> None:
        nonlocal loaded
        with store.scratch() as scratch:
            digest = fetch(source, scratch / "download")
            if digest == loaded:
                job.works("unchanged")
                return
            with open_load(store, Options(feeds, kind=source.kind)) as load:
                load.file(scratch / "download", name)
        if load.report.examples and not load.report.total("loaded") + load.report.total("repeated"):
            raise InputError(f"Nothing in the reply could be loaded: {load.report.examples[0]['reason']}")
        loaded = digest
        job.works("refreshed", 1)

    return repeating(source.title, source.minutes * 60, refresh)


def fetch(source: Download, target: Path) -> str:
    """Downloads every page into one file, and returns its digest."""

    def fetch_page(address: str) -> None:
        url = urljoin(source.url, address)
        if _server(url) != _server(source.url):
            raise InputError("The list's next page is on another server, which is refused.")
        _download(source, url, target)

    _download(source, source.url, target)
    join_pages(target, fetch_page)
    with target.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _server(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


def _download(source: Download, url: str, target: Path) -> None:
    """Downloads an address into a file. Errors leave out the URL, whose query may hold a token."""

    def refuse_plain_text(request: httpx.Request) -> None:
        if source.uses_tls and request.url.scheme != "https":
            raise InputError("The server redirects from https to plain http, which is refused.")

    hooks = {"request": [refuse_plain_text]}
    client = httpx.Client(verify=credentials.tls_context(source), timeout=60, follow_redirects=True, event_hooks=hooks)
    try:
        with client, client.stream("GET", url) as reply, target.open("wb") as file:
            if not reply.is_success:
                raise InputError(f"The server answered {reply.status_code} {reply.reason_phrase}.")
            for piece in reply.iter_bytes():
                file.write(piece)
                if file.tell() > MAX_BYTES:
                    raise InputError(f"The reply is larger than the limit of {MAX_BYTES // 10**6} MB.")
    except httpx.HTTPError as error:
        raise InputError(f"Cannot fetch it: {error or type(error).__name__}") from None
