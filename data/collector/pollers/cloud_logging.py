"""Polls Cloud Logging for the lines that tell how runs went."""

import threading
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from urllib.parse import urlsplit

import grpc  # type: ignore[import-untyped]
import orjson
from google.api_core.exceptions import GoogleAPICallError
from google.cloud.logging_v2.services.logging_service_v2 import LoggingServiceV2Client
from google.cloud.logging_v2.services.logging_service_v2.transports import LoggingServiceV2GrpcTransport
from google.cloud.logging_v2.types import ListLogEntriesRequest, ListLogEntriesResponse, LogEntry
from google.protobuf.json_format import MessageToDict

from ...core import clock
from ...core.clock import DAY, Window, iso
from ...core.settings.sections import CloudLogging
from ...feeds import pipeline_logs
from ...ingest.load import Options, open_load
from ...store import Store
from .remote import TIMEOUT_SECONDS, Caller, CallError, note_polled, polled_until

PAGE_SIZE = 1000
_LARGEST_PAGE = 256 * 10**6
# An entry can become readable a little after it was received, and be received long after it was written.
_OVERLAP, _LATEST_ARRIVAL = timedelta(minutes=5), timedelta(days=1)


class LoggingPoller:
    def __init__(self, settings: CloudLogging, history: timedelta, store: Store, stop: threading.Event) -> None:
        self.name = f"Cloud Logging {settings.project}"
        self._settings, self._history, self._store = settings, history, store
        self._caller = Caller(settings, settings.calls_per_minute, stop)
        self._client = _client(settings.url)

    def poll(self) -> None:
        """Loads new entries a day at a time, so that a long first poll which is cut short keeps what it read."""
        now, mark = clock.now(), polled_until(self._store, self.name)
        for received in DAY.cut(Window(min(mark, now) - _OVERLAP if mark else now - self._history, now)):
            with open_load(self._store, Options(feeds=[pipeline_logs.FEED])) as load:
                load.messages(self.name, self._pages(received))
            with self._store.transaction() as transaction:
                note_polled(transaction, self.name, received.end)

    def _pages(self, received: Window) -> Iterator[bytes]:
        request = ListLogEntriesRequest(
            resource_names=[f"projects/{self._settings.project}"],
            filter=_filter(received, received.start - _LATEST_ARRIVAL),
            order_by="timestamp asc",
            page_size=PAGE_SIZE,
        )
        while True:
            page = self._caller.call(partial(self._page, request))
            yield b"".join(orjson.dumps(MessageToDict(LogEntry.pb(entry))) + b"\n" for entry in page.entries)
            # An empty page is not the end: the server gives one when its search takes long.
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _page(self, request: ListLogEntriesRequest, token: str | None) -> ListLogEntriesResponse:
        """Makes exactly one call, since `Caller` does the pacing, the retries and the renewal of tokens."""
        try:
            pager = self._client.list_log_entries(
                request, retry=None, timeout=TIMEOUT_SECONDS, metadata=[("authorization", f"Bearer {token}")]
            )
        except GoogleAPICallError as error:
            raise CallError("ListLogEntries", error.code and int(error.code)) from None
        return next(pager.pages)


def _client(url: str) -> LoggingServiceV2Client:
    """Returns the low-level client. `logging.Client` hides the pages from pacing, and calls the metadata server."""
    address = urlsplit(url)
    options = [("grpc.max_receive_message_length", _LARGEST_PAGE)]
    if address.scheme == "https":
        channel = grpc.secure_channel(address.netloc, grpc.ssl_channel_credentials(), options)
    else:  # this machine
        channel = grpc.insecure_channel(address.netloc, [*options, ("grpc.enable_http_proxy", 0)])
    return LoggingServiceV2Client(transport=LoggingServiceV2GrpcTransport(channel=channel))


def _filter(received: Window, written_since: datetime) -> str:
    lines = pipeline_logs.TELLING_LINES
    return f"""
        (log_id("{pipeline_logs.LOG}") OR resource.type="{pipeline_logs.RESOURCE}")
        AND timestamp>="{iso(written_since)}"
        AND receiveTimestamp>="{iso(received.start)}" AND receiveTimestamp<"{iso(received.end)}"
        AND (jsonPayload.message=~"{lines}" OR textPayload=~"{lines}")"""
