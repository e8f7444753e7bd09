"""A tab without a browser: the requests that Dash's renderer and `assets/poll.js` make, at the same moments."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import orjson

POLL_SECONDS, POLL_TIMEOUT, REFRESH_SECONDS = 5, 8, 10
_TROUBLE = (b"could not be updated", b"cannot be read", b"cannot be shown", b"no such page")
_SAMPLED = 7  # one page in so many is kept, to be checked afterwards


@dataclass(frozen=True)
class Shown:
    path: str
    search: str
    requested: float  # seconds since 1970
    answered: float
    replies: list[bytes]


@dataclass
class Log:
    milliseconds: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))  # kind, name
    errors: Counter[str] = field(default_factory=Counter)
    shown: list[Shown] = field(default_factory=list)
    pages: int = 0

    def took(self, kind: str, name: str, began: float) -> None:
        self.milliseconds[kind, name].append((time.time() - began) * 1000)


class Callback:
    def __init__(self, description: dict[str, Any]) -> None:
        self._description, output = description, description["output"]
        names = [name.rpartition(".") for name in output.strip(".").split("...")]
        outputs = [{"id": component, "property": attribute} for component, _, attribute in names]
        self._outputs = outputs if output.startswith("..") else outputs[0]
        self.name = outputs[0]["id"].removesuffix("-caption")
        self.writes = {output["id"] for output in outputs}
        self.reads = {given["id"] for given in description["inputs"]}

    def request(self, stores: dict[str, Any], changed: set[str]) -> bytes:
        values = {
            kind: [given | {"value": stores.get(given["id"])} for given in self._description[kind]]
            for kind in ("inputs", "state")
        }
        changes = [f"{name}.data" for name in changed & self.reads]
        return orjson.dumps(
            {"output": self._description["output"], "outputs": self._outputs, **values, "changedPropIds": changes}
        )


def components(tree: Any) -> Iterator[dict[str, Any]]:
    """Finds the properties of each component in a layout or a reply."""
    if isinstance(tree, dict):
        if "namespace" in tree:
            yield tree["props"]
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from components(branch)


def _ids(layout: bytes) -> set[str]:
    return {each["id"] for each in components(orjson.loads(layout)) if isinstance(each.get("id"), str)}


class Tab:
    """Which callbacks a page has is learnt from the server, as a browser learns it. Static files count as cached."""

    def __init__(self, http: aiohttp.ClientSession, log: Log) -> None:
        self._http, self._log = http, log
        self._callbacks: list[Callback] = []
        self._shell: set[str] = set()
        self._page: set[str] = set()
        self._stores: dict[str, Any] = {}
        self._rendered: object = None
        self._rendered_at = 0.0
        self._busy = asyncio.Lock()

    async def open(self, path: str, search: str) -> None:
        await self._request("start", f"{path}?{search}")
        layout, described = await asyncio.gather(
            self._request("start", "/_dash-layout"), self._request("start", "/_dash-dependencies")
        )
        if layout and described:
            self._shell = _ids(layout)
            self._callbacks = [Callback(each) for each in orjson.loads(described) if not each["clientside_function"]]
            await self.go(path, search, "open")

    async def go(self, path: str, search: str, kind: str = "click") -> None:
        async with self._busy:
            began, moves = time.time(), path != self._stores.get("path")
            self._stores |= {"path": path, "view": {"path": path, "search": search, "theme": "dark"}}
            # On a move the old page's callbacks are called once more, and decline.
            replies = await self._call({"view", "path"} if moves else {"view"}, self._shell | self._page)
            if moves:
                self._page = _ids(replies["page"]) if replies.get("page") else set()
                replies = await self._call({"view"}, self._page)
            self._record_render(kind, began, replies)

    async def keep_polling(self, until: float) -> None:
        async with asyncio.TaskGroup() as renders:
            while time.time() < until:
                reply, now = await self._request("poll", "/poll", seconds=POLL_TIMEOUT), time.time()
                if reply and self._callbacks:
                    state = orjson.loads(reply)["version"]
                    is_due = now - self._rendered_at >= REFRESH_SECONDS - 0.5
                    if state != self._rendered and is_due and not self._busy.locked():
                        self._rendered, self._rendered_at = state, now
                        renders.create_task(self._render())
                await asyncio.sleep(POLL_SECONDS)

    async def _render(self) -> None:
        async with self._busy:
            began = time.time()
            self._stores["tick"] = round(began * 1000)
            self._record_render("refresh", began, await self._call({"tick"}, self._shell | self._page))

    def _record_render(self, kind: str, began: float, replies: dict[str, bytes]) -> None:
        """Records that a page is complete, which it is when the last of its callbacks has replied."""
        path, search = self._stores["path"], self._stores["view"]["search"]
        self._log.took(kind, path, began)
        self._log.pages += 1
        rendered = [reply for name, reply in replies.items() if name != "choices" and reply]
        if not rendered:
            self._log.errors[f"{path}: nothing was rendered"] += 1
        elif self._log.pages % _SAMPLED == 0:
            self._log.shown.append(Shown(path, search, began, time.time(), rendered))
        if replies.get("choices"):
            self._stores["choices-version"] = orjson.loads(replies["choices"])["response"]["choices-version"]["data"]

    async def _call(self, changed: set[str], present: set[str]) -> dict[str, bytes]:
        due = [each for each in self._callbacks if each.reads & changed and each.writes <= present]
        calls = (self._request(e.name, "/_dash-update-component", e.request(self._stores, changed)) for e in due)
        return dict(zip((each.name for each in due), await asyncio.gather(*calls), strict=True))

    async def _request(self, name: str, path: str, body: bytes | None = None, seconds: float = 60) -> bytes:
        """Calls a callback. The result is empty after an error, and when a callback changes nothing."""
        began, content = time.time(), b""
        try:
            async with (
                asyncio.timeout(seconds),
                self._http.request("POST" if body else "GET", path, data=body) as reply,
            ):
                reply.raise_for_status()
                content = await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            self._log.errors[f"{name}: {getattr(error, 'status', type(error).__name__)}"] += 1
        self._log.took("request", name, began)
        # A callback that fails still answers 200, with words for the viewer.
        self._log.errors.update(f"{name}: {words.decode()}" for words in _TROUBLE if body and words in content)
        return content
