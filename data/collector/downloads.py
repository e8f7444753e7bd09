"""Fetches topology and downtimes from URLs at intervals."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import httpx

from ..core.errors import InputError
from ..core.settings.collect import Download
from ..feeds.feed import Feed
from ..ingest.load import Options, loading
from ..store import Store
from . import credentials
from .jobs import Job, repeating

MAX_BYTES = 200_000_000


def job(source: Download, store: Store, feeds: Sequence[Feed]) -> Job:
    credentials.tls_context(source)
    loaded = ""

    def refresh(job: Job) -> None:
        nonlocal loaded
        with store.scratch() as scratch:
            digest = fetch(source, scratch / "download")
            if digest == loaded:
                job.works("unchanged")
                return
            with loading(store, Options(feeds)) as load:
                load.file(scratch / "download", source.title)
        if load.report.examples and not load.report.total("loaded") + load.report.total("repeated"):
            raise InputError(f"Nothing in the reply could be loaded: {load.report.examples[0]['reason']}")
        loaded = digest
        job.works("refreshed", 1)

    return repeating(source.title, source.minutes * 60, refresh)


def fetch(source: Download, target: Path) -> str:
    """Downloads to a file and returns its digest. Errors leave out the URL, whose query may hold a token."""

    def refuse_plain_text(request: httpx.Request) -> None:
        if source.uses_tls and request.url.scheme != "https":
            raise InputError("The server redirects from https to plain http, which is refused.")

    digest, hooks = hashlib.sha256(), {"request": [refuse_plain_text]}
    client = httpx.Client(verify=credentials.tls_context(source), timeout=60, follow_redirects=True, event_hooks=hooks)
    try:
        with client, client.stream("GET", source.url) as reply, target.open("wb") as file:
            if not reply.is_success:
                raise InputError(f"The server answered {reply.status_code} {reply.reason_phrase}.")
            for piece in reply.iter_bytes():
                digest.update(piece)
                file.write(piece)
                if file.tell() > MAX_BYTES:
                    raise InputError(f"The reply is larger than the limit of {MAX_BYTES // 10**6} MB.")
    except httpx.HTTPError as error:
        raise InputError(f"Cannot fetch it: {error or type(error).__name__}") from None
    return digest.hexdigest()
