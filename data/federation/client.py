"""An HTTP client for another Gridboard's API, which keeps its connections open."""

import ssl
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any
from urllib.parse import urlencode

import httpx
import orjson

from ..core.errors import GridboardError

MAX_BYTES = 256 * 10**6  # of one reply: several times the largest result that a query may give


class RemoteError(GridboardError):
    """The other server gave no usable reply. `reason` leaves out its address, which a page should not show."""

    def __init__(self, url: str, reason: str, status: int | None = None) -> None:
        super().__init__(f"{url}: {reason}")
        self.reason, self.status = reason, status


class RemoteTimeoutError(RemoteError):
    """The other server did not answer in time."""


class ApiClient:
    """Safe to share between threads. `timeout` is in seconds, for a whole reply."""

    def __init__(self, url: str, token: str | None = None, timeout: float = 30, max_bytes: int = MAX_BYTES) -> None:
        self.url, self.timeout, self._max_bytes = base_url(url), timeout, max_bytes
        if token and not (token.isascii() and token.isprintable() and token == token.strip()):
            raise GridboardError(f"The token for {self.url} must be printable ASCII with no blanks around it.")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1/",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=timeout,
            verify=_trusted_certificates(),
            limits=httpx.Limits(keepalive_expiry=25),  # a Gridboard hangs up after 30 s
        )

    def close(self) -> None:
        self._http.close()

    def get(self, resource: str, parameters: Iterable[tuple[str, str]] = ()) -> dict[str, Any]:
        """Returns one JSON reply, with its `rows`, `missing` and `next`."""
        return self._get_page(f"{resource}?{urlencode(list(parameters))}")

    def pages(self, resource: str, parameters: Iterable[tuple[str, str]] = ()) -> Iterator[dict[str, Any]]:
        """Yields the replies that make up a whole list."""
        yield (result := self.get(resource, parameters))
        while result.get("next"):
            yield (result := self._get_page(f"{resource}?{str(result['next']).removeprefix('?')}"))

    def fetch(self, path: str, body: bytes | None = None) -> bytes:
        """Returns the reply to a GET of `/api/v1/PATH` or, given a JSON body, to a POST that changes nothing."""
        deadline = time.monotonic() + self.timeout
        try:
            try:
                return self._fetch(path, body, deadline)
            except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                return self._fetch(path, body, deadline)  # it may have closed an idle connection just as we used it
        except httpx.TimeoutException as error:
            raise self.timeout_error() from error
        except httpx.ConnectError as error:
            raise RemoteError(self.url, f"cannot connect ({error})") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise RemoteError(self.url, f"its reply broke off or is garbled ({error})") from error

    def timeout_error(self) -> RemoteTimeoutError:
        return RemoteTimeoutError(self.url, f"no answer within {self.timeout:g} s")

    def _get_page(self, path: str) -> dict[str, Any]:
        result = _parse_object(self.fetch(path))
        if not isinstance(result.get("rows"), list):
            raise RemoteError(self.url, "its reply is not a Gridboard's answer")
        return result

    def _fetch(self, path: str, body: bytes | None, deadline: float) -> bytes:
        method, headers = ("GET", {}) if body is None else ("POST", {"Content-Type": "application/json"})
        with self._http.stream(method, path, content=body, headers=headers) as response:
            content = bytearray()
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > self._max_bytes:
                    raise RemoteError(self.url, f"its reply is larger than {self._max_bytes / 10**6:g} MB")
                if time.monotonic() > deadline:  # the library's time-out starts again with each byte
                    raise self.timeout_error()
        if response.status_code != httpx.codes.OK:
            raise RemoteError(self.url, _explain_status(response, bytes(content)), response.status_code)
        return bytes(content)


def base_url(text: str) -> str:
    """Returns a dashboard's address, however much of the API's path was typed after it."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.userinfo:
        raise GridboardError(f"The address of {url.host} holds a password. Give a token in the settings.")
    if url.scheme not in ("http", "https") or not url.host:
        raise GridboardError(f"'{text}' is not an address such as http://host:8050.")
    return str(url.copy_with(query=None, fragment=None)).rstrip("/").removesuffix("/api/v1")


@cache
def _trusted_certificates() -> ssl.SSLContext:
    """Loads the system's certificates, among which a grid site installs its authorities. It is slow, hence cached."""
    return ssl.create_default_context()


def _parse_object(content: bytes) -> dict[str, Any]:
    try:
        value = orjson.loads(content)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}


def _explain_status(response: httpx.Response, content: bytes) -> str:
    if response.status_code == httpx.codes.UNAUTHORIZED:
        return "it wants a token, and ours is missing or wrong"
    if response.is_redirect:  # following it would hand the token to whoever it names
        return f"it redirects (HTTP {response.status_code}): give the final address"
    return str(_parse_object(content).get("error") or f"HTTP {response.status_code} {response.reason_phrase}")[:500]
