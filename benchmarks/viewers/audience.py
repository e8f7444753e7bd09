"""Who is watching: walls, tabs that were left open, and people who follow a failure down to its attempts."""

import asyncio
import itertools
import random
import time
from collections.abc import Iterator
from urllib.parse import urlencode

import aiohttp

from benchmarks.viewers.browser import REFRESH_SECONDS, Log, Tab
from data.core.settings.sections import DEFAULT_VIEWS

Address = tuple[str, str]  # a path and a query string
Link = tuple[str, str]

MIX = {"wall": 8, "overview": 4, "site": 3, "drilling": 5}
_VIEWS = [{}, *({"view": name, **view.parameters()} for name, view in DEFAULT_VIEWS.items())]
_WINDOWS = {"4h": 10, "1d": 6, "7d": 3, "30d": 1, "365d": 0.5}
_READING_SECONDS = (10, 50)  # between one click and the next
ARRIVAL_SECONDS = 2 * REFRESH_SECONDS


def _address(path: str, *parameters: dict[str, object], **more: str) -> Address:
    return path, urlencode({name: value for each in (*parameters, more) for name, value in each.items()}, doseq=True)


def _journey(role: str, chance: random.Random, links: dict[Link, int]) -> Iterator[Address]:
    """Chooses the pages that a viewer opens. Sites and links are chosen in proportion to their failures."""
    while True:
        [(src, dst)] = chance.choices(list(links), list(links.values()))
        [last] = chance.choices(list(_WINDOWS), list(_WINDOWS.values()))
        view = chance.choice(_VIEWS)
        if role == "wall":
            yield _address("/wall", chance.choice([*_VIEWS, {"rotate": "views"}]))
        elif role == "overview":
            yield _address("/", view, last=last)
        elif role == "site":
            yield _address("/site", site=dst, last=last)
        else:
            steps = [
                _address("/", view, last=last),
                _address("/links", view, last=last),
                _address("/site", site=dst, last=last),
                _address("/link", src=src, dst=dst, last=last),
                _address("/errors", src=src, dst=dst, last=last),
                _address("/attempts", src=src, dst=dst, outcome="failed", last=last),
            ]
            yield from steps
            continue
        return


async def _viewer(url: str, number: int, role: str, links: dict[Link, int], until: float, log: Log) -> None:
    chance = random.Random(number)
    journey = _journey(role, chance, links)
    if role == "drilling":
        journey = itertools.islice(journey, chance.randrange(6), None)  # not everyone is at the first step
    await asyncio.sleep(chance.uniform(0, ARRIVAL_SECONDS))
    connections = aiohttp.TCPConnector(limit=6)  # a browser's limit for one host
    headers = {"Content-Type": "application/json"}
    async with aiohttp.ClientSession(url, connector=connections, headers=headers) as http:
        tab = Tab(http, log)
        await tab.open(*next(journey))
        polling = asyncio.create_task(tab.keep_polling(until))
        for address in journey:
            pause = chance.uniform(*_READING_SECONDS)
            if time.time() + pause > until:
                break
            await asyncio.sleep(pause)
            await tab.go(*address)
        await polling


def roles(viewers: int, only: list[str]) -> list[str]:
    shares = [role for role, share in MIX.items() if role in (only or MIX) for _ in range(share)]
    return [shares[number * len(shares) // viewers] for number in range(viewers)]


async def watch(url: str, viewers: list[str], links: dict[Link, int], seconds: float) -> Log:
    """Times count from when everyone has arrived, and errors from the start."""
    log, until = Log(), time.time() + ARRIVAL_SECONDS + seconds
    asyncio.get_running_loop().call_later(ARRIVAL_SECONDS, log.milliseconds.clear)
    await asyncio.gather(*(_viewer(url, number, role, links, until, log) for number, role in enumerate(viewers)))
    return log
